//! Restoring into another tenant, from the store alone.

use std::fs;
use std::sync::Arc;

use svc_graph_sim::{
    Content, Fault, Kind, Link, LinkScope, NewMessage, Options, Reader, Role, Simulator, Tenant,
    User, When,
};
use svc_shared::internals::clock::Clock;
use svc_shared::{
    AuditOptions, BackupOptions, ClosedReason, Conflict, ErrorKind, JobState, RestoreOptions,
    Settings, SharingMode, Svc, TenantId,
};
use svc_tests::world::{ADA, CERTIFICATE, World, fill, in_tiny_steps};
use tokio::sync::Notify;

use super::libraries::{backed_up_site, files_of, grant};
use crate::moving::MIB;

/// A tenant on a simulator of its own, with a user who has Ada's address.
pub struct Elsewhere {
    pub graph: Simulator,
    pub tenant: Tenant,
    pub ada: User,
}

impl Elsewhere {
    pub fn new(world: &World) -> Self {
        let graph = Simulator::start(Options { seed: 77, ..Options::default() }).unwrap();
        let clock = world.clock.clone();
        graph.set_clock(move || clock.now());
        let tenant = graph.add_tenant("fabrikam");
        Self { ada: tenant.add_user(ADA), graph, tenant }
    }

    pub fn id(&self) -> TenantId {
        TenantId::new(&self.tenant.id()).unwrap()
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.tenant_id = Some(self.id());
        settings.client_id = Some(self.tenant.client_id());
        settings.client_secret = Some(self.tenant.client_secret().into());
        settings.graph_url = Some(self.graph.graph_url());
        settings.login_url = Some(self.graph.login_url());
        settings.graph_ru_per_minute = Some(0);
        settings
    }

    /// Returns the options of a restore to the original paths of an owner in this tenant.
    pub fn options(&self, target: &str) -> RestoreOptions {
        let mut options = RestoreOptions::new("latest");
        (options.target, options.target_tenant) = (Some(target.into()), Some(self.id()));
        options.in_place = true;
        options
    }

    /// Connects an svc that could sign in to both tenants, and forgets the requests so far.
    async fn connect(&self, world: &World, change: impl FnOnce(&mut Settings)) -> Svc {
        let mut target = self.settings();
        change(&mut target);
        world.graph.reset_traffic();
        let connected = world.connect(|settings, overrides| {
            settings.target_tenants.insert(self.id(), target);
            in_tiny_steps(overrides);
        });
        connected.await.unwrap()
    }
}

/// Asserts that the tenant that was backed up has got no request, not even a sign-in.
#[track_caller]
pub fn assert_left_alone(world: &World) {
    assert_eq!(format!("{:?}", world.graph.requests()), "[]");
}

#[tokio::test]
async fn a_drive_comes_back_without_a_request_to_its_tenant_and_is_audited() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    fill(&world.drive, &["a/one.txt", "two.txt"]);
    fill(&world.ada.add_drive("Archive"), &["old.txt"]);
    world.drive.write("large.bin", Content::generated(5 * MIB, 1)).unwrap();
    world.drive.add_link("two.txt", Link::view(LinkScope::Anonymous)).unwrap();
    world.backup().await;
    there.tenant.register_certificate(&CERTIFICATE);
    let svc = there.connect(&world, |it| it.client_certificate = Some(CERTIFICATE.pem().into()));
    let (svc, mut options) = (svc.await, there.options(ADA));

    let parties = svc.drive().describe_restore(ADA, &options).await.unwrap();
    let target = parties.target.unwrap();
    assert_eq!(
        (parties.source.owner.id(), target.owner.id()),
        (&*world.ada.id(), &*there.ada.id())
    );
    assert_eq!((target.name.as_deref(), target.snapshots), (Some(ADA), 0));

    options.dry_run = true;
    let plan = svc.drive().restore(ADA, options.clone()).await.unwrap();
    assert_eq!((plan.files_restored, there.ada.drive().listing().len()), (4, 0));
    options.dry_run = false;
    let result = svc.drive().restore(ADA, options).await.unwrap();
    let mut expected = world.live();
    expected.insert("Archive".into(), None);
    expected.insert("Archive/old.txt".into(), Some("old.txt".into()));
    assert_eq!(there.ada.drive().contents("/").unwrap(), expected);
    assert_eq!(there.ada.drive().readers("two.txt").unwrap(), [Reader::user(ADA)].into());
    assert_eq!((result.sharing.items_closed, result.target_tenant_id), (0, Some(there.id())));
    assert_eq!(there.graph.counters().of(Kind::CreateSession).requests, 1);
    assert_left_alone(&world);

    let record = svc.audit(AuditOptions::default()).await.unwrap().remove(0);
    assert_eq!(record.request["target_tenant"], there.tenant.id());
    assert_eq!(record.outcome.as_ref().unwrap().result["target_tenant_id"], there.tenant.id());
    let secret = there.tenant.client_secret();
    assert!(!format!("{record:?}").contains(&secret));
    for file in walkdir::WalkDir::new(world.directory()).into_iter().flatten() {
        let bytes = fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(&secret), "{}", file.path().display());
    }

    // Whoever lacks the other tenant's settings can still read the job.
    let jobs = world.svc.jobs().list().await.unwrap();
    let job = jobs.iter().find(|job| job.job_id == record.id).unwrap();
    assert_eq!(job.target_tenant_id, Some(there.id()));
    assert_eq!(world.svc.jobs().report(job).await.unwrap().exit_code(), 0);
}

