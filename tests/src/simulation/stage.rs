//! The services that a simulation runs on: Graph, a bucket and its replica, and two deployments
//! that share nothing else.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use svc_graph_sim::{Drive, Options, Simulator};
use svc_shared::internals::clock::Clock;
use svc_shared::internals::crypto::{DataKey, KeyCost};
use svc_shared::internals::jobs::{self, JobRecord, Limits, Replica, Services, Tenant, Tenants};
use svc_shared::internals::queue::{Function, Outgoing, Queue};
use svc_shared::internals::repository::{KeyCache, Repository, RunObjects};
use svc_shared::internals::store::{Condition, Store};
use svc_shared::internals::{Wiring, workflow};
use svc_shared::{
    Action, Error, ErrorKind, Job, JobReport, JobStatus, Owner, Result, Settings, TenantId,
    TenantPolicy,
};

use super::fakes::{FakeLedger, FakeQueue, FakeStore, MachineClock, START, VirtualClock};
use super::gate::{Gate, Gated};
use crate::world::{ADA, PASSPHRASE};

const WRAPPED_KEY: &str = "_meta/dek.enc";
/// Below the size of a staged file, so that promoting one takes part copies.
const COPY_LIMIT: u64 = 24 << 20;

/// Key caches that have already run scrypt, which later simulations reuse to save time.
static WARM_KEY_CACHES: Mutex<Vec<KeyCache>> = Mutex::new(Vec::new());
/// The wrapped key of every simulation. Some names in the store are derived from the key, and no
/// seed controls it, so two runs of a seed are only identical if they share it.
static SHARED_KEY: tokio::sync::OnceCell<Bytes> = tokio::sync::OnceCell::const_new();

pub struct Stage {
    pub graph: Simulator,
    pub directory: svc_graph_sim::Tenant,
    /// Ada, another user, and a site.
    pub accounts: Vec<Account>,
    /// The index of the account that edits and new jobs are for. `Stage` dereferences to it.
    pub current: usize,
    /// The true time.
    pub clock: Arc<VirtualClock>,
    pub machine_clock: Arc<MachineClock>,
    pub store: Arc<FakeStore>,
    pub replica_store: Arc<FakeStore>,
    pub deployments: [Deployment; 2],
    pub limits: Limits,
    pub(super) gate: Arc<Gate>,
    pub(super) key: Arc<DataKey>,
    tenant_id: TenantId,
    tenants: Arc<OneTenant>,
}

/// A user or a site, and its backups.
#[derive(Clone)]
pub struct Account {
    /// Its address or URL.
    pub name: String,
    /// Its OneDrive or library.
    pub drive: Drive,
    /// Its backups. Calls to this repository do not wait at the gate.
    pub repository: Repository,
    /// Its backups in the replica.
    pub replica: Repository,
}

impl Account {
    pub fn owner(&self) -> &Owner {
        self.repository.owner()
    }

    /// Returns the key of one of its objects, such as `key("data", checksum)`.
    pub fn key(&self, purpose: &str, name: impl std::fmt::Display) -> String {
        format!("{}/{purpose}/{}/{name}", self.owner().workload(), self.owner().id())
    }
}

impl Deref for Stage {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.accounts[self.current]
    }
}

/// A stack's ledger and queues.
pub struct Deployment {
    pub ledger: Arc<FakeLedger>,
    pub queue: Arc<FakeQueue>,
}

