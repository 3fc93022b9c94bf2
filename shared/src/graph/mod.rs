//! The Microsoft Graph client: sign-in, the one retry policy, Graph's JSON, and the calls that svc
//! makes.
//!
//! `client` holds the state. `retry`, `auth` and `request` build on it, in that order, and the
//! other files add calls to [`Graph`]. It may import `source`, `format`, `crypto`, `model` and the
//! base modules.

mod archives;
mod auth;
mod cache;
mod certificate;
mod check_out;
mod client;
mod credentials;
mod directory;
mod discovery;
mod download;
mod drive;
mod drive_size;
mod endpoints;
mod error;
mod headers;
mod item;
mod libraries;
mod mailbox;
mod paging;
mod parallel_download;
mod permissions;
mod probe;
mod probe_transfers;
mod request;
mod retry;
mod route;
mod share;
mod time;
mod transfer_url;
mod upload;

pub use cache::DownloadRoute;
pub use certificate::Certificate;
pub use client::{Graph, GraphClient};
pub use credentials::{Credentials, Proof, about_target_tenant};
pub use discovery::PrimaryDrive;
pub use download::Download;
pub use drive::ItemPage;
pub use endpoints::{Endpoints, encode_id, is_unsafe_in_path};
pub use item::{Item, ItemVersion};
pub use mailbox::{MailPage, MailResponse, Mailbox};
pub use parallel_download::ParallelDownload;
pub use probe::Readable;
pub use probe_transfers::{SharePointAccess, TriedDownload};
pub use route::SHAREPOINT_ACCESS;
pub use upload::{MAX_SIMPLE_UPLOAD, UPLOAD_CHUNK};
