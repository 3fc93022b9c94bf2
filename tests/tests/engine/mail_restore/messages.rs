//! A message comes back as it was, or with its original attached.

use std::time::Duration;

use serde_json::json;
use svc_graph_sim::{Attachment, AttachmentKind, Content, Fault, Kind, Message, NewMessage, When};
use svc_tests::world::ADA;

use super::{back_up, counts, files_of, into, latest, only, paths_in, requests, restore, world};

const ORIGINAL: &str = "Original message.eml";

fn names_of(message: &Message) -> Vec<&str> {
    message.attachments.iter().map(|it| it.name.as_str()).collect()
}

/// Joins parts, each with its headers, into a multipart with its own header.
fn multipart(kind: &str, boundary: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut mime =
        format!("Content-Type: multipart/{kind}; boundary=\"{boundary}\"\r\n\r\n").into_bytes();
    for part in parts {
        mime.extend([format!("--{boundary}\r\n").as_bytes(), part, b"\r\n"].concat());
    }
    [mime, format!("--{boundary}--\r\n").into_bytes()].concat()
}

#[tokio::test]
async fn a_message_keeps_its_people_dates_state_and_thread_whether_stored_as_mime_or_as_json() {
    let (world, mailbox) = world().await;
    let due = json!({ "dateTime": "2024-03-08T09:00:00.0000000", "timeZone": "UTC" });
    let message = |subject: &str| {
        NewMessage::new(subject)
            .from("Zoë Müller <zoe@example.org>")
            .to("Ada <ada@example.com>")
            .cc("cc@example.org")
            .bcc("bcc@example.org")
            .reply_to("replies@example.org")
            .reply_to("not an address")
            .received_at("2024-03-01T10:00:07Z".parse().unwrap())
            .sent_at("2024-03-01T09:59:00Z".parse().unwrap())
            .in_reply_to("<first@example.org>")
            .in_reply_to("<second@example.org>")
            .html("<p>Grüße <img src=\"cid:logo@x\"></p>")
            .inline("logo.png", "logo@x", &b"\x89PNG\0\xff"[..])
            .attachment("prices.csv", &b"caf\xe9;1\r\n"[..])
            .attachment("empty.txt", "")
            .categories(&["Blue", "Zürich"])
            .field("importance", "high")
            .field("inferenceClassification", "other")
            .field("isReadReceiptRequested", true)
            .field("flag", json!({ "flagStatus": "flagged", "dueDateTime": due }))
    };
    mailbox.deliver("Inbox", message("As MIME ✉"));
    mailbox.fail_mime(&mailbox.deliver("Inbox", message("As JSON").read())).unwrap();
    mailbox.deliver("Drafts", NewMessage::new("Unfinished").draft());
    back_up(&world).await;
    assert!(
        world
            .svc
            .mail()
            .verify(ADA, "latest")
            .await
            .is_ok_and(|it| it.is_intact() && it.passed == 3)
    );

    let result = restore(&world, latest()).await;
    let folder = result.destination.strip_prefix('/').unwrap();
    assert!(folder.starts_with("Restore-"));
    assert_eq!((counts(&result), result.messages_with_original), ((3, 0), 0));
    for subject in ["As MIME ✉", "As JSON"] {
        let (was, is) = (only(&mailbox, "Inbox", subject), only(&mailbox, folder, subject));
        let essence = |it: &Message| {
            let names = ["importance", "inferenceClassification", "conversationIndex", "from"];
            let inline = it.attachments.iter().filter(|file| file.is_inline);
            (
                (it.to.clone(), it.cc.clone(), it.bcc.clone(), it.received, it.sent),
                (it.is_read, it.is_draft, it.is_flagged, it.categories.clone()),
                (it.internet_message_id.clone(), it.in_reply_to.clone(), it.references.clone()),
                (it.body.trim().to_owned(), it.is_html, files_of(&it.attachments)),
                inline.map(|file| (file.name.clone(), file.content_id.clone())).collect::<Vec<_>>(),
                names.map(|name| it.fields[name].clone()),
            )
        };
        assert_eq!(essence(&is), essence(&was));
        assert_eq!(is.folder, format!("{folder}/Inbox"));
        assert_eq!(is.fields["flag"]["dueDateTime"]["dateTime"], "2024-03-08T09:00:00");
        assert_eq!(is.fields["replyTo"].as_array().unwrap().len(), 1);
        assert!(is.properties["String 0x007D"].contains("In-Reply-To: <second@example.org>"));
    }
    assert!(only(&mailbox, folder, "Unfinished").is_draft);
}

