//! OneDrives and SharePoint libraries as a [`Source`] and, in `target`, as a target. They differ
//! only in how an owner's drives are found.
//!
//! It may import `graph`, `source`, `format`, `model` and the base modules.

mod items;
mod tags;
mod target;

use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, ErrorKind};
use crate::format::{Profile, SharingFeed, Tags};
use crate::graph::{Download, Graph, ParallelDownload, PrimaryDrive};
use crate::model::{DirectorySite, Grant, GraphCost, Owner};
use crate::source::{
    ContentRevision, ContentStream, DeltaPage, Discovery, DownloadRequest, PagePosition, Presence,
    Source, SourceItem, SourceResult, SourceVersion,
};

/// Reads and writes drives through Graph.
pub struct GraphDrives {
    graph: Graph,
}

impl GraphDrives {
    /// Makes a handle whose calls count against `graph`.
    pub fn new(graph: Graph) -> Self {
        Self { graph }
    }
}

#[async_trait]
impl Source for GraphDrives {
    fn briefly(&self, max_attempts: u32) -> Box<dyn Source> {
        Box::new(Self::new(self.graph.briefly(max_attempts)))
    }

    fn take_cost(&self) -> GraphCost {
        self.graph.take_cost()
    }

    fn missing_permission(&self) -> Error {
        Error::new(
            ErrorKind::PermissionDenied,
            "Graph refuses to let the application read files (HTTP 403). Add Files.Read.All, and \
             Sites.Read.All for sites, to the app registration's application permissions, and \
             grant admin consent.",
        )
    }

    async fn profile(&self, owner: &Owner) -> SourceResult<Profile> {
        self.graph.profile(owner).await
    }

    async fn presence(&self, owner: &Owner) -> SourceResult<Presence> {
        let Owner::User(user) = owner else { return Ok(Presence::Present) };
        Ok(match self.graph.find_primary_drive(user).await? {
            PrimaryDrive::Found(_) => Presence::Present,
            PrimaryDrive::Missing => Presence::Missing,
            PrimaryDrive::Refused => Presence::Refused,
        })
    }

    async fn drives(&self, owner: &Owner) -> SourceResult<Discovery> {
        self.graph.drives(owner).await
    }

    async fn subsites(&self, owner: &Owner) -> SourceResult<Vec<DirectorySite>> {
        match owner {
            Owner::Site(site) => self.graph.subsites(site).await,
            Owner::User(_) | Owner::Mailbox(_) => Ok(Vec::new()),
        }
    }

    async fn root_id(&self, drive: &str) -> SourceResult<String> {
        self.graph.root_id(drive).await
    }

    async fn sharing_feed(&self) -> Option<SharingFeed> {
        self.graph.sharing_feed().await
    }

    async fn delta(
        &self,
        drive: &str,
        position: &PagePosition,
        feed: Option<SharingFeed>,
    ) -> SourceResult<Option<DeltaPage>> {
        let mut page = self.graph.delta(drive, position, feed).await;
        // The refusal may only be of the question about sharing, which must not cost the content.
        let is_sharing_refused = feed.is_some() && page.as_ref().is_err_and(|it| it.is_forbidden());
        if is_sharing_refused {
            page = self.graph.delta(drive, position, None).await;
        }
        Ok(page?.map(|page| DeltaPage {
            changes: items::changes_of(drive, &page),
            link: page.link,
            is_last: page.is_last,
            is_sharing_refused,
            folders: Default::default(),
        }))
    }

    async fn item(&self, drive: &str, id: &str) -> SourceResult<SourceItem> {
        Ok(SourceItem::from(&self.graph.live_item(drive, id).await?))
    }

    async fn child(
        &self,
        drive: &str,
        parent: &str,
        name: &str,
    ) -> SourceResult<Option<SourceItem>> {
        Ok(self.graph.child(drive, parent, name).await?.as_ref().map(SourceItem::from))
    }

    async fn versions(&self, drive: &str, id: &str) -> SourceResult<Vec<SourceVersion>> {
        Ok(self.graph.versions(drive, id).await?.into_iter().map(SourceVersion::from).collect())
    }

    async fn grants(&self, drive: &str, id: &str) -> SourceResult<Option<Vec<Grant>>> {
        self.graph.grants(drive, id).await
    }

    fn download(
        &self,
        request: DownloadRequest,
        resume: Option<(ContentRevision, u64)>,
        stall_budget: Duration,
    ) -> Box<dyn ContentStream> {
        Box::new(ParallelDownload::new(Download::new(&self.graph, request, resume, stall_budget)))
    }

    fn is_listed_revision(&self, served: &ContentRevision, listed: &Tags) -> bool {
        tags::is_listed_revision(served, listed)
    }
}
