//! Mailboxes in the backup of a whole tenant.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use svc_graph_sim::{Kind, NoDrive, NoMailbox, When};
use svc_shared::internals::clock::SystemClock;
use svc_shared::{JobKind, Owner};
use svc_tests::world::{ADA, World, fill, in_tiny_steps};

use super::{
    BOB, add_mailbox, assert_names_both_causes, back_up_users, deliver, grant, mail, verified_items,
};
use crate::backup_all::{Hold, until};

fn requests_to_mailboxes(world: &World) -> usize {
    world.graph.requests().iter().filter(|it| it.kind.is_mail()).count()
}

#[tokio::test]
async fn user_shared_and_room_mailboxes_are_backed_up_once_though_every_step_is_cut_short() {
    let world = World::with(|overrides| {
        in_tiny_steps(overrides);
        overrides.limits.owners_at_once = 2;
    })
    .await;
    fill(&world.drive, &["a.txt"]);
    deliver(&world.ada, 3);
    for address in ["sales@example.com", "room-1@example.com"] {
        add_mailbox(&world, address);
        world.tenant.user(address).unwrap().set_no_drive(Some(NoDrive::SharedMailbox));
    }
    add_mailbox(&world, "private@example.com");
    world.tenant.add_user("without@example.com");
    let options = json!({"exclude": ["mail:private@*"]});

    let result = back_up_users(&world.svc, options.clone()).await;

    let summary = &result.summary;
    assert!(result.healthy, "{result:#?}");
    assert_eq!((summary.mailboxes_found, summary.without_mailbox), (3, 1));
    assert_eq!((summary.backups_healthy, summary.without_drive), (3 + 3, 2));
    assert_eq!((summary.mail_items_stored, summary.files_stored), (5, 1));
    assert_eq!(world.keys("mail/manifests/").await.len(), 3);
    assert_eq!(verified_items(&world.svc, "latest").await, 3);
    let user_lists = world.graph.requests().into_iter().filter(|it| it.target.contains("/users?"));
    assert_eq!(user_lists.count(), 1);

    deliver(&world.ada, 1);
    let again = back_up_users(&world.svc, options).await.summary;
    assert_eq!((again.snapshots, again.mail_items_stored, again.mailboxes_found), (1, 1, 3));
}

#[tokio::test]
async fn mailboxes_go_side_by_side_while_drives_have_every_place_for_files() {
    let world = World::with(|overrides| {
        (overrides.limits.owners_at_once, overrides.limits.max_poll) =
            (2, Duration::from_millis(20))
    })
    .await;
    let bob = world.tenant.add_user(BOB);
    for user in [&world.ada, &bob] {
        fill(&user.drive(), &["huge.bin"]);
    }
    deliver(&world.ada, 1);
    let others = ["cy", "dee", "eve"].map(|name| format!("{name}@example.com"));
    others.iter().for_each(|address| _ = add_mailbox(&world, address));
    let adas_mail = When::kind(Kind::Mime).mailbox(&world.ada.mailbox());
    let holds = [Hold::of(&world, &world.ada), Hold::of(&world, &bob), Hold::at(&world, adas_mail)];

    let meanwhile = async {
        for hold in &holds {
            hold.is_reached().await;
        }
        until(async || world.keys("mail/manifests/").await.len() == others.len()).await;
        assert_eq!(world.keys("drive/manifests/").await, [""; 0]);
        drop(holds);
    };
    let (result, ()) = tokio::join!(back_up_users(&world.svc, json!({})), meanwhile);

    assert!(result.healthy && result.summary.snapshots == 2 + 4, "{result:#?}");
}

#[tokio::test]
async fn mailboxes_do_not_wait_for_the_budget_of_files() {
    let world = World::new().await;
    for n in 0..3 {
        add_mailbox(&world, &format!("u{n}@example.com"));
    }
    let svc = world.connect(|settings, overrides| {
        settings.graph_ru_per_minute = Some(2);
        // So that the last one starts after the budget is spent.
        overrides.limits.owners_at_once = 2;
        // The tests' usual clock would skip the waits.
        overrides.clock = Arc::new(SystemClock);
    });
    let svc = svc.await.unwrap();
    let has_all_mail = async {
        while world.graph.counters().of(Kind::Mime).requests < 3 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };

    tokio::select! {
        result = back_up_users(&svc, json!({})) => panic!("the drives did not wait: {result:#?}"),
        () = has_all_mail => {}
    }

    assert!(world.keys("drive/manifests/").await.is_empty());
}

