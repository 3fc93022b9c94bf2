//! What goes into an archive, in order and under which names.

use super::names::Names;
use crate::error::Result;
use crate::repository::{Content, Extent, Record, Repository, Walk};

/// A file or folder on its way into the archive.
pub struct Entry {
    /// In the snapshot.
    pub path: String,
    /// In the archive. A folder's ends with a slash.
    pub name: String,
    /// Whether the last part of that is not the item's own name.
    pub is_renamed: bool,
    pub file: Option<Record>,
}

impl Entry {
    pub fn content(&self) -> Option<&Content> {
        self.file.as_ref()?.content.as_ref()
    }
}

/// Goes through the drives of a snapshot, parents first.
pub struct Contents<'a> {
    repository: &'a Repository,
    /// The drives that are not finished.
    extents: &'a [Extent],
    /// With each folder it keeps that folder's place in `folders`.
    walk: Option<Walk<usize>>,
    /// The archive's root, and the folders that the walk is inside.
    folders: Vec<Folder>,
}

#[derive(Default)]
struct Folder {
    prefix: String,
    names: Names,
}

impl<'a> Contents<'a> {
    pub fn new(repository: &'a Repository, extents: &'a [Extent]) -> Self {
        Self { repository, extents, walk: None, folders: vec![Folder::default()] }
    }

    /// Up to `limit` entries. None means that there are no more.
    pub async fn next(&mut self, limit: usize) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while entries.len() < limit
            && let Some(extent) = self.extents.first()
        {
            entries.extend(self.advance(extent).await?);
        }
        Ok(entries)
    }

    /// A free name at the top, for a file that is not from the snapshot.
    pub fn claim_at_top(&mut self, name: &str) -> String {
        self.folders[0].names.claim(name)
    }

    async fn advance(&mut self, extent: &Extent) -> Result<Option<Entry>> {
        let Some(mut walk) = self.walk.take() else {
            let top = extent.top_folder.as_ref().map(|name| self.place(0, name, extent.path(""), None));
            self.walk = Some(Walk::new(&extent.tree, usize::from(top.is_some())));
            return Ok(top);
        };
        let Some((mut visit, depth)) = extent.peek(self.repository, &mut walk).await? else {
            self.extents = &self.extents[1..];
            return Ok(None);
        };
        let entry = self.place(depth, &visit.name, extent.path(&visit.path), visit.file.take());
        match entry.file {
            Some(_) => walk.pass(&visit),
            None => walk.enter(visit, depth + 1),
        }
        self.walk = Some(walk);
        Ok(Some(entry))
    }

    /// Names an item of the folder at `depth`, and opens it if it is a folder itself.
    fn place(&mut self, depth: usize, own_name: &str, path: String, file: Option<Record>) -> Entry {
        self.folders.truncate(depth + 1);
        let parent = &mut self.folders[depth];
        let claimed = parent.names.claim(own_name);
        let mut name = format!("{}{claimed}", parent.prefix);
        if file.is_none() {
            name.push('/');
            self.folders.push(Folder { prefix: name.clone(), names: Names::default() });
        }
        Entry { path, name, is_renamed: claimed != own_name, file }
    }
}
