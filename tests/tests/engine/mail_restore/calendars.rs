//! Events and contacts come back whole, and nobody hears of it.

use jiff::Timestamp;
use jiff::civil::date;
use serde_json::json;
use svc_graph_sim::{Event, Fault, Kind, Mailbox, NewContact, NewEvent, When};

use super::{back_up, counts, files_of, in_place, into, restore, try_restore, world};

/// Adds a weekly meeting at 00:30 in Berlin that runs across the start of daylight saving, with a
/// cancellation and two exceptions. Returns its id.
pub fn add_series(mailbox: &Mailbox) -> String {
    let series = NewEvent::new("Weekly", date(2025, 3, 17).at(0, 30, 0, 0), 45)
        .zone("W. Europe Standard Time")
        .weekly(Some(6))
        .attendee("Zoe <zoe@example.org>")
        .attachment("agenda.txt", "Agenda");
    let id = mailbox.add_event("Calendar", series).unwrap();
    mailbox.cancel_occurrence(&id, date(2025, 3, 31)).unwrap();
    mailbox.move_occurrence(&id, date(2025, 4, 7), date(2025, 4, 10).at(15, 0, 0, 0)).unwrap();
    let renamed = mailbox.occurrence_id(&id, date(2025, 3, 24)).unwrap();
    mailbox.set_fields(&renamed, json!({ "subject": "Special" })).unwrap();
    id
}

type Shown = (String, Timestamp, Timestamp, Vec<(String, Vec<u8>)>);

/// Returns what a calendar shows of a series.
pub fn shown(mailbox: &Mailbox, id: &str) -> Vec<Shown> {
    let [from, to] = ["2025-01-01T00:00:00Z", "2026-01-01T00:00:00Z"].map(|it| it.parse().unwrap());
    let occurrences = mailbox.occurrences(id, from, to).unwrap().into_iter();
    occurrences.map(|it| (it.subject, it.start, it.end, files_of(&it.attachments))).collect()
}

/// Returns the one event of that subject in a calendar.
pub fn event_in(mailbox: &Mailbox, calendar: &str, subject: &str) -> Event {
    let mut found = mailbox.events();
    found.retain(|event| event.calendar == calendar && event.subject == subject);
    assert_eq!(found.len(), 1, "copies of {subject} in {calendar}");
    found.remove(0)
}

#[tokio::test]
async fn a_series_keeps_its_hour_its_exceptions_and_its_cancellations_and_invites_nobody() {
    let (world, mailbox) = world().await;
    let id = add_series(&mailbox);
    back_up(&world).await;

    restore(&world, into("Back")).await;
    let series = event_in(&mailbox, "Back", "Weekly");
    let occurrences = shown(&mailbox, &series.id);
    assert_eq!(occurrences, shown(&mailbox, &id));
    assert_eq!(
        [0, 4].map(|it| occurrences[it].1.to_string()),
        ["2025-03-16T23:30:00Z", "2025-04-20T22:30:00Z"]
    );
    for event in series.exceptions.values().chain([&series]) {
        assert!(
            event.attendees.is_empty() && event.body.contains("Zoe <zoe@example.org> (accepted)")
        );
    }

    // What its owner has made of it since is left alone.
    mailbox.cancel_occurrence(&series.id, date(2025, 3, 24)).unwrap();
    assert_eq!(counts(&restore(&world, into("Back")).await), (0, 1));
    assert_eq!(shown(&mailbox, &series.id).len(), 4);
}