#[tokio::test]
async fn every_workload_comes_back_when_its_tenant_is_gone_and_has_no_credentials() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    grant(&there.tenant, &["Sites.Manage.All", "Mail.ReadWrite"]);
    fill(&world.drive, &["a/one.txt"]);
    world.backup().await;
    world.ada.mailbox().deliver("Inbox/Offers", NewMessage::new("Steel"));
    world.svc.mail().backup(ADA, BackupOptions::default()).await.unwrap();
    let (old, new) = (backed_up_site(&world).await, there.tenant.add_site("works"));
    let (mailbox, files) = (there.ada.mailbox(), world.live());
    let connected = world.connect(|it, _| (it.client_id, it.client_secret) = (None, None));
    let (svc, _) = connected.await.unwrap().with_target_tenant(there.settings()).unwrap();
    drop(world.graph);

    svc.drive().restore(ADA, there.options(ADA)).await.unwrap();
    assert_eq!(there.ada.drive().contents("/").unwrap(), files);
    let result = svc.site().restore(&old.url(), there.options(&new.url())).await.unwrap();
    assert_eq!((result.libraries_created.len(), files_of(&new)), (2, files_of(&old)));
    let mut options = there.options(ADA);
    options.search.folder = Some("Inbox".into());
    for expected in [(1, 0), (0, 1)] {
        let result = svc.mail().restore(ADA, options.clone()).await.unwrap();
        assert_eq!((result.files_restored, result.files_unchanged), expected, "{result:#?}");
    }
    assert_eq!(mailbox.messages_in("Inbox/Offers").unwrap()[0].subject, "Steel");
    assert_eq!(mailbox.sent_mail(), []);
}

#[tokio::test]
async fn nobody_but_the_named_owner_reads_what_comes_back_whatever_the_snapshot_allowed() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    let (old, new) = (world.tenant.add_site("works"), there.tenant.add_site("works"));
    let [our_bob, their_bob] =
        [&world.tenant, &there.tenant].map(|it| it.add_user("bob@example.com"));
    fill(&old.drive(), &["Minutes/january.txt", "top.txt"]);
    fill(&world.drive, &["Shared/notes.txt", "Shared/taken.txt"]);
    // All staff, and whoever has Bob's address, are other people in the other tenant.
    for (site, bob) in [(&old, &our_bob), (&new, &their_bob)] {
        site.grant(svc_graph_sim::Principal::all_staff(), Role::Read);
        site.grant(bob, Role::Read);
    }
    there.ada.drive().write("Shared/taken.txt", "theirs").unwrap();
    for (drive, bob) in [(&world.drive, &our_bob), (&there.ada.drive(), &their_bob)] {
        drive.grant("Shared", bob, Role::Read).unwrap();
    }
    world.backup().await;
    world.svc.site().backup(&old.url(), BackupOptions::default()).await.unwrap();
    let (svc, history) = (there.connect(&world, |_| {}).await, there.graph.watch_readers());

    let site = svc.site().restore(&old.url(), there.options(&new.url())).await.unwrap();
    assert_eq!((site.files_restored, site.sharing.items_closed), (2, 2));
    assert!(site.sharing.closed.iter().all(|it| it.reason == ClosedReason::OtherTenant));
    let mut options = there.options(ADA);
    options.conflict_behavior = Conflict::Replace;
    let drive = svc.drive().restore(ADA, options).await.unwrap();
    assert_eq!((drive.files_restored, drive.sharing.items_closed), (1, 1));
    assert!(drive.errors[0].reason.contains("held back"), "{drive:#?}");
    let bob = Reader::user("bob@example.com");
    for content in ["Minutes/january.txt", "top.txt", "Shared/notes.txt", "Shared/taken.txt"] {
        assert!(!history.of_content(content).contains(&bob), "{content}");
    }

    let mut options = there.options(&new.url());
    (options.in_place, options.destination) = (false, Some("/Open".into()));
    options.sharing = SharingMode::Inherit;
    svc.site().restore(&old.url(), options).await.unwrap();
    assert!(new.drive().readers("Open/top.txt").unwrap().contains(&bob));
    assert_eq!(there.graph.mail(), []);
    assert_left_alone(&world);
}

