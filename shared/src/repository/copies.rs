//! What the replicas have been given, from the keys of this store's records alone. No replica is
//! asked.

use std::collections::{BTreeMap, HashMap};

use super::Bucket;
use crate::error::Result;
use crate::format::layout::{self, Layout, ObjectKind, REPLICATION, decode_segment};
use crate::model::Owner;

/// The newest snapshot that each replica has been given, by the directory of each owner's records.
#[derive(Default)]
pub struct NewestCopies(HashMap<String, BTreeMap<String, String>>);

impl NewestCopies {
    /// Returns an owner's snapshot ids by the replicas' names.
    pub fn of(&self, owner: &Owner) -> BTreeMap<String, String> {
        self.0.get(&Layout::new(owner).replication()).cloned().unwrap_or_default()
    }

    /// Keys come in order, so an owner's newest snapshot is the last.
    fn add(&mut self, key: &str) -> Option<()> {
        let parsed = layout::parse(key);
        let snapshot_id = parsed.id().filter(|_| parsed.kind == ObjectKind::Replication)?;
        let directory = key.strip_suffix(parsed.name)?;
        let (_, replica) = parsed.name.strip_suffix(".json")?.split_once('/')?;
        let copies = self.0.entry(directory.to_owned()).or_default();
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
