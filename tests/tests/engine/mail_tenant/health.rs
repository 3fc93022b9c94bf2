//! Mail in the report, the statistics and the doctor.

use serde_json::json;
use svc_graph_sim::NoMailbox;
use svc_shared::CheckState::{Passed, Skipped, Warning};
use svc_shared::{HealthReport, Standing, Workload};
use svc_tests::world::{ADA, World, fill};

use super::{
    BOB, MAIL_ROLES, add_mailbox, assert_names_both_causes, back_up, back_up_users, deliver, grant,
    mail, report,
};
use crate::doctor::{assert_found, doctor};

fn mailboxes(report: &HealthReport) -> Vec<(&str, Standing)> {
    let listed = report.owners.iter().filter(|it| it.owner.workload() == Workload::Mail);
    listed.map(|it| (it.name.as_deref().unwrap(), it.status)).collect()
}

#[tokio::test]
async fn each_mailbox_has_a_standing_of_its_own() {
    let world = World::new().await;
    deliver(&world.ada, 2);
    let [gone, unlicensed] = ["gone@example.com", "unlicensed@example.com"];
    add_mailbox(&world, gone);
    let mailbox = add_mailbox(&world, unlicensed);
    world.tenant.add_user("without@example.com");
    back_up_users(&world.svc, json!({})).await;
    let healthy = report(&world.svc).await;
    assert!(healthy.healthy && healthy.warnings.is_empty(), "{healthy:#?}");
    assert_eq!(healthy.owners.iter().map(|it| it.files).sum::<u64>(), 4);

    world.tenant.user(gone).unwrap().remove();
    mailbox.set_no_mailbox(Some(NoMailbox::NotEnabled));
    back_up_users(&world.svc, json!({})).await;
    add_mailbox(&world, BOB);
    add_mailbox(&world, "denied@example.com").set_denied(true);

    let report = report(&world.svc).await;
    assert_eq!(
        mailboxes(&report),
        [
            (BOB, Standing::NeverBackedUp),
            (unlicensed, Standing::Failed),
            (ADA, Standing::Healthy),
            (gone, Standing::Departed)
        ]
    );
    let [error] = &report.discovery_errors[..] else { panic!("{report:#?}") };
    assert!(error.contains("denied@example.com"), "{error}");
    assert_names_both_causes(error);
}

#[tokio::test]
async fn a_missing_grant_is_one_warning_and_a_lost_one_needs_attention() {
    let world = World::new().await;
    deliver(&world.ada, 1);
    grant(&world, &[]);
    back_up_users(&world.svc, json!({})).await;
    // Having tried it once must not count against the tenant for ever.
    assert_names_both_causes(
        &world.svc.mail().backup(ADA, Default::default()).await.unwrap_err().to_string(),
    );

    let never = report(&world.svc).await;
    assert!(never.healthy && never.warnings.len() == 1, "{never:#?}");
    assert_eq!(mailboxes(&never), []);
    assert!(back_up_users(&world.svc, json!({})).await.healthy);

    grant(&world, &MAIL_ROLES);
    back_up(&world).await;
    grant(&world, &[]);
    back_up_users(&world.svc, json!({})).await;
    let lost = report(&world.svc).await;
    assert_eq!((lost.healthy, mailboxes(&lost)), (false, vec![(ADA, Standing::Failed)]));
    assert_names_both_causes(&lost.owners[0].problems.concat());
}

#[tokio::test]
async fn statistics_count_a_mailbox_apart_from_its_users_drive() {
    let world = World::new().await;
    fill(&world.drive, &["a.txt"]);
    deliver(&world.ada, 3);
    back_up_users(&world.svc, json!({})).await;

    let (all, one) = (world.svc.stats().await.unwrap(), mail(&world.svc).stats(ADA).await.unwrap());

    assert_eq!((one.usage.latest_files, one.usage.content.objects), (3, 3));
    assert_eq!((all.usage.latest_files, all.usage.snapshots), (4, 2));
    assert!(all.owners.contains(&one), "{all:#?}");
    assert_eq!(world.svc.list_owners().await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_doctor_names_what_mail_lacks_and_never_fails_for_it() {
    let world = World::new().await;
    world.graph.configure(|options| options.readable_tokens = true);
    let check = async |roles: &[&str], name, state, words| {
        grant(&world, roles);
        let checkup = doctor(&world, |_| {}).await;
        assert!(checkup.healthy, "{checkup:#?}");
        assert_found(&checkup, name, state, words);
    };
    check(&MAIL_ROLES, "Mail.Read", Skipped, "has a mailbox").await;
    deliver(&world.ada, 1);
    check(&[], "Mail.Read", Skipped, "Mail is not backed up").await;
    check(&["Mail.Read", "Contacts.Read"], "Mail.Read", Warning, "(s) Calendars.Read and").await;
    check(&MAIL_ROLES, "Mail.Read", Passed, "may back up mail").await;
    back_up(&world).await;
    check(&[], "Mail.Read", Warning, "Mail is not backed up").await;
}
