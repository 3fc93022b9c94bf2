//! The store on S3, or on any server that speaks its protocol.

mod bucket;
mod checksum;
mod delete;
mod endpoint;
mod lifecycle;
mod listing;
mod multipart;
mod object_lock;
mod quirks;
mod read;
mod stall;
mod time;
mod write;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{
    Region, RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig,
};
use aws_sdk_s3::primitives::DateTime;
use bytes::Bytes;
use jiff::Timestamp;

use crate::aws::{Counter, SdkConfig, Service, ServiceTarget, timeouts};
use crate::error::{Error, Result};
use crate::format::layout::{self, ObjectKind};
use crate::model::StorageClass;
use crate::store::{
    Completion, Condition, ETag, ListedObject, Object, ObjectLock, ObjectVersion, OpenUpload,
    Protection, Put, Removal, S3Options, Store, Upload, VersionPosition, is_aws_s3,
};

/// The time allowed for an attempt that carries no data.
const REQUEST_TIME: Duration = Duration::from_secs(30);
/// The SDK's own five seconds are too few for a busy server.
const LONGEST_STALL: Duration = Duration::from_secs(20);
/// The infrequent-access classes bill a smaller object as if it had this size, and
/// Intelligent-Tiering never moves one.
const MIN_BILLED_SIZE: usize = 128 << 10;

/// A bucket on S3, or on another server that speaks its protocol.
pub struct S3Store {
    client: Client,
    bucket: String,
    address: String,
    owner: Option<String>,
    object_lock: bool,
    storage_class: Option<StorageClass>,
    target: ServiceTarget,
    /// Whether a reply has shown that the bucket exists, which a 404 to a HEAD request leaves open.
    bucket_seen: AtomicBool,
    longest_stall: Duration,
}

impl S3Store {
    /// Returns the store exactly as `options` describe it. Makes no request.
    pub fn new(config: &SdkConfig, options: S3Options) -> Self {
        let S3Options {
            bucket,
            endpoint,
            region,
            keys,
            expected_owner,
            object_lock,
            storage_class,
        } = options;
        let address = endpoint::address(endpoint.as_deref(), &bucket);
        let mut target = ServiceTarget::new(config, Service::S3, format!("the bucket {bucket}"));
        target.endpoint = endpoint.or(target.endpoint);

        let mut settings = aws_sdk_s3::config::Builder::from(config)
            .interceptor(Counter(Service::S3))
            .force_path_style(target.endpoint.is_some())
            // Our own checksum guards writes and our own encryption guards reads. Some servers
            // refuse a second checksum.
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            .stalled_stream_protection(
                StalledStreamProtectionConfig::enabled().grace_period(LONGEST_STALL).build(),
            )
            .timeout_config(timeouts(REQUEST_TIME));
        settings.set_endpoint_url(target.endpoint.clone());
        if let Some(region) = region {
            settings = settings.region(Region::new(region));
        }
        if let Some(keys) = &keys {
            settings = settings.credentials_provider(crate::aws::credentials(keys));
        }
        let client = Client::from_conf(settings.build());
        Self {
            client,
            bucket,
            address,
            owner: expected_owner,
            object_lock,
            storage_class,
            target,
            bucket_seen: AtomicBool::new(false),
            longest_stall: LONGEST_STALL,
        }
    }

    /// Sets how long an upload may stand still before it is first sent again.
    pub fn with_longest_stall(self, longest_stall: Duration) -> Self {
        Self { longest_stall, ..self }
    }

    /// Returns whether the server is Amazon's. Others depart from S3 in places, and get the
    /// requests that make up for it.
    fn is_aws(&self) -> bool {
        is_aws_s3(self.target.endpoint.as_deref())
    }

    /// Returns the storage class of a new object. Only blobs get the chosen one: all else is small,
    /// often read or soon deleted, and costs more in a class with a minimum size or duration.
    fn class_of(&self, key: &str) -> Option<aws_sdk_s3::types::StorageClass> {
        let class = self.storage_class.filter(|_| layout::parse(key).kind == ObjectKind::Blob)?;
        Some(class.name().into())
    }

    fn etag(&self, operation: &str, etag: Option<String>) -> Result<ETag> {
        etag.map(ETag).ok_or_else(|| self.target.incomplete_reply(operation, "an ETag"))
    }
}

