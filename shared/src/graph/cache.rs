//! What a client remembers between invocations: its tokens, and what responses have shown about the
//! tenant and the clock.

use std::collections::HashMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;

/// How long a refusal is believed. A warm function has to notice when a permission is granted.
pub(super) const REFUSAL_LIFE: Duration = Duration::from_secs(15 * 60);

/// The tokens in use, by the origin that each was issued for.
pub(super) type Tokens = HashMap<String, AccessToken>;

/// A bearer token, and when to replace it.
pub(super) struct AccessToken {
    pub value: SecretString,
    pub renew_at: Timestamp,
}

/// Where a download's bytes are asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DownloadRoute {
    /// The download URL, from a listing or a redirect.
    Url,
    /// `/content`, which sends the bytes or redirects to the download URL.
    Content,
    /// `/contentStream`, which Graph does not promise in v1.0.
    ContentStream,
}

/// Which routes work. Older versions need not be served in the same way as current content.
#[derive(Default)]
pub(super) struct KnownRoutes {
    pub current: RouteHistory,
    pub versions: RouteHistory,
}

/// How the downloads of one kind have gone.
#[derive(Default, Clone, Copy)]
pub(super) struct RouteHistory {
    /// The route that worked when the obvious one did not.
    pub best: Option<DownloadRoute>,
    /// How many downloads in a row SharePoint has refused, with no other route serving them.
    pub refusals: u32,
    /// Until then, no download is tried.
    pub refused_until: Timestamp,
}

/// What SharePoint's responses have shown about its download and upload URLs.
#[derive(Default)]
pub(super) struct UrlAccess {
    /// Whether an origin wants no token, where trying it both ways has shown that.
    pub tokenless: HashMap<String, bool>,
    pub sessions_refused_until: Timestamp,
    pub sessions_work_until: Timestamp,
}

/// The last comparison of this machine's clock with Microsoft's.
#[derive(Clone, Copy)]
pub(super) struct ClockReading {
    pub at: Timestamp,
    /// `None` if Microsoft 365 was asked and gave no time.
    pub lead: Option<SignedDuration>,
}

/// What the mailbox usage report said of In-Place Archives.
pub(super) struct ArchiveReport {
    pub read_at: Timestamp,
    /// By sign-in name in lower case. Empty if the report could not be had.
    pub has_archive: HashMap<String, bool>,
}
