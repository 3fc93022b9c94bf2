//! Mailboxes that the application may not read and has never backed up, and what to say of them.

use serde::{Deserialize, Serialize};

use crate::model::{Selection, Workload};

const MAX_NAMED: usize = 10;
const GRANT: &str = "add Mail.Read, Calendars.Read and Contacts.Read to the app registration's \
    application permissions, and grant admin consent";

/// Exchange refuses a missing grant and a mailbox outside an access policy alike. Only whether any
/// other mailbox can be read tells them apart.
#[derive(Default, Serialize, Deserialize)]
pub struct ForbiddenMailboxes {
    pub count: u64,
    /// The first few.
    names: Vec<String>,
}

/// What a tenant is told of its forbidden mailboxes, once.
pub enum MailGap {
    /// The tenant has not granted access to mail at all, which is its choice.
    Warning(String),
    /// Other mail is backed up, or mail was asked for by name.
    Error(String),
}

impl ForbiddenMailboxes {
    /// Counts the mailbox that has this address.
    pub fn add(&mut self, name: &str) {
        self.count += 1;
        if self.names.len() < MAX_NAMED {
            self.names.push(name.to_owned());
        }
    }

    /// Returns what to say, if anything. `has_others` is whether some selected mailbox can be read
    /// or has been backed up.
    pub fn gap(&self, selection: &Selection, has_others: bool) -> Option<MailGap> {
        let Self { count, names } = self;
        if *count == 0 {
            return None;
        }
        if has_others {
            let more = match count.saturating_sub(names.len() as u64) {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            return Some(MailGap::Error(format!(
                "The application may not read the mail of {count} user(s), so it is not backed \
                 up: {}{more}. Either an access policy in Exchange leaves them out, or Mail.Read \
                 is not granted. If that is meant, give --exclude mail:ADDRESS.",
                names.join(", ")
            )));
        }
        let why = format!(
            "Mail is not covered: the application may not read any selected mailbox. To back it \
             up, {GRANT}; if that is done, check its access policy in Exchange."
        );
        Some(if selection.names(Workload::Mail) {
            MailGap::Error(why)
        } else {
            MailGap::Warning(format!("{why} To leave mail out, give --workloads drive,site."))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_short_and_counted() {
        let mut forbidden = ForbiddenMailboxes::default();
        assert!(forbidden.gap(&Selection::default(), true).is_none());
        (0..13).for_each(|number| forbidden.add(&format!("u{number}@example.com")));
        let Some(MailGap::Error(text)) = forbidden.gap(&Selection::default(), true) else {
            panic!("it is no error");
        };
        assert!(
            text.contains("13 user(s)") && text.contains("u9@example.com and 3 more."),
            "{text}"
        );
    }
}
