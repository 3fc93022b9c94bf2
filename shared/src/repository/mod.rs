//! The stored layout: the only code that knows which object holds what. `docs/format.md` describes it.

mod blob;
mod cursor;
mod document;
mod index;
mod layout;
mod lease;
mod manifest;
mod owners;
mod reach;
mod record;
mod run;
mod staging;
mod tree;
mod vault;

use std::sync::Arc;

pub use blob::{BlobReader, Novelty, ReadPosition, STREAMING_THRESHOLD};
pub use cursor::{Cursor, DriveCursor, LastSnapshot};
pub use index::{FileIndex, IndexRow, StoredVersion, VersionMark};
pub use lease::{Holder, Lease};
pub use manifest::{Change, ChangeLog, ChangeType, Manifest, is_latest, new_snapshot_id};
pub use owners::stored_owners;
pub use reach::{Reach, Reached, ReachedBlob, ReachedIndex};
pub use record::{Content, Failure, Kind, Record, Tags};
pub use run::{RunObjects, Slot};
pub use staging::{Promotion, Staging};
pub use tree::{Difference, DriveTree, Edit, Paths, Place, Scope, Totals, Walk, fold_name};
pub use vault::Vault;

use self::layout::Layout;
use self::tree::PageCache;
use crate::crypto::DataKey;
use crate::model::Owner;
use crate::store::Store;

/// Everything that is stored for one owner or site.
#[derive(Clone)]
pub struct Repository {
    store: Arc<dyn Store>,
    key: Arc<DataKey>,
    owner: Owner,
    layout: Layout,
    pages: Arc<PageCache>,
    /// How many store requests one operation may have in flight.
    width: usize,
}

impl Repository {
    pub fn new(store: Arc<dyn Store>, key: Arc<DataKey>, owner: Owner, width: usize) -> Self {
        Self { store, key, layout: Layout::new(&owner), owner, pages: Arc::default(), width }
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The same owner and key, in another store.
    pub fn in_store(&self, store: Arc<dyn Store>) -> Self {
        Self::new(store, self.key.clone(), self.owner.clone(), self.width)
    }
}
