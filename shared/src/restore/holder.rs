//! Finding out what has a file's name in the live drive: the same content, an upload of ours, or
//! something else.

use serde::{Deserialize, Serialize};

use super::item_failure::{ItemFailure, failure_of};
use super::recognition::{
    has_other_candidate, has_same_content, is_new_and_alike, is_rewritten, is_written_since,
    may_be_upload_of,
};
use super::upload_task::UploadTask;
use crate::crypto::Hasher;
use crate::error::Result;
use crate::jobs::{Step, StepResult};
use crate::model::Conflict;
use crate::source::{ContentRevision, DownloadRequest, ItemError, SourceItem};

/// The highest number that is put after a name that is taken.
pub const MAX_NAMES: u32 = 1000;
/// Reading a live file stops for the deadline only after so many bytes, since going on costs a
/// request.
const PIECE: u64 = 4 << 20;

/// What has the name that a file is to get.
pub enum NameHolder {
    Nobody,
    /// The very file that the snapshot saw.
    Untouched,
    /// Another file that has the content already, and that this job has not written.
    SameContent(Box<SourceItem>),
    /// The file that the job uploaded before it was interrupted.
    EarlierUpload(Box<SourceItem>),
    /// An upload of this job's whose reply was lost, or was not recorded.
    LostUpload(Box<SourceItem>),
    /// The same, although nothing proves it: SharePoint has rewritten the file.
    PresumedUpload(Box<SourceItem>),
    OtherFile,
    Folder,
}

/// How far the search for a file's name has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NameSearch {
    /// The number after the name, where the name itself is taken.
    pub number: u32,
    /// The id of the file that was last found under the name.
    pub holder_id: Option<String>,
    reading: Option<LiveReading>,
}

/// A live file that is being hashed.
#[derive(Clone, Serialize, Deserialize)]
struct LiveReading {
    item_id: String,
    revision: ContentRevision,
    offset: u64,
    hasher: Hasher,
}

#[derive(PartialEq)]
enum Likeness {
    Same,
    Different,
    Unknown,
}

impl NameSearch {
    /// Returns the id of the file that has the name, as the search or else the planner has seen it.
    pub fn holder<'a>(&'a self, file: &'a UploadTask) -> Option<&'a str> {
        self.holder_id.as_deref().or(file.holder_id.as_deref())
    }

    /// Goes on to the first name that the conflict mode can use, and returns its holder. With
    /// `is_in_doubt`, an earlier attempt may have uploaded the file.
    pub async fn find(
        &mut self,
        step: &Step<'_>,
        file: &UploadTask,
        is_in_doubt: bool,
    ) -> StepResult<Result<NameHolder, ItemFailure>> {
        loop {
            match (self.examine(step, file, is_in_doubt).await?, file.conflict) {
                (Ok(NameHolder::OtherFile), _) if file.may_overwrite(self.number) => {
                    return Ok(Ok(NameHolder::OtherFile));
                }
                // A file cannot become a version of a folder, so then overwriting goes on to a
                // number too.
                (
                    Ok(NameHolder::OtherFile | NameHolder::Folder),
                    Conflict::Rename | Conflict::Replace,
                ) if self.number < MAX_NAMES => {
                    self.number += 1;
                }
                (Ok(NameHolder::Folder), _) => {
                    return Ok(Err(ItemFailure::error("a folder has its name")));
                }
                (Ok(NameHolder::OtherFile), _) => {
                    return Ok(Err(ItemFailure::error("its name is taken")));
                }
                (found, _) => return Ok(found),
            }
        }
    }

    /// Returns what holds the name that the search has come to.
    pub async fn examine(
        &mut self,
        step: &Step<'_>,
        file: &UploadTask,
        is_in_doubt: bool,
    ) -> StepResult<Result<NameHolder, ItemFailure>> {
        let is_in_doubt = is_in_doubt || file.first_run_at.is_some();
        match step
            .target()
            .child(&file.folder.drive_id, &file.folder.id, &file.numbered_name(self.number))
            .await
        {
            Ok(None) => Ok(Ok(NameHolder::Nobody)),
            Ok(Some(item)) if !item.is_file() => Ok(Ok(NameHolder::Folder)),
            Ok(Some(item)) => self.recognise(step, file, Box::new(item), is_in_doubt).await.map(Ok),
            Err(error) if error.is_local() && is_in_doubt => {
                Ok(Err(ItemFailure::error(format!("it is not known whether it arrived ({error})"))))
            }
            Err(error) => failure_of(error).map(Err),
        }
    }

