//! The choices between behaviours that the real service has been seen to have.

use std::num::NonZeroU64;
use std::time::Duration;

use crate::{MailOptions, SharingOptions};

const HOUR: Duration = Duration::from_secs(3600);

/// The defaults give a client no more than Graph promises.
#[derive(Clone, Debug)]
pub struct Options {
    /// Decides ids, secrets and random faults. Read once, at start.
    pub seed: u64,
    /// Real time added to every request.
    pub latency: Duration,
    /// The most that one connection moves in a second of real time. A connection carries one
    /// request at a time.
    pub bytes_per_second: Option<NonZeroU64>,
    /// Keep every request for [`crate::Simulator::requests`]. Counters are kept regardless.
    pub keep_log: bool,
    pub token_lifetime: Duration,
    /// Issue JWTs that list the app's roles. Clients are told to treat tokens as opaque.
    pub readable_tokens: bool,
    pub download_url_lifetime: Duration,
    /// The largest page of users, sites, drives, children or versions.
    pub page_size: usize,
    /// Such a list gives its first page again and again, each time under a new link.
    pub repeating_pages: bool,
    /// Report quickXorHash.
    pub hashes: bool,
    /// Honour `Range` on a file's current content.
    pub ranges: bool,
    /// Honour `Range` on older versions.
    pub version_ranges: bool,
    /// Honour `If-Match` and `If-Range` on download URLs.
    pub conditional_downloads: bool,
    /// Put download URLs in version lists.
    pub version_download_urls: bool,
    /// Name the download URL `@content.downloadUrl`.
    pub legacy_download_url_name: bool,
    /// Include the OneDrive itself in `/users/{id}/drives`.
    pub primary_drive_listed: bool,
    pub subsites_in_all_sites: bool,
    /// Resource units a tenant may spend in a minute before it gets 429.
    pub units_per_minute: Option<u64>,
    /// Send `RateLimit-*` headers from 80% of that quota.
    pub rate_limit_headers: bool,
    /// Charge for requests to download and upload URLs: two units for a chunk, and one for any
    /// other.
    pub charge_transfers: bool,
    /// Refuse every request of a tenant until the last `Retry-After` it was given has passed.
    pub enforce_retry_after: bool,
    pub transfer: TransferOptions,
    pub delta: DeltaOptions,
    pub upload: UploadOptions,
    pub sharing: SharingOptions,
    pub mail: MailOptions,
}

/// How bytes get in and out. The default is the service once pre-authenticated URLs have been
/// retired.
#[derive(Clone, Debug)]
pub struct TransferOptions {
    pub urls: Urls,
    /// `/content` redirects to the download URL instead of sending the bytes.
    pub content_redirects: bool,
    /// The same for an older version's `/content`.
    pub version_content_redirects: bool,
    /// `/content` honours `Range` when it sends the bytes itself.
    pub content_ranges: bool,
    /// It also says how long the whole file is, instead of sending it in chunks.
    pub content_length: bool,
    /// Offer `/contentStream`. [`Urls::Graph`] offers it regardless.
    pub content_stream: bool,
    /// Sign-in gives an application a token for SharePoint even if that is of no use to it.
    pub useless_tokens: bool,
    /// SharePoint accepts a token that was issued for a client secret, and not only for a
    /// certificate.
    pub secret_tokens: bool,
    /// Behind the proxy, the host of download and upload URLs. Read once, at start.
    pub host: &'static str,
    /// Behind the proxy, offer HTTP/2, and then never reply over it. Read once, at start.
    pub stalling_http2: bool,
}

/// What download and upload URLs are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urls {
    /// They carry `tempauth`, and take no token.
    PreAuthenticated,
    /// They are signed under another name than `tempauth`, and take no token.
    OtherwiseSigned,
    /// They still carry `tempauth`, and are refused.
    Disabled,
    /// They need a token that was issued for their host.
    SharePoint,
    /// The same, but a file's download URL is its `/contentStream`, which takes Graph's token.
    Graph,
}

impl TransferOptions {
    /// The service before pre-authenticated URLs are retired.
    pub fn pre_authenticated() -> Self {
        Self {
            content_redirects: true,
            version_content_redirects: true,
            urls: Urls::PreAuthenticated,
            ..Self::retired()
        }
    }

    /// The service afterwards.
    pub fn retired() -> Self {
        Self {
            urls: Urls::SharePoint,
            content_redirects: false,
            version_content_redirects: false,
            content_ranges: true,
            content_length: true,
            content_stream: false,
            useless_tokens: true,
            secret_tokens: false,
            host: "files.sharepoint.test",
            stalling_http2: false,
        }
    }
}

