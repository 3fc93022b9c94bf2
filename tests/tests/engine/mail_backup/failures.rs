//! What a backup does when Exchange refuses a message, a folder or the mailbox.

use svc_graph_sim::{Fault, Kind, MailOptions, NewContact, NewMessage, NoMailbox, When};
use svc_shared::{BackupOptions, ErrorKind};
use svc_tests::mail_state::{bundle, live_state};
use svc_tests::world::ADA;

use super::{Office, warns};

#[tokio::test]
async fn a_corrupt_message_costs_only_itself_and_is_named_until_it_is_stored() {
    for corrupts_its_page in [false, true] {
        let office = Office::new().await;
        office.configure(|mail| mail.corrupt_pages = corrupts_its_page);
        let ids = office.deliver("inbox", 4);
        office.mailbox.corrupt(&ids[1]).unwrap();
        for _ in 0..2 {
            let result = office.backup().await;
            assert!(!result.healthy && result.summary.errors == 1, "{result:#?}");
            let (stored, live) = (office.stored().await, live_state(&office.mailbox));
            assert!([0, 2, 3].iter().all(|&at| stored[&ids[at]] == live[&ids[at]]));
        }
        office.mailbox.set_failure(&ids[1], None).unwrap();
        office.backup_exactly().await;
    }
}

#[tokio::test]
async fn a_message_without_mime_is_stored_as_json_until_it_has_some() {
    let office = Office::new().await;
    let message = NewMessage::new("Sealed").body("Secret").header("X-Trace", "7");
    let id = office.mailbox.deliver("inbox", message.attachment("smime.p7m", "sealed bytes"));
    office.mailbox.fail_mime(&id).unwrap();
    for downloads in [1, 0] {
        let result = office.backup().await;
        assert!(result.healthy && warns(&result, "stored as JSON"), "{result:#?}");
        assert_eq!(office.requests(Kind::Mime), downloads);
    }
    let content = office.record(&id).await.content.unwrap();
    let stored = bundle(&office.repository().await, &content).await;
    assert_eq!(stored.item["body"]["content"], "Secret");
    assert!(stored.item["internetMessageHeaders"].to_string().contains("X-Trace"));
    assert_eq!(stored.attachments[0].bytes.as_deref(), Some("c2VhbGVkIGJ5dGVz"));

    office.mailbox.set_failure(&id, None).unwrap();
    office.world.skip_days(7);
    assert!(!warns(&office.backup_exactly().await, "JSON"));
}

#[tokio::test]
async fn a_folder_that_cannot_be_listed_is_kept_as_it_was() {
    for is_full_listing in [false, true] {
        let office = Office::new().await;
        let kept = office.deliver("Broken", 2);
        office.backup_exactly().await;
        let arrived = office.deliver("inbox", 1);
        office.deliver("Broken", 1);
        if is_full_listing {
            office.mailbox.reset_tokens();
        }
        let folder = office.mailbox.folder("Broken").unwrap().id;
        let listings = When::kinds([Kind::MessageDelta, Kind::Messages]).id(&folder);
        let rule = office.world.graph.inject(listings, Fault::status(503));
        let result = office.backup().await;
        assert!(!result.healthy && result.summary.problems[0].contains("Broken"), "{result:#?}");
        let stored = office.stored().await;
        assert!(kept.iter().chain(&arrived).all(|id| stored.contains_key(id)));
        rule.remove();
        office.backup_exactly().await;
    }
}

#[tokio::test]
async fn odd_deltas_and_a_full_mailbox_still_give_whole_snapshots() {
    let oddities: [fn(&mut MailOptions); 6] = [
        |mail| mail.looping_links = true,
        |mail| mail.repeating_pages = true,
        |mail| mail.empty_pages = true,
        |mail| mail.dead_token = (400, "ErrorInvalidSyncStateData"),
        |mail| mail.live_tokens = 1,
        |_| {},
    ];
    for (number, oddity) in oddities.into_iter().enumerate() {
        let office = Office::new().await;
        office.configure(|mail| mail.max_page_size = 3);
        office.configure(oddity);
        let ids = office.deliver("inbox", 7);
        office.backup_exactly().await;
        office.mailbox.purge(&ids[0]).unwrap();
        office.deliver("inbox", 4);
        office.mailbox.set_full(number == 5);
        if number == 3 {
            office.mailbox.reset_tokens();
        }
        office.backup_exactly().await;
        assert_eq!(office.requests(Kind::Mime), 4, "oddity {number}");
    }
}

#[tokio::test]
async fn a_message_that_goes_after_it_was_listed_is_no_failure() {
    let office = Office::new().await;
    let ids = office.deliver("inbox", 2);
    let (mailbox, id) = (office.mailbox.clone(), ids[0].clone());
    let download = When::kind(Kind::Mime).id(&id).once();
    office.world.graph.before(download, move |_| mailbox.purge(&id).unwrap());
    office.backup_exactly().await;
}

#[tokio::test]
async fn a_mailbox_that_is_gone_or_refused_is_an_error_and_no_deletion() {
    let office = Office::new().await;
    office.deliver("inbox", 1);
    office.backup_exactly().await;
    let fails =
        async || office.world.svc.mail().backup(ADA, BackupOptions::default()).await.unwrap_err();
    for form in [NoMailbox::NotEnabled, NoMailbox::ItemNotFound, NoMailbox::AuthenticationError] {
        office.mailbox.set_no_mailbox(Some(form));
        let error = fails().await;
        assert!(
            error.kind() == ErrorKind::NotFound && error.to_string().contains("mailbox"),
            "{error}"
        );
    }
    office.mailbox.set_no_mailbox(None);
    office.mailbox.set_denied(true);
    let error = fails().await.to_string();
    assert!(error.contains("Mail.Read") && error.contains("access policy"), "{error}");
    assert_eq!(office.repository().await.snapshot_ids().await.unwrap().len(), 1);
}

#[tokio::test]
async fn contacts_that_may_no_longer_be_read_are_kept_and_need_attention() {
    let office = Office::new().await;
    let grant = |roles: &[&str]| {
        office.world.tenant.set_roles(&[&["User.Read.All"], roles].concat());
        office.world.graph.expire_tokens();
    };
    let contact = office.mailbox.add_contact("Contacts", NewContact::new("Bo Lind"));
    office.deliver("inbox", 1);
    grant(&["Mail.Read"]);
    let result = office.backup().await;
    assert!(result.healthy && warns(&result, "Contacts.Read"), "{result:#?}");
    grant(&["Mail.Read", "Calendars.Read", "Contacts.Read"]);
    office.backup_exactly().await;
    grant(&["Mail.Read"]);
    office.deliver("inbox", 1);
    assert!(!office.backup().await.healthy);
    assert!(office.stored().await.contains_key(&contact));
}

#[tokio::test]
async fn a_damaged_message_is_downloaded_again_even_if_its_bytes_vary() {
    for is_unstable in [false, true] {
        let office = Office::new().await;
        office.configure(|mail| mail.unstable_mime = is_unstable);
        let ids = office.deliver("inbox", 2);
        office.backup().await;
        let checksum = office.record(&ids[0]).await.content.unwrap().checksum;
        office.world.erase(&format!("mail/data/{}/{checksum}", office.mailbox.user_id())).await;
        let verify = async || office.world.svc.mail().verify(ADA, "latest").await.unwrap();
        assert_eq!(verify().await.failed_file_ids, ids[..1]);
        let result = office.backup().await;
        assert!(result.healthy && verify().await.is_intact(), "{result:#?}");
    }
}