#[tokio::test]
async fn a_user_without_a_mailbox_is_quiet_and_cheap_unless_there_are_snapshots() {
    let world = World::new().await;
    let forms = [NoMailbox::NotEnabled, NoMailbox::ItemNotFound, NoMailbox::AuthenticationError];
    let mailbox = world.ada.mailbox();
    let only_mail = || back_up_users(&world.svc, json!({"workloads": ["mail"]}));
    for form in forms {
        mailbox.set_no_mailbox(Some(form));
        let before = requests_to_mailboxes(&world);
        let result = only_mail().await;
        assert!(result.healthy && result.warnings.is_empty(), "{result:#?}");
        assert_eq!((result.summary.without_mailbox, result.summary.backups_healthy), (1, 0));
        // A 401 is tried again with a new token.
        assert!(requests_to_mailboxes(&world) - before <= 2, "{form:?}");
    }
    assert_eq!(world.keys("mail/").await, [""; 0]);

    mailbox.set_no_mailbox(None);
    deliver(&world.ada, 1);
    assert_eq!(only_mail().await.summary.snapshots, 1);
    for form in forms {
        mailbox.set_no_mailbox(Some(form));
        let result = only_mail().await;
        let [failure] = &result.failures[..] else { panic!("{result:#?}") };
        assert!(!result.healthy && failure.name == ADA, "{result:#?}");
        assert!(failure.reason.contains("has no mailbox"), "{failure:#?}");
    }
    assert_eq!(verified_items(&world.svc, "latest").await, 1);
}

#[tokio::test]
async fn a_refusal_costs_one_mailbox_and_names_both_causes_until_it_is_excluded() {
    let world = World::new().await;
    deliver(&world.ada, 1);
    let bobs = add_mailbox(&world, BOB);
    bobs.set_denied(true);

    let result = back_up_users(&world.svc, json!({})).await;

    let [error] = &result.errors[..] else { panic!("{result:#?}") };
    assert_names_both_causes(error);
    assert!(!result.healthy && error.contains(BOB), "{result:#?}");
    assert_eq!((result.summary.mailboxes_forbidden, result.summary.mail_items_stored), (1, 1));
    let meant = back_up_users(&world.svc, json!({"exclude": [format!("mail:{BOB}")]})).await;
    assert!(meant.healthy && meant.summary.backups_healthy == 3, "{meant:#?}");

    bobs.set_denied(false);
    world.ada.mailbox().set_denied(true);
    let result = back_up_users(&world.svc, json!({})).await;
    let [failure] = &result.failures[..] else { panic!("{result:#?}") };
    assert!(matches!(failure.owner, Owner::Mailbox(_)) && failure.name == ADA, "{failure:#?}");
    assert_names_both_causes(&failure.reason);
    assert_eq!(mail(&world.svc).list_snapshots(BOB).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_tenant_that_never_granted_mail_is_healthy_and_one_that_lost_the_grant_is_not() {
    let world = World::new().await;
    deliver(&world.ada, 1);
    add_mailbox(&world, BOB);
    grant(&world, &[]);

    let result = back_up_users(&world.svc, json!({})).await;

    let [warning] = &result.warnings[..] else { panic!("{result:#?}") };
    assert!(result.healthy && warning.starts_with("Mail is not covered"), "{result:#?}");
    assert_eq!((requests_to_mailboxes(&world), world.keys("mail/").await.len()), (2, 0));
    let jobs = world.svc.jobs().list().await.unwrap();
    assert!(!jobs.iter().any(|job| matches!(job.owner, Some(Owner::Mailbox(_)))), "{jobs:#?}");
    let without = back_up_users(&world.svc, json!({"workloads": ["drive"]})).await;
    assert_eq!((without.warnings.len(), requests_to_mailboxes(&world)), (0, 2));
    for by_name in [json!({"workloads": ["mail"]}), json!({"include": ["mail:*"]})] {
        assert!(!back_up_users(&world.svc, by_name).await.healthy);
    }

    grant(&world, &super::MAIL_ROLES);
    assert_eq!(back_up_users(&world.svc, json!({})).await.summary.mail_items_stored, 2);
    grant(&world, &[]);
    let lost = back_up_users(&world.svc, json!({})).await;
    assert_eq!((lost.healthy, lost.failures.len(), lost.summary.backups_healthy), (false, 2, 2));
    assert!(lost.failures.iter().all(|it| it.kind == JobKind::Backup), "{lost:#?}");
    assert_names_both_causes(&lost.failures[0].reason);
}

#[tokio::test]
async fn recoverable_items_are_backed_up_on_request_and_the_drives_beside_them() {
    let world = World::new().await;
    fill(&world.drive, &["a.txt"]);
    world.ada.mailbox().soft_delete(&deliver(&world.ada, 2)[0]).unwrap();
    for (options, items) in [(json!({}), 1), (json!({"include_recoverable_items": true}), 2)] {
        let result = back_up_users(&world.svc, options).await;
        assert!(result.healthy && result.summary.backups_healthy == 2, "{result:#?}");
        assert_eq!(verified_items(&world.svc, "latest").await, items);
    }
}

#[tokio::test]
async fn a_role_that_exchange_assigns_is_enough() {
    let world = World::new().await;
    world.graph.configure(|options| options.readable_tokens = true);
    deliver(&world.ada, 1);
    grant(&world, &[]);
    world.tenant.set_exchange_roles(&["Mail.Read"]);
    let result = back_up_users(&world.svc, json!({})).await;
    assert!(result.healthy && result.summary.mail_items_stored == 1, "{result:#?}");
}
