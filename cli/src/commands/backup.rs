//! Runs `backup`, `list-snapshots` and `status`.

use svc_shared::{Action, BackupOptions, Result};

use super::Session;
use crate::args::{BackupCommand, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text;

pub async fn run<W: WorkloadFlags>(
    command: BackupCommand<W>,
    mut session: Session<'_>,
) -> Result<Outcome> {
    let files = session.svc.files(W::WORKLOAD);
    match command {
        BackupCommand::Backup { owner, scope, full, versions, lock, runner } => {
            let mut options: BackupOptions = scope.into();
            options.force_full = full;
            options.versions = versions;
            options.retention_days = lock.retention_days;
            options.lock_mode = lock.mode();
            session.run(session.job(owner, Action::Backup(options))?, runner).await
        }
        BackupCommand::ListSnapshots { owner } => {
            let owner = owner.into_owner();
            let snapshots = session.signals.or_stop(files.list_snapshots(&owner)).await?;
            Outcome::new(&snapshots, text::snapshots(W::WORKLOAD, &owner, &snapshots))
        }
        BackupCommand::Status { owner } => {
            let _meter = Meter::spinner("Looking for changes");
            let status = session.signals.or_stop(files.check_status(&owner.into_owner())).await?;
            Outcome::new(&status, text::status(&status))
        }
    }
}
