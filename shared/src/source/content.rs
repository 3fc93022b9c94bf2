//! Reading the bytes of one revision of a file.

use std::task::Context;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::error::ItemError;
use crate::format::MailContent;

/// What to download.
#[derive(Clone, Serialize, Deserialize)]
pub struct DownloadRequest {
    pub drive: String,
    pub item: String,
    /// An older version, or `None` for the current content.
    pub version: Option<String>,
    pub listed_size: u64,
    /// The download URL, while one is known and has not expired.
    pub url: Option<String>,
}

/// What a response says of its file. A URL names a file and not a revision, so every later response
/// of the same download must agree with it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentRevision {
    pub etag: Option<String>,
    pub size: Option<u64>,
    pub is_html: bool,
    /// Whether the first response was a range.
    pub is_ranged: bool,
    /// Whether it is long, and nothing says how long.
    #[serde(default)]
    pub is_open_ended: bool,
}

/// What a source has learnt of some content by downloading it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ContentNotes {
    pub mail: Option<MailContent>,
    /// Why the content is a stand-in for the proper one, or lacks a part, if it is or does.
    pub fallback: Option<String>,
    /// Whether that cause is known to last.
    pub is_lasting: bool,
}

/// A download under way. It resumes by itself after a broken connection, and fails with
/// [`ItemError::Changed`] if the file has been edited in between, or cannot be resumed.
#[async_trait]
pub trait ContentStream: Send {
    /// Sends the first request, unless that has been done, and returns what the response says.
    async fn open(&mut self) -> Result<ContentRevision, ItemError>;

    /// Returns the next bytes in order, or `None` after the last.
    async fn next(&mut self) -> Result<Option<Bytes>, ItemError>;

    /// Returns the newest download URL, for an invocation that resumes the download.
    fn url(&self) -> Option<String> {
        None
    }

    /// Returns what is known of the content. It is whole once the last bytes have been returned.
    fn notes(&self) -> ContentNotes {
        ContentNotes::default()
    }

    /// Whether the bytes so far may come from more than one response.
    fn has_several_responses(&self) -> bool {
        false
    }

    /// Whether the bytes since the last call came so slowly that more connections would help.
    fn is_worth_splitting(&mut self) -> bool {
        false
    }

    /// Reads the rest over this many connections.
    fn split(&mut self, _connections: usize) {}

    /// Takes in what has arrived on the connections of a split download, while the caller waits for
    /// something else. A connection that is left unread could hold up the tenant's other requests.
    fn poll_connections(&mut self, _context: &mut Context<'_>) {}
}
