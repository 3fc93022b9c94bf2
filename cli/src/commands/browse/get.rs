//! Runs `get`.

use std::io::{self, IsTerminal};

use svc_shared::{Error, ErrorKind, Files, GetOptions, Result};

use super::partial_unless;
use crate::args::{GetFlags, WorkloadFlags};
use crate::commands::session::advise;
use crate::commands::{Session, WithHealth};
use crate::outcome::{Outcome, cannot};
use crate::progress::Meter;
use crate::{terminal, text};

/// Writes one file. It exits with 2 if a damaged snapshot may have had a newer copy.
pub async fn get<W: WorkloadFlags>(
    owner: W,
    flags: GetFlags,
    Session { svc, signals }: Session<'_>,
) -> Result<Outcome> {
    let (files, owner) = (svc.files(W::WORKLOAD), owner.into_owner());
    let (wants_json, output) = (flags.json, flags.output.clone());
    let is_to_stdout = output.as_os_str() == "-";
    if is_to_stdout && wants_json {
        let message = "With --output -, standard output holds the file, and has no room for \
            --json. Leave one of them out.";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let mut options = GetOptions::from(flags);
    options.text_only = is_to_stdout && io::stdout().is_terminal();
    // A bar would be drawn into the text.
    let _meter = (!options.text_only).then(|| Meter::follow(&svc, "Fetching"));
    if is_to_stdout {
        let sent = signals.or_stop(to_standard_output(files, &owner, options)).await;
        return sent.map_err(advise("What was written is incomplete."));
    }
    let written = signals.or_stop(files.get(&owner, options, output)).await;
    let result = written.map_err(advise("No file was written."))?;
    let document = WithHealth { healthy: result.is_complete(), result: &result };
    Ok(Outcome::new(&document, text::fetched(&result))?
        .exiting_with(partial_unless(document.healthy)))
}

/// Standard output gets the file and nothing else, so what svc has to say goes to standard error.
async fn to_standard_output(files: Files<'_>, owner: &str, options: GetOptions) -> Result<Outcome> {
    let mut stdout = standard_output().map_err(cannot("write to standard output"))?;
    let result = files.get_to_writer(owner, options, &mut stdout).await?;
    for (mark, line) in text::fetch_notes(&result) {
        terminal::note(mark, line);
    }
    Ok(Outcome::silent().exiting_with(partial_unless(result.is_complete())))
}

/// Returns standard output as a file, whose writes are not buffered by line and do not hold up
/// Ctrl+C.
fn standard_output() -> io::Result<tokio::fs::File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?;
    Ok(std::fs::File::from(handle).into())
}