#[tokio::test]
async fn text_in_any_charset_is_readable_and_a_guess_comes_with_the_original() {
    let (world, mailbox) = world().await;
    let cases: [(&str, &str, &[u8], &str, bool); 17] = [
        ("utf-8", "8bit", "Grüße 😀".as_bytes(), "Grüße 😀", false),
        ("UTF-8", "base64", b"R3LDvMOfZQ==", "Grüße", false),
        ("iso-8859-1", "quoted-printable", b"Gr=FC=\r\n=DFe", "Grüße", false),
        ("windows-1252", "8bit", b"\x80 5", "€ 5", false),
        ("iso-8859-2", "8bit", b"\xa3\xf3d\xbc", "Łódź", false),
        ("iso-8859-7", "8bit", b"\xe1\xe2\xe3", "αβγ", false),
        ("koi8-r", "8bit", b"\xcd\xc9\xd2", "мир", false),
        ("windows-1251", "8bit", b"\xec\xe8\xf0", "мир", false),
        ("shift_jis", "8bit", b"\x93\xfa\x96\x7b", "日本", false),
        ("iso-2022-jp", "7bit", b"\x1b$BF|K\\\x1b(B", "日本", false),
        ("gb2312", "8bit", b"\xd6\xd0\xce\xc4", "中文", false),
        ("big5", "8bit", b"\xa4\xa4\xa4\xe5", "中文", false),
        ("ks_c_5601-1987", "8bit", b"\xc7\xd1\xb1\xdb", "한글", false),
        ("us-ascii", "8bit", "Grüße".as_bytes(), "Grüße", false),
        ("us-ascii", "8bit", b"Gr\xfc\xdfe", "Grüße", true),
        ("x-unknown", "8bit", b"Gr\xfc\xdfe", "Grüße", true),
        ("utf-8", "8bit", b"cut \xc3", "cut \u{fffd}", true),
    ];
    for (number, (charset, encoding, bytes, ..)) in cases.iter().enumerate() {
        let head = format!(
            "Content-Type: text/plain; charset={charset}\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n"
        );
        let part = [head.as_bytes(), bytes].concat();
        let within = multipart("mixed", "b", &[&part]);
        mailbox.deliver("Inbox", NewMessage::new(&format!("alone {number}")).mime(part));
        mailbox.deliver("Inbox", NewMessage::new(&format!("within {number}")).mime(within));
    }
    back_up(&world).await;

    assert_eq!(restore(&world, into("Back")).await.messages_with_original, 6);
    for (number, (charset, .., text, is_guess)) in cases.into_iter().enumerate() {
        for place in ["alone", "within"] {
            let is = only(&mailbox, "Back", &format!("{place} {number}"));
            assert_eq!(
                (&*is.body, names_of(&is) == [ORIGINAL]),
                (text, is_guess),
                "{charset} {place}"
            );
        }
    }
}

