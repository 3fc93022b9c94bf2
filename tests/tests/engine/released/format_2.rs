//! A second frozen store, with all that format 2 has added: compressed blobs, patches, sharing,
//! mail, an incident, a hold, and the notes beside the backups.

use std::fs;
use std::path::Path;

use jiff::ToSpan;
use jiff::civil::date;
use serde_json::json;
use svc_graph_sim::{Content, Fault, NewContact, NewEvent, NewMessage, Role, User};
use svc_shared::internals::crypto::KeyCost;
use svc_shared::{
    DrillOptions, ErrorKind, GetOptions, Owner, RestoreOptions, SharingOptions, VerifyOptions,
};
use svc_tests::world::{ADA, World, keep_last};

use super::store::{copy_objects, thaw_into};
use super::story::BOB;
use super::{freezing_into, releases};
use crate::moving::{MIB, download_of};

const STORE: &str = "store-2";
const FACTS: &str = "store-2.json";
const DRAFT: &str = "/Draft.csv";
const NOTES: u64 = 6;

async fn tenant() -> (World, User) {
    let world = World::with(|overrides| {
        (overrides.limits.large_from, overrides.key_cost) = (MIB, KeyCost::Full)
    })
    .await;
    let bob = world.tenant.add_user(BOB);
    (world, bob)
}

