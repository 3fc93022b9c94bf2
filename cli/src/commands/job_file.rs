//! Runs `svc run`.

use svc_shared::{Job, JobKind, Result};

use super::Session;
use crate::args::{JobFile, Tenant};
use crate::outcome::Outcome;
use crate::signals::Signals;
use crate::terminal;
use crate::text::escape;

/// Runs the job in a file. It asks first, unless the job is a backup or a verification.
pub async fn run(JobFile { file, yes, runner }: JobFile, signals: &mut Signals) -> Result<Outcome> {
    let job = Job::from_file(&file)?;
    let is_confirmed =
        yes || matches!(job.action.kind(), JobKind::Backup | JobKind::Verify | JobKind::VerifyAll);
    if !is_confirmed && terminal::has_someone_to_ask() {
        terminal::aside(&format!("{}\n", escape(job.to_json())));
    }
    let mut session = Session::connect(Tenant { id: Some(job.tenant_id.clone()) }, signals).await?;
    session.run_if_confirmed(job, runner, is_confirmed).await
}
