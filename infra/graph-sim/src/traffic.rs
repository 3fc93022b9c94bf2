//! The record of what clients asked for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Token,
    User,
    Users,
    Site,
    /// Subsites, or all sites.
    Sites,
    Drive,
    Drives,
    Item,
    Children,
    Delta,
    /// The redirect from `/content`.
    Content,
    /// Current content, from wherever its bytes are asked for.
    Download,
    /// A version list, or one entry of it.
    Versions,
    /// The redirect from a version's `/content`.
    VersionContent,
    VersionDownload,
    /// A new list or library of a site.
    CreateList,
    CreateFolder,
    /// A simple PUT.
    Upload,
    CreateSession,
    Chunk,
    SessionStatus,
    CommitSession,
    CancelSession,
    CheckOut,
    CheckIn,
    Update,
    Delete,
    /// A list of permissions, or one entry of it.
    Permissions,
    Invite,
    CreateLink,
    UpdatePermission,
    DeletePermission,
    /// The redirect to the report on mailbox usage.
    Report,
    ReportDownload,
    Unknown,
    /// This kind and all that follow are requests to a mailbox.
    MailFolder,
    MailFolders,
    CreateMailFolder,
    DeleteMailFolder,
    MessageDelta,
    /// A list of messages, with or without a filter.
    Messages,
    /// One message as JSON.
    Message,
    /// One message's `$value`.
    Mime,
    CreateMessage,
    UpdateMessage,
    DeleteMessage,
    /// The list of a message's or an event's attachments.
    Attachments,
    Attachment,
    AttachmentContent,
    AddAttachment,
    DeleteAttachment,
    CreateAttachmentSession,
    AttachmentChunk,
    CancelAttachmentSession,
    /// The list of calendars, or one of them.
    Calendars,
    CreateCalendar,
    Events,
    Event,
    Instances,
    CreateEvent,
    UpdateEvent,
    DeleteEvent,
    /// A list of contact folders, or one of them.
    ContactFolders,
    CreateContactFolder,
    ContactDelta,
    Contacts,
    Contact,
    CreateContact,
    UpdateContact,
    DeleteContact,
    Photo,
    SetPhoto,
}

impl Kind {
    /// Whether it is a request to a mailbox, for mail, a calendar or contacts.
    pub fn is_mail(self) -> bool {
        self >= Self::MailFolder
    }
}

/// One request, as it is logged and as rules match it.
#[derive(Clone, Debug)]
pub struct Request {
    pub kind: Kind,
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    pub drive: Option<String>,
    /// The id of the user whose mailbox is addressed.
    pub mailbox: Option<String>,
    /// The id of the item addressed, if it exists. In a mailbox it is the immutable id, or that of
    /// a folder.
    pub item: Option<String>,
    /// The name or subject of that item, or of the one to be created.
    pub name: Option<String>,
    pub version: Option<String>,
    /// `Range` of a download, `Content-Range` of a chunk.
    pub range: Option<String>,
    pub user_agent: Option<String>,
    /// The origin that the request's token was issued for; empty for a token that is not known.
    pub token_audience: Option<String>,
    /// When it arrived, by the simulator's clock.
    pub time: Timestamp,
    pub units: u64,
    /// It arrived before a `Retry-After` given to its tenant, or for its mailbox, had passed.
    pub early: bool,
    /// `None` until the response is decided, and when the connection was dropped instead.
    pub status: Option<u16>,
    /// The wait it was told to observe, in seconds.
    pub retry_after: Option<u32>,
}

/// The number of requests, and their resource units and bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficStats {
    pub requests: u64,
    pub units: u64,
    pub bytes_served: u64,
    pub bytes_received: u64,
}

/// The traffic since the last reset, in total and by kind of request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub total: TrafficStats,
    pub by_kind: BTreeMap<Kind, TrafficStats>,
    /// The longest chain of requests of which each arrived after the one before was answered.
    /// Requests that are sent together only overlap if there is some latency.
    pub round_trips: u64,
}

impl Counters {
    /// Returns the traffic of one kind, which is zero if there was none.
    pub fn of(&self, kind: Kind) -> TrafficStats {
        self.by_kind.get(&kind).copied().unwrap_or_default()
    }

    pub(crate) fn add(&mut self, kind: Kind, more: TrafficStats) {
        for stats in [&mut self.total, self.by_kind.entry(kind).or_default()] {
            stats.requests += more.requests;
            stats.units += more.units;
            stats.bytes_served += more.bytes_served;
            stats.bytes_received += more.bytes_received;
        }
    }
}
