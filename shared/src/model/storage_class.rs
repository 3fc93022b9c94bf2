//! The S3 storage classes that content can be kept in.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// An S3 storage class whose objects can be read at once. The classes that need a restore before a
/// read are left out, since svc could neither verify nor restore from them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StorageClass {
    /// `STANDARD`.
    Standard,
    /// `INTELLIGENT_TIERING`, which is the best choice on AWS.
    IntelligentTiering,
    /// `STANDARD_IA`.
    StandardIa,
    /// `ONEZONE_IA`, which does not survive the loss of its availability zone.
    OneZoneIa,
    /// `GLACIER_IR`: Glacier Instant Retrieval.
    GlacierInstantRetrieval,
}

impl StorageClass {
    /// Returns its name in S3's API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "STANDARD",
            Self::IntelligentTiering => "INTELLIGENT_TIERING",
            Self::StandardIa => "STANDARD_IA",
            Self::OneZoneIa => "ONEZONE_IA",
            Self::GlacierInstantRetrieval => "GLACIER_IR",
        }
    }
}

/// Reads a name of S3's API or of its console, in any case. An error does not repeat the text.
impl FromStr for StorageClass {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "standard" => Ok(Self::Standard),
            "intelligenttiering" => Ok(Self::IntelligentTiering),
            "standardia" => Ok(Self::StandardIa),
            "onezoneia" => Ok(Self::OneZoneIa),
            "glacierir" | "glacierinstantretrieval" => Ok(Self::GlacierInstantRetrieval),
            "glacier" | "glacierflexibleretrieval" | "deeparchive" | "glacierdeeparchive" => {
                Err(Error::config(
                    "an object in an archive class cannot be read until S3 has restored it, which \
                     takes hours, so svc could not verify, copy or restore it. Use \
                     INTELLIGENT_TIERING",
                ))
            }
            _ => Err(Error::config(
                "the classes are INTELLIGENT_TIERING, STANDARD, STANDARD_IA, ONEZONE_IA and \
                 GLACIER_IR",
            )),
        }
    }
}

impl fmt::Display for StorageClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
