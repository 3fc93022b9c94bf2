//! Making a site's lists, of which a document library is one kind.

use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::directory::{drive_json, find_site, open_drive, single};
use super::reply::{Outcome, Reply};
use super::route::Owner;
use crate::Refusal;
use crate::model::{World, names};

const MAX_TITLE_CHARS: usize = 255;
const LIBRARY: &str = "documentLibrary";
const PLAIN_LIST: &str = "genericList";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListBody {
    pub display_name: Option<String>,
    name: Option<String>,
    list: Option<ListFacet>,
}

#[derive(Deserialize)]
struct ListFacet {
    template: Option<String>,
}

/// Makes a list that inherits its site's permissions. The reply says nothing of a library's drive.
pub fn create(world: &mut World, tenant: usize, site: &Owner, call: &Call) -> Outcome {
    let site = find_site(world, tenant, site)?;
    let body: ListBody = call.json()?;
    if body.name.is_some() {
        return Err(Refusal::invalid("The server assigns a list's name. Give a displayName."));
    }
    let is_usable = |it: &String| !it.trim().is_empty() && it.chars().count() <= MAX_TITLE_CHARS;
    let title = body.display_name.filter(is_usable);
    let title = title.ok_or_else(|| Refusal::invalid("The displayName is missing or too long."))?;
    let template = body.list.and_then(|list| list.template).unwrap_or_else(|| PLAIN_LIST.into());
    if ![LIBRARY, PLAIN_LIST].contains(&template.as_str()) {
        return Err(Refusal::invalid("There is no such template."));
    }
    if has_title(world, site, &title) {
        return Err(Refusal::status(409).message("The site has a list with this title."));
    }
    let name = url_name(world, site, &title);
    let id = if template == LIBRARY {
        let drive = world.add_drive(site, &title, &name);
        world.drives[drive].list_id()
    } else {
        world.sites[site].plain_lists.push(title.clone());
        world.new_uuid()
    };
    let list =
        json!({ "id": id, "name": name, "displayName": title, "list": { "template": template } });
    Ok(Reply::json(201, &list))
}

/// Returns the drive of a list that is a library.
pub fn drive(world: &World, tenant: usize, site: &Owner, list: &str, call: &Call) -> Outcome {
    let site = find_site(world, tenant, site)?;
    let drive = world.libraries(site).find(|&drive| world.drives[drive].list_id() == list);
    single(call, drive_json(world, open_drive(world, drive)?))
}

fn has_title(world: &World, site: usize, title: &str) -> bool {
    let libraries = world.libraries(site).map(|drive| &world.drives[drive].name);
    let mut titles = world.sites[site].plain_lists.iter().chain(libraries);
    titles.any(|taken| names::fold(taken) == names::fold(title))
}

/// Derives the last part of a list's URL from its title. One that is taken gets a number.
fn url_name(world: &World, site: usize, title: &str) -> String {
    let mut name: String = title.chars().filter(|&c| c.is_alphanumeric() || c == ' ').collect();
    name = if name.trim().is_empty() { "List".into() } else { name.trim().into() };
    let is_taken = |name: &str| {
        let path = names::fold(&format!("{}/{name}", world.sites[site].path));
        world.libraries(site).any(|drive| names::fold(&world.drives[drive].url_path) == path)
    };
    let (mut free, mut number) = (name.clone(), 0);
    while is_taken(&free) {
        number += 1;
        free = format!("{name}{number}");
    }
    free
}
