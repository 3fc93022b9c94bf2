//! Writing to a drive: folders, moves, small files and upload sessions.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, IF_MATCH};
use reqwest::{Body, Method, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::REFUSAL_LIFE;
use super::client::{Graph, Price, RESPONSE_TIMEOUT, read_json};
use super::endpoints::{encode, is_unsafe_in_path, item_path};
use super::item::{Item, ListPage};
use super::retry::Policy;
use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::FileSystemInfo;
use crate::source::{
    ChunkReply, ErrorResponse, FolderOrigin, NewSession, Placement, SourceError, SourceResult,
    UploadBody,
};
use crate::util::lock;

/// A multiple of 320 KiB, as Graph requires.
pub const UPLOAD_CHUNK: usize = 10 << 20;
/// The largest file that Graph takes in one request.
pub const MAX_SIMPLE_UPLOAD: u64 = 250_000_000;
const CHUNK_TIMEOUT: Duration = Duration::from_secs(70);
/// Each attempt sends the whole file again.
const MAX_STREAM_ATTEMPTS: u32 = 5;
/// How much of a folder is searched for placeholders. One that is missed expires within a day.
const MAX_PLACEHOLDER_PAGES: usize = 25;
/// What is read of an item that has been changed.
const UPDATED_FIELDS: &str = "id,name,cTag,parentReference,publication";

impl Placement<'_> {
    fn conflict_behavior(&self) -> &'static str {
        if self.overwrite { "replace" } else { "fail" }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SessionState {
    upload_url: Option<String>,
    #[serde(default)]
    next_expected_ranges: Vec<String>,
}

impl Graph {
    /// Returns the id of the folder of that name, which is made if need be, or `None` if something
    /// else has the name.
    pub async fn ensure_folder(
        &self,
        drive: &str,
        parent: &str,
        name: &str,
    ) -> SourceResult<Option<(String, FolderOrigin)>> {
        let url = self.url(&format!("{}/children", item_path(drive, parent)));
        let body = json!({"name": name, "folder": {}, "@microsoft.graph.conflictBehavior": "fail"});
        let attempt = || {
            self.call_once::<Item>(Method::POST, &url, Price::Write, |request| request.json(&body))
        };
        // Siblings are made at the same time and share the URL, but must not share their attempts.
        match self.retrying(&format!("POST {url} {name}"), Policy::WRITE, attempt).await {
            Err(SourceError::Refused(refusal)) if refusal.is_name_taken() => {
                let holder = self
                    .child(drive, parent, name)
                    .await?
                    .ok_or(SourceError::Refused(refusal.clone()))?;
                let origin =
                    if refusal.after_retry { FolderOrigin::Unknown } else { FolderOrigin::Found };
                // What went into a shortcut would be in someone else's drive.
                let is_folder = !holder.is_file() && !holder.is_shortcut();
                Ok(if is_folder { Some((holder.id, origin)) } else { None })
            }
            folder => Ok(Some((folder?.id, FolderOrigin::Made))),
        }
    }

    /// Uploads a small file in one request.
    pub async fn put_file(&self, placement: &Placement<'_>, content: Bytes) -> SourceResult<Item> {
        let url = self.content_url(placement).await?;
        let attempt = || {
            let timeout = self.upload_timeout(&url, RESPONSE_TIMEOUT);
            self.put_once(&url, content.len() as u64, timeout, || content.clone().into())
        };
        self.retrying(&url, Policy::PUT, attempt).await
    }

    /// Uploads a file of up to [`MAX_SIMPLE_UPLOAD`] bytes in one request, holding only a few of
    /// its pieces at a time.
    pub async fn put_stream(
        &self,
        placement: &Placement<'_>,
        size: u64,
        content: &dyn UploadBody,
    ) -> SourceResult<Item> {
        let url = self.content_url(placement).await?;
        let attempt = || async {
            // A body cannot borrow, so it is fed through a channel. A refused token makes for a
            // second body.
            let (new_bodies, bodies) = mpsc::unbounded();
            let body = || {
                let (sender, receiver) = mpsc::channel(0);
                new_bodies.unbounded_send(sender).ok();
                Body::wrap_stream(receiver.map(Ok::<Bytes, Infallible>))
            };
            let feeding =
                bodies.map(Ok).try_for_each_concurrent(None, |body| feed(body, content.pieces()));
            tokio::select! {
                biased;
                Err(error) = feeding => Err(SourceError::Fatal(error)),
                outcome = self.put_once(&url, size, content.timeout()?, body) => outcome,
            }
        };
        self.briefly(MAX_STREAM_ATTEMPTS).retrying(&url, Policy::PUT, attempt).await
    }

    async fn content_url(&self, placement: &Placement<'_>) -> SourceResult<String> {
        let url = self.upload_url(placement, "content").await?;
        Ok(format!("{url}?@microsoft.graph.conflictBehavior={}", placement.conflict_behavior()))
    }

    /// A file whose name is unsafe in a path is overwritten by its id, since the path may lead to
    /// another file.
    async fn upload_url(&self, placement: &Placement<'_>, action: &str) -> SourceResult<String> {
        let Placement { drive, parent, name, overwrite, item } = *placement;
        if let Some(item) = item {
            return Ok(self.url(&format!("{}/{action}", item_path(drive, item))));
        }
        if !overwrite || !is_unsafe_in_path(name) {
            return Ok(self.url(&format!(
                "{}:/{}:/{action}",
                item_path(drive, parent),
                encode(name)
            )));
        }
        let file = self.child(drive, parent, name).await?.filter(Item::is_file);
        let file = file.ok_or_else(|| SourceError::Refused(ErrorResponse::parse(404, &[])))?;
        Ok(self.url(&format!("{}/{action}", item_path(drive, &file.id))))
    }

    async fn put_once(
        &self,
        url: &str,
        size: u64,
        timeout: Duration,
        body: impl Fn() -> Body,
    ) -> SourceResult<Item> {
        // An empty or a streamed body would otherwise go without a length, which Graph refuses.
        let fill = |request: RequestBuilder| {
            request
                .header(CONTENT_LENGTH, size)
                .header(CONTENT_TYPE, "application/octet-stream")
                .body(body())
        };
        read_json(self.send_to_graph(Method::PUT, url, Price::Write, timeout, fill).await?).await
    }

    /// Returns the item with its new tag, and with whether it is checked out.
    pub async fn set_times(
        &self,
        drive: &str,
        item: &str,
        times: FileSystemInfo,
    ) -> SourceResult<Item> {
        self.update(drive, item, json!({"fileSystemInfo": facet(times)}), None).await
    }

    /// Gives an item another name in its folder, and perhaps its times. Returns it as
    /// [`Self::set_times`] does.
    pub async fn rename(
        &self,
        item: &str,
        to: &Placement<'_>,
        times: Option<FileSystemInfo>,
    ) -> SourceResult<Item> {
        self.update(to.drive, item, with_times(json!({"name": to.name}), times), None).await
    }

    /// As [`Self::rename`], and moves the item into the folder of `to`.
    pub async fn move_upload(
        &self,
        item: &str,
        to: &Placement<'_>,
        times: Option<FileSystemInfo>,
    ) -> SourceResult<Item> {
        let body = json!({"name": to.name, "parentReference": {"id": to.parent}});
        self.update(to.drive, item, with_times(body, times), None).await
    }

    /// Gives an item a place and a name; with an `etag`, only if it has not changed. A taken name
    /// is refused with 409.
    pub async fn move_item(
        &self,
        item: &str,
        to: &Placement<'_>,
        etag: Option<&str>,
    ) -> SourceResult<()> {
        let body = json!({"name": to.name, "parentReference": {"id": to.parent}});
        self.update(to.drive, item, body, etag).await.map(drop)
    }

    async fn update(
        &self,
        drive: &str,
        item: &str,
        body: Value,
        etag: Option<&str>,
    ) -> SourceResult<Item> {
        let url = self.url(&format!("{}?$select={UPDATED_FIELDS}", item_path(drive, item)));
        let fill = |request| if_match(request, etag).json(&body);
        let attempt = || async {
            read_json(
                self.send_to_graph(Method::PATCH, &url, Price::Write, RESPONSE_TIMEOUT, fill)
                    .await?,
            )
            .await
        };
        self.retrying(&format!("PATCH {url}"), Policy::KNOWN_ITEM, attempt).await
    }

    /// Moves an item to the recycle bin, unless it is gone or no longer has the `etag` that is
    /// given.
    pub async fn delete(&self, drive: &str, item: &str, etag: Option<&str>) -> SourceResult<()> {
        let url = self.url(&item_path(drive, item));
        match self.command(Method::DELETE, &url, |request| if_match(request, etag)).await {
            Err(error) if matches!(error.status(), Some(404 | 412)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Deletes an item past the recycle bin. It is no failure if the item is gone.
    pub async fn delete_for_good(&self, drive: &str, item: &str) -> SourceResult<()> {
        let url = self.url(&format!("{}/permanentDelete", item_path(drive, item)));
        // Graph wants a length with every POST.
        match self.command(Method::POST, &url, |request| request.header("content-length", 0)).await
        {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }

    /// Makes a write whose reply has no body.
    pub(super) async fn command(
        &self,
        method: Method,
        url: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> SourceResult<()> {
        let attempt =
            || self.send_to_graph(method.clone(), url, Price::Write, RESPONSE_TIMEOUT, &fill);
        self.retrying(&format!("{method} {url}"), Policy::WRITE, attempt).await.map(drop)
    }

    /// Lists the `~tmp` files that stand for unfinished uploads in a folder, each after the name
    /// that it holds.
    pub async fn upload_placeholders(
        &self,
        drive: &str,
        folder: &str,
    ) -> SourceResult<Vec<(String, Item)>> {
        let query = "$select=id,name,size,eTag,file,createdDateTime&$top=999";
        let mut link = Some(self.url(&format!("{}/children?{query}", item_path(drive, folder))));
        let mut placeholders = Vec::new();
        for _ in 0..MAX_PLACEHOLDER_PAGES {
            let Some(url) = link else { break };
            let page: ListPage<Item> = self.get(&url, Price::Listing).await?;
            placeholders.extend(page.value.into_iter().filter(Item::is_file).filter_map(|item| {
                let (_, held_name) = item.name.as_deref()?.strip_prefix("~tmp")?.split_once('_')?;
                Some((held_name.to_owned(), item))
            }));
            link = page.next_link;
        }
        Ok(placeholders)
    }

    /// Opens an upload session, which holds its name until it is finished or cancelled, or for a
    /// day.
    pub async fn start_session(
        &self,
        placement: &Placement<'_>,
        times: FileSystemInfo,
    ) -> SourceResult<NewSession> {
        let url = self.upload_url(placement, "createUploadSession").await?;
        let body = json!({"item": {
            "@microsoft.graph.conflictBehavior": placement.conflict_behavior(),
            "fileSystemInfo": facet(times),
        }});
        let attempt = || async {
            let fill = |request: RequestBuilder| request.json(&body);
            let response = self
                .send_to_graph(Method::POST, &url, Price::Write, RESPONSE_TIMEOUT, fill)
                .await?;
            let session_url = read_json::<SessionState>(response).await?.upload_url;
            let session_url =
                session_url.ok_or_else(|| SourceError::broken("the upload session has no URL"))?;
            Ok(NewSession { url: session_url, after_retry: self.is_in_doubt(&url) })
        };
        self.retrying(&url, Policy::WRITE, attempt).await
    }

    /// Sends the bytes at `offset` of a file of `size` bytes.
    pub async fn put_chunk(
        &self,
        session: &str,
        offset: u64,
        chunk: Bytes,
        size: u64,
    ) -> SourceResult<ChunkReply<Item>> {
        let range = format!("bytes {offset}-{}/{size}", offset + chunk.len() as u64 - 1);
        let call = format!("{session} {offset}");
        let attempt = || async {
            let timeout = self.upload_timeout(&call, CHUNK_TIMEOUT);
            let fill = |request: RequestBuilder| {
                request.header(CONTENT_RANGE, &range).body(chunk.clone()).timeout(timeout)
            };
            let response =
                match self.send_to_url(Method::PUT, session, Price::Write, timeout, fill).await {
                    Ok(response) if response.status() != 202 => return committed(response).await,
                    // An attempt that seemed to fail has stored some or all of these bytes.
                    Err(error) if error.status() == Some(416) => self.ask_session(session).await?,
                    response => response?,
                };
            match expected_offset(response).await? {
                Some(offset) => Ok(ChunkReply::Expecting(offset)),
                // It has every byte, so it is making the file that has failed. An empty POST has
                // that tried again.
                None => {
                    let fill = |request: RequestBuilder| {
                        request.header(CONTENT_LENGTH, 0).timeout(timeout)
                    };
                    committed(
                        self.send_to_url(Method::POST, session, Price::Write, timeout, fill)
                            .await?,
                    )
                    .await
                }
            }
        };
        self.retrying(&call, Policy::CHUNK, attempt).await
    }

    /// Fails unless the session is there, and admits the application.
    pub async fn session_status(&self, session: &str) -> SourceResult<()> {
        self.retrying(&format!("GET {session}"), Policy::CHUNK, || self.ask_session(session))
            .await
            .map(drop)
    }

    async fn ask_session(&self, session: &str) -> SourceResult<Response> {
        let fill = |request: RequestBuilder| request.timeout(RESPONSE_TIMEOUT);
        self.send_to_url(Method::GET, session, Price::Read, RESPONSE_TIMEOUT, fill).await
    }

    /// Releases a session, which would otherwise hold its file's name for a day.
    pub async fn cancel_session(&self, session: &str) -> SourceResult<()> {
        let attempt = || async {
            self.send_to_url(Method::DELETE, session, Price::Write, RESPONSE_TIMEOUT, |request| {
                request
            })
            .await
            .map(drop)
        };
        match self.retrying(session, Policy::CANCEL, attempt).await {
            Err(error) if error.status() == Some(404) => Ok(()),
            outcome => outcome,
        }
    }

    /// Whether an upload session has lately been refused to this application, so that opening
    /// another is of no use.
    pub fn are_sessions_refused(&self) -> bool {
        self.now() < lock(&self.client.url_access).sessions_refused_until
    }

    /// Whether an upload session has lately admitted this application.
    pub fn do_sessions_work(&self) -> bool {
        self.now() < lock(&self.client.url_access).sessions_work_until
    }

    /// Records that an upload session has admitted this application.
    pub fn note_sessions_work(&self) {
        lock(&self.client.url_access).sessions_work_until = self.now().after(REFUSAL_LIFE);
    }

    /// Records that a new upload session could not be opened or used, for want of a token or a
    /// permission.
    pub fn note_sessions_refused(&self) {
        lock(&self.client.url_access).sessions_refused_until = self.now().after(REFUSAL_LIFE);
    }
}

/// Passes pieces on until they end, or until the request does.
async fn feed(
    mut body: mpsc::Sender<Bytes>,
    mut pieces: BoxStream<'_, Result<Bytes>>,
) -> Result<()> {
    while let Some(piece) = pieces.try_next().await? {
        if body.send(piece).await.is_err() {
            break;
        }
    }
    Ok(())
}

fn if_match(request: RequestBuilder, etag: Option<&str>) -> RequestBuilder {
    match etag {
        Some(etag) => request.header(IF_MATCH, etag),
        None => request,
    }
}

async fn committed(response: Response) -> SourceResult<ChunkReply<Item>> {
    Ok(ChunkReply::Committed(read_json(response).await?))
}

/// `None` if the session wants nothing more.
async fn expected_offset(response: Response) -> SourceResult<Option<u64>> {
    let session: SessionState = read_json(response).await?;
    Ok(session.next_expected_ranges.first().and_then(|range| range.split('-').next()?.parse().ok()))
}

fn with_times(mut body: Value, times: Option<FileSystemInfo>) -> Value {
    if let Some(times) = times {
        body["fileSystemInfo"] = facet(times);
    }
    body
}

fn facet(times: FileSystemInfo) -> Value {
    let fields =
        [("createdDateTime", times.created_at), ("lastModifiedDateTime", times.modified_at)];
    fields.into_iter().filter_map(|(name, time)| Some((name, time?.to_string()))).collect()
}
