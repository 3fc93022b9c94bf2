//! Writing and copying whole objects.

use std::time::Duration;

use aws_sdk_s3::config::{Builder, StalledStreamProtectionConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{REQUEST_TIME, S3Store, read, request};
use crate::aws::{ATTEMPTS, Failure, back_off, timeouts};
use crate::error::{Error, Result};
use crate::store::{Completion, Condition, Put};

/// Larger bodies are hashed on a blocking thread.
const MAX_INLINE_HASH: usize = 128 << 10;
/// In bytes a second. An upload slower than this is taken to have hung. Many share one line.
const SLOWEST_UPLOAD: u64 = 32 << 10;
/// The time allowed for work that happens on the server, such as a copy.
const SERVER_WORK_TIME: Duration = Duration::from_secs(120);

/// The SDK's builders share no trait.
macro_rules! only_if {
    ($request:expr, $condition:expr) => {
        match $condition {
            Condition::Always => $request,
            Condition::Absent => $request.if_none_match("*"),
            Condition::Matches(etag) => $request.if_match(&etag.0),
        }
    };
}
pub(super) use only_if;

pub(super) async fn put(store: &S3Store, key: &str, bytes: Bytes, condition: Condition) -> Result<Put> {
    // MinIO lets If-Match pass when there is nothing to match.
    if matches!(condition, Condition::Matches(_)) && !store.is_aws() && read::size(store, key).await?.is_none() {
        return Ok(Put::Rejected);
    }
    let md5 = content_md5(&bytes).await?;
    let mut attempt = 1;
    loop {
        let request = request!(store, put_object).key(key).content_md5(&md5).body(bytes.clone().into());
        let request = only_if!(request, &condition);
        let request = request.customize().config_override(for_upload_of(&bytes)).disable_payload_signing();
        match request.send().await.map_err(Failure::from) {
            Ok(reply) => return store.etag("PutObject", reply.e_tag).map(Put::Written),
            Err(failure) if failure.status() == Some(412) || failure.is("NoSuchKey") => return Ok(Put::Rejected),
            // Another conditional write was under way. Once it has settled, ours gets a plain yes or no.
            Err(failure) if failure.status() == Some(409) && attempt < ATTEMPTS => back_off(attempt).await,
            Err(failure) => return Err(store.target.explain("PutObject", failure)),
        }
        attempt += 1;
    }
}

pub(super) async fn copy(store: &S3Store, from: &str, to: &str, condition: &Condition) -> Result<Completion> {
    let (mut condition, mut attempt) = (condition, 1);
    loop {
        let request = request!(store, copy_object)
            .key(to)
            .copy_source(copy_source(store, from))
            .set_expected_source_bucket_owner(store.owner.clone());
        let request = only_if!(request, condition).customize().config_override(for_server_work());
        match request.send().await.map_err(Failure::from) {
            Ok(_) => return Ok(Completion::Completed),
            Err(failure) if failure.is("NoSuchKey") => return Ok(Completion::Lost),
            Err(failure) if failure.status() == Some(412) => return Ok(Completion::Rejected),
            Err(failure) if failure.status() == Some(409) && attempt < ATTEMPTS => back_off(attempt).await,
            // A server that knows no conditional copy.
            Err(failure) if failure.status() == Some(501) && *condition == Condition::Absent => {
                condition = &Condition::Always
            }
            Err(failure) => return Err(store.target.explain("CopyObject", failure)),
        }
        attempt += 1;
    }
}

/// The header is signed, so signing the body too would only hash it once more, at both ends.
pub(super) async fn content_md5(bytes: &Bytes) -> Result<String> {
    let bytes = bytes.clone();
    let is_small = bytes.len() <= MAX_INLINE_HASH;
    let hash = move || BASE64_STANDARD.encode(Md5::digest(&bytes));
    if is_small { Ok(hash()) } else { tokio::task::spawn_blocking(hash).await.map_err(Error::internal) }
}

pub(super) fn copy_source(store: &S3Store, key: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    format!("{}/{}", store.bucket, utf8_percent_encode(key, ESCAPED))
}

pub(super) fn for_upload_of(bytes: &Bytes) -> Builder {
    Builder::new().timeout_config(timeouts(REQUEST_TIME + Duration::from_secs(bytes.len() as u64 / SLOWEST_UPLOAD)))
}

/// While the server works it sends next to nothing, which must not be taken for a stall.
pub(super) fn for_server_work() -> Builder {
    Builder::new()
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .timeout_config(timeouts(SERVER_WORK_TIME))
}
