//! What S3 charges. The estimate of a first backup and the benchmarks' bill both use these.

use serde::{Deserialize, Serialize};

/// The prices of S3 Standard in us-east-1, as published in 2024, without the free tier.
pub const S3_PRICES: S3Prices =
    S3Prices { gib_month: 0.023, thousand_writes: 0.005, thousand_reads: 0.0004 };

/// Prices in US dollars.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct S3Prices {
    /// To keep one GiB for a month.
    pub gib_month: f64,
    /// For 1,000 requests that write or list.
    pub thousand_writes: f64,
    /// For 1,000 requests that read.
    pub thousand_reads: f64,
}

impl S3Prices {
    /// Returns the price of keeping this many bytes for a month.
    pub fn of_storage(self, bytes: f64) -> f64 {
        bytes / f64::from(1 << 30) * self.gib_month
    }

    /// Returns the price of these requests.
    pub fn of_requests(self, reads: f64, writes: f64) -> f64 {
        (reads * self.thousand_reads + writes * self.thousand_writes) / 1000.0
    }
}
