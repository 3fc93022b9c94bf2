//! The state of the client: what a tenant keeps between invocations, and what one step keeps.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Response;
use serde::de::DeserializeOwned;

use super::cache::{ArchiveReport, ClockReading, KnownRoutes, Tokens, UrlAccess};
use super::credentials::Credentials;
use super::endpoints::Endpoints;
use super::headers;
use crate::clock::{Clock, Deadline, clock_lead};
use crate::error::{Error, Result};
use crate::model::{GraphCost, TenantId};
use crate::source::{Attempts, MailboxPacer, Pacer, Priority, SourceError, SourceResult};
use crate::util::lock;

/// Microsoft gives priority to traffic that names itself in this form.
const USER_AGENT: &str = concat!("NONISV|svc|svc/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an ordinary call may take, with its whole response.
pub(super) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// One tenant's connections, tokens and caches. It is kept between invocations.
pub struct GraphClient {
    pub(super) http: reqwest::Client,
    pub(super) tenant: TenantId,
    pub(super) endpoints: Endpoints,
    pub(super) credentials: Result<Credentials>,
    /// Whether it serves restores from another tenant, whose errors must say which one is meant.
    pub(super) is_target: bool,
    pub(super) tokens: tokio::sync::Mutex<Tokens>,
    pub(super) routes: Mutex<KnownRoutes>,
    pub(super) url_access: Mutex<UrlAccess>,
    pub(super) clock_reading: Mutex<Option<ClockReading>>,
    pub(super) archives: tokio::sync::Mutex<Option<ArchiveReport>>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) pacer: Arc<dyn Pacer>,
}

impl GraphClient {
    /// Fails if TLS cannot be set up. Missing `credentials` are only reported by the first request,
    /// since some operations make none.
    pub fn new(
        tenant: TenantId,
        endpoints: Endpoints,
        credentials: Result<Credentials>,
        pacer: Arc<dyn Pacer>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let builder = reqwest::Client::builder();
        let builder = if endpoints.is_plain_http() { builder.no_proxy() } else { builder };
        let http = builder
            .user_agent(USER_AGENT)
            // Over HTTP/2 all transfers share one connection, and one that is not being read holds
            // up the others.
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(|error| {
                Error::config(format!("Cannot set up HTTPS: {}.", SourceError::from(error)))
            })?;
        Ok(Self::over(http, tenant, endpoints, credentials, pacer, clock))
    }

    /// Marks it as the client of a tenant that another's backups are restored into.
    pub fn for_target(self) -> Self {
        Self { is_target: true, ..self }
    }

    /// Returns a client that never signs in, and fails each call with `error`.
    pub fn refusing(&self, error: Error) -> Self {
        let Self { http, tenant, endpoints, pacer, clock, .. } = self;
        let (tenant, endpoints) = (tenant.clone(), endpoints.clone());
        Self::over(http.clone(), tenant, endpoints, Err(error), pacer.clone(), clock.clone())
    }

    fn over(
        http: reqwest::Client,
        tenant: TenantId,
        endpoints: Endpoints,
        credentials: Result<Credentials>,
        pacer: Arc<dyn Pacer>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            http,
            tenant,
            endpoints,
            credentials,
            is_target: false,
            tokens: Default::default(),
            routes: Mutex::default(),
            url_access: Mutex::default(),
            clock_reading: Mutex::default(),
            archives: Default::default(),
            clock,
            pacer,
        }
    }
}

/// One step's use of Graph: its deadline, its cost, and its calls that are being retried. Clones
/// share those.
#[derive(Clone)]
pub struct Graph {
    pub(super) client: Arc<GraphClient>,
    pub(super) deadline: Option<Deadline>,
    pub(super) attempts: Arc<Mutex<Attempts>>,
    /// The most attempts that any call gets, throttled ones aside.
    pub(super) max_attempts: u32,
    pub(super) priority: Priority,
    pub(super) cost: Arc<Mutex<GraphCost>>,
    /// Those that the step has used, by user id.
    pub(super) mailboxes: Arc<Mutex<HashMap<String, Arc<dyn MailboxPacer>>>>,
    /// The most requests that a listing sends side by side.
    pub(super) requests_at_once: usize,
}

/// What a request is charged, in resource units.
#[derive(Clone, Copy)]
pub(super) enum Price {
    /// One item, or delta with a token.
    Read,
    Download,
    Listing,
    Write,
    Permissions,
    /// Costs the same. Its 429 may be about the one item, and does not pause the tenant.
    SharingChange,
    /// The directory has a far larger budget of its own, which is not paced.
    Identity,
    /// Each mailbox has its own budget and pause, which the caller keeps to.
    Mailbox,
}

impl Graph {
    /// With a deadline, a long wait ends a call with [`SourceError::Wait`]. Without one, every wait
    /// is slept through. `attempts` are those that an earlier invocation has left.
    pub fn new(
        client: Arc<GraphClient>,
        priority: Priority,
        deadline: Option<Deadline>,
        attempts: Attempts,
    ) -> Self {
        Self {
            client,
            deadline,
            attempts: Arc::new(Mutex::new(attempts)),
            max_attempts: u32::MAX,
            priority,
            cost: Arc::default(),
            mailboxes: Arc::default(),
            requests_at_once: usize::MAX,
        }
    }

    /// Returns a handle in the background, with no deadline.
    pub fn unhurried(client: Arc<GraphClient>) -> Self {
        Self::new(client, Priority::Background, None, Attempts::default())
    }

    /// Returns the client that it uses.
    pub fn client(&self) -> Arc<GraphClient> {
        self.client.clone()
    }

    /// Limits how many requests a listing sends side by side.
    pub fn with_requests_at_once(self, requests_at_once: usize) -> Self {
        Self { requests_at_once, ..self }
    }

    /// Returns a handle that gives each call at most `max_attempts`, for results that the caller
    /// can do without.
    pub fn briefly(&self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self.clone() }
    }

    /// Returns what the step's next invocation needs to go on counting attempts.
    pub fn attempts(&self) -> Attempts {
        lock(&self.attempts).clone()
    }

    /// Returns the cost since this was last called.
    pub fn take_cost(&self) -> GraphCost {
        std::mem::take(&mut lock(&self.cost))
    }

    pub(super) fn now(&self) -> Timestamp {
        self.client.clock.now()
    }

    /// Returns the whole URL of an encoded path that starts with a slash.
    pub(super) fn url(&self, path: &str) -> String {
        self.client.endpoints.graph_url(path)
    }

    /// Compares the clock with the `Date` of the response to a request that was `sent` then.
    pub(super) fn note_time(&self, sent: Timestamp, response: &Response) {
        let at = self.now();
        if let Some(date) = headers::date(response.headers()) {
            let lead = Some(clock_lead(sent, at, date));
            *lock(&self.client.clock_reading) = Some(ClockReading { at, lead });
        }
    }
}

/// Reads a body as JSON. One that does not fit `T` is [`SourceError::Broken`], and so is retried.
pub(super) async fn read_json<T: DeserializeOwned>(response: Response) -> SourceResult<T> {
    let status = response.status();
    let body = read_body(response).await?;
    // The parser's own message could quote a file name.
    serde_json::from_slice(&body)
        .map_err(|_| SourceError::broken(format!("the answer (HTTP {status}) is unreadable")))
}

/// Reads a whole body. Fails if it is longer than any that Graph should send.
pub(super) async fn read_body(mut response: Response) -> SourceResult<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_RESPONSE_BYTES {
            return Err(SourceError::broken("the answer is too long"));
        }
    }
    Ok(body)
}
