//! Asking Microsoft 365 who and what there is. None of it needs the store or the passphrase.

use super::{Site, Svc};
use crate::error::Result;
use crate::graph::{Attempts, Graph, Priority, Roster};
use crate::model::{DirectorySite, DirectoryUser, Workload};

impl Svc {
    /// Every user in the directory, with or without a OneDrive, in the order of their addresses.
    pub async fn list_users(&self) -> Result<Vec<DirectoryUser>> {
        Ok(Roster::read(&self.graph()?, Workload::Drive).await?.users())
    }

    /// The object id of the user who has this address.
    pub async fn resolve_user(&self, address: &str) -> Result<String> {
        Ok(self.graph()?.resolve(Workload::Drive, address).await?.id().to_owned())
    }

    fn graph(&self) -> Result<Graph> {
        let client = self.0.configured.wiring.graph(self.settings(), self.tenant_id()?)?;
        Ok(Graph::new(client, Priority::Background, None, Attempts::default()))
    }
}

impl Site<'_> {
    /// Every site and subsite, in the order of their URLs. The sites that hold OneDrives are left out.
    pub async fn list_sites(&self) -> Result<Vec<DirectorySite>> {
        Ok(Roster::read(&self.svc.graph()?, Workload::Site).await?.sites())
    }

    /// The site that has this URL or id.
    pub async fn resolve_site(&self, url: &str) -> Result<DirectorySite> {
        Ok(self.svc.graph()?.site(url).await?)
    }
}
