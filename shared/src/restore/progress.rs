//! How far the upload of one file has got. This is checkpointed, so an upload can go on from any of
//! these states.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::check_in::PendingCheckIn;
use super::holder::{NameHolder, NameSearch};
use super::item_failure::ItemFailure;
use super::live_folder::LiveFolder;
use super::recognition::misplacement;
use super::stats::UploadedItem;
use super::upload_task::UploadTask;
use crate::error::Error;
use crate::jobs::Halt;
use crate::repository::ReadPosition;
use crate::source::{SourceError, SourceItem};

/// The checkpoint of one file's upload.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RestoreProgress {
    pub search: NameSearch,
    /// Whether the name has been looked at, and can be uploaded to.
    pub has_looked: bool,
    /// What has been learnt from the attempts so far.
    pub findings: UploadFindings,
    /// A failed attempt that has not been dealt with yet, and how many have been.
    pub last_failure: Option<FailedAttempt>,
    pub failed_attempts: u32,

    pub sessions: u32,
    /// The URL of the open upload session.
    pub session: Option<String>,
    pub session_opened_at: Option<Timestamp>,
    pub position: ReadPosition,
    /// Whether the whole blob has proved sound, before it is streamed in one request.
    pub is_verified: bool,

    /// What has to be undone or removed if the upload ends here.
    pub leftovers: Leftovers,
    /// How many temporary names have proved unusable.
    pub temporary_names: u32,
    /// The id of the finished upload, while it still has its temporary name.
    pub staged: Option<String>,

    /// Whether the content has been found there, so that nothing is uploaded.
    pub is_unchanged: bool,
    /// The item that the file has become.
    pub item: Option<UploadedItem>,
    pub lacks_times: bool,
    pub check_in: Option<PendingCheckIn>,
    pub failure: Option<ItemFailure>,
    pub warnings: Vec<String>,
}

/// What decides how the next attempt is made.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UploadFindings {
    /// A file with other content has the name.
    pub is_name_taken: bool,
    /// An unfinished upload blocks the name.
    pub is_name_held: bool,
    /// An attempt may have given the file this name unseen.
    pub is_in_doubt: bool,
    /// The name was taken, nothing was found there, and that has been waited out.
    pub has_waited_for_holder: bool,
    /// Microsoft 365 does not let the file that has the name be overwritten.
    pub is_overwrite_refused: bool,
    pub is_temporary_name_too_long: bool,
    /// Upload sessions keep ending, or their replies keep being lost.
    pub are_sessions_failing: bool,
    /// The application may not use an upload session for this file.
    pub is_session_denied: bool,
    pub has_tried_check_out: bool,
}

/// What an upload has put into a drive, or changed there, for the time being.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Leftovers {
    /// Where they are. A job that has ended has no other record of that at hand.
    pub folder: Option<LiveFolder>,
    /// Where the temporary name is instead, for a file that has to be closed.
    pub staging: Option<LiveFolder>,
    /// The name that the open session uploads to.
    pub session_name: Option<String>,
    pub temporary: Option<TemporaryName>,
    pub moved: Option<MovedFile>,
    /// The names of upload sessions that may be open, and that cannot be cancelled.
    pub abandoned: Vec<String>,
    /// The id of a live file that has been checked out so that it can be overwritten.
    pub checked_out: Option<String>,
}

impl Leftovers {
    /// Returns the folder that the file's temporary name is in.
    pub fn temporary_folder(&self) -> Option<&LiveFolder> {
        self.staging.as_ref().or(self.folder.as_ref())
    }
}

/// The name that the content is uploaded to, before the file is renamed.
#[derive(Clone, Serialize, Deserialize)]
pub struct TemporaryName {
    pub name: String,
    /// Whether it only serves to try a session, before one is opened on the name of a live file.
    pub is_trial: bool,
}

/// A live file that may have been moved off its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct MovedFile {
    pub id: String,
    pub name: String,
    /// Its new path.
    pub path: String,
}

impl RestoreProgress {
    /// Whether there is nothing left to upload.
    pub fn is_settled(&self) -> bool {
        self.item.is_some() || self.is_unchanged || self.failure.is_some()
    }

    /// Whether the content is on its way to a temporary name.
    pub fn is_staging(&self) -> bool {
        self.leftovers.temporary.is_some() && self.staged.is_none()
    }

    /// Whether the next attempt goes over a live file.
    pub fn is_overwriting(&self, file: &UploadTask) -> bool {
        file.may_overwrite(self.search.number)
            && (self.findings.is_name_taken || file.is_taken == Some(true))
            && !self.findings.is_overwrite_refused
    }

