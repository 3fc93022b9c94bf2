//! Runs `replicate` and `rehydrate`.

use std::path::Path;

use svc_shared::{Action, Error, ErrorKind, Job, ReplicaOptions, Result, Settings, Svc};

use super::{Session, settings};
use crate::args::Copying;
use crate::outcome::Outcome;
use crate::signals::Signals;

/// Runs the copy that `action` makes. Only a local job can name its replica by a settings file.
pub async fn run(
    args: Copying,
    action: fn(ReplicaOptions) -> Action,
    signals: &mut Signals,
) -> Result<Outcome> {
    let Copying { role, config, name, selection } = args;
    let subject = selection.whose.subject();
    let mut settings = settings(selection.tenant)?;
    let name = match (config, name, selection.runner.queue) {
        (Some(file), _, false) => {
            settings.replicas.insert(name_of(&file), Settings::from_file(&file)?);
            name_of(&file)
        }
        (_, Some(name), _) => name,
        _ => {
            let message = format!(
                "A job with --queue takes --{role} NAME, a replica that the tenant's secret \
                 defines, because credentials never travel in a message."
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
    };
    let mut options = ReplicaOptions::new(name);
    options.snapshot_id = selection.snapshot.given();
    options.full = selection.full;

    let svc = signals.or_stop(Svc::connect(settings)).await?;
    let job = match subject {
        Some((workload, owner)) => {
            Job::new(svc.tenant_id()?.clone(), workload, owner, action(options))
        }
        None => Job::for_tenant(svc.tenant_id()?.clone(), action(options)),
    };
    Session { svc, signals }.run(job, selection.runner).await
}

/// Returns the replica's name for its settings file: `offsite` for `offsite.json`.
pub(super) fn name_of(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or(file.as_os_str()).to_string_lossy();
    stem.chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
        .take(40)
        .collect()
}
