//! A store that counts its requests and round trips, and can make its writes fail.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use svc_shared::internals::store::{
    Completion, Condition, ETag, ListedObject, Object, ObjectLock, ObjectVersion, OpenUpload,
    Protection, Put, Removal, Store, Upload, VersionPosition,
};
use svc_shared::{Error, Result};

/// What happens to a put or a delete.
pub enum WriteFault {
    None,
    /// The reply to a put is lost, and the client library sends the request again.
    Retried,
    Refused(Error),
}

/// Is given `put` or `delete`, and a key.
type WriteFaults = Box<dyn Fn(&str, &str) -> WriteFault + Send + Sync>;

/// Counts the longest chain of requests that wait one for another. Several stores can share one.
#[derive(Clone, Default)]
pub struct RoundTrips(Arc<AtomicU64>);

impl RoundTrips {
    /// Long enough for requests that are sent together to overlap.
    const LATENCY: Duration = Duration::from_millis(20);

    /// Returns the length of the chain, and starts a new one.
    pub fn take(&self) -> u64 {
        self.0.swap(0, Ordering::Relaxed)
    }

    async fn make(&self) {
        let place = self.0.load(Ordering::Relaxed) + 1;
        tokio::time::sleep(Self::LATENCY).await;
        self.0.fetch_max(place, Ordering::Relaxed);
    }
}

/// Wraps another store.
pub struct CountingStore {
    inner: Arc<dyn Store>,
    requests: AtomicU64,
    round_trips: Option<RoundTrips>,
    faults: WriteFaults,
}

impl CountingStore {
    pub fn new(inner: Arc<dyn Store>) -> Self {
        let faults: WriteFaults = Box::new(|_, _| WriteFault::None);
        Self { inner, requests: AtomicU64::new(0), round_trips: None, faults }
    }

    /// Delays every request, and counts it in `round_trips`.
    pub fn with_round_trips(self, round_trips: &RoundTrips) -> Self {
        Self { round_trips: Some(round_trips.clone()), ..self }
    }

    /// Sets the function that picks a fault, given `put` or `delete` and the key.
    pub fn with_faults(
        self,
        faults: impl Fn(&str, &str) -> WriteFault + Send + Sync + 'static,
    ) -> Self {
        Self { faults: Box::new(faults), ..self }
    }

    /// Returns how many requests have reached the inner store.
    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    async fn counted(&self) -> &dyn Store {
        self.requests.fetch_add(1, Ordering::Relaxed);
        if let Some(round_trips) = &self.round_trips {
            round_trips.make().await;
        }
        &*self.inner
    }
}

#[async_trait]
impl Store for CountingStore {
    fn location(&self) -> String {
        self.inner.location()
    }

    fn needs_probe(&self) -> bool {
        self.inner.needs_probe()
    }

    fn needs_lock_probe(&self) -> bool {
        self.inner.needs_lock_probe()
    }

    async fn provision(&self) -> Result<bool> {
        self.counted().await.provision().await
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        self.counted().await.get(key).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        self.counted().await.get_range(key, range).await
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        self.counted().await.size(key).await
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Put> {
        match (self.faults)("put", key) {
            WriteFault::None => {}
            WriteFault::Retried => {
                _ = self.counted().await.put(key, bytes.clone(), condition.clone()).await?
            }
            WriteFault::Refused(error) => return Err(error),
        }
        self.counted().await.put(key, bytes, condition).await
    }

    async fn copy(&self, from: &str, to: &str, condition: Condition) -> Result<Completion> {
        self.counted().await.copy(from, to, condition).await
    }

    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ListedObject>> {
        self.counted().await.list(prefix, after, limit).await
    }

    async fn list_versions(
        &self,
        prefix: &str,
        after: Option<&VersionPosition>,
        limit: usize,
    ) -> Result<Vec<ObjectVersion>> {
        self.counted().await.list_versions(prefix, after, limit).await
    }

    async fn get_version(
        &self,
        version: &ObjectVersion,
        range: Range<u64>,
    ) -> Result<Option<Object>> {
        self.counted().await.get_version(version, range).await
    }

    async fn delete_versions(&self, versions: &[ObjectVersion]) -> Result<Vec<Removal>> {
        if let Some(first) = versions.first()
            && let WriteFault::Refused(error) = (self.faults)("delete", &first.key)
        {
            return Err(error);
        }
        self.counted().await.delete_versions(versions).await
    }

    async fn protection(&self) -> Result<Protection> {
        self.counted().await.protection().await
    }

    async fn lock_of(&self, key: &str, version_id: Option<&str>) -> Result<Option<ObjectLock>> {
        self.counted().await.lock_of(key, version_id).await
    }

    async fn extend_lock(
        &self,
        key: &str,
        version_id: Option<&str>,
        lock: ObjectLock,
    ) -> Result<bool> {
        self.counted().await.extend_lock(key, version_id, lock).await
    }

    async fn start_upload(&self, key: &str) -> Result<Upload> {
        self.counted().await.start_upload(key).await
    }

    async fn upload_part(
        &self,
        upload: &Upload,
        number: u32,
        bytes: Bytes,
    ) -> Result<Option<ETag>> {
        self.counted().await.upload_part(upload, number, bytes).await
    }

    async fn copy_part(
        &self,
        upload: &Upload,
        number: u32,
        from: &str,
        range: Range<u64>,
    ) -> Result<Option<ETag>> {
        self.counted().await.copy_part(upload, number, from, range).await
    }

    async fn complete_upload(
        &self,
        upload: &Upload,
        parts: &[ETag],
        condition: Condition,
    ) -> Result<Completion> {
        self.counted().await.complete_upload(upload, parts, condition).await
    }

    async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        self.counted().await.abort_upload(upload).await
    }

    async fn list_uploads(&self, prefix: &str) -> Result<Vec<OpenUpload>> {
        self.counted().await.list_uploads(prefix).await
    }

    async fn last_part_at(&self, upload: &Upload) -> Result<Option<Timestamp>> {
        self.counted().await.last_part_at(upload).await
    }
}