    /// Takes note of what holds the file's name. Returns whether that leaves nothing to upload.
    pub fn accept(&mut self, holder: &NameHolder, file: &UploadTask) -> bool {
        match holder {
            NameHolder::Nobody | NameHolder::Folder => {}
            NameHolder::OtherFile => self.findings.is_name_taken = true,
            NameHolder::Untouched => self.is_unchanged = true,
            NameHolder::SameContent(item) => {
                self.is_unchanged = true;
                self.check_in = Some(PendingCheckIn::of(item));
            }
            NameHolder::EarlierUpload(item) => self.record_arrival(item, file, false),
            NameHolder::LostUpload(item) => {
                self.record_arrival(item, file, !file.has_its_times(item))
            }
            // If the guess is wrong, the file is someone else's, and must not get our times.
            NameHolder::PresumedUpload(item) => {
                let why =
                    "the answer was lost, and the new file of that name cannot be compared with it";
                self.warnings.push(format!(
                    "{} is taken to have arrived, and may lack its times: {why}.",
                    file.path
                ));
                self.record_arrival(item, file, false);
            }
        }
        self.is_settled()
    }

    /// Takes note of the item that the file has become.
    pub fn record_arrival(&mut self, item: &SourceItem, file: &UploadTask, lacks_times: bool) {
        let name = file.numbered_name(self.search.number);
        self.failure =
            misplacement(item, &file.folder.placement(&name, false)).map(ItemFailure::error);
        self.item = Some(UploadedItem::of(item));
        self.lacks_times = lacks_times;
        self.check_in = Some(PendingCheckIn::of(item));
    }
}

/// A failed attempt that another may get past. Dealing with it takes requests, which may have to
/// wait.
#[derive(Clone, Serialize, Deserialize)]
pub struct FailedAttempt {
    pub cause: AttemptCause,
    pub reason: String,
    /// Whether an attempt may have made the file unseen.
    pub is_in_doubt: bool,
}

/// Why an attempt has failed, which decides how the next one is made.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptCause {
    NameTaken,
    /// The upload session is gone, or the file that it made under a temporary name.
    UploadGone,
    /// An upload in one request has run out of attempts, any of which may have made the file.
    Unanswered,
    SessionDenied,
    SessionNotOpened,
    OverwriteRefused,
    /// A 404 for a name that was taken to be free, and that may be overwritten.
    NotFound,
    Locked,
    TemporaryNameTooLong,
}

impl FailedAttempt {
    /// Classifies an error. Returns `None` if it is the end of the file's upload.
    pub fn of(
        error: &SourceError,
        file: &UploadTask,
        progress: &RestoreProgress,
        may_be_a_repeat: bool,
    ) -> Option<Self> {
        let is_unanswered =
            matches!(error, SourceError::Broken(_)) || matches!(error.status(), Some(500..=504));
        if is_unanswered && progress.session.is_none() && !progress.is_staging() {
            let reason = error.to_string();
            return Some(Self { cause: AttemptCause::Unanswered, reason, is_in_doubt: true });
        }
        let Some(refusal) = error.refusal() else {
            // A host that refuses a session's first chunk before it has read it may just close the
            // connection.
            let is_gone = progress.session.is_some() && progress.position.offset == 0;
            return is_gone.then(|| Self {
                cause: AttemptCause::UploadGone,
                reason: error.to_string(),
                is_in_doubt: true,
            });
        };
        let is_over_live_file =
            file.may_overwrite(progress.search.number) && !progress.findings.is_overwrite_refused;
        // An invocation that has crashed may have checked the file out, and in again.
        let may_need_check_out = !progress.findings.has_tried_check_out
            || (may_be_a_repeat && progress.leftovers.checked_out.is_some());
        let cause = match refusal.status {
            _ if refusal.is_name_taken() => AttemptCause::NameTaken,
            401 | 404 if progress.session.is_some() => AttemptCause::UploadGone,
            // A first chunk has few attempts, and nothing is lost by another session.
            500..=504 if progress.session.is_some() && progress.position.offset == 0 => {
                AttemptCause::UploadGone
            }
            // An invocation that has crashed may have renamed it, and checked it in.
            404 | 423 if progress.staged.is_some() => AttemptCause::UploadGone,
            404 if progress.is_overwriting(file) => AttemptCause::OverwriteRefused,
            404 if is_over_live_file && !progress.is_staging() => AttemptCause::NotFound,
            423 if is_over_live_file && may_need_check_out => AttemptCause::Locked,
            _ if refusal.has_code("pathIsTooLong") && progress.is_staging() => {
                AttemptCause::TemporaryNameTooLong
            }
            _ => return None,
        };
        let is_in_doubt =
            may_be_a_repeat || cause == AttemptCause::UploadGone || refusal.after_retry;
        Some(Self { cause, reason: error.to_string(), is_in_doubt })
    }
}

/// Why a part of an upload has stopped. `?` sorts every other error into the right variant.
pub enum UploadError {
    /// A request has failed. The error is always a local one.
    Failed(SourceError),
    /// No upload session can be opened, or SharePoint does not let the application use it.
    NoSession(SourceError),
    /// The file cannot be restored.
    Item(ItemFailure),
    Halted(Halt),
}

impl From<SourceError> for UploadError {
    fn from(error: SourceError) -> Self {
        if error.is_local() { Self::Failed(error) } else { Self::Halted(error.into()) }
    }
}

impl From<ItemFailure> for UploadError {
    fn from(failure: ItemFailure) -> Self {
        Self::Item(failure)
    }
}

impl From<Halt> for UploadError {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<Error> for UploadError {
    fn from(error: Error) -> Self {
        Self::Halted(error.into())
    }
}