#[tokio::test]
async fn all_day_events_keep_their_days_and_a_zone_that_exchange_lacks_is_named() {
    let (world, mailbox) = world().await;
    let day = date(2025, 4, 4);
    let daily = json!({ "type": "daily", "interval": 1 });
    let trip =
        NewEvent::all_day("Trip", day, 1).zone("New Zealand Standard Time").repeats(daily, Some(5));
    let trip = mailbox.add_event("Travel", trip).unwrap();
    mailbox.cancel_occurrence(&trip, date(2025, 4, 6)).unwrap();
    let last = mailbox.occurrence_id(&trip, date(2025, 4, 7)).unwrap();
    mailbox.set_fields(&last, json!({ "subject": "Home" })).unwrap();
    let html = json!({ "contentType": "html", "content": "<html><body id=a>Notes</body></html>" });
    let timed =
        |subject| NewEvent::new(subject, day.at(12, 0, 0, 0), 30).zone("Tokyo Standard Time");
    for event in [
        NewEvent::all_day("Holiday", day, 2).zone("Pacific Standard Time").custom_zone(),
        timed("Custom").weekly(None).custom_zone(),
        timed("Lunch")
            .location("Canteen")
            .field("body", html)
            .organizer("<b>Zoe <zoe@example.org>"),
    ] {
        mailbox.add_event("Calendar", event).unwrap();
    }
    back_up(&world).await;

    let result = restore(&world, into("Back")).await;
    assert_eq!(
        shown(&mailbox, &event_in(&mailbox, "Back - Travel", "Trip").id),
        shown(&mailbox, &trip)
    );
    let holiday = event_in(&mailbox, "Back", "Holiday");
    assert!(
        holiday.is_all_day && holiday.fields["start"]["dateTime"] == "2025-04-04T00:00:00.0000000"
    );
    for subject in ["Custom", "Lunch"] {
        assert_eq!(event_in(&mailbox, "Back", subject).start.to_string(), "2025-04-04T03:00:00Z");
    }
    let lunch = event_in(&mailbox, "Back", "Lunch");
    assert!(
        lunch
            .body
            .contains("<body id=a><p>Organiser: &lt;b&gt;Zoe &lt;zoe@example.org&gt;</p>Notes")
    );
    assert_eq!(lunch.fields["location"]["displayName"], "Canteen");
    let in_utc: Vec<_> = result.warnings.iter().filter(|it| it.contains("recurs in UTC")).collect();
    assert!(in_utc.len() == 1 && in_utc[0].contains("/Custom"), "{result:#?}");
}

#[tokio::test]
async fn an_unfinished_series_is_not_touched_once_somebody_has_been_invited_to_it() {
    let (world, mailbox) = world().await;
    add_series(&mailbox);
    back_up(&world).await;
    let rule = world.graph.inject(When::kind(Kind::DeleteEvent), Fault::status(400));
    let result = try_restore(&world, into("Back")).await;
    assert!(
        result.errors[0].reason.contains("without the cancellation of 2025-03-31"),
        "{result:#?}"
    );
    rule.remove();

    let attendees = json!([{ "emailAddress": { "address": "new@example.org" } }]);
    let id = event_in(&mailbox, "Back", "Weekly").id;
    mailbox.set_fields(&id, json!({ "attendees": attendees })).unwrap();
    let result = try_restore(&world, into("Back")).await;
    assert!(result.errors[0].reason.contains("have since been invited"), "{result:#?}");
}

#[tokio::test]
async fn contacts_keep_their_folders_and_photos_and_in_place_only_the_missing_come_back() {
    let (world, mailbox) = world().await;
    let zoe = NewContact::new("Zoe").address("zoe@example.org").photo(&b"\xff\xd8"[..]);
    let zoe = mailbox.add_contact("Contacts", zoe.field("mobilePhone", "+1 555 0100"));
    mailbox.add_contact("Suppliers/Paper", NewContact::new("Yann"));
    let series = add_series(&mailbox);
    let expected = shown(&mailbox, &series);
    let kept = NewEvent::new("Kept", date(2025, 1, 1).at(9, 0, 0, 0), 5);
    mailbox.add_event("Team", kept).unwrap();
    back_up(&world).await;
    mailbox.delete(&zoe).unwrap();
    mailbox.delete(&series).unwrap();

    assert_eq!(counts(&restore(&world, in_place()).await), (2, 2));
    assert_eq!(shown(&mailbox, &event_in(&mailbox, "Calendar", "Weekly").id), expected);
    assert_eq!(counts(&restore(&world, in_place()).await), (0, 4));
    assert_eq!(counts(&restore(&world, into("Back")).await), (4, 0));
    let mut contacts = mailbox.contacts();
    contacts.sort_by_key(|it| it.folder.clone());
    let places: Vec<_> = contacts.iter().map(|it| format!("{}/{}", it.folder, it.name)).collect();
    assert_eq!(
        places,
        ["Back/Zoe", "Back/Suppliers/Paper/Yann", "Contacts/Zoe", "Suppliers/Paper/Yann"]
    );
    for zoe in [&contacts[0], &contacts[2]] {
        assert_eq!(zoe.photo.as_ref().unwrap().bytes().unwrap(), &b"\xff\xd8"[..]);
        assert!(zoe.addresses == ["zoe@example.org"] && zoe.fields["mobilePhone"] == "+1 555 0100");
    }
}
