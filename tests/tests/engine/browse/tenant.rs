//! Searching every owner of a tenant.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use serde_json::{from_value, json};
use svc_graph_sim::{NewMessage, User};
use svc_shared::{
    BackupOptions, Error, ErrorKind, FindAllOptions, FindAllResult, ItemFate,
    MAX_MATCHES_PER_OWNER, Timestamp, Workload,
};
use svc_tests::counting_store::{CountingStore, RoundTrips};
use svc_tests::simulation::fakes::FakeStore;
use svc_tests::world::{ADA, World, fill, snapshot_id};

use super::snapshot;

const BOB: &str = "bob@example.com";

async fn search(
    world: &World,
    pattern: &str,
    change: impl FnOnce(&mut FindAllOptions),
) -> FindAllResult {
    let mut options = FindAllOptions::new(pattern);
    change(&mut options);
    world.svc.find(options).await.unwrap()
}

/// Each match as its owner's name and its path.
fn hits(result: &FindAllResult) -> Vec<String> {
    let mut hits = Vec::new();
    for owner in &result.owners {
        let name = owner.name.as_deref().unwrap_or("?");
        hits.extend(owner.matches.iter().map(|found| format!("{name} {}", found.item.path)));
    }
    hits
}

fn paths(result: &FindAllResult) -> BTreeSet<String> {
    let matches = result.owners.iter().flat_map(|owner| &owner.matches);
    matches.map(|found| found.item.path.clone()).collect()
}

async fn back_up_all(world: &World) {
    world.svc.backup_all(Default::default()).await.unwrap();
}

/// Ada's drive and mailbox, Bob's drive and a site, each with a budget.
async fn tenant() -> (World, User) {
    let world = World::new().await;
    let bob = world.tenant.add_user(BOB);
    bob.set_display_name("Bob Lindqvist");
    fill(&world.drive, &["/budget.xlsx", "/other"]);
    fill(&bob.drive(), &["/Old/Budget 2025.xlsx"]);
    fill(&world.tenant.add_site("finance").drive(), &["/budget.xlsx"]);
    let message = NewMessage::new("Figures").attachment("budget.xlsx", "cells");
    world.ada.mailbox().deliver("Inbox", message);
    back_up_all(&world).await;
    (world, bob)
}

const EVERYONE: [&str; 4] = [
    "ada@example.com /Mail/Inbox/Figures",
    "ada@example.com /budget.xlsx",
    "bob@example.com /Old/Budget 2025.xlsx",
    "https://contoso.sharepoint.com/sites/finance /Documents/budget.xlsx",
];

