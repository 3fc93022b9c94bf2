//! How a job gets at the source and the target of its workload, and at the tenant's directory.

use std::sync::Arc;

use super::{Admission, JobStep, Step, Tenants};
use crate::error::{Error, Result};
use crate::graph::GraphClient;
use crate::m365::{drive_target, mail_target, source_for};
use crate::model::{BackupOptions, TenantId, Workload};
use crate::source::{Directory, MailTarget, Source, Target};

impl dyn Tenants {
    /// Returns the only Graph client that a job of a tenant may use: that of its `target`, if it
    /// restores into another tenant, and otherwise the tenant's own.
    pub async fn graph_for(
        &self,
        id: &TenantId,
        target: Option<&TenantId>,
    ) -> Result<Arc<GraphClient>> {
        match target {
            None => Ok(self.get(id).await?.graph.clone()),
            Some(target) if target == id => Err(Error::invalid(format!(
                "The target tenant {id} is the one that was backed up. Name the other tenant, or \
                 none to restore within this one."
            ))),
            Some(target) => self.target_graph(target).await,
        }
    }
}

impl Admission<'_> {
    /// Returns the source of a workload. Its calls count against this admission.
    pub fn source_for(&self, workload: Workload) -> Box<dyn Source> {
        source_for(workload, self.graph)
    }

    /// Returns write access to drives.
    pub fn target(&self) -> Box<dyn Target> {
        drive_target(self.graph)
    }

    /// Returns the tenant's directory.
    pub fn directory(&self) -> &dyn Directory {
        self.graph
    }
}

impl JobStep<'_> {
    /// Returns the source of a workload. Its calls count against this step.
    pub fn source_for(&self, workload: Workload) -> Box<dyn Source> {
        source_for(workload, &self.graph)
    }

    /// Returns the tenant's directory.
    pub fn directory(&self) -> &dyn Directory {
        &self.graph
    }

    /// Leaves the mailboxes that the step has used so far to other processes, as its end would.
    pub async fn leave_mailboxes(&self) {
        self.graph.leave_mailboxes().await;
    }
}

impl Step<'_> {
    /// Returns the source of the owner's workload.
    pub fn source(&self) -> Box<dyn Source> {
        self.source_for(self.repository.owner().workload())
    }

    /// As [`Self::source`], covering what a backup asks for.
    pub fn source_covering(&self, options: &BackupOptions) -> Box<dyn Source> {
        let mut source = self.source();
        source.cover(options);
        source
    }

    /// Returns write access to drives.
    pub fn target(&self) -> Box<dyn Target> {
        drive_target(&self.graph)
    }

    /// Returns write access to a user's mailbox.
    pub fn mail_target(&self, user_id: &str) -> Box<dyn MailTarget> {
        mail_target(&self.graph, user_id)
    }
}