/// How delta lists changes.
#[derive(Clone, Debug)]
pub struct DeltaOptions {
    /// The number of changes on a page when `$top` is absent. Ancestors are extra.
    pub page_size: usize,
    /// The most that `$top` can ask for.
    pub max_page_size: usize,
    pub ctags: bool,
    /// Supply `parentReference.path`, percent-encoded.
    pub paths: bool,
    pub download_urls: bool,
    /// Repeat the unchanged ancestors of a page's items on that page.
    pub ancestors: bool,
    pub parents_first: bool,
    /// Deleting a folder leaves a tombstone for everything in it.
    pub child_tombstones: bool,
    /// Restoring a folder reports everything in it.
    pub restored_children: bool,
    /// Send every item twice.
    pub repeats: bool,
    /// Follow each page, the last included, with an empty one.
    pub empty_pages: bool,
    /// Every next link leads back to the page it is on.
    pub looping_links: bool,
    /// The same, under links that are all different.
    pub repeating_pages: bool,
    /// Give notebooks a `folder` facet beside `package`.
    pub packages_as_folders: bool,
    /// Show shortcuts without being asked through `Prefer`.
    pub shortcuts: bool,
    pub token_lifetime: Duration,
    /// The error code of a 410.
    pub resync_code: String,
    /// The status that an expired link always returns: 410, or else 504 or 400.
    pub dead_link_status: u16,
}

/// How uploads, name conflicts and check-outs behave.
#[derive(Clone, Debug)]
pub struct UploadOptions {
    pub simple_limit: u64,
    pub session_lifetime: Duration,
    /// An open session blocks other uploads to its name with 409.
    pub sessions_hold_names: bool,
    /// Nothing can be renamed or moved to a held name either.
    pub held_names_refuse_renames: bool,
    /// An upload in `rename` mode steps around a held name instead.
    pub rename_avoids_held_names: bool,
    /// An open session shows as a `~tmp` file; deleting that ends the session.
    pub placeholders: bool,
    /// Report a name clash on the last chunk, not when the session is created.
    pub late_conflicts: bool,
    /// Creating a folder that exists returns it, unless the mode is `fail` or `rename`.
    pub reuse_folders: bool,
    /// Store Office files with other bytes than were sent.
    pub rewrite_office_files: bool,
    /// Percent-decode the path of an upload or a look-up a second time, so that `%2F` in a name
    /// makes a folder.
    pub decode_names_twice: bool,
    /// The extensions of Office files, in lower case.
    pub office_extensions: Vec<String>,
    /// Which uploads over an existing Office file return 404.
    pub office_overwrites: OfficeOverwrites,
    /// Opening a session takes `Sites.ReadWrite.All`, the only permission that is documented for
    /// it.
    pub sessions_need_sites_role: bool,
    /// Where check-out is required, a file that is not checked out refuses new content and times
    /// with 423. Otherwise new content checks it out.
    pub changes_need_check_out: bool,
    /// Send `publication` when it is selected, outside delta. Otherwise it is null.
    pub publication: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfficeOverwrites {
    Work,
    /// The session opens, and every chunk is refused.
    SessionsFail,
    /// So is a simple upload.
    AllFail,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            latency: Duration::ZERO,
            bytes_per_second: None,
            keep_log: true,
            token_lifetime: Duration::from_secs(3599),
            readable_tokens: false,
            download_url_lifetime: HOUR,
            page_size: 200,
            repeating_pages: false,
            hashes: true,
            ranges: true,
            version_ranges: true,
            conditional_downloads: false,
            version_download_urls: true,
            legacy_download_url_name: false,
            primary_drive_listed: true,
            subsites_in_all_sites: false,
            units_per_minute: None,
            rate_limit_headers: false,
            charge_transfers: true,
            enforce_retry_after: false,
            transfer: TransferOptions::retired(),
            delta: DeltaOptions::default(),
            upload: UploadOptions::default(),
            sharing: SharingOptions::default(),
            mail: MailOptions::default(),
        }
    }
}

impl Default for DeltaOptions {
    fn default() -> Self {
        Self {
            page_size: 200,
            max_page_size: 1000,
            ctags: false,
            paths: false,
            download_urls: true,
            ancestors: true,
            parents_first: false,
            child_tombstones: false,
            restored_children: true,
            repeats: false,
            empty_pages: false,
            looping_links: false,
            repeating_pages: false,
            packages_as_folders: false,
            shortcuts: false,
            token_lifetime: 60 * 24 * HOUR,
            resync_code: "resyncRequired".into(),
            dead_link_status: 410,
        }
    }
}

impl Default for UploadOptions {
    fn default() -> Self {
        Self {
            simple_limit: 250_000_000,
            session_lifetime: 24 * HOUR,
            sessions_hold_names: true,
            held_names_refuse_renames: false,
            rename_avoids_held_names: false,
            placeholders: true,
            late_conflicts: false,
            reuse_folders: false,
            rewrite_office_files: false,
            decode_names_twice: false,
            office_extensions: ["doc", "docx", "xls", "xlsx", "ppt", "pptx"]
                .map(String::from)
                .into(),
            office_overwrites: OfficeOverwrites::Work,
            sessions_need_sites_role: true,
            changes_need_check_out: true,
            publication: true,
        }
    }
}
