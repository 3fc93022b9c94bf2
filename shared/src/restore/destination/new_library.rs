//! Making a library that the target site lacks, once a restore has something to put into it.

use serde::{Deserialize, Serialize};

use super::DriveTarget;
use crate::format::DriveInfo;
use crate::jobs::StepResult;
use crate::model::Owner;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::item_failure::{ItemFailure, outcome_of};
use crate::restore::live_folder::{FolderAccess, FolderOrFailure, LiveFolder};
use crate::restore::stats::Count;
use crate::source::FolderOrigin;
use crate::util::shell_word;

/// A library that the target lacked at admission.
#[derive(Serialize, Deserialize)]
pub struct NewLibrary {
    pub name: String,
    /// The name of the snapshot's library that goes into it.
    pub stored_name: String,
    /// The names of the target's libraries, for messages.
    pub others: String,
    /// The id of a library whose permissions a dry run takes for the new one's.
    pub like: String,
    /// Where the files go if the application turns out not to be allowed to make it.
    pub fallback: Option<DriveInfo>,
    /// Whether only an attempt can tell if the application is allowed to.
    pub is_in_doubt: bool,
}

impl NewLibrary {
    /// Makes the library unless an earlier attempt has, and returns its root. A dry run makes
    /// nothing.
    pub async fn root(
        &self,
        writer: &mut DriveWriter<'_>,
        site: &Owner,
    ) -> StepResult<FolderOrFailure> {
        if writer.step.job.is_read_only {
            return self.foresee(writer).await;
        }
        let why = match writer.step.target().ensure_library(site, &self.name).await {
            Ok(Some((library, origin))) => {
                let root = DriveTarget::named(&library).existing_root(writer).await?;
                writer.stats.note_new_library(&self.name);
                let is_new = origin == FolderOrigin::Made;
                return Ok(root.map(|root| LiveFolder { is_new, ..root }));
            }
            Ok(None) => self.why_not("A list there has that name"),
            Err(error) if !error.is_local() => return Err(error.into()),
            Err(error) if !error.is_forbidden() => {
                self.why_not(&format!("It could not be made ({error})"))
            }
            Err(_) => match &self.fallback {
                Some(only) => {
                    return DriveTarget::instead_of(&self.name, only).existing_root(writer).await;
                }
                None if self.is_in_doubt => self.why_not_allowed(),
                None => self.why_not("The site refuses a new one (HTTP 403), and may be read-only"),
            },
        };
        Ok(Err(ItemFailure::error(why)))
    }

    /// Returns why the library's files are not restored by an application that may not make it.
    pub fn why_not_allowed(&self) -> String {
        self.why_not("To make it, the app needs the permission Sites.Manage.All")
    }

    fn why_not(&self, cause: &str) -> String {
        let Self { name, others, .. } = self;
        let mapping = shell_word(&format!("{}=NAME", self.stored_name));
        format!(
            "the target site has no library called {name}; it has {others}. {cause}. `--library \
             {mapping}` restores into another"
        )
    }

    async fn foresee(&self, writer: &mut DriveWriter<'_>) -> StepResult<FolderOrFailure> {
        let root_id = match outcome_of(writer.step.target().root_id(&self.like).await)? {
            Ok(id) => id,
            Err(failure) => return Ok(Err(failure)),
        };
        writer.stats.note_new_library(&self.name);
        // A listing, which costs as much as a write, the new list, and the look-up of its drive.
        writer.stats.count(Count::ForeseenWrites, 2);
        writer.stats.count(Count::ForeseenLookups, 1);
        if self.is_in_doubt {
            let otherwise = match &self.fallback {
                Some(only) => format!("go into {} instead", only.name),
                None => "are not restored".to_owned(),
            };
            writer.stats.warnings.push(format!(
                "Making the library {} takes Sites.Manage.All, and a dry run cannot tell whether \
                 the app has that. If not, its files {otherwise}.",
                self.name
            ));
        }
        Ok(Ok(LiveFolder {
            is_new: true,
            access: FolderAccess::InheritedFrom(root_id),
            ..LiveFolder::existing(&self.like, "", format!("/{}", self.name))
        }))
    }
}
