//! Turning Graph's drive items into the items and changes of a source.

use crate::format::{Tags, VersionMark};
use crate::graph::{Item, ItemPage, ItemVersion};
use crate::source::{PartialItem, SourceChange, SourceItem, SourceItemKind, SourceVersion};

/// Returns the changes on a page of a drive's delta. Shortcuts are left out.
pub fn changes_of(drive: &str, page: &ItemPage) -> Vec<SourceChange> {
    let unreadable = page.unreadable.iter().cloned().map(SourceChange::Malformed);
    unreadable.chain(page.items.iter().filter_map(|entry| change_of(drive, entry))).collect()
}

fn change_of(drive: &str, entry: &Item) -> Option<SourceChange> {
    let item = SourceItem::from(entry);
    if entry.is_malformed(drive) {
        return Some(SourceChange::Malformed(PartialItem::from(&item)));
    }
    match item.kind {
        SourceItemKind::Root => Some(SourceChange::Upsert(Box::new(item))),
        _ if entry.is_deleted() => Some(SourceChange::Remove {
            id: item.id,
            is_folder: entry.is_folder() || entry.is_notebook(),
        }),
        SourceItemKind::Shortcut => None,
        _ => Some(SourceChange::Upsert(Box::new(item))),
    }
}

impl From<&Item> for SourceItem {
    fn from(item: &Item) -> Self {
        let parent_id = item.parent_id().filter(|parent| !parent.is_empty() && *parent != item.id);
        Self {
            id: item.id.clone(),
            kind: kind_of(item),
            name: item.name.clone().filter(|name| !name.is_empty()),
            parent_id: parent_id.map(str::to_owned),
            tags: Tags::of(item),
            size: item.size,
            file_system_info: item.file_system_info.unwrap_or_default(),
            created_at: item.created_at,
            last_modified_at: item.last_modified_at,
            created_by: item.created_by.clone(),
            last_modified_by: item.last_modified_by.clone(),
            download_url: item.download_url().map(str::to_owned),
            check_out_state: item.check_out_state(),
            is_malware: item.is_malware(),
            may_have_own_sharing: item.has_shared_facet(),
            has_sharing_changed: item.has_sharing_changed(),
            mail: None,
        }
    }
}

/// An item can have several facets, so the order matters.
fn kind_of(item: &Item) -> SourceItemKind {
    if item.is_root() {
        SourceItemKind::Root
    } else if item.is_shortcut() {
        SourceItemKind::Shortcut
    } else if item.is_notebook() {
        SourceItemKind::Notebook
    } else if item.is_folder() {
        SourceItemKind::Folder
    } else if item.is_file() {
        SourceItemKind::File
    } else {
        SourceItemKind::Unknown
    }
}

impl From<ItemVersion> for SourceVersion {
    fn from(version: ItemVersion) -> Self {
        Self {
            mark: VersionMark {
                version_id: version.id,
                listed_size: version.size,
                last_modified_at: version.last_modified_at,
            },
            last_modified_by: version.last_modified_by,
            download_url: version.download_url,
        }
    }
}
