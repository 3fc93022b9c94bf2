//! The public API. This is the top layer: it may import any other module, and none imports it.

mod acknowledgements;
mod audit;
mod browse;
mod checks;
mod directory;
mod each_owner;
mod files;
mod health;
mod holds;
mod incidents;
mod jobs;
mod mail;
mod overrides;
mod preview;
mod protection;
mod recovery;
mod replicas;
mod stack;
mod stores;
mod upkeep;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use self::files::{Drive, Files, Site};
pub use self::jobs::Jobs;
pub use self::mail::Mail;
pub use self::overrides::Overrides;
pub use self::preview::InnerLink;
pub use self::stack::Stack;

use crate::aws;
use crate::crypto::random_hex;
use crate::error::Result;
use crate::jobs::known_stores::{KnownStore, StoreRole};
use crate::jobs::{Limits, Observer, Services, Tenants};
use crate::ledger::{Ledger, SqliteLedger};
use crate::model::{GraphBudget, Job, JobReport, Progress, TenantId, Workload};
use crate::queue::{MemoryQueue, Queue};
use crate::repository::Bucket;
use crate::runtime::{
    ConfiguredTenant, Embedded, Registry, RunnerLock, Wiring, complete_from_stack, workflow,
};
use crate::settings::{Settings, StoreLocation};
use crate::store::DirectoryStore;
use crate::util::lock;

/// One tenant's backups. Cheap to clone.
///
/// The passphrase, and the data key once it is unwrapped, stay in memory until the last clone is
/// dropped. The key is only used while the store still holds the wrapper that it came from.
#[derive(Clone)]
pub struct Svc(Arc<Inner>);

struct Inner {
    configured: Arc<ConfiguredTenant>,
    limits: Limits,
    step_time: Duration,
    observer: Mutex<Option<Observer>>,
    interrupted: Arc<AtomicBool>,
}

impl fmt::Debug for Svc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Svc").field("tenant_id", &self.settings().tenant_id).finish_non_exhaustive()
    }
}

impl Svc {
    /// Checks the settings and opens the ledger. With a stack, missing settings are taken from its
    /// secrets. It does not contact Graph or the store. Fails with `Config` if a setting is
    /// unusable.
    pub async fn connect(settings: Settings) -> Result<Self> {
        Self::connect_with(settings, Overrides::default()).await
    }

    async fn connect_with(mut settings: Settings, overrides: Overrides) -> Result<Self> {
        settings.check()?;
        let Overrides { clock, store, replica_store, ledger, key_cost, limits, step_time } =
            overrides;
        let aws = tokio::sync::OnceCell::new();
        if let Some(stack) = &settings.stack.clone() {
            settings = complete_from_stack(
                settings,
                Registry { aws: aws.get_or_try_init(aws::try_load_config).await?, stack },
            )
            .await?;
        }
        let ledger: Arc<dyn Ledger> = match (ledger, &settings.stack) {
            (Some(ledger), _) => ledger,
            (None, Some(stack)) => {
                aws::open_ledger(aws.get_or_try_init(aws::try_load_config).await?, stack)
            }
            (None, None) => Arc::new(SqliteLedger::open(&settings.ledger_file()?)?),
        };
        let configured = Arc::new(ConfiguredTenant::new(
            settings,
            Wiring { ledger, clock, aws, store, replica_store, key_cost },
        ));
        Ok(Self(Arc::new(Inner {
            configured,
            limits,
            step_time,
            observer: Mutex::default(),
            interrupted: Arc::default(),
        })))
    }

