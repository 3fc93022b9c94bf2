//! Reading and changing single items.

use std::ops::Bound;

use serde::Deserialize;
use serde_json::Value;

use super::call::Call;
use super::paging::{self, Selection};
use super::render::{Place, View};
use super::reply::{Outcome, Reply};
use super::route::{Action, ItemAddress};
use super::{delta, directory, download, permissions, share, upload};
use crate::model::{Body, Conflict, DriveState, Key, ROOT, Times, World};
use crate::{Error, Refusal};

/// The properties of an item that a client may send.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemBody {
    pub name: Option<String>,
    #[serde(rename = "@microsoft.graph.conflictBehavior")]
    pub conflict: Option<Conflict>,
    pub file_system_info: Option<Times>,
    pub file_size: Option<u64>,
    folder: Option<Value>,
    parent_reference: Option<ParentReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ParentReference {
    id: Option<String>,
    drive_id: Option<String>,
}

/// Dispatches a request about one item to its handler.
pub fn handle(
    world: &mut World,
    tenant: usize,
    address: &ItemAddress,
    action: &Action,
    call: &Call,
) -> Outcome {
    let drive = directory::find_drive(world, tenant, &address.drive)?;
    let decoded = world.options.upload.decode_names_twice.then(|| address.decoded_again());
    let address = decoded.as_ref().unwrap_or(address);
    let key = find(&world.drives[drive], address);
    match action {
        Action::Get => Ok(show(world, drive, key?, 200, call)),
        Action::Children => children(world, drive, key?, call),
        Action::Delta => match key? {
            ROOT => delta::page(world, drive, call),
            _ => Err(Refusal::status(501).message("Delta works at the root of a drive only.")),
        },
        Action::Content => download::content(world, drive, key?, None, call),
        Action::ContentStream => download::content_stream(world, drive, key, call),
        Action::VersionContent(id) => download::content(world, drive, key?, Some(id), call),
        Action::Versions => versions(world, drive, key?, None, call),
        Action::Version(id) => versions(world, drive, key?, Some(id), call),
        Action::CreateFolder => create_folder(world, drive, key?, call),
        Action::Upload => upload::simple(world, drive, address, call),
        Action::CreateSession => upload::create_session(world, drive, address, call),
        Action::CheckOut => set_checked_out(world, drive, key?, true),
        Action::CheckIn => set_checked_out(world, drive, key?, false),
        Action::Update => update(world, drive, key?, call),
        Action::Delete => delete(world, drive, key?, call),
        Action::DeleteForGood => {
            let key = key?;
            let reply = delete(world, drive, key, call)?;
            world.drives[drive].purge(key);
            Ok(reply)
        }
        Action::Permissions => permissions::list(world, drive, key?, call),
        Action::Permission(id) => permissions::get(world, drive, key?, id),
        Action::UpdatePermission(id) => permissions::update(world, drive, key?, id, call),
        Action::DeletePermission(id) => permissions::delete(world, drive, key?, id),
        Action::Invite => share::invite(world, drive, key?, call),
        Action::CreateLink => share::create_link(world, drive, key?, call),
    }
}

/// Returns the item that the address's path starts from.
pub fn anchor(drive: &DriveState, address: &ItemAddress) -> Result<Key, Error> {
    address.id.as_ref().map_or(Ok(ROOT), |id| drive.by_id(id))
}

pub fn find(drive: &DriveState, address: &ItemAddress) -> Result<Key, Error> {
    drive.descend(anchor(drive, address)?, &address.path)
}

/// Replies with an item's JSON, limited by the request's `$select`.
pub fn show(world: &World, drive: usize, key: Key, status: u16, call: &Call) -> Reply {
    Reply::json(
        status,
        &View { world, drive, selection: &Selection::of(call), place: Place::Alone }.item(key),
    )
}

pub fn conflict_in_query(call: &Call) -> Result<Option<Conflict>, Refusal> {
    let parse = |mode| serde_json::from_value(Value::String(mode));
    let mode = call.query("@microsoft.graph.conflictBehavior").map(parse).transpose();
    mode.map_err(|_| Refusal::invalid("The conflict behavior must be fail, replace or rename."))
}

/// Refuses with 423 if someone else has the file checked out.
pub fn check_unlocked(drive: &DriveState, key: Key) -> Result<(), Refusal> {
    if drive.items[key].quirks().locked {
        Err(Refusal::status(423).message("The file is checked out."))
    } else {
        Ok(())
    }
}

/// Refuses with 423 unless the application may give a file new content or times.
pub fn check_changeable(world: &World, drive: usize, key: Key) -> Result<(), Refusal> {
    let state = &world.drives[drive];
    check_unlocked(state, key)?;
    let is_needed = state.requires_check_out && world.options.upload.changes_need_check_out;
    if is_needed && state.items[key].is_file() && !state.items[key].checked_out {
        return Err(
            Refusal::status(423).message("The file must be checked out before it is changed.")
        );
    }
    Ok(())
}

