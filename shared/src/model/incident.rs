//! Incidents: owners and sites whose files look attacked.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Owner, Workload};

/// A OneDrive, a site or a mailbox looks attacked. It stays open until a rollback or a person
/// closes it, and until then no prune removes its last clean snapshot. Mail has no rollback, so
/// only a person closes a mailbox's. It displays as a few sentences.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incident {
    /// `inc-…`.
    pub incident_id: String,
    /// Whose files.
    #[serde(flatten)]
    pub owner: Owner,
    /// The user's sign-in name or the site's URL, if a backup has recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The start of the first backup that found any of the evidence.
    pub since: Timestamp,
    /// The start of the backup that found enough evidence to open the incident.
    pub opened_at: Timestamp,
    /// What has happened to the files since the last clean snapshot.
    pub evidence: IncidentEvidence,
    /// The id of the last snapshot from before the attack, if one is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_clean_snapshot: Option<String>,
    /// When that was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_clean_at: Option<Timestamp>,
    /// The command that rolls the files back to it, or brings back the missing mail, quoted for a
    /// POSIX shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_command: Option<String>,
}

impl Incident {
    /// The address or URL, or failing that the id.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(self.owner.id())
    }

    /// The evidence as a phrase, which counts a mailbox's items or a drive's files.
    pub fn evidence_in_words(&self) -> String {
        let phrase = self.evidence.to_string();
        if self.is_about_mail() { phrase.replacen("files", "items", 1) } else { phrase }
    }

    fn is_about_mail(&self) -> bool {
        self.owner.workload() == Workload::Mail
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_about_mail() { "The mailbox looks" } else { "The files look" };
        write!(f, "{what} attacked since {:.0}: {}.", self.since, self.evidence_in_words())?;
        match &self.undo_command {
            Some(command) if self.is_about_mail() => write!(
                f,
                " To undo it: {command} (and then close it: svc incidents dismiss {})",
                self.incident_id
            ),
            Some(command) => write!(f, " To undo it: {command}"),
            None => f.write_str(" No snapshot from before that is left."),
        }
    }
}

/// The evidence of an attack. A file can count in more than one way. It displays as a phrase.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IncidentEvidence {
    /// How many files there were before.
    pub files_before: u64,
    /// Files that were replaced by bytes that no longer fit their type.
    pub files_scrambled: u64,
    /// Files that were deleted or emptied, less the new ones of the same type.
    pub files_deleted: u64,
    /// Files that were given one new extension, in several folders.
    pub files_renamed: u64,
    /// That extension, without its dot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_extension: Option<String>,
    /// The paths of a few of the files.
    pub examples: Vec<String>,
}

impl fmt::Display for IncidentEvidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let renamed = format!("renamed to .{}", self.new_extension.as_deref().unwrap_or_default());
        let counts = [
            (self.files_scrambled, "replaced by bytes that do not fit their type"),
            (self.files_renamed, &renamed),
            (self.files_deleted, "deleted"),
        ];
        write!(f, "of {} files", self.files_before)?;
        if counts.iter().all(|(files, _)| *files == 0) {
            return f.write_str(", those that were hit have been put back");
        }
        for (files, fate) in counts.into_iter().filter(|(files, _)| *files > 0) {
            write!(f, ", {files} {fate}")?;
        }
        Ok(())
    }
}