#[tokio::test]
async fn a_restore_that_is_killed_after_any_write_resumes_with_one_copy_of_everything() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    grant(&there.tenant, &["Sites.Manage.All"]);
    let old = backed_up_site(&world).await;
    let writes = [Kind::CreateList, Kind::CreateFolder, Kind::Upload, Kind::CreateLink];
    for survived in 0.. {
        let new = there.tenant.add_site(&format!("new{survived}"));
        let mut options = there.options(&new.url());
        (options.in_place, options.destination) = (false, Some("/Back".into()));
        let (svc, kill) = (there.connect(&world, |_| {}).await, Arc::new(Notify::new()));
        let killer = kill.clone();
        let last = When::kinds(writes).skip(survived).once();
        // The reply is held back, so that the process is dead before it can learn of it.
        let hook = there.graph.after(last, move |_| {
            killer.notify_one();
            std::thread::sleep(std::time::Duration::from_millis(50));
        });
        let (site, url) = (svc.site(), old.url());
        tokio::select! {
            result = site.restore(&url, options.clone()) => {
                assert!(result.unwrap().is_complete() && survived > 10);
                break;
            }
            () = kill.notified() => hook.remove(),
        }
        assert_left_alone(&world);

        let again = there.connect(&world, |_| {}).await;
        let result = again.site().restore(&url, options).await.unwrap();
        let back = files_of(&old).into_iter().map(|path| path.replacen('/', "/Back/", 1));
        assert_eq!(files_of(&new), back.collect(), "after {survived} writes: {result:#?}");
        assert_eq!((result.is_complete(), new.libraries().len()), (true, 3));
        let jobs = again.jobs().list().await.unwrap();
        assert!(jobs.iter().all(|job| job.state == JobState::Finished), "it has not resumed");
        assert_left_alone(&world);
    }
}

#[tokio::test]
async fn an_interrupted_restore_can_be_cancelled_without_the_targets_settings() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    fill(&world.drive, &["a.txt", "b.txt", "c.txt", "d.txt", "e.txt", "f.txt", "g.txt"]);
    world.backup().await;
    let svc = there.connect(&world, |_| {}).await;
    let interrupter = svc.clone();
    there.graph.after(When::kind(Kind::Upload).once(), move |_| interrupter.interrupt());
    let error = svc.drive().restore(ADA, there.options(ADA)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);

    let jobs = world.svc.jobs().list().await.unwrap();
    let job = jobs.iter().find(|job| job.state == JobState::Interrupted).unwrap();
    assert_eq!(world.svc.jobs().cancel(&job.job_id).await.unwrap().state, JobState::Cancelled);
    assert_left_alone(&world);
}

