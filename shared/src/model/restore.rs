//! The options and the result of a restore.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::item_name::{LENGTH_RULE, NAME_RULE, is_allowed_name, is_short_enough};
use super::{
    GraphCost, JobUsage, MailSearch, Owner, PoolCost, RestoredSharing, SharingMode, StoredOwner,
    TenantId, Workload,
};
use crate::error::{Error, Result, TARGET};
use crate::util::is_default;

/// Exchange's limit on the name of a folder.
const MAX_MAIL_FOLDER_CHARS: usize = 255;

/// SharePoint's limit on the name of a library.
const MAX_LIBRARY_CHARS: usize = 255;

/// What to restore, and where to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    #[serde(alias = "snapshot", alias = "at")]
    pub snapshot_id: String,
    /// The user, site or mailbox that receives the files, if not the one they came from.
    #[serde(
        default,
        alias = "target_owner",
        alias = "target_site",
        skip_serializing_if = "Option::is_none"
    )]
    pub target: Option<String>,
    /// Of a site: whether `target` is a user, whose OneDrive receives the files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) into_onedrive: bool,
    /// The tenant that `target` is in, if not the one that was backed up, which is then sent no
    /// request. A job in this process finds it in
    /// [`Settings::target_tenants`](crate::Settings::target_tenants), and a queued one among the
    /// stack's registered tenants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_tenant: Option<TenantId>,
    /// For a library of the snapshot, the name of the target site's library that it goes into. That
    /// is made if need be. A library that is not listed goes into the one of its own name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<String, String>,
    /// The folder to restore into, made if need be. The default is a new `/Restore-<time>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// Restores to the original paths instead of into a folder. Of mail, only what is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
    /// Restores only these files and folders, each named by its path or id. Every one has to match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_filter: Vec<String>,
    /// Restores only these items of a mailbox. The default is all but Recoverable Items.
    #[serde(default, skip_serializing_if = "is_default")]
    pub search: MailSearch,
    /// Another name for the file, where exactly one is restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What to do when a file of the same name and other content is already there.
    #[serde(default, alias = "conflict")]
    pub conflict_behavior: Conflict,
    /// Who can read what comes back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sharing: SharingMode,
    /// Changes nothing, and reports what would be done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
}

impl RestoreOptions {
    /// Restores a whole snapshot into a new folder of its own owner or site.
    pub fn new(snapshot_id: impl Into<String>) -> Self {
        Self {
            snapshot_id: snapshot_id.into(),
            target: None,
            into_onedrive: false,
            target_tenant: None,
            libraries: BTreeMap::new(),
            destination: None,
            in_place: false,
            file_filter: Vec::new(),
            search: MailSearch::default(),
            name: None,
            conflict_behavior: Conflict::Rename,
            sharing: SharingMode::Safe,
            dry_run: false,
        }
    }

    pub(super) fn validate(&self, workload: Workload) -> Result<()> {
        if self.in_place && self.destination.is_some() {
            return Err(Error::invalid(
                "A restore in place has no destination. Leave out one of the two.",
            ));
        }
        // An unset variable in a script must not stand for the live files.
        if self.destination.as_deref().is_some_and(|path| path.trim().is_empty()) {
            return Err(Error::invalid(
                "The destination is empty. Name a folder, or ask for a restore in place.",
            ));
        }
        self.validate_libraries(workload)?;
        if self.target_tenant.is_some() {
            self.validate_for_another_tenant(workload)?;
        }
        if workload == Workload::Mail {
            self.validate_for_mail()
        } else {
            self.validate_for_files()
        }
    }

    /// Fills what was asked for into the placeholders of an error, on the way back to the caller.
    pub(crate) fn explain(&self, mut error: Error) -> Error {
        if let Some(target) = &self.target {
            error = error.filling(TARGET, target);
        }
        for (number, old) in (1..).zip(self.libraries.keys()) {
            error = error.filling(&mapped_library(number), &format!("\"{old}\""));
        }
        error
    }

    fn validate_for_another_tenant(&self, workload: Workload) -> Result<()> {
        if self.target.as_deref().is_none_or(|target| target.trim().is_empty()) {
            return Err(Error::invalid(format!(
                "A restore into another tenant needs a target there, since the same name may be \
                 someone else's. Name it with --target-{}.",
                if workload == Workload::Site { "site" } else { "owner" }
            )));
        }
        if self.sharing == SharingMode::Restore {
            return Err(Error::invalid(
                "Sharing cannot be restored into another tenant, where the snapshot's people and \
                 groups do not exist. Leave out `--sharing restore`, and share what comes back in \
                 Microsoft 365.",
            ));
        }
        Ok(())
    }

