//! Following a drive's changes from page to page. Everything that reads delta does it with a
//! [`DeltaReader`].

use serde::{Deserialize, Serialize};

use super::Source;
use super::error::{SourceError, SourceResult};
use super::item::{DeltaPage, PartialItem, SourceChange, SourceItem};
use super::paging::PagePosition;
use crate::format::SharingFeed;

/// How often one reader starts over before the drive counts as failed.
const MAX_RESYNCS: u32 = 3;

/// A place in a drive's changes. It can be checkpointed, and reading does not move it: the caller
/// goes on with [`Self::after`] once it has dealt with a page.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeltaReader {
    drive_id: String,
    feed: Option<SharingFeed>,
    position: PagePosition,
    resyncs: u32,
    /// What [`Self::peek`] has read at this position.
    peeked: Option<Box<Delta>>,
}

/// What a reader finds at its position.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delta {
    Page(DeltaPage),
    /// The link has expired, and the whole drive has to be listed.
    ResyncRequired,
    /// This drive cannot be listed. Others may be.
    Failed(DriveFailure),
}

/// Why one drive cannot be listed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DriveFailure {
    pub reason: String,
    /// The HTTP status, if the service responded.
    pub status: Option<u16>,
}

impl From<SourceError> for DriveFailure {
    fn from(error: SourceError) -> Self {
        Self { reason: error.to_string(), status: error.status() }
    }
}

/// What follows a page.
pub enum NextPage {
    /// The reader for the next one.
    At(DeltaReader),
    /// The page was the last. Its link leads to later changes.
    End,
    /// The pages go round in a loop, and will never end.
    Loop,
}

impl DeltaReader {
    /// Starts at a link that an earlier listing ended with or, without one, lists the whole drive.
    /// `feed` must be the one that the link was made with.
    pub fn new(drive_id: &str, link: Option<String>, feed: Option<SharingFeed>) -> Self {
        Self {
            drive_id: drive_id.to_owned(),
            feed,
            position: PagePosition::at(link),
            resyncs: 0,
            peeked: None,
        }
    }

    /// Whether it is still at the link that it was made with.
    pub fn is_at_stored_link(&self) -> bool {
        self.position.is_at_stored_link()
    }

    /// Reads the page at this position. Fails only if the whole step has to wait or stop.
    pub async fn read(&self, source: &dyn Source) -> SourceResult<Delta> {
        if let Some(delta) = &self.peeked {
            return Ok(Delta::clone(delta));
        }
        match source.delta(&self.drive_id, &self.position, self.feed).await {
            Ok(Some(page)) => Ok(Delta::Page(page)),
            Ok(None) => Ok(Delta::ResyncRequired),
            Err(error) if error.is_local() => Ok(Delta::Failed(error.into())),
            Err(error) => Err(error),
        }
    }

    /// As [`Self::read`], and keeps the result, so that reading it again costs no request.
    pub async fn peek(&mut self, source: &dyn Source) -> SourceResult<&Delta> {
        let delta = self.read(source).await?;
        Ok(self.peeked.insert(Box::new(delta)))
    }

    /// As [`Self::read`], for a caller that needs every item. Each malformed entry is replaced by
    /// its item, which may lack a place, or is dropped on a 404. Any other error fails the drive.
    pub async fn read_with_look_ups(&self, source: &dyn Source) -> SourceResult<Delta> {
        let mut page = match self.read(source).await? {
            Delta::Page(page) => page,
            other => return Ok(other),
        };
        let mut found = Vec::new();
        for change in &page.changes {
            let SourceChange::Malformed(entry) = change else { continue };
            match self.look_up(source, entry).await {
                Ok(item) => {
                    // Outside delta, the lack of the mark does not show that an item inherits.
                    let item = SourceItem { may_have_own_sharing: true, ..item };
                    found.push(SourceChange::Upsert(Box::new(item)));
                }
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_local() => return Ok(Delta::Failed(error.into())),
                Err(error) => return Err(error),
            }
        }
        page.changes.retain(|change| !matches!(change, SourceChange::Malformed(_)));
        page.changes.extend(found);
        Ok(Delta::Page(page))
    }

    /// Returns the item behind a malformed entry, by its id or else by its name. Only the former
    /// can fail with a 404.
    pub async fn look_up(
        &self,
        source: &dyn Source,
        entry: &PartialItem,
    ) -> SourceResult<SourceItem> {
        if let Some(id) = &entry.id {
            return source.item(&self.drive_id, id).await;
        }
        let found = match (&entry.parent_id, &entry.name) {
            (Some(parent), Some(name)) => source.child(&self.drive_id, parent, name).await?,
            _ => None,
        };
        found.ok_or_else(|| SourceError::broken("an entry has no id"))
    }

    /// Returns what follows the page that was read here. `has_news` says whether it held anything
    /// that earlier pages had not: a loop can hide behind links that are all different.
    pub fn after(&self, page: &DeltaPage, has_news: bool) -> NextPage {
        if page.is_last {
            return NextPage::End;
        }
        match self.position.next(page.link.clone(), has_news) {
            Some(position) => NextPage::At(self.at(position)),
            None => NextPage::Loop,
        }
    }

    /// Returns a reader that lists the whole drive.
    pub fn rewound(&self) -> Self {
        self.at(PagePosition::default())
    }

    /// As [`Self::rewound`], after a listing that had to be given up. Returns `None` once that has
    /// happened too often.
    pub fn resync(&self) -> Option<Self> {
        if self.resyncs >= MAX_RESYNCS {
            return None;
        }
        Some(Self { resyncs: self.resyncs + 1, ..self.rewound() })
    }

    /// Asks nothing about sharing from here on.
    pub fn drop_feed(&mut self) {
        self.feed = None;
    }

    /// Frees the memory, and the room in a checkpoint, that a peeked page takes.
    pub fn drop_peeked(&mut self) {
        self.peeked = None;
    }

    fn at(&self, position: PagePosition) -> Self {
        Self { drive_id: self.drive_id.clone(), position, peeked: None, ..*self }
    }
}
