//! Requests to one mailbox, within its four connections, its budget and its throttle pause.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::client::{Graph, Price, RESPONSE_TIMEOUT, read_json};
use super::endpoints::encode_id;
use super::item::ListPage;
use super::request::UNTIMED_THROTTLE;
use super::retry::Policy;
use crate::clock::{Deadline, TimeExt};
use crate::crypto::Checksum;
use crate::model::{GRAPH_SERVICE_LIMITS, WaitReason};
use crate::source::{MailboxPacer, PagePosition, SourceError, SourceResult};
use crate::util::lock;

/// Without it, an item gets a new id with every move.
const IMMUTABLE_IDS: &str = "IdType=\"ImmutableId\"";
const PAGE_SIZE: u32 = 500;
/// After a failure, since a large page can take Exchange too long.
const SMALL_PAGE_SIZE: u32 = 50;
/// Exchange builds a message before it sends the first byte. Stalls after that have a shorter limit.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(120);
const RENEW_EVERY: Duration = Duration::from_secs(5);

/// One step's use of one mailbox. Paths are encoded, and start with a slash after `/users/{id}`.
#[derive(Clone)]
pub struct Mailbox {
    graph: Graph,
    user_id: String,
}

/// One page of a listing or of delta.
pub struct MailPage {
    pub entries: Vec<Value>,
    pub next_link: Option<String>,
    pub delta_link: Option<String>,
}

impl MailPage {
    /// Whether it has entries, and others than the page whose hash is `last`. It then takes that
    /// page's place. Exchange has repeated one page for ever, under ever new links.
    pub fn differs_from(&self, last: &mut String) -> bool {
        let ids: String = self.entries.iter().filter_map(|entry| entry["id"].as_str()).collect();
        let hash = Checksum::of(ids.as_bytes()).short();
        std::mem::replace(last, hash) != *last && !ids.is_empty()
    }
}

/// A response that is being read. It holds one of the mailbox's connections until it is dropped.
pub struct MailResponse {
    response: Response,
    pacer: Arc<dyn MailboxPacer>,
    _connection: OwnedSemaphorePermit,
}

impl MailResponse {
    /// Returns the next bytes, or `None` once the body has ended cleanly.
    pub async fn chunk(&mut self) -> SourceResult<Option<Bytes>> {
        self.pacer.renew().await?;
        let chunk = async { Ok(self.response.chunk().await?) };
        while_leased(&*self.pacer, RESPONSE_TIMEOUT, chunk).await
    }

    /// Reads the rest as JSON.
    pub async fn json<T: serde::de::DeserializeOwned>(self) -> SourceResult<T> {
        let Self { response, pacer, _connection } = self;
        while_leased(&*pacer, RESPONSE_TIMEOUT, read_json(response)).await
    }
}

impl Graph {
    /// Returns the handle for a user's mailbox. Makes no request.
    pub fn mailbox(&self, user_id: &str) -> Mailbox {
        Mailbox { graph: self.clone(), user_id: user_id.to_owned() }
    }

    /// Leaves the mailboxes that the step has used to other processes. If that fails, their leases
    /// run out within seconds.
    pub async fn leave_mailboxes(&self) {
        let used = std::mem::take(&mut *lock(&self.mailboxes));
        let left = futures::future::join_all(used.into_values().map(MailboxPacer::leave)).await;
        for error in left.into_iter().filter_map(Result::err) {
            tracing::info!(%error, "a mailbox's lease is left to run out");
        }
    }
}

impl Mailbox {
    /// Returns the whole URL of a path.
    pub fn url(&self, path: &str) -> String {
        self.graph.url(&format!("/users/{}{path}", encode_id(&self.user_id)))
    }

    /// Returns how many requests are worth sending side by side. More would only wait.
    pub fn requests_at_once(&self) -> usize {
        self.graph.requests_at_once.min(GRAPH_SERVICE_LIMITS.outlook.concurrent_requests as usize)
    }

    /// Returns the time by the step's clock.
    pub fn now(&self) -> Timestamp {
        self.graph.now()
    }

