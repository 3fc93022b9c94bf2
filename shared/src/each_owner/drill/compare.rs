//! Reads back what a drill has restored for one owner, and compares it with what is stored.

use std::collections::HashMap;

use super::folder::mail_folder;
use crate::crypto::Hasher;
use crate::error::Error;
use crate::format::{Content, MailTree, Record};
use crate::jobs::{Step, StepResult};
use crate::model::{DrillCounts, OwnerResult, RestoreOptions, Workload, allowed_name};
use crate::repository::{DriveSelection, Paths};
use crate::restore::{is_rewritten, may_be_upload_of, read_mail_item};
use crate::source::{DownloadRequest, ItemError, LiveMailFolder, SourceResult, Stamp};

/// A message is held as its blob, as its parts, and as the copy that is read back.
const COPIES_IN_MEMORY: u64 = 4;

/// How an item has come back.
enum Finding {
    Identical,
    Rewritten,
    /// With a clause that says how.
    Wrong(String),
}

impl Finding {
    fn missing() -> Self {
        Self::Wrong("it is not there".to_owned())
    }
}

/// Counts each item of the restore into the row. After a wait it goes on from those counts.
pub async fn compare(
    step: &Step<'_>,
    restore: &RestoreOptions,
    row: &mut OwnerResult<DrillCounts>,
) -> StepResult<()> {
    let repository = &step.repository;
    let selections = repository.manifest(&restore.snapshot_id).await?.selections();
    let user_id = restore.target.as_deref().unwrap_or_default();
    let mut copies = Copies { step, user_id, drive_id: String::new(), folder_ids: HashMap::new() };
    let counts = &mut row.counts;
    let done = counts.items_identical + counts.items_rewritten + counts.items_wrong;
    for id in restore.file_filter.iter().chain(&restore.search.ids).skip(done as usize) {
        let (selection, record, content) = stored_item(step, &selections, id).await?;
        let folders = folders_above(step, restore, selection, &record).await?;
        let finding = match repository.owner().workload() {
            Workload::Mail => copies.message(&folders, &record, &content).await,
            _ => copies.file(&folders, &record, &content).await,
        };
        let finding = match finding {
            Ok(finding) => finding,
            Err(ItemError::Changed) => Finding::Wrong("it changed while it was read".to_owned()),
            Err(ItemError::Failed(error)) => Finding::Wrong(format!("it cannot be read: {error}")),
            Err(ItemError::Halted(halt)) => return Err(halt),
        };
        match finding {
            Finding::Identical => counts.items_identical += 1,
            Finding::Rewritten => counts.items_rewritten += 1,
            Finding::Wrong(how) => {
                let place = Paths::new(repository, &selection.tree).of(&record).await?;
                let path = selection.path(&place.path);
                row.problem.get_or_insert(format!("{path} did not come back as stored: {how}"));
                counts.items_wrong += 1;
            }
        }
        step.yield_if_late()?;
    }
    Ok(())
}

async fn stored_item<'a>(
    step: &Step<'_>,
    selections: &'a [DriveSelection],
    id: &str,
) -> Result<(&'a DriveSelection, Record, Content), Error> {
    for selection in selections {
        if let Some(record) = step.repository.tree(selection.tree.root_page).get(id).await?
            && let Some(content) = record.content.clone()
        {
            return Ok((selection, record, content));
        }
    }
    Err(Error::corrupt("An item of the sample is no longer in its snapshot."))
}

/// Returns the names of the folders that lead to an item's copy, from the top.
async fn folders_above(
    step: &Step<'_>,
    restore: &RestoreOptions,
    selection: &DriveSelection,
    record: &Record,
) -> Result<Vec<String>, Error> {
    let destination = restore.destination.as_deref().unwrap_or_default();
    let mut names = Vec::from_iter(destination.split('/').skip(1).map(str::to_owned));
    let drive = &selection.tree.drive;
    if !drive.is_primary {
        names.push(allowed_name(&drive.name));
    }
    let ancestors = step.repository.tree(selection.tree.root_page).ancestors(record).await?;
    names.extend(ancestors.into_iter().rev().map(|folder| folder.name));
    Ok(names)
}

