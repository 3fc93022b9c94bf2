//! Backing up mailboxes: what a snapshot holds, what it costs, and what goes wrong.

mod failures;
mod limits;
mod races;

use jiff::civil::date;
use svc_graph_sim::{
    Content, Fault, Kind, MailOptions, Mailbox, NewContact, NewEvent, NewMessage, When,
};
use svc_shared::internals::Overrides;
use svc_shared::internals::format::Record;
use svc_shared::internals::repository::Repository;
use svc_shared::{BackupOptions, BackupResult, NoSnapshotReason, Owner};
use svc_tests::mail_state::{MailState, live_state, stored_state};
use svc_tests::world::{ADA, World, in_tiny_steps};

/// A world in which Ada has a mailbox.
struct Office {
    world: World,
    mailbox: Mailbox,
}

impl Office {
    async fn new() -> Self {
        Self::with(|_| {}).await
    }

    async fn with(change: impl FnOnce(&mut Overrides)) -> Self {
        let world = World::with(change).await;
        Self { mailbox: world.ada.mailbox(), world }
    }

    fn configure(&self, change: impl FnOnce(&mut MailOptions)) {
        self.world.graph.configure(|options| change(&mut options.mail));
    }

    fn deliver(&self, folder: &str, count: usize) -> Vec<String> {
        let message = |number| NewMessage::new(&format!("Message {number} of {folder}"));
        (0..count).map(|number| self.mailbox.deliver(folder, message(number))).collect()
    }

    /// The simulator's counters then are those of this backup.
    async fn backup(&self) -> BackupResult {
        self.backup_with(BackupOptions::default()).await
    }

    async fn backup_with(&self, options: BackupOptions) -> BackupResult {
        self.world.graph.reset_traffic();
        self.world.svc.mail().backup(ADA, options).await.unwrap()
    }

    /// Asserts that the backup is healthy, and that the newest snapshot equals the mailbox.
    async fn backup_exactly(&self) -> BackupResult {
        let result = self.backup().await;
        assert!(result.healthy, "{result:#?}");
        assert_eq!(self.stored().await, live_state(&self.mailbox));
        result
    }

    fn requests(&self, kind: Kind) -> u64 {
        self.world.graph.counters().of(kind).requests
    }

    async fn repository(&self) -> Repository {
        self.world.repository(&Owner::Mailbox(self.mailbox.user_id())).await
    }

    async fn stored(&self) -> MailState {
        let repository = self.repository().await;
        stored_state(&repository, &repository.manifest("latest").await.unwrap()).await
    }

    async fn record(&self, id: &str) -> Record {
        let repository = self.repository().await;
        for drive in repository.manifest("latest").await.unwrap().drives {
            if let Some(record) = repository.tree(drive.root_page).get(id).await.unwrap() {
                return record;
            }
        }
        panic!("the snapshot lacks {id}");
    }
}

fn warns(result: &BackupResult, text: &str) -> bool {
    result.summary.warnings.iter().any(|warning| warning.contains(text))
}

