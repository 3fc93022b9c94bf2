//! Mailboxes as a [`Source`]. A mailbox has three drives, one for each [`MailTree`], whose ids also
//! name its user.
//!
//! It may import `graph`, `source`, `format`, `model` and the base modules.

mod bundle;
mod census;
mod download;
mod feed;
mod folder_listing;
mod folders;
mod items;
mod listed;
mod target;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;

use self::download::MailDownload;
use self::items::{CONTACT_FIELDS, EVENT_FIELDS};
use self::listed::ListedTree;
pub use self::target::GraphMailTarget;
use crate::error::{Error, ErrorKind};
use crate::format::{Kind, MailTree, Profile, SharingFeed, Tags};
use crate::graph::{Graph, Mailbox, encode_id};
use crate::model::{BackupOptions, DirectorySite, Grant, GraphCost, Owner};
use crate::source::{
    ContentRevision, ContentStream, DeltaPage, Discovery, DownloadRequest, PagePosition, Presence,
    Source, SourceError, SourceItem, SourceResult, SourceVersion,
};
use crate::util::lock;

/// Reads mailboxes through Graph.
pub struct GraphMail {
    graph: Graph,
    covers_recoverable: Option<bool>,
    /// The calendars and contact folders that discovery has listed, by drive, until they are used.
    listed: Mutex<HashMap<String, Vec<SourceItem>>>,
}

impl GraphMail {
    /// Makes a handle whose calls count against `graph`.
    pub fn new(graph: Graph) -> Self {
        Self { graph, covers_recoverable: None, listed: Mutex::default() }
    }

    /// An id that is not a mailbox's only comes from a foreign store, and is refused by Graph.
    fn open(&self, drive: &str) -> (MailTree, Mailbox) {
        let (tree, user_id) = MailTree::of_drive(drive).unwrap_or((MailTree::Messages, drive));
        (tree, self.graph.mailbox(user_id))
    }

    async fn archive_warning(&self, owner: &Owner) -> SourceResult<Option<String>> {
        let lead = match self.graph.has_archive(owner).await? {
            Some(false) => return Ok(None),
            Some(true) => "This mailbox has an In-Place Archive, which is not backed up",
            None => "Whether this mailbox has an In-Place Archive is unknown. One is not backed up",
        };
        Ok(Some(format!(
            "{lead}: mail that moves there looks deleted, and a prune can drop its last copy."
        )))
    }
}

#[async_trait]
impl Source for GraphMail {
    fn briefly(&self, max_attempts: u32) -> Box<dyn Source> {
        let Self { graph, covers_recoverable, .. } = self;
        let covers_recoverable = *covers_recoverable;
        Box::new(Self { covers_recoverable, ..Self::new(graph.briefly(max_attempts)) })
    }

    fn cover(&mut self, options: &BackupOptions) {
        self.covers_recoverable = Some(options.include_recoverable_items);
    }

    fn has_change_feed(&self, drive: &str) -> bool {
        self.open(drive).0 == MailTree::Messages
    }

    fn take_cost(&self) -> GraphCost {
        self.graph.take_cost()
    }

    fn missing_permission(&self) -> Error {
        Error::new(
            ErrorKind::PermissionDenied,
            "Graph refuses to let the application read this mailbox (HTTP 403). Add Mail.Read, \
             Calendars.Read and Contacts.Read to the app registration's application permissions, \
             and grant admin consent. If that is done, an application access policy or a role's \
             scope in Exchange leaves this mailbox out.",
        )
    }

    async fn profile(&self, owner: &Owner) -> SourceResult<Profile> {
        self.graph.profile(owner).await
    }

    async fn presence(&self, owner: &Owner) -> SourceResult<Presence> {
        match self.graph.mailbox(owner.id()).get("/mailFolders/inbox").await {
            Ok(_) => Ok(Presence::Present),
            Err(error) if error.is_not_found() || error.has_code("AuthenticationError") => {
                Ok(Presence::Missing)
            }
            Err(error) if error.is_forbidden() => Ok(Presence::Forbidden),
            Err(error) => Err(error),
        }
    }

