//! The one error type of the SDK.

use serde::{Deserialize, Serialize};

/// The result of an SDK call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Placeholder in a message for the address or URL that the caller gave, which must not reach the
/// ledger or a log.
pub(crate) const NAME: &str = "<name>";
/// Placeholder for the target of a restore. See [`NAME`].
pub(crate) const TARGET: &str = "<target>";

/// What went wrong, in a form that programs can match. Its JSON form is [`ErrorKind::code`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is missing or unusable.
    #[serde(rename = "SVC_CONFIG")]
    Config,
    /// An argument or a job message is malformed.
    #[serde(rename = "SVC_INVALID_INPUT")]
    InvalidInput,
    /// Microsoft Entra refused to sign the application in.
    #[serde(rename = "SVC_AUTH")]
    Auth,
    /// The application lacks a Graph permission.
    #[serde(rename = "SVC_PERMISSION_DENIED")]
    PermissionDenied,
    /// The stack's parameters do not allow the job, or it was sent to the wrong queue.
    #[serde(rename = "SVC_NOT_ALLOWED")]
    NotAllowed,
    /// The backups are on hold, and nothing of them may be removed.
    #[serde(rename = "SVC_HELD")]
    Held,
    /// The owner, site, drive, snapshot or job does not exist.
    #[serde(rename = "SVC_NOT_FOUND")]
    NotFound,
    /// The tenant has never been backed up to this store.
    #[serde(rename = "SVC_NO_BACKUPS")]
    NoBackups,
    /// The passphrase does not open the tenant's key.
    #[serde(rename = "SVC_WRONG_PASSPHRASE")]
    WrongPassphrase,
    /// A replica and the primary have different data keys.
    #[serde(rename = "SVC_KEY_MISMATCH")]
    KeyMismatch,
    /// Stored data is missing, damaged or not what its name says.
    #[serde(rename = "SVC_CORRUPT")]
    Corrupt,
    /// The store, a queue or the ledger refused a request, and would refuse it again.
    #[serde(rename = "SVC_STORAGE")]
    Storage,
    /// The S3 server refuses or ignores conditional writes, without which two jobs could overwrite
    /// each other's work.
    #[serde(rename = "SVC_UNSUPPORTED_STORE")]
    UnsupportedStore,
    /// An object is in an archive storage class, and cannot be read until it has been restored in
    /// S3.
    #[serde(rename = "SVC_ARCHIVED")]
    Archived,
    /// A service could not be reached or was busy; trying again may help.
    #[serde(rename = "SVC_UNAVAILABLE")]
    Unavailable,
    /// Graph refused a request that the job cannot do without.
    #[serde(rename = "SVC_GRAPH")]
    Graph,
    /// This machine could not read or write a file or a stream.
    #[serde(rename = "SVC_IO")]
    Io,
    /// The job was cancelled.
    #[serde(rename = "SVC_CANCELLED")]
    Cancelled,
    /// The job was stopped on request and can be resumed.
    #[serde(rename = "SVC_INTERRUPTED")]
    Interrupted,
    /// svc itself is at fault.
    #[serde(rename = "SVC_INTERNAL")]
    Internal,
    /// Stored data or a message comes from a newer release. A code that this release does not know
    /// is read as this.
    #[serde(rename = "SVC_UNSUPPORTED_VERSION", other)]
    UnsupportedVersion,
}

impl ErrorKind {
    /// The stable code, such as `SVC_NOT_FOUND`.
    pub fn code(self) -> &'static str {
        serde_variant::to_variant_name(&self).unwrap_or_default()
    }
}

impl std::fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.code())
    }
}

/// A failure, with a message that names the cause and, where there is one, the fix.
///
/// Messages reach logs and the ledger, so they never hold a file name, a download URL or a secret.
/// An address is only put in on the way back to the caller who gave it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "code")]
    kind: ErrorKind,
    message: String,
    /// Whether the call has used up its retries, so that a job fails instead of retrying it again.
    #[serde(skip)]
    is_spent: bool,
}

impl Error {
    /// Makes an error of the given kind. The message must hold no file name, link or secret.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), is_spent: false }
    }

    /// Returns the kind, which programs should match on instead of the message.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same call may succeed later with nothing changed.
    pub fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    /// Whether the call has used up its retries. See [`Self::spent`].
    pub(crate) fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// Marks the error as coming from a call that has used up its retries.
    pub(crate) fn spent(self) -> Self {
        Self { is_spent: true, ..self }
    }

    /// Whether one stored object is damaged: it is missing, is not authentic, or is not what its
    /// name says. This is the only error after which a writer may replace an object.
    pub(crate) fn is_corrupt(&self) -> bool {
        self.kind == ErrorKind::Corrupt
    }

    /// Whether a reader may skip one stored object: it is corrupt, or is authentic but has a newer
    /// format. A writer must not replace an object on this test; see [`Self::is_corrupt`].
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self.kind, ErrorKind::Corrupt | ErrorKind::UnsupportedVersion)
    }

    /// Whether an object is in an archive storage class. It is intact, so it must not be replaced
    /// or treated as missing.
    pub(crate) fn is_archived(&self) -> bool {
        self.kind == ErrorKind::Archived
    }

    /// Whether a file's content cannot be read, for a reason that affects only that file.
    pub(crate) fn is_unreadable_content(&self) -> bool {
        self.is_unreadable() || self.is_archived()
    }

    /// Replaces a placeholder such as [`NAME`] or [`TARGET`] in the message with `text`.
    pub(crate) fn filling(self, placeholder: &str, text: &str) -> Self {
        Self { message: self.message.replace(placeholder, text.trim()), ..self }
    }

    /// A setting is missing or unusable.
    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// An argument or a job message is malformed.
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// The owner, site, drive, snapshot or job does not exist.
    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Stored data is missing or damaged.
    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// The store, a queue or the ledger refused a request, and a retry would not help.
    pub(crate) fn storage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    /// A service is unreachable or busy, and a retry may help.
    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// A bug in svc. The message asks the user to report it.
    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("Internal error: {cause}. Please report this."))
    }
}
