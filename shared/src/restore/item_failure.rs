//! Why a file or folder is not restored, and which failed writes end the whole job instead.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};
use crate::format::MailTree;
use crate::jobs::{Halt, StepResult};
use crate::source::{SourceError, SourceResult};

/// Any request that changes a drive is refused without these.
pub const WRITE_GRANTS: &str = "Files.ReadWrite.All, and Sites.ReadWrite.All for sites,";

/// Why a mailbox can refuse an application that has the permissions.
pub const MAIL_SCOPE: &str =
    "an application access policy or a role's scope in Exchange leaves the mailbox out";

/// Why a file is not restored, or not intact.
#[derive(Clone, Serialize, Deserialize)]
pub struct ItemFailure {
    pub reason: String,
    /// Nothing failed, but the file cannot be restored as things stand.
    pub is_skip: bool,
    /// The application was not allowed to write.
    pub is_denied: bool,
}

impl ItemFailure {
    /// Makes a failure that is listed among the job's errors.
    pub fn error(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_skip: false, is_denied: false }
    }

    /// Makes a failure that is listed among what the job has skipped.
    pub fn skip(reason: impl ToString) -> Self {
        Self { is_skip: true, ..Self::error(reason) }
    }

    /// Returns the same reason, for what a folder holds. Only the request for the folder itself has
    /// been denied.
    pub fn inherited(self) -> Self {
        Self { is_denied: false, ..self }
    }

    fn denied(reason: impl ToString) -> Self {
        Self { is_denied: true, ..Self::error(reason) }
    }
}

/// Splits the failure of a write into what ends the step, and what only concerns its item.
pub fn outcome_of<T>(written: SourceResult<T>) -> StepResult<Result<T, ItemFailure>> {
    match written {
        Ok(value) => Ok(Ok(value)),
        Err(error) => Ok(Err(failure_of(error)?)),
    }
}

/// Makes a damaged object that is met while dealing with one item a failure of that item alone.
pub fn containing_damage<T>(
    outcome: StepResult<Result<T, ItemFailure>>,
) -> StepResult<Result<T, ItemFailure>> {
    match outcome {
        Err(Halt::Failed(damage)) if damage.is_unreadable() => Ok(Err(ItemFailure::error(damage))),
        outcome => outcome,
    }
}

/// Returns what a failed write means for its file. A full drive ends the job, since every other
/// file would fail too.
pub fn failure_of(error: SourceError) -> StepResult<ItemFailure> {
    match error.refusal() {
        _ if !error.is_local() => Err(error.into()),
        Some(refusal) if refusal.status == 507 => {
            let message = format!(
                "The target drive is full ({error}). Make room or restore elsewhere, then try \
                 again."
            );
            Err(Error::new(ErrorKind::Graph, message).into())
        }
        Some(refusal) if refusal.has_code("pathIsTooLong") => {
            Ok(ItemFailure::skip("its path would be too long; choose a shorter destination"))
        }
        Some(refusal) if refusal.is_name_taken() => {
            Ok(ItemFailure::error(format!("its name is taken ({error})")))
        }
        Some(refusal) if refusal.status == 423 => {
            Ok(ItemFailure::error(format!("it is locked or checked out ({error})")))
        }
        Some(refusal) if refusal.status == 403 && refusal.has_code("accessDenied") => {
            Ok(ItemFailure::denied(format!(
                "{error}; it is protected, or the app lacks {WRITE_GRANTS} as a permission"
            )))
        }
        _ => Ok(ItemFailure::error(error)),
    }
}

/// As [`failure_of`], for a request about one of a mailbox's trees.
pub fn mail_failure_of(error: SourceError, tree: MailTree) -> StepResult<ItemFailure> {
    if !error.is_local() {
        return Err(error.into());
    }
    if error.is_mailbox_full() {
        let message = format!(
            "The target mailbox is full ({error}). Make room or restore to another mailbox, then \
             try again."
        );
        return Err(Error::new(ErrorKind::Graph, message).into());
    }
    if !error.is_forbidden() {
        return Ok(ItemFailure::error(error));
    }
    let name = tree.name();
    Ok(ItemFailure::denied(format!(
        "{error}; the app lacks the permission {name}.ReadWrite, or {MAIL_SCOPE}"
    )))
}

/// Returns `None` if a request that an upload can do without has failed.
pub fn tolerating<T>(outcome: SourceResult<T>) -> StepResult<Option<T>> {
    match outcome {
        Err(error) if error.is_local() => {
            tracing::info!(%error, "a request to tidy up after an upload has failed");
            Ok(None)
        }
        outcome => Ok(Some(outcome?)),
    }
}
