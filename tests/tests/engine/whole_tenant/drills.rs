//! A drill restores a sample into a test account, compares it, removes it, and is recorded.

use serde_json::{Value, json};
use svc_graph_sim::{Content, Fault, Kind, NewMessage, User, When};
use svc_shared::{DrillResult, ErrorKind, Owner, Svc, Workload};
use svc_tests::world::{ADA, in_tiny_steps, within_a_day};

use super::{BOB, NOTES, Office, back_up, names, parsed};

const TESTER: &str = "restore-test@example.com";

async fn with_tester() -> (Office, User) {
    let office = Office::new().await;
    let tester = office.tenant.add_user(TESTER);
    tester.drive().write("own.txt", "Not the drill's").unwrap();
    tester.mailbox().deliver("Inbox", NewMessage::new("Not the drill's"));
    (office, tester)
}

async fn drill(svc: &Svc, mut options: Value) -> DrillResult {
    options["target_owner"] = TESTER.into();
    svc.drill(parsed(options)).await.unwrap()
}

fn assert_is_as_before(tester: &User) {
    assert_eq!(Vec::from_iter(tester.drive().listing().into_keys()), ["own.txt"]);
    assert_eq!(tester.mailbox().messages().len(), 1);
    assert_eq!(tester.mailbox().recoverable_messages().len(), 0);
    assert_eq!(tester.mailbox().sent_mail().len(), 0);
}

#[tokio::test]
async fn a_sample_of_each_workload_comes_back_and_nothing_is_left_of_it() {
    let (office, tester) = with_tester().await;
    let before = (office.drive.listing(), office.ada.mailbox().messages().len());
    office.graph.reset_traffic();

    let result = drill(&office.svc, json!({"owners": 3, "items": 5})).await;

    assert!(result.summary.passed, "{result:#?}");
    let kinds = result.sample.owners.iter().map(|it| it.owner.workload());
    assert_eq!(Vec::from_iter(kinds), [Workload::Drive, Workload::Mail, Workload::Site]);
    assert_eq!((result.summary.items, result.summary.items_identical), (15, 15));
    assert!(result.summary.restore_seconds > 0.0 && result.summary.bytes_restored > 0);
    let sent = |kind| office.graph.requests().iter().filter(|it| it.kind == kind).count();
    assert_eq!([Kind::Download, Kind::CreateMessage].map(sent), [10, 5]);
    assert_is_as_before(&tester);
    assert_eq!((office.drive.listing(), office.ada.mailbox().messages().len()), before);

    let mailbox = office.repository(&Owner::Mailbox(office.ada.id())).await;
    let log = mailbox.drill_log().await.unwrap();
    assert_eq!((log.drills, log.folders), (vec![result.summary], vec![]));
    let noted = mailbox.verification().await.unwrap().unwrap().drill.unwrap();
    assert_eq!((noted.passed, noted.items), (true, 5));
}

#[tokio::test]
async fn deep_paths_other_libraries_and_attachments_are_compared_in_the_smallest_steps() {
    let (office, tester) = with_tester().await;
    let archive = office.tenant.add_site("archive").add_library("Old: Plans");
    for path in ["a/b/Re\u{301}sume\u{301} 50%.txt", "a/#1.txt", "empty"] {
        archive.write(path, if path == "empty" { "" } else { path }).unwrap();
    }
    let mailbox = office.bob.mailbox();
    mailbox.create_folder("Inbox/Offers");
    let big = Content::generated(4 << 20, 1);
    let offer = NewMessage::new("Offer").html("<p>It&#39;s <b>here</b></p>");
    mailbox.deliver("Inbox/Offers", offer.attachment("a.txt", "A").attachment("big.bin", big));
    assert!(back_up(&office.svc).await.healthy);
    let svc = office.with(|_, overrides| in_tiny_steps(overrides)).await;

    let result = drill(&svc, json!({"include": [BOB, "*/sites/archive"], "items": 50})).await;

    assert!(result.summary.passed, "{result:#?}");
    assert_eq!(result.summary.items_identical, NOTES + 1 + 3);
    assert_is_as_before(&tester);
}

#[tokio::test]
async fn a_copy_that_differs_fails_the_drill_and_is_removed_all_the_same() {
    let (office, tester) = with_tester().await;
    let (drive, mailbox) = (tester.drive(), tester.mailbox());
    office.graph.before(When::kind(Kind::Download).once(), move |_| {
        let copies = drive.contents("/").unwrap().into_keys().filter(|it| it.contains("secret"));
        copies.for_each(|path| drive.edit(&path, "Note ?").unwrap());
    });
    office.graph.before(When::kind(Kind::Message).once(), move |_| {
        for copy in mailbox.messages().iter().filter(|it| it.subject.starts_with("No. ")) {
            mailbox.edit(&copy.id, NewMessage::new("Another")).unwrap();
        }
    });

    let result = drill(&office.svc, json!({"include": [ADA], "items": 3})).await;

    assert!(!result.summary.passed);
    assert_eq!((result.summary.items, result.summary.items_identical), (6, 0), "{result:#?}");
    for row in &result.sample.owners {
        assert!(row.problem.as_ref().unwrap().contains("did not come back as stored"), "{row:?}");
    }
    assert_is_as_before(&tester);
}

