//! What someone who can only send to the stack's queues can make the functions do.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use svc_shared::internals::clock::Clock;
use svc_shared::internals::jobs::{self, Authority, Internal, JobRecord, TaskId};
use svc_shared::internals::queue::Function;
use svc_shared::internals::store::Store;
use svc_shared::{
    Action, AuditOptions, AuditRecord, ErrorKind, Job, JobKind, JobState, JobStatus, RestoreOptions,
};
use svc_tests::simulation::{MessageFault, Simulation};
use svc_tests::world::ADA;

use crate::recovery::{backup, ends_well, outcome, simulation, snapshots};

const SENDER: &str = "AROAEXAMPLE:someone";
const BEN: &str = "ben@example.com";

/// A stack that allows neither erasures nor restores to others, and has two snapshots of Ada's.
async fn stack() -> Simulation {
    let mut stack = simulation().await;
    stack.authority = Authority {
        allow_erase: false,
        allow_restore_to_others: false,
        max_retention_days: 38,
        ..stack.authority
    };
    for job_id in ["first", "second"] {
        stack.write("/one.txt", job_id);
        stack.publish(0, job_id, backup()).await;
        ends_well(&mut stack, job_id).await;
    }
    stack
}

/// Completes a message. It is about Ada, unless it names someone else or is about the whole tenant.
fn message(stack: &Simulation, job_id: &str, mut fields: Value) -> String {
    if fields["workload"].is_null()
        && !["purge", "backup_all"].contains(&fields["type"].as_str().unwrap())
    {
        fields["workload"] = json!("drive");
        fields["owner"] = json!(ADA);
    }
    fields["version"] = json!(1);
    fields["tenant_id"] = json!(stack.directory.id());
    fields["job_id"] = json!(job_id);
    fields.to_string()
}

fn send(stack: &Simulation, to: Function, body: String) {
    stack.deployments[0].queue.send_as(SENDER, to, body);
}

async fn ask(stack: &mut Simulation, to: Function, fields: Value) -> JobStatus {
    let job_id = format!("asked-{}", stack.clock.now().as_millisecond());
    send(stack, to, message(stack, &job_id, fields));
    stack.settle().await;
    stack.status(&job_id).await.unwrap()
}

async fn audit_record(stack: &Simulation, job_id: &str) -> AuditRecord {
    let records = stack.repository.audit_records(&AuditOptions::default()).await.unwrap();
    records
        .into_iter()
        .find(|record| record.id == job_id)
        .expect("the job is not on the audit trail")
}

async fn all_but_the_audit_trail(stack: &Simulation) -> Vec<(String, Option<String>)> {
    let versions = stack.store.list_versions("", None, usize::MAX).await.unwrap().into_iter();
    versions
        .filter(|it| !it.key.starts_with("_meta/audit/"))
        .map(|it| (it.key, it.version_id))
        .collect()
}

/// The job fails at once with these words, changes nothing, and is on the audit trail with its
/// sender.
async fn assert_refused(
    stack: &mut Simulation,
    to: Function,
    fields: Value,
    words: &str,
) -> AuditRecord {
    let before = all_but_the_audit_trail(stack).await;
    let job = ask(stack, to, fields.clone()).await;
    let error = job.error.clone().unwrap_or_else(|| panic!("{fields} has run on {to:?}"));
    assert!(
        error.kind() == ErrorKind::NotAllowed && error.to_string().contains(words),
        "{fields}: {error}"
    );
    assert_eq!((job.state, job.sender.as_deref()), (JobState::Failed, Some(SENDER)));
    assert_eq!(
        job.created_at.duration_until(job.ended_at.unwrap()).as_secs(),
        0,
        "it has been tried again"
    );
    assert_eq!(all_but_the_audit_trail(stack).await, before, "{fields}");
    assert_eq!(stack.deployments[0].queue.dead_letters(), [""; 0]);
    let record = audit_record(stack, &job.job_id).await;
    assert_eq!((record.sender.as_deref(), &record.operation[..]), (Some(SENDER), job.kind.name()));
    assert_eq!(record.outcome.clone().unwrap().error, Some(error));
    record
}

