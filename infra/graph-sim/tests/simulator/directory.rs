use serde_json::json;
use svc_graph_sim::NoDrive;

use crate::fixture::{Fixture, text};

#[tokio::test]
async fn users_are_found_by_id_principal_name_or_a_filter_on_mail() {
    let f = Fixture::with(|options| options.page_size = 2).await;
    f.tenant.add_user("$o'neil@example.com").set_mail("alias@example.com");
    f.tenant.add_user("guest#EXT#@example.com");
    assert_eq!(f.get("/users/ADA@example.com?$select=id").await.json, json!({ "id": f.user.id() }));
    assert_eq!(f.get(&format!("/users/{}", f.user.id())).await.json["mail"], "ada@example.com");
    assert_eq!(f.get("/users/guest%23EXT%23@example.com").await.status, 200);
    assert_eq!(f.get("/users('$o''neil@example.com')/drive").await.status, 200);
    assert_eq!(f.get("/users/$o'neil@example.com").await.status, 400);
    assert_eq!(f.get("/users/alias@example.com").await.status, 404);
    let found = f.pages("/users?$filter=mail eq 'alias@example.com'").await;
    assert_eq!(found.each("userPrincipalName"), ["$o'neil@example.com"]);
    assert_eq!(f.get("/users?$filter=mail eq 'o'neil'").await.status, 400);
    assert_eq!(f.pages("/users").await.pages.iter().map(Vec::len).collect::<Vec<_>>(), [2, 1]);
}

#[tokio::test]
async fn the_list_of_a_users_drives_does_not_tell_which_is_the_onedrive() {
    let f = Fixture::start().await;
    f.user.add_drive("PersonalCacheLibrary");
    assert_eq!(
        f.pages("/users/ada@example.com/drives").await.each("name"),
        ["PersonalCacheLibrary", "OneDrive"]
    );
    f.sim.configure(|options| options.primary_drive_listed = false);
    assert_eq!(
        f.pages("/users/ada@example.com/drives").await.each("name"),
        ["PersonalCacheLibrary"]
    );
    assert_eq!(f.get("/users/ada@example.com/drive").await.json["id"], f.drive.id());
}

#[tokio::test]
async fn no_drive_comes_in_several_forms() {
    let f = Fixture::start().await;
    for (form, status, words) in [
        (NoDrive::MysiteNotFound, 404, "mysite not found"),
        (NoDrive::BareNotFound, 404, "404 FILE NOT FOUND"),
        (NoDrive::BadRequest, 400, "mysite URL"),
        (NoDrive::Unlicensed, 400, "license"),
        (NoDrive::SharedMailbox, 403, "UnknownError"),
    ] {
        f.user.set_no_drive(Some(form));
        let reply = f.get("/users/ada@example.com/drive").await;
        assert_eq!(reply.status, status);
        assert!(String::from_utf8_lossy(&reply.body).contains(words));
    }
}

#[tokio::test]
async fn sites_resolve_by_path_and_list_their_subsites() {
    let f = Fixture::with(|options| options.page_size = 1).await;
    let site = f.tenant.add_site("team");
    site.add_subsite("lab").add_subsite("bench");
    assert_eq!(f.get("/sites/example.sharepoint.com:/sites/Team").await.json["id"], site.id());
    assert_eq!(
        f.get("/sites/example.sharepoint.com:/sites/team:/drive").await.json["id"],
        site.drive().id()
    );
    assert_eq!(
        f.get("/sites/example.sharepoint.com:/").await.json["id"],
        f.get("/sites/root").await.json["id"]
    );
    assert_eq!(
        f.get("/sites/example.sharepoint.com:/sites/none").await.refusal(),
        (404, "itemNotFound")
    );
    assert_eq!(f.pages(&format!("/sites/{}/sites", site.id())).await.each("name"), ["lab"]);
    assert_eq!(f.pages("/sites/root/sites").await.items().count(), 0);
    let all = f.pages("/sites/getAllSites").await;
    assert_eq!(all.each("name"), ["Communication site", "-", "ada", "team"]);
    assert_eq!(all.named("ada")["isPersonalSite"], true);
}

#[tokio::test]
async fn libraries_can_be_hidden_translated_removed_or_blocked() {
    let f = Fixture::with(|options| options.page_size = 1).await;
    let site = f.tenant.add_site("team");
    let drives = format!("/sites/{}/drives", site.id());
    site.drive().set_name("Dokumente");
    site.add_system_library("Site Assets");
    site.add_library("Old").set_removed(true);
    let listed = f.pages(&drives).await;
    assert_eq!(listed.each("name"), ["Dokumente"]);
    assert!(text(&listed.named("Dokumente")["webUrl"]).ends_with("/sites/team/Shared%20Documents"));
    assert_eq!(
        f.pages(&format!("{drives}?$select=name,system")).await.each("name"),
        ["Site Assets", "Dokumente"]
    );
    site.set_blocked(true);
    assert_eq!(f.get(&drives).await.refusal(), (423, "notAllowed"));
    assert_eq!(
        f.get(&format!("/drives/{}/root/delta", site.drive().id())).await.inner_code(),
        "resourceLocked"
    );
}

#[tokio::test]
async fn a_page_token_expires_and_a_new_listing_works() {
    let f = Fixture::with(|options| options.page_size = 1).await;
    f.tenant.add_user("bob@example.com");
    let first = f.get("/users").await.json;
    f.sim.expire_page_tokens();
    assert_eq!(
        f.get(text(&first["@odata.nextLink"])).await.refusal(),
        (400, "Directory_ExpiredPageToken")
    );
    assert_eq!(f.pages("/users").await.pages.len(), 2);
}

#[tokio::test]
async fn a_library_takes_the_right_to_manage_and_a_title_that_no_list_has() {
    let f = Fixture::start().await;
    let site = f.tenant.add_site("team");
    let lists = format!("/sites/{}/lists", site.id());
    let library =
        |title: &str| json!({"displayName": title, "list": {"template": "documentLibrary"}});
    assert_eq!(f.post(&lists, library("R&D")).await.refusal(), (403, "accessDenied"));

    f.tenant.set_roles(&["Sites.Read.All", "Sites.Manage.All"]);
    for (title, url_name) in [("R&D", "RD"), ("R/D", "RD1")] {
        let made = f.post(&lists, library(title)).await;
        assert_eq!((made.status, text(&made.json["name"])), (201, url_name));
        let drive = f.get(&format!("{lists}/{}/drive", text(&made.json["id"]))).await.json;
        let library = site.library(title).unwrap();
        assert_eq!((text(&drive["id"]), text(&drive["name"])), (&*library.id(), title));
        assert_eq!(library.readers("/").unwrap(), site.drive().readers("/").unwrap());
    }

    let plain = f.post(&lists, json!({"displayName": "Tasks"})).await;
    assert_eq!(f.get(&format!("{lists}/{}/drive", text(&plain.json["id"]))).await.status, 404);
    for title in ["r&d", "Documents", "TASKS"] {
        assert_eq!(f.post(&lists, library(title)).await.refusal(), (409, "nameAlreadyExists"));
    }
    for body in [
        library(" "),
        json!({"displayName": "New", "name": "New"}),
        json!({"displayName": "New", "list": {"template": "ours"}}),
    ] {
        assert_eq!(f.post(&lists, body).await.status, 400);
    }
    assert_eq!(site.libraries().len(), 3);
}
