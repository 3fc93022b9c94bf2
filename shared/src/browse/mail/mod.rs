//! Listing, searching and comparing a mailbox's snapshots. It reads records, and never a message.

mod filter;

pub use self::filter::MailFilter;