    fn validate_libraries(&self, workload: Workload) -> Result<()> {
        if workload != Workload::Site && !self.libraries.is_empty() {
            return Err(Error::invalid("Only a site has libraries to map. Leave out libraries."));
        }
        let is_unusable = |name: &String| {
            name.trim().is_empty()
                || name.chars().count() > MAX_LIBRARY_CHARS
                || name.contains(char::is_control)
        };
        if self.libraries.iter().any(|(old, new)| is_unusable(old) || is_unusable(new)) {
            return Err(Error::invalid(format!(
                "A library is mapped from one name to another, as in Plans=Archive. Each has 1 to \
                 {MAX_LIBRARY_CHARS} characters, and no control character."
            )));
        }
        Ok(())
    }

    /// Returns the names on the destination's path, from the top down.
    fn destination_names(&self) -> impl Iterator<Item = &str> + Clone {
        let names = self.destination.iter().flat_map(|path| path.split(['/', '\\']));
        names.map(str::trim).filter(|name| !name.is_empty())
    }

    fn validate_for_mail(&self) -> Result<()> {
        let for_files = [
            (!self.file_filter.is_empty(), "file_filter", "Pick mail with a search."),
            (self.name.is_some(), "name", "A message keeps its subject."),
            (
                self.conflict_behavior != Conflict::default(),
                "conflict_behavior",
                "A restore of mail overwrites nothing.",
            ),
            (!is_default(&self.sharing), "sharing", "Mail has no sharing of its own."),
        ];
        if let Some((_, option, why)) = for_files.into_iter().find(|(is_given, ..)| *is_given) {
            return Err(Error::invalid(format!(
                "A restore of mail has no {option}, so leave that out. {why}"
            )));
        }
        let is_unusable = |name: &str| {
            name.chars().count() > MAX_MAIL_FOLDER_CHARS || name.contains(char::is_control)
        };
        if self.destination_names().any(is_unusable) {
            return Err(Error::invalid(format!(
                "The destination cannot be made: a mail folder's name has up to \
                 {MAX_MAIL_FOLDER_CHARS} characters, and no control character."
            )));
        }
        Ok(())
    }

    fn validate_for_files(&self) -> Result<()> {
        if !is_default(&self.search) {
            return Err(Error::invalid(
                "Only a restore of mail has a search, a folder or Recoverable Items. Pick files \
                 and folders with file_filter.",
            ));
        }
        let mut folders = self.destination_names();
        // A file in the destination has a name of one character at the least.
        if !is_short_enough(folders.clone().chain([self.name.as_deref().unwrap_or("a")])) {
            let what = if self.name.is_some() {
                "The destination or the new name"
            } else {
                "The destination"
            };
            return Err(Error::invalid(format!(
                "{what} is too long: {LENGTH_RULE}. Choose a shorter one."
            )));
        }
        if !folders.all(is_allowed_name) {
            return Err(Error::invalid(format!("The destination cannot be made: {NAME_RULE}.")));
        }
        if self.name.as_deref().is_some_and(|name| !is_allowed_name(name)) {
            return Err(Error::invalid(format!(
                "The file cannot be given that name: {NAME_RULE}."
            )));
        }
        Ok(())
    }
}

impl Error {
    /// An error reaches the ledger and the logs, so this one tells the filter by its number.
    pub(crate) fn unmatched_filter(number: usize, filters: &[String], snapshot_id: &str) -> Self {
        Self::not_found(format!(
            "{} in snapshot {snapshot_id}. `ls` shows what a snapshot holds, and `find` \
             searches them all.",
            no_match(number, filters)
        ))
    }

    /// The error for an entry of [`RestoreOptions::libraries`] that fits no library.
    pub(crate) fn unmatched_library(number: usize, snapshot_id: &str) -> Self {
        Self::not_found(format!(
            "Snapshot {snapshot_id} has no library {}. `svc site ls` shows those that it has.",
            mapped_library(number)
        ))
    }

    /// The error for an entry that means the same library as an earlier one.
    pub(crate) fn library_mapped_twice(number: usize) -> Self {
        Self::invalid(format!("The library {} is mapped twice. Keep one.", mapped_library(number)))
    }

