//! A drive's tree, and the changes that can be made to it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::item::whole_seconds;
use super::journal::Journal;
use super::{Body, Item, Key, Mirror, OddEntry, Permission, Times, Version, names};
use crate::{Content, Error, Result, random};

pub(crate) const ROOT: Key = 0;
/// Undoes a multiplication by [`random::GOLDEN_RATIO`].
const GOLDEN_RATIO_INVERSE: u64 = 0xF1DE_83E1_9937_733D;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Conflict {
    Fail,
    Replace,
    Rename,
}

pub(crate) struct DriveState {
    pub id: String,
    pub site: usize,
    pub name: String,
    pub drive_type: &'static str,
    /// The decoded path of its address, such as `/sites/team/Shared Documents`.
    pub url_path: String,
    pub system: bool,
    pub removed: bool,
    pub capacity: Option<u64>,
    pub requires_check_out: bool,
    /// Who is credited with changes from now on.
    pub author: Arc<str>,
    pub items: Vec<Item>,
    /// The items that have their own list of permissions.
    pub scopes: HashMap<Key, Vec<Permission>>,
    pub journal: Journal,
    pub mirror: Option<Mirror>,
    pub odd_entries: HashMap<Key, OddEntry>,
    /// Items that only delta knows of.
    pub phantoms: HashSet<Key>,
    /// What was last deleted at each folded path.
    recycle_bin: HashMap<String, Key>,
    /// The same in every drive, so that item ids repeat between them.
    id_seed: u64,
}

impl DriveState {
    pub fn new(id: String, site: usize, author: Arc<str>, seed: u64, now: Timestamp) -> Self {
        let mut drive = Self {
            id,
            site,
            name: String::new(),
            drive_type: "documentLibrary",
            url_path: String::new(),
            system: false,
            removed: false,
            capacity: None,
            requires_check_out: false,
            items: vec![Item::new("root", ROOT, Body::folder(), author.clone(), now)],
            author,
            scopes: HashMap::new(),
            journal: Journal::default(),
            mirror: None,
            odd_entries: HashMap::new(),
            phantoms: HashSet::new(),
            recycle_bin: HashMap::new(),
            id_seed: random::nth(seed, 2),
        };
        drive.touch(ROOT, now);
        drive
    }

    /// The key, scrambled reversibly so that ids say nothing about the order of creation.
    pub fn item_id(&self, key: Key) -> String {
        let scrambled = (key as u64).wrapping_mul(random::GOLDEN_RATIO) ^ self.id_seed;
        format!("01{scrambled:016X}{:016X}", random::nth(scrambled, 0))
    }

    /// The live item with this id.
    pub fn by_id(&self, id: &str) -> Result<Key> {
        let scrambled = id.get(2..18).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        scrambled
            .map(|scrambled| (scrambled ^ self.id_seed).wrapping_mul(GOLDEN_RATIO_INVERSE) as Key)
            .filter(|&key| {
                self.items.get(key).is_some_and(|item| !item.deleted) && self.item_id(key) == id
            })
            .ok_or_else(|| Error::NotFound(id.into()))
    }

    pub fn etag(&self, key: Key) -> String {
        self.version_etag(key, self.items[key].revision)
    }

    pub fn version_etag(&self, key: Key, number: u32) -> String {
        format!("\"{{{}}},{number}\"", self.guid(key))
    }

    pub fn ctag(&self, key: Key) -> String {
        format!("\"c:{{{}}},{}\"", self.guid(key), self.items[key].content_revision)
    }

    fn guid(&self, key: Key) -> String {
        random::uuid(self.id_seed ^ key as u64).to_uppercase()
    }

    pub fn child(&self, parent: Key, name: &str) -> Option<Key> {
        self.items[parent].children().ok()?.get(&names::fold(name)).copied()
    }

    pub fn descend(&self, from: Key, path: &[impl AsRef<str>]) -> Result<Key> {
        path.iter().map(AsRef::as_ref).try_fold(from, |key, name| {
            self.child(key, name).ok_or_else(|| Error::NotFound(name.into()))
        })
    }

    /// Parent first, root last.
    pub fn ancestors(&self, key: Key) -> impl Iterator<Item = Key> {
        std::iter::successors(Some(key), |&key| (key != ROOT).then(|| self.items[key].parent))
            .skip(1)
    }

    /// The item and everything under it, parents first.
    pub fn subtree(&self, key: Key) -> Vec<Key> {
        let mut keys = vec![key];
        let mut visited = 0;
        while let Some(&next) = keys.get(visited) {
            keys.extend(
                self.items[next].children().into_iter().flat_map(|children| children.values()),
            );
            visited += 1;
        }
        keys
    }

