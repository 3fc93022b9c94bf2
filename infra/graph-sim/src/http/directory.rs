//! Finding users, sites and drives.

use serde_json::{Value, json};

use super::call::Call;
use super::paging::{self, Selection};
use super::render;
use super::reply::{Outcome, Reply};
use super::route::{DriveAddress, Owner, unquote};
use crate::model::{ROOT, SiteState, UserState, World, names};
use crate::refusal::BodyStyle;
use crate::{NoDrive, Refusal};

const DEFAULT_CAPACITY: u64 = 1 << 40;

pub fn user(world: &World, tenant: usize, key: &str, call: &Call) -> Outcome {
    single(call, user_json(find_user(world, tenant, key)?))
}

pub fn users(world: &World, tenant: usize, call: &Call) -> Outcome {
    let filter = call.query("filter").map(|filter| parse_filter(&filter)).transpose()?;
    let passes = |user: &Value| {
        let equals = |(property, wanted): &(String, String)| {
            user[property].as_str().is_some_and(|value| value.eq_ignore_ascii_case(wanted))
        };
        filter.as_ref().is_none_or(|alternatives| alternatives.iter().any(equals))
    };
    let users = world
        .users
        .iter()
        .filter(|user| user.tenant == tenant && !user.removed)
        .map(user_json)
        .filter(passes);
    paging::list(world, call, users, |user| user)
}

/// Reads `property eq 'value'`, or several joined by `or`.
fn parse_filter(filter: &str) -> Result<Vec<(String, String)>, Refusal> {
    let clause = |clause: &str| {
        let (property, literal) = clause.trim().split_once(" eq ")?;
        let known = matches!(property, "id" | "mail" | "userPrincipalName" | "displayName");
        Some((property.to_owned(), unquote(literal).filter(|_| known)?))
    };
    let clauses: Option<_> = filter.split(" or ").map(clause).collect();
    clauses.ok_or_else(|| {
        Refusal::new(400, "BadRequest").message("The filter is malformed or not supported.")
    })
}

pub fn site(world: &World, tenant: usize, site: &Owner, call: &Call) -> Outcome {
    single(call, site_json(&world.sites[find_site(world, tenant, site)?]))
}

pub fn subsites(world: &World, tenant: usize, site: &Owner, call: &Call) -> Outcome {
    let parent = Some(find_site(world, tenant, site)?);
    paging::list(
        world,
        call,
        world.sites.iter().filter(|site| site.parent == parent && !site.removed),
        site_json,
    )
}

pub fn all_sites(world: &World, tenant: usize, call: &Call) -> Outcome {
    if call.query("search").is_some() {
        return Err(Refusal::status(501).message("Site search is not simulated."));
    }
    let listed = |site: &&SiteState| {
        site.tenant == tenant
            && site.no_drive.is_none()
            && !site.removed
            && (site.parent.is_none() || world.options.subsites_in_all_sites)
    };
    paging::list(world, call, world.sites.iter().filter(listed), |site| {
        let mut json = site_json(site);
        json["isPersonalSite"] = site.owner.is_some().into();
        json
    })
}

pub fn drive(world: &World, tenant: usize, address: &DriveAddress, call: &Call) -> Outcome {
    single(call, drive_json(world, find_drive(world, tenant, address)?))
}

/// The default drive comes last, and `$filter` has no effect: neither is promised otherwise.
pub fn drives(world: &World, tenant: usize, owner: &Owner, call: &Call) -> Outcome {
    let site = &world.sites[find_site(world, tenant, owner)?];
    let with_system = Selection::of(call).names("system");
    let hides_primary = site.owner.is_some() && !world.options.primary_drive_listed;
    let listed = |&drive: &usize| {
        !world.drives[drive].removed && (with_system || !world.drives[drive].system)
    };
    let drives = site.drives.iter().copied().skip(hides_primary.into()).rev().filter(listed);
    paging::list(world, call, drives, |drive| drive_json(world, drive))
}

/// Replies with one resource, as far as `$select` asks for it.
pub fn single(call: &Call, value: Value) -> Outcome {
    Ok(Reply::json(200, &Selection::of(call).apply(value)))
}

fn find_user<'a>(world: &'a World, tenant: usize, key: &str) -> Result<&'a UserState, Refusal> {
    let missing = || {
        Refusal::new(404, "Request_ResourceNotFound").message(format!("There is no user {key:?}."))
    };
    world.find_user(tenant, key).map(|user| &world.users[user]).ok_or_else(missing)
}

