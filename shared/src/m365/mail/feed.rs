//! A mailbox's messages as one feed of changes.
//!
//! Exchange has a delta for each folder. The feed's link holds all of their links, and one round
//! walks the folders and then reads each to its end. If any folder cannot go on from its link, the
//! whole link counts as expired: the backup then lists the mailbox and compares it with its tree,
//! which costs a request for 500 messages and downloads none that it has.

use std::collections::{BTreeMap, VecDeque};

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::folder_listing::{Entries, FolderListing, Progress};
use super::folders::{self, FolderWalk};
use super::items;
use crate::crypto::Checksum;
use crate::error::Error;
use crate::graph::Mailbox;
use crate::source::{
    DeltaPage, FolderFailure, SourceChange, SourceError, SourceItem, SourceResult,
};

/// A page ends once it has this many entries, or has taken this many requests.
const PAGE_ENTRIES: usize = 500;
const PAGE_REQUESTS: usize = 256;
/// So many folders without an answer show that the trouble is not theirs.
const MAX_UNANSWERED: u32 = 8;

/// What a link holds.
#[derive(Default, Serialize, Deserialize)]
struct Feed {
    root_id: String,
    covers_recoverable: bool,
    /// By folder id.
    roles: BTreeMap<String, String>,
    folders: BTreeMap<String, FollowedFolder>,
    /// `None` between two rounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    round: Option<Round>,
}

#[derive(Serialize, Deserialize)]
struct FollowedFolder {
    name: String,
    /// A hash of its name, parent and role.
    digest: String,
    /// `None` until its delta has been read to the end.
    link: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Round {
    pending: VecDeque<FolderListing>,
    /// A full listing reads every folder's changes once more at its end. It would otherwise miss a
    /// message that moves from a folder which it has yet to read to one which it has read.
    must_catch_up: bool,
    unanswered: u32,
}

/// Reads the page at a link, or the first of a full listing. Returns `None` if the link has expired.
/// Without `covers_recoverable`, it goes on as the link was made.
pub async fn read_page(
    mailbox: &Mailbox,
    link: Option<&str>,
    covers_recoverable: Option<bool>,
) -> SourceResult<Option<DeltaPage>> {
    let mut entries = Entries::default();
    let mut feed = match link.map(serde_json::from_str::<Feed>) {
        Some(Ok(feed)) => feed,
        Some(Err(_)) => return Ok(None),
        None => {
            let root_id = folders::root_id(mailbox).await?;
            entries.upsert(items::root(&root_id));
            Feed { root_id, roles: folders::roles(mailbox).await?, ..Feed::default() }
        }
    };
    let has_walked = feed.round.is_none();
    let mut round = match feed.round.take() {
        Some(round) => round,
        None => {
            feed.covers_recoverable = covers_recoverable.unwrap_or(feed.covers_recoverable);
            let Some(pending) = feed.walk(mailbox, &mut entries).await? else { return Ok(None) };
            Round { pending, must_catch_up: link.is_none(), unanswered: 0 }
        }
    };
    if !feed.read_folders(mailbox, &mut round, &mut entries, has_walked).await? {
        return Ok(None);
    }
    let is_last = round.pending.is_empty();
    feed.round = (!is_last).then_some(round);
    Ok(Some(DeltaPage {
        changes: entries.changes,
        link: serde_json::to_string(&feed).map_err(Error::internal)?,
        is_last,
        is_sharing_refused: false,
        folders: entries.notes,
    }))
}

impl Feed {
    /// Notes the folders that have changed, and returns a listing for every folder. Returns `None`
    /// if one of them was listed without delta, which leaves nothing to go on from.
    async fn walk(
        &mut self,
        mailbox: &Mailbox,
        entries: &mut Entries,
    ) -> SourceResult<Option<VecDeque<FolderListing>>> {
        let mut walk = FolderWalk::read(mailbox, &self.root_id, &self.roles).await?;
        if self.covers_recoverable {
            walk.add_recoverable().await?;
        }
        for id in walk.confirm(self.folders.keys().map(String::as_str).collect()).await? {
            self.folders.remove(&id);
            entries.changes.push(SourceChange::Remove { id, is_folder: true });
        }
        entries.notes.warnings = walk.warnings;
        let mut pending = VecDeque::new();
        for folder in walk.folders {
            let known = self.folders.remove(&folder.id);
            let link = known.as_ref().and_then(|known| known.link.clone());
            // Recoverable Items itself is no mail folder, and has no delta.
            if !folder.is_recoverable_root() {
                if known.is_some() && link.is_none() {
                    return Ok(None);
                }
                pending.push_back(FolderListing::at(&folder.id, link.clone()));
            }
            let followed = FollowedFolder::of(&folder, link)?;
            let is_news = known.is_none_or(|known| known.digest != followed.digest);
            self.folders.insert(folder.id.clone(), followed);
            if is_news {
                entries.upsert(folder);
            }
        }
        Ok(Some(pending))
    }