    /// `/a/b.txt`; empty for the root.
    pub fn path(&self, key: Key) -> String {
        match key {
            ROOT => String::new(),
            _ => format!("{}/{}", self.path(self.items[key].parent), self.items[key].name),
        }
    }

    /// Whether `name` could stand in `parent`, were it free.
    pub fn check_name(&self, parent: Key, name: &str) -> Result<()> {
        let folder = &self.items[parent];
        folder.children()?;
        if folder.deleted {
            Err(Error::NotFound(folder.name.clone()))
        } else if !names::is_allowed(name) {
            Err(Error::InvalidName(name.into()))
        } else {
            self.check_length(parent, name, 0)
        }
    }

    fn check_length(&self, parent: Key, name: &str, chars_below: usize) -> Result<()> {
        // The library's own address counts, without its leading slash.
        let chars = [&self.url_path, &self.path(parent), name].map(|part| part.chars().count());
        if chars.iter().sum::<usize>() + chars_below > names::MAX_PATH_CHARS {
            return Err(Error::PathTooLong(name.into()));
        }
        Ok(())
    }

    /// Fails with `DriveFull` if `more` bytes would exceed the capacity.
    pub fn check_room(&self, more: u64) -> Result<()> {
        match self.capacity {
            Some(capacity) if self.items[ROOT].size.saturating_add(more) > capacity => {
                Err(Error::DriveFull)
            }
            _ => Ok(()),
        }
    }

    /// `name`, or the first numbered form of it that is neither in `parent` nor `reserved`.
    pub fn free_name(&self, parent: Key, name: &str, reserved: impl Fn(&str) -> bool) -> String {
        let mut candidate = name.to_owned();
        let mut number = 0;
        while self.child(parent, &candidate).is_some() || reserved(&candidate) {
            number += 1;
            candidate = names::numbered(name, number);
        }
        candidate
    }

    /// Adds an item. Fails if the name is refused or taken, or the path is too long.
    pub fn create(&mut self, parent: Key, name: &str, body: Body, now: Timestamp) -> Result<Key> {
        self.check_name(parent, name)?;
        if self.child(parent, name).is_some() {
            return Err(Error::NameTaken(name.into()));
        }
        let key = self.items.len();
        self.items.push(Item::new(name, parent, body, self.author.clone(), now));
        self.link(key);
        self.touch(key, now);
        Ok(key)
    }

