//! Writing and copying whole objects.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aws_sdk_s3::config::{Builder, StalledStreamProtectionConfig};
use aws_sdk_s3::operation::put_object::PutObjectOutput;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::checksum::{self, BodyChecksum, checked_by};
use super::{MIN_BILLED_SIZE, REQUEST_TIME, S3Store, read, request, stall};
use crate::aws::{ATTEMPTS, SdkFailure, back_off, timeouts};
use crate::error::Result;
use crate::store::{Completion, Condition, ETag, Put};

/// In bytes a second. An upload slower than this is given up. Many share one line.
const SLOWEST_UPLOAD: u64 = 32 << 10;
/// The time allowed for work that happens on the server, such as a copy.
const SERVER_WORK_TIME: Duration = Duration::from_secs(120);

/// Puts a condition on a request. It is a macro because the SDK's builders share no trait.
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

pub(super) async fn put(
    store: &S3Store,
    key: &str,
    bytes: Bytes,
    condition: Condition,
) -> Result<Put> {
    match condition {
        Condition::Matches(etag) if !store.is_aws() => {
            replace_elsewhere(store, key, bytes, etag).await
        }
        condition => send_put(store, key, bytes, &condition).await,
    }
}

/// Writes with `If-Match` on a server other than AWS.
async fn replace_elsewhere(store: &S3Store, key: &str, bytes: Bytes, etag: ETag) -> Result<Put> {
    // MinIO lets the condition pass when there is nothing to match.
    let Some(current) = read::without_content(store, key).await? else { return Ok(Put::Rejected) };
    let (quirks, bare) = (store.quirks(), unquoted(&etag));
    let sends_bare = quirks.wants_bare_etags.load(Relaxed);
    let (usual, other) = if sends_bare { (bare.clone(), etag) } else { (etag, bare.clone()) };
    let should_hold = unquoted(&current.etag) == bare && usual != other;
    let put = send_put(store, key, bytes.clone(), &Condition::Matches(usual)).await?;
    if put != Put::Rejected || !should_hold {
        return Ok(put);
    }
    // Ceph rejects an ETag in the quotes that it came with. A server might ignore a form that it
    // does not know, so the other form is only sent while the object is unchanged.
    if read::without_content(store, key).await?.is_none_or(|now| unquoted(&now.etag) != bare) {
        return Ok(Put::Rejected);
    }
    let put = send_put(store, key, bytes, &Condition::Matches(other)).await?;
    if put != Put::Rejected {
        quirks.wants_bare_etags.store(!sends_bare, Relaxed);
    }
    Ok(put)
}

fn unquoted(etag: &ETag) -> ETag {
    ETag(etag.0.trim_matches('"').to_owned())
}

async fn send_put(store: &S3Store, key: &str, bytes: Bytes, condition: &Condition) -> Result<Put> {
    let send = |checksum| put_with(store, key, &bytes, condition, checksum);
    let mut attempt = 1;
    loop {
        match checksum::send(store, &bytes, send).await? {
            Ok(reply) => return store.etag("PutObject", reply.e_tag).map(Put::Written),
            Err(failure) if failure.is_failed_condition() || failure.is("NoSuchKey") => {
                return Ok(Put::Rejected);
            }
            // Once the other write has settled, ours gets a plain yes or no.
            Err(failure) if failure.is_conflict() && attempt < ATTEMPTS => back_off(attempt).await,
            Err(failure) if failure.is_not_implemented() && *condition != Condition::Always => {
                return Err(store.target.lacks_conditional_writes());
            }
            Err(failure) => return Err(store.target.explain("PutObject", failure)),
        }
        attempt += 1;
    }
}

/// Sends one `PutObject`, with this checksum.
pub(super) async fn put_with(
    store: &S3Store,
    key: &str,
    bytes: &Bytes,
    condition: &Condition,
    checksum: BodyChecksum,
) -> Result<PutObjectOutput, SdkFailure> {
    let class = store.class_of(key).filter(|_| bytes.len() >= MIN_BILLED_SIZE);
    let send = |body| async {
        let request = request!(store, put_object).key(key).set_storage_class(class.clone());
        let request = only_if!(checked_by!(request, &checksum), condition).body(body);
        Ok(request
            .customize()
            .config_override(for_upload_of(bytes))
            .disable_payload_signing()
            .send()
            .await?)
    };
    stall::upload(store, bytes, send).await
}

/// Copies an object on the server. The reply is 200 before the copy begins, so only an ETag in the
/// body, or the new object itself, shows that it has ended.
pub(super) async fn copy(
    store: &S3Store,
    from: &str,
    to: &str,
    condition: &Condition,
) -> Result<Completion> {
    let mut sent = condition;
    for attempt in 1..=ATTEMPTS {
        let request = request!(store, copy_object)
            .key(to)
            .set_storage_class(store.class_of(to))
            .copy_source(copy_source(store, from))
            .set_expected_source_bucket_owner(store.owner.clone());
        let request = only_if!(request, sent).customize().config_override(for_server_work());
        match request.send().await.map_err(SdkFailure::from) {
            Ok(reply)
                if reply.copy_object_result().is_some_and(|result| result.e_tag.is_some()) =>
            {
                return Ok(Completion::Completed);
            }
            Ok(_) => {}
            Err(failure) if lacks_source(store, from, &failure).await? => {
                return Ok(Completion::Lost);
            }
            Err(failure) if failure.is_failed_condition() => return Ok(Completion::Rejected),
            Err(failure) if failure.is_conflict() || failure.is_unfinished_success() => {}
            Err(failure) if can_drop_condition(&failure, sent) => {
                sent = &Condition::Always;
                continue;
            }
            Err(failure) => return Err(store.target.explain("CopyObject", failure)),
        }
        // An object that was to be replaced has been there all along, and proves nothing.
        if *condition == Condition::Absent
            && let Some(size) = read::size(store, to).await?
            && read::size(store, from).await? == Some(size)
        {
            return Ok(Completion::Completed);
        }
        back_off(attempt).await;
    }
    Err(store.target.unconfirmed("CopyObject"))
}

/// Returns whether the server knows no `If-None-Match` on a copy or a completion. Such an object is
/// named for its content, so it does no harm to write it twice.
pub(super) fn can_drop_condition(failure: &SdkFailure, sent: &Condition) -> bool {
    failure.is_not_implemented() && *sent == Condition::Absent
}

/// Returns whether a copy has failed because its source is gone, which SeaweedFS calls an invalid
/// argument.
pub(super) async fn lacks_source(
    store: &S3Store,
    from: &str,
    failure: &SdkFailure,
) -> Result<bool> {
    Ok(failure.is("NoSuchKey")
        || (failure.is("InvalidArgument") && read::size(store, from).await?.is_none()))
}

/// Returns the `x-amz-copy-source` header for a key of this bucket.
pub(super) fn copy_source(store: &S3Store, key: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    format!("{}/{}", store.bucket, utf8_percent_encode(key, ESCAPED))
}

/// Returns the settings for sending a body. [`stall::upload`] notices a hang long before their time
/// limit.
pub(super) fn for_upload_of(bytes: &Bytes) -> Builder {
    Builder::new()
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .timeout_config(timeouts(
            REQUEST_TIME + Duration::from_secs(bytes.len() as u64 / SLOWEST_UPLOAD),
        ))
}

/// Returns the settings for a request that keeps the server busy. It then sends next to nothing,
/// which must not be taken for a stall.
pub(super) fn for_server_work() -> Builder {
    Builder::new()
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .timeout_config(timeouts(SERVER_WORK_TIME))
}
