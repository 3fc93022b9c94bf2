//! What browsing a mailbox's snapshots adds to browsing a drive's. It reads records, and never a
//! message.

mod filter;
mod list;

pub use self::filter::{MailFilter, date_of, senders_of, tree_of};
pub(super) use self::list::list_folder;

use self::filter::{attachments_of, recipients_of};
use crate::format::{MailDetails, Record};
use crate::model::{MailKind, MailSummary};

/// Returns what is shown of the item at `path`, if it is a message, an event or a contact.
pub(super) fn summary(record: &Record, path: &str) -> Option<MailSummary> {
    let kind = match record.mail.as_ref()? {
        MailDetails::Folder(_) => return None,
        MailDetails::Message(_) => MailKind::Message,
        MailDetails::Event(_) => MailKind::Event,
        MailDetails::Contact(_) => MailKind::Contact,
    };
    let message = record.message();
    Some(MailSummary {
        kind,
        subject: record.name.clone(),
        folder: folder_of(path).to_owned(),
        date: date_of(record),
        from: senders_of(record).into_iter().next().cloned(),
        to: recipients_of(record).into_iter().cloned().collect(),
        attachments: attachments_of(record).to_vec(),
        is_read: message.map(|message| message.state.is_read),
        internet_message_id: message.and_then(|it| it.envelope.internet_message_id.clone()),
    })
}

/// Returns a path without its last name.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}