    /// Whether the step should start nothing more.
    pub fn is_late(&self) -> bool {
        self.graph.deadline.as_ref().is_some_and(Deadline::is_near)
    }

    /// Fails with a wait that is already over if the step is late, so that the next one goes on.
    pub fn yield_if_late(&self) -> SourceResult<()> {
        if self.is_late() {
            return Err(SourceError::Wait {
                until: self.graph.now(),
                reason: WaitReason::Retrying,
            });
        }
        Ok(())
    }

    /// Reads one item, with retries.
    pub async fn get(&self, path: &str) -> SourceResult<Value> {
        self.get_preferring(path, "").await
    }

    /// As [`Self::get`], with more for the `Prefer` header.
    pub async fn get_preferring(&self, path: &str, preference: &str) -> SourceResult<Value> {
        let url = self.url(path);
        let attempt =
            || async { self.send(Method::GET, &url, preference, None).await?.json().await };
        self.retrying(&url, attempt).await
    }

    /// Reads the page at a whole URL, with retries.
    pub async fn page(&self, url: &str) -> SourceResult<MailPage> {
        let attempt = || async {
            let size = if self.graph.failures(url) == 0 { PAGE_SIZE } else { SMALL_PAGE_SIZE };
            let preference = format!("odata.maxpagesize={size}");
            self.send(Method::GET, url, &preference, None).await?.json::<ListPage<Value>>().await
        };
        let ListPage { value, next_link, delta_link } = self.retrying(url, attempt).await?;
        Ok(MailPage { entries: value, next_link, delta_link })
    }

    /// Returns every entry of a list once, or fails.
    pub async fn list(&self, path: &str) -> SourceResult<Vec<Value>> {
        let mut position = PagePosition::default();
        let mut entries = Vec::new();
        let mut ids = HashSet::new();
        loop {
            let page = self.page(&position.link.clone().unwrap_or_else(|| self.url(path))).await?;
            let count_before = entries.len();
            entries.extend(page.entries.into_iter().filter(|it| ids.insert(it["id"].to_string())));
            let Some(link) = page.next_link else { return Ok(entries) };
            position = position.follow(link, entries.len() > count_before)?;
        }
    }

