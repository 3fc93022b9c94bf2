//! Lists what a backup of the whole tenant would cover, and estimates its first backups.

use super::ReportRequest;
use super::coverage::{ATTEMPTS, OwnerCoverage, OwnerPresence};
use super::estimate::{Estimator, whole};
use super::measure::{measure_drives, measure_mailboxes};
use crate::error::{Error, Result};
use crate::format::fold_name;
use crate::model::{BackupAllPlan, GraphBudget, PlannedOwner, TenantPolicy, Workload};
use crate::source::Source;
use crate::util::in_parallel;

impl ReportRequest<'_> {
    /// Returns the selected owners that exist and are not erased. Graph's errors go into the plan.
    pub async fn plan(&self) -> Result<BackupAllPlan> {
        let (OwnerCoverage { owners, errors, warnings }, summaries) = self.survey().await?;
        let selected = owners.into_iter().filter_map(|(owner, presence)| {
            let OwnerPresence::Selected(profile) = presence else { return None };
            let name = profile.names.into_iter().next().unwrap_or_else(|| owner.id().to_owned());
            let is_first = summaries.get(&owner).is_none_or(|summary| summary.snapshots == 0);
            Some(PlannedOwner { owner, name, is_first, files: None, bytes: None })
        });
        let checked = selected.map(|planned| async move {
            if let Some(bucket) = self.bucket.as_ref().filter(|_| planned.is_first) {
                let history = bucket.repository(planned.owner.clone()).erasure_history().await?;
                return Ok(history.erased_since().is_none().then_some(planned));
            }
            Ok::<_, Error>(Some(planned))
        });
        let mut owners: Vec<_> =
            in_parallel(self.width, checked).await?.into_iter().flatten().collect();
        owners.sort_by_cached_key(|it| (it.owner.workload().name(), fold_name(&it.name)));
        Ok(BackupAllPlan {
            tenant_id: self.tenant_id.clone(),
            owners,
            errors,
            warnings,
            estimate: None,
        })
    }

    /// Measures the plan's owners that have no snapshot, and adds the estimate if there are any.
    /// `files` reads drives and sites, and must be made from the request's `graph`.
    pub async fn add_estimate(
        &self,
        plan: &mut BackupAllPlan,
        files: &dyn Source,
        policy: &TenantPolicy,
        budget: GraphBudget,
        mailboxes_at_once: usize,
    ) {
        let (mailboxes, others): (Vec<&mut PlannedOwner>, Vec<_>) = (plan.owners.iter_mut())
            .filter(|it| it.is_first)
            .partition(|it| it.owner.workload() == Workload::Mail);
        if mailboxes.is_empty() && others.is_empty() {
            return;
        }
        let (graph, files) = (self.graph.briefly(ATTEMPTS), files.briefly(ATTEMPTS));
        let of_files: Vec<_> = others.iter().map(|it| &it.owner).collect();
        let of_mail: Vec<_> = mailboxes.iter().map(|it| &it.owner).collect();
        let (mut measures, history) =
            measure_drives(&graph, &*files, &of_files, policy.versions).await;
        measures
            .extend(measure_mailboxes(&graph, &of_mail, policy.include_recoverable_items).await);
        let mut owners = Vec::new();
        for (planned, measure) in others.into_iter().chain(mailboxes).zip(&measures) {
            (planned.files, planned.bytes) = (measure.files.map(whole), measure.bytes.map(whole));
            owners.push((&*planned, measure));
        }
        let replicas = self.replicate_to.len();
        let estimator = Estimator { owners, history, policy, replicas, budget, mailboxes_at_once };
        plan.estimate = Some(estimator.estimate());
    }
}