#[tokio::test]
async fn each_queue_refuses_every_job_of_another() {
    let mut stack = stack().await;
    stack.authority.allow_erase = true;
    for (own, fields) in [
        (Function::Plan, json!({"type": "backup"})),
        (Function::Plan, json!({"type": "backup_all"})),
        (Function::Restore, json!({"type": "restore", "snapshot": "latest"})),
        (
            Function::Restore,
            json!({"type": "restore_version", "file": "/one.txt", "version_id": "1.0"}),
        ),
        (Function::Restore, json!({"type": "rollback", "snapshot": "latest"})),
        (Function::Restore, json!({"type": "verify", "snapshot": "latest"})),
        (Function::Maintain, json!({"type": "prune", "keep_last": 1})),
        (Function::Maintain, json!({"type": "delete"})),
        (Function::Maintain, json!({"type": "purge"})),
        (Function::Maintain, json!({"type": "replicate", "replica": "offsite"})),
        (Function::Maintain, json!({"type": "rehydrate", "replica": "offsite"})),
    ] {
        for other in Function::ALL.into_iter().filter(|function| *function != own) {
            assert_refused(
                &mut stack,
                other,
                fields.clone(),
                &format!("the stack's {} queue", own.name()),
            )
            .await;
        }
    }
}

#[tokio::test]
async fn a_schedule_a_sweep_or_a_step_on_another_queue_ends_as_a_dead_letter() {
    let mut stack = stack().await;
    let schedule = json!({"version": 1, "type": "schedule"}).to_string();
    send(&stack, Function::Maintain, schedule);
    send(&stack, Function::Restore, Internal::Sweep { after: None }.to_json());
    stack.settle().await;
    assert_eq!(stack.deployments[0].queue.dead_letters().len(), 2);

    stack.sweeps = false;
    start_and_stall(&mut stack, "stalled", Action::Restore(RestoreOptions::new("latest"))).await;
    send(&stack, Function::Transfer, step_of("stalled"));
    stack.settle().await;
    assert_eq!(stack.deployments[0].queue.dead_letters().len(), 3);
    assert_eq!(stack.status("stalled").await.unwrap().state, JobState::Running);
}

#[tokio::test]
async fn nothing_is_erased_unless_the_stack_allows_it() {
    let mut stack = stack().await;
    for fields in [
        json!({"type": "purge"}),
        json!({"type": "delete"}),
        json!({"type": "delete", "snapshot": "latest"}),
        json!({"type": "prune", "keep_last": 1}),
        json!({"type": "prune", "keep_within": "1s"}),
    ] {
        let record =
            assert_refused(&mut stack, Function::Maintain, fields.clone(), "AllowErase=true").await;
        assert_eq!(record.owner.as_ref(), (fields["type"] != "purge").then(|| stack.owner()));
        assert!(!json!(record).to_string().contains(ADA), "{record:#?}");
    }
    let dry_run = ask(
        &mut stack,
        Function::Maintain,
        json!({"type": "prune", "keep_last": 1, "dry_run": true}),
    )
    .await;
    assert_eq!((dry_run.exit_code, snapshots(&stack).await), (Some(0), 2));

    stack.authority.allow_erase = true;
    stack.allow_erasure("erasure");
    send(&stack, Function::Maintain, message(&stack, "erasure", json!({"type": "delete"})));
    assert_eq!(
        (outcome(&mut stack, "erasure").await.exit_code, snapshots(&stack).await),
        (Some(0), 0)
    );
    assert_eq!(audit_record(&stack, "erasure").await.sender.as_deref(), Some(SENDER));
}

#[tokio::test]
async fn a_prune_runs_if_it_keeps_all_that_the_registered_policy_does() {
    let mut stack = stack().await;
    let policy = json!({"prune": {"keep_last": 1, "keep_daily": 7, "keep_within": "2w"}});
    stack.register_policy(serde_json::from_value(policy).unwrap());
    for fields in [
        json!({"type": "prune", "keep_last": 1, "keep_daily": 6, "keep_within": "2w"}),
        json!({"type": "prune", "keep_last": 9, "keep_daily": 7, "keep_within": "13d"}),
        json!({"type": "prune", "keep_last": 9, "keep_daily": 7}),
    ] {
        assert_refused(&mut stack, Function::Maintain, fields, "registered policy").await;
    }
    let fields = json!({"type": "prune", "keep_last": 1, "keep_daily": 8, "keep_yearly": 1, "keep_within": "14d"});
    assert_eq!(ask(&mut stack, Function::Maintain, fields).await.exit_code, Some(0));
}