    /// Reads a whole body of at most `limit` bytes, with retries.
    pub async fn bytes(&self, path: &str, limit: usize) -> SourceResult<Vec<u8>> {
        let url = self.url(path);
        let attempt = || async {
            let mut response = self.send(Method::GET, &url, "", None).await?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > limit {
                    return Err(SourceError::refused(413, "it is longer than any can be".into()));
                }
            }
            Ok(body)
        };
        self.retrying(&url, attempt).await
    }

    /// Repeats `attempt` under the retry policy for a mailbox. `call` names it, so that its attempts
    /// are counted across invocations. It must be safe to repeat.
    pub async fn retrying<T, F>(&self, call: &str, attempt: impl Fn() -> F) -> SourceResult<T>
    where
        F: Future<Output = SourceResult<T>>,
    {
        self.graph.retrying(call, Policy::MAILBOX, attempt).await
    }

    /// As [`Self::retrying`], for a call about an item that has just been made. A 404 is waited out.
    pub async fn retrying_on_new_item<T, F>(
        &self,
        call: &str,
        attempt: impl Fn() -> F,
    ) -> SourceResult<T>
    where
        F: Future<Output = SourceResult<T>>,
    {
        self.graph.retrying(call, Policy::NEW_MAIL_ITEM, attempt).await
    }

    /// Makes one attempt at sending JSON to a path, and returns the JSON of the response.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> SourceResult<Value> {
        let body = Some(("application/json", body.to_string().into()));
        self.send(method, &self.url(path), "", body).await?.json().await
    }

    /// Sets fields of an item that has just been made, with retries.
    pub async fn patch(&self, path: &str, fields: &Value) -> SourceResult<()> {
        let attempt = || self.write(Method::PATCH, path, fields);
        self.retrying_on_new_item(&format!("PATCH {path}"), attempt).await.map(drop)
    }

    /// Sends the bytes at `offset` of an attachment of `size` bytes to its upload session, with
    /// retries. Returns the session's reply, or `None` once the attachment is whole.
    pub async fn put_range(
        &self,
        session: &str,
        offset: usize,
        range: Bytes,
        size: usize,
    ) -> SourceResult<Option<Value>> {
        let content_range =
            format!("bytes {offset}-{}/{size}", (offset + range.len()).saturating_sub(1));
        let fill = |request: RequestBuilder| {
            request
                .header("content-type", "application/octet-stream")
                .header("content-range", &content_range)
                .body(range.clone())
        };
        let attempt = || async {
            let sending = self.graph.send_unsigned(Method::PUT, session, Price::Mailbox, fill);
            let reply = self.paced(range.len(), sending).await?;
            if reply.response.status() == 201 { Ok(None) } else { reply.json().await.map(Some) }
        };
        self.graph.retrying(session, Policy::CHUNK, attempt).await
    }

    /// Ends an upload session. If that is refused, the session runs out by itself.
    pub async fn cancel_upload(&self, session: &str) -> SourceResult<()> {
        let sending = self.graph.send_unsigned(Method::DELETE, session, Price::Mailbox, |it| it);
        match self.paced(0, sending).await {
            Err(error) if !error.is_local() => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes one attempt at a whole URL on Graph. `preference` is added to the `Prefer` header, and
    /// `body` is its content type and its bytes.
    pub async fn send(
        &self,
        method: Method,
        url: &str,
        preference: &str,
        body: Option<(&str, Bytes)>,
    ) -> SourceResult<MailResponse> {
        let prefer =
            [IMMUTABLE_IDS, preference].join(if preference.is_empty() { "" } else { ", " });
        let fill = |request: RequestBuilder| {
            let request = request.header("prefer", &prefer);
            match &body {
                Some((kind, bytes)) => request.header("content-type", *kind).body(bytes.clone()),
                None => request,
            }
        };
        let sending = self.graph.send_to_graph(method, url, Price::Mailbox, DOWNLOAD_TIMEOUT, fill);
        self.paced(body.as_ref().map_or(0, |(_, bytes)| bytes.len()), sending).await
    }

    /// Sends a request once the mailbox has a connection and the budget for it.
    async fn paced(
        &self,
        upload_bytes: usize,
        sending: impl Future<Output = SourceResult<Response>>,
    ) -> SourceResult<MailResponse> {
        let pacer = self.pacer();
        let connection = loop {
            let connection = pacer.connection().await?;
            let Some(until) = pacer.admit(upload_bytes as u64).await? else { break connection };
            drop(connection);
            self.graph.wait(until, WaitReason::Throttled).await?;
        };
        let error = match while_leased(&*pacer, FIRST_BYTE_TIMEOUT, sending).await {
            Ok(response) => return Ok(MailResponse { response, pacer, _connection: connection }),
            Err(error) => error,
        };
        let retry_at = error.refusal().and_then(|response| response.retry_at);
        let untimed =
            (error.status() == Some(429)).then(|| self.graph.now().after(UNTIMED_THROTTLE));
        if let Some(until) = retry_at.or(untimed) {
            pacer.pause(until).await?;
        }
        Err(error)
    }

    fn pacer(&self) -> Arc<dyn MailboxPacer> {
        let Self { graph, user_id } = self;
        let mut used = lock(&graph.mailboxes);
        used.entry(user_id.clone()).or_insert_with(|| graph.client.pacer.mailbox(user_id)).clone()
    }
}

/// Waits for `work` for up to `timeout`, and keeps the mailbox's lease meanwhile.
async fn while_leased<T>(
    pacer: &dyn MailboxPacer,
    timeout: Duration,
    work: impl Future<Output = SourceResult<T>>,
) -> SourceResult<T> {
    let mut work = pin!(work);
    for _ in 0..timeout.as_secs() / RENEW_EVERY.as_secs() {
        match tokio::time::timeout(RENEW_EVERY, &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => pacer.renew().await?,
        }
    }
    Err(SourceError::broken("the request was not answered in time"))
}
