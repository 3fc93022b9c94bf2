use jiff::civil::date;
use reqwest::Method;
use serde_json::json;
use svc_graph_sim::{NewContact, NewEvent, SentKind};

use super::{ADA, start};
use crate::fixture::{send, text};

const BERLIN: &str = "W. Europe Standard Time";
const SPRING: &str = "startDateTime=2025-03-01T00:00:00&endDateTime=2025-05-01T00:00:00";

/// Daylight saving starts between its second and third occurrence.
fn series() -> NewEvent {
    NewEvent::new("Review", date(2025, 3, 17).at(9, 0, 0, 0), 30).zone(BERLIN).weekly(Some(4))
}

#[tokio::test]
async fn a_series_keeps_its_hour_only_in_its_own_zone() {
    let (f, mailbox) = start().await;
    let path = format!("events/{}", mailbox.add_event("Calendar", series()).unwrap());
    let in_berlin = f.read_preferring(&path, &format!("outlook.timezone=\"{BERLIN}\"")).await;
    for (read, hours) in [(in_berlin, "08 08 07 07"), (f.read(&path).await, "08 08 08 08")] {
        let [start, end, recurrence] = ["start", "end", "recurrence"].map(|name| &read.json[name]);
        let body = json!({ "start": start, "end": end, "recurrence": recurrence });
        let copy = f.create("events", body).await.json;
        let instances = f.list(&format!("events/{}/instances?{SPRING}", text(&copy["id"]))).await;
        let found = instances.items().map(|event| &text(&event["start"]["dateTime"])[11..13]);
        assert_eq!(Vec::from_iter(found).join(" "), hours);
    }
}

#[tokio::test]
async fn a_custom_zone_cannot_be_asked_for() {
    let (f, mailbox) = start().await;
    let path = format!("events/{}", mailbox.add_event("Calendar", series().custom_zone()).unwrap());
    let zone = f.read(&path).await.json["recurrence"]["range"]["recurrenceTimeZone"].take();
    let refused = f.read_preferring(&path, &format!("outlook.timezone={zone}")).await;
    assert_eq!(refused.refusal(), (400, "TimeZoneNotSupportedException"));
}

#[tokio::test]
async fn patterns_fall_on_the_right_days() {
    let (_f, mailbox) = start().await;
    let (from, to) = (jiff::Timestamp::UNIX_EPOCH, "2030-01-01T00:00:00Z".parse().unwrap());
    let days = ["monday", "friday"];
    for (pattern, expected) in [
        (json!({ "type": "daily", "interval": 3 }), "01-31 02-03 02-06"),
        (json!({ "type": "weekly", "interval": 2, "daysOfWeek": days }), "01-31 02-10 02-14"),
        (
            json!({ "type": "absoluteMonthly", "interval": 1, "dayOfMonth": 31 }),
            "01-31 02-28 03-31",
        ),
        (
            json!({ "type": "relativeMonthly", "interval": 2, "daysOfWeek": days, "index": "last" }),
            "01-31 03-31 05-30",
        ),
    ] {
        let event = NewEvent::all_day("Due", date(2025, 1, 31), 1).repeats(pattern, Some(3));
        let id = mailbox.add_event("Calendar", event).unwrap();
        let found = mailbox.occurrences(&id, from, to).unwrap().into_iter();
        let found = Vec::from_iter(found.map(|event| event.start.strftime("%m-%d").to_string()));
        assert_eq!(found.join(" "), expected);
    }
}

