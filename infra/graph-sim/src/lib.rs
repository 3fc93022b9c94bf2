//! A simulator of the Microsoft Graph file and mail APIs, served over real HTTP on loopback.
//!
//! Start a [`Simulator`], fill it through [`Tenant`], [`User`], [`Site`], [`Drive`] and [`Mailbox`]
//! (or take the [`sample`] tenant), and point a client at [`Simulator::graph_url`]. [`Options`]
//! chooses between the ways the real service is known to behave; a [`When`] and a [`Fault`] make
//! chosen requests go wrong.
//!
//! It imports nothing of svc, so that it cannot share svc's mistakes.

mod api;
mod certificate;
mod content;
mod error;
mod faults;
mod http;
mod mail_options;
mod model;
mod options;
mod quickxor;
mod random;
mod refusal;
pub mod sample;
mod sharing_options;
mod traffic;

pub use api::{
    Drive, Entry, EntryKind, Group, Mailbox, ReaderHistory, Rule, Simulator, Site, Tenant, User,
};
pub use certificate::Certificate;
pub use content::Content;
pub use error::{Error, Result};
pub use faults::{Fault, When};
pub use http::Proxy;
pub use mail_options::MailOptions;
pub use model::mailbox::{
    Attachment, AttachmentKind, Contact, Event, MailFolder, Message, NewContact, NewEvent,
    NewMessage, NoMailbox, SentKind, SentMail,
};
pub use model::{
    Exposure, KeptTags, Link, LinkScope, Mail, NoDrive, OddEntry, Principal, Quirks, Reader, Role,
    Skipped, Version,
};
pub use options::{DeltaOptions, OfficeOverwrites, Options, TransferOptions, UploadOptions, Urls};
pub use quickxor::QuickXor;
pub use refusal::{Refusal, RetryAfter};
pub use sharing_options::{InheritedFrom, ReadOnlyView, SharingOptions, Support};
pub use traffic::{Counters, Kind, Request, TrafficStats};