impl Stage {
    pub async fn new() -> Self {
        let (clock, gate) = (Arc::new(VirtualClock::at(START)), Arc::new(Gate::default()));
        // The Graph simulator's seed stays the same, since the tenant id is derived from it and the
        // wrapped key is bound to that id.
        let graph = Simulator::start(Options::default()).unwrap();
        let graph_clock = clock.clone();
        graph.set_clock(move || graph_clock.now());
        let directory = graph.add_tenant("contoso");
        let tenant_id = TenantId::new(&directory.id()).unwrap();
        let machine_clock = Arc::new(MachineClock::new(clock.clone()));
        let [store, replica_store] = ["s3://simulated", "s3://replica"].map(|location| {
            Arc::new(FakeStore::new(clock.clone()).with_copy_limit(COPY_LIMIT).at(location))
        });
        replica_store.provision().await.unwrap();
        let deployments = [(); 2].map(|()| Deployment {
            ledger: Arc::new(FakeLedger::new(machine_clock.clone())),
            queue: Arc::new(FakeQueue::new(clock.clone())),
        });

        let mut settings = Settings::default();
        settings.client_id = Some(directory.client_id());
        settings.client_secret = Some(directory.client_secret().into());
        settings.encryption_passphrase = Some(PASSPHRASE.into());
        (settings.graph_url, settings.login_url) =
            (Some(graph.graph_url()), Some(graph.login_url()));
        settings.store_endpoint = Some("s3://".to_owned());
        let wiring = Wiring {
            key_cost: KeyCost::Least,
            // This ledger is not gated. The budget holds a mutex during its calls, so a handler
            // that waited at the gate would block the others.
            ledger: deployments[0].ledger.clone(),
            clock: Arc::new(Gated { gate: gate.clone(), fake: machine_clock.clone() }),
            aws: Default::default(),
            store: Some(Arc::new(Gated { gate: gate.clone(), fake: store.clone() })),
            replica_store: None,
        };
        let mut tenant = wiring.tenant(&settings, &tenant_id).await.unwrap();
        provide_key(&mut tenant.key_cache, &store).await;
        let key = tenant.key_cache.open(&*store).await.unwrap();
        let replica = Arc::new(Gated { gate: gate.clone(), fake: replica_store.clone() });
        let account = |name: String, owner: Owner, drive: Drive| Account {
            name,
            drive,
            repository: Repository::new(store.clone(), key.clone(), owner.clone(), 1),
            replica: Repository::new(replica_store.clone(), key.clone(), owner, 1),
        };
        let users = [ADA, "ben@example.com"].map(|address| directory.add_user(address));
        let mut accounts = Vec::from(
            users.map(|it| account(it.principal_name(), Owner::User(it.id()), it.drive())),
        );
        let site = directory.add_site("team");
        accounts.push(account(site.url(), Owner::Site(site.id().to_lowercase()), site.drive()));
        Self {
            accounts,
            current: 0,
            tenants: Arc::new(OneTenant {
                id: tenant_id.clone(),
                tenant: Some(Arc::new(tenant)),
                replica,
                policy: Mutex::default(),
            }),
            limits: small_limits(),
            graph,
            directory,
            clock,
            machine_clock,
            store,
            replica_store,
            deployments,
            gate,
            key,
            tenant_id,
        }
    }

    /// Returns the services that a function of a deployment starts with.
    pub fn services(&self, deployment: usize) -> Services {
        let Deployment { ledger, queue } = &self.deployments[deployment];
        let (ledger, queue, clock) =
            (self.gated(ledger), self.gated(queue), self.gated(&self.machine_clock));
        let mut services = Services::new(ledger, queue, clock, self.tenants.clone(), workflow);
        services.limits = self.limits.clone();
        services
    }

    /// Sets the tenant's policy, as `svc tenant add` does.
    pub fn register_policy(&self, policy: TenantPolicy) {
        *self.tenants.policy.lock().unwrap() = policy;
    }

    fn gated<T>(&self, fake: &Arc<T>) -> Arc<Gated<T>> {
        Arc::new(Gated { gate: self.gate.clone(), fake: fake.clone() })
    }

    /// Returns a job on the current account, or on the whole tenant if it is a purge.
    pub fn job(&self, action: Action) -> Job {
        self.job_for(self, action)
    }

    pub(super) fn job_for(&self, account: &Account, action: Action) -> Job {
        if matches!(action, Action::Purge(_)) {
            return Job::for_tenant(self.tenant_id.clone(), action);
        }
        Job::new(self.tenant_id.clone(), account.owner().workload(), &account.name, action)
    }

    /// Starts a job as `--queue` does.
    pub async fn publish(&self, deployment: usize, job_id: &str, action: Action) {
        self.publish_job(deployment, job_id, &self.job(action)).await;
    }

    pub(super) async fn publish_job(&self, deployment: usize, job_id: &str, job: &Job) {
        jobs::publish(&self.services(deployment), job_id, job, None).await.unwrap();
    }

    /// Starts a job as `--queue --all` does.
    pub async fn publish_for_tenant(&self, job_id: &str, action: Action) {
        self.publish_job(0, job_id, &Job::for_tenant(self.tenant_id.clone(), action)).await;
    }

    /// Sends a message as a schedule or another producer does.
    pub async fn send(&self, deployment: usize, to: Function, body: String) {
        let message = Outgoing { body, group: "outside".to_owned(), delay: Duration::ZERO };
        self.deployments[deployment].queue.send(to, vec![message]).await.unwrap();
    }

