//! Lists what a backup of the whole tenant would cover.

use super::ReportRequest;
use super::coverage::{OwnerCoverage, OwnerPresence};
use crate::error::{Error, Result};
use crate::format::fold_name;
use crate::model::{BackupAllPlan, PlannedOwner};
use crate::util::in_parallel;

impl ReportRequest<'_> {
    /// Returns the selected owners that exist and are not erased. Graph's errors go into the plan.
    pub async fn plan(&self) -> Result<BackupAllPlan> {
        let (OwnerCoverage { owners, errors, warnings }, summaries) = self.survey().await?;
        let selected = owners.into_iter().filter_map(|(owner, presence)| {
            let OwnerPresence::Selected(profile) = presence else { return None };
            let name = profile.names.into_iter().next().unwrap_or_else(|| owner.id().to_owned());
            let is_first = summaries.get(&owner).is_none_or(|summary| summary.snapshots == 0);
            Some(PlannedOwner { owner, name, is_first })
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
        Ok(BackupAllPlan { tenant_id: self.tenant_id.clone(), owners, errors, warnings })
    }
}
