//! The checksum by which a server notices that a body has changed on its way.
//!
//! Every server checks `Content-MD5`, but that takes as much CPU as hashing and encrypting
//! together. A CRC takes next to none, but some servers ignore it. So a server other than AWS only
//! gets a CRC once it has refused a wrong one.
//!
//! A multipart upload names no algorithm when it is created, as is the default of AWS's own SDKs.
//! Each part may then have either checksum, and the completion needs none. So any process can go on
//! with an upload, whatever it knows of the server.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};

use super::{S3Store, multipart, write};
use crate::aws::SdkFailure;
use crate::error::Result;
use crate::store::{Completion, Condition, Upload, clean_up_probe, new_probe_key};
use crate::util::run_blocking;

/// The MD5 of a smaller body costs less than its request does.
const LARGE_BODY: usize = 128 << 10;
/// A server is tested once this many bytes of large bodies have been sent to it, since their MD5
/// has then taken about as long as the test does.
const TEST_AFTER: usize = 32 << 20;
const TEST_BODY: Bytes = Bytes::from_static(b"checksum");

/// The checksum of a body, in Base64. Its header is signed, so signing the body too would only hash
/// it once more, at both ends.
pub(super) enum BodyChecksum {
    Md5(String),
    Crc32(String),
}

impl BodyChecksum {
    fn md5(bytes: &[u8]) -> Self {
        Self::Md5(BASE64_STANDARD.encode(Md5::digest(bytes)))
    }

    fn crc32(bytes: &[u8]) -> Self {
        Self::Crc32(BASE64_STANDARD.encode(crc32fast::hash(bytes).to_be_bytes()))
    }
}

/// Puts a checksum on a request. It is a macro because the SDK's builders share no trait.
macro_rules! checked_by {
    ($request:expr, $checksum:expr) => {
        match $checksum {
            BodyChecksum::Md5(md5) => $request.content_md5(md5),
            BodyChecksum::Crc32(crc) => $request
                .checksum_algorithm(aws_sdk_s3::types::ChecksumAlgorithm::Crc32)
                .checksum_crc32(crc),
        }
    };
}
pub(super) use checked_by;

/// What this process knows of how a server treats a CRC.
#[derive(Default)]
pub(super) struct CrcSupport {
    is_checked: AtomicBool,
    /// Whether the server has failed the test, or has since turned a CRC down.
    is_ruled_out: AtomicBool,
    /// The bytes of large bodies since the last test that came to no result.
    hashed_bytes: AtomicUsize,
    testing: tokio::sync::Mutex<()>,
}

/// Makes a request with the cheapest checksum of `bytes` that the server is known to check.
pub(super) async fn send<T, F>(
    store: &S3Store,
    bytes: &Bytes,
    request: impl Fn(BodyChecksum) -> F,
) -> Result<Result<T, SdkFailure>>
where
    F: Future<Output = Result<T, SdkFailure>>,
{
    let checksum = |algorithm: fn(&[u8]) -> BodyChecksum| {
        let bytes = bytes.clone();
        run_blocking(bytes.len(), move || algorithm(&bytes))
    };
    let uses_crc = uses_crc(store, bytes.len()).await;
    if uses_crc {
        match request(checksum(BodyChecksum::crc32).await?).await {
            Err(failure) if may_object_to_header(&failure) => {}
            outcome => return Ok(outcome),
        }
    }
    let outcome = request(checksum(BodyChecksum::md5).await?).await;
    if uses_crc && outcome.is_ok() {
        store.quirks().crc.is_ruled_out.store(true, Relaxed);
    }
    Ok(outcome)
}

fn may_object_to_header(failure: &SdkFailure) -> bool {
    failure.is_not_implemented() || failure.is("InvalidRequest") || failure.is("InvalidArgument")
}

/// Returns whether a body gets a CRC, after testing the server if that has come to be worth it.
/// Other uploads do not wait for the test.
async fn uses_crc(store: &S3Store, length: usize) -> bool {
    let quirks = store.quirks();
    let CrcSupport { is_checked, is_ruled_out, hashed_bytes, testing } = &quirks.crc;
    if is_ruled_out.load(Relaxed) {
        return false;
    }
    if store.is_aws() || is_checked.load(Relaxed) {
        return true;
    }
    if length >= LARGE_BODY
        && hashed_bytes.fetch_add(length, Relaxed) + length >= TEST_AFTER
        && let Ok(_testing) = testing.try_lock()
    {
        match Box::pin(test(store)).await {
            Ok(true) => is_checked.store(true, Relaxed),
            Err(error) if error.is_transient() => hashed_bytes.store(0, Relaxed),
            Ok(false) | Err(_) => is_ruled_out.store(true, Relaxed),
        }
    }
    is_checked.load(Relaxed)
}

/// Returns whether the server refuses a wrong CRC and takes the right one, in a put and in a part.
async fn test(store: &S3Store) -> Result<bool> {
    let key = new_probe_key()?;
    let is_checked = match test_put(store, &key).await {
        Ok(true) => test_upload(store, &key).await,
        other => other,
    };
    if let Err(error) = clean_up_probe(store, &key).await {
        tracing::debug!("The object that tested the store's checksums is left to expire. {error}");
    }
    is_checked
}

async fn test_put(store: &S3Store, key: &str) -> Result<bool> {
    let (body, always) = (TEST_BODY, Condition::Always);
    let put = |checksum| write::put_with(store, key, &body, &always, checksum);
    Ok(try_both(store, "PutObject", put).await?.is_some())
}

async fn test_upload(store: &S3Store, key: &str) -> Result<bool> {
    let upload = multipart::start(store, key).await?;
    let is_completed = test_part(store, &upload).await;
    if is_completed != Ok(true) {
        multipart::abort(store, &upload).await?;
    }
    is_completed
}

/// Also completes the upload, in case the server wants the part's CRC for that.
async fn test_part(store: &S3Store, upload: &Upload) -> Result<bool> {
    let body = TEST_BODY;
    let part = |checksum| multipart::upload_part_with(store, upload, 1, &body, checksum);
    let Some(reply) = try_both(store, "UploadPart", part).await? else { return Ok(false) };
    let parts = [store.etag("UploadPart", reply.e_tag)?];
    let completion = multipart::complete(store, upload, &parts, &Condition::Always).await?;
    Ok(completion == Completion::Completed)
}

/// Makes a request with a wrong CRC, and then with the right one. Returns the second reply, or
/// `None` if the wrong CRC was accepted.
async fn try_both<T, F>(
    store: &S3Store,
    operation: &str,
    request: impl Fn(BodyChecksum) -> F,
) -> Result<Option<T>>
where
    F: Future<Output = Result<T, SdkFailure>>,
{
    match request(BodyChecksum::crc32(b"another body")).await {
        Ok(_) => return Ok(None),
        Err(failure) if failure.is_wrong_checksum() => {}
        Err(failure) => return Err(store.target.explain(operation, failure)),
    }
    let reply = request(BodyChecksum::crc32(&TEST_BODY)).await;
    reply.map(Some).map_err(|failure| store.target.explain(operation, failure))
}