#[tokio::test]
async fn nested_parts_become_one_body_and_files_with_their_own_bytes() {
    let (world, mailbox) = world().await;
    let attached = [
        &b"Subject: Inner plan\r\n"[..],
        &multipart(
            "mixed",
            "in",
            &[b"\r\nInner", b"Content-Type: image/png; name=a.png\r\n\r\nPNG"],
        ),
    ]
    .concat();
    let related = multipart(
        "related",
        "rel",
        &[
            b"Content-Type: text/html\r\n\r\n<img src=\"cid:used\">",
            b"Content-Type: image/png\r\nContent-ID: <used>\r\n\r\none",
            b"Content-Type: image/png; name=unused.png\r\nContent-ID: <unused>\r\n\r\ntwo",
        ],
    );
    let mime = multipart("mixed", "top", &[
        &multipart("alternative", "alt", &[b"Content-Type: text/plain\r\n\r\nplain", &related]),
        b"Content-Type: text/plain\r\nContent-Disposition: inline\r\n\r\nList <footer>",
        &[&b"Content-Type: message/rfc822\r\n\r\n"[..], &attached].concat(),
        b"Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\nU3ViamVjdDogQjY0DQoNCkhp",
        b"Content-Type: application/ms-tnef\r\nContent-Transfer-Encoding: base64\r\n\r\neJ8+IgAA",
        b"Content-Type: text/csv; charset=windows-1252\r\nContent-ID: <csv>\r\n\
          Content-Transfer-Encoding: quoted-printable\r\n\
          Content-Disposition: attachment; filename*=utf-8''%C3%9Cbersicht.csv\r\n\r\ncaf=E9",
        b"Content-Type: application/pdf; name=\"=?iso-8859-1?Q?r=E9sum=E9.pdf?=\"\r\n\r\n%PDF",
    ]);
    let odd_headers = b"X-Raw: caf\xe9\r\nno colon here\r\nSubject: =?bad?X?\r\nDate: never\r\n";
    mailbox.deliver("Inbox", NewMessage::new("Nested").mime([&odd_headers[..], &mime].concat()));
    back_up(&world).await;

    assert_eq!(restore(&world, into("Back")).await.messages_with_original, 0);
    let is = only(&mailbox, "Back", "Nested");
    assert_eq!(is.body, "<img src=\"cid:used\">\r\n<pre>List &lt;footer&gt;</pre>");
    let files = is.attachments.iter().map(|it| (&*it.name, it.is_inline, it.bytes()));
    assert_eq!(
        files.collect::<Vec<_>>(),
        [
            ("attachment.png", true, b"one".to_vec()),
            ("unused.png", false, b"two".to_vec()),
            ("Inner plan.eml", false, attached),
            ("B64.eml", false, b"Subject: B64\r\n\r\nHi".to_vec()),
            ("winmail.dat", false, b"\x78\x9f\x3e\x22\0\0".to_vec()),
            ("Übersicht.csv", false, b"caf\xe9".to_vec()),
            ("résumé.pdf", false, b"%PDF".to_vec()),
        ]
    );
}

#[tokio::test]
async fn what_json_cannot_carry_has_its_stored_bytes_attached_and_is_counted_apart() {
    let (world, mailbox) = world().await;
    let text = b"Content-Type: text/plain\r\n\r\nReadable";
    let cases = [
        (
            "signed",
            multipart(
                "signed",
                "s",
                &[text, b"Content-Type: application/pkcs7-signature\r\n\r\nsig"],
            ),
        ),
        (
            "encrypted",
            b"Content-Type: application/pkcs7-mime; name=smime.p7m\r\n\r\n\x30\x82".to_vec(),
        ),
        (
            "protected",
            multipart(
                "mixed",
                "p",
                &[text, b"Content-Type: application/x-microsoft-rpmsg-message\r\n\r\nx"],
            ),
        ),
        (
            "invitation",
            multipart(
                "alternative",
                "i",
                &[text, b"Content-Type: text/calendar; method=REQUEST\r\n\r\nBEGIN:VCALENDAR"],
            ),
        ),
        (
            "bounce",
            multipart(
                "report",
                "r",
                &[text, b"Content-Type: message/delivery-status\r\n\r\nStatus: 5.1.1"],
            ),
        ),
        (
            "cut off",
            b"Content-Type: multipart/mixed; boundary=c\r\n\r\n--c\r\n\r\nReadable".to_vec(),
        ),
        ("no boundary", b"Content-Type: multipart/mixed; boundary=c\r\n\r\nnone".to_vec()),
        (
            "bad base64",
            b"Content-Type: image/png\r\nContent-Transfer-Encoding: base64\r\n\r\n*!*".to_vec(),
        ),
        ("noise", b"\0\xff\xfe".to_vec()),
        (
            "huge",
            [&b"Content-Type: text/plain\r\n\r\n"[..], &b"long line\r\n".repeat(320_000)].concat(),
        ),
    ];
    for (subject, mime) in &cases {
        mailbox.deliver("Inbox", NewMessage::new(subject).mime(mime));
    }
    back_up(&world).await;

    let result = restore(&world, into("Back")).await;
    for (subject, mime) in cases {
        let is = only(&mailbox, "Back", subject);
        let original = is.attachments.iter().find(|file| file.name == ORIGINAL);
        assert!(original.is_some_and(|file| file.bytes() == mime) && !is.is_draft, "{subject}");
        if ["signed", "protected", "invitation", "bounce"].contains(&subject) {
            assert_eq!(is.body, "Readable");
        }
    }
    assert_eq!((result.files_restored, result.messages_with_original), (10, 10));
}