#[tokio::test]
async fn a_snapshot_holds_every_folder_message_event_and_contact() {
    for steps in [|_: &mut Overrides| {}, in_tiny_steps] {
        let office = Office::with(steps).await;
        let mailbox = &office.mailbox;
        office.configure(|mail| mail.max_page_size = 3);
        for folder in ["inbox", "Inbox/2026/Q1%2FQ2", "junkemail", "deleteditems", "sentitems"] {
            office.deliver(folder, 4);
        }
        mailbox.create_folder("Empty");
        mailbox.create_hidden_folder("Hidden");
        office.deliver("Hidden", 1);
        mailbox.create_search_folder("Unread", "Inbox");
        mailbox.deliver("drafts", NewMessage::new("Unsent").draft());
        let tagged = NewMessage::new("Tagged").read().flagged().categories(&["Red"]);
        let tagged = mailbox.deliver("inbox", tagged.attachment("plan.pdf", "the plan"));
        let series = NewEvent::new("Weekly", date(2027, 3, 1).at(9, 0, 0, 0), 30);
        let series = series.zone("W. Europe Standard Time").attachment("agenda.txt", "the agenda");
        let series = mailbox.add_event("Team", series.weekly(Some(9))).unwrap();
        mailbox.cancel_occurrence(&series, date(2027, 3, 8)).unwrap();
        let day = date(2027, 4, 5);
        mailbox.move_occurrence(&series, day, day.at(11, 0, 0, 0)).unwrap();
        mailbox.add_contact("Suppliers", NewContact::new("Bo Lind").photo("a face"));

        office.backup_exactly().await;
        let content = office.record(&tagged).await.content.unwrap();
        assert_eq!(content.mail.unwrap().attachments, ["plan.pdf"]);
        let verified = office.world.svc.mail().verify(ADA, "latest").await.unwrap();
        assert!(verified.is_intact() && verified.passed == 25, "{verified:#?}");
        for key in office.world.keys("").await {
            assert!(!key.contains(&tagged) && !key.contains("/index/"), "{key}");
        }
    }
}

#[tokio::test]
async fn moves_read_flags_renames_and_reset_tokens_download_nothing() {
    for variant in 0..4 {
        let office = Office::new().await;
        office.configure(|mail| {
            (mail.partial_reads, mail.arrivals_reported) = (variant & 1 == 0, variant & 2 == 0);
            (mail.repeats, mail.replays) = (variant == 1, variant == 2);
        });
        let (mailbox, ids) = (&office.mailbox, office.deliver("Inbox/Old", 5));
        office.backup_exactly().await;
        let edits: [&dyn Fn(); 6] = [
            &|| mailbox.move_to(&ids[0], "Inbox").unwrap(),
            &|| mailbox.set_read(&ids[1], true).unwrap(),
            &|| mailbox.rename_folder("Inbox/Old", "New").unwrap(),
            &|| {
                mailbox.set_read(&ids[2], true).unwrap();
                mailbox.delete(&ids[1]).unwrap();
                mailbox.purge(&ids[3]).unwrap();
                mailbox.reset_tokens();
            },
            &|| mailbox.delete_folder("Inbox/New").unwrap(),
            &|| mailbox.purge_folder("deleteditems/New").unwrap(),
        ];
        for (number, edit) in edits.iter().enumerate() {
            edit();
            let result = office.backup_exactly().await;
            assert!(result.snapshot.is_some(), "edit {number} of variant {variant}");
            assert_eq!(office.requests(Kind::Mime), 0, "edit {number} of variant {variant}");
        }
    }
}

#[tokio::test]
async fn a_message_that_came_and_moved_on_is_found_though_no_folder_lists_it() {
    let office = Office::new().await;
    office.configure(|mail| mail.arrivals_reported = false);
    office.mailbox.create_folder("Filed");
    office.backup_exactly().await;
    let ids = office.deliver("inbox", 3);
    office.mailbox.move_to(&ids[0], "Filed").unwrap();
    office.mailbox.soft_delete(&ids[1]).unwrap();
    office.mailbox.purge(&ids[2]).unwrap();
    assert_eq!(office.backup_exactly().await.summary.files_stored, 1);
}

#[tokio::test]
async fn an_edited_message_is_downloaded_again_and_unstable_bytes_are_no_change() {
    let office = Office::new().await;
    let id = office.mailbox.deliver("drafts", NewMessage::new("Offer").body("100").draft());
    let received = office.mailbox.deliver("inbox", NewMessage::new("Order").body("100"));
    office.backup_exactly().await;
    office.mailbox.edit(&id, NewMessage::new("Offer").body("900")).unwrap();
    office.mailbox.edit(&received, NewMessage::new("Order").body("900")).unwrap();
    assert_eq!(office.backup_exactly().await.summary.files_stored, 2);

    office.configure(|mail| mail.unstable_mime = true);
    office.mailbox.reset_tokens();
    assert!(office.backup().await.snapshot.is_none());
    assert_eq!(office.requests(Kind::Mime), 0);
}