#[tokio::test]
async fn content_that_is_gone_from_the_store_fails_its_owner_alone() {
    let (office, tester) = with_tester().await;
    office.erase("site/data/").await;
    let result = drill(&office.svc, json!({})).await;
    let failed = names(&result.sample, |it| it.problem.is_some());
    assert_eq!(failed, [format!("site {}", office.site.url())]);
    assert_eq!((result.summary.passed, result.summary.owners), (false, 4));
    assert_is_as_before(&tester);

    tester.remove();
    let report = office.svc.report(within_a_day(Default::default())).await.unwrap();
    assert_eq!((report.healthy, report.drills), (false, vec![result.summary]));
    let drilled = report.owners.iter().filter_map(|it| Some(it.drill?.passed));
    assert_eq!(Vec::from_iter(drilled), [true, true, true, false]);
}

#[tokio::test]
async fn what_sharepoint_rewrites_passes_and_is_not_called_identical() {
    let (office, _) = with_tester().await;
    office.drive.write("plan.docx", Content::generated(5000, 1)).unwrap();
    back_up(&office.svc).await;
    office.graph.configure(|options| options.upload.rewrite_office_files = true);
    let options = json!({"include": [ADA], "workloads": ["drive"], "items": 50});
    let summary = drill(&office.svc, options).await.summary;
    assert_eq!(
        (summary.passed, summary.items_identical, summary.items_rewritten),
        (true, NOTES, 1)
    );
}

#[tokio::test]
async fn a_folder_that_cannot_be_removed_fails_the_drill_and_goes_with_the_next() {
    let (office, tester) = with_tester().await;
    let refusal = office.graph.inject(When::kind(Kind::Delete), Fault::status(423));
    let result = drill(&office.svc, json!({"workloads": ["drive"]})).await;
    assert!(
        !result.summary.passed && result.sample.errors[0].contains("svc-drill-"),
        "{result:#?}"
    );
    assert!(tester.drive().listing().len() > 1);

    refusal.remove();
    assert!(drill(&office.svc, json!({"workloads": ["mail"]})).await.summary.passed);
    assert_is_as_before(&tester);
}

#[tokio::test]
async fn a_folder_in_an_account_that_stays_locked_is_reported_for_a_week() {
    let (office, tester) = with_tester().await;
    office.graph.inject(When::kind(Kind::Delete).drive(&tester.drive()), Fault::status(423));
    drill(&office.svc, json!({"workloads": ["drive"], "items": 1})).await;
    tester.site().set_blocked(true);
    let mut passed = Vec::new();
    for _ in 0..3 {
        office.skip_days(4);
        let options = parsed(json!({"target_owner": BOB, "workloads": ["site"], "items": 1}));
        passed.push(office.svc.drill(options).await.unwrap().summary.passed);
    }
    assert_eq!(passed, [false, false, true]);
}

#[tokio::test]
async fn a_drill_that_cannot_mean_anything_is_refused_or_fails_and_writes_nothing() {
    let (office, tester) = with_tester().await;
    for (options, kind, said) in [
        (json!({}), ErrorKind::InvalidInput, "--target-owner"),
        (json!({"target_owner": TESTER, "items": 0}), ErrorKind::InvalidInput, "from 1 to"),
        (json!({"target_owner": "nobody@example.com"}), ErrorKind::NotFound, "nobody@example.com"),
    ] {
        let error = office.svc.drill(parsed(options)).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(said), "{error}");
    }
    for options in [json!({"exclude": ["adda@example.com"]}), json!({"exclude": ["*"]})] {
        let result = drill(&office.svc, options).await;
        assert_eq!((result.summary.passed, result.summary.items), (false, 0));
    }
    assert_is_as_before(&tester);
}

#[tokio::test]
async fn an_account_without_a_mailbox_takes_the_files_and_fails_nobodys_mail() {
    let office = Office::new().await;
    office.tenant.add_user(TESTER).drive();
    let result = drill(&office.svc, json!({})).await;
    assert_eq!((result.summary.passed, result.summary.owners), (true, 3));
    assert!(result.warnings[0].contains("no mailbox"));

    let mail = parsed(json!({"target_owner": TESTER, "workloads": ["mail"]}));
    assert_eq!(office.svc.drill(mail).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_policy_drills_when_one_is_due_and_each_night_until_one_passes() {
    let (office, tester) = with_tester().await;
    let drill = json!({"target_owner": TESTER, "every_days": 3, "items": 2, "exclude": [BOB, "gone@example.com"]});
    let svc = office.with_policy(json!({"exclude": [TESTER], "drill": drill})).await;
    let mut nights = Vec::new();
    for night in 0..7 {
        tester.drive().set_capacity((night == 3 || night == 4).then_some(1));
        let result = back_up(&svc).await;
        assert_eq!(result.healthy, result.drill_passed != Some(false), "{result:#?}");
        nights.push(result.drill_passed);
        office.skip_days(1);
    }
    assert_eq!(nights, [Some(true), None, None, Some(false), Some(false), Some(true), None]);
    let bob = office.repository(&Owner::User(office.bob.id())).await;
    assert_eq!(bob.verification().await.unwrap(), None);
    assert_is_as_before(&tester);

    for is_overdue in [false, true] {
        assert_eq!(svc.backup_all(Default::default()).await.unwrap().drill_passed, None);
        let report = svc.report(within_a_day(Default::default())).await.unwrap();
        assert_eq!((report.drill_overdue, report.healthy), (is_overdue, !is_overdue));
        office.skip_days(3);
    }
}
