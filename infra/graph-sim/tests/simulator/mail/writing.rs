use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use svc_graph_sim::{Content, NewMessage};

use super::{ADA, start, start_with};
use crate::fixture::{send, text};

const INBOX: &str = "mailFolders/inbox/messages";
const STAMP: &str = "String {66F5A359-4659-4830-9070-00047EC6AC6E} Name source";

fn with_properties(properties: &[(&str, &str)]) -> Value {
    let list = properties.iter().map(|(id, value)| json!({ "id": id, "value": value }));
    json!({ "singleValueExtendedProperties": Vec::from_iter(list) })
}

#[tokio::test]
async fn a_new_message_is_a_draft_dated_now_unless_properties_say_otherwise() {
    let (f, mailbox) = start().await;
    let then = "2020-02-03T04:05:06Z";
    f.create(INBOX, json!({ "isDraft": false, "receivedDateTime": then })).await;
    let properties =
        [("Integer 0x0E07", "0"), ("SystemTime 0x0E06", then), ("String 0x1042", "<a>")];
    assert_eq!(f.create(INBOX, with_properties(&properties)).await.status, 201);
    let [draft, received] = &mailbox.messages()[..] else { panic!("two messages") };
    assert!(draft.is_draft && draft.received == f.sim.now());
    assert!(!received.is_draft && !received.is_read && received.received == then.parse().unwrap());
    assert_eq!(received.in_reply_to.as_deref(), Some("<a>"));

    let path = |id| format!("{ADA}/messages/{id}");
    f.patch(&path(&draft.id), with_properties(&[("Integer 0x0E07", "1")])).await;
    assert!(mailbox.message(&draft.id).unwrap().is_draft);
    assert_eq!(f.patch(&path(&received.id), json!({ "subject": "new" })).await.status, 403);
    assert_eq!(mailbox.sent_mail(), []);
}

#[tokio::test]
async fn imported_mime_is_a_draft_in_drafts() {
    let (f, mailbox) = start().await;
    let import = async |path: &str, body: String| {
        let request = f.request(Method::POST, &format!("{ADA}/{path}"));
        send(request.header("content-type", "text/plain").body(body)).await
    };
    let mime = STANDARD.encode("Subject: old\r\n\r\ntext");
    assert_eq!(import(INBOX, mime.clone()).await.refusal(), (400, "UnableToDeserializePostBody"));
    let invalid = import("messages", "?".into()).await;
    assert_eq!(invalid.refusal(), (400, "ErrorMimeContentInvalidBase64String"));
    assert_eq!(import("messages", mime).await.status, 201);
    let message = &mailbox.messages()[0];
    assert!(message.is_draft && message.folder == "Drafts" && message.subject == "old");
}

#[tokio::test]
async fn what_exchange_refuses_in_a_new_message_is_refused() {
    let (f, mailbox) = start().await;
    let headers = |list| json!({ "internetMessageHeaders": list });
    let meeting = with_properties(&[("String 0x001A", "IPM.Schedule.Meeting.Request")]);
    let reply_to = json!({ "replyTo": [{ "emailAddress": { "address": "no one" } }] });
    let huge = json!({ "body": { "content": "x".repeat(4 << 20) } });
    for (body, refusal) in [
        (headers(json!([])), (400, "InvalidInternetMessageHeaderCollection")),
        (headers(json!([{ "name": "Date", "value": "" }])), (400, "InvalidInternetMessageHeader")),
        (meeting, (500, "ErrorItemSavePropertyError")),
        (reply_to, (400, "ErrorInvalidRecipients")),
        (json!({ "conversationId": "a" }), (400, "ErrorInvalidPropertySet")),
        (huge, (413, "RequestEntityTooLarge")),
    ] {
        assert_eq!(f.create(INBOX, body).await.refusal(), refusal);
    }
    assert_eq!(mailbox.messages(), []);
}

#[tokio::test]
async fn a_second_create_is_a_duplicate_which_a_named_property_finds() {
    let (f, _) = start().await;
    for value in ["ab12", "ab12", "cd34"] {
        f.create(INBOX, with_properties(&[(STAMP, value)])).await;
    }
    let expand = format!("$expand=singleValueExtendedProperties($filter=id eq '{STAMP}')");
    let filter = format!(
        "$filter=singleValueExtendedProperties/Any(ep: ep/id eq '{STAMP}' and ep/value eq 'AB12')"
    );
    let found = f.list(&format!("{INBOX}?{filter}&{expand}")).await;
    let values = found.items().map(|it| text(&it["singleValueExtendedProperties"][0]["value"]));
    assert_eq!(Vec::from_iter(values), ["ab12"; 2]);
    assert_eq!(f.read(&format!("{INBOX}/delta?{expand}")).await.status, 400);
}

#[tokio::test]
async fn a_large_attachment_is_uploaded_in_order_and_without_a_token() {
    let (f, mailbox) = start_with(|mail| mail.session_minimum = 6).await;
    let id = mailbox.deliver("Inbox", NewMessage::new("large"));
    let open = async |size: u64| {
        let item = json!({ "attachmentType": "file", "name": "a.txt", "size": size });
        let path = format!("messages/{id}/attachments/createUploadSession");
        f.create(&path, json!({ "AttachmentItem": item })).await
    };
    assert_eq!(open(5).await.refusal(), (400, "ErrorAttachmentSizeShouldNotBeLessThanMinimumSize"));
    let (session, abandoned) = (open(6).await.json, open(6).await.json);
    let put = |session: &Value, range: &str, body: &'static str| {
        let request = f.http.put(text(&session["uploadUrl"])).body(body);
        let request = request.header("content-type", "application/octet-stream");
        request.header("content-range", format!("bytes {range}/6"))
    };
    assert_eq!(send(put(&session, "0-2", "abc").bearer_auth(&f.token)).await.status, 401);
    assert_eq!(send(put(&session, "3-5", "def")).await.status, 400);
    assert_eq!(send(put(&session, "0-2", "abc")).await.json["NextExpectedRanges"], json!(["3"]));
    assert_eq!(send(put(&session, "0-2", "abc")).await.status, 400);
    let last = send(put(&session, "3-5", "def")).await;
    assert!(last.status == 201 && last.headers.contains_key("location"));
    assert_eq!(mailbox.message(&id).unwrap().attachments[0].content, Content::from("abcdef"));
    assert_eq!(f.sim.open_upload_sessions(), 1);
    f.advance(2 * 3600);
    assert_eq!(send(put(&abandoned, "0-2", "abc")).await.status, 404);
}
