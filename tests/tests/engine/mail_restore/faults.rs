//! Whatever goes wrong, a restore of mail leaves one whole copy of each item, or names the item.

use std::time::Duration;

use svc_graph_sim::{Content, Fault, Kind, Mailbox, NewContact, NewMessage, Refusal, When};
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::jobs;
use svc_shared::{Action, ErrorKind, Job, TenantId, Workload};
use svc_tests::simulation::{self, Reply, Simulation, Trace};
use svc_tests::world::{ADA, World, in_tiny_steps};

use super::calendars::{add_series, event_in, shown};
use super::{
    back_up, counts, files_of, in_place, into, latest, only, paths_in, requests, restore,
    try_restore, world,
};
use crate::recovery::{HOUR, backup};

const WRITES: [Kind; 14] = [
    Kind::CreateMailFolder,
    Kind::CreateMessage,
    Kind::UpdateMessage,
    Kind::AddAttachment,
    Kind::CreateAttachmentSession,
    Kind::AttachmentChunk,
    Kind::CreateCalendar,
    Kind::CreateEvent,
    Kind::UpdateEvent,
    Kind::DeleteEvent,
    Kind::CreateContactFolder,
    Kind::CreateContact,
    Kind::UpdateContact,
    Kind::SetPhoto,
];

/// Adds four items: two messages, a series and a contact. One message has a file of `size` bytes.
fn fill(mailbox: &Mailbox, size: u64) {
    mailbox.deliver("Inbox/Sub", NewMessage::new("Small"));
    let large = NewMessage::new("Large").attachment("a.bin", "small");
    mailbox.deliver("Inbox", large.attachment("a.bin", Content::generated(size, 1)));
    add_series(mailbox);
    mailbox.add_contact("Contacts", NewContact::new("Zoe").photo("photo"));
}

fn assert_one_whole_copy(mailbox: &Mailbox, folder: &str) {
    assert_eq!(paths_in(mailbox, folder), ["Inbox/Large", "Inbox/Sub/Small"], "{folder}");
    let files = |folder| files_of(&only(mailbox, folder, "Large").attachments);
    assert!(files(folder) == files("Inbox"), "{folder}");
    let series = |calendar| shown(mailbox, &event_in(mailbox, calendar, "Weekly").id);
    assert_eq!(series(folder), series("Calendar"), "{folder}");
    let contacts = mailbox.contacts().into_iter().filter(|contact| contact.folder == folder);
    assert_eq!(contacts.map(|contact| contact.photo.is_some()).collect::<Vec<_>>(), [true]);
    assert_eq!(mailbox.sent_mail(), []);
}

