//! A queued restore into another tenant, whose settings the functions read from its secret.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use svc_graph_sim::Tenant;
use svc_shared::internals::clock::{Clock, Deadline};
use svc_shared::internals::jobs::{Authority, Context, Delivery, JobRecord, Services};
use svc_shared::internals::ledger::SqliteLedger;
use svc_shared::internals::queue::{Function, MemoryQueue};
use svc_shared::internals::{RegisteredTenants, Wiring, handle, workflow};
use svc_shared::{AuditOptions, ErrorKind, JobState, JobStatus, Settings};
use svc_tests::scripted_aws::{Reply, ScriptedAws};
use svc_tests::world::{ADA, PASSPHRASE, World, fill};

use super::other_tenants::{Elsewhere, assert_left_alone};

/// The restore function of a stack. Secrets Manager has the first tenant's secret, and then gives
/// the replies that a test has set.
struct Stack {
    services: Services,
    queue: Arc<MemoryQueue>,
    secrets: ScriptedAws,
}

fn secret_of(tenant: &Tenant, client_secret: &str) -> Reply {
    let [(_, graph_url), (_, login_url), ..] = tenant.settings();
    let secret = json!({
        "client_id": tenant.client_id(), "client_secret": client_secret,
        "encryption_passphrase": PASSPHRASE, "graph_url": graph_url, "login_url": login_url,
    });
    Reply::ok(&json!({ "SecretString": secret.to_string() }).to_string())
}

impl Stack {
    async fn new(world: &World, replies: &[Reply]) -> Self {
        let first = secret_of(&world.tenant, &world.tenant.client_secret());
        let secrets = ScriptedAws::start([&[first], replies].concat()).await;
        let ledger = Arc::new(SqliteLedger::open(&world.directory().join("stack.sqlite")).unwrap());
        let mut wiring =
            Wiring::on_aws(ledger.clone(), world.clock.clone(), secrets.config.clone());
        wiring.store = Some(world.store());
        let tenants = Arc::new(RegisteredTenants::new("svc".into(), Settings::default(), wiring));
        let queue = Arc::new(MemoryQueue::new(world.clock.clone()));
        let services = Services::new(ledger, queue.clone(), world.clock.clone(), tenants, workflow);
        world.graph.reset_traffic();
        Self { services, queue, secrets }
    }

    fn set_parameters(&mut self, switched_on: &str) {
        let variable = |name: &str| (name == switched_on).then(|| "true".to_owned());
        self.services.authority =
            Some(Authority::from_variables(Function::Restore, variable).unwrap());
    }

    async fn deliver(&self, body: &str) {
        let (services, time) = (&self.services, Duration::from_secs(300));
        let deadline = Deadline::after(services.clock.clone(), time, Arc::default());
        let delivery = Delivery { id: "message", sender: Some("AROAEXAMPLE:someone") };
        handle(&Context { services, deadline }, body, delivery).await.unwrap();
    }

    /// Has a job admitted that restores Ada's drive to her namesake's.
    async fn ask(&self, job_id: &str, world: &World, there: &Elsewhere) {
        let message = json!({
            "version": 1, "type": "restore", "job_id": job_id, "tenant_id": world.tenant.id(),
            "workload": "drive", "owner": ADA, "snapshot": "latest", "in_place": true,
            "target_tenant": there.tenant.id(), "target_owner": ADA,
        });
        self.deliver(&message.to_string()).await;
    }

    /// Delivers every message twice, until none is left.
    async fn settle(&self, job_id: &str, world: &World, there: &Elsewhere) -> JobStatus {
        while let Some(due) = self.queue.next_due() {
            world.clock.skip(world.clock.now().duration_until(due).try_into().unwrap_or_default());
            let body = self.queue.try_receive(Function::Restore).unwrap();
            assert!(!body.contains(&there.tenant.client_secret()));
            self.deliver(&body).await;
            self.deliver(&body).await;
        }
        assert_left_alone(world);
        JobRecord::load(&self.services, job_id).await.unwrap().status
    }
}

const ALLOWED: &str = "SVC_ALLOW_RESTORE_TO_OTHER_TENANTS";

async fn backed_up() -> (World, Elsewhere, Reply) {
    let world = World::new().await;
    fill(&world.drive, &["a/one.txt", "two.txt"]);
    world.backup().await;
    let there = Elsewhere::new(&world);
    let secret = secret_of(&there.tenant, &there.tenant.client_secret());
    (world, there, secret)
}

#[tokio::test]
async fn it_takes_its_own_parameter_at_admission_and_at_every_step() {
    let (world, there, secret) = backed_up().await;
    let mut stack = Stack::new(&world, &[secret]).await;
    let assert_refused = |job: JobStatus| {
        let error = job.error.unwrap();
        assert_eq!(error.kind(), ErrorKind::NotAllowed);
        assert!(error.to_string().contains("AllowRestoreToOtherTenants=true"), "{error}");
        assert_eq!(there.ada.drive().listing().len(), 0);
    };

    stack.set_parameters("SVC_ALLOW_RESTORE_TO_OTHERS");
    stack.ask("refused", &world, &there).await;
    assert_refused(stack.settle("refused", &world, &there).await);
    assert_eq!((there.graph.requests().len(), stack.secrets.requests().len()), (0, 1));

    stack.set_parameters(ALLOWED);
    stack.ask("stopped", &world, &there).await;
    stack.set_parameters("");
    assert_refused(stack.settle("stopped", &world, &there).await);

    stack.set_parameters(ALLOWED);
    stack.ask("allowed", &world, &there).await;
    assert_eq!(stack.settle("allowed", &world, &there).await.exit_code, Some(0));
    assert_eq!(there.ada.drive().contents("/").unwrap(), world.live());
    let asked_for = format!("svc/tenants/{}", there.id());
    assert!(stack.secrets.requests()[1].body.contains(&asked_for));

    let records = world.svc.audit(AuditOptions::default()).await.unwrap();
    assert_eq!(records.len(), 3);
    for record in records {
        assert_eq!(record.request["target_tenant"], there.tenant.id(), "{record:?}");
        assert_eq!(record.owner.unwrap().id(), world.ada.id());
    }
}

#[tokio::test]
async fn the_tenant_must_be_registered_and_a_refused_secret_is_read_again() {
    let (world, there, secret) = backed_up().await;
    let unknown = Reply::new(400, &[], r#"{"__type": "ResourceNotFoundException"}"#);
    let first = secret_of(&world.tenant, &world.tenant.client_secret());
    let replies = [unknown, secret_of(&there.tenant, "hunter2"), first, secret];
    let mut stack = Stack::new(&world, &replies).await;
    stack.set_parameters(ALLOWED);
    for (job_id, words) in [("unknown", "is not registered"), ("wrong", "secret is wrong")] {
        stack.ask(job_id, &world, &there).await;
        let error = stack.settle(job_id, &world, &there).await.error.unwrap().to_string();
        assert!(error.contains(words) && error.contains(&there.tenant.id()), "{error}");
    }
    stack.ask("mended", &world, &there).await;
    assert_eq!(stack.settle("mended", &world, &there).await.state, JobState::Finished);
}
