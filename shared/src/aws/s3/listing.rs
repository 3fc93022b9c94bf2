//! Listing keys, versions, uploads and parts. A short page proves nothing: only the server's flag
//! ends a listing.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use aws_sdk_s3::operation::list_object_versions::ListObjectVersionsOutput;
use jiff::Timestamp;

use super::{S3Store, object_lock, request, timestamp};
use crate::aws::SdkFailure;
use crate::error::Result;
use crate::store::{ListedObject, ObjectVersion, OpenUpload, Upload, VersionPosition};

/// The most entries that S3 lists in one reply.
pub(super) const MAX_PAGE: usize = 1000;

pub(super) async fn objects(
    store: &S3Store,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Vec<ListedObject>> {
    let objects = current(store, prefix, after, limit).await?;
    Ok(objects
        .into_iter()
        .map(|ObjectVersion { key, size, .. }| ListedObject { key, size })
        .collect())
}

/// The current objects, as a store without versions has them.
async fn current(
    store: &S3Store,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Vec<ObjectVersion>> {
    const OPERATION: &str = "ListObjectsV2";
    if after.is_some_and(|after| is_beyond(after, prefix)) {
        return Ok(Vec::new());
    }
    let after = after.filter(|after| after.starts_with(prefix));
    let mut entries = Vec::new();
    let mut token = None;
    while entries.len() < limit {
        let request = request!(store, list_objects_v2)
            .prefix(prefix)
            .set_start_after(after.map(str::to_owned))
            .set_continuation_token(token.clone())
            .max_keys(page_size(limit - entries.len()));
        let page = request.send().await.map_err(|error| store.target.explain(OPERATION, error))?;
        // SeaweedFS and rclone may begin too early, and a caller that skips ahead would then never
        // get further.
        let objects =
            page.contents.into_iter().flatten().filter(|object| object.key.as_deref() > after);
        entries.extend(objects.filter_map(|object| {
            Some(ObjectVersion {
                key: object.key?,
                version_id: None,
                is_delete_marker: false,
                is_latest: true,
                size: size(object.size),
                // Without a date, nothing is taken for old.
                modified_at: timestamp(object.last_modified).unwrap_or(Timestamp::MAX),
            })
        }));
        if !advance(store, OPERATION, page.is_truncated, &mut token, page.next_continuation_token)?
        {
            break;
        }
    }
    entries.truncate(limit);
    Ok(entries)
}

pub(super) async fn versions(
    store: &S3Store,
    prefix: &str,
    after: Option<&VersionPosition>,
    limit: usize,
) -> Result<Vec<ObjectVersion>> {
    const OPERATION: &str = "ListObjectVersions";
    if after.is_some_and(|after| is_beyond(&after.key, prefix)) {
        return Ok(Vec::new());
    }
    let after = after.filter(|after| after.key.starts_with(prefix));
    let (quirks, after_key) = (store.quirks(), after.map(|after| after.key.as_str()));
    if quirks.lacks_versions.load(Relaxed) {
        return current(store, prefix, after_key, limit).await;
    }
    let mut markers =
        after.map_or((None, None), |after| (Some(after.key.clone()), after.version_id.clone()));
    let mut versions = Vec::new();
    while versions.len() < limit {
        let request = request!(store, list_object_versions)
            .prefix(prefix)
            .set_key_marker(markers.0.clone())
            .set_version_id_marker(markers.1.clone())
            .max_keys(page_size(limit - versions.len()));
        let page = match request.send().await.map_err(SdkFailure::from) {
            Ok(page) => page,
            // If it kept versions that it does not list, an erasure would miss them.
            Err(failure)
                if failure.is_not_implemented() && !object_lock::has_versions(store).await? =>
            {
                let objects = current(store, prefix, after_key, limit).await?;
                quirks.lacks_versions.store(true, Relaxed);
                return Ok(objects);
            }
            Err(failure) => return Err(store.target.explain(OPERATION, failure)),
        };
        let listed = in_order(&page)
            .ok_or_else(|| store.target.incomplete_reply(OPERATION, "a key or date"))?;
        // Ceph begins with the versions of the key that it is to begin after.
        let passed = after.filter(|after| after.version_id.is_none()).map(|after| &after.key);
        versions.extend(listed.into_iter().filter(|version| Some(&version.key) != passed));
        let next = (page.next_key_marker, page.next_version_id_marker);
        if !advance(store, OPERATION, page.is_truncated, &mut markers, next)? {
            break;
        }
    }
    versions.truncate(limit);
    Ok(versions)
}

/// Merges a page's versions and delete markers. The SDK separates them, and their dates are too
/// coarse to always put them back as they were. The two ends are known for sure, and they are what
/// callers rely on.
fn in_order(page: &ListObjectVersionsOutput) -> Option<Vec<ObjectVersion>> {
    let objects = page
        .versions()
        .iter()
        .map(|v| (&v.key, &v.version_id, v.is_latest, v.last_modified, Some(v.size)));
    let markers = page
        .delete_markers()
        .iter()
        .map(|m| (&m.key, &m.version_id, m.is_latest, m.last_modified, None));
    let versions = objects.chain(markers).map(|(key, version_id, is_latest, modified, content)| {
        Some(ObjectVersion {
            key: key.clone()?,
            version_id: version_id.clone(),
            is_delete_marker: content.is_none(),
            is_latest: is_latest == Some(true),
            size: size(content.flatten()),
            modified_at: timestamp(modified)?,
        })
    });
    let mut versions: Vec<_> = versions.collect::<Option<_>>()?;
    let rank = |v: &ObjectVersion| {
        (v.version_id == page.next_version_id_marker, !v.is_latest, Reverse(v.modified_at))
    };
    versions.sort_by(|a, b| a.key.cmp(&b.key).then(rank(a).cmp(&rank(b))));
    Some(versions)
}

/// Returns whether a starting point lies after every key with the prefix. MinIO refuses one outside
/// the prefix, so that is never sent.
fn is_beyond(after: &str, prefix: &str) -> bool {
    after > prefix && !after.starts_with(prefix)
}

fn size(listed: Option<i64>) -> u64 {
    listed.and_then(|size| size.try_into().ok()).unwrap_or_default()
}

pub(super) async fn uploads(store: &S3Store, prefix: &str) -> Result<Vec<OpenUpload>> {
    if store.is_aws() {
        return listed_uploads(store, Some(prefix)).await;
    }
    // MinIO takes a prefix for a whole key, and so finds nothing. Without one it lists the uploads
    // of every bucket.
    let mut uploads = Vec::new();
    for open in listed_uploads(store, None).await? {
        if open.upload.key.starts_with(prefix) && is_open_here(store, &open.upload).await? {
            uploads.push(open);
        }
    }
    Ok(uploads)
}

/// Returns whether an upload is open in this bucket.
pub(super) async fn is_open_here(store: &S3Store, upload: &Upload) -> Result<bool> {
    let reply = request!(store, list_parts)
        .key(&upload.key)
        .upload_id(&upload.id)
        .max_parts(1)
        .send()
        .await;
    match reply.map_err(SdkFailure::from) {
        Ok(_) => Ok(true),
        Err(failure) if has_no_upload(&failure) => Ok(false),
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
        let page = match request
            .set_part_number_marker(marker.clone())
            .send()
            .await
            .map_err(SdkFailure::from)
        {
            Ok(page) => page,
            Err(failure) if has_no_upload(&failure) => return Ok(None),
            Err(failure) => return Err(store.target.explain("ListParts", failure)),
        };
        newest =
            page.parts().iter().map(|part| timestamp(part.last_modified)).fold(newest, Ord::max);
        if !advance(
            store,
            "ListParts",
            page.is_truncated,
            &mut marker,
            page.next_part_number_marker,
        )? {
            return Ok(newest);
        }
    }
}

/// Returns whether the upload is gone. Ceph's `ListParts` says `NoSuchKey` for that.
fn has_no_upload(failure: &SdkFailure) -> bool {
    failure.is("NoSuchUpload") || failure.is("NoSuchKey")
}

fn page_size(wanted: usize) -> i32 {
    wanted.min(MAX_PAGE) as i32
}

/// Moves `position` to the next page, if there is one. A listing that cannot go on must not pass
/// for a whole one.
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
