//! What a user and Exchange do to a mailbox.

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use svc_graph_sim::{Mailbox, NewContact, NewEvent, NewMessage};

use crate::mail_state::{MailState, live_state};
use crate::simulation::Trace;
use crate::simulation::model::NAME_MARK;

const FIRST_MONDAY: Date = date(2027, 3, 1);

/// A mailbox, and every state that it has been in since the day began.
pub struct Editor {
    pub mailbox: Mailbox,
    pub states: Vec<MailState>,
    trace: Trace,
    rng: Rng,
    names: u32,
}

impl Editor {
    pub fn new(mailbox: Mailbox, trace: Trace, rng: Rng) -> Self {
        Self { mailbox, states: Vec::new(), trace, rng, names: 0 }
    }

    /// Forgets the earlier states.
    pub fn begin_day(&mut self) {
        self.states = vec![live_state(&self.mailbox)];
    }

    /// Makes one change. Some choices turn out to be impossible, and then change nothing.
    pub fn edit_at_random(&mut self, now: jiff::Timestamp) {
        let choice = self.rng.u8(..24);
        let what = match choice {
            0..15 => self.edit_message(choice),
            15..20 => self.edit_folder(choice),
            _ => self.edit_calendar_or_contacts(choice),
        };
        self.trace.note(now, format_args!("mail edit: {what}"));
        self.states.push(live_state(&self.mailbox));
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("{NAME_MARK}{}", self.names)
    }

    fn any_folder(&mut self) -> String {
        let paths = self.mailbox.folders().into_iter().map(|folder| folder.path);
        let paths = paths.filter(|path| path == "Inbox" || path.contains(NAME_MARK));
        self.rng.choice(paths.collect::<Vec<_>>()).unwrap()
    }

    fn edit_message(&mut self, choice: u8) -> String {
        let (mailbox, folder, name) = (self.mailbox.clone(), self.any_folder(), self.name());
        let Some(old) = self.rng.choice(mailbox.messages()).filter(|_| choice > 4) else {
            let message = NewMessage::new(&name);
            let message = match choice {
                0 => message.draft(),
                1 => message.attachment(&name, name.as_str()),
                _ => message,
            };
            mailbox.deliver(&folder, message);
            return format!("{name} arrives in {folder}");
        };
        let id = &old.id;
        let (what, outcome) = match choice {
            5..8 => ("moves to", mailbox.move_to(id, &folder)),
            8 => ("is copied to", mailbox.copy(id, &folder).map(drop)),
            9 => ("is deleted", mailbox.delete(id)),
            10 if self.rng.bool() => ("is purged", mailbox.purge(id)),
            10 => ("is soft-deleted", mailbox.soft_delete(id).map(drop)),
            11 | 12 => ("is marked", mailbox.set_read(id, !old.is_read)),
            13 if self.rng.bool() => ("is flagged", mailbox.set_flag(id, !old.is_flagged)),
            13 => ("is categorised", mailbox.set_categories(id, &[&name])),
            _ => ("is edited", mailbox.edit(id, NewMessage::new(&name))),
        };
        outcome.unwrap();
        let place = if what.ends_with(" to") { &folder } else { "" };
        format!("{} {what} {place}", old.subject)
    }

    fn edit_folder(&mut self, choice: u8) -> String {
        let (mailbox, name) = (self.mailbox.clone(), self.name());
        let (folder, other) = (self.any_folder(), self.any_folder());
        let (what, outcome) = match choice {
            16 if folder != "Inbox" => ("is renamed", mailbox.rename_folder(&folder, &name)),
            17 if folder != "Inbox" => ("moves", mailbox.move_folder(&folder, &other)),
            18 if folder != "Inbox" && self.rng.bool() => ("goes", mailbox.purge_folder(&folder)),
            18 if folder != "Inbox" => ("is deleted", mailbox.delete_folder(&folder)),
            19 => {
                mailbox.create_hidden_folder(&name);
                return format!("{name} is made, hidden");
            }
            _ => {
                mailbox.create_folder(&format!("{folder}/{name}"));
                return format!("{folder}/{name} is made");
            }
        };
        format!("{folder} {what}: {}", outcome.is_ok())
    }

    fn edit_calendar_or_contacts(&mut self, choice: u8) -> String {
        let (mailbox, name) = (self.mailbox.clone(), self.name());
        let day = FIRST_MONDAY + self.rng.i32(0..8).weeks();
        match (choice, self.rng.choice(mailbox.events()), self.rng.choice(mailbox.contacts())) {
            // Either fails for an occurrence that has been cancelled.
            (20, Some(series), _) if self.rng.bool() => {
                _ = mailbox.cancel_occurrence(&series.id, day);
            }
            (20, Some(series), _) => {
                _ = mailbox.move_occurrence(&series.id, day, day.at(14, 0, 0, 0));
            }
            (21, Some(series), _) if self.rng.bool() => mailbox.purge(&series.id).unwrap(),
            (20 | 21, ..) => {
                let series = NewEvent::new(&name, FIRST_MONDAY.at(9, 0, 0, 0), 30);
                let series = series.zone("Europe/Berlin").attendee("guest@example.org");
                mailbox.add_event("Calendar", series.weekly(Some(8))).unwrap();
            }
            (22, _, Some(contact)) => mailbox.purge(&contact.id).unwrap(),
            _ => _ = mailbox.add_contact("Contacts", NewContact::new(&name).photo(name.as_str())),
        }
        format!("the calendar or the contacts change, by choice {choice}")
    }
}
