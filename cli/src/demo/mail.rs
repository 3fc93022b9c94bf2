//! The demo's mailbox: back it up, lose every message, and restore them.

use serde::Serialize;
use svc_graph_sim::Mailbox;
use svc_graph_sim::sample::ADA;
use svc_shared::{BackupOptions, BackupResult, RestoreOptions, RestoreResult, Result, Svc};

use crate::outcome::cannot;

/// What became of Ada's mail.
#[derive(Serialize)]
pub struct MailRecovery {
    backup: BackupResult,
    restore: RestoreResult,
    messages_lost: usize,
    /// How many are back as they were, by the simulator's own view of the mailbox.
    messages_back: usize,
    mail_sent: usize,
}

impl MailRecovery {
    /// Runs those three steps.
    pub async fn run(svc: &Svc, mailbox: &Mailbox) -> Result<Self> {
        let backup = svc.mail().backup(ADA, BackupOptions::default()).await?;
        let before = describe_messages(mailbox);
        for message in mailbox.messages() {
            mailbox.purge(&message.id).map_err(cannot("empty the simulated mailbox"))?;
        }
        let mut options = RestoreOptions::new("latest");
        options.in_place = true;
        let restore = svc.mail().restore(ADA, options).await?;
        let after = describe_messages(mailbox);
        Ok(Self {
            backup,
            restore,
            messages_lost: before.len(),
            messages_back: after.iter().filter(|message| before.contains(message)).count(),
            mail_sent: mailbox.sent_mail().len(),
        })
    }

    /// Returns whether every message is back once, and nothing was sent.
    pub fn is_exact(&self) -> bool {
        self.backup.healthy
            && self.restore.is_complete()
            && (self.messages_back, self.mail_sent) == (self.messages_lost, 0)
    }

    /// Returns the outcome in one line.
    pub fn summary(&self) -> String {
        let Self { messages_lost: lost, messages_back: back, mail_sent: sent, .. } = self;
        format!("{back} of {lost} messages are back with their dates and attachments; {sent} sent.")
    }
}

fn describe_messages(mailbox: &Mailbox) -> Vec<impl PartialEq + use<>> {
    let describe = |message: svc_graph_sim::Message| {
        let files: Vec<_> = message.attachments.iter().map(|file| file.bytes()).collect();
        let state = (message.is_read, message.is_draft, message.is_flagged);
        (message.folder, message.subject, message.from, message.received, state, files)
    };
    mailbox.messages().into_iter().map(describe).collect()
}
