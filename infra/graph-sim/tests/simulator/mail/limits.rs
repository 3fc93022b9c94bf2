use reqwest::Method;
use serde_json::json;
use svc_graph_sim::{Fault, Kind, NewMessage, When};

use super::{ADA, start, start_with};
use crate::fixture::text;

const INBOX: &str = "mailFolders/inbox";
const THROTTLED: (u16, &str) = (429, "ApplicationThrottled");

#[tokio::test]
async fn a_download_holds_one_of_four_slots_until_its_body_ends() {
    let (f, mailbox) = start().await;
    f.tenant.add_user("bob@example.com").mailbox();
    let path = format!("messages/{}/$value", mailbox.deliver("Inbox", NewMessage::new("slow")));
    for _ in 0..20 {
        f.read(&path).await;
        f.read(INBOX).await;
    }
    assert_eq!(mailbox.most_at_once(), 1);
    f.sim.inject(When::kind(Kind::Mime), Fault::StallAfter(10));
    let mut stalled = Vec::new();
    for _ in 0..4 {
        stalled.push(f.request(Method::GET, &format!("{ADA}/{path}")).send().await.unwrap());
    }
    let refused = f.read("calendars").await;
    assert_eq!(refused.refusal(), THROTTLED);
    assert!(text(&refused.json["error"]["message"]).contains("MailboxConcurrency"));
    assert_eq!(mailbox.most_at_once(), 5);
    assert_eq!(f.get(&format!("/users/bob@example.com/{INBOX}")).await.status, 200);
}

#[tokio::test]
async fn requests_and_uploaded_bytes_are_limited_over_time() {
    let (f, _) =
        start_with(|mail| (mail.requests_per_window, mail.upload_bytes_per_window) = (2, 30)).await;
    let body = json!({ "subject": "twenty bytes" });
    assert_eq!(f.create("messages", body.clone()).await.status, 201);
    let refused = f.create("messages", body).await;
    assert_eq!((refused.refusal(), refused.header("retry-after")), (THROTTLED, "300"));
    assert_eq!(f.read(INBOX).await.status, 200);
    assert_eq!(f.read(INBOX).await.header("retry-after"), "600");
    f.advance(600);
    assert_eq!(f.read(INBOX).await.status, 200);
}

#[tokio::test]
async fn a_mailbox_and_the_files_are_throttled_apart() {
    let (f, _) = start().await;
    f.sim.configure(|options| options.enforce_retry_after = true);
    f.sim.inject(When::mail().once(), Fault::throttle(429, 5));
    assert_eq!([f.read(INBOX).await.status, f.read(INBOX).await.status], [429, 429]);
    assert!(f.sim.requests().last().unwrap().early);
    assert_eq!(f.get("root").await.status, 200);
    f.sim.inject(When::kind(Kind::Item), Fault::throttle(429, 60));
    assert_eq!(f.get("root").await.status, 429);
    f.advance(5);
    assert_eq!(f.read(INBOX).await.status, 200);
    assert_eq!(f.sim.counters().of(Kind::MailFolder).units, 0);
}

#[tokio::test]
async fn faults_pick_mail_by_kind_mailbox_id_and_subject() {
    let (f, mailbox) = start().await;
    let [cut, whole] = ["cut", "whole"].map(|it| mailbox.deliver("Inbox", NewMessage::new(it)));
    f.sim.inject(When::kind(Kind::Mime).mailbox(&mailbox).id(&cut), Fault::CutHalfway);
    let download = f.request(Method::GET, &format!("{ADA}/messages/{cut}/$value")).send().await;
    assert!(download.unwrap().bytes().await.is_err());
    assert_eq!(f.read(&format!("messages/{whole}/$value")).await.status, 200);

    f.sim.inject(When::kind(Kind::CreateMessage).name("lost"), Fault::LoseReply);
    let create = f.request(Method::POST, &format!("{ADA}/messages"));
    assert!(create.json(&json!({ "subject": "lost" })).send().await.is_err());
    assert_eq!(mailbox.messages_in("Drafts").unwrap()[0].subject, "lost");
}
