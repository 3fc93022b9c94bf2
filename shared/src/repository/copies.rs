//! What the replicas have been given, from the keys of this store's records alone. No replica is
//! asked.

use std::collections::{BTreeMap, HashMap};

use super::Bucket;
use crate::error::Result;
use crate::format::layout::{self, ObjectKind, REPLICATION, decode_segment, segment};
use crate::model::Owner;

/// The newest snapshot that each replica has been given, for every owner.
#[derive(Default)]
pub struct NewestCopies(HashMap<Series, BTreeMap<String, String>>);

/// An owner's escaped id and the first word of its snapshots' ids. A user's OneDrive and mailbox
/// share one directory of records.
type Series = (String, String);

fn series(owner: &str, snapshot_id: &str) -> Series {
    (owner.to_owned(), snapshot_id.split('-').next().unwrap_or_default().to_owned())
}

impl NewestCopies {
    /// Returns the ids by the replicas' names, for the owner who has the snapshot `snapshot_id`.
    pub fn of(&self, owner: &Owner, snapshot_id: &str) -> BTreeMap<String, String> {
        self.0.get(&series(&segment(owner.id()), snapshot_id)).cloned().unwrap_or_default()
    }

    /// Keys come in order, so an owner's newest snapshot is the last.
    fn add(&mut self, key: &str) -> Option<()> {
        let parsed = layout::parse(key);
        let snapshot_id = parsed.id().filter(|_| parsed.kind == ObjectKind::Replication)?;
        let (owner, _) = key.strip_prefix(REPLICATION)?.split_once('/')?;
        let (_, replica) = parsed.name.strip_suffix(".json")?.split_once('/')?;
        let copies = self.0.entry(series(owner, snapshot_id)).or_default();
        copies.insert(decode_segment(replica), snapshot_id.to_owned());
        Some(())
    }
}

impl Bucket {
    /// Lists the records of copies. It takes a request for each thousand.
    pub async fn newest_copies(&self) -> Result<NewestCopies> {
        let mut copies = NewestCopies::default();
        self.store.each_own(REPLICATION, |object| _ = copies.add(&object.key)).await?;
        Ok(copies)
    }
}