#[tokio::test]
async fn the_budget_the_pause_and_the_clock_are_the_target_tenants() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    let paths: Vec<String> = (0..30).map(|number| format!("{number}.txt")).collect();
    fill(&world.drive, &Vec::from_iter(paths.iter().map(String::as_str)));
    world.backup().await;
    let svc = there.connect(&world, |it| it.graph_ru_per_minute = Some(40)).await;
    let began = world.clock.now();
    assert!(svc.drive().restore(ADA, there.options(ADA)).await.unwrap().is_complete());
    assert!(began.duration_until(world.clock.now()).as_secs() >= 120, "it was not paced");

    let svc = there.connect(&world, |_| {}).await;
    let interrupter = svc.clone();
    there.graph.inject(When::kind(Kind::Item).once(), Fault::throttle(429, 3000));
    there.graph.after(When::kind(Kind::Item).once(), move |_| interrupter.interrupt());
    svc.drive().restore(ADA, there.options(ADA)).await.unwrap_err();
    let paused_at = world.clock.now();
    let has_waited = || paused_at.duration_until(world.clock.now()).as_secs() > 2000;
    world.backup().await;
    assert!(!has_waited(), "the first tenant has been paused");
    let svc = there.connect(&world, |_| {}).await;
    svc.drive().describe_restore(ADA, &there.options(ADA)).await.unwrap();
    assert!(has_waited());

    let far_ahead = world.clock.now() + jiff::SignedDuration::from_hours(48);
    there.graph.set_clock(move || far_ahead);
    let svc = there.connect(&world, |_| {}).await;
    let error = svc.drive().restore(ADA, there.options(ADA)).await.unwrap_err();
    assert!(error.to_string().contains("clock is wrong"), "{error}");
    assert_left_alone(&world);
}

#[tokio::test]
async fn a_bad_request_or_bad_settings_name_their_cause_and_borrow_nothing() {
    let world = World::new().await;
    let there = Elsewhere::new(&world);
    fill(&world.drive, &["a.txt"]);
    world.backup().await;
    world.tenant.add_user("ours@example.com");
    let refusal = async |svc: &Svc, owner: &str, options| {
        let error = svc.drive().restore(owner, options).await.unwrap_err();
        assert_left_alone(&world);
        error.to_string()
    };

    let svc = there.connect(&world, |_| {}).await;
    let with = |change: &dyn Fn(&mut RestoreOptions)| {
        let mut options = there.options(ADA);
        change(&mut options);
        options
    };
    let ours = TenantId::new(&world.tenant.id()).unwrap();
    for (owner, options, words) in [
        (ADA, with(&|it| it.target = None), "Name it with --target-owner"),
        (ADA, with(&|it| it.sharing = SharingMode::Restore), "Sharing cannot be restored"),
        (ADA, with(&|it| it.target_tenant = Some(ours.clone())), "the one that was backed up"),
        (ADA, with(&|it| it.target_tenant = TenantId::new("other").ok()), "--target-config"),
        (ADA, there.options("ours@example.com"), "ours@example.com: user not found"),
        (ADA, there.options(&world.ada.id()), "has no OneDrive"),
        ("nobody@example.com", there.options(ADA), "recorded under nobody@example.com"),
    ] {
        let message = refusal(&svc, owner, options).await;
        assert!(message.contains(words), "{message}");
    }

    type Change = fn(&mut Settings);
    let changes: [(Change, &str); 6] = [
        (|it| it.client_id = None, "client_id is not set"),
        (|it| it.client_secret = None, "client_secret or client_certificate is not set"),
        (
            |it| it.client_secret = Some("hunter2".into()),
            "client_secret must be the secret's value",
        ),
        (|it| it.client_certificate = Some("hunter2".into()), "that client_certificate names"),
        (|it| it.graph_url = Some("hunter2".into()), "graph_url must be a URL"),
        (|it| it.tenant_id = TenantId::new("other").ok(), "tenant_id is other"),
    ];
    for (change, words) in changes {
        let message = refusal(&there.connect(&world, change).await, ADA, there.options(ADA)).await;
        assert!(message.starts_with(&format!("Target tenant {}: ", there.id())), "{message}");
        assert!(message.contains(words) && !message.contains("SVC_"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert_eq!(there.ada.drive().listing().len(), 0);

    // Nor does the first tenant get the other's store or passphrase.
    let mut lender = there.settings();
    lender.encryption_passphrase = world.settings().encryption_passphrase;
    let svc = world.connect(|settings, _| settings.encryption_passphrase = None).await.unwrap();
    let message =
        refusal(&svc.with_target_tenant(lender).unwrap().0, ADA, there.options(ADA)).await;
    assert!(message.starts_with("SVC_ENCRYPTION_PASSPHRASE is not set"), "{message}");
}
