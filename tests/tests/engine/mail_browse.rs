//! Finding, listing, comparing and saving mail.

use std::collections::BTreeMap;

use svc_graph_sim::{Fault, Mailbox, NewMessage, When};
use svc_shared::{
    BackupOptions, DiffOptions, ErrorKind, ItemFate, ListOptions, MailSearch, Owner, SaveOptions,
    SaveResult, Timestamp,
};
use svc_tests::archive::extracted;
use svc_tests::world::{ADA, World, snapshot_id};

fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_790_000_000 + number * 86_400).unwrap()
}

async fn back_up(world: &World) -> String {
    let mut options = BackupOptions::default();
    options.include_recoverable_items = true;
    snapshot_id(&world.svc.mail().backup(ADA, options).await.unwrap())
}

/// Returns the ids of an offer, an invoice and an answer too.
async fn filled() -> (World, Mailbox, [String; 3]) {
    let world = World::new().await;
    let mailbox = world.ada.mailbox();
    let offer = NewMessage::new("Offer").from("Inês <ines@steel.example>").cc("bob@example.com");
    let invoice = NewMessage::new("Größe of the invoice").from("billing@steel.example");
    let answer = NewMessage::new("RE: Offer").from(ADA).to("ines@steel.example");
    let ids = [
        mailbox.deliver("Inbox", offer.body("a secret word").received_at(day(1))),
        mailbox.deliver("Inbox/Bills", invoice.attachment("März.pdf", "x").received_at(day(2))),
        mailbox.deliver("Sent Items", answer.received_at(day(3))),
    ];
    (world, mailbox, ids)
}

fn search(change: impl FnOnce(&mut MailSearch)) -> MailSearch {
    let mut search = MailSearch::default();
    change(&mut search);
    search
}

/// Returns the files of the archive too.
async fn save(world: &World, search: MailSearch) -> (SaveResult, BTreeMap<String, Vec<u8>>) {
    let directory = tempfile::tempdir().unwrap();
    let mut options = SaveOptions::new("latest");
    (options.search, options.output_path) = (search, Some(directory.path().join("mail.zip")));
    let result = world.svc.mail().save(ADA, options).await.unwrap();
    let files = extracted(&result.output_path).into_iter();
    let files = files.filter_map(|(name, file)| Some((name, file?.bytes().unwrap().to_vec())));
    (result, files.collect())
}