#[tokio::test]
async fn a_message_that_exchange_refuses_is_made_in_a_simpler_form() {
    let (world, mailbox) = world().await;
    let id = mailbox.deliver("Inbox", NewMessage::new("Odd").from("Zoe <zoe@example.org>"));
    back_up(&world).await;
    for (refusals, folder) in [(1, "Once"), (2, "Twice")] {
        let refusal = Fault::error(400, "ErrorInvalidRecipients");
        world.graph.inject(When::kind(Kind::CreateMessage).times(refusals), refusal);
        let result = restore(&world, into(folder)).await;
        assert_eq!(
            (result.messages_with_original, result.warnings.len() as u64),
            (refusals - 1, refusals - 1)
        );
    }
    let (was, once) = (mailbox.message(&id).unwrap(), only(&mailbox, "Once", "Odd"));
    assert!(once.from == was.from && !once.properties.contains_key("String 0x007D"));
    let twice = only(&mailbox, "Twice", "Odd");
    assert!(twice.body.starts_with("From: Zoe <zoe@example.org>"), "{}", twice.body);
    assert_eq!(twice.received.as_second(), was.received.as_second());
    assert_eq!(
        files_of(&twice.attachments),
        [(ORIGINAL.to_owned(), was.mime.bytes().unwrap().into())]
    );
}

#[tokio::test]
async fn attachments_of_any_size_come_back_whichever_way_exchange_takes_them() {
    let (world, mailbox) = world().await;
    world.graph.configure(|options| {
        (options.mail.session_minimum, options.mail.open_ranges) = (3 << 20, true);
    });
    let message = NewMessage::new("Large")
        .html("<img src=\"cid:scan\">")
        .inline("scan.png", "scan", Content::generated(3_300_000, 1))
        .attachment("between.bin", Content::generated(3_050_000, 2))
        .attachment("same.bin", Content::generated(2_000_000, 3))
        .attachment("same.bin", Content::generated(2_000_000, 4));
    let id = mailbox.deliver("Inbox", message);
    back_up(&world).await;

    restore(&world, into("Back")).await;
    let is = only(&mailbox, "Back", "Large");
    assert!(files_of(&is.attachments) == files_of(&mailbox.message(&id).unwrap().attachments));
    let inline: Vec<_> = is.attachments.iter().filter(|file| file.is_inline).collect();
    assert!(inline.len() == 1 && inline[0].content_id.as_deref() == Some("scan"));
    assert_eq!([Kind::AttachmentChunk, Kind::AddAttachment].map(|it| requests(&world, it)), [2, 2]);
}

#[tokio::test]
async fn a_message_stored_as_json_has_attached_items_as_files_and_names_its_links() {
    let (world, mailbox) = world().await;
    let of_kind = |kind, name, bytes| Attachment { kind, ..Attachment::file(name, bytes) };
    let message = NewMessage::new("Bundle")
        .attach(of_kind(AttachmentKind::Item, "Plan", "Subject: Plan\r\n\r\nText"))
        .attach(of_kind(AttachmentKind::Reference, "Budget.xlsx", ""));
    mailbox.fail_mime(&mailbox.deliver("Inbox", message)).unwrap();
    back_up(&world).await;

    let result = restore(&world, into("Back")).await;
    assert_eq!(names_of(&only(&mailbox, "Back", "Bundle")), ["Plan.eml"]);
    assert!(result.warnings.iter().any(|it| it.contains("lacks its attachment Budget.xlsx")));
}

#[tokio::test]
async fn a_small_message_takes_one_request_and_a_second_run_none_with_four_at_most_at_once() {
    let (world, mailbox) = world().await;
    for number in 0..60 {
        // They have one subject and no Message-ID, so only their stamps tell them apart.
        let message = NewMessage::new("Same").attachment("a.txt", "a");
        let id = mailbox.deliver(["Inbox", "Inbox/Sub"][number % 2], message);
        mailbox.set_fields(&id, json!({ "internetMessageId": null })).unwrap();
    }
    back_up(&world).await;
    world.graph.inject(When::kind(Kind::CreateMessage), Fault::Delay(Duration::from_millis(10)));
    let mail_requests = || world.graph.requests().iter().filter(|it| it.kind.is_mail()).count();

    world.graph.reset_traffic();
    assert_eq!(counts(&restore(&world, into("Back")).await), (60, 0));
    assert!(mail_requests() <= 60 + 12 && mailbox.most_at_once() <= 4, "{}", mail_requests());
    world.graph.reset_traffic();
    assert_eq!(counts(&restore(&world, into("back")).await), (0, 60));
    assert!(mail_requests() <= 14, "{}", mail_requests());
    assert_eq!(paths_in(&mailbox, "Back").len(), 60);
}
