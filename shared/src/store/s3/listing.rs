//! Listing keys, versions, uploads and parts. A short page proves nothing: only the server's flag ends a listing.

use jiff::Timestamp;

use super::{S3Store, request, timestamp};
use crate::aws::Failure;
use crate::error::Result;
use crate::store::{OpenUpload, Upload, Version};

const MAX_PAGE: usize = 1000;

pub(super) async fn keys(store: &S3Store, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
    const OPERATION: &str = "ListObjectsV2";
    // MinIO refuses a starting point outside the prefix.
    let after = match after {
        Some(after) if after.starts_with(prefix) => Some(after),
        Some(after) if after > prefix => return Ok(Vec::new()),
        _ => None,
    };
    let mut keys = Vec::new();
    let mut token = None;
    while keys.len() < limit {
        let request = request!(store, list_objects_v2)
            .prefix(prefix)
            .set_start_after(after.map(str::to_owned))
            .set_continuation_token(token.clone())
            .max_keys(page_size(limit - keys.len()));
        let page = request.send().await.map_err(|error| store.target.explain(OPERATION, error))?;
        keys.extend(page.contents.into_iter().flatten().filter_map(|object| object.key));
        if !advance(store, OPERATION, page.is_truncated, &mut token, page.next_continuation_token)? {
            break;
        }
    }
    keys.truncate(limit);
    Ok(keys)
}

pub(super) async fn versions(store: &S3Store, prefix: &str, limit: usize) -> Result<Vec<Version>> {
    const OPERATION: &str = "ListObjectVersions";
    let mut versions = Vec::new();
    let mut markers = (None, None);
    while versions.len() < limit {
        let request = request!(store, list_object_versions)
            .prefix(prefix)
            .set_key_marker(markers.0.clone())
            .set_version_id_marker(markers.1.clone())
            .max_keys(page_size(limit - versions.len()));
        let page = request.send().await.map_err(|error| store.target.explain(OPERATION, error))?;
        let objects = page.versions.into_iter().flatten().map(|v| (v.key, v.version_id, v.last_modified, false));
        let deletions = page.delete_markers.into_iter().flatten().map(|m| (m.key, m.version_id, m.last_modified, true));
        for (key, version_id, modified, is_delete_marker) in objects.chain(deletions) {
            let entry = key.zip(timestamp(modified));
            let (key, modified_at) = entry.ok_or_else(|| store.target.incomplete_reply(OPERATION, "a key or date"))?;
            versions.push(Version { key, version_id, is_delete_marker, modified_at });
        }
        let next = (page.next_key_marker, page.next_version_id_marker);
        if !advance(store, OPERATION, page.is_truncated, &mut markers, next)? {
            break;
        }
    }
    versions.sort_by(|a, b| a.key.cmp(&b.key).then(b.modified_at.cmp(&a.modified_at)));
    versions.truncate(limit);
    Ok(versions)
}

pub(super) async fn uploads(store: &S3Store, prefix: &str) -> Result<Vec<OpenUpload>> {
    if store.is_aws() {
        return listed_uploads(store, Some(prefix)).await;
    }
    // MinIO takes a prefix for a whole key, and so finds nothing. Without one it lists the uploads of every bucket.
    let mut uploads = Vec::new();
    for open in listed_uploads(store, None).await? {
        if open.upload.key.starts_with(prefix) && is_open_here(store, &open.upload).await? {
            uploads.push(open);
        }
    }
    Ok(uploads)
}

async fn is_open_here(store: &S3Store, upload: &Upload) -> Result<bool> {
    let reply = request!(store, list_parts).key(&upload.key).upload_id(&upload.id).max_parts(1).send().await;
    match reply.map_err(Failure::from) {
        Ok(_) => Ok(true),
        Err(failure) if failure.is("NoSuchUpload") => Ok(false),
        Err(failure) => Err(store.target.explain("ListParts", failure)),
    }
}

async fn listed_uploads(store: &S3Store, prefix: Option<&str>) -> Result<Vec<OpenUpload>> {
    const OPERATION: &str = "ListMultipartUploads";
    let mut uploads = Vec::new();
    let mut markers = (None, None);
    loop {
        let request = request!(store, list_multipart_uploads)
            .set_prefix(prefix.map(str::to_owned))
            .set_key_marker(markers.0.clone())
            .set_upload_id_marker(markers.1.clone());
        let page = request.send().await.map_err(|error| store.target.explain(OPERATION, error))?;
        uploads.extend(page.uploads.into_iter().flatten().filter_map(|open| {
            let upload = Upload { key: open.key?, id: open.upload_id? };
            Some(OpenUpload { upload, started_at: timestamp(open.initiated) })
        }));
        let next = (page.next_key_marker, page.next_upload_id_marker);
        if !advance(store, OPERATION, page.is_truncated, &mut markers, next)? {
            return Ok(uploads);
        }
    }
}

pub(super) async fn last_part_at(store: &S3Store, upload: &Upload) -> Result<Option<Timestamp>> {
    let mut newest = None;
    let mut marker = None;
    loop {
        let request = request!(store, list_parts).key(&upload.key).upload_id(&upload.id);
        let page = match request.set_part_number_marker(marker.clone()).send().await.map_err(Failure::from) {
            Ok(page) => page,
            Err(failure) if failure.is("NoSuchUpload") => return Ok(None),
            Err(failure) => return Err(store.target.explain("ListParts", failure)),
        };
        newest = page.parts().iter().map(|part| timestamp(part.last_modified)).fold(newest, Ord::max);
        if !advance(store, "ListParts", page.is_truncated, &mut marker, page.next_part_number_marker)? {
            return Ok(newest);
        }
    }
}

fn page_size(wanted: usize) -> i32 {
    wanted.min(MAX_PAGE) as i32
}

/// Moves `position` to the next page, if there is one. A listing that cannot go on must not pass for a whole one.
fn advance<P: Default + PartialEq>(
    store: &S3Store,
    operation: &str,
    is_truncated: Option<bool>,
    position: &mut P,
    next: P,
) -> Result<bool> {
    match is_truncated {
        Some(false) => Ok(false),
        Some(true) if next != *position && next != P::default() => {
            *position = next;
            Ok(true)
        }
        _ => Err(store.target.incomplete_reply(operation, "saying where the listing goes on")),
    }
}