fn set_checked_out(world: &mut World, drive: usize, key: Key, checked_out: bool) -> Outcome {
    let now = world.now();
    let state = &mut world.drives[drive];
    state.items[key].current()?;
    check_unlocked(state, key)?;
    match (state.items[key].checked_out, checked_out) {
        (true, true) => return Err(Refusal::status(423).message("The file is checked out.")),
        (false, false) => return Err(Refusal::invalid("The file is not checked out.")),
        _ => state.items[key].checked_out = checked_out,
    }
    state.touch(key, now);
    Ok(Reply::empty(204))
}

/// Refuses with 412 if `If-Match` names neither the item's eTag nor its cTag.
pub fn check_if_match(drive: &DriveState, key: Key, call: &Call) -> Result<(), Refusal> {
    match call.header("if-match") {
        Some(tag) if tag != "*" && tag != drive.etag(key) && tag != drive.ctag(key) => {
            Err(Refusal::status(412).message("The item has changed."))
        }
        _ => Ok(()),
    }
}

fn children(world: &World, drive: usize, key: Key, call: &Call) -> Outcome {
    let items = &world.drives[drive].items;
    let view = View { world, drive, selection: &Selection::of(call), place: Place::Children };
    let start = paging::resume_after::<String>(call)?.map_or(Bound::Unbounded, Bound::Excluded);
    let shortcuts = world.options.delta.shortcuts || delta::wants_shortcuts(call);
    let children = items[key].children()?.range((start, Bound::Unbounded));
    let shown = children
        .filter(|&(_, &child)| shortcuts || !matches!(items[child].body, Body::Shortcut { .. }));
    paging::page(world, call, shown, |(name, &child)| (name, view.item(child)))
}

fn versions(world: &World, drive: usize, key: Key, only: Option<&str>, call: &Call) -> Outcome {
    let item = &world.drives[drive].items[key];
    item.current()?;
    let view = View { world, drive, selection: &Selection::of(call), place: Place::Alone };
    if let Some(id) = only {
        return Ok(Reply::json(200, &view.version(key, download::find_version(item, id)?)));
    }
    let below = paging::resume_after(call)?.unwrap_or(u32::MAX);
    let versions = item.versions().iter().rev().skip_while(|version| version.number >= below);
    paging::page(world, call, versions, |version| (version.number, view.version(key, version)))
}

/// Times sent with a new folder are ignored.
fn create_folder(world: &mut World, drive: usize, parent: Key, call: &Call) -> Outcome {
    let body: ItemBody = call.json()?;
    let (Some(mut name), Some(_)) = (body.name, body.folder) else {
        return Err(Refusal::invalid("A new folder needs a name and a folder facet."));
    };
    let now = world.now();
    let state = &mut world.drives[drive];
    match (body.conflict.or(conflict_in_query(call)?), state.child(parent, &name)) {
        (Some(Conflict::Rename), _) => name = state.free_name(parent, &name, |_| false),
        (None | Some(Conflict::Replace), Some(existing))
            if world.options.upload.reuse_folders && !state.items[existing].is_file() =>
        {
            return Ok(show(world, drive, existing, 200, call));
        }
        _ => {}
    }
    let key = state.create(parent, &name, Body::folder(), now)?;
    Ok(show(world, drive, key, 201, call))
}

fn update(world: &mut World, drive: usize, key: Key, call: &Call) -> Outcome {
    let body = call.json::<ItemBody>()?;
    let now = world.now();
    if body.file_system_info.is_some() {
        check_changeable(world, drive, key)?;
    }
    let state = &world.drives[drive];
    check_unlocked(state, key)?;
    check_if_match(state, key, call)?;
    let item = &state.items[key];
    let parent = match body.parent_reference {
        None => item.parent,
        Some(ParentReference { drive_id: Some(other), .. }) if other != state.id => {
            return Err(Refusal::invalid("An item cannot be moved to another drive."));
        }
        Some(ParentReference { id: Some(id), .. }) => state.by_id(&id)?,
        Some(_) => return Err(Refusal::invalid("The new parent must be given by id.")),
    };
    let mut name = body.name.unwrap_or_else(|| item.name.clone());
    if parent != item.parent || name != item.name {
        let clashes = state.child(parent, &name).is_some_and(|holder| holder != key);
        if clashes && body.conflict.or(conflict_in_query(call)?) == Some(Conflict::Rename) {
            name = state.free_name(parent, &name, |_| false);
        }
        if world.options.upload.held_names_refuse_renames
            && world.name_is_held(drive, parent, &name)
        {
            return Err(Refusal::status(409).message("An upload to this name is in progress."));
        }
        world.drives[drive].relocate(key, parent, &name, now)?;
    }
    if let Some(times) = body.file_system_info {
        world.drives[drive].set_times(key, times, now)?;
    }
    Ok(show(world, drive, key, 200, call))
}

fn delete(world: &mut World, drive: usize, key: Key, call: &Call) -> Outcome {
    let now = world.now();
    let state = &mut world.drives[drive];
    check_unlocked(state, key)?;
    check_if_match(state, key, call)?;
    state.delete(key, world.options.delta.child_tombstones, now)?;
    Ok(Reply::empty(204))
}
