//! Multipart uploads.

use std::ops::Range;

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;

use super::write::{content_md5, copy_source, for_server_work, for_upload_of, only_if};
use super::{S3Store, range_header, request};
use crate::aws::Failure;
use crate::error::Result;
use crate::store::{Completion, Condition, ETag, Upload};

pub(super) async fn start(store: &S3Store, key: &str) -> Result<Upload> {
    let reply = request!(store, create_multipart_upload).key(key).send().await;
    let id = reply.map_err(|error| store.target.explain("CreateMultipartUpload", error))?.upload_id;
    let id = id.ok_or_else(|| store.target.incomplete_reply("CreateMultipartUpload", "an upload id"))?;
    Ok(Upload { key: key.to_owned(), id })
}

pub(super) async fn upload_part(store: &S3Store, upload: &Upload, number: u32, bytes: Bytes) -> Result<Option<ETag>> {
    let request = request!(store, upload_part)
        .key(&upload.key)
        .upload_id(&upload.id)
        .part_number(number.cast_signed())
        .content_md5(content_md5(&bytes).await?)
        .body(bytes.clone().into())
        .customize()
        .config_override(for_upload_of(&bytes))
        .disable_payload_signing();
    match request.send().await.map_err(Failure::from) {
        Ok(reply) => store.etag("UploadPart", reply.e_tag).map(Some),
        Err(failure) if failure.is("NoSuchUpload") => Ok(None),
        Err(failure) => Err(store.target.explain("UploadPart", failure)),
    }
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
    match request.customize().config_override(for_server_work()).send().await.map_err(Failure::from) {
        Ok(reply) => store.etag("UploadPartCopy", reply.copy_part_result.and_then(|part| part.e_tag)).map(Some),
        Err(failure) if failure.is("NoSuchUpload") || failure.is("NoSuchKey") => Ok(None),
        Err(failure) => Err(store.target.explain("UploadPartCopy", failure)),
    }
}

pub(super) async fn complete(
    store: &S3Store,
    upload: &Upload,
    parts: &[ETag],
    condition: &Condition,
) -> Result<Completion> {
    let parts = parts.iter().zip(1..).map(|(etag, n)| CompletedPart::builder().part_number(n).e_tag(&etag.0).build());
    let request = request!(store, complete_multipart_upload)
        .key(&upload.key)
        .upload_id(&upload.id)
        .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts.collect())).build());
    let request = only_if!(request, condition).customize().config_override(for_server_work());
    match request.send().await.map_err(Failure::from) {
        Ok(_) => Ok(Completion::Completed),
        Err(failure) if failure.status() == Some(412) => Ok(Completion::Rejected),
        // After a conflict, S3 wants the whole upload made anew.
        Err(failure) if ["NoSuchUpload", "InvalidPart", "ConditionalRequestConflict"].iter().any(|c| failure.is(c)) => {
            Ok(Completion::Lost)
        }
        Err(failure) => Err(store.target.explain("CompleteMultipartUpload", failure)),
    }
}

pub(super) async fn abort(store: &S3Store, upload: &Upload) -> Result<()> {
    let reply = request!(store, abort_multipart_upload).key(&upload.key).upload_id(&upload.id).send().await;
    match reply.map_err(Failure::from) {
        Err(failure) if !failure.is("NoSuchUpload") => Err(store.target.explain("AbortMultipartUpload", failure)),
        _ => Ok(()),
    }
}
