//! `doctor` and `validate`.

use std::time::Duration;

use jiff::SignedDuration;
use svc_graph_sim::{Certificate, Fault, Kind, TransferOptions, Urls, When};
use svc_shared::CheckState::{self, Failed, Passed, Skipped, Warning};
use svc_shared::internals::Overrides;
use svc_shared::internals::clock::Clock;
use svc_shared::{Checkup, ErrorKind, Settings};
use svc_tests::world::{World, fill};

pub async fn doctor(world: &World, change: impl FnOnce(&mut Settings)) -> Checkup {
    let mut settings = world.settings();
    change(&mut settings);
    Overrides { clock: world.clock.clone(), ..Overrides::default() }.doctor(settings).await
}

pub fn names(checkup: &Checkup, state: CheckState) -> Vec<&str> {
    checkup
        .checks
        .iter()
        .filter(|check| check.state == state)
        .map(|check| check.name.as_str())
        .collect()
}

#[track_caller]
pub fn assert_found(checkup: &Checkup, name: &str, state: CheckState, words: &str) {
    let check = checkup.checks.iter().find(|check| check.name == name);
    assert!(
        check.is_some_and(|check| check.state == state && check.message.contains(words)),
        "{checkup:#?}"
    );
    assert_eq!(checkup.healthy, names(checkup, Failed).is_empty());
}

#[tokio::test]
async fn each_missing_permission_is_named_and_no_other() {
    let world = World::with_certificate(|_| {}).await;
    world.graph.configure(|options| options.readable_tokens = true);
    let writes = ["Files.ReadWrite.All", "Sites.ReadWrite.All"];
    let cases: [(&[&str], &[&str], &[&str]); 5] = [
        (&["User.Read.All", "Sites.FullControl.All"], &[], &[]),
        (&["User.Read.All", "Sites.Read.All", "Files.Read.All"], &[], &writes),
        (&["Files.ReadWrite.All", "Sites.ReadWrite.All"], &["User.Read.All"], &[]),
        (&["User.Read.All", "Files.ReadWrite.All"], &["Sites.Read.All"], &["Sites.ReadWrite.All"]),
        (&[], &["User.Read.All", "Sites.Read.All", "Files.Read.All"], &writes),
    ];
    for (roles, failed, warned) in cases {
        world.tenant.set_roles(roles);
        let checkup = doctor(&world, |_| {}).await;
        assert_eq!(
            [names(&checkup, Failed), names(&checkup, Warning)],
            [failed, warned],
            "{checkup:#?}"
        );
        failed.iter().for_each(|name| {
            assert_found(&checkup, name, Failed, &format!("{name} and grant admin consent"))
        });
    }
    assert!(
        world
            .graph
            .requests()
            .iter()
            .all(|request| request.method == "GET" || request.kind == Kind::Token)
    );
}

#[tokio::test]
async fn what_could_not_be_tried_is_not_called_good_or_missing() {
    let world = World::new().await;
    world.tenant.root_site().set_blocked(true);
    world.graph.inject(When::kind(Kind::Users), Fault::throttle(429, 2));
    let checkup = doctor(&world, |_| {}).await;
    assert_found(&checkup, "Files.ReadWrite.All", Skipped, "Only a write would show it");
    assert_found(&checkup, "User.Read.All", Failed, "busy");

    world.graph.clear_rules();
    assert_found(
        &doctor(&world, |_| {}).await,
        "Files.Read.All",
        Warning,
        "root site cannot be read",
    );

    world.tenant.root_site().set_blocked(false);
    world.graph.inject(
        When::graph().matching(|request| request.target.contains("getAllSites")),
        Fault::status(403),
    );
    assert_eq!(names(&doctor(&world, |_| {}).await, Failed), ["Sites.Read.All"]);
}

#[tokio::test]
async fn a_real_download_is_tried_and_what_large_restores_need_is_said() {
    let today = TransferOptions::pre_authenticated();
    let on_graph = TransferOptions { urls: Urls::Graph, ..TransferOptions::retired() };
    let redirecting = TransferOptions { content_redirects: true, ..TransferOptions::retired() };
    let writing: &[&str] = &["Sites.ReadWrite.All"];
    // The SharePoint permissions of an application with a certificate, or `None` for one with a
    // secret.
    let cases = [
        (today.clone(), None, (Passed, "pre-authenticated URL"), (Warning, "from 1 April 2027")),
        (
            today.clone(),
            Some(&[][..]),
            (Passed, "pre-authenticated URL"),
            (Warning, "from 1 April 2027"),
        ),
        (
            today,
            Some(writing),
            (Passed, "pre-authenticated URL"),
            (Passed, "lists Sites.ReadWrite.All"),
        ),
        (
            TransferOptions::retired(),
            None,
            (Passed, "/content"),
            (Warning, "does not use pre-authenticated"),
        ),
        (
            TransferOptions::retired(),
            Some(&["Sites.Read.All"]),
            (Passed, "/content"),
            (Warning, "(not Graph)"),
        ),
        (on_graph, Some(writing), (Passed, "with a token"), (Passed, "lists Sites.ReadWrite.All")),
        (
            redirecting.clone(),
            Some(writing),
            (Passed, "with a token"),
            (Passed, "lists Sites.ReadWrite.All"),
        ),
        (
            redirecting,
            None,
            (Failed, "Sign in with a certificate"),
            (Warning, "Sign in with a certificate"),
        ),
        (
            TransferOptions { content_ranges: false, ..TransferOptions::retired() },
            None,
            (Warning, "cannot be resumed"),
            (Warning, "above 250 MB"),
        ),
    ];
    for (transfer, roles, download, sharepoint) in cases {
        let world = if roles.is_some() {
            World::with_certificate(|_| {}).await
        } else {
            World::new().await
        };
        world.tenant.set_sharepoint_roles(roles.unwrap_or(writing));
        world
            .graph
            .configure(|options| (options.transfer, options.readable_tokens) = (transfer, true));
        fill(&world.drive, &["Confidential/plan.txt"]);
        let checkup = doctor(&world, |_| {}).await;
        assert_found(&checkup, "download", download.0, download.1);
        assert_found(&checkup, "sharepoint", sharepoint.0, sharepoint.1);
        assert!(!format!("{checkup:?}").contains("plan.txt"));
    }
}

