//! How a call to a source fails, and how the work on one item does.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};
use crate::halt::Halt;
use crate::model::WaitReason;

/// The result of a call to a source.
pub type SourceResult<T> = Result<T, SourceError>;

/// Why a call has no result.
#[derive(Debug, Clone)]
pub enum SourceError {
    /// Not a failure: the call is to be made again at this time, which is too far off to sleep.
    Wait { until: Timestamp, reason: WaitReason },
    /// The service responded with an error.
    Refused(ErrorResponse),
    /// No usable response came. The text holds no URL and no name.
    Broken(String),
    /// The job cannot go on, as when sign-in is refused or the ledger fails.
    Fatal(Error),
}

/// An HTTP error. It is judged by status and codes, since messages change and may hold file names.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ErrorResponse {
    pub status: u16,
    /// From the outermost to the most exact.
    pub codes: Vec<String>,
    /// When the service said to come back.
    pub retry_at: Option<Timestamp>,
    /// Whether an earlier attempt at this call may have taken effect unseen.
    pub after_retry: bool,
    /// Only for telling apart the few errors that have no code of their own. Never to be shown.
    #[serde(skip)]
    pub message: String,
    /// What svc can tell the user about it.
    pub advice: Option<String>,
}

impl ErrorResponse {
    /// Whether it has this code at any depth, in any case.
    pub fn has_code(&self, code: &str) -> bool {
        self.codes.iter().any(|ours| ours.eq_ignore_ascii_case(code))
    }

    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, 429 | 500 | 502 | 503 | 504 | 509) || self.is_write_conflict()
    }

    /// Whether a write has met another change to the item.
    pub fn is_write_conflict(&self) -> bool {
        self.status == 409 && self.has_code("resourceModified")
    }

    /// Whether an item or an unfinished upload has the name.
    pub fn is_name_taken(&self) -> bool {
        self.status == 409 && !self.is_write_conflict()
    }

    /// Whether the file is withheld because the service takes it for malware.
    pub fn is_malware(&self) -> bool {
        self.has_code("malwareDetected") || self.has_code("virusSuspicious")
    }

    /// Whether Exchange cannot render a message or open an attachment, and never will.
    pub fn is_unreadable_item(&self) -> bool {
        const CODES: [&str; 5] = [
            "ErrorMimeContentConversionFailed",
            "ErrorContentConversionFailed",
            "ErrorCorruptData",
            "ErrorInvalidRecipients",
            "ErrorCannotOpenFileAttachment",
        ];
        CODES.iter().any(|code| self.has_code(code))
    }

    /// Whether the application may lack a permission. One closed item gives the same code.
    pub fn is_access_denied(&self) -> bool {
        self.has_code("accessDenied") || self.has_code("ErrorAccessDenied")
    }
}

impl SourceError {
    /// Makes a [`Self::Broken`]. `why` must hold no URL and no name.
    pub fn broken(why: impl Into<String>) -> Self {
        Self::Broken(why.into())
    }

    /// Makes the error for a request that is known to be refused, and so is not sent.
    pub fn refused(status: u16, advice: String) -> Self {
        Self::Refused(ErrorResponse { status, advice: Some(advice), ..ErrorResponse::default() })
    }

    /// Returns the service's response, if there was one.
    pub fn refusal(&self) -> Option<&ErrorResponse> {
        match self {
            Self::Refused(response) => Some(response),
            _ => None,
        }
    }

    /// Returns the HTTP status, if the service responded.
    pub fn status(&self) -> Option<u16> {
        self.refusal().map(|response| response.status)
    }

    /// Whether the service has responded with this code.
    pub fn has_code(&self, code: &str) -> bool {
        self.refusal().is_some_and(|response| response.has_code(code))
    }

