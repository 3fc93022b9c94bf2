//! What a restore of mail picks, and where it puts that.

use serde_json::json;
use svc_graph_sim::{Kind, Mailbox, NewContact, NewMessage, When};
use svc_shared::{Conflict, DriveAction, ErrorKind, RestoreOptions};
use svc_tests::world::{ADA, World};

use super::{back_up, counts, in_place, into, latest, only, paths_in, requests, restore, world};

fn deliver(mailbox: &Mailbox, folder: &str, subject: &str) -> String {
    mailbox.deliver(folder, NewMessage::new(subject))
}

fn folders_in(mailbox: &Mailbox, top: &str) -> Vec<String> {
    let paths = mailbox.folders().into_iter().map(|folder| folder.path);
    let mut paths: Vec<_> = paths.filter_map(|it| Some(it.strip_prefix(top)?.to_owned())).collect();
    paths.sort();
    paths
}

async fn refusal(world: &World, options: RestoreOptions) -> (ErrorKind, String) {
    let error = world.svc.mail().restore(ADA, options).await.unwrap_err();
    (error.kind(), error.to_string())
}

#[tokio::test]
async fn a_folder_comes_back_with_its_empty_subfolders_and_a_search_only_with_those_it_needs() {
    let (world, mailbox) = world().await;
    mailbox.deliver("Inbox/A%2FB", NewMessage::new("Invoice").from("zoe@example.org"));
    mailbox.create_hidden_folder("Inbox/Empty");
    deliver(&mailbox, "Inbox", "Lunch");
    let sent = deliver(&mailbox, "Sent Items", "Reply");
    mailbox.add_contact("Contacts", NewContact::new("Zoe"));
    mailbox.rename_folder("inbox", "Posteingang").unwrap();
    back_up(&world).await;

    let mut options = into("One/Two");
    options.search.folder = Some("inbox".into());
    assert_eq!(restore(&world, options).await.folders_created, 5);
    assert_eq!(paths_in(&mailbox, "One/Two"), ["Posteingang/A%2FB/Invoice", "Posteingang/Lunch"]);
    assert!(mailbox.folder("One/Two/Posteingang/Empty").unwrap().is_hidden);

    let mut options = into("Found");
    options.search.from = Some("ZOE@".into());
    assert_eq!(counts(&restore(&world, options).await), (1, 0));
    assert_eq!(folders_in(&mailbox, "Found/"), ["Posteingang", "Posteingang/A%2FB"]);

    let mut options = into("By id");
    options.search.ids = vec![sent];
    restore(&world, options).await;
    assert_eq!(paths_in(&mailbox, "By id"), ["Sent Items/Reply"]);
    assert_eq!((mailbox.contacts().len(), mailbox.calendars().len()), (1, 1));
}