#[tokio::test]
async fn everyone_is_searched_from_the_store_alone_and_patterns_choose_among_them() {
    let (world, bob) = tenant().await;
    bob.remove();
    world.graph.reset_traffic();
    let keys = world.keys("").await;

    let result = world.svc.find("budget*.xlsx").await.unwrap();

    assert_eq!(hits(&result), EVERYONE);
    assert_eq!(result.owners[2].display_name.as_deref(), Some("Bob Lindqvist"));
    assert!(result.summary.is_complete() && result.summary.total_matches == 4, "{result:#?}");
    assert_eq!(from_value::<FindAllResult>(json!(result)).unwrap(), result);
    let parse = |patterns: &[&str]| patterns.iter().map(|it| it.parse().unwrap()).collect();
    for (include, exclude, workloads, expected) in [
        (&["BOB@*"][..], &[][..], &[][..], &EVERYONE[2..3]),
        (&["/sites/fin*"], &[], &[], &EVERYONE[3..]),
        (&["*@example.com"], &["mail:ada@*"], &[], &EVERYONE[1..3]),
        (&[&*bob.id()], &[], &[], &EVERYONE[2..3]),
        (&[], &[], &[Workload::Mail], &EVERYONE[..1]),
        (&[], &[ADA], &[Workload::Drive, Workload::Site], &EVERYONE[2..]),
    ] {
        let result = search(&world, "budget", |options| {
            (options.patterns.include, options.patterns.exclude) = (parse(include), parse(exclude));
            options.patterns.workloads = workloads.to_vec();
        });
        let result = result.await;
        assert_eq!(hits(&result), expected, "{include:?} {exclude:?}");
        assert!(result.summary.is_complete(), "{result:#?}");
    }
    assert_eq!((world.graph.counters().total.requests, world.keys("").await), (0, keys));

    // A slip in a pattern must not pass for a search that found nothing.
    let slip = search(&world, "budget", |it| it.patterns.include = parse(&[BOB, "adda@*"])).await;
    assert!(matches!(&slip.summary.errors[..], [only] if only.contains("adda@*")), "{slip:#?}");
    let mut nobody = FindAllOptions::new("budget");
    nobody.patterns.include = parse(&["adda@*"]);
    assert_eq!(world.svc.find(nobody).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(world.svc.find(" ").await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_damaged_owner_is_named_and_hides_nobody_else() {
    let (world, bob) = tenant().await;
    for key in world.keys(&format!("drive/tree/{}/", bob.id())).await {
        fs::write(world.bucket().join(key), "rot").unwrap();
    }
    for key in world.keys(&format!("drive/_meta/{}/", world.ada.id())).await {
        fs::write(world.bucket().join(key), "rot").unwrap();
    }

    let result = world.svc.find("budget").await.unwrap();

    assert_eq!(hits(&result), ["? /budget.xlsx", EVERYONE[0], EVERYONE[3]]);
    let damaged = result.owners.iter().filter(|owner| !owner.errors.is_empty());
    assert_eq!(damaged.map(|it| it.name.as_deref()).collect::<Vec<_>>(), [None, Some(BOB)]);
    assert_eq!((result.summary.owners_with_errors, result.summary.is_complete()), (2, false));
}

#[tokio::test]
async fn a_range_goes_by_when_an_item_was_there_or_when_it_went_missing() {
    let world = World::new().await;
    fill(&world.drive, &["/early.x", "/edited.x", "/kept.x", "/late.x", "/moved.x"]);
    snapshot(&world).await;
    world.drive.delete("/early.x").unwrap();
    world.drive.edit("/edited.x", "one").unwrap();
    snapshot(&world).await;
    fill(&world.drive, &["/brief.x"]);
    world.drive.rename("/moved.x", "moved.y").unwrap();
    snapshot(&world).await;
    world.drive.delete("/brief.x").unwrap();
    world.drive.delete("/late.x").unwrap();
    world.drive.edit("/kept.x", "two").unwrap();
    snapshot(&world).await;
    world.drive.delete("/edited.x").unwrap();
    snapshot(&world).await;
    let snapshots = world.svc.drive().list_snapshots(ADA).await.unwrap();
    let taken: Vec<Timestamp> = snapshots.iter().rev().map(|it| it.created_at).collect();
    let after = |number: usize| Some(taken[number] + jiff::SignedDuration::from_hours(12));

    for (deleted_only, since, until, expected) in [
        (true, None, None, "brief early edited late"),
        (true, after(1), None, "brief edited late"),
        (true, after(4), None, ""),
        (true, None, after(0), "early"),
        (true, after(2), after(2), "brief late"),
        (false, None, after(0), "early edited kept late moved"),
        (false, after(1), after(1), "edited kept late moved"),
        (false, after(2), None, "brief edited kept late"),
        (false, after(4), None, "kept"),
        (false, None, Some(Timestamp::UNIX_EPOCH), ""),
    ] {
        let result = search(&world, "*.x", |it| {
            (it.deleted_only, it.since, it.until) = (deleted_only, since, until);
        });
        let expected = expected.split_whitespace().map(|name| format!("/{name}.x")).collect();
        assert_eq!(paths(&result.await), expected, "{deleted_only} {since:?} {until:?}");
    }

    // What is said of a match is not cut off where the range ends.
    let result = search(&world, "late", |it| it.until = after(0)).await;
    let late = &result.owners[0].matches[0];
    assert_eq!(
        (late.fate, late.last_seen_at, late.gone_by),
        (ItemFate::Deleted, taken[2], Some(taken[3]))
    );
    let mut backwards = FindAllOptions::new("x");
    (backwards.since, backwards.until) = (after(1), after(0));
    assert_eq!(world.svc.find(backwards).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn neither_a_snapshot_of_one_folder_nor_a_damaged_one_hides_a_deletion() {
    let world = World::new().await;
    fill(&world.drive, &["/a/lost.x", "/a/kept.x", "/gone.x", "/outside.x"]);
    snapshot(&world).await;
    world.drive.delete("/gone.x").unwrap();
    snapshot(&world).await;
    let sound = world.keys("drive/tree/").await;
    world.drive.delete("/a/lost.x").unwrap();
    world.skip_days(1);
    let scoped = world.backup_with(|options| options.folder = Some("/a".into())).await;
    let later =
        scoped.snapshot.as_ref().map(|it| it.created_at + jiff::SignedDuration::from_hours(1));
    let set = |paths: &[&str]| paths.iter().map(ToString::to_string).collect::<BTreeSet<_>>();

    let deleted = search(&world, "*.x", |it| it.deleted_only = true).await;
    assert_eq!(paths(&deleted), set(&["/a/lost.x", "/gone.x"]));
    let there = search(&world, "*.x", |it| it.since = later).await;
    assert_eq!(paths(&there), set(&["/a/kept.x", "/outside.x"]));

    for key in world.keys("drive/tree/").await.iter().filter(|key| !sound.contains(key)) {
        fs::write(world.bucket().join(key), "rot").unwrap();
    }
    let deleted = search(&world, "*.x", |it| it.deleted_only = true).await;
    assert_eq!(paths(&deleted), set(&["/gone.x"]));
    let errors = &deleted.owners[0].errors;
    assert!(matches!(&errors[..], [only] if only.starts_with(&snapshot_id(&scoped))), "{errors:?}");
}

#[tokio::test]
async fn mail_that_only_recoverable_items_ever_had_counts_as_deleted_when_it_came_there() {
    let world = World::new().await;
    let (mailbox, mut taken) = (world.ada.mailbox(), Vec::new());
    mailbox.deliver("Inbox", NewMessage::new("Offer kept"));
    for subject in ["Offer one", "Offer two", "Offer three"] {
        mailbox.soft_delete(&mailbox.deliver("Inbox", NewMessage::new(subject))).unwrap();
        let mut options = BackupOptions::default();
        options.include_recoverable_items = true;
        world.skip_days(1);
        let result = world.svc.mail().backup(ADA, options).await.unwrap();
        taken.push(result.snapshot.unwrap().created_at + jiff::SignedDuration::from_hours(1));
    }
    for (since, until, expected) in [
        (None, None, &["Offer one", "Offer three", "Offer two"][..]),
        (Some(taken[1]), None, &["Offer three"]),
        (Some(taken[0]), Some(taken[0]), &["Offer two"]),
    ] {
        let result = search(&world, "offer", |it| {
            (it.deleted_only, it.since, it.until) = (true, since, until)
        });
        let paths = paths(&result.await);
        let subjects: Vec<_> = paths.iter().filter_map(|path| path.rsplit('/').next()).collect();
        assert_eq!(subjects, expected, "{since:?} {until:?}");
    }
}

#[tokio::test]
async fn a_crowd_of_matches_is_cut_short_and_hides_no_deletion() {
    let world = World::new().await;
    for number in 0..MAX_MATCHES_PER_OWNER + 50 {
        world.drive.mkdir(&format!("/bulk/x {number:0>200}")).unwrap();
    }
    fill(&world.drive, &["/small/x gone"]);
    snapshot(&world).await;
    world.drive.delete("/small/x gone").unwrap();
    snapshot(&world).await;

    let all = world.svc.find("x *").await.unwrap().owners.remove(0);
    assert_eq!((all.matches.len(), all.is_truncated), (MAX_MATCHES_PER_OWNER, true));
    let deleted = search(&world, "x *", |it| it.deleted_only = true).await;
    assert_eq!(hits(&deleted), ["ada@example.com /small/x gone"]);
    assert!(!deleted.owners[0].is_truncated);
}

#[tokio::test]
async fn owners_are_searched_side_by_side_in_few_requests_and_reported_as_they_end() {
    const OWNERS: u64 = 120;
    let mut world = World::new().await;
    let store = Arc::new(FakeStore::new(world.clock.clone()));
    world.svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    fill(&world.drive, &["/a.txt", "/budget.txt"]);
    for number in 1..OWNERS {
        fill(&world.tenant.add_user(&format!("user{number}@example.com")).drive(), &["/a.txt"]);
    }
    world.svc.backup_all(from_value(json!({"include": ["*@*"]})).unwrap()).await.unwrap();
    let trips = RoundTrips::default();
    let store = Arc::new(CountingStore::new(store).with_round_trips(&trips));
    let svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();

    let result = svc.find("budget").await.unwrap();

    let (requests, trips) = (store.requests(), trips.take());
    println!("{OWNERS} owners: {requests} requests, {trips} round trips");
    assert_eq!(hits(&result), ["ada@example.com /budget.txt"]);
    assert_eq!(result.summary.owners_searched, OWNERS);
    // For each owner a listing, a manifest and a page.
    assert!(requests <= 3 * OWNERS + 10 && trips < OWNERS / 2, "{requests} and {trips}");

    // The newest snapshot holds nothing that is deleted, so its pages are not read.
    let mut deleted = FindAllOptions::new("budget");
    deleted.deleted_only = true;
    let before = store.requests();
    assert_eq!(svc.find(deleted).await.unwrap().owners, []);
    assert!(store.requests() - before <= 2 * OWNERS + 10, "{}", store.requests() - before);

    let before = store.requests();
    let stop = |_| Err(Error::new(ErrorKind::Cancelled, "That will do."));
    assert_eq!(svc.find_each("a.txt", stop).await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(store.requests() - before < 2 * OWNERS, "{}", store.requests() - before);
}
