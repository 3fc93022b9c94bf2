use serde_json::json;
use svc_graph_sim::NoMailbox;

use super::start;
use crate::fixture::{send, text};

const INBOX: &str = "mailFolders/inbox";
const DENIED: (u16, &str) = (403, "ErrorAccessDenied");

#[tokio::test]
async fn each_class_has_its_own_roles_and_those_in_exchange_add_to_them() {
    let (f, _) = start().await;
    f.tenant.set_roles(&["Mail.Read"]);
    assert_eq!(f.read(INBOX).await.status, 200);
    assert_eq!(f.create("messages", json!({})).await.refusal(), DENIED);
    assert_eq!(f.read("calendars").await.refusal(), DENIED);
    f.tenant.set_exchange_roles(&["Calendars.Read"]);
    assert_eq!(f.read("calendars").await.status, 200);
    assert_eq!(f.read("contacts").await.refusal(), DENIED);
    f.sim.expire_tokens();
    assert_eq!(f.read(INBOX).await.status, 401);
}

#[tokio::test]
async fn a_mailbox_can_be_missing_or_out_of_scope() {
    let (f, mailbox) = start().await;
    f.tenant.add_user("bob@example.com").clear_user_type();
    let bob = f.get("/users/bob@example.com?$select=id,userType").await.json;
    assert_eq!(bob.get("userType"), Some(&json!(null)));
    let inbox = async |user| f.get(&format!("/users/{user}@example.com/{INBOX}")).await;
    assert_eq!(inbox("bob").await.refusal(), (404, "MailboxNotEnabledForRESTAPI"));
    assert_eq!(inbox("nobody").await.refusal(), (404, "ErrorInvalidUser"));
    for (form, refusal) in [
        (NoMailbox::NotEnabled, (404, "MailboxNotEnabledForRESTAPI")),
        (NoMailbox::ItemNotFound, (404, "ErrorItemNotFound")),
        (NoMailbox::AuthenticationError, (401, "AuthenticationError")),
        (NoMailbox::Moving, (503, "ErrorMailboxMoveInProgress")),
    ] {
        mailbox.set_no_mailbox(Some(form));
        assert_eq!(f.read(INBOX).await.refusal(), refusal);
    }
    mailbox.set_no_mailbox(None);
    mailbox.set_denied(true);
    let denied = f.read(INBOX).await;
    assert_eq!(denied.refusal(), DENIED);
    assert!(text(&denied.json["error"]["message"]).contains("[RAOP]"));
}

#[tokio::test]
async fn a_full_mailbox_refuses_writes_and_delta_but_lists() {
    let (f, mailbox) = start().await;
    mailbox.set_full(true);
    let full = (403, "ErrorQuotaExceeded");
    assert_eq!(f.create("messages", json!({})).await.refusal(), full);
    assert_eq!(f.read("mailFolders/inbox/messages/delta").await.refusal(), full);
    assert_eq!(f.read("mailFolders/inbox/messages").await.status, 200);
}

#[tokio::test]
async fn the_usage_report_tells_of_archives_and_conceals_names_by_default() {
    let (f, mailbox) = start().await;
    mailbox.set_has_archive(true);
    let path = "/reports/getMailboxUsageDetail(period='D7')";
    let row = async || {
        let csv = send(f.http.get(f.get(path).await.header("location"))).await.body;
        let csv = String::from_utf8(csv.into()).unwrap();
        let [names, cells] = [0, 1].map(|line| csv.lines().nth(line).unwrap().split(','));
        let cell = |name| names.clone().zip(cells.clone()).find(|it| it.0 == name).unwrap().1;
        (cell("User Principal Name") == "ada@example.com", cell("Has Archive") == "True")
    };
    assert_eq!(row().await, (false, true));
    f.sim.configure(|options| options.mail.concealed_names = false);
    assert_eq!(row().await, (true, true));
    f.tenant.set_roles(&["Mail.Read"]);
    assert_eq!(f.get(path).await.status, 403);
}
