//! Looking into snapshots, and saving them to this machine. Only a save writes to the store: its
//! audit record.

use serde_json::json;

use super::Files;
use crate::browse::Query;
use crate::error::Result;
use crate::model::{
    DiffOptions, DiffResult, FindOptions, FindResult, ListOptions, ListResult, SaveOptions,
    SaveResult, SharingOptions, SharingResult,
};
use crate::save::SaveHooks;
use crate::util::{is_default, lock};
use crate::{browse, save};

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
        let observer = lock(&self.svc.0.observer).clone();
        let hooks = SaveHooks { observer, interrupted: &self.svc.0.interrupted };
        let repository = self.open(owner).await?;
        let mut request = json!({
            self.workload.owner_noun(): owner,
            "snapshot_id": options.snapshot_id,
            "file_filter": options.file_filter,
        });
        if !is_default(&options.search) {
            request["search"] = json!(options.search);
        }
        let saving = save::save(&repository, &options, hooks);
        self.svc
            .audited(("save", Some(repository.owner()), request), saving, SaveResult::is_complete)
            .await
    }
}