    /// Returns the operations on OneDrive users.
    pub fn drive(&self) -> Drive<'_> {
        Drive(self.files(Workload::Drive))
    }

    /// Returns the operations on SharePoint sites.
    pub fn site(&self) -> Site<'_> {
        Site(self.files(Workload::Site))
    }

    /// Returns the operations on mailboxes.
    pub fn mail(&self) -> Mail<'_> {
        Mail(self.files(Workload::Mail))
    }

    /// Returns the operations that all workloads have in common, for one of them.
    pub fn files(&self, workload: Workload) -> Files<'_> {
        Files { svc: self, workload }
    }

    /// Returns the operations on the ledger's jobs and the stack's queues.
    pub fn jobs(&self) -> Jobs<'_> {
        Jobs { svc: self }
    }

    /// Runs a job in this process and returns its report. An interrupted job with the same request
    /// is resumed. A backup first finishes the interrupted one, and reports both.
    pub async fn run(&self, job: Job) -> Result<JobReport> {
        // On the heap, or a caller with a few such calls in one function overflows its stack in a
        // debug build.
        Box::pin(self.run_to_completion(job)).await
    }

    async fn run_to_completion(&self, job: Job) -> Result<JobReport> {
        job.validate()?;
        let job = audit::with_requester(job);
        // The clock is checked before the ledger is written to. The job reports any other fault of
        // the settings.
        if let Ok(tenant) = self.0.configured.get(&job.tenant_id).await
            && let Ok(graph) = self.graph_for(job.target_tenant()).await
        {
            tenant.check_clock_by(graph, &*self.0.configured.wiring.clock).await?;
        }
        let runner_lock = RunnerLock::acquire(&self.settings().state_directory()?)?;
        let embedded = self.embedded(Some(&runner_lock))?;
        let job_id = embedded.resume(&job).await?.map_or_else(|| id_for(&job), Ok)?;
        let resumed = jobs::run(&embedded, &job_id, &job).await?;
        jobs::report(&embedded.context(), &job_id, &resumed)
            .await
            .map_err(|error| job.explain(error))
    }

    /// Calls `observer` with the progress of every job that starts in this process from now on.
    pub fn on_progress(&self, observer: impl Fn(Progress) + Send + Sync + 'static) {
        *lock(&self.0.observer) = Some(Arc::new(observer));
    }

    /// Makes every job that this value or a clone of it runs, now or later, checkpoint and end with
    /// [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted). Running it again resumes it.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, Ordering::Relaxed);
    }

    /// Returns the configured tenant, or fails with `Config` if there is none.
    pub fn tenant_id(&self) -> Result<&TenantId> {
        self.settings().required_tenant()
    }

    /// Returns the local directory that holds the backups, if no store is configured.
    pub fn default_store_directory(&self) -> Option<PathBuf> {
        match self.settings().store_location() {
            Ok(StoreLocation::Directory(directory)) if self.settings().store_endpoint.is_none() => {
                Some(directory)
            }
            _ => None,
        }
    }

    /// Returns the tenant's Graph budget, from which the time that work takes can be estimated.
    pub fn graph_budget(&self) -> GraphBudget {
        GraphBudget::of(self.settings().graph_ru_per_minute)
    }

    /// Fails if this machine's clock is wrong.
    async fn check_clock(&self) -> Result<()> {
        let tenant = self.0.configured.get(self.tenant_id()?).await?;
        tenant.check_clock(&*self.0.configured.wiring.clock).await.map(drop)
    }

    /// Opens the tenant's store with its key. Fails with `NoBackups` if it has no key yet.
    async fn bucket(&self) -> Result<Bucket> {
        let id = self.tenant_id()?;
        let tenant = self.0.configured.get(id).await?;
        let known = KnownStore::read(
            &*self.0.configured.wiring.ledger,
            id,
            &*tenant.store,
            StoreRole::Primary,
        )
        .await?;
        let key = tenant.key_cache.find(&*tenant.store).await?;
        known.check(key.as_deref()).await?;
        let key = key.ok_or_else(|| tenant.key_cache.no_backups(&*tenant.store))?;
        Ok(Bucket::new(tenant.store.clone(), key, self.0.limits.requests_at_once)
            .with_clock(self.0.configured.wiring.clock.clone()))
    }

    fn settings(&self) -> &Settings {
        &self.0.configured.settings
    }

    fn services(&self, queue: Arc<dyn Queue>) -> Services {
        let Inner { configured, limits, observer, .. } = &*self.0;
        let Wiring { ledger, clock, .. } = &configured.wiring;
        let mut services =
            Services::new(ledger.clone(), queue, clock.clone(), configured.clone(), workflow);
        services.limits = limits.clone();
        services.observer = lock(observer).clone();
        services
    }

    fn embedded(&self, runner_lock: Option<&RunnerLock>) -> Result<Embedded> {
        let state_directory = self.settings().state_directory()?;
        let interrupted = self.0.interrupted.clone();
        let queue = Arc::new(MemoryQueue::new(self.0.configured.wiring.clock.clone()));
        let mut services = self.services(queue.clone());
        services.runner = runner_lock.map(|runner_lock| runner_lock.id().to_owned());
        let directory = state_directory.clone();
        services.is_dead = Box::new(move |runner| RunnerLock::is_dead(&directory, runner));
        services.scratch = Some(Arc::new(DirectoryStore::new(state_directory.join("scratch"))));
        Ok(Embedded {
            services: Arc::new(services),
            queue,
            state_directory,
            step_time: self.0.step_time,
            interrupted,
        })
    }
}

fn id_for(job: &Job) -> Result<String> {
    Ok(crate::jobs::job_id(job, &random_hex::<16>()?))
}