#[tokio::test]
async fn a_prune_removes_no_version_or_snapshot_that_the_registered_policy_keeps() {
    let mut stack = stack().await;
    for (registered, asked, is_allowed) in [
        (json!({"keep_last": 9}), json!({"keep_last": 9, "keep_versions": 500}), false),
        (json!({"keep_versions": 5}), json!({"keep_versions": 5, "keep_last": 500}), false),
        (json!({"keep_versions": 5}), json!({"keep_versions": 4}), false),
        (json!({"keep_versions_within": "1y"}), json!({"keep_versions_within": "11mo"}), false),
        (json!({"keep_versions_within": "1y"}), json!({"keep_versions": 500}), false),
        (json!({"keep_last": 9, "keep_versions": 5}), json!({"keep_versions": 6}), true),
        (json!({"keep_last": 9, "keep_versions": 5}), json!({"keep_last": 9}), true),
    ] {
        stack.register_policy(serde_json::from_value(json!({"prune": registered})).unwrap());
        let mut fields = asked;
        fields["type"] = "prune".into();
        if is_allowed {
            assert_eq!(ask(&mut stack, Function::Maintain, fields).await.exit_code, Some(0));
        } else {
            assert_refused(&mut stack, Function::Maintain, fields, "registered policy").await;
        }
    }
}

#[tokio::test]
async fn a_tenants_run_prunes_by_its_policy_and_passes_its_sender_on() {
    let mut stack = stack().await;
    stack.register_policy(
        serde_json::from_value(json!({"include": [ADA], "prune": {"keep_last": 1}})).unwrap(),
    );
    stack.prune("run.1-prune-1", 1);
    let fields =
        json!({"type": "backup_all", "upkeep": true, "requested_by": "the boss via AROABOSS"});
    send(&stack, Function::Plan, message(&stack, "run", fields));

    assert_eq!((outcome(&mut stack, "run").await.exit_code, snapshots(&stack).await), (Some(0), 1));
    assert_eq!(stack.status("run.1-backup").await.unwrap().sender.as_deref(), Some(SENDER));
    let requested_by = audit_record(&stack, "run.1-prune-1").await.requested_by.unwrap();
    assert_eq!(requested_by, format!("the boss via AROABOSS via {SENDER} via AROASVC:function"));
}

#[tokio::test]
async fn a_message_cannot_name_its_own_sender() {
    let mut stack = stack().await;
    send(
        &stack,
        Function::Plan,
        message(&stack, "forged", json!({"type": "backup", "sender": "AROABOSS"})),
    );
    stack.settle().await;
    assert_eq!(
        (stack.status("forged").await, stack.deployments[0].queue.dead_letters().len()),
        (None, 1)
    );
}

#[tokio::test]
async fn files_go_to_nobody_else_however_the_target_is_spelt() {
    let mut stack = stack().await;
    let (ben, other_site) = (stack.accounts[1].clone(), stack.directory.add_site("other"));
    for (field, target) in
        [("target", BEN), ("target_owner", ben.owner().id()), ("TARGET_SITE", " Ben@Example.com")]
    {
        let fields = json!({"type": "restore", "snapshot": "latest", field: target});
        let record =
            assert_refused(&mut stack, Function::Restore, fields, "AllowRestoreToOthers=true")
                .await;
        assert!(!json!(record).to_string().to_lowercase().contains(BEN), "{record:#?}");
    }
    stack.stage.current = 2;
    stack.write("/plan.txt", "the team's");
    stack.publish(0, "site", backup()).await;
    ends_well(&mut stack, "site").await;
    let fields = json!({
        "type": "restore", "snapshot": "latest", "workload": "site", "site": stack.name, "target": other_site.url(),
    });
    assert_refused(&mut stack, Function::Restore, fields, "AllowRestoreToOthers").await;
    assert!(
        ben.drive.contents("/").unwrap().is_empty()
            && other_site.drive().contents("/").unwrap().is_empty()
    );

    let ada = stack.accounts[0].owner().id().to_uppercase();
    for (target, is_allowed) in [("ADA@example.com", false), (&ada, false), (BEN, true)] {
        stack.authority.allow_restore_to_others = is_allowed;
        let fields = json!({"type": "restore", "snapshot": "latest", "target": target});
        assert_eq!(ask(&mut stack, Function::Restore, fields).await.exit_code, Some(0), "{target}");
    }
    assert_eq!(ben.drive.contents("/").unwrap().len(), 4);
}

#[tokio::test]
async fn no_lock_outlasts_the_stacks_limit() {
    let mut stack = stack().await;
    stack.store.enable_object_lock();
    for kind in ["backup", "backup_all"] {
        let fields = json!({"type": kind, "retention_days": 36_500, "lock_mode": "compliance"});
        let record =
            assert_refused(&mut stack, Function::Plan, fields, "MaxRetentionDays is 38").await;
        assert_eq!(record.request["retention_days"], 36_500);
    }
    stack.register_policy(serde_json::from_value(json!({"retention_days": 31})).unwrap());
    assert_refused(
        &mut stack,
        Function::Plan,
        json!({"type": "backup_all"}),
        "MaxRetentionDays=39",
    )
    .await;

    let job =
        ask(&mut stack, Function::Plan, json!({"type": "backup", "retention_days": 30})).await;
    assert_eq!(job.exit_code, Some(0), "{job:#?}");
    let lock = stack.store.lock_of("_meta/dek.enc", None).await.unwrap().unwrap();
    let hours_left = job.created_at.duration_until(lock.until).as_hours();
    assert!((37 * 24..=38 * 24).contains(&hours_left), "{hours_left}");
}

