use serde_json::json;
use svc_graph_sim::{Mailbox, NewMessage};

use super::{start, start_with};
use crate::fixture::text;

const DELTA: &str = "mailFolders/inbox/messages/delta";

fn fill(mailbox: &Mailbox, count: u64) -> Vec<String> {
    (0..count).map(|seed| mailbox.deliver("Inbox", NewMessage::generated(0, seed))).collect()
}

#[tokio::test]
async fn pages_follow_the_preference_and_top_ends_the_enumeration() {
    let (f, mailbox) = start().await;
    let ids = fill(&mailbox, 25);
    let all = f.list(&format!("{DELTA}?$select=subject")).await;
    assert_eq!((all.pages.len(), all.each("id")), (3, ids.iter().map(String::as_str).collect()));
    assert!(all.items().all(|entry| entry["subject"].is_string() && entry["from"].is_null()));
    let large = f.read_preferring(DELTA, "IdType=\"ImmutableId\", odata.maxpagesize=500").await;
    assert_eq!(large.json["value"][24]["id"], ids[24]);
    let capped = f.list(&format!("{DELTA}?$top=12")).await;
    assert_eq!(capped.items().count(), 12);
    assert_eq!(f.pages(&capped.delta_link).await.items().count(), 0);
    let unknown = f.read(&format!("{DELTA}?$select=size")).await;
    assert_eq!(unknown.refusal(), (400, "RequestBroker--ParseUri"));
    assert_eq!(f.read("messages/delta").await.refusal(), (400, "BadRequest"));
}

#[tokio::test]
async fn a_move_looks_like_a_deletion_and_a_read_flag_comes_alone() {
    let (f, mailbox) = start().await;
    let ids = fill(&mailbox, 5);
    let inbox = f.list(&format!("{DELTA}?$select=subject,isRead,flag")).await.delta_link;
    let archive = f.list("mailFolders/archive/messages/delta").await.delta_link;
    mailbox.move_to(&ids[0], "Archive").unwrap();
    mailbox.purge(&ids[1]).unwrap();
    mailbox.set_read(&ids[2], true).unwrap();
    mailbox.set_flag(&ids[3], true).unwrap();
    let copy = mailbox.copy(&ids[4], "Archive").unwrap();

    let changes = f.pages(&inbox).await;
    assert_eq!(changes.each("id"), ids[..4]);
    let [moved, purged, read, flagged] = &changes.pages[0][..] else { panic!("four changes") };
    assert_eq!([&moved["@removed"], &purged["@removed"]], [&json!({ "reason": "deleted" }); 2]);
    assert!(read["isRead"] == true && read["subject"].is_null());
    assert!(flagged["flag"]["flagStatus"] == "flagged" && flagged["subject"] == "Report 3");
    let arrivals = f.pages(&archive).await;
    assert_eq!(arrivals.each("id"), [&ids[0], &copy]);
    let original = mailbox.message(&ids[4]).unwrap().internet_message_id.unwrap();
    assert_eq!(arrivals.each("internetMessageId")[1], original);
}

#[tokio::test]
async fn ids_are_case_sensitive_and_change_with_a_move_unless_immutable() {
    let (f, mailbox) = start().await;
    let ids = fill(&mailbox, 2);
    assert!(ids[0] != ids[1] && ids[0].eq_ignore_ascii_case(&ids[1]) && ids[0].len() == 68);
    let immutable = format!("messages/{}", ids[0]);
    let mutable = format!("messages/{}", text(&f.read_preferring(&immutable, "").await.json["id"]));
    assert_eq!(f.read(&mutable).await.status, 200);
    mailbox.delete(&ids[0]).unwrap();
    assert_eq!(f.read(&mutable).await.refusal(), (404, "ErrorItemNotFound"));
    assert_eq!(f.read(&immutable).await.status, 200);
    let lowered = f.read(&immutable.to_lowercase()).await;
    assert_eq!(lowered.refusal(), (400, "ErrorInvalidIdMalformed"));
}

#[tokio::test]
async fn only_the_latest_links_of_a_folder_live() {
    let (f, mailbox) = start().await;
    fill(&mailbox, 45);
    let early = f.read(DELTA).await.json["@odata.nextLink"].take();
    let last = f.pages(text(&early)).await.delta_link;
    assert_eq!(f.get(text(&early)).await.refusal(), (410, "SyncStateNotFound"));
    assert_eq!(f.get(&last).await.status, 200);
    mailbox.reset_tokens();
    assert_eq!(f.get(&last).await.refusal(), (410, "SyncStateNotFound"));
}

#[tokio::test]
async fn delta_can_repeat_replay_pause_and_miss_an_arrival() {
    let (f, mailbox) = start_with(|mail| {
        (mail.repeats, mail.replays, mail.empty_pages) = (true, true, true);
        mail.arrivals_reported = false;
    })
    .await;
    let first = f.list(DELTA).await;
    let id = fill(&mailbox, 1).remove(0);
    mailbox.move_to(&mailbox.deliver("Archive", NewMessage::new("moved")), "Inbox").unwrap();
    let second = f.pages(&first.delta_link).await;
    assert_eq!((second.pages.len(), second.each("id")), (2, vec![id.as_str(); 2]));
    let third = f.pages(&second.delta_link).await;
    assert_eq!(third.each("id"), second.each("id"));
    assert_eq!(f.pages(&third.delta_link).await.items().count(), 0);
}

#[tokio::test]
async fn next_links_can_lead_nowhere() {
    for under_new_links in [false, true] {
        let (f, mailbox) = start_with(|mail| {
            (mail.looping_links, mail.repeating_pages) = (!under_new_links, under_new_links)
        })
        .await;
        fill(&mailbox, 1);
        let first = f.read(DELTA).await.json;
        let second = f.get(text(&first["@odata.nextLink"])).await.json;
        assert_eq!(first["value"], second["value"]);
        assert_eq!(first["@odata.nextLink"] != second["@odata.nextLink"], under_new_links);
    }
}

#[tokio::test]
async fn a_corrupt_message_can_fail_its_page() {
    let (f, mailbox) = start_with(|mail| mail.corrupt_pages = true).await;
    let ids = fill(&mailbox, 2);
    mailbox.corrupt(&ids[1]).unwrap();
    assert_eq!(f.read(DELTA).await.refusal(), (500, "ErrorCorruptData"));
    assert_eq!(f.list(&format!("{DELTA}?$select=id")).await.each("id"), ids);
}

#[tokio::test]
async fn a_deletion_during_a_plain_listing_hides_another_message() {
    let (f, mailbox) = start().await;
    let ids = fill(&mailbox, 4);
    let first = f.read("mailFolders/inbox/messages?$top=2").await.json;
    mailbox.purge(text(&first["value"][0]["id"])).unwrap();
    assert_eq!(f.pages(text(&first["@odata.nextLink"])).await.each("id"), [&ids[3]]);
}