/// Returns the store, with the keys and the expected owner that `options` leave open filled in.
///
/// Fails with `Config` if the only credentials are temporary ones, and the server is not AWS.
pub(crate) async fn open_store(
    config: &SdkConfig,
    mut options: S3Options,
) -> Result<Arc<dyn Store>> {
    // A session token travels in every request. Of long-term keys, a server only sees the id and a
    // signature.
    if options.keys.is_none()
        && let Some(url) = &options.endpoint
        && !endpoint::accepts_aws_credentials(config, url)
    {
        options.keys = Some(super::long_term_keys(config).await.ok_or_else(lacks_keys)?);
    }
    // Bucket names are global, so on AWS a stranger could own the one that we expect to be ours.
    if options.expected_owner.is_none() && is_aws_s3(options.endpoint.as_deref()) {
        options.expected_owner = Some(super::account_id(config, options.keys.as_ref()).await?);
    }
    Ok(Arc::new(S3Store::new(config, options)))
}

fn lacks_keys() -> Error {
    Error::config(
        "The store has no keys of its own, and svc sends temporary AWS credentials only to AWS, \
         over HTTPS. Set SVC_STORE_ACCESS_KEY and SVC_STORE_SECRET_KEY, or store_access_key and \
         store_secret_key in a file.",
    )
}

/// Starts a request to the store's bucket. Going through here, no request can forget the expected
/// owner.
macro_rules! request {
    ($store:expr, $operation:ident) => {
        $store
            .client
            .$operation()
            .bucket(&$store.bucket)
            .set_expected_bucket_owner($store.owner.clone())
    };
}
use request;

fn timestamp(time: Option<DateTime>) -> Option<Timestamp> {
    Timestamp::from_nanosecond(time?.as_nanos()).ok()
}

fn range_header(range: &Range<u64>) -> String {
    format!("bytes={}-{}", range.start, range.end.saturating_sub(1))
}

#[async_trait]
impl Store for S3Store {
    fn location(&self) -> String {
        format!("s3://{}", self.bucket)
    }

    fn address(&self) -> String {
        self.address.clone()
    }

    fn listing_page_size(&self) -> usize {
        listing::MAX_PAGE
    }

    fn needs_lock_probe(&self) -> bool {
        !self.is_aws()
    }

    async fn provision(&self) -> Result<bool> {
        bucket::provision(self).await
    }

    async fn head(&self) -> Result<()> {
        bucket::head(self).await
    }

    async fn server_time(&self) -> Result<Option<Timestamp>> {
        Ok(time::server_time(self).await)
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        read::get(self, key, None, None).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        read::get(self, key, None, Some(range)).await
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        read::size(self, key).await
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Put> {
        write::put(self, key, bytes, condition).await
    }

    async fn copy(&self, from: &str, to: &str, condition: Condition) -> Result<Completion> {
        write::copy(self, from, to, &condition).await
    }

    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ListedObject>> {
        listing::objects(self, prefix, after, limit).await
    }

    async fn list_versions(
        &self,
        prefix: &str,
        after: Option<&VersionPosition>,
        limit: usize,
    ) -> Result<Vec<ObjectVersion>> {
        listing::versions(self, prefix, after, limit).await
    }

    async fn get_version(
        &self,
        version: &ObjectVersion,
        range: Range<u64>,
    ) -> Result<Option<Object>> {
        read::get(self, &version.key, version.version_id.as_deref(), Some(range)).await
    }

    async fn delete_versions(&self, versions: &[ObjectVersion]) -> Result<Vec<Removal>> {
        delete::versions(self, versions).await
    }

    async fn protection(&self) -> Result<Protection> {
        object_lock::protection(self).await
    }

    async fn lock_of(&self, key: &str, version_id: Option<&str>) -> Result<Option<ObjectLock>> {
        object_lock::read(self, key, version_id).await
    }

    async fn extend_lock(
        &self,
        key: &str,
        version_id: Option<&str>,
        lock: ObjectLock,
    ) -> Result<bool> {
        object_lock::extend(self, key, version_id, lock).await
    }

    async fn start_upload(&self, key: &str) -> Result<Upload> {
        multipart::start(self, key).await
    }

    async fn upload_part(
        &self,
        upload: &Upload,
        number: u32,
        bytes: Bytes,
    ) -> Result<Option<ETag>> {
        multipart::upload_part(self, upload, number, bytes).await
    }

    async fn copy_part(
        &self,
        upload: &Upload,
        number: u32,
        from: &str,
        range: Range<u64>,
    ) -> Result<Option<ETag>> {
        multipart::copy_part(self, upload, number, from, range).await
    }

    async fn complete_upload(
        &self,
        upload: &Upload,
        parts: &[ETag],
        condition: Condition,
    ) -> Result<Completion> {
        multipart::complete(self, upload, parts, &condition).await
    }

    async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        multipart::abort(self, upload).await
    }

    async fn list_uploads(&self, prefix: &str) -> Result<Vec<OpenUpload>> {
        listing::uploads(self, prefix).await
    }

    async fn last_part_at(&self, upload: &Upload) -> Result<Option<Timestamp>> {
        listing::last_part_at(self, upload).await
    }
}
