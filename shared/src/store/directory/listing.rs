//! Listing keys in byte order, entering only the directories that can hold a wanted one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::files::{self, if_present};
use super::root::{StoreRoot, is_key};
use crate::store::ObjectVersion;

fn keys(root: &StoreRoot, prefix: &str, after: &str, limit: usize) -> io::Result<Vec<String>> {
    let start = prefix.rfind('/').map_or("", |slash| &prefix[..=slash]);
    // With its closing slash, a directory sorts just where the keys inside it do.
    let mut waiting = BinaryHeap::from([Reverse(start.to_owned())]);
    let mut keys = Vec::new();
    while keys.len() < limit
        && let Some(Reverse(path)) = waiting.pop()
    {
        // Checked only now, since most entries of a large directory are never reached.
        if !path.is_empty() && !is_key(path.strip_suffix('/').unwrap_or(&path)) {
            continue;
        }
        if !path.is_empty() && !path.ends_with('/') {
            keys.push(path);
            continue;
        }
        for entry in files::entries(&root.path().join(&path))? {
            let entry = entry?;
            let Some(mut child) = entry.file_name().to_str().map(|name| format!("{path}{name}"))
            else {
                continue;
            };
            if !child.starts_with(prefix) {
                continue;
            }
            let Some(kind) = if_present(entry.file_type())? else { continue };
            // Reads follow a link, so listings must too.
            let is_directory = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            if is_directory {
                child.push('/');
            }
            if child.as_str() > after || (is_directory && after.starts_with(&child)) {
                waiting.push(Reverse(child));
            }
        }
    }
    Ok(keys)
}

/// Returns up to `limit` objects under `prefix` whose keys sort after `after`.
pub(super) fn versions(
    root: &StoreRoot,
    prefix: &str,
    mut after: String,
    limit: usize,
) -> io::Result<Vec<ObjectVersion>> {
    let mut versions = Vec::new();
    // A short list means that there are no more, so files that vanish meanwhile are made up for.
    while versions.len() < limit {
        let wanted = limit - versions.len();
        let page = keys(root, prefix, &after, wanted)?;
        let is_last_page = page.len() < wanted;
        for key in page {
            after.clone_from(&key);
            if let Some(metadata) = files::metadata(&root.object(&key)?)? {
                let (size, modified_at) = (metadata.len(), files::modified_at(&metadata)?);
                versions.push(ObjectVersion {
                    key,
                    version_id: None,
                    is_delete_marker: false,
                    is_latest: true,
                    size,
                    modified_at,
                });
            }
        }
        if is_last_page {
            break;
        }
    }
    Ok(versions)
}
