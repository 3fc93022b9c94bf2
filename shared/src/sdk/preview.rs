//! Looks up the readable names of what a job would touch, for a confirmation prompt.

use super::files::naming;
use super::{Files, Site, Svc};
use crate::error::Result;
use crate::format::{OwnerNames, Profile};
use crate::graph::Graph;
use crate::jobs::lookup;
use crate::model::{Owner, RestoreOptions, RestoreParties, Snapshot, StoredOwner, Workload};
use crate::pasted::{self, SiteLink};
use crate::repository::Repository;

/// A link that leads to something inside a site.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct InnerLink {
    /// The URL of the site that holds it.
    pub site_url: String,
    /// Its path as a snapshot has it, if it is in a library and the link shows where.
    pub path: Option<String>,
}

impl Svc {
    /// Returns the name that the tenant's SharePoint addresses begin with: `contoso` for
    /// `contoso.sharepoint.com`. Returns `None` if neither Graph nor the backups have it.
    pub async fn tenant_name(&self) -> Option<String> {
        let graph = self.graph().ok()?;
        let host =
            match lookup::briefly(&graph, |graph| async move { graph.sharepoint_host().await })
                .await
            {
                Ok(host) => host,
                Err(_) => {
                    lookup::stored_hosts(&self.bucket().await.ok()?).await.ok()?.pop_last()?
                }
            };
        Some(host.split('.').next()?.trim_end_matches("-my").to_owned())
    }
}

impl Files<'_> {
    /// Returns the names of a user or site, and how many snapshots it has. If no backup has
    /// recorded a name, Graph is asked.
    pub async fn describe(&self, owner: &str) -> Result<StoredOwner> {
        describe(&self.open(owner).await?, Some(&self.svc.graph()?)).await
    }

    /// Returns whose backups a restore with these options would read, and whom it would write to.
    /// For a restore into another tenant, only that one's Graph is asked.
    pub async fn describe_restore(
        &self,
        owner: &str,
        options: &RestoreOptions,
    ) -> Result<RestoreParties> {
        let (bucket, workload) = (self.svc.bucket().await?, self.workload);
        let graph = Graph::unhurried(self.svc.graph_for(options.target_tenant.as_ref()).await?);
        let source = lookup::restore_source(&bucket, &graph, workload, owner, options).await;
        let source = source.map_err(|error| options.explain(naming(owner)(error)))?;
        let target = lookup::restore_target(&bucket, &graph, workload, options).await;
        let is_same_tenant = options.target_tenant.is_none();
        let target = match target.map_err(|error| options.explain(error.into()))? {
            None => None,
            Some(target) if is_same_tenant => {
                Some(describe(&bucket.repository(target), Some(&graph)).await?)
            }
            Some(target) => Some(named(&target, OwnerNames::default(), Some(&graph)).await),
        };
        let source = describe(&bucket.repository(source), is_same_tenant.then_some(&graph)).await?;
        Ok(RestoreParties { source, target })
    }

    /// Returns the snapshot that an id, `latest` or an instant refers to now, or fails with
    /// `NotFound`.
    pub async fn snapshot(&self, owner: &str, snapshot: &str) -> Result<Snapshot> {
        Ok(self.open(owner).await?.manifest(snapshot).await?.summary())
    }
}

impl Site<'_> {
    /// Returns where a link leads inside a site, or `None` if it is the site's own URL or cannot be
    /// resolved. A job that changes or removes anything refuses such a link.
    pub async fn inner_link(&self, link: &str) -> Option<InnerLink> {
        // The URL of a site collection needs no request.
        pasted::names_below(link, SiteLink::parse(link)?.collection_depth())?;
        let graph = self.svc.graph().ok()?;
        let site =
            lookup::briefly(
                &graph,
                |graph| async move { graph.resolve(Workload::Site, link).await },
            )
            .await
            .ok()?;
        let site_url = site.profile?.names.pop()?;
        let names = pasted::names_below(link, SiteLink::parse(&site_url)?.names.len())?;

        let libraries =
            lookup::briefly(&graph, |graph| async move { graph.drives(&site.owner).await })
                .await
                .unwrap_or_default();
        let path = names.split_first().and_then(|(first, rest)| {
            let library = libraries
                .covered
                .iter()
                .find(|it| it.url_name.to_lowercase() == first.to_lowercase())?;
            Some(rest.iter().fold(format!("/{}", library.name), |path, name| path + "/" + name))
        });
        Some(InnerLink { site_url, path })
    }
}

async fn describe(repository: &Repository, graph: Option<&Graph>) -> Result<StoredOwner> {
    let names = match repository.names().await {
        Err(error) if error.is_unreadable() => OwnerNames::default(),
        names => names?.unwrap_or_default(),
    };
    let snapshots = repository.timeline().await?.0;
    Ok(StoredOwner {
        snapshots: snapshots.len() as u64,
        latest_snapshot_at: snapshots.last().map(|latest| latest.taken_at),
        ..named(repository.owner(), names, graph).await
    })
}

/// Describes an owner without its snapshots. If there are no `names`, Graph is asked.
async fn named(owner: &Owner, mut names: OwnerNames, graph: Option<&Graph>) -> StoredOwner {
    if let Some(graph) = graph.filter(|_| names.profile == Profile::default()) {
        let profile = lookup::briefly(graph, |graph| async move { graph.profile(owner).await });
        names.profile = profile.await.unwrap_or_default();
    }
    let mut all = names.all().cloned();
    StoredOwner {
        owner: owner.clone(),
        name: all.next(),
        other_names: all.collect(),
        display_name: names.profile.display_name.clone(),
        snapshots: 0,
        latest_snapshot_at: None,
    }
}
