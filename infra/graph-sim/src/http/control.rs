//! The control API, for a test in another process. It needs no token and is not counted as traffic.

use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::reply::{Outcome, Reply};
use crate::model::mailbox::{Class, MAIL_ROOT};
use crate::model::{ROOT, Times, World};
use crate::{Content, NewMessage, Refusal};

pub const PREFIX: &str = "/_sim/";
const MAX_FILE_BYTES: u64 = 1 << 40;
const MAX_MESSAGE_BYTES: u64 = 1 << 30;
const MAX_MESSAGES: u64 = 100_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewUser {
    user: String,
    tenant_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewFile {
    user: Option<String>,
    drive_id: Option<String>,
    tenant_id: Option<String>,
    path: String,
    size: u64,
    #[serde(default)]
    seed: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewMessages {
    user: String,
    tenant_id: Option<String>,
    folder: Option<String>,
    subject: Option<String>,
    count: Option<u64>,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    seed: u64,
}

/// Adds a user, a file or messages, lists messages, or reads or resets the counters.
pub fn handle(world: &mut World, call: &Call) -> Outcome {
    match (call.head.method.as_str(), call.head.uri.path().trim_start_matches(PREFIX)) {
        ("POST", "users") => add_user(world, call.json()?),
        ("POST", "files") => put_file(world, call.json()?),
        ("POST", "messages") => deliver(world, call.json()?),
        ("GET", "messages") => list_messages(world, call),
        ("GET", "counters") => Ok(Reply::json(200, &json!(world.counters))),
        ("DELETE", "counters") => {
            world.reset_traffic();
            Ok(Reply::empty(204))
        }
        _ => Err(Refusal::not_found("control request")),
    }
}

/// The first tenant, unless one is named.
fn tenant(world: &World, id: Option<String>) -> Result<usize, Refusal> {
    let tenant =
        world.tenants.iter().position(|tenant| id.as_ref().is_none_or(|id| *id == tenant.id));
    tenant.ok_or_else(|| Refusal::not_found("tenant"))
}

fn add_user(world: &mut World, NewUser { user, tenant_id }: NewUser) -> Outcome {
    let tenant = tenant(world, tenant_id)?;
    let (status, user) = match world.find_user(tenant, &user) {
        Some(existing) => (200, existing),
        None => (201, world.add_user(tenant, &user)),
    };
    let drive = &world.drives[primary_drive(world, user)];
    Ok(Reply::json(status, &json!({ "id": world.users[user].id, "drive_id": drive.id })))
}

fn primary_drive(world: &World, user: usize) -> usize {
    world.sites[world.users[user].site].drives[0]
}

fn put_file(world: &mut World, file: NewFile) -> Outcome {
    let drive = match (file.user, file.drive_id) {
        (Some(user), None) => world
            .find_user(tenant(world, file.tenant_id)?, &user)
            .map(|user| primary_drive(world, user)),
        (None, Some(id)) => world.drives_by_id.get(&id).copied(),
        _ => return Err(Refusal::invalid("Give either user or drive_id.")),
    };
    if file.size > MAX_FILE_BYTES {
        return Err(Refusal::invalid("The size may be 1 TiB at most."));
    }
    let now = world.now();
    let drive = &mut world.drives[drive.ok_or_else(|| Refusal::not_found("user or drive"))?];
    let mut folders: Vec<_> = file.path.trim_start_matches('/').split('/').collect();
    let name = folders.pop().unwrap_or_default();
    let parent = drive.ensure_folders(ROOT, &folders, now)?;
    let content = Content::generated(file.size, file.seed);
    let hash = content.quick_xor_hash()?;
    let key = drive.write(parent, name, content, Times::default(), now)?;
    Ok(Reply::json(
        201,
        &json!({ "id": drive.item_id(key), "drive_id": drive.id, "quick_xor_hash": hash }),
    ))
}

fn deliver(world: &mut World, new: NewMessages) -> Outcome {
    let user = world.find_user(tenant(world, new.tenant_id)?, &new.user);
    let count = new.count.unwrap_or(1);
    if new.size > MAX_MESSAGE_BYTES || count > MAX_MESSAGES {
        return Err(Refusal::invalid("The size may be 1 GiB at most, and the count 100,000."));
    }
    let mailbox = world.ensure_mailbox(user.ok_or_else(|| Refusal::not_found("user"))?);
    let folder = mailbox.ensure_folder(Class::Mail, new.folder.as_deref().unwrap_or("inbox"));
    let mut ids = Vec::new();
    for number in 0..count {
        let mut message = NewMessage::generated(new.size, new.seed.wrapping_add(number));
        if let Some(subject) = &new.subject {
            message = message.field("subject", subject.as_str());
        }
        let key = mailbox.deliver(folder, message);
        ids.push(mailbox.item_id(key.into(), None));
    }
    Ok(Reply::json(201, &json!({ "ids": ids })))
}

fn list_messages(world: &mut World, call: &Call) -> Outcome {
    let tenant = tenant(world, call.query("tenant_id"))?;
    let user = call.query("user").and_then(|user| world.find_user(tenant, &user));
    let mailbox = user.and_then(|user| world.mailbox(user));
    let mailbox = mailbox.ok_or_else(|| Refusal::not_found("mailbox"))?;
    let messages = mailbox.keys_below(MAIL_ROOT).into_iter().map(|key| {
        let message = mailbox.view_message(key);
        let sizes = message.attachments.iter().map(|file| file.content.size());
        json!({
            "id": message.id,
            "folder": message.folder,
            "subject": message.subject,
            "received": message.received,
            "is_read": message.is_read,
            "is_draft": message.is_draft,
            "attachment_sizes": Vec::from_iter(sizes),
        })
    });
    let body = json!({ "messages": Vec::from_iter(messages), "sent_mail": mailbox.sent.len() });
    Ok(Reply::json(200, &body))
}