    pub async fn cancel(&self, deployment: usize, job_id: &str) {
        let services = self.services(deployment);
        if let Some(job) = JobRecord::find(&services, job_id).await.unwrap() {
            jobs::request_stop(&services, &job, cancellation()).await.unwrap();
        }
    }

    /// Does on each stack what `svc store forget` does. A purge only does that on its own stack.
    pub(super) async fn forget_purged_store(&self) {
        for deployment in &self.deployments {
            jobs::known_stores::forget_purged(&*deployment.ledger, &self.tenant_id, &*self.store)
                .await
                .unwrap();
        }
    }

    /// Returns the jobs of both deployments.
    pub async fn jobs(&self) -> Vec<JobStatus> {
        [self.jobs_of(0).await, self.jobs_of(1).await].concat()
    }

    pub async fn jobs_of(&self, deployment: usize) -> Vec<JobStatus> {
        JobRecord::all(&self.services(deployment))
            .await
            .unwrap()
            .into_iter()
            .map(|job| job.status)
            .collect()
    }

    pub async fn status(&self, job_id: &str) -> Option<JobStatus> {
        self.record(job_id).await.map(|job| job.status)
    }

    pub async fn record(&self, job_id: &str) -> Option<JobRecord> {
        for deployment in 0..self.deployments.len() {
            if let Some(job) = JobRecord::find(&self.services(deployment), job_id).await.unwrap() {
                return Some(job);
            }
        }
        None
    }

    pub async fn report(&self, job_id: &str) -> Option<JobReport> {
        let record = self.record(job_id).await?;
        let objects = RunObjects::new(&self.repository, record.status.owner.as_ref(), job_id);
        match record {
            JobRecord { report: Some(report), .. } => Some(report),
            // A purge may have removed the key since.
            JobRecord { sealed_report: Some(sealed), .. } => objects.open_report(&sealed).ok(),
            _ => objects.report().await.unwrap(),
        }
    }
}

pub(super) fn cancellation() -> Error {
    Error::new(ErrorKind::Cancelled, "The job was cancelled.")
}

/// Returns limits that allow one request at a time, so that a handler's calls have a fixed order.
/// Batches are small, so that a few files take many rounds.
fn small_limits() -> Limits {
    Limits {
        files_at_once: 1,
        requests_at_once: 1,
        parts_at_once: 1,
        download_connections: 1,
        checkpoint_interval: Duration::ZERO,
        batch_files: 3,
        files_per_checkpoint: 2,
        pending_batches: 3,
        items_per_round: 4,
        edits_per_flush: 5,
        keys_in_memory: 20,
        max_single_copy: COPY_LIMIT,
        max_poll: Duration::from_secs(600),
        ..Limits::default()
    }
}

/// Puts a data key in the store, and makes sure that `key_cache` need not run scrypt again for it.
async fn provide_key(key_cache: &mut KeyCache, store: &FakeStore) {
    store.provision().await.unwrap();
    let create = async || {
        key_cache.create(store).await.unwrap();
        store.get(WRAPPED_KEY).await.unwrap().unwrap().bytes
    };
    let wrapped_key = SHARED_KEY.get_or_init(create).await.clone();
    let _written_or_just_made =
        store.put(WRAPPED_KEY, wrapped_key, Condition::Absent).await.unwrap();
    if let Some(warm) = WARM_KEY_CACHES.lock().unwrap().pop() {
        *key_cache = warm;
    }
}

/// The only tenant. When it is dropped, it leaves its key cache for the next simulation.
struct OneTenant {
    id: TenantId,
    tenant: Option<Arc<Tenant>>,
    replica: Arc<dyn Store>,
    policy: Mutex<TenantPolicy>,
}

#[async_trait]
impl Tenants for OneTenant {
    async fn get(&self, _: &TenantId) -> Result<Arc<Tenant>> {
        Ok(self.tenant.clone().unwrap())
    }

    async fn replica(&self, _: &TenantId, _: &str) -> Result<Replica> {
        Ok(Replica { store: self.replica.clone(), key_cache: None })
    }

    async fn policy(&self, _: &TenantId) -> Result<TenantPolicy> {
        Ok(self.policy.lock().unwrap().clone())
    }

    async fn all(&self) -> Result<Vec<TenantId>> {
        Ok(vec![self.id.clone()])
    }
}

impl Drop for OneTenant {
    fn drop(&mut self) {
        if let Some(tenant) = self.tenant.take().and_then(Arc::into_inner) {
            WARM_KEY_CACHES.lock().unwrap().push(tenant.key_cache);
        }
    }
}
