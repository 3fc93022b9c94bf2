//! The running simulator: its addresses, clock, rules and traffic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;

use crate::faults::{ActiveRule, Effect};
use crate::http::Server;
use crate::model::Shared;
use crate::{Counters, Fault, Options, Proxy, Request, Tenant, When};

/// Serves from threads of its own, so it works with or without an async runtime around it. It stops
/// when the last clone is dropped; handles to tenants and drives do not keep it running.
#[derive(Clone)]
pub struct Simulator {
    pub(super) world: Shared,
    _server: Arc<Server>,
}

impl Simulator {
    /// Starts with no tenants, on free ports.
    pub fn start(options: Options) -> io::Result<Self> {
        Self::start_on(0, options)
    }

    /// Serves sign-in and Graph on `port`. The origin of download and upload URLs takes any free
    /// one.
    pub fn start_on(port: u16, options: Options) -> io::Result<Self> {
        Server::start(port, options).map(Self::new)
    }

    /// Serves under Microsoft's host names, for a client that cannot be given others. The only way
    /// in is the proxy.
    pub fn start_behind_proxy(options: Options) -> io::Result<(Self, Proxy)> {
        Server::start_behind_proxy(options).map(|(server, proxy)| (Self::new(server), proxy))
    }

    fn new(server: Server) -> Self {
        Self { world: server.world.clone(), _server: Arc::new(server) }
    }

    /// Returns the origin to sign in at, for `SVC_LOGIN_URL`.
    pub fn login_url(&self) -> String {
        self.world.lock().login_origin.clone()
    }

    /// Returns Graph's URL, which ends in `/v1.0`.
    pub fn graph_url(&self) -> String {
        format!("{}/v1.0", self.world.lock().graph_origin)
    }

    /// Adds a tenant whose sites are at `{name}.sharepoint.com`, with an app that may read and
    /// write everything.
    pub fn add_tenant(&self, name: &str) -> Tenant {
        let index = self.world.lock().add_tenant(name);
        Tenant { world: self.world.clone(), index }
    }

    /// Changes options for the requests and edits that follow.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.world.lock().options);
    }

    /// Replaces the clock behind item times, expiry, the quota and `Retry-After`. It must not call
    /// the simulator.
    pub fn set_clock(&self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) {
        self.world.lock().clock = Arc::new(clock);
    }

    /// Returns the time by the simulator's clock.
    pub fn now(&self) -> Timestamp {
        self.world.lock().now()
    }

    /// Expires every access token issued so far.
    pub fn expire_tokens(&self) {
        self.world.lock().tokens.clear();
    }

    /// Expires every download URL issued so far.
    pub fn expire_download_urls(&self) {
        self.world.lock().url_generation += 1;
    }

    /// Expires every next link issued so far, except delta's.
    pub fn expire_page_tokens(&self) {
        self.world.lock().page_generation += 1;
    }

    /// How many upload sessions are neither finished, cancelled nor expired.
    pub fn open_upload_sessions(&self) -> usize {
        let mut world = self.world.lock();
        world.sweep_sessions();
        let now = world.now();
        let attachments = world.mailboxes.values().flat_map(|mailbox| mailbox.uploads.values());
        world.sessions.len() + attachments.filter(|upload| upload.expires > now).count()
    }

    /// Makes matching requests fail. Of several faults that match, the one injected first applies.
    pub fn inject(&self, when: When, fault: impl Into<Fault>) -> Rule {
        self.add_rule(when, Effect::Fault(fault.into()))
    }

    /// Fails `percent` of all requests but sign-in, with a 429, a 503 or a cut connection.
    pub fn fail_randomly(&self, percent: u8, retry_after_seconds: u32) -> Rule {
        let throttle = |status| Fault::throttle(status, retry_after_seconds);
        let cut = Fault::OneOf(vec![Fault::Disconnect, Fault::CutHalfway]);
        self.inject(
            When::graph().percent(percent),
            Fault::OneOf(vec![throttle(429), throttle(503), cut]),
        )
    }

    /// Runs `hook` before a matching request is served. Hooks may block, and may edit drives.
    pub fn before(&self, when: When, hook: impl Fn(&Request) + Send + Sync + 'static) -> Rule {
        self.add_rule(when, Effect::Before(Arc::new(hook)))
    }

    /// Runs `hook` once the response is decided, before the client sees it.
    pub fn after(&self, when: When, hook: impl Fn(&Request) + Send + Sync + 'static) -> Rule {
        self.add_rule(when, Effect::After(Arc::new(hook)))
    }

    /// Runs `hook` when that many bytes of the response's body are sent. An edit that it makes
    /// shows in the next request; this response continues with the content that it began with.
    pub fn after_bytes(
        &self,
        when: When,
        bytes: u64,
        hook: impl Fn(&Request) + Send + Sync + 'static,
    ) -> Rule {
        self.add_rule(when, Effect::AfterBytes(bytes, Arc::new(hook)))
    }

    /// Removes every fault and hook.
    pub fn clear_rules(&self) {
        // A hook may own a handle whose drop takes the lock, so the rules must outlive the guard.
        let _rules = std::mem::take(&mut self.world.lock().rules);
    }

    fn add_rule(&self, when: When, effect: Effect) -> Rule {
        let fired = Arc::new(AtomicU64::new(0));
        self.world.lock().rules.push(ActiveRule { when, effect, fired: fired.clone() });
        Rule { world: self.world.clone(), fired }
    }

    /// Returns every request since the last reset, in the order of their responses.
    pub fn requests(&self) -> Vec<Request> {
        self.world.lock().log.clone()
    }

    /// Returns the totals since the last reset.
    pub fn counters(&self) -> Counters {
        self.world.lock().counters.clone()
    }

    /// Empties the request log and zeroes the counters.
    pub fn reset_traffic(&self) {
        self.world.lock().reset_traffic();
    }
}

/// A handle to an active fault or hook. Dropping the handle leaves it active.
#[derive(Clone)]
pub struct Rule {
    world: Shared,
    fired: Arc<AtomicU64>,
}

impl Rule {
    /// How many requests it has been applied to.
    pub fn fired(&self) -> u64 {
        self.fired.load(Ordering::SeqCst)
    }

    /// Stops this fault or hook from applying to further requests.
    pub fn remove(&self) {
        let is_this = |rule: &mut ActiveRule| Arc::ptr_eq(&rule.fired, &self.fired);
        let _removed = self.world.lock().rules.extract_if(.., is_this).next();
    }
}