    /// Quotes the filter that matched nothing, on the way back to the caller who gave it.
    pub(crate) fn naming_filter(self, filters: &[String]) -> Self {
        (1..).zip(filters).fold(self, |error, (number, filter)| {
            error.filling(&no_match(number, filters), &format!("\"{filter}\" matches nothing"))
        })
    }
}

/// Stands for a library's name, which must not reach the ledger or a log.
fn mapped_library(number: usize) -> String {
    format!("<library {number}>")
}

fn no_match(number: usize, filters: &[String]) -> String {
    let which = if filters.len() == 1 {
        "The path or id".to_owned()
    } else {
        format!("Path or id {number}")
    };
    format!("{which} matches nothing")
}

/// What a restore does when a file's name is taken by one with other content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Conflict {
    /// Keep both, with a number after the restored file's name.
    #[default]
    Rename,
    /// Overwrite the file that is there.
    Replace,
    /// Leave the file that is there, and report an error.
    Fail,
}

/// A file or folder, and what is wrong with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileProblem {
    /// Its id in the drive that it came from.
    pub file_id: String,
    /// Its path in the snapshot.
    pub path: String,
    /// What is wrong.
    pub reason: String,
}

/// One change to a live drive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DriveChange {
    /// What is done.
    pub action: DriveAction,
    /// Where the file or folder is afterwards.
    pub path: String,
    /// Where it was, if it is moved, or the path that was taken, if it gets a number after its
    /// name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_path: Option<String>,
    /// The size of an upload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

/// The things that svc does to a live drive. Deleting is not among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DriveAction {
    /// Makes a folder.
    CreateFolder,
    /// Uploads a new file.
    Upload,
    /// Uploads over a file, whose content stays in its version history.
    Overwrite,
    /// Undoes a rename or a move.
    MoveBack,
    /// Moves something that the snapshot does not have into the `Rollback-` folder.
    SetAside,
}

/// Whose backups a restore reads, and whom it writes to.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RestoreParties {
    /// The owner of the backups.
    pub source: StoredOwner,
    /// `None` if the options name no target. One in another tenant has no snapshots here.
    pub target: Option<StoredOwner>,
}

/// What a restore did or, in a dry run, would do. Messages, events and contacts count as files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RestoreResult {
    /// Whose snapshot.
    #[serde(flatten)]
    pub owner: Owner,
    /// Whether this is only a plan.
    pub dry_run: bool,
    /// The snapshot that was restored.
    pub snapshot_id: String,
    /// The id of the user or site that received the files.
    pub target_id: String,
    /// Their tenant, if it is not the one that was backed up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_tenant_id: Option<TenantId>,
    /// The folder that they are in.
    pub destination: String,
    /// Files that were uploaded.
    pub files_restored: u64,
    /// Their size.
    pub bytes_restored: u64,
    /// Files that were there already with the snapshot's content, and were left alone.
    #[serde(default)]
    pub files_unchanged: u64,
    /// How many of the uploaded files have a number after their name, because that was taken.
    pub files_renamed: u64,
    /// How many of the restored messages have their stored `.eml` attached, because Exchange cannot
    /// be given them as they were.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages_with_original: u64,
    /// Folders that were made, the destination included.
    pub folders_created: u64,
    /// The names of the libraries that the target site lacked, and that were made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libraries_created: Vec<String>,
    /// In a dry run, the whole plan. Otherwise only the files that were renamed.
    pub changes: Vec<DriveChange>,
    /// Files that could not be restored.
    pub errors: Vec<FileProblem>,
    /// Files that were left out: their content was never stored, or their path is too long. Also
    /// libraries that no backup had been able to read.
    pub skipped: Vec<FileProblem>,
    /// How many files are in, or did not fit in, `errors` and `skipped`. A library counts as one.
    pub files_not_restored: u64,
    /// Files whose stored copy is older than the snapshot, whether or not they fit in `warnings`.
    pub files_stale: u64,
    /// Files whose content was never stored.
    pub files_never_stored: u64,
    /// Notes, such as files whose stored copy is older than the snapshot.
    pub warnings: Vec<String>,
    /// What is closed, and which grants differ from the snapshot's.
    #[serde(default)]
    pub sharing: RestoredSharing,
    /// What the restore cost in Graph requests.
    pub graph_cost: GraphCost,
    /// Only in a dry run: what the real one would cost, without retries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_cost: Option<PoolCost>,
    /// What the job used of Graph and AWS.
    pub usage: JobUsage,
}

impl RestoreResult {
    /// Whether every file and folder that was asked for is back.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty() && self.skipped.is_empty()
    }
}
