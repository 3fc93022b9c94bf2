//! OneDrives and SharePoint libraries as a [`Target`].

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::GraphDrives;
use crate::format::{DriveInfo, FileSystemInfo};
use crate::graph::{MAX_SIMPLE_UPLOAD, SHAREPOINT_ACCESS, UPLOAD_CHUNK, is_unsafe_in_path};
use crate::model::{Grant, Owner};
use crate::source::{
    CheckIn, CheckOutState, ChunkReply, FolderOrigin, Inherited, NewSession, PermissionEntry,
    Placement, SourceItem, SourceResult, Target, UploadBody,
};

#[async_trait]
impl Target for GraphDrives {
    async fn primary_drive(&self, user: &str) -> SourceResult<DriveInfo> {
        self.graph.primary_drive(user).await
    }

    async fn may_make_libraries(&self) -> Option<bool> {
        self.graph.may_make_libraries().await
    }

    async fn ensure_library(
        &self,
        site: &Owner,
        name: &str,
    ) -> SourceResult<Option<(DriveInfo, FolderOrigin)>> {
        self.graph.ensure_library(site, name).await
    }

    async fn listed_item(&self, drive: &str, id: &str) -> SourceResult<Option<SourceItem>> {
        let item = self.graph.listed_item(drive, id).await?;
        Ok(if item.is_deleted() { None } else { Some(SourceItem::from(&item)) })
    }

    async fn ensure_folder(
        &self,
        drive: &str,
        parent: &str,
        name: &str,
    ) -> SourceResult<Option<(String, FolderOrigin)>> {
        self.graph.ensure_folder(drive, parent, name).await
    }

    async fn move_item(
        &self,
        id: &str,
        to: &Placement<'_>,
        etag: Option<&str>,
    ) -> SourceResult<()> {
        self.graph.move_item(id, to, etag).await
    }

    async fn rename(
        &self,
        id: &str,
        to: &Placement<'_>,
        times: Option<FileSystemInfo>,
    ) -> SourceResult<SourceItem> {
        Ok(SourceItem::from(&self.graph.rename(id, to, times).await?))
    }

    async fn move_upload(
        &self,
        id: &str,
        to: &Placement<'_>,
        times: Option<FileSystemInfo>,
    ) -> SourceResult<SourceItem> {
        Ok(SourceItem::from(&self.graph.move_upload(id, to, times).await?))
    }

    async fn set_times(
        &self,
        drive: &str,
        id: &str,
        times: FileSystemInfo,
    ) -> SourceResult<SourceItem> {
        Ok(SourceItem::from(&self.graph.set_times(drive, id, times).await?))
    }

    async fn delete(&self, drive: &str, id: &str, etag: Option<&str>) -> SourceResult<()> {
        self.graph.delete(drive, id, etag).await
    }

    async fn delete_for_good(&self, drive: &str, id: &str) -> SourceResult<()> {
        self.graph.delete_for_good(drive, id).await
    }

    fn is_unsafe_in_path(&self, name: &str) -> bool {
        is_unsafe_in_path(name)
    }

    fn fits_one_request(&self, size: u64) -> bool {
        size <= MAX_SIMPLE_UPLOAD
    }

    fn time_for_upload(&self) -> Duration {
        self.graph.time_for_upload()
    }

    async fn put_file(&self, to: &Placement<'_>, content: Bytes) -> SourceResult<SourceItem> {
        Ok(SourceItem::from(&self.graph.put_file(to, content).await?))
    }

    async fn put_stream(
        &self,
        to: &Placement<'_>,
        size: u64,
        body: &dyn UploadBody,
    ) -> SourceResult<SourceItem> {
        Ok(SourceItem::from(&self.graph.put_stream(to, size, body).await?))
    }

    async fn start_session(
        &self,
        to: &Placement<'_>,
        times: FileSystemInfo,
    ) -> SourceResult<NewSession> {
        self.graph.start_session(to, times).await
    }

    fn chunk_size(&self) -> usize {
        UPLOAD_CHUNK
    }

    async fn put_chunk(
        &self,
        session: &str,
        offset: u64,
        chunk: Bytes,
        size: u64,
    ) -> SourceResult<ChunkReply<SourceItem>> {
        Ok(match self.graph.put_chunk(session, offset, chunk, size).await? {
            ChunkReply::Expecting(offset) => ChunkReply::Expecting(offset),
            ChunkReply::Committed(item) => {
                ChunkReply::Committed(Box::new(SourceItem::from(&*item)))
            }
        })
    }

    async fn session_status(&self, session: &str) -> SourceResult<()> {
        self.graph.session_status(session).await
    }

    async fn cancel_session(&self, session: &str) -> SourceResult<()> {
        self.graph.cancel_session(session).await
    }

    async fn upload_placeholders(
        &self,
        drive: &str,
        folder: &str,
    ) -> SourceResult<Vec<(String, SourceItem)>> {
        let found = self.graph.upload_placeholders(drive, folder).await?;
        Ok(found.into_iter().map(|(name, item)| (name, SourceItem::from(&item))).collect())
    }

    fn are_sessions_refused(&self) -> bool {
        self.graph.are_sessions_refused()
    }

    fn note_sessions_refused(&self) {
        self.graph.note_sessions_refused();
    }

    fn do_sessions_work(&self) -> bool {
        self.graph.do_sessions_work()
    }

    fn note_sessions_work(&self) {
        self.graph.note_sessions_work();
    }

    fn why_no_session(&self) -> String {
        format!(
            "it is above 250 MB, so it needs an upload session, which Microsoft 365 refuses this \
             app. {SHAREPOINT_ACCESS}. Graph's Sites.ReadWrite.All is needed too"
        )
    }

    async fn check_out(&self, drive: &str, id: &str) -> SourceResult<()> {
        self.graph.check_out(drive, id).await
    }

    async fn check_in(&self, drive: &str, id: &str) -> SourceResult<CheckIn> {
        self.graph.check_in(drive, id).await
    }

    async fn check_out_state(&self, drive: &str, id: &str) -> SourceResult<CheckOutState> {
        self.graph.check_out_state(drive, id).await
    }

    async fn grants_of_known_item(
        &self,
        drive: &str,
        id: &str,
    ) -> SourceResult<Option<Vec<Grant>>> {
        self.graph.grants_of_known_item(drive, id).await
    }

    async fn permissions_of_known_item(
        &self,
        drive: &str,
        id: &str,
    ) -> SourceResult<Option<Vec<PermissionEntry>>> {
        self.graph.permissions_of_known_item(drive, id).await
    }

    async fn stop_inheriting(
        &self,
        drive: &str,
        id: &str,
        inherited: Inherited,
    ) -> SourceResult<()> {
        self.graph.stop_inheriting(drive, id, inherited).await
    }

    async fn make_link_for_nobody(
        &self,
        drive: &str,
        id: &str,
        inherited: Inherited,
    ) -> SourceResult<String> {
        self.graph.make_link_for_nobody(drive, id, inherited).await
    }

    async fn revoke(&self, drive: &str, id: &str, entry: &str) -> SourceResult<()> {
        self.graph.revoke(drive, id, entry).await
    }

    async fn invite(&self, drive: &str, id: &str, grant: &Grant) -> SourceResult<()> {
        self.graph.invite(drive, id, grant).await
    }
}
