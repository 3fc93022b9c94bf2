//! Finding out what the upload of one file would do, and what it would cost.

use async_trait::async_trait;

use super::holder::{NameHolder, NameSearch};
use super::item_failure::{ItemFailure, failure_of};
use super::permissions::staging::StagingFolders;
use super::stats::{Count, RestoreStats};
use super::upload_task::UploadTask;
use crate::jobs::{Checkpointer, Step, StepResult, Worker};

/// Takes the uploader's place in a dry run. It looks at names, and writes nothing.
pub struct DryRunUploader<'a> {
    pub step: &'a Step<'a>,
    pub staging: StagingFolders<'a>,
}

#[async_trait]
impl Worker for DryRunUploader<'_> {
    type File = UploadTask;
    type Progress = NameSearch;
    type Outcome = RestoreStats;

    async fn work(
        &self,
        file: &UploadTask,
        search: &mut NameSearch,
        _: &Checkpointer<'_, Self>,
    ) -> StepResult<RestoreStats> {
        let mut overwrites = file.is_taken == Some(true);
        if file.may_be_there() {
            match search.find(self.step, file, false).await? {
                Ok(NameHolder::Untouched | NameHolder::SameContent(_)) => {
                    let mut stats = file.unchanged(search.number);
                    stats.add(file.report_sharing(self.step, search, None).await?);
                    return Ok(stats);
                }
                Ok(holder) => overwrites = matches!(holder, NameHolder::OtherFile),
                Err(failure) => return Ok(file.missed(failure)),
            }
        }
        if overwrites
            && let Some(holder) = search.holder(file)
            && let Err(error) = file.check_overwrite(self.step, &self.staging, holder).await
        {
            return Ok(file.missed(failure_of(error)?));
        }
        let target = self.step.target();
        let size = file.blob.size;
        let needs_session = !target.fits_one_request(size);
        let has_session = size > self.step.limits.small_upload && !target.are_sessions_refused();
        if needs_session && !has_session {
            return Ok(file.missed(ItemFailure::error(target.why_no_session())));
        }
        let mut stats = file.arrived(self.step, search.number, overwrites);
        let new_id = if overwrites { None } else { Some("") };
        stats.add(file.report_sharing(self.step, search, new_id).await?);
        let is_looked_up = overwrites && target.is_unsafe_in_path(&file.name);
        // A session, its chunks and the renaming of a new file; or else the content, and then its
        // times.
        let writes = if has_session {
            1 + size.div_ceil(target.chunk_size() as u64) + u64::from(!overwrites)
        } else {
            2
        };
        stats.count(Count::ForeseenWrites, writes);
        stats.count(Count::ForeseenLookups, u64::from(is_looked_up) + u64::from(needs_session));
        Ok(stats)
    }

    async fn give_up(
        &self,
        file: &UploadTask,
        _: NameSearch,
        reason: &str,
    ) -> StepResult<RestoreStats> {
        Ok(file.missed(ItemFailure::error(reason)))
    }
}