fn step_of(job_id: &str) -> String {
    Internal::Task { job_id: job_id.into(), task: TaskId::Plan, serial: None }.to_json()
}

/// Leaves a job running, with no message on its way.
async fn start_and_stall(stack: &mut Simulation, job_id: &str, action: Action) {
    stack.on_message =
        Box::new(
            |body| if body.contains("\"task\"") { MessageFault::Lose } else { MessageFault::None },
        );
    stack.publish(0, job_id, action).await;
    stack.settle().await;
    stack.on_message = Box::new(|_| MessageFault::None);
    assert_eq!(stack.status(job_id).await.unwrap().state, JobState::Running);
}

#[tokio::test]
async fn a_step_message_carries_no_erasure_past_the_limit() {
    let mut stack = stack().await;
    stack.sweeps = false;
    // The rows are the same as those that someone with the ledger could write.
    stack.authority.allow_erase = true;
    start_and_stall(&mut stack, "purge", Action::Purge(Default::default())).await;
    stack.authority.allow_erase = false;

    send(&stack, Function::Maintain, step_of("purge"));
    stack.settle().await;

    let error = stack.status("purge").await.unwrap().error.unwrap();
    assert!(error.to_string().contains("AllowErase") && snapshots(&stack).await == 2, "{error}");
    assert_eq!(audit_record(&stack, "purge").await.outcome.unwrap().error, Some(error));
}

#[tokio::test]
async fn no_message_resumes_what_someone_has_interrupted_at_a_terminal() {
    let mut stack = stack().await;
    stack.sweeps = false;
    let mut options = RestoreOptions::new("latest");
    options.target = Some(BEN.into());
    stack.authority.allow_restore_to_others = true;
    start_and_stall(&mut stack, "interrupted", Action::Restore(options)).await;
    JobRecord::update(&stack.services(0), "interrupted", |job| job.runner = Some("laptop".into()))
        .await
        .unwrap();
    stack.authority.allow_restore_to_others = false;

    send(&stack, Function::Restore, step_of("interrupted"));
    send(
        &stack,
        Function::Restore,
        message(&stack, "interrupted", json!({"type": "restore", "snapshot": "latest"})),
    );
    stack.settle().await;

    assert_eq!(stack.deployments[0].queue.dead_letters().len(), 2);
    assert!(stack.accounts[1].drive.contents("/").unwrap().is_empty());
}

#[tokio::test]
async fn a_message_cannot_run_under_the_id_of_another_queued_job() {
    let mut stack = stack().await;
    stack.sweeps = false;
    let dry_run = json!({"type": "restore", "snapshot": "latest", "dry_run": true});
    let job = Job::from_json(&message(&stack, "shared", dry_run.clone())).unwrap();
    JobRecord::register(&stack.services(0), "shared", &job, None).await.unwrap();
    let before = stack.drive.contents("/").unwrap();

    // A dry run is not audited.
    send(
        &stack,
        Function::Restore,
        message(&stack, "shared", json!({"type": "restore", "snapshot": "latest"})),
    );
    stack.settle().await;
    assert_eq!(stack.status("shared").await.unwrap().state, JobState::Queued);

    send(&stack, Function::Restore, message(&stack, "shared", dry_run));
    stack.settle().await;
    let job = stack.status("shared").await.unwrap();
    assert_eq!((job.exit_code, job.sender.as_deref()), (Some(0), Some(SENDER)));
    assert_eq!(stack.drive.contents("/").unwrap(), before);
}

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Sends a message twice at its time, and counts the tenant's runs that have succeeded since.
async fn runs_started_by(stack: &mut Simulation, body: &Value, time: Timestamp) -> usize {
    stack.clock.advance_to(time);
    for _delivery in 0..2 {
        send(stack, Function::Plan, body.to_string());
        stack.settle().await;
    }
    let is_run = |job: &&JobStatus| job.kind == JobKind::BackupAll && job.created_at >= time;
    stack.jobs().await.iter().filter(is_run).filter(|job| job.exit_code == Some(0)).count()
}

