//! Reads and writes the stored format, which `docs/format.md` describes. A [`Bucket`] is a tenant's
//! store with its key, and a [`Repository`] is one owner's part of it.
//!
//! It may import `format`, `store`, `crypto` and the base modules.

mod audit;
mod blob;
mod block_reader;
mod compression;
mod copies;
mod cursor;
mod damage;
mod document;
mod erasure;
mod hold;
mod incident;
mod index;
mod index_recovery;
mod inventory;
mod kept;
mod key_cache;
mod last_prune;
mod lease;
mod listing;
mod manifest;
mod mirror;
mod names;
mod notes;
mod owner_groups;
mod owner_summaries;
mod owners;
mod parts;
mod patch;
mod reach;
mod retention;
mod rewrap;
mod run;
mod run_log;
mod selection;
mod sharing;
mod staging;
mod timeline;
mod tree;
mod update;
mod walker;

use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::OnceCell;

pub use audit::AuditKey;
pub use blob::{BlobReader, PutOutcome, ReadPosition, STREAMING_THRESHOLD};
pub use copies::NewestCopies;
pub use damage::{Damage, IndexDamage};
pub use erasure::*;
pub use hold::HoldKeys;
pub use index::Expected;
pub use inventory::{InventoryKind, InventoryPage, StoredObject};
pub use kept::{KeptDownload, KeptName, KeptRound};
pub use key_cache::KeyCache;
pub use last_prune::LastPrune;
pub use lease::{Holder, Lease};
pub use mirror::{
    BlobCopy, BlobNeed, Mirror, PartCopy, ReplicaKey, ReplicationStatus, StoreWithKeys, WantedBlob,
    has_same_trees, is_newer_cursor,
};
pub use owner_summaries::OwnerSummary;
pub use owners::OwnersWith;
pub use parts::{SealedPart, Sealer, StoredPart};
pub use reach::{ReachableWalk, Reached, ReachedBlob, ReachedIndex};
pub use retention::{check_storage, lock_for, test_storage};
pub use run::{RunObjects, Slot};
pub use selection::DriveSelection;
pub use sharing::ListInForce;
pub use staging::{Promotion, Staging};
pub use tree::{
    Difference, Edit, PAGE_BYTES, PageWalk, Paths, Place, RunMap, Tree, UnionWalk, Visit, Walk,
    Workspace,
};
pub use update::Replaceable;
pub use walker::{SnapshotWalker, WalkEntry, first_files};

use self::tree::PageCache;
use crate::clock::Clock;
use crate::crypto::DataKey;
use crate::format::layout::Layout;
use crate::model::Owner;
use crate::store::Store;

/// A tenant's store, and the key that opens it.
#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn Store>,
    key: Arc<DataKey>,
    /// How many store requests one operation may have in flight.
    width: usize,
    /// Anything dated later than this clock's time was dated by a wrong clock.
    clock: Option<Arc<dyn Clock>>,
    /// The most JSON in a tree page that is written.
    page_bytes: usize,
}

impl Bucket {
    /// Returns a bucket on which one operation makes at most `width` requests at a time.
    pub fn new(store: Arc<dyn Store>, key: Arc<DataKey>, width: usize) -> Self {
        Self { store, key, width, clock: None, page_bytes: PAGE_BYTES }
    }

    /// Sets the clock. Without one, every recorded date is believed.
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Reads the clock anew each time. To a process that has slept, what others wrote meanwhile
    /// must not seem to be from the future.
    fn now(&self) -> Timestamp {
        self.clock.as_ref().map_or(Timestamp::MAX, |clock| clock.now())
    }

    /// Returns a bucket for one of several operations that have `requests` in flight between them.
    pub fn shared_by(&self, operations: usize, requests: usize) -> Self {
        Self { width: (requests / operations.max(1)).min(self.width).max(1), ..self.clone() }
    }

    /// Sets the most JSON in a tree page that is written. Pages of any size are read.
    pub fn with_page_bytes(self, page_bytes: usize) -> Self {
        Self { page_bytes, ..self }
    }

    /// Returns one owner's part of the bucket, with empty caches. Makes no request.
    pub fn repository(&self, owner: Owner) -> Repository {
        let (pages, has_damage, has_locks) = Default::default();
        Repository {
            bucket: self.clone(),
            layout: Layout::new(&owner),
            owner,
            pages,
            has_damage,
            has_locks,
        }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Returns a bucket with the same key and settings in another store.
    pub fn in_store(&self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self.clone() }
    }
}

/// Everything that is stored for one owner or site.
#[derive(Clone)]
pub struct Repository {
    bucket: Bucket,
    owner: Owner,
    layout: Layout,
    pages: Arc<PageCache>,
    has_damage: Arc<OnceCell<bool>>,
    has_locks: Arc<OnceCell<bool>>,
}

impl Repository {
    /// A shorthand for [`Bucket::new`] and [`Bucket::repository`].
    #[cfg(feature = "internals")]
    pub fn new(store: Arc<dyn Store>, key: Arc<DataKey>, owner: Owner, width: usize) -> Self {
        Bucket::new(store, key, width).repository(owner)
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }
}

impl Deref for Repository {
    type Target = Bucket;

    fn deref(&self) -> &Bucket {
        &self.bucket
    }
}