async fn filled() -> (World, Mailbox) {
    let (world, mailbox) = world().await;
    fill(&mailbox, 3_200_000);
    back_up(&world).await;
    (world, mailbox)
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_or_that_is_refused_for_now_is_done_once() {
    let (world, mailbox) = filled().await;
    let faults = [
        (Fault::LoseReply, 0),
        (Fault::LoseReply, 1),
        (Fault::RefuseAfterwards(Refusal::status(504)), 0),
        (Fault::Disconnect, 0),
        (Fault::throttle(429, 60), 0),
    ];
    for (number, (fault, skip)) in faults.into_iter().enumerate() {
        let rules =
            WRITES.map(|it| world.graph.inject(When::kind(it).skip(skip).once(), fault.clone()));
        let folder = format!("Back {number}");
        assert_eq!(counts(&restore(&world, into(&folder)).await), (4, 0), "{fault:?}");
        assert_one_whole_copy(&mailbox, &folder);
        assert!(skip > 0 || rules.iter().all(|rule| rule.fired() == 1));
        world.graph.clear_rules();
    }
}

#[tokio::test]
async fn an_item_that_exchange_denies_having_just_made_and_a_broken_session_are_got_over() {
    let (world, mailbox) = filled().await;
    for kind in
        [Kind::AddAttachment, Kind::CreateAttachmentSession, Kind::Instances, Kind::SetPhoto]
    {
        world.graph.inject(When::kind(kind).once(), Fault::error(404, "ErrorItemNotFound"));
    }
    world.graph.inject(When::kind(Kind::AttachmentChunk).once(), Fault::KeepPartOfChunk(1000));
    restore(&world, into("Back")).await;
    assert_one_whole_copy(&mailbox, "Back");
}

#[tokio::test]
async fn in_tiny_steps_an_upload_goes_on_where_it_was_and_no_item_is_made_twice() {
    let (world, mailbox) = filled().await;
    let svc = world.connect(|_, overrides| in_tiny_steps(overrides)).await.unwrap();
    assert_eq!(counts(&svc.mail().restore(ADA, into("Back")).await.unwrap()), (4, 0));
    assert_one_whole_copy(&mailbox, "Back");
    let kinds = [Kind::CreateMessage, Kind::CreateAttachmentSession, Kind::AttachmentChunk];
    assert_eq!(kinds.map(|kind| requests(&world, kind)), [2, 1, 2]);
    assert_eq!(counts(&svc.mail().restore(ADA, into("Back")).await.unwrap()), (0, 4));
}

#[tokio::test]
async fn an_interrupted_restore_goes_on_in_its_folder_and_counts_what_it_had_made() {
    let (world, mailbox) = filled().await;
    for kind in [Kind::CreateMessage, Kind::AttachmentChunk, Kind::DeleteEvent] {
        let svc = world.connect(|_, overrides| in_tiny_steps(overrides)).await.unwrap();
        let stopped = svc.clone();
        world.graph.after(When::kind(kind).once(), move |_| stopped.interrupt());
        world.graph.inject(When::kind(kind).once(), Fault::LoseReply);
        let error = svc.mail().restore(ADA, latest()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
        drop(svc);
        world.clock.skip(Duration::from_secs(600));

        let result = restore(&world, latest()).await;
        assert_eq!(counts(&result), (4, 0), "{kind:?}");
        assert_one_whole_copy(&mailbox, &result.destination[1..]);
    }
    assert_eq!(mailbox.messages().len(), 2 * 4);
}

#[tokio::test]
async fn a_function_that_dies_or_wakes_beside_its_successor_makes_no_duplicate() {
    let mut simulation = Simulation::new(0, Trace::default()).await;
    let mailbox = simulation.directory.user(ADA).unwrap().mailbox();
    fill(&mailbox, 10);
    let tenant = TenantId::new(&simulation.directory.id()).unwrap();
    let run = async |simulation: &mut Simulation, id: &str, action| {
        let job = Job::new(tenant.clone(), Workload::Mail, ADA, action);
        jobs::publish(&simulation.services(0), id, &job, None).await.unwrap();
        simulation.settle().await;
        assert_eq!(simulation.status(id).await.unwrap().exit_code, Some(0), "{id}");
    };
    run(&mut simulation, "backup", backup()).await;
    simulation.sweeps = false;

    use simulation::Fault::{Die, Freeze};
    let faults = [Die, Freeze(HOUR), simulation::Fault::Reply(Reply::Lost)];
    let calls = ["store.get_range data/", "/page-", "/outcomes-"];
    for (number, (fault, call)) in
        faults.iter().flat_map(|it| calls.map(|call| (*it, call))).enumerate()
    {
        let (mut pending, struck) = (Some(fault), simulation.trace.count("=>"));
        simulation.on_call = Box::new(move |label| {
            let is_due =
                label.contains(call) && (label.starts_with(call) || label.starts_with("store.put"));
            pending.take_if(|_| is_due).unwrap_or(simulation::Fault::None)
        });
        let id = format!("back{number}");
        run(&mut simulation, &id, Action::Restore(into(&id))).await;
        assert!(simulation.trace.count("=>") > struck, "nobody has come to {call}");
        assert_one_whole_copy(&mailbox, &id);
    }
}

#[tokio::test]
async fn a_refused_attachment_is_named_and_the_next_run_adds_it() {
    let (world, mailbox) = filled().await;
    world.graph.configure(|options| options.mail.attaching_needs_advanced_role = true);
    let result = try_restore(&world, into("Back")).await;
    let [error] = &result.errors[..] else { panic!("{result:#?}") };
    assert_eq!((&*error.path, result.files_restored), ("/Mail/Inbox/Large", 3));
    assert!(error.reason.contains("a.bin") && error.reason.contains("Mail-Advanced.ReadWrite.All"));

    world.graph.configure(|options| options.mail.attaching_needs_advanced_role = false);
    assert_eq!(counts(&restore(&world, into("Back")).await), (1, 3));
    assert_one_whole_copy(&mailbox, "Back");
}

#[tokio::test]
async fn a_damaged_blob_is_not_delivered_and_a_corrupt_neighbour_makes_no_duplicate() {
    let (world, mailbox) = world().await;
    let [damaged, lost, corrupt, _] = ["Damaged", "Lost", "Corrupt", "Kept"]
        .map(|subject| mailbox.deliver("Inbox", NewMessage::new(subject)));
    back_up(&world).await;
    let checksum = Checksum::of(&mailbox.message(&damaged).unwrap().mime.bytes().unwrap());
    let blob = world.bucket().join(format!("mail/data/{}/{checksum}", world.ada.id()));
    let mut bytes = std::fs::read(&blob).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(blob, bytes).unwrap();
    _ = [&damaged, &lost].map(|id| mailbox.purge(id).unwrap());
    mailbox.corrupt(&corrupt).unwrap();
    world.graph.configure(|options| options.mail.corrupt_pages = true);

    for expected in [(2, 1), (0, 3)] {
        let result = try_restore(&world, in_place()).await;
        let failed: Vec<_> = result.errors.iter().map(|error| &*error.path).collect();
        assert_eq!((counts(&result), failed), (expected, vec!["/Mail/Inbox/Damaged"]));
    }
    assert_eq!(paths_in(&mailbox, "Inbox"), ["Corrupt", "Corrupt", "Kept", "Lost"]);
    assert_eq!(world.svc.mail().verify(ADA, "latest").await.unwrap().failed_file_ids, [damaged]);
}

#[tokio::test]
async fn a_full_mailbox_and_missing_permissions_are_named() {
    let (world, mailbox) = world().await;
    fill(&mailbox, 10);
    back_up(&world).await;
    mailbox.set_full(true);
    let error = world.svc.mail().restore(ADA, latest()).await.unwrap_err();
    assert!(error.to_string().contains("The target mailbox is full"), "{error}");
    mailbox.set_full(false);

    let grant = |mail| {
        world.tenant.set_roles(&["User.Read.All", "Calendars.Read", "Contacts.Read", mail]);
        world.graph.expire_tokens();
    };
    grant("Mail.Read");
    let error = world.svc.mail().restore(ADA, into("Back")).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::PermissionDenied && error.to_string().contains("Mail.ReadWrite")
    );
    grant("Mail.ReadWrite");
    let result = try_restore(&world, into("Back")).await;
    assert_eq!((result.files_restored, result.files_not_restored), (2, 2));
    assert!(result.errors.iter().any(|error| error.reason.contains("Calendars.ReadWrite")));
}
