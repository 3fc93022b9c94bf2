//! What a policy's webhook is told, and when its address is pinged.

use serde_json::{Value, json};
use svc_graph_sim::{Fault, When};
use svc_shared::{Svc, TenantPolicy};
use svc_tests::receiver::Receiver;
use svc_tests::world::ADA;

use super::{BOB, Office, back_up, encrypt, parsed, write_notes};

struct Watched {
    office: Office,
    receiver: Receiver,
    svc: Svc,
}

impl Watched {
    async fn new(format: &str) -> Self {
        let (office, receiver) = (Office::new().await, Receiver::start().await);
        let webhook = json!({"url": receiver.url("/hook/s3cret"), "format": format});
        let policy = json!({"webhook": webhook, "ping_url": receiver.url("/ping/s3cret")});
        Self { svc: office.with_policy(policy).await, office, receiver }
    }

    /// Returns the number of pings and the messages since the last call. None may name a file.
    fn heard(&self) -> (usize, Vec<Value>) {
        let (pings, posts): (Vec<_>, Vec<_>) = self
            .receiver
            .take()
            .into_iter()
            .partition(|it| it.head.starts_with("GET /ping/s3cret "));
        for post in &posts {
            assert!(post.head.starts_with("POST /hook/s3cret "), "{}", post.head);
            assert!(
                !post.body.contains("secret-") && !post.body.contains("Notes"),
                "{}",
                post.body
            );
        }
        (pings.len(), posts.iter().map(|it| serde_json::from_str(&it.body).unwrap()).collect())
    }

    fn events(&self) -> (usize, Vec<String>) {
        let (pings, messages) = self.heard();
        (pings, messages.iter().map(|it| it["event"].as_str().unwrap().to_owned()).collect())
    }
}

#[tokio::test]
async fn every_success_pings_and_one_a_day_is_summed_up() {
    let it = Watched::new("json").await;
    back_up(&it.svc).await;
    let (pings, messages) = it.heard();
    assert_eq!((pings, &messages[0]["event"]), (1, &json!("summary")));
    assert!(messages[0]["summary"]["backups_healthy"].as_u64() >= Some(4), "{messages:#?}");

    back_up(&it.svc).await;
    assert_eq!(it.events(), (1, vec![]));
    it.office.skip_days(1);
    it.svc.backup_all(parsed(json!({"include": [BOB]}))).await.unwrap();
    it.svc.drive().backup(ADA, Default::default()).await.unwrap();
    assert_eq!(it.events(), (0, vec![]), "a backup of a few says nothing of the schedule");
    back_up(&it.svc).await;
    assert_eq!(it.events(), (1, vec!["summary".to_owned()]));
}

#[tokio::test]
async fn failures_and_incidents_are_told_without_a_file_name_and_without_a_ping() {
    let it = Watched::new("json").await;
    it.office.bob.drive().write("Notes/secret-bad.txt", "Bad").unwrap();
    it.office.graph.inject(When::content().name("secret-bad.txt"), Fault::status(501));
    back_up(&it.svc).await;
    let (pings, messages) = it.heard();
    assert_eq!((pings, messages.len(), &messages[0]["event"]), (0, 1, &json!("failure")));
    assert_eq!(
        messages[0]["failures"],
        json!([{"owner_id": it.office.bob.id(), "name": BOB, "type": "backup"}])
    );

    encrypt(&it.office.drive);
    encrypt(&it.office.site.drive());
    back_up(&it.svc).await;
    let (_, messages) = it.heard();
    let incidents =
        Vec::from_iter(messages.iter().map(|it| it["incidents"].as_array().unwrap().len()));
    assert_eq!(incidents, [1, 2], "the first at once, and all at the end");

    it.office.erase("mail/data/").await;
    it.svc.verify_all(Default::default()).await.unwrap();
    assert_eq!(it.events(), (0, vec!["failure".to_owned()]));
}

#[tokio::test]
async fn a_backup_that_cannot_start_is_told_and_a_typing_mistake_is_not() {
    let it = Watched::new("json").await;
    it.svc.prune_all(Default::default()).await.unwrap_err();
    it.svc.drive().verify("not an address", "latest").await.unwrap_err();
    assert_eq!(it.events(), (0, vec![]));

    std::fs::remove_dir_all(it.office.bucket()).unwrap();
    let error = it.svc.backup_all(Default::default()).await.unwrap_err();
    let (pings, messages) = it.heard();
    assert_eq!((pings, &messages[0]["error"]), (0, &json!(error)));
}

#[tokio::test]
async fn a_name_is_no_markup_in_slack_or_teams() {
    const NAME: &str = "<!channel>&[x](y)@example.com";
    for format in ["slack", "teams"] {
        let it = Watched::new(format).await;
        let drive = it.office.tenant.add_user(NAME).drive();
        write_notes(&drive);
        it.office.graph.inject(When::content().drive(&drive), Fault::status(501));
        back_up(&it.svc).await;
        let [message] = &it.heard().1[..] else { panic!() };
        if format == "slack" {
            let text = message["text"].as_str().unwrap();
            assert!(
                text.contains("Failed: &lt;!channel&gt;&amp;[x](y)@example.com (drive backup)"),
                "{text}"
            );
            assert_eq!(message["mrkdwn"], false);
        } else {
            let blocks = message["attachments"][0]["content"]["body"].as_array().unwrap();
            assert!(blocks.iter().all(|block| block["inlines"][0]["type"] == "TextRun"));
            assert!(
                blocks
                    .iter()
                    .any(|it| it["inlines"][0]["text"] == format!("Failed: {NAME} (drive backup)."))
            );
        }
    }
}

#[tokio::test]
async fn a_receiver_that_fails_or_redirects_fails_no_backup() {
    let it = Watched::new("json").await;
    for (status, attempts) in [(503, 3), (404, 1), (302, 1)] {
        it.office.skip_days(1);
        it.receiver.answer(status);
        assert!(back_up(&it.svc).await.healthy);
        let (pings, messages) = it.heard();
        assert_eq!((pings, messages.len()), (attempts, attempts), "{status}");
    }
}

#[test]
fn an_address_is_https_and_is_never_shown_whole() {
    let policy: TenantPolicy = parsed(json!({"ping_url": "https://ping.example/s3cret?s3cret"}));
    assert!(!format!("{policy:?}").contains("s3cret"));
    for url in ["http://ping.example/s3cret", "s3cret", "file:///s3cret"] {
        let error = serde_json::from_value::<TenantPolicy>(json!({"ping_url": url})).unwrap_err();
        assert!(error.to_string().contains("https://") && !error.to_string().contains("s3cret"));
    }
}

#[tokio::test]
async fn a_copy_of_the_tenant_that_fails_for_several_owners_is_told_once() {
    let it = Watched::new("json").await;
    it.office.erase("drive/data/").await;
    let copy = it.svc.replicate(svc_shared::ReplicaOptions::new("far")).await.unwrap();
    assert!(!copy.is_complete());
    assert_eq!(it.events(), (0, vec!["failure".to_owned()]));
}