#[tokio::test]
async fn no_message_uses_up_a_scheduled_time() {
    let mut stack = stack().await;
    stack.sweeps = false;
    stack.register_policy(serde_json::from_value(json!({"include": [ADA]})).unwrap());
    let tenant_id = stack.directory.id();
    let run_at = |time: Timestamp| json!({"version": 1, "type": "backup_all", "tenant_id": tenant_id, "upkeep": true, "scheduled_time": time});
    let id_of = |run: &Value| jobs::job_id(&Job::from_json(&run.to_string()).unwrap(), "");

    let time = stack.clock.now() + DAY;
    let schedule = json!({"version": 1, "type": "schedule", "scheduled_time": time});
    send(&stack, Function::Restore, run_at(time).to_string());
    send(&stack, Function::Plan, schedule.to_string());
    stack.settle().await;
    assert_eq!(stack.deployments[0].queue.dead_letters(), [schedule.to_string()]);
    assert_eq!(runs_started_by(&mut stack, &schedule, time).await, 1);

    // A schedule of the user's own sends job messages, whose ids anyone can work out.
    for case in ["early", "refused", "borrowed"] {
        let time = stack.clock.now() + DAY;
        let run = run_at(time);
        if case != "early" {
            stack.clock.advance_to(time);
        }
        match case {
            "early" => send(&stack, Function::Plan, run.to_string()),
            "refused" => send(&stack, Function::Restore, run.to_string()),
            _ => send(
                &stack,
                Function::Plan,
                message(&stack, &id_of(&run), json!({"type": "backup"})),
            ),
        }
        stack.settle().await;
        assert_eq!(runs_started_by(&mut stack, &run, time).await, 1, "{case}");
    }
}

#[tokio::test]
async fn copies_and_locks_are_audited_unless_the_policy_asks_for_them() {
    let mut stack = stack().await;
    stack.store.enable_object_lock();
    let policy = json!({"include": [ADA], "retention_days": 2, "replicate_to": ["offsite"]});
    stack.register_policy(serde_json::from_value(policy).unwrap());
    let night =
        ask(&mut stack, Function::Plan, json!({"type": "backup_all", "upkeep": true})).await;
    assert_eq!(night.exit_code, Some(0));
    assert_eq!(stack.repository.audit_records(&AuditOptions::default()).await.unwrap(), []);

    for (to, fields, option) in [
        (Function::Maintain, json!({"type": "replicate", "replica": "another"}), "replica"),
        (Function::Maintain, json!({"type": "rehydrate", "replica": "offsite"}), "replica"),
        (Function::Plan, json!({"type": "backup", "retention_days": 10}), "retention_days"),
        (
            Function::Plan,
            json!({"type": "backup_all", "lock_mode": "compliance", "include": [ADA]}),
            "lock_mode",
        ),
    ] {
        stack.clock.advance(Duration::from_secs(1));
        let job = ask(&mut stack, to, fields.clone()).await;
        let record = audit_record(&stack, &job.job_id).await;
        assert_eq!(
            (record.sender.as_deref(), &record.request[option]),
            (Some(SENDER), &fields[option])
        );
        assert!(!record.request.contains_key("include"));
        assert_eq!(record.outcome.map(|outcome| outcome.exit_code), Some(job.exit_code.unwrap()));
    }
}

#[tokio::test]
async fn a_row_that_was_written_beforehand_sets_neither_the_sender_nor_the_time_of_a_record() {
    let mut stack = stack().await;
    for (job_id, to, year) in [
        ("old", Function::Restore, 2001),
        ("new", Function::Restore, 2200),
        ("refused", Function::Plan, 2001),
    ] {
        let body = message(&stack, job_id, json!({"type": "restore", "snapshot": "latest"}));
        JobRecord::register(&stack.services(0), job_id, &Job::from_json(&body).unwrap(), None)
            .await
            .unwrap();
        let (time, now) = (format!("{year}-01-01T00:00:00Z").parse().unwrap(), stack.clock.now());
        let forge = |job: &mut JobRecord| {
            (job.status.sender, job.status.created_at, job.audited_at) =
                (Some("AROABOSS".into()), time, Some(time));
        };
        JobRecord::update(&stack.services(0), job_id, forge).await.unwrap();
        stack.sweeps = false;
        send(&stack, to, body);
        stack.settle().await;

        let record = audit_record(&stack, job_id).await;
        assert_eq!(record.sender.as_deref(), Some(SENDER));
        assert!(
            (now..=stack.clock.now()).contains(&record.began_at) && record.outcome.is_some(),
            "{record:#?}"
        );
    }
}
