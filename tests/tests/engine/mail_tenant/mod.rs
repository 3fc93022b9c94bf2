//! Mail in everything that is about a whole tenant, or that all workloads share.

mod backup_all;
mod health;
mod incidents;
mod upkeep;

use serde_json::{Value, from_value, json};
use svc_graph_sim::{Mailbox, NewMessage, User};
use svc_shared::{BackupAllResult, BackupResult, Files, HealthReport, Svc, Workload};
use svc_tests::world::{ADA, World, within_a_day};

const BOB: &str = "bob@example.com";
const MAIL_ROLES: [&str; 3] = ["Mail.ReadWrite", "Calendars.ReadWrite", "Contacts.ReadWrite"];

/// Leaves the application these permissions for mail, and no others.
fn grant(world: &World, roles: &[&str]) {
    let others = ["User.Read.All", "Files.ReadWrite.All", "Sites.ReadWrite.All"];
    world.tenant.set_roles(&[&others, roles].concat());
}

/// Delivers messages to the user's inbox, and returns their ids.
fn deliver(user: &User, count: usize) -> Vec<String> {
    let mailbox = user.mailbox();
    (0..count).map(|n| mailbox.deliver("Inbox", NewMessage::new(&format!("Offer {n}")))).collect()
}

/// Adds a user who has one message.
fn add_mailbox(world: &World, address: &str) -> Mailbox {
    let user = world.tenant.add_user(address);
    deliver(&user, 1);
    user.mailbox()
}

fn mail(svc: &Svc) -> Files<'_> {
    svc.files(Workload::Mail)
}

/// Backs up Ada's mailbox.
async fn back_up(world: &World) -> BackupResult {
    world.svc.mail().backup(ADA, Default::default()).await.unwrap()
}

/// Backs up every user, with these options besides.
async fn back_up_users(svc: &Svc, mut options: Value) -> BackupAllResult {
    options.as_object_mut().unwrap().entry("include").or_insert(json!(["*@*"]));
    svc.backup_all(from_value(options).unwrap()).await.unwrap()
}

/// Reports on every user.
async fn report(svc: &Svc) -> HealthReport {
    let mut options = within_a_day(Default::default());
    options.patterns.include = vec!["*@*".parse().unwrap()];
    svc.report(options).await.unwrap()
}

/// Verifies a snapshot of Ada's mailbox, and returns how many items it has.
async fn verified_items(svc: &Svc, snapshot: &str) -> u64 {
    let verified = mail(svc).verify(ADA, snapshot).await.unwrap();
    assert!(verified.is_intact(), "{verified:#?}");
    verified.passed
}

#[track_caller]
fn assert_names_both_causes(message: &str) {
    assert!(message.contains("Mail.Read") && message.contains("access policy"), "{message}");
}
