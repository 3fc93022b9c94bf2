//! The choices between behaviours that Exchange Online has, or may have.

use std::time::Duration;

/// How mailboxes behave. The defaults give a client no more than Graph promises.
#[derive(Clone, Copy, Debug)]
pub struct MailOptions {
    /// The entries on a page when neither `$top` nor `Prefer: odata.maxpagesize` is sent.
    pub page_size: usize,
    /// The most entries on a page, whatever is asked for.
    pub max_page_size: usize,
    /// How many of a folder's latest next and delta links work.
    pub live_tokens: u64,
    /// The status and error code of a link that no longer works.
    pub dead_token: (u16, &'static str),
    /// The error code of delta on a folder that is gone.
    pub gone_folder_code: &'static str,
    /// Delta reports a change of the read state with only `id`, `isRead` and `parentFolderId`.
    pub partial_reads: bool,
    /// Such a change gives the message a new `changeKey`.
    pub reads_change_key: bool,
    /// So does a move.
    pub moves_change_key: bool,
    /// Delta reports a message in the folder that it was moved to.
    pub arrivals_reported: bool,
    /// Delta sends every entry twice.
    pub repeats: bool,
    /// Each round of delta repeats the changes of the round before, unless that was the first.
    pub replays: bool,
    /// Delta follows each page, the last included, with an empty one.
    pub empty_pages: bool,
    /// Every next link of delta leads back to the page it is on.
    pub looping_links: bool,
    /// The same, under links that are all different.
    pub repeating_pages: bool,
    /// A page that holds a corrupt message is 500, unless only `id` is selected.
    pub corrupt_pages: bool,
    /// The Recoverable Items folders can be found by their well-known names.
    pub recoverable_items: bool,
    /// A message keeps its immutable id when it goes there.
    pub deleted_keep_ids: bool,
    /// Each read of `$value` gives other bytes for the same message.
    pub unstable_mime: bool,
    /// MIME lists the categories under `Keywords`.
    pub keywords: bool,
    /// Responses spell `Integer 0x0E08` as `Integer 0xe08`.
    pub short_property_ids: bool,
    /// The longest body of a request.
    pub write_limit: usize,
    /// The smallest attachment for which an upload session opens.
    pub session_minimum: u64,
    /// How long an upload session lasts.
    pub session_lifetime: Duration,
    /// A range that was uploaded before is ignored, instead of refused.
    pub replayed_ranges: bool,
    /// An upload answers with `nextExpectedRanges` and `"5-"`, not `NextExpectedRanges` and `"5"`.
    pub open_ranges: bool,
    /// Attaching to a message that is not a draft takes `Mail-Advanced.ReadWrite.All`.
    pub attaching_needs_advanced_role: bool,
    /// Changing or cancelling an occurrence gives its series a new `changeKey`.
    pub occurrences_change_series: bool,
    /// An occurrence has the attachments of its series, and keeps them as an exception.
    pub occurrences_inherit_attachments: bool,
    /// A new photo gives its contact a new `changeKey`.
    pub photos_change_contact: bool,
    /// The usage report has hashes in place of names.
    pub concealed_names: bool,
    /// Refuse what goes beyond the three limits below. Benchmarks may turn it off.
    pub limits: bool,
    /// Requests to one mailbox at a time.
    pub concurrent_requests: usize,
    /// Requests to one mailbox in any ten minutes.
    pub requests_per_window: u64,
    /// Bytes sent to one mailbox in any five minutes.
    pub upload_bytes_per_window: u64,
    /// Those refusals have `Retry-After`.
    pub retry_after: bool,
}

impl Default for MailOptions {
    fn default() -> Self {
        Self {
            page_size: 10,
            max_page_size: 1000,
            live_tokens: 3,
            dead_token: (410, "SyncStateNotFound"),
            gone_folder_code: "ErrorSyncFolderNotFound",
            partial_reads: true,
            reads_change_key: true,
            moves_change_key: true,
            arrivals_reported: true,
            repeats: false,
            replays: false,
            empty_pages: false,
            looping_links: false,
            repeating_pages: false,
            corrupt_pages: false,
            recoverable_items: true,
            deleted_keep_ids: true,
            unstable_mime: false,
            keywords: true,
            short_property_ids: true,
            write_limit: 4 * 1024 * 1024,
            session_minimum: 3_000_000,
            session_lifetime: Duration::from_secs(2 * 3600),
            replayed_ranges: false,
            open_ranges: false,
            attaching_needs_advanced_role: false,
            occurrences_change_series: true,
            occurrences_inherit_attachments: true,
            photos_change_contact: false,
            concealed_names: true,
            limits: true,
            concurrent_requests: 4,
            requests_per_window: 10_000,
            upload_bytes_per_window: 150_000_000,
            retry_after: true,
        }
    }
}
