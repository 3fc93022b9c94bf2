//! Choosing the version of one file, and the name that it is restored under.

use super::request::VersionRestore;
use super::sources::VersionChoice;
use crate::browse::versions_of;
use crate::format::Record;
use crate::jobs::StepResult;
use crate::model::{Conflict, FileProblem};
use crate::repository::DriveSelection;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::item_failure::{ItemFailure, failure_of};
use crate::restore::live_listing::LiveListing;
use crate::restore::names::with_suffix;
use crate::restore::namesakes::keep_apart_in_page;
use crate::restore::sharing::{Original, OtherVersion};
use crate::restore::stats::Count;
use crate::restore::upload_task::{BlobRef, UploadTask};

impl VersionRestore {
    /// Adds the upload of a file's wanted version to the page, or counts the file if it needs none.
    pub(super) async fn restore(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        selection: &DriveSelection,
        record: &Record,
        path_in_drive: &str,
    ) -> StepResult<Result<(), ItemFailure>> {
        let drive = &selection.tree.drive.id;
        let path = selection.path(path_in_drive);
        let mut live = listing.find(writer, drive, &record.id, &record.parent_id).await?;
        // The file that has taken its place stands for it now.
        live.take_if(|live| live.was_replaced() && live.name != record.name);
        let is_untouched = live.as_ref().is_some_and(|live| live.is_still(&record.seen));
        if let (VersionChoice::LastBy(cutoff), Some(live)) = (&self.choice, &live)
            && is_untouched
            && record.last_modified_at.is_some_and(|saved_at| saved_at <= *cutoff)
        {
            return writer.count_unchanged(drive, live, record, &path).await;
        }
        let index = writer.step.repository.index(&record.id).await?;
        let versions = versions_of(&index, drive, record);
        if versions.is_empty() {
            return Ok(Err(ItemFailure::error("it was never stored")));
        }
        let snapshot_ids: Vec<_> =
            versions.iter().map(|it| (it.label.clone(), it.snapshot_id.clone())).collect();
        let version = self.choice.among(versions);
        if let VersionChoice::LastBy(cutoff) = self.choice
            && index.last_pruned_by(drive, cutoff) > version.as_ref().and_then(|it| it.saved_at)
        {
            let reason = "its version of that time has been pruned. list-versions shows the others";
            return Ok(Err(ItemFailure::error(reason)));
        }
        let Some(version) = version else {
            writer.stats.count(Count::PassedOver, 1);
            let reason = "no stored version is that old".to_owned();
            writer.stats.passed_over.push(FileProblem { file_id: record.id.clone(), path, reason });
            return Ok(Ok(()));
        };
        let folder = match self
            .folder_for(writer, listing, selection, record, live.as_ref(), path_in_drive)
            .await?
        {
            Ok(folder) => folder,
            Err(failure) => return Ok(Err(failure)),
        };
        let is_gone = live.is_none();
        if is_gone {
            // An earlier restore may have made it anew.
            live = match self.holder(writer, listing, &folder, &record.name).await {
                Ok(holder) => holder,
                Err(error) => return failure_of(error).map(Err),
            };
        }
        // It may have to wait, so it comes before anything is counted.
        let may_overwrite = self.in_place && !folder.is_new;
        let blob = BlobRef::of_version(&version, record);
        let mut original = Original::file(selection, record);
        if !version.is_content_of(record) {
            // One that came and went between two backups was stored with the next that did not.
            let position = snapshot_ids.iter().position(|(label, _)| *label == version.label);
            let since = &snapshot_ids[..position.map_or(0, |position| position + 1)];
            let snapshot_id = since.iter().rev().find_map(|(_, id)| id.as_deref());
            original.version = Some(OtherVersion { blob: &blob, snapshot_id });
        }
        let protection =
            self.sharing.decide(writer, listing, original, &folder, may_overwrite).await?;
        let holder_id = live.as_ref().map(|live| live.id.clone());
        if let Some(staleness) =
            self.staleness(&writer.step.repository, drive, record, &version).await?
        {
            writer.stats.count(Count::Stale, 1);
            writer.stats.warnings.push(format!("{path} {staleness}."));
        }
        let is_current = live.as_ref().is_some_and(|live| live.holds(&blob))
            || (is_untouched && record.is_current() && version.is_content_of(record));
        // Another deleted file may have had the name too, and must not take it from this one.
        let claim = if is_gone { holder_id.clone() } else { None };
        if let (VersionChoice::LastBy(_), Some(live), true) = (&self.choice, &live, is_current) {
            let outcome = writer.count_unchanged(drive, live, record, &path).await?;
            claim.iter().try_for_each(|id| listing.mark_taken(drive, id))?;
            return Ok(outcome);
        }
        let copy = with_suffix(&record.name, &self.copy_suffix);
        let (name, is_taken) = match live {
            _ if !self.in_place => (copy, Some(false)),
            // It gets a number. The upload looks at the names, and so finds the copy that an
            // earlier job has made.
            Some(holder) if holder.tags.is_none() => (record.name.clone(), None),
            Some(holder)
                if is_gone && self.is_another(&writer.step.repository, drive, &holder).await? =>
            {
                writer.stats.warnings.push(format!(
                    "{path} was deleted, and something else has its name. It is now {copy}."
                ));
                (copy, Some(false))
            }
            Some(live) => {
                claim.iter().try_for_each(|id| listing.mark_taken(drive, id))?;
                (live.name, Some(true))
            }
            None => (record.name.clone(), Some(false)),
        };
        let mut file = UploadTask::new(selection, record, path, blob, folder);
        file.name = name;
        file.conflict = if is_taken == Some(true) { Conflict::Replace } else { Conflict::Rename };
        file.is_taken = is_taken;
        if is_taken == Some(true) {
            file.holder_id = holder_id;
        }
        file.protection = protection;
        file.first_run_at = self.first_run_at;
        if is_gone && self.in_place {
            keep_apart_in_page(&mut file, writer);
        }
        writer.add_upload(file).await?;
        Ok(Ok(()))
    }
}