/// Returns the tenant's site at an address, or the refusal that Graph would give.
pub fn find_site(world: &World, tenant: usize, owner: &Owner) -> Result<usize, Refusal> {
    let site = match owner {
        Owner::User(key) => find_user(world, tenant, key)?.site,
        Owner::Site { id_or_host, path: None } if id_or_host == "root" => {
            world.tenants[tenant].root_site
        }
        Owner::Site { id_or_host, path } => {
            let path = names::fold(
                &path.iter().flatten().flat_map(|name| ["/", name]).collect::<String>(),
            );
            let is_meant = |site: &SiteState| {
                site.id.eq_ignore_ascii_case(id_or_host) && path.is_empty()
                    || site.host.eq_ignore_ascii_case(id_or_host) && names::fold(&site.path) == path
            };
            let site = world
                .sites
                .iter()
                .position(|site| site.tenant == tenant && !site.removed && is_meant(site));
            site.ok_or_else(|| Refusal::not_found("site"))?
        }
    };
    match world.sites[site].no_drive {
        Some(form) => Err(no_drive(form)),
        None => check_unblocked(&world.sites[site]).map(|()| site),
    }
}

fn no_drive(form: NoDrive) -> Refusal {
    match form {
        NoDrive::MysiteNotFound => {
            Refusal::new(404, "ResourceNotFound").message("User's mysite not found.")
        }
        NoDrive::BareNotFound => {
            Refusal { style: BodyStyle::Text, ..Refusal::status(404).message("404 FILE NOT FOUND") }
        }
        NoDrive::BadRequest => {
            Refusal::new(400, "BadRequest").message("Unable to retrieve user's mysite URL.")
        }
        NoDrive::Unlicensed => {
            Refusal::new(400, "BadRequest").message("Tenant does not have a SPO license.")
        }
        NoDrive::SharedMailbox => Refusal::new(403, "UnknownError").message(""),
    }
}

fn check_unblocked(site: &SiteState) -> Result<(), Refusal> {
    if site.blocked { Err(Refusal::status(423).message("The site is blocked.")) } else { Ok(()) }
}

/// Returns the tenant's drive at an address, or the refusal that Graph would give.
pub fn find_drive(world: &World, tenant: usize, address: &DriveAddress) -> Result<usize, Refusal> {
    let site = address.owner.as_ref().map(|owner| find_site(world, tenant, owner)).transpose()?;
    let id = match &address.id {
        Some(id) => Some(id),
        None => site
            .and_then(|site| world.sites[site].drives.first())
            .map(|&drive| &world.drives[drive].id),
    };
    let drive = id.and_then(|id| world.drives_by_id.get(id)).filter(|&&drive| {
        world.tenant_of_drive(drive) == tenant
            && site.is_none_or(|site| world.drives[drive].site == site)
    });
    open_drive(world, drive.copied())
}

/// Returns the drive. Refuses with 404 if it or its site is gone, and with 423 if the site is
/// blocked.
pub fn open_drive(world: &World, drive: Option<usize>) -> Result<usize, Refusal> {
    let site = |drive: usize| &world.sites[world.drives[drive].site];
    let drive = drive.filter(|&drive| {
        !world.drives[drive].removed && !site(drive).removed && site(drive).no_drive.is_none()
    });
    let drive = drive.ok_or_else(|| Refusal::not_found("drive"))?;
    check_unblocked(site(drive)).map(|()| drive)
}

fn user_json(user: &UserState) -> Value {
    json!({
        "id": user.id,
        "displayName": user.display_name,
        "mail": user.mail,
        "userPrincipalName": user.principal_name,
        "userType": user.has_user_type.then_some(if user.is_guest { "Guest" } else { "Member" }),
    })
}

fn site_json(site: &SiteState) -> Value {
    let web_url = render::web_url(site, &site.path);
    let mut json =
        json!({ "id": site.id, "name": site.name, "displayName": site.name, "webUrl": web_url });
    if site.parent.is_none() {
        json["root"] = json!({});
        json["siteCollection"] = json!({ "hostname": site.host });
    }
    json
}

/// Returns a drive as Graph shows it.
pub fn drive_json(world: &World, drive: usize) -> Value {
    let drive = &world.drives[drive];
    let site = &world.sites[drive.site];
    let root = &drive.items[ROOT];
    let total = drive.capacity.unwrap_or(DEFAULT_CAPACITY);
    let mut json = json!({
        "id": drive.id,
        "name": drive.name,
        "driveType": drive.drive_type,
        "webUrl": render::web_url(site, &drive.url_path),
        "createdDateTime": root.created,
        "lastModifiedDateTime": root.created,
        "quota": {
            "total": total,
            "used": root.size,
            "remaining": total.saturating_sub(root.size),
            "deleted": 0,
        },
    });
    if let Some(user) = site.owner.map(|user| &world.users[user]) {
        json["owner"] = json!({
            "user": { "id": user.id, "email": user.mail, "displayName": user.display_name },
        });
    }
    if drive.system {
        json["system"] = json!({});
    }
    json
}
