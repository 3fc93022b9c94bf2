//! Runs `ls`, `find`, `diff`, `sharing`, `save` and `get`.

mod get;
mod tenant;

use svc_shared::{DiffOptions, ListOptions, Result, SaveOptions, SharingOptions};

pub use self::tenant::find_all;

use super::session::advise;
use super::{Session, WithHealth};
use crate::args::{BrowseCommand, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text;

/// Runs one command. A search that skipped a snapshot, or an incomplete archive, exits with 2.
pub async fn run<W: WorkloadFlags>(
    command: BrowseCommand<W>,
    session: Session<'_>,
) -> Result<Outcome> {
    let Session { svc, signals } = session;
    let files = svc.files(W::WORKLOAD);
    match command {
        BrowseCommand::Ls { owner, snapshot, path } => {
            let options = ListOptions::new(snapshot.or_latest(), path.or_top());
            let result = signals.or_stop(files.ls(&owner.into_owner(), options)).await?;
            Outcome::new(&result, text::folder(&result))
        }
        BrowseCommand::Find { owner, pattern } => {
            let _meter = Meter::spinner("Searching");
            let result = signals.or_stop(files.find(&owner.into_owner(), &pattern)).await?;
            Ok(Outcome::new(&result, text::matches(&result))?
                .exiting_with(partial_unless(result.errors.is_empty())))
        }
        BrowseCommand::Diff { owner, from, to, path } => {
            let mut options = DiffOptions::new(from.reference(), to.reference());
            options.path = path;
            let _meter = Meter::spinner("Comparing");
            let result = signals.or_stop(files.diff(&owner.into_owner(), options)).await?;
            Outcome::new(&result, text::differences(&result))
        }
        BrowseCommand::Sharing { owner, snapshot, path } => {
            let options = SharingOptions::new(snapshot.or_latest(), path.or_top());
            let result = signals.or_stop(files.sharing(&owner.into_owner(), options)).await?;
            Outcome::new(&result, text::sharing(&result))
        }
        BrowseCommand::Get { owner, flags } => {
            get::get(owner, flags, Session { svc, signals }).await
        }
        BrowseCommand::Save { owner, snapshot, paths, archive } => {
            let mut options = archive.options(snapshot);
            options.file_filter = paths;
            save(owner, options, Session { svc, signals }).await
        }
    }
}

/// Writes an archive, with a progress bar.
pub async fn save<W: WorkloadFlags>(
    owner: W,
    options: SaveOptions,
    Session { svc, signals }: Session<'_>,
) -> Result<Outcome> {
    let _meter = Meter::follow(&svc, "Saving");
    let saved = signals.or_stop(svc.files(W::WORKLOAD).save(&owner.into_owner(), options)).await;
    let result = saved.map_err(advise("No archive was written."))?;
    let document = WithHealth { healthy: result.is_complete(), result: &result };
    Ok(Outcome::new(&document, text::saved(&result))?
        .exiting_with(partial_unless(document.healthy)))
}

/// Returns the exit code of a command that has finished.
pub fn partial_unless(is_complete: bool) -> u8 {
    if is_complete { 0 } else { 2 }
}