/// Each version has one line more than the last, so that the older ones are worth a patch.
fn draft(version: u64) -> String {
    let line = |number: u64| format!("{number},{}\n", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (0..4000 + version).map(line).collect()
}

fn long_text() -> String {
    "Long enough for frames, and the same throughout. ".repeat(MIB as usize / 40)
}

fn note(number: u64) -> String {
    format!("/Notes/{number}.txt")
}

async fn store_files(world: &World, bob: &User) {
    (1..=3).for_each(|version| _ = world.drive.write(DRAFT, draft(version)).unwrap());
    world.drive.write("/Long.txt", long_text()).unwrap();
    world.drive.grant(DRAFT, bob, Role::Read).unwrap();
    assert!(world.backup().await.healthy);

    let drive = bob.drive();
    (0..NOTES).for_each(|number| _ = drive.write(&note(number), format!("Note {number}")).unwrap());
    world.svc.drive().backup(BOB, Default::default()).await.unwrap();
    (0..NOTES).for_each(|n| drive.edit(&note(n), Content::generated(500, n)).unwrap());
    world.svc.drive().backup(BOB, Default::default()).await.unwrap();
}

async fn store_mail(world: &World) {
    let mailbox = world.ada.mailbox();
    mailbox.deliver("Inbox", NewMessage::new("Offer").read().attachment("plan.pdf", "The plan"));
    let without_mime = mailbox.deliver("Inbox/Odd", NewMessage::new("Stored as JSON"));
    mailbox.fail_mime(&without_mime).unwrap();
    let series = NewEvent::new("Weekly", date(2027, 3, 1).at(9, 0, 0, 0), 30).weekly(Some(9));
    let series = mailbox.add_event("Team", series).unwrap();
    mailbox.cancel_occurrence(&series, date(2027, 3, 8)).unwrap();
    mailbox.add_contact("Suppliers", NewContact::new("Bo Lind").photo("A face"));
    world.svc.mail().backup(ADA, Default::default()).await.unwrap();
}

async fn store_notes(world: &World) {
    let drive = world.svc.drive();
    world.drive.write("/Refused.txt", "Never stored").unwrap();
    world.graph.inject(download_of("Refused.txt"), Fault::status(501));
    world.backup().await;
    drive.acknowledge(ADA, "Ticket 4711", world.graph.now() + 240.hours()).await.unwrap();

    let mut sample = VerifyOptions::new("latest");
    sample.sample = Some("50".parse().unwrap());
    drive.verify(ADA, sample).await.unwrap();
    let tester = world.tenant.add_user("cy@example.com");
    let _ = (tester.drive(), tester.mailbox());
    let drill = world.svc.drill(DrillOptions::new(tester.id())).await.unwrap();
    assert!(drill.summary.passed, "{drill:#?}");

    let closed = drive.add_hold(BOB, "Closed").await.unwrap();
    world.svc.remove_hold(&closed.hold.hold_id).await.unwrap();
    drive.add_hold(ADA, "Case 2026-114").await.unwrap();
}

/// Reads it all from `store`, into a tenant that has none of it.
async fn assert_opens(store: &Path, facts: &Path) {
    let (world, bob) = tenant().await;
    thaw_into(&world, store, facts).await;
    let (svc, drive) = (&world.svc, world.svc.drive());
    let get = async |path: &str, version: Option<&str>| {
        let (mut options, mut content) = (GetOptions::new(path), Vec::new());
        options.version_id = version.map(str::to_owned);
        drive.get_to_writer(ADA, options, &mut content).await.unwrap();
        String::from_utf8(content).unwrap()
    };
    for version in 1..=3 {
        assert!(get(DRAFT, Some(&format!("{version}.0"))).await == draft(version), "{version}");
    }
    assert!(get("/Long.txt", None).await == long_text());
    let sharing = drive.sharing(ADA, SharingOptions::new("latest", DRAFT)).await.unwrap();
    let grants = sharing.items[0].grants.as_ref().unwrap();
    assert!(grants.iter().any(|grant| grant.grantee.id == Some(bob.id())), "{grants:?}");

    let repository = world.repository(&Owner::User(world.ada.id())).await;
    assert_eq!(repository.acknowledgement().await.unwrap().unwrap().terms.reason, "Ticket 4711");
    let noted = repository.verification().await.unwrap().unwrap();
    assert!(noted.last.unwrap().intact && noted.drill.unwrap().passed && noted.round.is_some());
    assert_eq!(repository.drill_log().await.unwrap().drills[0].owners, 3);
    let holds = svc.holds().await.unwrap();
    assert_eq!(Vec::from_iter(holds.iter().map(|hold| &*hold.reason)), ["Case 2026-114"]);
    assert_eq!(drive.prune(ADA, keep_last(1)).await.unwrap_err().kind(), ErrorKind::Held);
    let verified = svc.verify_all(Default::default()).await.unwrap();
    assert!(verified.is_complete() && verified.owners.len() == 3, "{verified:#?}");

    let mailbox = world.ada.mailbox();
    let restored = svc.mail().restore(ADA, RestoreOptions::new("latest")).await.unwrap();
    assert_eq!((restored.is_complete(), restored.files_restored), (true, 4), "{restored:#?}");
    let offer = mailbox.messages().into_iter().find(|it| it.subject == "Offer").unwrap();
    assert_eq!((offer.is_read, offer.attachments.len()), (true, 1));
    assert_eq!(mailbox.events()[0].cancelled, [date(2027, 3, 8)]);
    assert_eq!(mailbox.contacts()[0].photo.as_ref().unwrap().bytes().unwrap(), "A face");

    let clean = svc.incidents().await.unwrap().remove(0).last_clean_snapshot.unwrap();
    let (mut options, target) = (RestoreOptions::new(clean), bob.drive());
    options.destination = Some("/".into());
    assert_eq!(drive.restore(BOB, options).await.unwrap().files_restored, NOTES);
    assert_eq!(target.read(&note(1)).unwrap().bytes().unwrap(), "Note 1");
}

#[tokio::test]
async fn this_release_writes_all_of_it_and_opens_what_it_would_freeze() {
    let (world, bob) = tenant().await;
    store_files(&world, &bob).await;
    store_mail(&world).await;
    store_notes(&world).await;

    let blobs = world.keys("drive/data/").await;
    let envelopes =
        Vec::from_iter(blobs.iter().map(|key| fs::read(world.bucket().join(key)).unwrap()[4]));
    assert!(envelopes.contains(&3) && envelopes.contains(&4), "{envelopes:?}");
    let repository = world.repository(&Owner::User(world.ada.id())).await;
    let index = repository.index(&world.drive.entry(DRAFT).unwrap().id).await.unwrap();
    assert!(index.versions.iter().any(|version| version.patch.is_some()));

    let directory = freezing_into().unwrap_or_else(|| world.directory().to_owned());
    let facts = json!({ "tenant_id": world.tenant.id(), "written_at": world.graph.now() });
    copy_objects(&world.bucket(), &directory.join(STORE));
    fs::write(directory.join(FACTS), format!("{facts:#}\n")).unwrap();
    assert_opens(&directory.join(STORE), &directory.join(FACTS)).await;
}

#[tokio::test]
async fn every_release_since_has_left_one_that_opens() {
    let releases = Vec::from_iter(releases().into_iter().filter(|it| !it.ends_with("0.1")));
    assert!(!releases.is_empty());
    for release in releases {
        assert_opens(&release.join(STORE), &release.join(FACTS)).await;
    }
}