#[tokio::test]
async fn a_request_that_cannot_be_met_says_why_and_changes_nothing() {
    let (world, mailbox) = world().await;
    let id = deliver(&mailbox, "Inbox", "Lunch");
    world.tenant.add_user("nomail@example.com");
    back_up(&world).await;
    let folders = mailbox.folders();
    type Change<'a> = &'a dyn Fn(&mut RestoreOptions);
    let cases: [(Change<'_>, ErrorKind, &str); 6] = [
        (&|it| it.search.subject = Some("dinner".into()), ErrorKind::NotFound, "picks nothing"),
        (&|it| it.search.folder = Some("Inbx".into()), ErrorKind::NotFound, "picks nothing"),
        (&|it| it.search.ids = vec![id.clone(), "x".into()], ErrorKind::NotFound, "Id 2 of"),
        (&|it| it.target = Some("nomail@example.com".into()), ErrorKind::NotFound, "no mailbox"),
        (
            &|it| it.conflict_behavior = Conflict::Replace,
            ErrorKind::InvalidInput,
            "overwrites nothing",
        ),
        (&|it| it.destination = Some("a\nb".into()), ErrorKind::InvalidInput, "control character"),
    ];
    for (change, kind, words) in cases {
        let mut options = latest();
        change(&mut options);
        let (found, message) = refusal(&world, options).await;
        assert!(found == kind && message.contains(words), "{found:?}: {message}");
    }
    assert_eq!(mailbox.folders(), folders);
}

#[tokio::test]
async fn in_place_only_what_is_missing_comes_back_into_folders_that_were_renamed_or_moved() {
    let (world, mailbox) = world().await;
    deliver(&mailbox, "Inbox", "Kept");
    let lost = ["Inbox", "Moved", "Old name"].map(|folder| deliver(&mailbox, folder, "Lost"));
    let twin = mailbox.copy(&deliver(&mailbox, "Inbox", "Twin"), "Inbox").unwrap();
    let migrated = deliver(&mailbox, "Inbox", "Migrated");
    deliver(&mailbox, "Moved", "Kept");
    deliver(&mailbox, "Binned/Below", "Binned");
    deliver(&mailbox, "Purged", "Purged");
    back_up(&world).await;
    mailbox.copy(&migrated, "Inbox").unwrap();
    lost.iter().chain([&twin, &migrated]).for_each(|id| mailbox.purge(id).unwrap());
    mailbox.rename_folder("inbox", "Posteingang").unwrap();
    mailbox.rename_folder("Old name", "New name").unwrap();
    mailbox.move_folder("Moved", "Archive").unwrap();
    mailbox.delete_folder("Binned").unwrap();
    mailbox.purge_folder("Purged").unwrap();

    let mut dry_run = in_place();
    dry_run.dry_run = true;
    let before = (mailbox.messages(), mailbox.folders());
    let plan = restore(&world, dry_run).await;
    assert!(plan.dry_run && before == (mailbox.messages(), mailbox.folders()));
    let uploads = plan.changes.iter().filter(|change| change.action == DriveAction::Upload);
    assert_eq!(uploads.filter(|change| change.path == "/Mail/Binned/Below/Binned").count(), 1);

    let result = restore(&world, in_place()).await;
    assert_eq!((counts(&result), result.folders_created), ((6, 4), 3));
    assert_eq!((counts(&plan), plan.folders_created, plan.changes.len()), ((6, 4), 3, 9));
    let expected = [
        "Archive/Moved/Kept",
        "Archive/Moved/Lost",
        "Binned/Below/Binned",
        "Deleted Items/Binned/Below/Binned",
        "New name/Lost",
        "Posteingang/Kept",
        "Posteingang/Lost",
        "Posteingang/Migrated",
        "Posteingang/Twin",
        "Posteingang/Twin",
        "Purged/Purged",
    ];
    assert_eq!(paths_in(&mailbox, ""), expected);
    assert_eq!(counts(&restore(&world, in_place()).await), (0, 10));
}

#[tokio::test]
async fn a_deletion_while_a_folder_is_listed_hides_no_original() {
    let (world, mailbox) = world().await;
    let ids: Vec<_> =
        (0..9).map(|number| deliver(&mailbox, "Inbox", &number.to_string())).collect();
    back_up(&world).await;
    let newcomers = [(); 2].map(|()| deliver(&mailbox, "Inbox", "New"));
    world.graph.configure(|options| options.mail.max_page_size = 4);
    let (live, first) = (mailbox.clone(), ids[0].clone());
    // Whichever end the listing begins at, something on its first page goes.
    world.graph.after(When::kind(Kind::Messages).once(), move |_| {
        live.purge(&newcomers[1]).unwrap();
        live.move_to(&first, "Archive").unwrap();
        live.move_to(&first, "Inbox").unwrap();
    });
    assert_eq!(counts(&restore(&world, in_place()).await), (0, 9));
}

#[tokio::test]
async fn another_mailbox_gets_everything_in_its_own_well_known_folders() {
    let (world, mailbox) = world().await;
    deliver(&mailbox, "Inbox/Projects", "Plan");
    deliver(&mailbox, "Sent Items", "Reply");
    mailbox.add_contact("Contacts", NewContact::new("Zoe"));
    back_up(&world).await;
    let bob = world.tenant.add_user("bob@example.com").mailbox();
    bob.rename_folder("inbox", "Boîte de réception").unwrap();
    let before = mailbox.messages();

    let mut options = in_place();
    options.target = Some("bob@example.com".into());
    let result = restore(&world, options.clone()).await;
    assert_eq!((counts(&result), result.target_id), ((3, 0), bob.user_id()));
    assert_eq!(paths_in(&bob, ""), ["Boîte de réception/Projects/Plan", "Sent Items/Reply"]);
    assert_eq!((&*bob.contacts()[0].folder, bob.sent_mail()), ("Contacts", vec![]));
    assert_eq!(counts(&restore(&world, options).await), (0, 3));
    assert_eq!(mailbox.messages(), before);
}

#[tokio::test]
async fn recoverable_items_come_back_only_on_request_and_into_an_ordinary_folder() {
    let (world, mailbox) = world().await;
    deliver(&mailbox, "Inbox", "Kept");
    mailbox.soft_delete(&deliver(&mailbox, "Inbox", "Shredded")).unwrap();
    back_up(&world).await;

    assert_eq!(counts(&restore(&world, in_place()).await), (0, 1));
    let mut options = in_place();
    options.search.include_recoverable_items = true;
    assert_eq!(counts(&restore(&world, options.clone()).await), (1, 1));
    assert_eq!(counts(&restore(&world, options).await), (0, 2));
    assert_eq!(paths_in(&mailbox, ""), ["Inbox/Kept", "Recoverable Items/Deletions/Shredded"]);
    let mut ordinary = mailbox.folders().into_iter().filter(|it| it.path == "Recoverable Items");
    assert!(!ordinary.next().unwrap().is_hidden && mailbox.recoverable_messages().len() == 1);
}

#[tokio::test]
async fn a_later_snapshot_adds_an_edited_draft_and_no_message_that_was_only_flagged() {
    let (world, mailbox) = world().await;
    world.graph.configure(|options| options.mail.unstable_mime = true);
    let draft = mailbox.deliver("Drafts", NewMessage::new("Draft").draft());
    let received = deliver(&mailbox, "Inbox", "Received");
    back_up(&world).await;
    restore(&world, into("Back")).await;
    mailbox
        .set_fields(&draft, json!({ "body": { "contentType": "text", "content": "More" } }))
        .unwrap();
    mailbox.set_flag(&received, true).unwrap();
    back_up(&world).await;

    for (folder, expected) in [("/Mail/Drafts", (1, 0)), ("/Mail/Inbox", (0, 1))] {
        let mut options = into("Back");
        options.search.folder = Some(folder.into());
        assert_eq!(counts(&restore(&world, options).await), expected);
    }
    assert!(!only(&mailbox, "Back", "Received").is_flagged);
    assert_eq!(requests(&world, Kind::UpdateMessage), 0);
}
