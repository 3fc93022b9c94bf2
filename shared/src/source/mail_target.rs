//! What a restore of mail writes to: a mailbox's folders, messages, events and contacts.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::error::SourceResult;
use super::paging::PagePosition;
use super::write::FolderOrigin;
use crate::crypto::Checksum;
use crate::format::{Envelope, MailTree, Message, PayloadFormat, Record};

/// The length of the part of a stamp that stands for the item.
const ITEM_DIGITS: usize = 32;
const VERSION_DIGITS: usize = 16;

/// Write access to one mailbox. No call sends mail, or changes an item that svc has not made.
#[async_trait]
pub trait MailTarget: Send + Sync {
    /// Returns the id of the folder that has the wanted role or id, wherever it now is. Makes no
    /// request if neither is given.
    async fn find_known_folder(
        &self,
        wanted: &WantedMailFolder<'_>,
    ) -> SourceResult<Option<String>>;

    /// Returns the id of the folder in the wanted parent that has the wanted id, or else the name.
    async fn find_child_folder(
        &self,
        wanted: &WantedMailFolder<'_>,
    ) -> SourceResult<Option<String>>;

    /// Makes a folder, or finds the one that has its name. Returns its id.
    async fn make_folder(
        &self,
        wanted: &WantedMailFolder<'_>,
    ) -> SourceResult<(String, FolderOrigin)>;

    /// Reads one page of a folder's items, and returns where the next page is, if there is one. An
    /// item can come more than once.
    async fn list(
        &self,
        folder: &LiveMailFolder,
        position: &MailListPosition,
    ) -> SourceResult<(Vec<LiveMailItem>, Option<MailListPosition>)>;

    /// Whether a folder holds the item that has this id.
    async fn holds(&self, folder: &LiveMailFolder, id: &str) -> SourceResult<bool>;

    /// Returns the item in a folder that has this stamp, if there is one.
    async fn find_copy(
        &self,
        folder: &LiveMailFolder,
        stamp: &Stamp,
    ) -> SourceResult<Option<RestoredCopy>>;

    /// Makes an item from the `content` of its blob, or finishes the copy that `progress` names.
    /// After a wait it goes on from `progress`.
    async fn restore(
        &self,
        item: &MailItem,
        content: Bytes,
        progress: &mut MailProgress,
    ) -> SourceResult<MailOutcome>;

    /// Reads a restored message back. Returns how it differs from the stored one, as a clause, if
    /// it does.
    async fn difference(
        &self,
        copy: &RestoredCopy,
        message: &Message,
        format: PayloadFormat,
        content: Bytes,
    ) -> SourceResult<Option<String>>;

    /// Deletes a mail folder and all that it holds, past Deleted Items. It is no failure if the
    /// folder is gone.
    async fn delete_folder_for_good(&self, id: &str) -> SourceResult<()>;
}

/// A folder to find or to make.
pub struct WantedMailFolder<'a> {
    pub tree: MailTree,
    /// `None` at the top.
    pub parent_id: Option<&'a str>,
    pub name: &'a str,
    pub role: Option<&'a str>,
    /// The id that it had in this mailbox. A folder that has since been deleted does not count.
    pub id: Option<&'a str>,
    pub is_hidden: bool,
}

/// A mail folder, a calendar or a contact folder that exists.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveMailFolder {
    pub tree: MailTree,
    pub id: String,
}

/// Where the listing of a folder has got to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MailListPosition {
    pub page: PagePosition,
    pub last_page_hash: String,
    pub is_second_pass: bool,
}

/// What a restore needs to know of an item that is in a folder.
pub struct LiveMailItem {
    pub id: String,
    /// Its [`delivery_key`], if it has one.
    pub delivery_key: Option<String>,
    /// Only if a restore has made it.
    pub copy: Option<RestoredCopy>,
}

/// Returns what the copies of a received or sent message share, whatever their ids.
pub fn delivery_key(envelope: &Envelope) -> Option<String> {
    let id = envelope.internet_message_id.as_ref().filter(|_| !envelope.is_draft)?;
    let key = format!("{id} {}", envelope.received_at?.as_second());
    Some(Checksum::of(key.as_bytes()).to_string())
}

/// What marks a restored item as the copy of one version of a stored one. It is in hex, since
/// Exchange may compare it in any case.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stamp(pub String);

impl Stamp {
    /// Returns the stamp for an item of a mailbox. A message's bytes can differ from one read to
    /// the next, and its change key with each move, so neither tells its versions apart.
    pub fn of(mailbox_id: &str, record: &Record) -> Self {
        let version = match record.message() {
            Some(message) if !message.envelope.is_draft => Some(&message.envelope.subject),
            _ => record.content.as_ref().and_then(|content| content.tags.etag.as_ref()),
        };
        let hash = |text: &str| Checksum::of(text.as_bytes()).to_string();
        let item = hash(&format!("{mailbox_id}/{}", record.id));
        let version = hash(version.map_or("", String::as_str));
        Self(format!("{item:.ITEM_DIGITS$}{version:.VERSION_DIGITS$}"))
    }

    /// Returns the part that is the same for all versions of the item.
    pub fn item(&self) -> &str {
        self.0.get(..ITEM_DIGITS).unwrap_or(&self.0)
    }
}

/// An item that a restore has made.
#[derive(Clone, Serialize, Deserialize)]
pub struct RestoredCopy {
    pub id: String,
    pub stamp: Stamp,
    /// Whether it has been given all its attachments, exceptions and so on. It is then never
    /// touched again.
    pub is_finished: bool,
    /// Whether it was made in a simpler form, because Exchange refused the proper one.
    pub is_simplified: bool,
}

/// A stored item, and where it is to go.
#[derive(Serialize, Deserialize)]
pub struct MailItem {
    pub folder: LiveMailFolder,
    pub stamp: Stamp,
    pub format: PayloadFormat,
    /// What its record says, if it is a message.
    pub message: Option<Message>,
    /// The id of the job that restores it.
    pub job_id: String,
}

/// How far the restore of one item has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MailProgress {
    /// Whether it may have been made unseen, so that its stamp is looked for first.
    pub may_exist: bool,
    pub copy: Option<RestoredCopy>,
    /// How many of its parts are done: its own attachments, and then each changed occurrence.
    pub parts_done: usize,
    /// How many attachments of the next part are done.
    pub attachments_done: usize,
    /// The upload session of the next attachment.
    pub upload: Option<AttachmentUpload>,
    /// How many sessions that attachment has had.
    pub sessions: u32,
    /// What Exchange has refused of it so far, each as a clause.
    pub refusals: Vec<String>,
}

/// An upload session, and the byte that it wants next.
#[derive(Clone, Serialize, Deserialize)]
pub struct AttachmentUpload {
    pub url: String,
    pub offset: usize,
}

/// What has become of an item that is now in its folder.
pub struct MailOutcome {
    /// Whether it is a message with its stored `.eml` attached.
    pub has_original: bool,
    /// What it lacks that another run may yet give it, each as a clause.
    pub refusals: Vec<String>,
    /// How else it differs from the item that was backed up, each as a clause.
    pub warnings: Vec<String>,
}