    async fn recognise(
        &mut self,
        step: &Step<'_>,
        file: &UploadTask,
        item: Box<SourceItem>,
        is_in_doubt: bool,
    ) -> StepResult<NameHolder> {
        self.holder_id = Some(item.id.clone());
        if is_untouched(&item, file) {
            return Ok(NameHolder::Untouched);
        }
        if let Some(upload) = file.earlier_upload.as_ref().filter(|upload| upload.id == item.id) {
            let is_as_left = upload.ctag.is_none() || upload.ctag == item.tags.ctag;
            if has_same_content(&item, file)
                || (is_as_left && may_be_upload_of(&item, &file.name, file.blob.size))
            {
                return Ok(NameHolder::EarlierUpload(item));
            }
            // It has been changed since, so it must not be presumed to be an upload whose reply was
            // lost either.
            return Ok(NameHolder::OtherFile);
        }
        // Only overwriting keeps a file's id, so otherwise no upload has made the original.
        let is_in_doubt =
            is_in_doubt && (file.may_overwrite(self.number) || !file.is_itself(&item.id));
        let began_at = file.first_run_at.unwrap_or(step.job.status.created_at);
        // A planner that has looked at the name has seen that the content was not there.
        let may_be_ours =
            is_in_doubt && (file.is_taken.is_some() || is_written_since(&item, began_at));
        if may_be_ours && has_same_content(&item, file) {
            return Ok(NameHolder::LostUpload(item));
        }
        if self.number > 0 && is_another_file_of_the_snapshot(step, file, &item).await? {
            return Ok(NameHolder::OtherFile);
        }
        let likeness = self.compare(step, file, &item).await?;
        if likeness == Likeness::Same {
            return Ok(if may_be_ours {
                NameHolder::LostUpload(item)
            } else {
                NameHolder::SameContent(item)
            });
        }
        // Overwriting can safely be done again, so then nothing short of the same content will do.
        let is_presumed = is_in_doubt
            && !file.may_overwrite(self.number)
            && (likeness == Likeness::Unknown || is_rewritten(&file.name))
            && is_new_and_alike(&item, file, began_at)
            && !has_other_candidate(
                &step.repository,
                &item,
                &file.numbered_name(self.number),
                file,
            )
            .await?;
        Ok(if is_presumed { NameHolder::PresumedUpload(item) } else { NameHolder::OtherFile })
    }

    /// Graph's hash can rule a file out. It is too easily fooled to vouch for one, so then the file
    /// is read.
    async fn compare(
        &mut self,
        step: &Step<'_>,
        file: &UploadTask,
        item: &SourceItem,
    ) -> StepResult<Likeness> {
        let hashes = item.tags.quick_xor_hash.as_deref().zip(file.blob.quick_xor_hash.as_deref());
        if item.size != Some(file.blob.size) || hashes.is_some_and(|(live, stored)| live != stored)
        {
            return Ok(Likeness::Different);
        }
        if file.blob.size == 0 {
            return Ok(Likeness::Same);
        }
        let request = DownloadRequest {
            drive: file.folder.drive_id.clone(),
            item: item.id.clone(),
            version: None,
            listed_size: file.blob.size,
            url: item.download_url.clone(),
        };
        self.reading.take_if(|reading| reading.item_id != item.id);
        let known = self.reading.as_ref().map(|reading| (reading.revision.clone(), reading.offset));
        let mut download = step.source().download(request, known, step.limits.stall_budget);
        let revision = match download.open().await {
            Ok(revision) => revision,
            Err(error) => return self.give_up_reading(error),
        };
        let mut reading = match self.reading.take() {
            Some(reading) => reading,
            None => LiveReading {
                item_id: item.id.clone(),
                revision,
                offset: 0,
                hasher: Hasher::default(),
            },
        };
        while reading.offset <= file.blob.size {
            let piece = reading.offset / PIECE;
            match download.next().await {
                Ok(Some(bytes)) => {
                    reading.hasher.update(&bytes);
                    reading.offset += bytes.len() as u64;
                }
                Ok(None) => break,
                Err(error) => {
                    self.reading = Some(reading);
                    return self.give_up_reading(error);
                }
            }
            if reading.offset / PIECE > piece
                && reading.offset < file.blob.size
                && let Err(halt) = step.yield_if_late()
            {
                self.reading = Some(reading);
                return Err(halt);
            }
        }
        Ok(if reading.hasher.checksum() == file.blob.checksum {
            Likeness::Same
        } else {
            Likeness::Different
        })
    }

    /// A wait is passed on, and the reading goes on after it.
    fn give_up_reading(&mut self, error: ItemError) -> StepResult<Likeness> {
        match error {
            ItemError::Halted(halt) => Err(halt),
            _ => {
                self.reading = None;
                Ok(Likeness::Unknown)
            }
        }
    }
}

/// Whether the item is the very file that the snapshot saw, by its tags.
fn is_untouched(item: &SourceItem, file: &UploadTask) -> bool {
    let Some(seen) = &file.seen else { return false };
    if item.id != file.file_id {
        return false;
    }
    let live = &item.tags;
    let has_same_tag = (seen.etag.is_some() && seen.etag == live.etag)
        || (seen.ctag.is_some() && seen.ctag == live.ctag);
    // Size, hash and time only have to do where the listing does not describe the stored bytes, so
    // reading cannot tell.
    seen.is_same_content(live) && (has_same_tag || !has_same_content(item, file))
}

/// A live `a 1.txt` that the snapshot has too is no copy of `a.txt`, whatever it holds.
async fn is_another_file_of_the_snapshot(
    step: &Step<'_>,
    file: &UploadTask,
    item: &SourceItem,
) -> Result<bool> {
    match step
        .repository
        .tree(file.origin.root_page)
        .get_near(&item.id, &file.origin.folder_id)
        .await
    {
        Err(damage) if damage.is_unreadable() => Ok(true),
        record => Ok(record?.is_some_and(|record| record.id != file.file_id)),
    }
}
