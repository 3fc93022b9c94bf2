//! Multipart uploads.

use std::ops::Range;

use aws_sdk_s3::operation::upload_part::UploadPartOutput;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;

use super::checksum::{self, BodyChecksum, checked_by};
use super::write::{
    can_drop_condition, copy_source, for_server_work, for_upload_of, lacks_source, only_if,
};
use super::{S3Store, listing, range_header, request, stall};
use crate::aws::{ATTEMPTS, SdkFailure, back_off};
use crate::error::Result;
use crate::store::{Completion, Condition, ETag, Upload};

pub(super) async fn start(store: &S3Store, key: &str) -> Result<Upload> {
    let request = request!(store, create_multipart_upload).key(key);
    let reply = request.set_storage_class(store.class_of(key)).send().await;
    let id = reply.map_err(|error| store.target.explain("CreateMultipartUpload", error))?.upload_id;
    let id =
        id.ok_or_else(|| store.target.incomplete_reply("CreateMultipartUpload", "an upload id"))?;
    Ok(Upload { key: key.to_owned(), id })
}

pub(super) async fn upload_part(
    store: &S3Store,
    upload: &Upload,
    number: u32,
    bytes: Bytes,
) -> Result<Option<ETag>> {
    let send = |checksum| upload_part_with(store, upload, number, &bytes, checksum);
    match checksum::send(store, &bytes, send).await? {
        Ok(reply) => store.etag("UploadPart", reply.e_tag).map(Some),
        Err(failure) if failure.is("NoSuchUpload") => Ok(None),
        Err(failure) => Err(store.target.explain("UploadPart", failure)),
    }
}

/// Sends one `UploadPart`, with this checksum.
pub(super) async fn upload_part_with(
    store: &S3Store,
    upload: &Upload,
    number: u32,
    bytes: &Bytes,
    checksum: BodyChecksum,
) -> Result<UploadPartOutput, SdkFailure> {
    let send = |body| async {
        let request = request!(store, upload_part)
            .key(&upload.key)
            .upload_id(&upload.id)
            .part_number(number.cast_signed())
            .body(body);
        Ok(checked_by!(request, &checksum)
            .customize()
            .config_override(for_upload_of(bytes))
            .disable_payload_signing()
            .send()
            .await?)
    };
    stall::upload(store, bytes, send).await
}

pub(super) async fn copy_part(
    store: &S3Store,
    upload: &Upload,
    number: u32,
    from: &str,
    range: Range<u64>,
) -> Result<Option<ETag>> {
    let request = request!(store, upload_part_copy)
        .key(&upload.key)
        .upload_id(&upload.id)
        .part_number(number.cast_signed())
        .copy_source(copy_source(store, from))
        .copy_source_range(range_header(&range))
        .set_expected_source_bucket_owner(store.owner.clone());
    for attempt in 1..=ATTEMPTS {
        // Ceph wants a length even though there is no body.
        let request = request
            .clone()
            .customize()
            .mutate_request(|it| _ = it.headers_mut().insert("content-length", "0"));
        match request.config_override(for_server_work()).send().await.map_err(SdkFailure::from) {
            Ok(reply) => {
                if let Some(etag) = reply.copy_part_result.and_then(|part| part.e_tag) {
                    return Ok(Some(ETag(etag)));
                }
            }
            Err(failure)
                if failure.is("NoSuchUpload") || lacks_source(store, from, &failure).await? =>
            {
                return Ok(None);
            }
            Err(failure) if failure.is_unfinished_success() => {}
            Err(failure) => return Err(store.target.explain("UploadPartCopy", failure)),
        }
        back_off(attempt).await;
    }
    Err(store.target.unconfirmed("UploadPartCopy"))
}

pub(super) async fn complete(
    store: &S3Store,
    upload: &Upload,
    parts: &[ETag],
    condition: &Condition,
) -> Result<Completion> {
    let parts = parts
        .iter()
        .zip(1..)
        .map(|(etag, n)| CompletedPart::builder().part_number(n).e_tag(&etag.0).build());
    let request = request!(store, complete_multipart_upload)
        .key(&upload.key)
        .upload_id(&upload.id)
        .multipart_upload(
            CompletedMultipartUpload::builder().set_parts(Some(parts.collect())).build(),
        );
    let mut sent = condition;
    for attempt in 1..=ATTEMPTS {
        let request = only_if!(request.clone(), sent);
        match request
            .customize()
            .config_override(for_server_work())
            .send()
            .await
            .map_err(SdkFailure::from)
        {
            Ok(reply) if reply.e_tag.is_some() => return Ok(Completion::Completed),
            Ok(_) => {}
            Err(failure) if failure.is_failed_condition() => return Ok(Completion::Rejected),
            // After a conflict, S3 wants the whole upload made anew.
            Err(failure)
                if ["NoSuchUpload", "InvalidPart", "ConditionalRequestConflict"]
                    .iter()
                    .any(|c| failure.is(c)) =>
            {
                return Ok(Completion::Lost);
            }
            Err(failure) if failure.is_unfinished_success() => {}
            Err(failure) if can_drop_condition(&failure, sent) => {
                sent = &Condition::Always;
                continue;
            }
            // Ceph returns 500 for an upload that is gone.
            Err(failure)
                if failure.status() == Some(500)
                    && !listing::is_open_here(store, upload).await? =>
            {
                return Ok(Completion::Lost);
            }
            Err(failure) => return Err(store.target.explain("CompleteMultipartUpload", failure)),
        }
        // It may have been completed all the same. The caller then finds the object.
        if !listing::is_open_here(store, upload).await? {
            return Ok(Completion::Lost);
        }
        back_off(attempt).await;
    }
    Err(store.target.unconfirmed("CompleteMultipartUpload"))
}

pub(super) async fn abort(store: &S3Store, upload: &Upload) -> Result<()> {
    let reply =
        request!(store, abort_multipart_upload).key(&upload.key).upload_id(&upload.id).send().await;
    match reply.map_err(SdkFailure::from) {
        Err(failure) if !failure.is("NoSuchUpload") => {
            Err(store.target.explain("AbortMultipartUpload", failure))
        }
        _ => Ok(()),
    }
}