/// Finds and reads the copies in the test account.
struct Copies<'a> {
    step: &'a Step<'a>,
    user_id: &'a str,
    /// Empty until it is needed.
    drive_id: String,
    /// By the names that lead to each.
    folder_ids: HashMap<Vec<String>, String>,
}

impl Copies<'_> {
    async fn file(
        &mut self,
        folders: &[String],
        record: &Record,
        content: &Content,
    ) -> Result<Finding, ItemError> {
        let target = self.step.target();
        if self.drive_id.is_empty() {
            let drive_id = target.primary_drive(self.user_id).await?.id;
            self.folder_ids.insert(Vec::new(), target.root_id(&drive_id).await?);
            self.drive_id = drive_id;
        }
        let Some(parent) = self.folder(folders).await? else { return Ok(Finding::missing()) };
        let Some(copy) = target.child(&self.drive_id, &parent, &record.name).await? else {
            return Ok(Finding::missing());
        };
        let listed_size = copy.size.unwrap_or(content.size);
        let (drive, item) = (self.drive_id.clone(), copy.id.clone());
        let request = DownloadRequest { drive, item, version: None, listed_size, url: None };
        let mut download = target.download(request, None, self.step.limits.stall_budget);
        download.open().await?;
        let mut hasher = Hasher::default();
        while let Some(piece) = download.next().await? {
            hasher.update(&piece);
        }
        Ok(if hasher.checksum() == content.checksum {
            Finding::Identical
        } else if is_rewritten(&record.name) && may_be_upload_of(&copy, &record.name, content.size)
        {
            Finding::Rewritten
        } else {
            Finding::Wrong("its content differs".to_owned())
        })
    }

    async fn message(
        &mut self,
        folders: &[String],
        record: &Record,
        content: &Content,
    ) -> Result<Finding, ItemError> {
        let (step, repository) = (self.step, &self.step.repository);
        let target = step.mail_target(self.user_id);
        let Some(id) = self.folder(folders).await? else { return Ok(Finding::missing()) };
        let (folder, stamp) = (
            LiveMailFolder { tree: MailTree::Messages, id },
            Stamp::of(repository.owner().id(), record),
        );
        let (Some(copy), Some(message)) =
            (target.find_copy(&folder, &stamp).await?, record.message())
        else {
            return Ok(Finding::missing());
        };
        let _memory = step.reserve_memory(content.size.saturating_mul(COPIES_IN_MEMORY)).await?;
        let blob = read_mail_item(repository, content.checksum, content.size).await?;
        let format = content.mail.as_ref().map(|it| it.payload_format).unwrap_or_default();
        let difference = target.difference(&copy, message, format, blob).await?;
        Ok(difference.map_or(Finding::Identical, Finding::Wrong))
    }

    /// Returns the id of the folder that these names lead to, if there is one.
    async fn folder(&mut self, names: &[String]) -> SourceResult<Option<String>> {
        let mut parent = self.folder_ids.get(&names[..0]).cloned();
        for (depth, name) in (1..).zip(names) {
            let found = match self.folder_ids.get(&names[..depth]) {
                Some(id) => Some(id.clone()),
                None => self.child_folder(parent.as_deref(), name).await?,
            };
            let Some(id) = found else { return Ok(None) };
            self.folder_ids.insert(names[..depth].to_vec(), id.clone());
            parent = Some(id);
        }
        Ok(parent)
    }

    async fn child_folder(&self, parent: Option<&str>, name: &str) -> SourceResult<Option<String>> {
        if self.step.repository.owner().workload() == Workload::Mail {
            let target = self.step.mail_target(self.user_id);
            return target.find_child_folder(&mail_folder(parent, name)).await;
        }
        let target = self.step.target();
        let child = target.child(&self.drive_id, parent.unwrap_or_default(), name).await?;
        Ok(child.map(|it| it.id))
    }
}
