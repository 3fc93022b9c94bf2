//! A command's result, and the one place where it is printed.

use std::collections::BTreeMap;
use std::io;
use std::process::ExitCode;

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;
use svc_shared::{Error, ErrorKind, Result, Svc, TenantId};

use crate::terminal;
use crate::text::{Mark, Text};

/// A command's result in both forms, and its exit code.
#[derive(Default)]
pub struct Outcome {
    json: String,
    text: Text,
    exit_code: u8,
    /// Once set, the tenant and the store are not added.
    names_tenant: bool,
}

impl Outcome {
    /// Makes a result that exits with 0. Fails if the document cannot be written as JSON.
    pub fn new(document: &impl Serialize, text: Text) -> Result<Self> {
        let json =
            serde_json::to_string_pretty(document).map_err(cannot("write the result as JSON"))?;
        Ok(Self { json: json + "\n", text, exit_code: 0, names_tenant: false })
    }

    /// Makes the result of a command whose standard output must get nothing more.
    pub fn silent() -> Self {
        Self { names_tenant: true, ..Self::default() }
    }

    /// Sets the exit code.
    pub fn exiting_with(self, exit_code: u8) -> Self {
        Self { exit_code, ..self }
    }

    /// Adds the tenant and the store to the result, unless it names them already.
    pub async fn in_store_of(self, svc: &Svc) -> Result<Self> {
        if self.names_tenant {
            return Ok(self);
        }
        Ok(self.naming(svc.tenant_id()?, "store", &svc.store_address().await?))
    }

    /// Adds the tenant and the stack to the result of a queued job, whose store the stack chooses.
    pub fn on_stack_of(self, svc: &Svc) -> Result<Self> {
        Ok(self.naming(svc.tenant_id()?, "stack", svc.stack_name()?))
    }

    fn naming(mut self, tenant: &TenantId, kind: &str, place: &str) -> Self {
        self.text.prepend(format!("Tenant {tenant}, {kind} {place}"));
        self.add_field(kind, place);
        self.add_field("tenant_id", tenant.as_str());
        self.names_tenant = true;
        self
    }

    /// Adds a field to a JSON object that lacks it. The text is edited, since a `Value` would lose
    /// the order of the other fields.
    fn add_field(&mut self, name: &str, value: &str) {
        let fields = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&self.json);
        if fields.is_ok_and(|fields| !fields.is_empty() && !fields.contains_key(name)) {
            self.json.insert_str(1, &format!("\n  {}: {},", json!(name), json!(value)));
        }
    }
}

/// How results and errors are printed.
#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Writes a result to standard output.
    pub fn print(self, outcome: &Outcome) -> Result<()> {
        match self {
            Self::Text => terminal::print(&outcome.text.to_string()),
            Self::Json => terminal::print(&outcome.json),
        }
        .map_err(cannot("write to standard output"))
    }

    /// Prints the result or the error, and returns the exit code.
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
        let as_json =
            || -> io::Result<()> { terminal::print(&format!("{:#}\n", json!({ "error": error }))) };
        if matches!(self, Self::Text) || as_json().is_err() {
            terminal::note(Mark::Failure, error);
        }
    }
}

/// Returns a converter to an `Io` error, for failures of this machine rather than of a backup:
/// `.map_err(cannot("start"))`.
pub fn cannot<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Error {
    move |cause| Error::new(ErrorKind::Io, format!("Cannot {action}: {cause}."))
}