    async fn drives(&self, owner: &Owner) -> SourceResult<Discovery> {
        let presence = self.presence(owner).await;
        match presence.map_err(|it| it.essential(&format!("open {owner}"), "Mail.Read"))? {
            Presence::Present => {}
            Presence::Missing => {
                return Err(SourceError::Fatal(Error::not_found(format!(
                    "User {} has no mailbox in Exchange Online. There may be no such user or no \
                     licence, or the mailbox is inactive or on premises.",
                    owner.id()
                ))));
            }
            Presence::Refused | Presence::Forbidden => {
                return Err(self.missing_permission().into());
            }
        }
        let mailbox = &self.graph.mailbox(owner.id());
        let mut discovery = Discovery::default();
        discovery.covered.push(MailTree::Messages.drive(owner.id()));
        for tree in [MailTree::Calendars, MailTree::Contacts] {
            let drive = tree.drive(owner.id());
            match (ListedTree { mailbox, tree }).folders().await {
                Ok(folders) => _ = lock(&self.listed).insert(drive.id.clone(), folders),
                Err(error) if error.is_forbidden() => {
                    let name = tree.name();
                    discovery.warnings.push(format!(
                        "{name} are not backed up: Graph refuses them (HTTP 403). Add {name}.Read \
                         to the app registration's application permissions, and grant admin consent."
                    ));
                    continue;
                }
                // The listing meets it again, and then only this tree fails.
                Err(error) if error.is_local() => {}
                Err(error) => return Err(error),
            }
            discovery.covered.push(drive);
        }
        discovery.warnings.extend(self.archive_warning(owner).await?);
        Ok(discovery)
    }

    async fn subsites(&self, _owner: &Owner) -> SourceResult<Vec<DirectorySite>> {
        Ok(Vec::new())
    }

    async fn root_id(&self, drive: &str) -> SourceResult<String> {
        match self.open(drive) {
            (MailTree::Messages, mailbox) => folders::root_id(&mailbox).await,
            (tree, mailbox) => {
                ListedTree { mailbox: &mailbox, tree }.folders().await?;
                Ok(folders::TOP.to_owned())
            }
        }
    }

    async fn sharing_feed(&self) -> Option<SharingFeed> {
        None
    }

    async fn delta(
        &self,
        drive: &str,
        position: &PagePosition,
        _feed: Option<SharingFeed>,
    ) -> SourceResult<Option<DeltaPage>> {
        let link = position.link.as_deref();
        let (tree, mailbox) = &self.open(drive);
        if *tree == MailTree::Messages {
            return feed::read_page(mailbox, link, self.covers_recoverable).await;
        }
        let folders = lock(&self.listed).remove(drive);
        ListedTree { mailbox, tree: *tree }.read_page(link, folders).await
    }

    async fn item(&self, drive: &str, id: &str) -> SourceResult<SourceItem> {
        let (tree, mailbox) = self.open(drive);
        let id = encode_id(id);
        let path = match tree {
            MailTree::Messages => format!("/messages/{id}?{}", items::message_query()),
            MailTree::Calendars => format!("/events/{id}?$select={EVENT_FIELDS}"),
            MailTree::Contacts => format!("/contacts/{id}?$select={CONTACT_FIELDS}"),
        };
        let entry = mailbox.get(&path).await?;
        match tree {
            MailTree::Messages => items::message(&entry, None),
            MailTree::Calendars => items::event(&entry, None, mailbox.now()),
            MailTree::Contacts => items::contact(&entry, None, mailbox.now()),
        }
    }

    async fn find(&self, drive: &str, id: &str, kind: Kind) -> SourceResult<Option<SourceItem>> {
        if kind != Kind::File {
            let covers_recoverable = self.covers_recoverable == Some(true);
            return folders::find_covered(&self.open(drive).1, id, covers_recoverable).await;
        }
        match self.item(drive, id).await {
            Err(error) if folders::is_gone(&error) => Ok(None),
            item => item.map(Some),
        }
    }

    /// Names are not unique in a mailbox.
    async fn child(&self, _: &str, _: &str, _: &str) -> SourceResult<Option<SourceItem>> {
        Ok(None)
    }

    async fn versions(&self, _drive: &str, _id: &str) -> SourceResult<Vec<SourceVersion>> {
        Ok(Vec::new())
    }

    async fn grants(&self, _drive: &str, _id: &str) -> SourceResult<Option<Vec<Grant>>> {
        Ok(None)
    }

    fn download(
        &self,
        request: DownloadRequest,
        resume: Option<(ContentRevision, u64)>,
        _stall_budget: Duration,
    ) -> Box<dyn ContentStream> {
        let (tree, mailbox) = self.open(&request.drive);
        Box::new(MailDownload::new(mailbox, tree, request.item, resume.is_some()))
    }

    fn is_listed_revision(&self, _served: &ContentRevision, _listed: &Tags) -> bool {
        false
    }
}