#[tokio::test]
async fn changes_that_leave_the_change_key_alone_are_stored_within_a_week() {
    let office = Office::new().await;
    office.configure(|mail| {
        (mail.occurrences_change_series, mail.photos_change_contact) = (false, false)
    });
    let series = NewEvent::new("Weekly", date(2027, 3, 1).at(9, 0, 0, 0), 30).weekly(None);
    let series = office.mailbox.add_event("Calendar", series).unwrap();
    let contact = office.mailbox.add_contact("Contacts", NewContact::new("Bo Lind"));
    office.backup_exactly().await;
    office.mailbox.cancel_occurrence(&series, date(2027, 3, 8)).unwrap();
    office.mailbox.set_photo(&contact, "a face").unwrap();
    office.world.skip_days(7);
    assert!(office.backup_exactly().await.snapshot.is_some());
    office.world.skip_days(7);
    assert!(office.backup_exactly().await.snapshot.is_none());
}

#[tokio::test]
async fn recoverable_items_are_stored_on_request_without_another_download() {
    let office = Office::new().await;
    let ids = office.deliver("inbox", 2);
    let mut options = BackupOptions::default();
    options.include_recoverable_items = true;
    office.backup_with(options.clone()).await;
    let deleted = office.mailbox.soft_delete(&ids[0]).unwrap();
    let result = office.backup_with(options).await;
    assert!(result.healthy && warns(&result, "Calendar Logging"), "{result:#?}");
    let stored = office.stored().await;
    assert_eq!(stored[&stored[&deleted].folder_id].name, "Deletions");
    assert_eq!(office.requests(Kind::Mime), 0);
    office.backup_exactly().await;
}

#[tokio::test]
async fn every_run_says_what_is_known_of_the_archive() {
    for (is_concealed, has_archive, warning) in [
        (true, true, Some("is unknown")),
        (false, true, Some("has an In-Place Archive, which")),
        (false, false, None),
    ] {
        let office = Office::new().await;
        office.configure(|mail| mail.concealed_names = is_concealed);
        office.mailbox.set_has_archive(has_archive);
        office.deliver("inbox", 1);
        for result in [office.backup().await, office.backup().await] {
            assert_eq!(result.summary.warnings.len(), warning.iter().len(), "{result:#?}");
            assert!(result.healthy && warning.is_none_or(|text| warns(&result, text)));
        }
    }
}

#[tokio::test]
async fn status_counts_what_the_next_backup_will_store() {
    let office = Office::new().await;
    let ids = office.deliver("inbox", 3);
    office.backup_exactly().await;
    let pending =
        async || office.world.svc.mail().check_status(ADA).await.unwrap().total_pending_changes();
    assert_eq!(pending().await, 0);
    office.deliver("sentitems", 1);
    office.mailbox.purge(&ids[0]).unwrap();
    assert_eq!(pending().await, 2);
    office.backup_exactly().await;
    let result = office.backup().await;
    assert_eq!(result.summary.no_snapshot_reason, Some(NoSnapshotReason::NoChanges));
}

#[tokio::test]
async fn a_long_message_is_streamed_and_begun_again_if_it_breaks_off() {
    let office = Office::new().await;
    let message = NewMessage::new("Film").attachment("film.mp4", Content::generated(12 << 20, 1));
    let id = office.mailbox.deliver("inbox", message);
    let once = When::kind(Kind::Mime).once();
    office.world.graph.inject(once, Fault::CutAfter(10 << 20));
    office.backup_exactly().await;
    assert_eq!(office.requests(Kind::Mime), 2);
    assert_eq!(office.record(&id).await.content.unwrap().mail.unwrap().attachments, ["film.mp4"]);
    assert!(office.world.svc.mail().verify(ADA, "latest").await.unwrap().is_intact());
    assert_eq!(office.world.keys("mail/staging/").await, [""; 0]);
}