#[tokio::test]
async fn a_download_fails_the_checkup_only_if_no_file_comes() {
    let world = World::new().await;
    assert_found(&doctor(&world, |_| {}).await, "download", Skipped, "No file was found");

    fill(&world.tenant.add_site("team").drive(), &["blocked.txt", "open.txt"]);
    world.graph.inject(When::content().name("blocked.txt"), Fault::status(403));
    assert_found(&doctor(&world, |_| {}).await, "download", Passed, "A file came");
    for fault in [Fault::HtmlPage, Fault::Disconnect, Fault::status(403)] {
        world.graph.clear_rules();
        world.graph.inject(When::content(), fault);
        assert_found(
            &doctor(&world, |_| {}).await,
            "download",
            Failed,
            "No file could be downloaded",
        );
    }
    world.graph.inject(When::kind(Kind::Delta), Fault::status(500));
    assert_found(&doctor(&world, |_| {}).await, "download", Failed, "HTTP 500");
}

#[tokio::test]
async fn one_fault_does_not_hide_another() {
    let world = World::new().await;
    world.backup().await;
    assert_found(&doctor(&world, |_| {}).await, "passphrase", Passed, "opens");

    let checkup = doctor(&world, |settings| {
        settings.client_secret = Some("the id of the secret".into());
        settings.encryption_passphrase = Some("not the passphrase at all".into());
    })
    .await;
    assert_eq!(names(&checkup, Failed), ["sign_in", "passphrase"]);
    assert_found(&checkup, "sign_in", Failed, "not its id");

    let checkup = doctor(&world, |settings| {
        (settings.client_id, settings.store_bucket) = (None, Some("No".into()))
    })
    .await;
    assert_found(&checkup, "sign_in", Failed, "SVC_CLIENT_ID is not set");
    assert_found(&checkup, "store", Failed, "cannot name a bucket");

    world.erase("_meta/dek.enc").await;
    assert_found(&doctor(&world, |_| {}).await, "passphrase", Failed, "is missing");
}

#[tokio::test]
async fn a_wrong_clock_and_an_ageing_certificate_are_pointed_out() {
    let world = World::new().await;
    let certificate =
        Certificate::generate(world.graph.now() + Duration::from_secs(40 * 24 * 3600)).unwrap();
    world.tenant.register_certificate(&certificate);
    let examine = async |minutes_fast| {
        let clock = world.clock.clone();
        world.graph.set_clock(move || clock.now() - SignedDuration::from_mins(minutes_fast));
        doctor(&world, |settings| settings.client_certificate = Some(certificate.pem().into()))
            .await
    };

    let checkup = examine(0).await;
    assert_found(&checkup, "clock", Passed, "within a minute");
    assert_found(&checkup, "certificate", Passed, "good until");
    assert_found(&checkup, "sign_in", Passed, "the secret is not used");
    assert_found(&examine(-3).await, "clock", Warning, "min slow");
    let checkup = examine(20).await;
    assert_found(&checkup, "clock", Failed, "min fast");
    assert_found(&checkup, "sign_in", Failed, "clock");

    world.skip_days(20);
    assert_found(&examine(0).await, "certificate", Warning, "expires on");
    world.skip_days(21);
    assert_found(&examine(0).await, "certificate", Failed, "expired on");
}

#[tokio::test]
async fn validate_looks_for_the_bucket_and_gets_a_token_and_proves_no_more() {
    let world = World::new().await;
    assert_eq!(world.svc.validate().await.unwrap_err().kind(), ErrorKind::NoBackups);
    assert!(!world.bucket().exists());

    world.backup().await;
    world.tenant.set_roles(&[]);
    world.graph.reset_traffic();
    let svc = world
        .connect(|settings, _| settings.encryption_passphrase = Some("not the passphrase".into()))
        .await;
    svc.unwrap().validate().await.unwrap();
    assert_eq!(
        world.graph.requests().iter().map(|request| request.kind).collect::<Vec<_>>(),
        [Kind::Token]
    );

    world.tenant.set_secret_expired(true);
    assert_eq!(world.svc.validate().await.unwrap_err().kind(), ErrorKind::Auth);
}
