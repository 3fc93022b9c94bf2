//! An error response, as Graph would give it.

use crate::Error;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub(crate) status: u16,
    pub(crate) code: String,
    pub(crate) inner_code: Option<String>,
    pub(crate) message: String,
    pub(crate) retry_after: Option<RetryAfter>,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) style: BodyStyle,
}

/// A wait in seconds, and the form in which the header states it.
#[derive(Clone, Copy, Debug)]
pub enum RetryAfter {
    Seconds(u32),
    Date(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum BodyStyle {
    Json,
    Html,
    Text,
    Empty,
}

impl Refusal {
    pub fn new(status: u16, code: &str) -> Self {
        Self {
            status,
            code: code.into(),
            inner_code: None,
            message: "The request was refused.".into(),
            retry_after: None,
            headers: Vec::new(),
            style: BodyStyle::Json,
        }
    }

    /// A refusal with the code that usually goes with `status`.
    pub fn status(status: u16) -> Self {
        let code = match status {
            400 | 405 | 413 => "invalidRequest",
            401 => "unauthenticated",
            403 => "accessDenied",
            404 => "itemNotFound",
            409 => "nameAlreadyExists",
            410 => "resyncRequired",
            412 => "resourceModified",
            416 => "invalidRange",
            423 => return Self::new(status, "notAllowed").inner("resourceLocked"),
            429 | 509 => "activityLimitReached",
            501 => "notSupported",
            503 => "serviceNotAvailable",
            507 => "quotaLimitReached",
            _ => "generalException",
        };
        Self::new(status, code)
    }

    /// The 403 for an infected file: an HTML page with `X-Virus-Infected`.
    pub fn malware() -> Self {
        Self::new(403, "malwareDetected").header("x-virus-infected", "Simulated.Virus").html()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::status(400).message(message)
    }

    pub(crate) fn not_found(what: &str) -> Self {
        Self::status(404).message(format!("No such {what}."))
    }

    /// Sets the code of `innerError`.
    pub fn inner(self, code: &str) -> Self {
        Self { inner_code: Some(code.into()), ..self }
    }

    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub fn retry_after(self, wait: RetryAfter) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sends a web page instead of JSON.
    pub fn html(self) -> Self {
        Self { style: BodyStyle::Html, ..self }
    }

    /// Sends no body.
    pub fn empty(self) -> Self {
        Self { style: BodyStyle::Empty, ..self }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let refusal = match error {
            Error::NotFound(_) | Error::NotAFile(_) => Self::status(404),
            Error::NameTaken(_) => Self::status(409),
            Error::PathTooLong(_) => Self::status(400).inner("pathIsTooLong"),
            Error::InvalidName(_)
            | Error::NotAFolder(_)
            | Error::MoveIntoItself
            | Error::InvalidEvent(_) => Self::status(400),
            Error::RootIsFixed => Self::new(403, "notAllowed"),
            Error::DriveFull => Self::status(507),
            Error::Io(_) => Self::status(500),
        };
        refusal.message(error.to_string())
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Error::Io(error).into()
    }
}
