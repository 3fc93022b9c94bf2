//! Restoring mail, calendars and contacts into a mailbox.

mod calendars;
mod choices;
mod faults;
mod messages;

use svc_graph_sim::{Kind, Mailbox, Message};
use svc_shared::{BackupOptions, RestoreOptions, RestoreResult};
use svc_tests::world::{ADA, World};

async fn world() -> (World, Mailbox) {
    let world = World::new().await;
    let mailbox = world.ada.mailbox();
    (world, mailbox)
}

async fn back_up(world: &World) {
    let mut options = BackupOptions::default();
    options.include_recoverable_items = true;
    let result = world.svc.mail().backup(ADA, options).await.unwrap();
    assert!(result.healthy, "{result:#?}");
}

fn latest() -> RestoreOptions {
    RestoreOptions::new("latest")
}

fn into(destination: &str) -> RestoreOptions {
    let mut options = latest();
    options.destination = Some(destination.to_owned());
    options
}

fn in_place() -> RestoreOptions {
    let mut options = latest();
    options.in_place = true;
    options
}

/// Runs a restore of Ada's mail, and asserts that it has sent nothing.
async fn try_restore(world: &World, options: RestoreOptions) -> RestoreResult {
    let result = world.svc.mail().restore(ADA, options).await.unwrap();
    assert_eq!(world.ada.mailbox().sent_mail(), []);
    result
}

/// As [`try_restore`], and asserts that everything is back.
async fn restore(world: &World, options: RestoreOptions) -> RestoreResult {
    let result = try_restore(world, options).await;
    assert!(result.is_complete(), "{result:#?}");
    result
}

fn counts(result: &RestoreResult) -> (u64, u64) {
    (result.files_restored, result.files_unchanged)
}

/// Returns `folder/subject` of each message in and below a folder, sorted.
fn paths_in(mailbox: &Mailbox, folder: &str) -> Vec<String> {
    let path = |it: &Message| {
        format!("{}/{}", it.folder.strip_prefix(folder).unwrap(), it.subject)
            .trim_start_matches('/')
            .to_owned()
    };
    let mut paths: Vec<String> = mailbox.messages_in(folder).unwrap().iter().map(path).collect();
    paths.sort();
    paths
}

/// Returns the one message of that subject in or below a folder.
fn only(mailbox: &Mailbox, folder: &str, subject: &str) -> Message {
    let mut found = mailbox.messages_in(folder).unwrap();
    found.retain(|message| message.subject == subject);
    assert_eq!(found.len(), 1, "copies of {subject} in {folder}");
    found.remove(0)
}

/// Returns the name and the bytes of each attachment, sorted.
fn files_of(attachments: &[svc_graph_sim::Attachment]) -> Vec<(String, Vec<u8>)> {
    let mut files: Vec<_> = attachments.iter().map(|it| (it.name.clone(), it.bytes())).collect();
    files.sort();
    files
}

fn requests(world: &World, kind: Kind) -> u64 {
    world.graph.counters().of(kind).requests
}
