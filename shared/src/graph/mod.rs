//! The Microsoft Graph client: sign-in, the one retry policy, and the calls that svc makes.

mod auth;
mod certificate;
mod client;
mod directory;
mod download;
mod drive;
mod endpoints;
mod error;
mod headers;
mod item;
mod lanes;
mod probe;
mod profile;
mod quickxor;
mod retry;
mod roster;
mod time;
mod upload;

pub use auth::{Credentials, Proof};
pub use certificate::Certificate;
pub use client::{Graph, GraphClient, Pacer, Priority};
pub use directory::{Discovery, Drive, Resolved, is_name, owner_by_id};
pub use download::{Download, Interruption, Revision, Source};
pub use drive::{DeltaPage, PagePosition};
pub use endpoints::Endpoints;
pub use error::{GraphError, GraphResult};
pub use item::{FileSystemInfo, Identity, Item, ItemVersion};
pub use lanes::Lanes;
pub use probe::Readable;
pub use profile::Profile;
pub use quickxor::QuickXor;
pub use retry::Attempts;
pub use roster::Roster;
pub use upload::{ChunkReply, FolderOrigin, Placement, UPLOAD_CHUNK};
