//! The services, limits and tenants that a step is given.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Authority, Workflow};
use crate::clock::{Clock, Deadline};
use crate::error::{Error, Result};
use crate::graph::GraphClient;
use crate::ledger::Ledger;
use crate::model::{GraphBudget, JobKind, JobStatus, Owner, Progress, TenantId, TenantPolicy};
use crate::queue::Queue;
use crate::repository::{KeyCache, PAGE_BYTES, STREAMING_THRESHOLD};
use crate::store::Store;

/// How much file content a process holds at once. One file that needs more is let through alone.
const CONTENT_BUDGET_KIB: u32 = 56 << 10;
/// The part of that which large files leave free, so that small ones go on beside them.
const RESERVED_KIB: usize = 8 << 10;

/// Receives a job's progress.
pub type Observer = Arc<dyn Fn(Progress) + Send + Sync>;

/// Sizes and degrees of concurrency. Tests lower them to reach with a few files what otherwise
/// takes millions.
#[derive(Debug, Clone)]
pub struct Limits {
    /// Files in flight in one batch.
    pub files_at_once: usize,
    /// Store requests in flight in one step. It also limits the writes of a restore's planner.
    pub requests_at_once: usize,
    /// From this size up, a file is large: it is stored in frames, through staging.
    pub large_from: u64,
    /// From this size up, an older version may be stored as a patch. Below it, that saves less than
    /// its requests cost.
    pub patch_from: u64,
    /// A restore uploads a file of up to this size in one request, even where it could have an
    /// upload session.
    pub small_upload: u64,
    /// Parts of one large file that are held at once, as far as there is memory to spare. 1
    /// overlaps nothing.
    pub parts_at_once: usize,
    /// Connections for one large file, if a single one proves slow.
    pub download_connections: usize,
    /// A large file is checkpointed no more often than this, since its transfer pauses for that.
    pub checkpoint_interval: Duration,
    /// Users and sites that a backup of a whole tenant works on at once, not counting those that
    /// take long, and as many mailboxes beside them. The embedded runner also copies or prunes this
    /// many at once.
    pub owners_at_once: usize,
    /// A first backup stores the history of up to this many files at once, since that hardly delays
    /// its snapshot.
    pub few_files: usize,
    /// How long a history job holds the owner lock before it commits.
    pub history_time: Duration,
    /// The most files in one batch.
    pub batch_files: usize,
    /// The most bytes in one batch. A larger file is a batch of its own.
    pub batch_bytes: u64,
    /// A crash repeats up to this many finished files of a batch.
    pub files_per_checkpoint: usize,
    /// Planning waits while this many batches are pending, so that download URLs are fresh when
    /// they are used.
    pub pending_batches: usize,
    /// Items that planning and committing handle between two checks of the deadline.
    pub items_per_round: usize,
    /// Edits that are held before the tree is rewritten.
    pub edits_per_flush: usize,
    /// The most JSON in one page of a tree.
    pub page_bytes: usize,
    /// Keys that a prune holds before it spills them to its run objects.
    pub keys_in_memory: usize,
    /// A larger object is copied in parts, so that no one request outlasts an invocation.
    pub max_single_copy: u64,
    /// How long 4 MiB of a download may take. At the slowest tolerated 256 KB/s that is 16 s, below
    /// the floor of 30 s.
    pub stall_budget: Duration,
    /// The longest interval at which a waiting step polls.
    pub max_poll: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            files_at_once: 8,
            requests_at_once: 32,
            large_from: STREAMING_THRESHOLD,
            patch_from: 64 << 10,
            small_upload: 4 << 20,
            parts_at_once: 6,
            download_connections: 5,
            checkpoint_interval: Duration::from_secs(2),
            owners_at_once: 16,
            few_files: 32,
            history_time: Duration::from_secs(5 * 60),
            batch_files: 64,
            batch_bytes: 32 << 20,
            files_per_checkpoint: 16,
            pending_batches: 64,
            items_per_round: 1000,
            edits_per_flush: 10_000,
            page_bytes: PAGE_BYTES,
            keys_in_memory: 200_000,
            max_single_copy: 1 << 30,
            stall_budget: Duration::from_secs(30),
            max_poll: Duration::from_secs(60),
        }
    }
}

/// One tenant's store, key and Graph client.
pub struct Tenant {
    pub store: Arc<dyn Store>,
    pub key_cache: KeyCache,
    pub graph: Arc<GraphClient>,
    pub budget: GraphBudget,
}

/// Another store that holds a tenant's backups.
pub struct Replica {
    pub store: Arc<dyn Store>,
    /// If it has a passphrase of its own.
    pub key_cache: Option<KeyCache>,
}

/// Finds a tenant's configuration, in the settings or in a stack's secrets.
#[async_trait]
pub trait Tenants: Send + Sync {
    /// Returns a tenant's store, key cache and Graph client. Fails with `Config` if the tenant is
    /// unknown.
    async fn get(&self, id: &TenantId) -> Result<Arc<Tenant>>;

    /// Opens one of a tenant's replicas. Fails with `Config` if it has none of that name.
    async fn replica(&self, id: &TenantId, name: &str) -> Result<Replica> {
        Err(Error::config(format!("Tenant {id} has no replica {name}.")))
    }

