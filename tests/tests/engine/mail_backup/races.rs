//! Mail that changes while it is backed up, or in ways that delta does not report.

use svc_graph_sim::{Fault, Kind, NewContact, When};

use super::Office;

#[tokio::test]
async fn a_folder_that_goes_after_the_walk_is_not_kept_as_it_was() {
    let office = Office::new().await;
    office.deliver("Old", 2);
    office.backup_exactly().await;
    office.deliver("inbox", 1);
    let (mailbox, folder) = (office.mailbox.clone(), office.mailbox.folder("Old").unwrap().id);
    let listing = When::kind(Kind::MessageDelta).id(&folder).once();
    office.world.graph.before(listing, move |_| mailbox.purge_folder("Old").unwrap());
    office.backup_exactly().await;
}

#[tokio::test]
async fn a_message_that_moves_to_a_folder_made_during_the_backup_is_in_that_folder() {
    for is_first_backup in [true, false] {
        let office = Office::new().await;
        if !is_first_backup {
            office.backup_exactly().await;
        }
        let id = office.deliver("inbox", 1).remove(0);
        let (mailbox, inbox) = (office.mailbox.clone(), office.mailbox.folder("Inbox").unwrap().id);
        let listing = When::kind(Kind::MessageDelta).id(&inbox).once();
        office.world.graph.before(listing, move |_| {
            mailbox.create_folder("Clients/New");
            mailbox.move_to(&id, "Clients/New").unwrap();
        });
        office.backup_exactly().await;
        office.mailbox.purge_folder("Clients").unwrap();
        office.backup_exactly().await;
    }
}

#[tokio::test]
async fn an_unreported_move_out_of_a_new_or_deleted_folder_is_found() {
    for is_deleted in [false, true] {
        let office = Office::new().await;
        office.configure(|mail| mail.arrivals_reported = false);
        office.deliver("inbox", 3);
        if is_deleted {
            office.mailbox.create_folder("Brief");
        }
        office.backup_exactly().await;
        office.backup().await;
        let id = office.deliver("Brief", 1).remove(0);
        office.mailbox.move_to(&id, "Inbox").unwrap();
        if is_deleted {
            office.mailbox.purge_folder("Brief").unwrap();
        }
        office.backup_exactly().await;
        assert_eq!(office.requests(Kind::Mime), 1);
    }
}

#[tokio::test]
async fn an_unreported_move_is_still_found_after_its_folder_has_failed() {
    for kind in [Kind::MessageDelta, Kind::Messages] {
        let office = Office::new().await;
        office.configure(|mail| mail.arrivals_reported = false);
        office.deliver("inbox", 3);
        office.backup_exactly().await;
        let id = office.deliver("Brief", 1).remove(0);
        office.mailbox.move_to(&id, "Inbox").unwrap();
        let inbox = office.mailbox.folder("Inbox").unwrap().id;
        let rule = office.world.graph.inject(When::kind(kind).id(&inbox), Fault::status(503));
        assert!(!office.backup().await.healthy);
        rule.remove();
        office.backup_exactly().await;
    }
}

#[tokio::test]
async fn a_contact_that_goes_while_it_is_read_is_not_stored_without_its_photo() {
    let office = Office::new().await;
    let contact = NewContact::new("Grace").photo("portrait");
    let id = office.mailbox.add_contact("Contacts", contact);
    let mailbox = office.mailbox.clone();
    let photo = When::kind(Kind::Photo).once();
    office.world.graph.before(photo, move |_| mailbox.purge(&id).unwrap());
    office.backup_exactly().await;
}
