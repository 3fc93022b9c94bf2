//! What this process has learned of a bucket's server, so that it does not pay for the same failed
//! request again.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::S3Store;
use super::checksum::CrcSupport;
use crate::util::lock;

type EndpointAndBucket = (Option<String>, String);

/// A replica's store is made anew for every step, so the store itself would forget.
static QUIRKS: Mutex<BTreeMap<EndpointAndBucket, Arc<Quirks>>> = Mutex::new(BTreeMap::new());

/// The ways in which one bucket's server has been found to differ from S3.
#[derive(Default)]
pub(super) struct Quirks {
    /// Whether `If-Match` takes the ETag without its quotes, as Ceph does.
    pub wants_bare_etags: AtomicBool,
    /// Whether the server keeps no versions, and has no call to list them.
    pub lacks_versions: AtomicBool,
    /// The longest that recent uploads have stood still and yet succeeded.
    pub longest_pause: Mutex<Duration>,
    /// Whether the server checks a CRC.
    pub crc: CrcSupport,
}

impl S3Store {
    /// Returns what this process has learned of the store's server.
    pub(super) fn quirks(&self) -> Arc<Quirks> {
        lock(&QUIRKS)
            .entry((self.target.endpoint.clone(), self.bucket.clone()))
            .or_default()
            .clone()
    }
}
