//! One drive's files and folders. Records hold a parent and a name, never a path, so a rename
//! changes one record.

mod compare;
mod page;
mod page_walk;
mod paths;
mod random;
mod run_map;
mod salvage;
#[cfg(test)]
mod tests;
mod union_walk;
mod walk;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::page::{PAGE_BYTES, PageCache};
pub use self::page_walk::PageWalk;
pub use self::paths::{Paths, Place};
pub use self::run_map::{RunMap, Workspace};
pub use self::union_walk::UnionWalk;
pub use self::walk::{Visit, Walk};

use self::compare::TreeComparison;
use self::page::{Edits, RawJson};
use super::Repository;
use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::format::Record;
use crate::util::is_default;

/// `c/{parent id}/{id}`: the record. A folder's children are neighbours, so listing it reads few
/// pages.
const CHILDREN: &str = "c/";
/// `f/{id}`: the record has a failure.
const FAILED: &str = "f/";
/// `g/{id}`: a folder of this id was deleted.
const DELETED_FOLDERS: &str = "g/";
/// `h/{parent id}/{id}`: the file lacks its history. These are in the order of their records.
const LACKING_HISTORY: &str = "h/";
/// `i/{id}`: where the record is.
const IDS: &str = "i/";
/// `p/{id}`: the item's permissions are still to be read.
const PENDING: &str = "p/";
/// `s/{id}`: the item has its own permissions, or may have.
const SCOPES: &str = "s/";
/// `x/{id}`: a deleted folder whose contents are still to be removed. No finished tree has these.
const TO_EMPTY: &str = "x/";

/// A change to one item of a tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Put(Box<Record>),
    /// A folder's contents go when the tree is settled, since later edits may still move them out.
    Remove {
        id: String,
        is_folder: bool,
    },
}

impl Edit {
    /// Returns the id of the item that is changed.
    pub fn id(&self) -> &str {
        match self {
            Self::Put(record) => &record.id,
            Self::Remove { id, .. } => id,
        }
    }

    /// Returns the new record, or `None` for a removal.
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Put(record) => Some(record),
            Self::Remove { .. } => None,
        }
    }
}

/// How one item differs between two trees.
pub struct Difference {
    /// Where to go on from.
    pub position: String,
    pub old: Option<Record>,
    pub new: Option<Record>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Pointer {
    parent_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    is_folder: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    has_failure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_scope: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_pending: bool,
}

/// One state of a drive. Reading it fails with `Corrupt` where a page is missing or damaged.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    repository: &'a Repository,
    root: Option<Checksum>,
}

impl Repository {
    /// Returns the tree with this top page. `None` is the empty tree. Makes no request.
    pub fn tree(&self, root_page: Option<Checksum>) -> Tree<'_> {
        Tree { repository: self, root: root_page }
    }
}

