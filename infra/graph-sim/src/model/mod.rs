//! Everything the simulator knows, with no notion of HTTP.
//!
//! It may import the crate's plain types, but not `http` or `api`.

mod directory;
mod drive;
mod exposure;
mod item;
mod journal;
pub(crate) mod mailbox;
mod mirror;
pub(crate) mod names;
mod principal;
mod session;
mod sharing;
mod throttle;

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

pub use directory::NoDrive;
pub(crate) use directory::{SiteState, TenantState, UserState};
pub(crate) use drive::{Conflict, DriveState, ROOT};
pub use exposure::Exposure;
pub(crate) use item::{Body, Item, Key, Times};
pub use item::{KeptTags, OddEntry, Quirks, Version};
pub(crate) use mirror::Mirror;
pub use mirror::Skipped;
pub(crate) use principal::{GroupKind, GroupState, Who};
pub use principal::{Principal, Reader};
pub(crate) use session::{Destination, Session};
pub use sharing::{Link, LinkScope, Mail, Role};
pub(crate) use sharing::{Permission, SiteSharing};
pub(crate) use throttle::Throttle;

use crate::faults::ActiveRule;
use crate::{Counters, Options, Request, random};

pub(crate) type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// Tenants, users, sites and drives refer to each other by position, and are never taken out.
pub(crate) struct World {
    pub options: Options,
    pub clock: Clock,
    pub login_origin: String,
    pub graph_origin: String,
    pub content_origin: String,
    pub tenants: Vec<TenantState>,
    pub users: Vec<UserState>,
    pub groups: Vec<GroupState>,
    pub sites: Vec<SiteState>,
    pub drives: Vec<DriveState>,
    pub drives_by_id: HashMap<String, usize>,
    /// By user.
    pub mailboxes: HashMap<usize, mailbox::MailboxState>,
    pub tokens: HashMap<String, Grant>,
    pub sessions: HashMap<u64, Session>,
    /// Download URLs signed under an earlier generation are expired.
    pub url_generation: u64,
    pub rules: Vec<ActiveRule>,
    /// Next links issued under an earlier generation are expired.
    pub page_generation: u64,
    pub fault_rng: fastrand::Rng,
    pub log: Vec<Request>,
    pub counters: Counters,
    pub mail: Vec<Mail>,
    /// Rises whenever a list of permissions or a group changes.
    pub access_revision: u64,
    /// `None` until a test asks for it.
    pub exposure: Option<exposure::ExposureLog>,
    pub seed: u64,
    /// Ids have their own sequence, so that they do not depend on the traffic so far.
    id_rng: fastrand::Rng,
    serial: u64,
}

/// What an access token stands for.
pub(crate) struct Grant {
    pub tenant: usize,
    /// The origin that it was issued for.
    pub audience: String,
    pub by_certificate: bool,
    pub expires: Timestamp,
}

impl World {
    pub fn new(
        options: Options,
        [login_origin, graph_origin, content_origin]: [String; 3],
    ) -> Self {
        Self {
            clock: Arc::new(Timestamp::now),
            login_origin,
            graph_origin,
            content_origin,
            tenants: Vec::new(),
            users: Vec::new(),
            groups: Vec::new(),
            sites: Vec::new(),
            drives: Vec::new(),
            drives_by_id: HashMap::new(),
            mailboxes: HashMap::new(),
            page_generation: 0,
            tokens: HashMap::new(),
            sessions: HashMap::new(),
            url_generation: 0,
            rules: Vec::new(),
            fault_rng: fastrand::Rng::with_seed(random::nth(options.seed, 0)),
            log: Vec::new(),
            counters: Counters::default(),
            mail: Vec::new(),
            access_revision: 0,
            exposure: None,
            seed: options.seed,
            id_rng: fastrand::Rng::with_seed(random::nth(options.seed, 1)),
            serial: 0,
            options,
        }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// A number never given out before, and never zero.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn reset_traffic(&mut self) {
        self.log.clear();
        self.counters = Counters::default();
        self.mailboxes.values_mut().for_each(|mailbox| mailbox.limits.most_at_once = 0);
    }

    /// Returns an id that nothing has yet.
    pub fn new_uuid(&mut self) -> String {
        random::uuid(self.id_rng.u64(..))
    }
}

/// Adds a duration, and saturates instead of overflowing.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    /// A test that panics in a closure should fail once, not take every later call with it.
    pub fn lock(&self) -> Locked<'_> {
        Locked(self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Every request and every edit holds this guard. Dropping it records who can read what, so no
/// visible state is missed.
pub(crate) struct Locked<'a>(MutexGuard<'a, World>);

impl Deref for Locked<'_> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.0
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.0.note_exposure();
    }
}
