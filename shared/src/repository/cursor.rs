//! Reading and replacing an owner's cursor.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::Repository;
use super::document::NEWEST_FORMAT;
use super::update::{Replaceable, Replacement};
use crate::error::Result;
use crate::format::{Cursor, DriveCursor, LastSnapshot, Manifest, RunLog, Suspicions};
use crate::store::{ETag, Put};

impl Repository {
    /// Returns the cursor and its ETag, without the runs that a wrong clock has dated in the
    /// future. Fails if it is unreadable.
    pub async fn cursor(&self) -> Result<Option<(Cursor, ETag)>> {
        self.read_cursor().await?.map(|(cursor, etag)| Ok((cursor?, etag))).transpose()
    }

    /// As [`Self::cursor`], but an unreadable one is returned too, with the ETag by which it can be
    /// replaced.
    pub async fn read_cursor(&self) -> Result<Option<(Result<Cursor>, ETag)>> {
        let found = self.read_with_etag::<Cursor>(&self.layout.cursor()).await?;
        Ok(found.map(|(cursor, etag)| {
            (cursor.map(|cursor| cursor.without_future_times(self.now())), etag)
        }))
    }

    /// Returns a warning for someone who looks for older versions while some are still to be
    /// stored.
    pub async fn history_caveat(&self) -> Result<Option<String>> {
        let cursor = match self.read_cursor().await {
            Err(error) if error.is_archived() => None,
            read => read?.and_then(|(cursor, _)| cursor.ok()),
        };
        let files = cursor.map_or(0, |cursor| cursor.files_lacking_history());
        Ok((files > 0).then(|| {
            format!(
                "The older versions of {files} file(s) have not been stored yet. A backup goes on \
                 with them."
            )
        }))
    }

    /// Makes a substitute for a corrupt cursor from the trees of the newest readable snapshot,
    /// without links. The next run then lists everything, and only downloads what differs. Returns
    /// `None` if no snapshot can be relied on.
    pub async fn cursor_from_snapshots(&self) -> Result<Option<Cursor>> {
        // A copy has left blobs out, so a snapshot here does not prove that its files are stored.
        if !self.store.list_own(&self.layout.gaps(), None, 1).await?.is_empty() {
            return Ok(None);
        }
        for snapshot_id in self.visible_snapshot_ids().await?.into_iter().rev() {
            let manifest = match self.find_manifest(&snapshot_id).await {
                Err(damage) if damage.is_corrupt() => None,
                manifest => manifest?,
            };
            let Some(Manifest { created_at, healthy, scope, drives, .. }) = manifest else {
                continue;
            };
            return Ok(Some(Cursor {
                job_id: String::new(),
                updated_at: created_at,
                scope,
                snapshot: Some(LastSnapshot {
                    snapshot_id,
                    created_at,
                    healthy,
                    is_outdated: true,
                }),
                drives: drives.into_iter().map(DriveCursor::unlinked).collect(),
                lock: None,
                runs: RunLog::default(),
                suspicions: Suspicions::default(),
                incident: None,
            }));
        }
        Ok(None)
    }

    /// Returns whether a snapshot's manifest is there, with no delete marker over it, and is not
    /// corrupt.
    pub async fn has_sound_manifest(&self, snapshot_id: &str) -> Result<bool> {
        match self.read::<IgnoredAny>(&self.layout.manifest(snapshot_id)).await {
            Err(error) if error.is_unreadable() => Ok(!error.is_corrupt()),
            manifest => Ok(manifest?.is_some()),
        }
    }

    /// Replaces the cursor that was read as `from`, or creates the first. Returns `Rejected` if
    /// another is there.
    pub async fn replace_cursor(&self, cursor: &Cursor, from: Option<ETag>) -> Result<Put> {
        self.write_sealed(&self.layout.cursor(), self.encode_cursor(cursor)?, from).await
    }

    /// Replaces the cursor if it is still the one that the job `job_id` wrote, however often it has
    /// been renewed since. A corrupt cursor is replaced too, since any readable one is better.
    pub async fn replace_cursor_of(&self, job_id: &str, cursor: &Cursor) -> Result<()> {
        self.update(&self.layout.cursor(), |found: Replaceable<Cursor>| async move {
            if found.damage.is_some() || found.body.is_some_and(|old| old.job_id == job_id) {
                Ok(Replacement::Write(self.encode_cursor(cursor)?, ()))
            } else {
                Ok(Replacement::Keep(()))
            }
        })
        .await
    }

    fn encode_cursor(&self, cursor: &Cursor) -> Result<Bytes> {
        // Release 0.1 must refuse to back up or prune: it would take compressed blobs for damage,
        // and knows no incidents.
        self.encode_as(NEWEST_FORMAT, &self.layout.cursor(), cursor)
    }
}