impl Tree<'_> {
    /// Returns the record of an item, or `None` if the tree has none. The root has none.
    pub async fn get(&self, id: &str) -> Result<Option<Record>> {
        match self.pointer(id).await? {
            Some(pointer) => self.value(&record_key(&pointer.parent_id, id)).await,
            None => Ok(None),
        }
    }

    /// As [`Self::get`], but quicker for a run of siblings that have not moved.
    pub async fn get_near(&self, id: &str, likely_parent: &str) -> Result<Option<Record>> {
        match self.value(&record_key(likely_parent, id)).await? {
            None => self.get(id).await,
            found => Ok(found),
        }
    }

    /// As [`Self::get`], for an id that someone has typed. Unless it is in Graph's usual upper
    /// case, this reads all ids.
    pub async fn get_in_any_case(&self, id: &str) -> Result<Option<Record>> {
        if let Some(record) = self.get(&id.to_uppercase()).await? {
            return Ok(Some(record));
        }
        let mut ids = TreeComparison::new(self.repository, [None, self.root], IDS, None);
        while let Some(entry) = ids.next().await? {
            if entry.key[IDS.len()..].eq_ignore_ascii_case(id) {
                return self.get(&entry.key[IDS.len()..]).await;
            }
        }
        Ok(None)
    }

    /// Returns the child of a folder that comes after the one with the id `after`.
    pub async fn next_child(&self, folder: &str, after: Option<&str>) -> Result<Option<Record>> {
        let after = after.map(|id| record_key(folder, id));
        let found = self.scan(&record_key(folder, ""), after.as_deref(), 1).await?;
        found.first().map(|(key, value)| decode_child(folder, key, value)).transpose()
    }

    /// The child of a folder with this id, or else the next one. No page before it is read.
    async fn child_from(&self, folder: &str, id: &str) -> Result<Option<Record>> {
        let key = record_key(folder, id);
        match self.repository.look_up(self.root, &key).await? {
            Some(value) => decode_child(folder, &key, &value).map(Some),
            None => self.next_child(folder, Some(id)).await,
        }
    }

    /// Returns up to `limit` records with a failure, whose ids come after `after`.
    pub async fn failures(&self, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        self.marked(FAILED, after, limit).await
    }

    /// As [`Self::failures`], for the items that have their own permissions, or may have.
    pub async fn scopes(&self, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        self.marked(SCOPES, after, limit).await
    }

    /// As [`Self::failures`], for the items whose permissions are still to be read.
    pub async fn pending(&self, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        self.marked(PENDING, after, limit).await
    }

    /// Returns up to `limit` files that lack their history and come after the position `after`,
    /// each with its own position.
    pub async fn lacking_history(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Record)>> {
        let mut records = Vec::new();
        for (key, _) in self.scan(LACKING_HISTORY, after, limit).await? {
            let record = self.value(&key.replacen(LACKING_HISTORY, CHILDREN, 1)).await?;
            records.extend(record.map(|record| (key, record)));
        }
        Ok(records)
    }

    async fn marked(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for (key, _) in
            self.scan(prefix, after.map(|id| format!("{prefix}{id}")).as_deref(), limit).await?
        {
            records.extend(self.get(&key[prefix.len()..]).await?);
        }
        Ok(records)
    }

    /// Returns the folders above an item, nearest first, as far as they have records.
    pub async fn ancestors(&self, record: &Record) -> Result<Vec<Record>> {
        let mut ancestors: Vec<Record> = Vec::new();
        while let Some(folder) = self.get(&ancestors.last().unwrap_or(record).parent_id).await?
            && ancestors.iter().all(|passed| passed.id != folder.id)
        {
            ancestors.push(folder);
        }
        Ok(ancestors)
    }

    /// Returns whether a folder of this id was deleted since the drive was last listed in full.
    pub async fn had_folder(&self, id: &str) -> Result<bool> {
        Ok(self.repository.look_up(self.root, &format!("{DELETED_FOLDERS}{id}")).await?.is_some())
    }

    /// Returns up to `limit` items that differ from `base`, after `position`. Fewer means no more.
    pub async fn differences(
        &self,
        base: Self,
        position: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Difference>> {
        let mut comparison =
            TreeComparison::new(self.repository, [base.root, self.root], CHILDREN, position)
                .reading_ahead();
        let mut differences = Vec::new();
        while differences.len() < limit
            && let Some(mismatch) = comparison.next().await?
        {
            let decoded = |value: Option<RawJson>| value.as_ref().map(decode::<Record>).transpose();
            let (old, new) = match (decoded(mismatch.old)?, decoded(mismatch.new)?) {
                // A move shows under both parents, and is reported under the new one.
                (Some(old), None) if self.pointer(&old.id).await?.is_some() => continue,
                (None, Some(new)) => (base.get(&new.id).await?, Some(new)),
                pair => pair,
            };
            differences.push(Difference { position: mismatch.key, old, new });
        }
        Ok(differences)
    }

    /// Writes a tree with the edits made, and returns its top page. The edits are keyed by item id.
    pub async fn apply(&self, edits: BTreeMap<String, Edit>) -> Result<Option<Checksum>> {
        let mut entries = Edits::new();
        for (id, edit) in edits {
            self.translate(&id, edit, &mut entries).await?;
        }
        self.repository.edit(self.root, entries).await
    }

    /// Removes up to about `limit` items that lay in deleted folders, and returns the new top page.
    /// Returns `None` once there is nothing left to remove.
    pub async fn settle(&self, limit: usize) -> Result<Option<Option<Checksum>>> {
        let mut entries = Edits::new();
        let mut room = limit;
        for (key, _) in self.scan(TO_EMPTY, None, limit).await? {
            let folder = &key[TO_EMPTY.len()..];
            let children = self.scan(&record_key(folder, ""), None, room).await?;
            room -= children.len();
            for (_, value) in children {
                let Record { id, .. } = decode(&value)?;
                self.translate(
                    &id,
                    Edit::Remove { id: id.clone(), is_folder: false },
                    &mut entries,
                )
                .await?;
            }
            if room == 0 {
                break;
            }
            entries.insert(format!("{DELETED_FOLDERS}{folder}"), Some(encode(&true)?));
            entries.insert(key, None);
        }
        if entries.is_empty() {
            Ok(None)
        } else {
            self.repository.edit(self.root, entries).await.map(Some)
        }
    }

    /// Spells one edit out in the map's keys, leaving out whatever would not change.
    async fn translate(&self, id: &str, edit: Edit, entries: &mut Edits) -> Result<()> {
        let old = self.pointer(id).await?;
        self.move_history_mark(id, old.as_ref(), edit.record(), entries).await?;
        let new = match edit {
            Edit::Put(record) => {
                let (key, value) = (record_key(&record.parent_id, id), encode(&record)?);
                if old.is_none()
                    || self
                        .repository
                        .look_up(self.root, &key)
                        .await?
                        .is_none_or(|old| old.get() != value.get())
                {
                    entries.insert(key, Some(value));
                }
                Some(Pointer {
                    is_folder: !record.is_file(),
                    has_failure: record.failure.is_some(),
                    is_scope: record.sharing.is_scope(),
                    is_pending: record.sharing.is_pending(),
                    parent_id: record.parent_id,
                })
            }
            Edit::Remove { is_folder, .. } => {
                if is_folder || old.as_ref().is_some_and(|old| old.is_folder) {
                    entries.insert(format!("{TO_EMPTY}{id}"), Some(encode(&true)?));
                }
                None
            }
        };
        if old == new {
            return Ok(());
        }
        match (&old, &new) {
            (Some(old), new) if new.as_ref().is_none_or(|new| new.parent_id != old.parent_id) => {
                entries.insert(record_key(&old.parent_id, id), None);
            }
            (None, Some(new)) if new.is_folder => {
                entries.extend(
                    [TO_EMPTY, DELETED_FOLDERS].map(|prefix| (format!("{prefix}{id}"), None)),
                );
            }
            _ => {}
        }
        let marks = |pointer: &Option<Pointer>| {
            pointer
                .as_ref()
                .map(|it| [it.has_failure, it.is_scope, it.is_pending])
                .unwrap_or_default()
        };
        for ((prefix, was_marked), is_marked) in
            [FAILED, SCOPES, PENDING].into_iter().zip(marks(&old)).zip(marks(&new))
        {
            if was_marked != is_marked {
                entries
                    .insert(format!("{prefix}{id}"), is_marked.then(|| encode(&true)).transpose()?);
            }
        }
        entries.insert(format!("{IDS}{id}"), new.as_ref().map(encode).transpose()?);
        Ok(())
    }

    /// The pointer does not say whether there is a mark. Pointers are in another order than
    /// records, so filling in history would rewrite all their pages each time.
    async fn move_history_mark(
        &self,
        id: &str,
        old: Option<&Pointer>,
        new: Option<&Record>,
        entries: &mut Edits,
    ) -> Result<()> {
        let old = match old {
            Some(old) => self.value::<Record>(&record_key(&old.parent_id, id)).await?,
            None => None,
        };
        let mark = |record: &Record| {
            record.lacks_history.then(|| format!("{LACKING_HISTORY}{}/{id}", record.parent_id))
        };
        let (old, new) = (old.as_ref().and_then(mark), new.and_then(mark));
        if old != new {
            entries.extend(old.map(|key| (key, None)));
            if let Some(key) = new {
                entries.insert(key, Some(encode(&true)?));
            }
        }
        Ok(())
    }

    async fn pointer(&self, id: &str) -> Result<Option<Pointer>> {
        self.value(&format!("{IDS}{id}")).await
    }

    async fn value<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.repository.look_up(self.root, key).await?.as_ref().map(decode).transpose()
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, RawJson)>> {
        let mut comparison = TreeComparison::new(self.repository, [None, self.root], prefix, after);
        let mut found = Vec::new();
        while found.len() < limit
            && let Some(mismatch) = comparison.next().await?
        {
            found.extend(mismatch.new.map(|value| (mismatch.key, value)));
        }
        Ok(found)
    }
}

fn record_key(parent_id: &str, id: &str) -> String {
    format!("{CHILDREN}{parent_id}/{id}")
}

fn decode_child(folder: &str, key: &str, value: &RawJson) -> Result<Record> {
    let record: Record = decode(value)?;
    // Callers go on from its id, and would never get past it.
    if key != record_key(folder, &record.id) {
        return Err(Error::corrupt("A tree page holds a record under the key of another."));
    }
    Ok(record)
}

fn encode(value: &impl Serialize) -> Result<RawJson> {
    serde_json::value::to_raw_value(value).map_err(Error::internal)
}

fn decode<T: DeserializeOwned>(value: &RawJson) -> Result<T> {
    serde_json::from_str(value.get())
        .map_err(|_| Error::corrupt("A tree page holds a record that cannot be read."))
}