    /// Reads folders until the page is full. Returns `false` if a link has expired.
    ///
    /// Reading a delta link again can make it expire, so a wait only ends the page, unless nothing
    /// has been read for it.
    async fn read_folders(
        &mut self,
        mailbox: &Mailbox,
        round: &mut Round,
        entries: &mut Entries,
        mut has_read: bool,
    ) -> SourceResult<bool> {
        let at_once = mailbox.requests_at_once();
        for _ in 0..PAGE_REQUESTS / at_once {
            let count = round.pending.len().min(at_once);
            let mut listings: Vec<_> = round.pending.drain(..count).collect();
            let outcomes = join_all(listings.iter_mut().map(|it| it.advance(mailbox))).await;
            let mut halt = None;
            for (listing, outcome) in listings.into_iter().zip(outcomes) {
                let Some(folder) = self.folders.get_mut(&listing.folder_id) else { continue };
                match outcome {
                    Ok((more, progress)) => {
                        entries.append(more);
                        match progress {
                            Progress::More => round.pending.push_front(listing),
                            Progress::Ended(link) => folder.link = link.or(folder.link.take()),
                            Progress::Expired => return Ok(false),
                        }
                    }
                    Err(error) if error.is_local() => {
                        round.fail(listing, folder, error, entries)?
                    }
                    Err(error) => {
                        round.pending.push_front(listing);
                        halt = Some(error);
                        continue;
                    }
                }
                has_read = true;
            }
            if round.pending.is_empty() && std::mem::take(&mut round.must_catch_up) {
                let linked = self.folders.iter().filter(|(_, folder)| folder.link.is_some());
                round.pending.extend(linked.map(|(id, it)| FolderListing::at(id, it.link.clone())));
            }
            let is_over = round.pending.is_empty() || entries.len() >= PAGE_ENTRIES;
            match halt {
                Some(error) if !has_read => return Err(error),
                None if !is_over && !mailbox.is_late() => {}
                _ => break,
            }
        }
        Ok(true)
    }
}

impl Round {
    /// Notes a folder that cannot be listed, and keeps its link for the next round.
    fn fail(
        &mut self,
        listing: FolderListing,
        folder: &FollowedFolder,
        error: SourceError,
        entries: &mut Entries,
    ) -> SourceResult<()> {
        self.unanswered += u32::from(!error.is_final());
        if self.unanswered >= MAX_UNANSWERED {
            return Err(error);
        }
        let problem = format!(
            "The folder {} could not be listed: {error}. Its messages are kept as they were.",
            folder.name
        );
        entries.notes.failures.push(FolderFailure { folder_id: listing.folder_id, problem });
        Ok(())
    }
}

impl FollowedFolder {
    fn of(folder: &SourceItem, link: Option<String>) -> SourceResult<Self> {
        let json = serde_json::to_vec(folder).map_err(Error::internal)?;
        let name = folder.name.clone().unwrap_or_default();
        Ok(Self { name, digest: Checksum::of(&json).short(), link })
    }
}
