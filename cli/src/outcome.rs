//! What a command came to, and the one place where that is printed.

use std::io;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use svc_shared::{Error, ErrorKind, Result};

use crate::terminal;
use crate::text::{Mark, Text};

/// A command's result in both forms, and its exit code.
#[derive(Default)]
pub struct Outcome {
    json: String,
    text: Text,
    exit_code: u8,
}

impl Outcome {
    pub fn new(document: &impl Serialize, text: Text) -> Result<Self> {
        let json = serde_json::to_string_pretty(document).map_err(cannot("write the result as JSON"))?;
        Ok(Self { json: json + "\n", text, exit_code: 0 })
    }

    pub fn exiting_with(self, exit_code: u8) -> Self {
        Self { exit_code, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn print(self, outcome: &Outcome) -> Result<()> {
        match self {
            Self::Text => terminal::print(&outcome.text.to_string()),
            Self::Json => terminal::print(&outcome.json),
        }
        .map_err(cannot("write to standard output"))
    }

    /// Prints the result or the error, and gives the exit code.
    pub fn finish(self, outcome: Result<Outcome>) -> ExitCode {
        match outcome.and_then(|outcome| self.print(&outcome).map(|()| outcome.exit_code)) {
            Ok(exit_code) => exit_code.into(),
            Err(error) => {
                self.print_error(&error);
                ExitCode::FAILURE
            }
        }
    }

    fn print_error(self, error: &Error) {
        let as_json = || -> io::Result<()> { terminal::print(&format!("{:#}\n", json!({ "error": error }))) };
        if matches!(self, Self::Text) || as_json().is_err() {
            terminal::note(Mark::Failure, error);
        }
    }
}

/// For failures of this machine rather than of a backup: `.map_err(cannot("start"))`.
pub fn cannot<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Error {
    move |cause| Error::new(ErrorKind::Io, format!("Cannot {action}: {cause}."))
}
