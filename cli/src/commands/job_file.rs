//! `svc run`.

use svc_shared::{Job, JobKind, Result};

use super::Session;
use crate::args::{JobFile, Tenant};
use crate::outcome::Outcome;
use crate::signals::Signals;
use crate::terminal;

pub async fn run(JobFile { file, yes, runner }: JobFile, signals: &mut Signals) -> Result<Outcome> {
    let job = Job::from_file(&file)?;
    if !yes && !matches!(job.action.kind(), JobKind::Backup | JobKind::Verify) {
        signals.or_stop(terminal::confirm(&format!("Run {}?", job.to_json()))).await?;
    }
    Session::connect(Tenant { id: Some(job.tenant_id.clone()) }, signals).await?.run(job, runner).await
}
