//! Backing up a whole tenant.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::{from_value, json};
use svc_graph_sim::{Fault, Kind, NoDrive, Refusal, Rule, User, When};
use svc_shared::internals::Overrides;
use svc_shared::{
    BackupAllOptions, BackupAllResult, ErrorKind, Job, JobKind, JobState, JobStatus, Settings, Svc,
};
use svc_tests::world::{ADA, World, fill, in_tiny_steps, within_a_day};

/// The simulator gives every tenant a root site and a search site.
const BUILT_IN_SITES: u64 = 2;

fn options(json: serde_json::Value) -> BackupAllOptions {
    from_value(json).unwrap()
}

fn users_only() -> BackupAllOptions {
    options(json!({"include": ["*@*"]}))
}

fn add_users(world: &World, names: &[&str]) -> Vec<User> {
    let users: Vec<_> =
        names.iter().map(|name| world.tenant.add_user(&format!("{name}@example.com"))).collect();
    users.iter().zip(names).for_each(|(user, name)| fill(&user.drive(), &[&format!("{name}.txt")]));
    users
}

fn failures(result: &BackupAllResult) -> Vec<(&str, JobKind)> {
    let mut failures: Vec<_> =
        result.failures.iter().map(|failure| (failure.name.as_str(), failure.kind)).collect();
    failures.sort_by_key(|(name, kind)| (*name, kind.name()));
    failures
}

async fn jobs(svc: &Svc, kind: JobKind) -> Vec<JobStatus> {
    svc.jobs().list().await.unwrap().into_iter().filter(|job| job.kind == kind).collect()
}

pub async fn until(condition: impl AsyncFn() -> bool) {
    let met = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    // The limit only turns a hang into a failure.
    tokio::time::timeout(Duration::from_secs(300), met).await.unwrap();
}

/// Keeps a backup's downloads waiting until it is dropped.
pub struct Hold(
    Arc<AtomicBool>,
    #[expect(dead_code, reason = "dropping it lets go")] (mpsc::Sender<()>, Rule),
);

impl Hold {
    pub fn of(world: &World, user: &User) -> Self {
        Self::at(world, When::kind(Kind::Download).drive(&user.drive()))
    }

    pub fn at(world: &World, when: When) -> Self {
        let ((release, held), reached) = (mpsc::channel::<()>(), Arc::new(AtomicBool::new(false)));
        let (held, flag) = (Mutex::new(held), reached.clone());
        let rule = world.graph.before(when, move |_| {
            flag.store(true, Ordering::Relaxed);
            held.lock().unwrap().recv().ok();
        });
        Self(reached, (release, rule))
    }

    pub async fn is_reached(&self) {
        until(async || self.0.load(Ordering::Relaxed)).await;
    }
}

fn one_at_a_time(overrides: &mut Overrides) {
    (overrides.limits.owners_at_once, overrides.limits.max_poll) = (1, Duration::from_millis(20));
}