#[tokio::test]
async fn each_condition_finds_its_messages_without_reading_any() {
    let (world, mailbox, _) = filled().await;
    back_up(&world).await;
    world.erase(&format!("mail/data/{}/", mailbox.user_id())).await;
    let text = |text: &str| Some(text.to_owned());
    let (offer, invoice, answer) = ("Offer", "Größe of the invoice", "RE: Offer");
    for (search, expected) in [
        (search(|it| it.from = text("INÊS")), vec![offer]),
        (search(|it| it.from = text("*@steel.example")), vec![invoice, offer]),
        (search(|it| it.to = text("bob@")), vec![offer]),
        (search(|it| it.subject = text("offer")), vec![offer, answer]),
        (search(|it| it.attachment = text("ma\u{308}rz")), vec![invoice]),
        (search(|it| it.mentions = text("ines@")), vec![offer, answer]),
        (search(|it| it.mentions = text("secret")), vec![]),
        (search(|it| it.folder = text("inbox")), vec![invoice, offer]),
        (search(|it| it.folder = text("sentitems")), vec![answer]),
        (search(|it| (it.since, it.until) = (Some(day(2)), Some(day(3)))), vec![invoice]),
        (search(|it| (it.subject, it.folder) = (text("offer"), text("/Mail/Inbox"))), vec![offer]),
    ] {
        let result = world.svc.mail().find(ADA, &search).await.unwrap();
        let subjects = result.matches.into_iter().filter_map(|it| Some(it.item.mail?.subject));
        let mut subjects: Vec<_> = subjects.collect();
        subjects.sort();
        assert_eq!(subjects, expected, "{search:?}");
    }
    let error = world.svc.mail().find(ADA, &MailSearch::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn deleted_and_moved_mail_is_found_listed_and_compared() {
    let (world, mailbox, [offer, invoice, answer]) = filled().await;
    let (mail, first) = (world.svc.mail(), back_up(&world).await);
    mailbox.purge(&offer).unwrap();
    mailbox.move_to(&invoice, "Archive").unwrap();
    let second = back_up(&world).await;

    let found = mail.find(ADA, &search(|it| it.since = Some(day(0)))).await.unwrap();
    let fate = |id: &str| {
        let mut matches = found.matches.iter().filter(|found| found.item.file_id == id);
        let (only, other) = (matches.next().unwrap(), matches.next());
        assert_eq!(other, None);
        (only.fate, only.last_snapshot_id.clone())
    };
    assert_eq!(fate(&offer), (ItemFate::Deleted, first.clone()));
    assert_eq!(fate(&invoice), (ItemFate::Present, second.clone()));
    assert_eq!(fate(&answer), (ItemFate::Present, second.clone()));

    let diff = mail.diff(ADA, DiffOptions::new(&first, &second)).await.unwrap();
    assert_eq!((diff.created, diff.updated, diff.moved, diff.deleted), (0, 0, 1, 1));
    let items = mail.ls(ADA, ListOptions::new(&first, "inbox")).await.unwrap().items;
    let paths: Vec<_> = items.iter().map(|item| item.path.as_str()).collect();
    assert_eq!(paths, ["/Mail/Inbox/Bills", "/Mail/Inbox/Offer"]);
    let error = mail.ls(ADA, ListOptions::new(&first, "Inbx")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn messages_are_saved_byte_for_byte_while_microsoft_365_is_down() {
    let (world, mailbox, _) = filled().await;
    let unparsable = b"\xff\xfeno header at all\n\x00\r\rFrom here".to_vec();
    for subject in ["../../up", "Twin", "TWIN", "", "nul", "a\u{202e}b:c*?"] {
        let bytes = [subject.as_bytes(), &unparsable].concat();
        mailbox.deliver("Odd", NewMessage::new(subject).mime(bytes).received_at(day(4)));
    }
    back_up(&world).await;
    world.graph.inject(When::any(), Fault::Disconnect);

    let (result, files) = save(&world, MailSearch::default()).await;

    assert!(result.is_complete(), "{result:#?}");
    let served = mailbox.messages().into_iter().map(|it| it.mime.bytes().unwrap().to_vec());
    let (mut served, mut saved) = (Vec::from_iter(served), Vec::from_iter(files.values().cloned()));
    served.sort();
    saved.sort();
    assert_eq!(saved, served);
    assert!(files.contains_key("Mail/Inbox/2026-09-22 141320 Offer.eml"), "{:?}", files.keys());
    assert_eq!(files.keys().filter(|name| name.starts_with("Mail/Odd/")).count(), 6);
}

#[tokio::test]
async fn recoverable_items_are_saved_on_request_and_a_search_that_picks_nothing_fails() {
    let (world, mailbox, [offer, ..]) = filled().await;
    mailbox.soft_delete(&offer).unwrap();
    back_up(&world).await;

    let (result, files) = save(&world, MailSearch::default()).await;
    assert_eq!(files.len(), 2);
    assert!(result.warnings.iter().any(|it| it.contains("Recoverable Items")), "{result:#?}");
    assert_eq!(save(&world, search(|it| it.include_recoverable_items = true)).await.1.len(), 3);

    let (mut options, archive) = (SaveOptions::new("latest"), world.directory().join("none.zip"));
    options.search.subject = Some("no such subject".into());
    options.output_path = Some(archive.clone());
    let error = world.svc.mail().save(ADA, options).await.unwrap_err();
    assert_eq!((error.kind(), archive.exists()), (ErrorKind::NotFound, false));
}

#[tokio::test]
async fn a_lost_blob_costs_its_message_and_one_stored_as_json_becomes_mime() {
    let (world, mailbox, [offer, invoice, _]) = filled().await;
    mailbox.fail_mime(&invoice).unwrap();
    back_up(&world).await;
    let found = world.svc.mail().find(ADA, &search(|it| it.ids = vec![offer])).await.unwrap();
    let (owner, checksum) = (Owner::Mailbox(mailbox.user_id()), &found.matches[0].item.checksum);
    world.erase(&format!("mail/data/{}/{}", owner.id(), checksum.as_ref().unwrap())).await;

    let (result, files) = save(&world, MailSearch::default()).await;

    assert_eq!((result.files_saved, result.errors[0].path.as_str()), (2, "/Mail/Inbox/Offer"));
    assert!(files.contains_key("INCOMPLETE.txt"));
    let (_, rebuilt) = files.iter().find(|(name, _)| name.contains("invoice")).unwrap();
    assert!(String::from_utf8_lossy(rebuilt).contains("<billing@steel.example>"));
}