    /// Returns the Graph client of a tenant that another's backups are restored into, paced by its
    /// own budget. Fails with `Config` if the tenant is unknown.
    async fn target_graph(&self, id: &TenantId) -> Result<Arc<GraphClient>> {
        Err(Error::config(format!("There are no settings for the target tenant {id}.")))
    }

    /// Returns the tenant's current policy, or the default if it has none.
    async fn policy(&self, _id: &TenantId) -> Result<TenantPolicy> {
        Ok(TenantPolicy::default())
    }

    /// Returns the policy as it was read in the last few minutes, if it was, at no cost.
    fn cached_policy(&self, _id: &TenantId) -> Option<TenantPolicy> {
        None
    }

    /// Returns the tenants that the schedule backs up.
    async fn all(&self) -> Result<Vec<TenantId>> {
        Ok(Vec::new())
    }

    /// Drops what is cached of a tenant whose credentials were refused, so that they are read
    /// again.
    fn forget(&self, _id: &TenantId) {}
}

/// Tells other systems about jobs.
#[async_trait]
pub trait EventSink: Send + Sync {
    /// Is called at least once for each job that ends.
    async fn job_has_ended(&self, job: &JobStatus) -> Result<()>;

    /// Is called when a job asks to erase backups, whether or not it is allowed to.
    fn erasure_was_requested(&self, job: &JobStatus);

    /// Is called when the schedule has started at least one backup.
    fn schedule_has_run(&self);
}

/// What the invocations of one process share.
pub struct Services {
    pub ledger: Arc<dyn Ledger>,
    pub queue: Arc<dyn Queue>,
    pub clock: Arc<dyn Clock>,
    pub tenants: Arc<dyn Tenants>,
    pub workflows: fn(JobKind) -> &'static dyn Workflow,
    pub limits: Limits,
    /// Names the embedded runner that admits jobs here. `None` in a function.
    pub runner: Option<String>,
    /// What a function may be asked for. `None` in the embedded runner.
    pub authority: Option<Authority>,
    /// Whether a runner is known to have died.
    pub is_dead: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// Holds the run objects of an embedded job that may only read the tenant's store.
    pub scratch: Option<Arc<dyn Store>>,
    pub observer: Option<Observer>,
    pub events: Option<Arc<dyn EventSink>>,
    memory: Semaphore,
    parallel_downloads: Semaphore,
}

impl Services {
    /// Returns services with the default limits, and with no runner, authority or observer.
    pub fn new(
        ledger: Arc<dyn Ledger>,
        queue: Arc<dyn Queue>,
        clock: Arc<dyn Clock>,
        tenants: Arc<dyn Tenants>,
        workflows: fn(JobKind) -> &'static dyn Workflow,
    ) -> Self {
        let (limits, memory) = (Limits::default(), Semaphore::new(CONTENT_BUDGET_KIB as usize));
        Self {
            ledger,
            queue,
            clock,
            tenants,
            workflows,
            limits,
            runner: None,
            authority: None,
            is_dead: Box::new(|_| false),
            scratch: None,
            observer: None,
            events: None,
            memory,
            parallel_downloads: Semaphore::new(1),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Returns the limits for a job of this owner. A mailbox has only four connections, so more
    /// workers would only wait for each other: its batches are few and long.
    pub fn limits_for(&self, owner: Option<&Owner>) -> Limits {
        let mut limits = self.limits.clone();
        if owner.is_some_and(|owner| owner.workload().is_limited_by_owner()) {
            limits.batch_files *= 8;
            limits.batch_bytes *= 4;
            limits.files_per_checkpoint *= 8;
            // The embedded runner holds waiting batches back, which a queue cannot.
            if self.runner.is_none() {
                limits.pending_batches = limits.pending_batches.min(2);
            }
        }
        limits
    }

    /// Passes `progress` to the observer, if there is one.
    pub fn report_progress(&self, progress: Progress) {
        if let Some(observer) = &self.observer {
            observer(progress);
        }
    }

    /// Waits until `bytes` of file content may be held.
    pub async fn reserve_memory(&self, bytes: u64) -> Result<SemaphorePermit<'_>> {
        let kib = u32::try_from(bytes >> 10)
            .map_or(CONTENT_BUDGET_KIB, |kib| kib.min(CONTENT_BUDGET_KIB));
        self.memory.acquire_many(kib).await.map_err(Error::internal)
    }

    /// Reserves more memory without waiting. Returns `None` if others may need it.
    pub fn spare_memory(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let kib = u32::try_from(bytes >> 10).ok()?;
        let is_spare = self.memory.available_permits() >= kib as usize + RESERVED_KIB;
        if is_spare { self.memory.try_acquire_many(kib).ok() } else { None }
    }

    /// Returns permission to download over several connections, or `None` if another download has
    /// it. Their buffers hold up to 90 MiB besides the memory budget.
    pub fn permit_parallel_download(&self) -> Option<SemaphorePermit<'_>> {
        self.parallel_downloads.try_acquire().ok()
    }
}

/// The services and the deadline of one invocation.
pub struct Context<'a> {
    pub services: &'a Services,
    pub deadline: Deadline,
}

impl Deref for Context<'_> {
    type Target = Services;

    fn deref(&self) -> &Services {
        self.services
    }
}
