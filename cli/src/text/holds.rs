//! Formats holds and acknowledgements.

use svc_shared::{Acknowledgement, Hold, HoldResult, Workload};

use super::{Mark, Text, time};

/// Formats the holds that are in force, or says that there are none.
pub fn holds(holds: &[Hold]) -> Text {
    let mut text = Text::default();
    if holds.is_empty() {
        text.success("Nobody is on hold.");
        return text;
    }
    let row = |hold: &Hold| {
        let Hold { hold_id, added_at, added_by, reason, .. } = hold.clone();
        [hold_id, hold.label().to_owned(), time(added_at), added_by, reason]
    };
    text.whole_table(["Hold", "User or site", "Since", "By", "Reason"], holds.iter().map(row));
    text
}

/// Says that a hold is in force, and where.
pub fn added_hold(result: &HoldResult) -> Text {
    let (mut text, hold) = (Text::default(), &result.hold);
    let what = match hold.owner.workload() {
        Workload::Site => "its backups",
        _ => "the backups of their OneDrive and their mailbox",
    };
    text.success(format!(
        "{} is on hold ({}). Nothing prunes, deletes or purges {what} until that is removed.",
        hold.label(),
        hold.hold_id
    ));
    replicas(&mut text, result);
    text
}

/// Says that a hold has ended, and where.
pub fn removed_hold(result: &HoldResult) -> Text {
    let (mut text, hold) = (Text::default(), &result.hold);
    text.success(format!("The hold {} of {} has ended.", hold.hold_id, hold.label()));
    replicas(&mut text, result);
    text
}

fn replicas(text: &mut Text, result: &HoldResult) {
    let told = result.replicas.iter().map(|name| format!("The replica {name} has been told."));
    text.list(Mark::Success, told);
    text.list(Mark::Failure, &result.errors);
    if !result.errors.is_empty() {
        text.plain("To tell them now, run `svc replicate --all` for each.");
    }
}

/// Says that a failure is acknowledged.
pub fn acknowledged(name: &str, terms: &Acknowledgement) -> Text {
    let mut text = Text::default();
    text.success(format!(
        "The failure of {name} is acknowledged until {}. Any other still needs attention.",
        time(terms.until)
    ));
    text
}

/// Says that an acknowledgement has ended.
pub fn unacknowledged(name: &str) -> Text {
    let mut text = Text::default();
    text.success(format!("The failure of {name} is no longer acknowledged."));
    text
}

/// Returns the terms of an acknowledgement as a sentence.
pub fn acknowledgement(terms: &Acknowledgement) -> String {
    let Acknowledgement { reason, until, acknowledged_by, .. } = terms;
    format!("Acknowledged by {acknowledged_by} until {}: {reason}", time(*until))
}