#[tokio::test]
async fn everyone_selected_is_backed_up_once_even_when_every_step_is_cut_short() {
    let world = World::with(|overrides| {
        in_tiny_steps(overrides);
        overrides.limits.owners_at_once = 3;
    })
    .await;
    world.graph.configure(|options| (options.page_size, options.subsites_in_all_sites) = (2, true));
    fill(&world.drive, &["a.txt", "b/c.txt"]);
    add_users(&world, &["bob", "cy", "room-1"]);
    let (team, archive) = (world.tenant.add_site("team"), world.tenant.add_site("archive"));
    let deep = team.add_subsite("a").add_subsite("deep");
    [&team, &deep, &archive.add_subsite("2019")]
        .iter()
        .for_each(|site| fill(&site.drive(), &["plan.docx"]));
    let options = options(json!({"exclude": ["ROOM-*", "/sites/archive", "gone@example.com"]}));

    let result = world.svc.backup_all(options.clone()).await.unwrap();

    let summary = &result.summary;
    assert!(result.healthy, "{result:#?}");
    assert_eq!(
        (summary.users_found, summary.sites_found, summary.excluded),
        (4, 5 + BUILT_IN_SITES, 3)
    );
    assert_eq!(
        (summary.backups_healthy, summary.snapshots, summary.files_stored),
        (6 + BUILT_IN_SITES, 5, 6)
    );
    assert_eq!(result.warnings, ["No user or site was found to exclude by 'gone@example.com'."]);
    // Each snapshot is followed by a history job.
    let backups = jobs(&world.svc, JobKind::Backup).await.len() as u64;
    assert_eq!(backups, summary.backups_healthy + summary.snapshots);
    let asked_for_subsites =
        world.graph.requests().into_iter().filter(|it| it.target.contains("/sites?"));
    assert_eq!(asked_for_subsites.count() as u64, summary.sites_found);
    assert_eq!(world.svc.site().list_snapshots(&deep.url()).await.unwrap().len(), 1);
    assert_eq!(world.keys("_meta/runs/").await, [""; 0]);

    let (again, downloads) = world.count_downloads(world.svc.backup_all(options)).await;
    assert_eq!((again.unwrap().summary.snapshots, downloads), (0, 0));
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn a_user_without_a_drive_is_quiet_and_cheap_unless_there_are_snapshots() {
    let world = World::new().await;
    fill(&world.drive, &["a.txt"]);
    let forms = [
        NoDrive::MysiteNotFound,
        NoDrive::BareNotFound,
        NoDrive::BadRequest,
        NoDrive::SharedMailbox,
    ];
    let users = add_users(&world, &["one", "two", "three", "four"]);
    users.iter().zip(forms).for_each(|(user, form)| user.set_no_drive(Some(form)));

    let result = world.svc.backup_all(users_only()).await.unwrap();

    assert!(
        result.healthy && result.warnings.is_empty() && result.summary.without_drive == 4,
        "{result:#?}"
    );
    // Ada's backup, and her history.
    assert_eq!(jobs(&world.svc, JobKind::Backup).await.len(), 2);
    let requests = |user: &User| {
        let all = world.graph.requests();
        all.iter().filter(|it| !it.kind.is_mail() && it.target.contains(&user.id())).count()
    };
    // A 400 can be throttling in disguise, so it is asked again.
    assert_eq!(users.iter().map(requests).collect::<Vec<_>>(), [1, 1, 3, 1]);
    assert_eq!(world.graph.counters().of(Kind::Sites).requests, 0);

    assert_eq!(
        world.svc.report(within_a_day(Default::default())).await.unwrap().discovery_errors,
        [""; 0]
    );

    for form in [NoDrive::MysiteNotFound, NoDrive::SharedMailbox] {
        world.ada.set_no_drive(Some(form));
        let result = world.svc.backup_all(users_only()).await.unwrap();
        assert_eq!(failures(&result), [(ADA, JobKind::Backup)]);
        assert!(
            !result.healthy && result.failures[0].reason.contains("has been backed up before"),
            "{result:#?}"
        );
    }
}

#[tokio::test]
async fn a_missing_grant_does_not_pass_for_shared_mailboxes() {
    let world = World::new().await;
    add_users(&world, &["bob"]);
    let rule =
        world.graph.inject(When::kind(Kind::Drive), Refusal::new(403, "UnknownError").message(""));
    let result = world.svc.backup_all(users_only()).await.unwrap();
    assert!(!result.healthy && result.errors[0].contains("Files.Read.All"), "{result:#?}");
    let report = world.svc.report(within_a_day(Default::default())).await.unwrap();
    assert!(
        report.discovery_errors.iter().any(|error| error.contains("Files.Read.All")),
        "{report:#?}"
    );
    rule.remove();

    for refusal in [Refusal::status(403).message(""), Refusal::new(403, "UnknownError")] {
        let id = world.ada.id();
        let rule = world
            .graph
            .inject(When::kind(Kind::Drive).matching(move |it| it.target.contains(&id)), refusal);
        let result = world.svc.backup_all(users_only()).await.unwrap();
        assert_eq!(failures(&result), [(ADA, JobKind::Backup)]);
        assert!(result.failures[0].reason.contains("Files.Read.All"), "{result:#?}");
        rule.remove();
    }
}

#[tokio::test]
async fn one_failure_stops_nobody_else_and_the_ledger_learns_no_address() {
    let world = World::new().await;
    let users = add_users(&world, &["bob", "cy", "dee"]);
    let blocked = world.tenant.add_site("blocked");
    blocked.set_blocked(true);
    users[0].site().set_blocked(true);
    world.graph.inject(When::content().drive(&users[1].drive()), Fault::status(403));

    let result = world.svc.backup_all(BackupAllOptions::default()).await.unwrap();

    let url = blocked.url();
    assert_eq!(
        failures(&result),
        ["bob@example.com", "cy@example.com", &url].map(|name| (name, JobKind::Backup))
    );
    assert!(result.failures.iter().any(|failure| failure.reason.contains("cy.txt")), "{result:#?}");
    assert!(matches!(&result.errors[..], [error] if error.starts_with(&url)), "{result:#?}");
    assert_eq!(
        (result.summary.backups_healthy, result.summary.backups_unhealthy),
        (2 + BUILT_IN_SITES, 3)
    );
    assert_eq!(jobs(&world.svc, JobKind::BackupAll).await[0].exit_code, Some(2));
    let ledger = json!(world.svc.jobs().list().await.unwrap()).to_string();
    assert!(
        ["@example.com", "/sites/", "cy.txt"].iter().all(|private| !ledger.contains(private)),
        "{ledger}"
    );
}

#[tokio::test]
async fn whatever_may_have_missed_someone_is_unhealthy_and_a_bad_sign_in_writes_nothing() {
    let world = World::new().await;
    world.tenant.set_secret_expired(true);
    assert_eq!(world.svc.backup_all(users_only()).await.unwrap_err().kind(), ErrorKind::Auth);
    assert!(!world.bucket().exists());
    world.tenant.set_secret_expired(false);

    world.graph.inject(When::kind(Kind::Sites), Fault::status(403));
    for (asked, backups, cause) in [
        (json!({}), 1, "Sites.Read.All"),
        (json!({"include": [ADA, "adda@example.com"]}), 1, "to include by 'adda@example.com'"),
        (json!({"include": [ADA], "exclude": ["*"]}), 0, "leave nobody"),
    ] {
        let result = world.svc.backup_all(options(asked)).await.unwrap();
        assert!(
            !result.healthy && matches!(&result.errors[..], [error] if error.contains(cause)),
            "{result:#?}"
        );
        assert_eq!(result.summary.backups_healthy, backups);
    }
}

#[tokio::test]
async fn a_site_with_snapshots_is_backed_up_unlisted_until_graph_says_that_it_is_gone() {
    let world = World::with(in_tiny_steps).await;
    let [kept, gone, blocked, spared] =
        ["kept", "gone", "blocked", "spared"].map(|name| world.tenant.add_site(name));
    [&kept, &gone, &blocked, &spared].iter().for_each(|site| fill(&site.drive(), &["a.txt"]));
    assert!(world.svc.backup_all(options(json!({"include": ["/sites/*"]}))).await.unwrap().healthy);
    world.graph.inject(
        When::graph().matching(|request| request.target.contains("getAllSites")),
        Fault::status(403),
    );
    fill(&kept.drive(), &["b.txt"]);
    gone.remove();
    [&blocked, &spared].iter().for_each(|site| site.set_blocked(true));

    let asked = options(json!({"include": ["/sites/*"], "exclude": ["/sites/spared"]}));
    let result = world.svc.backup_all(asked).await.unwrap();

    assert_eq!(failures(&result), [(blocked.url().as_str(), JobKind::Backup)]);
    assert_eq!(world.svc.site().list_snapshots(&kept.id()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn upkeep_follows_each_backup_as_the_policy_says_whatever_fails() {
    let world = World::new().await;
    add_users(&world, &["bob", "excluded"]);
    world.tenant.add_user("empty@example.com");
    let far = world.directory().join("far");
    let with_policy = |settings: &mut Settings, _: &mut Overrides| {
        let policy = json!({
            "exclude": ["excluded@*"], "prune": {"keep_last": 1}, "replicate_to": ["undefined", "far"], "verify_sample": 50,
        });
        settings.policy = Some(from_value(policy).unwrap());
        settings.replicas.entry("far".into()).or_default().store_endpoint =
            Some(format!("file://{}", far.display()));
    };
    let svc = world.connect(with_policy).await.unwrap();
    for path in ["a.txt", "b.txt"] {
        fill(&world.drive, &[path]);
        let summary = svc.backup_all(users_only()).await.unwrap().summary;
        assert_eq!((summary.excluded, summary.upkeep_succeeded, summary.upkeep_failed), (1, 0, 0));
    }
    assert_eq!(svc.drive().list_snapshots(ADA).await.unwrap().len(), 2);
    world
        .erase(&format!("drive/data/{}/", world.tenant.user("bob@example.com").unwrap().id()))
        .await;

    let result =
        svc.backup_all(options(json!({"include": ["*@*"], "upkeep": true}))).await.unwrap();

    let failed = failures(&result);
    assert_eq!(
        failed.iter().filter(|(name, _)| *name == ADA).collect::<Vec<_>>(),
        [&(ADA, JobKind::Replicate)]
    );
    assert!(failed.contains(&("bob@example.com", JobKind::Verify)), "{result:#?}");
    assert_eq!(
        (
            result.summary.backups_healthy,
            result.summary.upkeep_succeeded + result.summary.upkeep_failed
        ),
        (3, 8)
    );
    let prunes = svc.audit(Default::default()).await.unwrap();
    assert!(
        prunes.len() == 2 && prunes.iter().all(|prune| prune.requested_by.is_some()),
        "{prunes:#?}"
    );
    let kept = svc.drive().list_snapshots(ADA).await.unwrap();
    let replica = world
        .connect(|settings, _| settings.store_endpoint = Some(format!("file://{}", far.display())));
    assert_eq!(
        (kept.len(), &replica.await.unwrap().drive().list_snapshots(ADA).await.unwrap()),
        (1, &kept)
    );
}

#[tokio::test]
async fn a_large_owner_holds_up_neither_the_others_nor_the_next_run_and_nothing_piles_up() {
    let world = World::with(one_at_a_time).await;
    fill(&world.drive, &["huge.bin"]);
    add_users(&world, &["bob", "cy"]);
    let (hold, other) =
        (Hold::of(&world, &world.ada), world.connect(|_, it| one_at_a_time(it)).await.unwrap());

    let meanwhile = async {
        hold.is_reached().await;
        let first = jobs(&other, JobKind::BackupAll).await.remove(0).job_id;
        let second = other.backup_all(users_only()).await.unwrap();
        assert_eq!((second.healthy, second.gave_way_to), (false, Some(first)));
        assert_eq!(jobs(&other, JobKind::Backup).await.len(), 1, "one place, and Ada has it");

        world.clock.skip(Duration::from_secs(11 * 60));
        let is_finished = |job: &&JobStatus| job.state == JobState::Finished;
        until(async || jobs(&other, JobKind::Backup).await.iter().filter(is_finished).count() == 2)
            .await;
        let third = other.backup_all(users_only()).await.unwrap();
        assert_eq!(
            (third.healthy, third.summary.still_running, third.summary.backups_healthy),
            (true, 1, 2)
        );
        drop(hold);
    };
    let (first, ()) = tokio::join!(world.svc.backup_all(users_only()), meanwhile);
    assert_eq!(first.unwrap().summary.backups_healthy, 3);
}

#[tokio::test]
async fn cancelling_stops_the_turns_under_way_and_starts_no_more() {
    let world = World::with(one_at_a_time).await;
    fill(&world.drive, &["huge.bin"]);
    add_users(&world, &["bob"]);
    let (hold, other) = (Hold::of(&world, &world.ada), world.connect(|_, _| {}).await.unwrap());

    let meanwhile = async {
        hold.is_reached().await;
        other.jobs().cancel(&jobs(&other, JobKind::BackupAll).await[0].job_id).await.unwrap();
        drop(hold);
    };
    let (run, ()) = tokio::join!(world.svc.backup_all(users_only()), meanwhile);

    assert_eq!(run.unwrap_err().kind(), ErrorKind::Cancelled);
    let states: Vec<_> = jobs(&other, JobKind::Backup).await.iter().map(|job| job.state).collect();
    assert_eq!((states, world.keys("drive/manifests/").await), (vec![JobState::Cancelled], vec![]));
}

#[tokio::test]
async fn the_run_after_an_interrupted_one_downloads_nothing_twice() {
    let world = World::with(in_tiny_steps).await;
    fill(&world.drive, &["1", "2", "3", "4", "5", "6", "7", "8"]);
    add_users(&world, &["bob"]);
    let first = world.svc.clone();
    world.graph.after(When::kind(Kind::Download).skip(3).once(), move |_| first.interrupt());
    assert_eq!(
        world.svc.backup_all(users_only()).await.unwrap_err().kind(),
        ErrorKind::Interrupted
    );

    let svc = world.connect(|_, _| {}).await.unwrap();
    let result = svc.backup_all(users_only()).await.unwrap();

    assert!(result.healthy && result.summary.backups_healthy == 2, "{result:#?}");
    assert_eq!(world.graph.counters().of(Kind::Download).requests, 9);
    assert!(svc.jobs().list().await.unwrap().iter().all(|job| job.state.has_ended()));
}

#[tokio::test]
async fn ten_thousand_users_are_gone_through_within_the_budget() {
    let world = World::new().await;
    world
        .graph
        .configure(|options| (options.page_size, options.units_per_minute) = (999, Some(200)));
    (0..10_000).for_each(|n| {
        world
            .tenant
            .add_user(&format!("u{n}@example.com"))
            .set_no_drive(Some(NoDrive::BareNotFound))
    });
    let svc = world.connect(|settings, _| settings.graph_ru_per_minute = Some(200)).await.unwrap();

    let summary = svc
        .backup_all(options(json!({"include": [ADA, "u*00@*", "u*50@*", "u9?@*"]})))
        .await
        .unwrap()
        .summary;

    assert_eq!(
        (summary.users_found, summary.without_drive, summary.backups_healthy),
        (10_001, 209, 1)
    );
    assert!(world.graph.requests().iter().all(|request| request.status != Some(429)));
}

#[test]
fn a_message_for_a_whole_tenant_names_no_owner() {
    let read = |more: &str| {
        Job::from_json(&format!(r#"{{"version":1,"type":"backup_all","tenant_id":"t"{more}}}"#))
    };
    let job = read(r#","exclude":["/sites/old"],"full":true,"versions":3"#).unwrap();
    assert_eq!(Job::from_json(&job.to_json()).unwrap(), job);
    for (more, fault) in [
        (r#","workload":"drive","owner":"ada@example.com""#.to_owned(), "the type is backup"),
        (r#","exclude":[" "]"#.to_owned(), "a pattern is"),
        (format!(r#","job_id":"{}""#, "j".repeat(60)), "up to 50"),
    ] {
        assert!(read(&more).unwrap_err().to_string().contains(fault), "{more}");
    }
}

#[tokio::test]
async fn upkeep_without_a_policy_says_that_it_does_nothing() {
    let world = World::new().await;
    let mut options = users_only();
    options.upkeep = true;
    let warnings = world.svc.backup_all(options).await.unwrap().warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("no upkeep"), "{warnings:?}");
}
