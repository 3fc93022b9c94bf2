use serde_json::json;
use svc_graph_sim::NewMessage;

use super::start;
use crate::fixture::text;

#[tokio::test]
async fn a_listing_has_one_level_and_leaves_some_folders_out() {
    let (f, mailbox) = start().await;
    mailbox.create_folder("Inbox/a%2Fb/Deep");
    mailbox.create_hidden_folder("Inbox/Hidden");
    mailbox.create_unlisted_folder("Inbox/Migrated");
    mailbox.create_search_folder("Inbox/Search", "Inbox");
    for number in 0..4 {
        mailbox.create_folder(&format!("Top {number}"));
    }
    let top = f.list("mailFolders").await;
    assert_eq!(Vec::from_iter(top.pages.iter().map(Vec::len)), [10, 2]);
    let children = "mailFolders/inbox/childFolders";
    assert_eq!(f.list(children).await.each("displayName"), ["a/b", "Search"]);
    let all = f.list(&format!("{children}?includeHiddenFolders=true")).await;
    assert_eq!(all.each("@odata.type"), ["-", "-", "#microsoft.graph.mailSearchFolder"]);
    assert_eq!(f.read("mailFolders/inbox").await.json["childFolderCount"], 4);
    assert_eq!(f.read("mailFolders/inbox?$select=wellKnownName").await.status, 400);
    assert_eq!(f.read("mailFolders/clutter").await.refusal(), (404, "ErrorItemNotFound"));
}

#[tokio::test]
async fn a_folder_keeps_its_id_until_it_is_purged() {
    let (f, mailbox) = start().await;
    let created = f.create("mailFolders/inbox/childFolders", json!({ "displayName": "Old" })).await;
    let clash = f.create("mailFolders/inbox/childFolders", json!({ "displayName": "OLD" })).await;
    assert_eq!(clash.refusal(), (409, "ErrorFolderExists"));
    let id = text(&created.json["id"]);
    mailbox.rename_folder("Inbox/Old", "New").unwrap();
    mailbox.delete_folder("Inbox/New").unwrap();
    assert_eq!(mailbox.folder(id).unwrap().path, "Deleted Items/New");
    assert!(mailbox.move_folder("Deleted Items", id).is_err());
    let path = format!("mailFolders/{id}");
    assert_eq!(f.read(&path).await.json["displayName"], "New");
    mailbox.purge_folder(id).unwrap();
    assert_eq!(f.read(&path).await.refusal(), (404, "ErrorItemNotFound"));
    let delta = f.read(&format!("{path}/messages/delta")).await;
    assert_eq!(delta.refusal(), (404, "ErrorSyncFolderNotFound"));
}

#[tokio::test]
async fn recoverable_items_lie_outside_the_tree_and_take_no_writes() {
    let (f, mailbox) = start().await;
    let id = mailbox.deliver("Inbox", NewMessage::new("gone"));
    assert_eq!(mailbox.soft_delete(&id).unwrap(), id);
    assert_eq!(mailbox.messages(), []);
    assert_eq!(mailbox.recoverable_messages()[0].folder, "Recoverable Items/Deletions");
    let deletions = "mailFolders/recoverableitemsdeletions";
    let parent = f.read(deletions).await.json["parentFolderId"].take();
    assert!(f.list("mailFolders").await.items().all(|folder| folder["id"] != parent));
    let siblings = f.list(&format!("mailFolders/{}/childFolders", text(&parent))).await;
    assert!(siblings.each("displayName").contains(&"Purges"));
    assert_eq!(f.list(&format!("{deletions}/messages")).await.each("id"), [&id]);
    assert_eq!(f.create(&format!("{deletions}/messages"), json!({})).await.status, 403);
}
