//! `restore` and `verify`.

use svc_shared::{Action, RestoreOptions, Result, VerifyOptions};

use super::Session;
use crate::args::{RecoveryCommand, WorkloadFlags};
use crate::outcome::Outcome;

pub async fn run<W: WorkloadFlags>(command: RecoveryCommand<W>, mut session: Session<'_>) -> Result<Outcome> {
    match command {
        RecoveryCommand::Restore { owner, snapshot, destination, target, conflict, runner } => {
            let mut options = RestoreOptions::new(snapshot.or_latest());
            options.destination = destination;
            options.target = target.into();
            options.conflict_behavior = conflict.into();
            session.run(session.job(owner, Action::Restore(options))?, runner).await
        }
        RecoveryCommand::Verify { owner, snapshot, runner } => {
            session.run(session.job(owner, Action::Verify(VerifyOptions::new(snapshot.or_latest())))?, runner).await
        }
    }
}
