//! The options and the results of saving a snapshot as a zip archive, and of getting one file.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FileProblem, Freshness, MailFormat, MailSearch, Owner, Workload};
use crate::error::{Error, Result};
use crate::util::is_default;

/// What to save, and where to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    pub snapshot_id: String,
    /// The ids or paths of the files and folders to save, each of which has to match. Empty saves
    /// everything.
    pub file_filter: Vec<String>,
    /// The items of a mailbox to save. The default is all but Recoverable Items.
    pub search: MailSearch,
    /// How a mailbox's messages are written.
    pub format: MailFormat,
    /// The archive, or a directory for it; by default the working directory. An existing file is
    /// never replaced.
    pub output_path: Option<PathBuf>,
    /// Save a file that does not match its checksum, with a warning. What fails to decrypt is still
    /// left out.
    pub skip_verify: bool,
}

impl SaveOptions {
    /// Saves a whole snapshot into the working directory.
    pub fn new(snapshot_id: impl Into<String>) -> Self {
        Self {
            snapshot_id: snapshot_id.into(),
            file_filter: Vec::new(),
            search: MailSearch::default(),
            format: MailFormat::default(),
            output_path: None,
            skip_verify: false,
        }
    }

    /// Fails with `InvalidInput` if an option is for another workload.
    pub(crate) fn validate(&self, workload: Workload) -> Result<()> {
        let is_mail = workload == Workload::Mail;
        if is_mail && !self.file_filter.is_empty() {
            return Err(Error::invalid("Mail has no file_filter. Pick it with a search."));
        }
        let has_mail_options = !is_default(&self.search) || !is_default(&self.format);
        if has_mail_options && !is_mail {
            return Err(Error::invalid(
                "Only mail has a search and a format. Pick files and folders with file_filter.",
            ));
        }
        Ok(())
    }
}

/// What an archive holds, and what it lacks. Messages, events and contacts count as files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SaveResult {
    /// Whose snapshot.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that was saved.
    pub snapshot_id: String,
    /// The archive.
    pub output_path: PathBuf,
    /// Files that are in it.
    pub files_saved: u64,
    /// Their size before compression.
    pub bytes_saved: u64,
    /// Files that were left out because their stored content is damaged, and folders that cannot be
    /// listed in full.
    pub errors: Vec<FileProblem>,
    /// The ids of those files.
    pub integrity_failures: Vec<String>,
    /// Files that were left out because their content was never stored, and libraries that no
    /// backup had read.
    pub skipped: Vec<FileProblem>,
    /// How many files are in, or did not fit in, `errors` and `skipped`. A folder or library counts
    /// as one.
    pub files_not_saved: u64,
    /// Files whose stored copy is older than the snapshot, whether or not they fit in `warnings`.
    pub files_stale: u64,
    /// Files whose content was never stored.
    pub files_never_stored: u64,
    /// Files and folders whose own name would not be safe to extract.
    pub renamed: Vec<RenamedEntry>,
    /// Notes, such as files whose stored copy is older than the snapshot.
    pub warnings: Vec<String>,
}

impl SaveResult {
    /// Whether the archive has every file that was asked for.
    pub fn is_complete(&self) -> bool {
        self.files_not_saved == 0
    }
}

/// An item that has another name in the archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RenamedEntry {
    /// Its path in the snapshot.
    pub path: String,
    /// Its path in the archive.
    pub entry: String,
}

/// Which file to get.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GetOptions {
    /// The file's path or id.
    pub path: String,
    /// As [`SaveOptions::snapshot_id`]. The default is the latest snapshot that has the file.
    pub snapshot_id: Option<String>,
    /// A [`FileVersion::version_id`](super::FileVersion::version_id) of that file, to get in place
    /// of the snapshot's content.
    pub version_id: Option<String>,
    /// Fails with `InvalidInput` unless the file is safe to show on a terminal: UTF-8 text of up to
    /// 1 MiB, with no control characters but tabs and line breaks.
    pub text_only: bool,
}

impl GetOptions {
    /// Gets a file from the latest snapshot that has it.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), snapshot_id: None, version_id: None, text_only: false }
    }

    /// Fails with `InvalidInput` for a mailbox, or if no file is named.
    pub(crate) fn validate(&self, workload: Workload) -> Result<()> {
        if workload == Workload::Mail {
            return Err(Error::invalid("A mailbox has no files. Save its items by their ids."));
        }
        if self.path.trim().is_empty() {
            return Err(Error::invalid("No file is named. Give its path or its id."));
        }
        Ok(())
    }
}

/// The file that was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GetResult {
    /// Whose file.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot in which it was found.
    pub snapshot_id: String,
    /// When that was taken.
    pub created_at: Timestamp,
    /// Its path in that snapshot.
    pub path: String,
    /// The drive or library that holds it.
    pub drive_id: String,
    /// Its id in that drive.
    pub file_id: String,
    /// The version, if one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_id: Option<String>,
    /// `Stale` if the snapshot only has an older copy of the file.
    pub freshness: Freshness,
    /// How many bytes were written.
    pub size: u64,
    /// Their SHA-256.
    pub checksum: String,
    /// When that content was last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_at: Option<Timestamp>,
    /// Where it was written, unless that was a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_path: Option<PathBuf>,
    /// The newer snapshots that are too damaged to search, and may have a newer copy.
    pub errors: Vec<String>,
    /// Notes, such as that the file is in no newer snapshot.
    pub warnings: Vec<String>,
}

impl GetResult {
    /// Whether it is certain that this is the copy that was asked for.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty()
    }
}