#[tokio::test]
async fn exceptions_and_cancellations_come_with_their_series_when_selected() {
    let (f, mailbox) = start().await;
    let id = mailbox.add_event("Calendar", series()).unwrap();
    mailbox.move_occurrence(&id, date(2025, 3, 17), date(2025, 3, 18).at(14, 0, 0, 0)).unwrap();
    let instances = f.list(&format!("events/{id}/instances?{SPRING}")).await;
    assert_eq!(instances.each("type"), ["exception", "occurrence", "occurrence", "occurrence"]);
    let path = |index: usize| format!("{ADA}/events/{}", instances.each("id")[index]);
    assert_eq!(f.patch(&path(1), json!({ "subject": "Longer" })).await.status, 200);
    assert_eq!(f.delete(&path(2)).await.status, 204);
    assert_eq!(f.get(&path(2)).await.status, 404);

    assert_eq!(f.list("calendar/events").await.each("type"), ["seriesMaster"]);
    let expanded = format!("events/{id}?$expand=exceptionOccurrences");
    assert!(f.read(&expanded).await.json["exceptionOccurrences"].is_null());
    let select = "$select=start,originalStart,exceptionOccurrences,cancelledOccurrences";
    let json = f.read(&format!("{expanded}&{select}")).await.json;
    assert_eq!(json["cancelledOccurrences"], json!([format!("OID.{id}.2025-03-31")]));
    let moved = &json["exceptionOccurrences"][0];
    assert_eq!(moved["originalStart"], "2025-03-17T08:00:00Z");
    assert_eq!(moved["start"]["dateTime"], "2025-03-18T13:00:00.0000000");
    assert_eq!(mailbox.events()[0].exceptions[&date(2025, 3, 24)].subject, "Longer");
    assert_eq!(mailbox.sent_mail(), []);
}

#[tokio::test]
async fn attendees_get_mail_and_a_transaction_id_prevents_a_duplicate() {
    let (f, mailbox) = start().await;
    let time = json!({ "dateTime": "2025-03-03T09:00:00", "timeZone": "UTC" });
    let attendees = json!([{ "emailAddress": { "address": "bo@example.org" } }]);
    let body = json!({ "start": time, "end": time, "attendees": attendees, "transactionId": "1" });
    let created = f.create("events", body.clone()).await.json;
    assert_eq!(f.create("events", body).await.json["id"], created["id"]);
    assert_eq!(f.create("events", created.clone()).await.status, 400);
    let path = format!("{ADA}/events/{}", text(&created["id"]));
    f.patch(&path, json!({ "subject": "Moved" })).await;
    f.delete(&path).await;
    let sent = mailbox.sent_mail();
    let kinds = Vec::from_iter(sent.iter().map(|mail| mail.kind));
    assert_eq!(kinds, [SentKind::Invitation, SentKind::Update, SentKind::Cancellation]);
    assert_eq!(sent[0].to, ["bo@example.org"]);
}

#[tokio::test]
async fn calendars_include_those_of_others_and_read_only_ones() {
    let (f, mailbox) = start().await;
    let birthdays = mailbox.create_read_only_calendar("Birthdays");
    mailbox.create_shared_calendar("Bob", "bob@example.com");
    let listed = f.list("calendars").await;
    assert_eq!(listed.named("Calendar")["isDefaultCalendar"], true);
    assert_eq!(listed.named("Birthdays")["canEdit"], false);
    assert_eq!(listed.named("Bob")["owner"]["address"], "bob@example.com");
    assert_eq!(f.create(&format!("calendars/{birthdays}/events"), json!({})).await.status, 403);
    assert_eq!(f.create("calendars", json!({ "name": "BOB" })).await.status, 409);
}

#[tokio::test]
async fn contacts_have_an_unlisted_folder_three_addresses_and_a_photo_that_delta_misses() {
    let (f, mailbox) = start().await;
    let id = mailbox.add_contact("Contacts", NewContact::new("Bo Li").address("bo@example.org"));
    mailbox.add_contact("Suppliers", NewContact::new("Cy"));
    assert_eq!(f.list("contactFolders").await.each("displayName"), ["Suppliers"]);
    let delta = f.list("contactFolders/contacts/contacts/delta").await;
    assert_eq!(delta.each("surname"), ["Li"]);
    let photo = format!("{ADA}/contacts/{id}/photo/$value");
    assert_eq!(f.get(&photo).await.status, 404);
    send(f.request(Method::PUT, &photo).header("content-type", "image/jpeg").body("face")).await;
    assert_eq!(f.get(&photo).await.body, "face");
    assert_eq!(mailbox.contacts()[0].photo, Some("face".into()));
    assert_eq!(f.pages(&delta.delta_link).await.items().count(), 0);
    let four = json!({ "emailAddresses": vec![json!({ "address": "a@example.org" }); 4] });
    assert_eq!(f.create("contacts", four).await.refusal(), (400, "ErrorInvalidProperty"));
}
