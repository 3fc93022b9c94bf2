//! The one kind of job that has a visitor for files and another for mail.

use async_trait::async_trait;

use super::job::SnapshotWorkflow;
use super::mail::MailRestore;
use super::snapshot::Restore;
use crate::error::Result;
use crate::jobs::{Admission, Admitted, BatchId, JobStep, StepResult, Workflow};
use crate::model::{JobReport, Owner, Workload};

/// Passes each step of a restore to the workflow for its workload.
pub struct RestoreByWorkload;

fn workflow_for(workload: Option<Workload>) -> &'static dyn Workflow {
    match workload {
        Some(Workload::Mail) => &SnapshotWorkflow::<MailRestore>::NEW,
        _ => &SnapshotWorkflow::<Restore>::NEW,
    }
}

fn workflow_of(step: &JobStep<'_>) -> &'static dyn Workflow {
    workflow_for(step.job.status.owner.as_ref().map(Owner::workload))
}

#[async_trait]
impl Workflow for RestoreByWorkload {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        workflow_for(Some(admission.subject()?.workload)).admit(admission).await
    }

    async fn plan(&self, step: &JobStep<'_>) -> StepResult<()> {
        workflow_of(step).plan(step).await
    }

    async fn work(&self, step: &JobStep<'_>, batch: BatchId) -> StepResult<()> {
        workflow_of(step).work(step, batch).await
    }

    async fn finish(&self, step: &JobStep<'_>) -> StepResult<Option<JobReport>> {
        workflow_of(step).finish(step).await
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        workflow_of(step).release(step).await
    }
}
