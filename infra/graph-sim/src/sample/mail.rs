//! Ada's mail, calendar and contacts.

use jiff::civil::date;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{FIRST_DAY, Sample};
use crate::{Content, Mailbox, NewContact, NewEvent, NewMessage, Result};

const ADA: &str = "Ada Okafor <ada@example.com>";
const BOB: &str = "Bob Lindqvist <bob@example.com>";
const INES: &str = "Inês Carvalho <ines@steel.example>";
const KENJI: &str = "佐藤 健二 <kenji@survey.example>";
const BILLING: &str = "Steelworks Billing <billing@steel.example>";
const ZONE: &str = "W. Europe Standard Time";

impl Sample {
    /// Gives Ada a mailbox with 16 messages, 3 events and 3 contacts, and returns it. Bob has none.
    pub fn add_mail(&self) -> Result<Mailbox> {
        let mailbox = self.ada.mailbox();
        fill_mail(&mailbox);
        fill_calendar(&mailbox)?;
        fill_contacts(&mailbox);
        Ok(mailbox)
    }
}

fn day(number: i64) -> Timestamp {
    FIRST_DAY + SignedDuration::from_hours(24 * number)
}

fn fill_mail(mailbox: &Mailbox) {
    let mut days = (0..).map(day);
    let mut deliver = |folder: &str, message: NewMessage| {
        mailbox.deliver(folder, message.received_at(days.next().unwrap_or(FIRST_DAY)));
    };
    let from = |author, subject, body| NewMessage::new(subject).from(author).body(body);
    let (offer_id, reply_id) = ("<offer-118@steel.example>", "<reply-118@example.com>");
    let offer = from(INES, "Offer for the steel", "Dear Ada,\n\nOur offer is attached.\n\nInês\n")
        .cc(BOB)
        .internet_message_id(offer_id)
        .attachment("Offer 118.pdf", Content::generated(48_000, 301));
    let reply = from(ADA, "RE: Offer for the steel", "Can you deliver by the end of April?\n")
        .to(INES)
        .internet_message_id(reply_id)
        .in_reply_to(offer_id);
    let answer = from(INES, "RE: Offer for the steel", "Yes, if you order by March.\n")
        .in_reply_to(offer_id)
        .in_reply_to(reply_id);
    deliver("Inbox/Footbridge", offer.read().flagged().categories(&["Suppliers"]));
    deliver("Sent Items", reply.read());
    deliver("Inbox/Footbridge", answer.read());
    let survey = from(KENJI, "測量の結果", "測量が終わりました。結果を添付します。\n");
    deliver(
        "Inbox/Footbridge",
        survey.attachment("測量.csv", "point,height\nA,4.2\nB,4.6\n").read(),
    );
    for (seed, month) in (310..).zip(["October", "November", "December"]) {
        let invoice = NewMessage::new(&format!("Invoice for {month}"))
            .from(BILLING)
            .body("Please pay within 30 days.\n")
            .attachment(&format!("Invoice {month}.pdf"), Content::generated(9_000, seed));
        deliver("Inbox/Invoices", invoice.read());
    }
    let photo = from(BOB, "Photo from the site", "")
        .html("<p>The east pier, this morning:</p><img src=\"cid:pier@example.com\">")
        .inline("pier.jpg", "pier@example.com", Content::generated(64_000, 302));
    deliver("Inbox", photo.read());
    deliver("Archive", from(BOB, "Welcome to the team", "Your desk is by the window.\n").read());
    let budget = from(ADA, "Budget for 2025", "Here is the budget, as agreed.\n")
        .to(BOB)
        .attachment("Budget.xlsx", Content::generated(43_500, 3));
    deliver("Sent Items", budget.read());
    deliver("Deleted Items", from(BOB, "Cake in the kitchen", "Be quick.\n").read());
    deliver("Junk Email", from("prizes@lottery.example", "You have won", "Claim your prize.\n"));
    deliver("Drafts", from(ADA, "Opening in June", "Dear all,\n\nWe plan to").to(BOB).draft());
    deliver("Inbox", from(BOB, "Lunch on Friday?", "There is a new place by the river.\n").read());
    let permit = from("permits@city.example", "Building permit granted", "Work may begin.\n");
    deliver("Inbox", permit.field("importance", "high").flagged());
    deliver("Inbox", from(BOB, "Wind tunnel results", "It sways less than we feared.\n"));
}

fn fill_calendar(mailbox: &Mailbox) -> Result<()> {
    let meeting = NewEvent::new("Site meeting", date(2025, 3, 3).at(9, 0, 0, 0), 60)
        .zone(ZONE)
        .location("Site office")
        .attendee(BOB)
        .weekly(Some(12));
    let series = mailbox.add_event("Calendar", meeting)?;
    mailbox.move_occurrence(&series, date(2025, 3, 17), date(2025, 3, 18).at(14, 0, 0, 0))?;
    mailbox.cancel_occurrence(&series, date(2025, 4, 21))?;
    let delivery = NewEvent::new("Steel delivery", date(2025, 4, 28).at(7, 30, 0, 0), 120)
        .zone(ZONE)
        .organizer(INES)
        .attendee(ADA)
        .body("The road is closed until ten.");
    mailbox.add_event("Calendar", delivery)?;
    let opening = NewEvent::all_day("Opening of the footbridge", date(2025, 6, 14), 1).zone(ZONE);
    mailbox.add_event("Calendar", opening).map(drop)
}

fn fill_contacts(mailbox: &Mailbox) {
    let bob = NewContact::new("Bob Lindqvist").address(super::BOB);
    mailbox.add_contact("Contacts", bob.photo(Content::generated(6_000, 303)));
    let kenji = NewContact::new("Kenji Sato").address("kenji@survey.example");
    mailbox.add_contact("Contacts", kenji.field("jobTitle", "Surveyor"));
    let ines = NewContact::new("Inês Carvalho")
        .address("ines@steel.example")
        .field("companyName", "Steelworks")
        .field("businessPhones", json!(["+1 202 555 0143"]));
    mailbox.add_contact("Suppliers", ines);
}