    /// The folder at `path` below `from`, made if need be.
    pub fn ensure_folders(
        &mut self,
        from: Key,
        path: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Result<Key> {
        path.iter().map(AsRef::as_ref).try_fold(from, |parent, name| {
            match self.child(parent, name) {
                Some(key) => self.items[key].children().map(|_| key),
                None => self.create(parent, name, Body::folder(), now),
            }
        })
    }

    /// Creates the file, or gives the one already there a new version.
    pub fn write(
        &mut self,
        parent: Key,
        name: &str,
        content: Content,
        times: Times,
        now: Timestamp,
    ) -> Result<Key> {
        let key = match self.child(parent, name) {
            Some(key) => key,
            None => {
                self.create(parent, name, Body::File { versions: Vec::new(), quirks: None }, now)?
            }
        };
        self.add_version(key, content, times, now)?;
        self.items[key].content_revision += 1;
        Ok(key)
    }

    /// A file gains a version even though its content is the same.
    pub fn set_times(&mut self, key: Key, times: Times, now: Timestamp) -> Result<()> {
        let times = Times { modified: times.modified.or(Some(self.items[key].modified)), ..times };
        match self.items[key].versions().last() {
            Some(current) => self.add_version(key, current.content.clone(), times, now)?,
            None => self.stamp(key, times, now),
        }
        Ok(())
    }

    fn add_version(
        &mut self,
        key: Key,
        content: Content,
        times: Times,
        now: Timestamp,
    ) -> Result<()> {
        let size = content.size();
        let versions = self.items[key].versions_mut()?;
        let number = versions.last().map_or(1, |last| last.number + 1);
        let modified = whole_seconds(times.modified.unwrap_or(now));
        versions.push(Version { number, content, modified, author: self.author.clone() });
        let old_size = std::mem::replace(&mut self.items[key].size, size);
        self.resize_ancestors(key, old_size, size);
        self.stamp(key, times, now);
        Ok(())
    }

    fn stamp(&mut self, key: Key, times: Times, now: Timestamp) {
        let item = &mut self.items[key];
        item.modified = whole_seconds(times.modified.unwrap_or(now));
        item.client_created = times.created.map_or(item.client_created, whole_seconds);
        self.touch(key, now);
    }

    /// Drops all but the newest `keep` versions, unnoticed by delta. The current one always stays.
    pub fn trim_versions(&mut self, key: Key, keep: usize) -> Result<()> {
        let versions = self.items[key].versions_mut()?;
        versions.drain(..versions.len().saturating_sub(keep.max(1)));
        Ok(())
    }

    /// Renames or moves an item. Only the item itself changes, and it keeps its modified time.
    pub fn relocate(&mut self, key: Key, parent: Key, name: &str, now: Timestamp) -> Result<()> {
        if key == ROOT {
            return Err(Error::RootIsFixed);
        }
        if parent == key || self.ancestors(parent).any(|ancestor| ancestor == key) {
            return Err(Error::MoveIntoItself);
        }
        self.check_name(parent, name)?;
        if self.child(parent, name).is_some_and(|holder| holder != key) {
            return Err(Error::NameTaken(name.into()));
        }
        self.check_length(parent, name, self.longest_path_below(key))?;
        self.reattach(key, parent, name);
        self.touch(key, now);
        Ok(())
    }

    fn longest_path_below(&self, key: Key) -> usize {
        let children =
            self.items[key].children().into_iter().flat_map(|children| children.values());
        children
            .map(|&child| {
                1 + self.items[child].name.chars().count() + self.longest_path_below(child)
            })
            .max()
            .unwrap_or(0)
    }

    /// Descendants without a tombstone keep their place in the journal. A reader who had yet to
    /// hear of one (say, that it moved here) therefore learns that it is gone.
    pub fn delete(&mut self, key: Key, child_tombstones: bool, now: Timestamp) -> Result<()> {
        if key == ROOT {
            return Err(Error::RootIsFixed);
        }
        self.recycle_bin.insert(names::fold(&self.path(key)), key);
        self.unlink(key);
        self.mark_subtree(key, true, child_tombstones, now);
        Ok(())
    }

    /// Takes a deleted item out of the recycle bin.
    pub fn purge(&mut self, key: Key) {
        self.recycle_bin.retain(|_, deleted| *deleted != key);
    }

    /// Brings back what was last deleted at `folders`/`name`, under its old ids.
    pub fn restore(
        &mut self,
        folders: &[&str],
        name: &str,
        report_children: bool,
        now: Timestamp,
    ) -> Result<()> {
        let path = names::fold(
            &folders.iter().chain([&name]).flat_map(|name| ["/", name]).collect::<String>(),
        );
        let key = *self.recycle_bin.get(&path).ok_or_else(|| Error::NotFound(name.into()))?;
        let parent = self.ensure_folders(ROOT, folders, now)?;
        if self.child(parent, name).is_some() {
            return Err(Error::NameTaken(name.into()));
        }
        self.recycle_bin.remove(&path);
        self.items[key].parent = parent;
        self.link(key);
        self.mark_subtree(key, false, report_children, now);
        Ok(())
    }

    fn mark_subtree(&mut self, top: Key, deleted: bool, report_children: bool, now: Timestamp) {
        for key in self.subtree(top) {
            self.items[key].deleted = deleted;
            if key == top || report_children {
                self.touch(key, now);
            }
        }
    }

    /// Gives the item a new eTag and puts it in the next delta.
    pub fn touch(&mut self, key: Key, now: Timestamp) {
        self.items[key].revision += 1;
        self.journal.record(key, now);
    }

    fn reattach(&mut self, key: Key, parent: Key, name: &str) {
        self.unlink(key);
        self.items[key].parent = parent;
        self.items[key].name = name.into();
        self.link(key);
    }

    fn link(&mut self, key: Key) {
        let parent = self.items[key].parent;
        let name = names::fold(&self.items[key].name);
        if let Body::Folder { children, .. } = &mut self.items[parent].body {
            children.insert(name, key);
        }
        self.resize_ancestors(key, 0, self.items[key].size);
    }

    fn unlink(&mut self, key: Key) {
        let parent = self.items[key].parent;
        let name = names::fold(&self.items[key].name);
        if let Body::Folder { children, .. } = &mut self.items[parent].body {
            children.remove(&name);
        }
        self.resize_ancestors(key, self.items[key].size, 0);
    }

    fn resize_ancestors(&mut self, mut key: Key, old_size: u64, new_size: u64) {
        while key != ROOT {
            key = self.items[key].parent;
            self.items[key].size =
                self.items[key].size.saturating_sub(old_size).saturating_add(new_size);
        }
    }
}