    /// Whether the status is 404.
    pub fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }

    /// Whether the status is 403.
    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(403)
    }

    /// Whether a mailbox has no room for anything more.
    pub fn is_mailbox_full(&self) -> bool {
        self.has_code("ErrorQuotaExceeded")
    }

    /// Whether the service has said no, rather than not now.
    pub fn is_final(&self) -> bool {
        self.refusal().is_some_and(|response| !response.is_transient())
    }

    /// Whether the caller or the URL was not admitted. Malware is refused with the same status, but
    /// to everyone.
    pub fn is_denial(&self) -> bool {
        self.refusal().is_some_and(|it| matches!(it.status, 401 | 403) && !it.is_malware())
    }

    /// Whether one of the call's attempts may have been carried out all the same.
    pub fn may_have_taken_effect(&self) -> bool {
        self.is_local() && (!self.is_final() || self.refusal().is_some_and(|it| it.after_retry))
    }

    /// Whether only this call failed, so that the caller may note it and go on.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Broken(_))
    }

    /// Makes the failure of a call that the job cannot do without fatal. `doing` completes "Failed
    /// to", and `grants` are the application permissions that the call needs.
    pub fn essential(self, doing: &str, grants: &str) -> Self {
        if !self.is_local() {
            return self;
        }
        Self::Fatal(match self.status() {
            Some(401 | 403) => Error::new(
                ErrorKind::PermissionDenied,
                format!(
                    "Failed to {doing}: {self}. Add {grants} to the app registration's \
                     application permissions, and grant admin consent."
                ),
            ),
            Some(404) => Error::not_found(format!(
                "Failed to {doing}: not found ({self}). Check the spelling."
            )),
            Some(423) => Error::new(
                ErrorKind::Graph,
                format!("Failed to {doing}: it is locked or blocked ({self})."),
            ),
            _ => self.out_of_attempts(format!("Failed to {doing}: {self}.")),
        })
    }

    fn out_of_attempts(&self, message: String) -> Error {
        if self.is_final() {
            Error::new(ErrorKind::Graph, message)
        } else {
            Error::unavailable(message).spent()
        }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wait { until, .. } => write!(f, "waiting until {until:.0}"),
            Self::Refused(ErrorResponse { status, advice: Some(advice), .. }) => {
                write!(f, "HTTP {status} -- {advice}")
            }
            Self::Refused(ErrorResponse { status, codes, .. }) if codes.is_empty() => {
                write!(f, "HTTP {status}")
            }
            Self::Refused(ErrorResponse { status, codes, .. }) => {
                write!(f, "HTTP {status} -- {}", codes.join("/"))
            }
            Self::Broken(why) => f.write_str(why),
            Self::Fatal(error) => error.fmt(f),
        }
    }
}

impl From<Error> for SourceError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        match error {
            SourceError::Fatal(error) => error,
            SourceError::Wait { .. } => Self::unavailable(format!("Graph is busy: {error}.")),
            _ => error.out_of_attempts(format!("A Graph request failed: {error}.")),
        }
    }
}

impl From<SourceError> for Halt {
    fn from(error: SourceError) -> Self {
        match error {
            SourceError::Wait { until, reason } => Self::Wait { until, reason },
            error => Self::Failed(error.into()),
        }
    }
}

/// Why the work on one item has stopped. `?` sorts every other error into the right variant.
pub enum ItemError {
    /// The item has been edited or deleted meanwhile, so the work so far is of no use.
    Changed,
    /// This item has failed, and the others can go on. The error is always a local one.
    Failed(SourceError),
    /// The whole step has to stop.
    Halted(Halt),
}

impl ItemError {
    /// Makes the failure of an item for which no usable response came.
    pub fn broken(why: impl Into<String>) -> Self {
        Self::Failed(SourceError::broken(why))
    }

    /// Whether the item has failed with a 404.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Failed(error) if error.is_not_found())
    }

    /// Whether the step is to wait until a known time.
    pub fn is_wait(&self) -> bool {
        matches!(self, Self::Halted(Halt::Wait { .. }))
    }
}

impl From<SourceError> for ItemError {
    fn from(error: SourceError) -> Self {
        if error.is_local() { Self::Failed(error) } else { Self::Halted(error.into()) }
    }
}

impl From<Halt> for ItemError {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<Error> for ItemError {
    fn from(error: Error) -> Self {
        Self::Halted(error.into())
    }
}
