use mail_parser::{MessageParser, MimeHeaders};
use svc_graph_sim::{Attachment, AttachmentKind, Content, NewMessage};

use super::{start, start_with};

#[tokio::test]
async fn mime_is_built_from_the_fields_and_comes_without_a_length() {
    let (f, mailbox) = start().await;
    // It takes several pieces to send, which start in the middle of lines.
    let file = Content::generated(600_001, 1);
    let subject = "Größen für die Brücke, und eine lange Zeile";
    let message = NewMessage::new(subject)
        .from("Inês <ines@example.org>")
        .body("Première ligne = 1\r\nEnde ")
        .categories(&["Red"])
        .attachment("測量.bin", file.clone());
    let id = mailbox.deliver("Inbox", message);
    let reply = f.read(&format!("messages/{id}/$value")).await;
    assert!(!reply.headers.contains_key("content-length"));
    assert_eq!(mailbox.message(&id).unwrap().mime, reply.body.clone().into());
    let parsed = MessageParser::default().parse(&reply.body[..]).unwrap();
    assert_eq!(parsed.subject(), Some(subject));
    assert_eq!(parsed.from().unwrap().first().unwrap().name(), Some("Inês"));
    assert_eq!(parsed.keywords().as_text(), Some("Red"));
    assert_eq!(parsed.body_text(0).unwrap(), "Première ligne = 1\r\nEnde ");
    let attachment = parsed.attachment(0).unwrap();
    assert_eq!(attachment.attachment_name(), Some("測量.bin"));
    assert_eq!(Content::from(attachment.contents()), file);
}

#[tokio::test]
async fn raw_mime_is_served_as_it_is_and_shows_in_json() {
    let (f, mailbox) = start().await;
    let raw = b"From: Bo <bo@example.org>\r\nSubject: =?iso-8859-1?Q?Caf=E9?=\r\n\
        Date: Mon, 6 Jan 2025 10:00:00 +0100\r\n\r\n\xff\xfe\r\n";
    let id = mailbox.deliver("Inbox", NewMessage::from_mime(raw));
    assert_eq!(f.read(&format!("messages/{id}/$value")).await.body, &raw[..]);
    let json = f.read(&format!("messages/{id}")).await.json;
    assert_eq!(json["subject"], "Café");
    assert_eq!(json["from"]["emailAddress"]["address"], "bo@example.org");
    assert_eq!(json["sentDateTime"], "2025-01-06T09:00:00Z");
    assert!(json["internetMessageId"].is_null() && json["toRecipients"][0].is_null());
}

#[tokio::test]
async fn a_generated_message_has_about_the_size_asked_for() {
    let (_f, mailbox) = start().await;
    for size in [5_000, 150_000_000] {
        let id = mailbox.deliver("Inbox", NewMessage::generated(size, 1));
        assert!(mailbox.message(&id).unwrap().mime.size().abs_diff(size) < 300);
    }
}

#[tokio::test]
async fn mime_can_differ_each_time_or_fail_for_good() {
    let (f, mailbox) = start_with(|mail| mail.unstable_mime = true).await;
    let id = mailbox.deliver("Inbox", NewMessage::new("signed"));
    let (json, mime) = (format!("messages/{id}"), format!("messages/{id}/$value"));
    assert_ne!(f.read(&mime).await.body, f.read(&mime).await.body);
    mailbox.fail_mime(&id).unwrap();
    assert_eq!(f.read(&mime).await.refusal(), (500, "ErrorMimeContentConversionFailed"));
    assert_eq!(f.read(&json).await.status, 200);
    mailbox.corrupt(&id).unwrap();
    assert_eq!(f.read(&json).await.refusal(), (500, "ErrorCorruptData"));
    mailbox.set_failure(&id, None).unwrap();
    assert_eq!(f.read(&mime).await.status, 200);
}

#[tokio::test]
async fn json_hides_scripts_headers_and_inline_attachments() {
    let (f, mailbox) = start().await;
    let html = "<p>Hi</p><script>go()</script>";
    let message = NewMessage::new("page").html(html).inline("a.png", "a@b", "picture");
    let path = format!("messages/{}", mailbox.deliver("Inbox", message));
    let json = f.read(&path).await.json;
    assert_eq!(json["body"]["content"], "<p>Hi</p>");
    assert!(json["hasAttachments"] == false && json["internetMessageHeaders"].is_null());
    let whole = f.read_preferring(&path, "outlook.allow-unsafe-html").await.json;
    assert_eq!(whole["body"]["content"], html);
    let listed = f.list(&format!("{path}/attachments?$select=id,name")).await;
    let file = f.read(&format!("{path}/attachments/{}", listed.each("id")[0])).await.json;
    assert_eq!([&file["contentId"], &file["contentBytes"]], ["a@b", "cGljdHVyZQ=="]);
    assert_eq!(f.read(&format!("{path}/attachments?$select=contentId")).await.status, 400);
}

#[tokio::test]
async fn an_attachment_gives_its_content_unless_it_is_a_link_or_unreadable() {
    use AttachmentKind::*;
    let (f, mailbox) = start().await;
    let attachments = [File, Item, Reference, Unreadable]
        .map(|kind| Attachment { kind, ..Attachment::file("a.txt", "text") });
    let message = attachments.into_iter().fold(NewMessage::new("four"), NewMessage::attach);
    let path = format!("messages/{}/attachments", mailbox.deliver("Inbox", message));
    let listed = f.list(&format!("{path}?$select=id,size")).await;
    assert_eq!(listed.items().filter(|entry| entry["size"] != 4).count(), 4);
    for (id, status) in listed.each("id").into_iter().zip([200, 200, 405, 500]) {
        let reply = f.read(&format!("{path}/{id}/$value")).await;
        assert_eq!((reply.status, reply.body == "text"), (status, status == 200));
    }
}
