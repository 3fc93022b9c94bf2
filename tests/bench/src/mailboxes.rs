//! The mailboxes that the cases back up.

use svc_graph_sim::{Mailbox, NewMessage};

const FOLDERS: u64 = 12;

/// Delivers messages of 2 to 64 KiB to a dozen folders. The first has the subject "Needle".
pub fn fill(mailbox: &Mailbox, messages: u64) {
    for number in 0..messages {
        let mut message = NewMessage::generated(2048 << (number % 6), number);
        if number == 0 {
            message = message.field("subject", "Needle");
        }
        mailbox.deliver(&format!("Inbox/Folder {}", number % FOLDERS), message);
    }
}

/// Returns the subject of each message and the sizes of its attachments, sorted.
pub fn summary(mailbox: &Mailbox) -> Vec<(String, Vec<usize>)> {
    let describe = |message: svc_graph_sim::Message| {
        (message.subject, message.attachments.iter().map(|file| file.bytes().len()).collect())
    };
    let mut messages: Vec<_> = mailbox.messages().into_iter().map(describe).collect();
    messages.sort();
    messages
}
