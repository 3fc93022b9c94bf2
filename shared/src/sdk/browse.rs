//! Looking into snapshots, and saving them to this machine. Only a save or a get writes to the
//! store: its audit record.

use std::path::Path;
use std::slice;

use serde_json::json;
use tokio::io::AsyncWrite;

use super::{Files, Svc};
use crate::browse::{Query, TenantSearch};
use crate::error::Result;
use crate::format::fold_name;
use crate::model::{
    DiffOptions, DiffResult, FindAllOptions, FindAllResult, FindAllSummary, FindOptions,
    FindResult, GetOptions, GetResult, ListOptions, ListResult, MAX_LISTED, OwnerMatches,
    SaveOptions, SaveResult, SharingOptions, SharingResult,
};
use crate::repository::Repository;
use crate::save::SaveHooks;
use crate::util::{is_default, lock};
use crate::{browse, save};

/// How many matches an owner keeps in a result that is full, so that none of them is hidden.
const MATCHES_WHEN_FULL: usize = 10;

impl Svc {
    /// Searches every OneDrive, mailbox and site that has snapshots, including those that have left
    /// the directory, for a pattern, which is given as text or as [`FindAllOptions`]. It needs no
    /// Graph. An owner that cannot be searched is in the result, with its errors. Fails with
    /// `NotFound` if there is nobody to search.
    pub async fn find(&self, options: impl Into<FindAllOptions>) -> Result<FindAllResult> {
        let (mut owners, mut room) = (Vec::new(), MAX_LISTED);
        let keep = |mut found: OwnerMatches| {
            let kept = found.matches.len().min(room.max(MATCHES_WHEN_FULL));
            found.is_truncated |= kept < found.matches.len();
            found.matches.truncate(kept);
            found.matches.shrink_to_fit();
            room = room.saturating_sub(kept);
            owners.push(found);
            Ok(())
        };
        let summary = self.find_each(options, keep).await?;
        owners.sort_by_cached_key(|it| (it.name.as_deref().map(fold_name), it.owner.to_string()));
        Ok(FindAllResult { summary, owners })
    }

    /// As [`Self::find`], but hands each owner with matches or errors to `report` as soon as its
    /// search has ended, and keeps none. An error from `report` ends the search.
    pub async fn find_each(
        &self,
        options: impl Into<FindAllOptions>,
        report: impl FnMut(OwnerMatches) -> Result<()>,
    ) -> Result<FindAllSummary> {
        TenantSearch::new(options.into())?.run(&self.bucket().await?, report).await
    }
}

impl Files<'_> {
    /// Lists the direct children of a folder in a snapshot, or one file. Fails with `NotFound` if
    /// the snapshot or the path does not exist.
    pub async fn ls(&self, owner: &str, options: ListOptions) -> Result<ListResult> {
        browse::list(&self.open(owner).await?, &options.snapshot_id, &options.path).await
    }

    /// Searches every snapshot for a pattern, which is given as text or as [`FindOptions`].
    pub async fn find(&self, owner: &str, pattern: impl Into<FindOptions>) -> Result<FindResult> {
        let query = Query::Files(pattern.into().pattern.parse()?);
        browse::find(&self.open(owner).await?, &query).await
    }

    /// Returns what changed from one snapshot to another.
    pub async fn diff(&self, owner: &str, options: DiffOptions) -> Result<DiffResult> {
        let DiffOptions { from_snapshot_id: from, to_snapshot_id: to, path } = &options;
        browse::diff(&self.open(owner).await?, [from, to], path.as_deref().unwrap_or("/")).await
    }

    /// Returns who had access to an item in a snapshot, and to each item below it that had its own
    /// permissions.
    pub async fn sharing(&self, owner: &str, options: SharingOptions) -> Result<SharingResult> {
        browse::sharing(&self.open(owner).await?, &options.snapshot_id, &options.path).await
    }

    /// Decrypts a snapshot's files into a zip archive. After an error, or if the call is dropped,
    /// there is no archive. Of a mailbox it saves what [`SaveOptions::search`] picks, and fails with
    /// `NotFound` if that is nothing.
    pub async fn save(&self, owner: &str, options: SaveOptions) -> Result<SaveResult> {
        options.validate(self.workload)?;
        let repository = self.open(owner).await?;
        let mut request = json!({
            self.workload.owner_noun(): owner,
            "snapshot_id": options.snapshot_id,
            "file_filter": options.file_filter,
        });
        if !is_default(&options.search) {
            request["search"] = json!(options.search);
        }
        let saving = save::save(&repository, &options, self.hooks());
        self.svc
            .audited(("save", Some(repository.owner()), request), saving, SaveResult::is_complete)
            .await
    }

    /// Writes one file, or one version of it, to `output`: a new file, or a directory in which it
    /// gets its own name. A file with content is never replaced. After an error, or if the call is
    /// dropped, nothing is left. Fails with `NotFound` if that content is not stored.
    pub async fn get(
        &self,
        owner: &str,
        options: GetOptions,
        output: impl AsRef<Path>,
    ) -> Result<GetResult> {
        options.validate(self.workload)?;
        let repository = self.open(owner).await?;
        let getting = save::get_to_path(&repository, &options, output.as_ref(), self.hooks());
        self.audited_get(owner, &repository, &options, getting).await
    }

    /// As [`Self::get`], to a stream. Nothing is written until the whole file has been
    /// authenticated and hashed, so a file of 64 MiB or more is read from the store twice.
    pub async fn get_to_writer(
        &self,
        owner: &str,
        options: GetOptions,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> Result<GetResult> {
        options.validate(self.workload)?;
        let repository = self.open(owner).await?;
        let getting = save::get_to_writer(&repository, &options, writer, self.hooks());
        self.audited_get(owner, &repository, &options, getting).await
    }

    /// A get is recorded as a save, so that one operation covers all that has left the store.
    async fn audited_get(
        &self,
        owner: &str,
        repository: &Repository,
        options: &GetOptions,
        getting: impl Future<Output = Result<GetResult>>,
    ) -> Result<GetResult> {
        let file_filter = slice::from_ref(&options.path);
        let mut request = json!({ self.workload.owner_noun(): owner, "file_filter": file_filter });
        for (field, value) in
            [("snapshot_id", &options.snapshot_id), ("version_id", &options.version_id)]
        {
            if let Some(value) = value {
                request[field] = json!(value);
            }
        }
        let record = ("save", Some(repository.owner()), request);
        let result = self.svc.audited(record, Box::pin(getting), GetResult::is_complete).await;
        result.map_err(|error| error.naming_filter(file_filter))
    }

    fn hooks(&self) -> SaveHooks<'_> {
        let observer = lock(&self.svc.0.observer).clone();
        SaveHooks { observer, interrupted: &self.svc.0.interrupted }
    }
}
