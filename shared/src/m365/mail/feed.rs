//! A mailbox's messages as one feed of changes.
//!
//! Exchange has a delta for each folder. The feed's link holds all of their links, and one round
//! walks the folders and then reads each to its end. If any folder cannot go on from its link, the
//! whole link counts as expired: the backup then lists the mailbox and compares it with its tree,
//! which costs a request for 500 messages and downloads none that it has.
//!
//! Exchange need not report a message in the folder that it was moved to. The tombstone in the
//! folder that it has left then leads to it, but a folder that is new or deleted gives none. So
//! around such a folder, the other folders' counts are held against their changes.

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
    /// Whether the last round has met a folder that was new or deleted.
    has_lacked_tombstones: bool,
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
    /// How many items it had when the round began.
    count: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Round {
    pending: VecDeque<FolderListing>,
    /// A full listing walks the folders and reads their changes once more at its end. It would
    /// otherwise miss what moves from a folder that it has yet to read to one that it has read, or
    /// to a new one.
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
    let is_under_way = feed.round.is_some();
    if !is_under_way {
        feed.covers_recoverable = covers_recoverable.unwrap_or(feed.covers_recoverable);
    }
    let mut round = feed.round.take().unwrap_or_default();
    let has_walked = round.pending.is_empty();
    if has_walked {
        // The only walk within a round is its catch-up.
        let Some(pending) = feed.walk(mailbox, &mut entries, is_under_way).await? else {
            return Ok(None);
        };
        round.pending = pending;
        round.must_catch_up = link.is_none();
    }
    if !feed.read_folders(mailbox, &mut round, &mut entries, has_walked).await? {
        return Ok(None);
    }
    let is_last = round.pending.is_empty() && !round.must_catch_up;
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
    /// if one of them was listed without delta, which leaves nothing to go on from. The catch-up of
    /// a full listing passes over such a folder.
    async fn walk(
        &mut self,
        mailbox: &Mailbox,
        entries: &mut Entries,
        is_catch_up: bool,
    ) -> SourceResult<Option<VecDeque<FolderListing>>> {
        let mut walk = FolderWalk::read(mailbox, &self.root_id, &self.roles).await?;
        if self.covers_recoverable {
            walk.add_recoverable().await?;
        }
        let gone = walk.confirm(self.folders.keys().map(String::as_str).collect()).await?;
        let FolderWalk { folders, counts, warnings, .. } = walk;
        let had_lacked_tombstones = std::mem::replace(&mut self.has_lacked_tombstones, is_catch_up);
        for id in gone {
            self.remove_folder(id, entries);
        }
        self.has_lacked_tombstones |= folders.iter().any(|it| !self.folders.contains_key(&it.id));
        // A catch-up leaves that to the next round, for which a listed message is no download.
        let checks_counts = !is_catch_up && (had_lacked_tombstones || self.has_lacked_tombstones);
        entries.notes.warnings = warnings;
        let mut pending = VecDeque::new();
        for folder in folders {
            let known = self.folders.remove(&folder.id);
            let link = known.as_ref().and_then(|known| known.link.clone());
            let count = counts.get(&folder.id).copied().unwrap_or(0);
            let last_count = known.as_ref().map(|known| known.count);
            // Recoverable Items itself is no mail folder, and has no delta.
            if !folder.is_recoverable_root() {
                if known.is_none() || link.is_some() {
                    let mut listing = FolderListing::at(&folder.id, link.clone());
                    listing.unexplained =
                        last_count.filter(|_| checks_counts).map(|last| count.saturating_sub(last));
                    pending.push_back(listing);
                } else if !is_catch_up {
                    return Ok(None);
                }
            }
            let count = last_count.filter(|_| is_catch_up).unwrap_or(count);
            let followed = FollowedFolder::of(&folder, link, count)?;
            let is_news = known.is_none_or(|known| known.digest != followed.digest);
            self.folders.insert(folder.id.clone(), followed);
            if is_news {
                entries.upsert(folder);
            }
        }
        Ok(Some(pending))
    }

    fn remove_folder(&mut self, id: String, entries: &mut Entries) {
        self.folders.remove(&id);
        self.has_lacked_tombstones = true;
        entries.changes.push(SourceChange::Remove { id, is_folder: true });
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
                            Progress::Ended(link) => {
                                folder.link = link.or(folder.link.take());
                                round.pending.extend(listing.follow_up());
                            }
                            Progress::Gone => self.remove_folder(listing.folder_id, entries),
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
    /// Notes a folder that cannot be listed. It keeps its link for the next round, unless that would
    /// not lead to all that this listing was to find.
    fn fail(
        &mut self,
        listing: FolderListing,
        folder: &mut FollowedFolder,
        error: SourceError,
        entries: &mut Entries,
    ) -> SourceResult<()> {
        self.unanswered += u32::from(!error.is_final());
        if self.unanswered >= MAX_UNANSWERED {
            return Err(error);
        }
        if listing.looks_beyond_delta() {
            folder.link = None;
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
    fn of(folder: &SourceItem, link: Option<String>, count: i64) -> SourceResult<Self> {
        let json = serde_json::to_vec(folder).map_err(Error::internal)?;
        let name = folder.name.clone().unwrap_or_default();
        Ok(Self { name, digest: Checksum::of(&json).short(), link, count })
    }
}
