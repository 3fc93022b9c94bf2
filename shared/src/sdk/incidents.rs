//! Listing and dismissing incidents.

use serde_json::json;

use super::{Files, Svc};
use crate::error::{Error, Result};
use crate::model::Incident;

impl Svc {
    /// Lists the open incidents of every user and site, newest first. Writes nothing to the store,
    /// and needs no Graph.
    pub async fn incidents(&self) -> Result<Vec<Incident>> {
        self.bucket().await?.tenant_incidents().await
    }

    /// Returns the open incident that has this id, or fails with `NotFound`.
    pub async fn incident(&self, incident_id: &str) -> Result<Incident> {
        let incident_id = incident_id.trim();
        let open = self.incidents().await?;
        open.into_iter().find(|incident| incident.incident_id == incident_id).ok_or_else(|| {
            Error::not_found(format!(
                "There is no open incident {incident_id:?}. `svc incidents` lists those there are."
            ))
        })
    }

    /// Closes an open incident without a rollback, and returns it. Its snapshots are no longer
    /// marked as suspect, and a prune may remove its last clean one.
    pub async fn dismiss_incident(&self, incident_id: &str) -> Result<Incident> {
        self.check_clock().await?;
        let incident = self.incident(incident_id).await?;
        let incident_id = &incident.incident_id;
        let repository = self.bucket().await?.repository(incident.owner.clone());
        let dismissal =
            repository.close_incident(incident_id, self.0.configured.wiring.clock.now());
        let request = json!({ "incident_id": incident_id });
        self.audited(("dismiss", Some(repository.owner()), request), dismissal, |_| true).await?;
        Ok(incident)
    }
}

impl Files<'_> {
    /// Returns the open incident of one user or site, if it has one. Writes nothing to the store.
    pub async fn incident(&self, owner: &str) -> Result<Option<Incident>> {
        Ok(self.open(owner).await?.open_incidents().await?.pop())
    }
}
