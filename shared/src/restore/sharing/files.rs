//! The steps of an upload that keep a file from new readers.

use crate::jobs::Step;
use crate::model::ItemKind;
use crate::restore::holder::NameSearch;
use crate::restore::live_folder::LiveFolder;
use crate::restore::permissions::audience::Audience;
use crate::restore::permissions::close::PermissionScope;
use crate::restore::permissions::lists::read_list;
use crate::restore::permissions::protection::held_back;
use crate::restore::permissions::staging::StagingFolders;
use crate::restore::recognition::is_rewritten;
use crate::restore::stats::RestoreStats;
use crate::restore::upload_task::{BlobRef, UploadTask};
use crate::source::{Inherited, SourceError, SourceResult};

impl UploadTask {
    /// Returns the closed folder that the file is uploaded to before it is moved to its own. Fails
    /// if even that admits someone who may not read the file.
    pub async fn staging_folder(
        &self,
        step: &Step<'_>,
        staging: &StagingFolders<'_>,
    ) -> SourceResult<LiveFolder> {
        let staging = staging.folder(&self.folder.drive_id).await.map_err(held_back)?;
        let allowed = self.protection.allowed.clone().unwrap_or_default();
        if allowed.union(&staging.administrators).outsiders(&staging.list, step.now()).is_empty() {
            return Ok(staging.folder);
        }
        let cause = "Microsoft 365 keeps a grant or a link that cannot be removed";
        Err(held_back(SourceError::Broken(cause.to_owned())))
    }

    /// Gives the upload in the staging folder a list of its own, which it takes along when it is
    /// moved. A 404 is passed on as it is.
    pub async fn close(
        &self,
        step: &Step<'_>,
        staging: &StagingFolders<'_>,
        id: &str,
    ) -> SourceResult<()> {
        let drive = &self.folder.drive_id;
        let administrators = staging.folder(drive).await.map_err(held_back)?.administrators;
        let allowed = self.protection.allowed.clone().unwrap_or_default().union(&administrators);
        let closed = match PermissionScope::make(step, drive, id, Inherited::Drop).await {
            Ok(mut scope) => scope.restrict_to(&allowed).await,
            Err(error) => Err(error),
        };
        closed.map_err(|error| if error.is_not_found() { error } else { held_back(error) })
    }

    /// Fails if the live file `holder` would show the content to someone new, were it overwritten.
    /// Its sharing is never changed.
    pub async fn check_overwrite(
        &self,
        step: &Step<'_>,
        staging: &StagingFolders<'_>,
        holder: &str,
    ) -> SourceResult<()> {
        let (drive, protection) = (&self.folder.drive_id, &self.protection);
        let Some(allowed) = &protection.allowed else { return Ok(()) };
        let why = if self.is_itself(holder) {
            if !protection.is_wider_now
                || self.blob.is_in_history(step, drive, holder, &self.name).await?
            {
                return Ok(());
            }
            "it may be shared more widely than in the snapshot, and its version history no longer \
             has this content"
        } else {
            if let Some(list) = read_list(step, drive, holder).await?
                && staging.is_within(drive, &list, allowed).await?
            {
                return Ok(());
            }
            "the file that it would overwrite may be read by more people"
        };
        Err(SourceError::Broken(format!(
            "it is held back, since {why}. Take their access away, restore it elsewhere, or use \
             `--sharing inherit`"
        )))
    }

    /// Whether a file that was planned before an interruption may still go into its folder as
    /// planned. With `is_under_way`, that is worth asking Graph.
    pub async fn is_still_safe(&self, step: &Step<'_>, is_under_way: bool) -> SourceResult<bool> {
        if !self.protection.rests_on_live_lists || self.planned_by == step.job.runner {
            return Ok(true);
        }
        if !is_under_way {
            return Ok(false);
        }
        let mut original = read_list(step, &self.origin.drive_id, &self.file_id).await?;
        if original.is_none() {
            original = read_list(step, &self.origin.drive_id, &self.origin.folder_id).await?;
        }
        let folder = read_list(step, &self.folder.drive_id, &self.folder.id).await?;
        Ok(original.zip(folder).is_some_and(|(original, folder)| {
            Audience::of(&original, step.now()).outsiders(&folder, step.now()).is_empty()
        }))
    }

    /// Makes the grants of a file that the job has made as the item `new_id`, and reports on its
    /// sharing. Of a file that was there already, it only reports how that differs.
    pub async fn report_sharing(
        &self,
        step: &Step<'_>,
        search: &NameSearch,
        new_id: Option<&str>,
    ) -> SourceResult<RestoreStats> {
        let (drive, protection) = (&self.folder.drive_id, &self.protection);
        let path = self.folder.path_of(&self.numbered_name(search.number));
        let mut stats = RestoreStats::default();
        match (new_id, &protection.regrant) {
            (Some(_), _) if step.job.is_read_only => {
                protection.foresee(&mut stats, (ItemKind::File, &path), step.now());
            }
            (Some(id), Some(regrant)) => {
                let (list, differences) = regrant.apply(step, drive, id, &path).await?;
                stats.note_differences(differences);
                protection.report_closed(&mut stats, (ItemKind::File, &path), list.as_ref());
            }
            // It has been found there, so another attempt may have left it open.
            (Some(id), None) if search.holder_id.as_deref() == Some(id) => {
                if protection.must_close()
                    && let Some(list) = read_list(step, drive, id).await?
                {
                    protection.report_closed(&mut stats, (ItemKind::File, &path), Some(&list));
                }
            }
            (Some(_), None) => protection.report_closed(&mut stats, (ItemKind::File, &path), None),
            (None, Some(regrant)) if regrant.is_own => {
                let id = search.holder(self).unwrap_or(&self.file_id);
                let list = read_list(step, drive, id).await?;
                stats.note_differences(regrant.compare(list.as_ref(), &path, step.now()));
            }
            (None, _) => {}
        }
        Ok(stats)
    }
}

impl BlobRef {
    /// Whether the readers of the live file `id` can open this content already, as one of its
    /// versions.
    pub(super) async fn is_in_history(
        &self,
        step: &Step<'_>,
        drive: &str,
        id: &str,
        name: &str,
    ) -> SourceResult<bool> {
        let Some(saved_at) = self.saved_at else { return Ok(false) };
        let versions = match step.target().versions(drive, id).await {
            Err(error) if error.is_local() => return Ok(false),
            versions => versions?,
        };
        // The first is the current content, which another save in the same second may have made.
        Ok(versions.iter().skip(1).any(|version| {
            version
                .mark
                .last_modified_at
                .is_some_and(|time| time.as_second() == saved_at.as_second())
                && (version.mark.listed_size == Some(self.size) || is_rewritten(name))
        }))
    }
}
