//! Formats incidents: owners and sites whose files look attacked.

use svc_shared::{Incident, Workload};

use super::{Mark, Text, time};

/// Formats the open incidents, or says that there are none.
pub fn incidents(incidents: &[Incident]) -> Text {
    let mut text = Text::default();
    if incidents.is_empty() {
        text.success("No incident is open.");
    }
    add_incidents(&mut text, incidents);
    text
}

/// Adds each incident and, if there are several, the command that undoes them all.
pub(super) fn add_incidents(text: &mut Text, incidents: &[Incident]) {
    incidents.iter().for_each(|open| incident(text, open));
    if incidents.len() > 1 {
        let open = incidents.len();
        let command = with_config("svc rollback --incidents");
        text.plain(format!("To undo all {open} at once: {command}"));
    }
}

/// Returns a command that reads the same file of settings as this one.
fn with_config(command: &str) -> String {
    command.to_owned() + &super::tenant_flags(None, crate::commands::config::named_file())
}

/// Adds one incident, with its evidence and the commands that undo or dismiss it.
pub(super) fn incident(text: &mut Text, incident: &Incident) {
    let Incident { incident_id: id, evidence, .. } = incident;
    let is_mail = incident.owner.workload() == Workload::Mail;
    let (what, looks) = if is_mail { ("mailbox", "looks") } else { ("files", "look") };
    text.line(
        Mark::Failure,
        format!("The {what} of {} {looks} attacked. Incident {id} is open.", incident.label()),
    );
    // A rollback closes its incident, and a restore of mail does not.
    let when_to_close = if is_mail { "To close it" } else { "If it is fine" };
    let clean = match incident.last_clean_snapshot.as_ref().zip(incident.last_clean_at) {
        Some((snapshot, taken)) => format!("{snapshot}, taken {}", time(taken)),
        None if is_mail => "none is left".to_owned(),
        None => "none is left; `restore-version --before` may still help".to_owned(),
    };
    let rows = [
        ("Since", Some(time(incident.since))),
        ("Evidence", Some(incident.evidence_in_words())),
        ("For example", (!evidence.examples.is_empty()).then(|| evidence.examples.join(", "))),
        ("Last clean", Some(clean)),
        ("To undo it", incident.undo_command.as_deref().map(with_config)),
        (when_to_close, Some(with_config(&format!("svc incidents dismiss {id}")))),
    ];
    for (label, value) in rows {
        if let Some(value) = value {
            text.plain(format!("    {label:<13}  {value}"));
        }
    }
}

/// Says that an incident is closed.
pub fn dismissed(incident: &Incident) -> Text {
    let mut text = Text::default();
    text.success(format!("Incident {} of {} is closed.", incident.incident_id, incident.label()));
    text
}
