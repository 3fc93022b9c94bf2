//! Finding and making the folders, calendars and contact folders that a restore writes to.

use reqwest::Method;
use serde_json::{Value, json};

use super::collections;
use crate::format::{MailTree, fold_name};
use crate::graph::{Mailbox, encode_id};
use crate::m365::mail::folders::{self, MAX_DEPTH, name_of};
use crate::m365::mail::items::{id_of, text};
use crate::source::{FolderOrigin, SourceResult, WantedMailFolder};

const MAX_NAME_CHARS: usize = 255;

/// Returns the id of the folder that has the wanted role, or of the mail folder that has the id.
pub async fn find_known(
    mailbox: &Mailbox,
    wanted: &WantedMailFolder<'_>,
) -> SourceResult<Option<String>> {
    if let Some(role) = wanted.role
        && let Some(id) = with_role(mailbox, wanted.tree, role).await?
    {
        return Ok(Some(id));
    }
    if let (Some(id), MailTree::Messages) = (wanted.id, wanted.tree)
        && is_in_use(mailbox, id, wanted.parent_id).await?
    {
        return Ok(Some(id.to_owned()));
    }
    Ok(None)
}

/// Returns the id of the folder in the wanted parent that has the wanted id, or else the name.
pub async fn find_child(
    mailbox: &Mailbox,
    wanted: &WantedMailFolder<'_>,
) -> SourceResult<Option<String>> {
    let siblings = siblings(mailbox, wanted).await?;
    let by_id = siblings.iter().find(|(id, _)| Some(id.as_str()) == wanted.id);
    let name = fold_name(&allowed_name(wanted));
    let by_name = || siblings.iter().find(|(_, theirs)| fold_name(theirs) == name);
    Ok(by_id.or_else(by_name).map(|(id, _)| id.clone()))
}

/// Makes a folder. If its name is taken, as after a lost reply, returns the folder that has it.
pub async fn make(
    mailbox: &Mailbox,
    wanted: &WantedMailFolder<'_>,
) -> SourceResult<(String, FolderOrigin)> {
    let name = allowed_name(wanted);
    let body = match wanted.tree {
        MailTree::Messages => json!({ "displayName": name, "isHidden": wanted.is_hidden }),
        MailTree::Calendars => json!({ "name": name }),
        MailTree::Contacts => json!({ "displayName": name }),
    };
    let path = siblings_path(wanted);
    let attempt = || async { id_of(&mailbox.write(Method::POST, &path, &body).await?) };
    match mailbox.retrying(&format!("POST {path} {name}"), attempt).await {
        Err(error) if error.status() == Some(409) || error.has_code("ErrorFolderExists") => {
            let is_ours = error.may_have_taken_effect();
            let origin = if is_ours { FolderOrigin::Unknown } else { FolderOrigin::Found };
            Ok((find_child(mailbox, wanted).await?.ok_or(error)?, origin))
        }
        made => Ok((made?, FolderOrigin::Made)),
    }
}

/// Deletes a mail folder past Deleted Items. It is no failure if the folder is gone.
pub async fn delete_for_good(mailbox: &Mailbox, id: &str) -> SourceResult<()> {
    let url = mailbox.url(&format!("/mailFolders/{}/permanentDelete", encode_id(id)));
    // Graph wants a length with every POST.
    let attempt = || mailbox.send(Method::POST, &url, "", Some(("application/json", "{}".into())));
    match mailbox.retrying(&format!("POST {url}"), attempt).await {
        Err(error) if error.is_not_found() => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn allowed_name(wanted: &WantedMailFolder<'_>) -> String {
    wanted.name.chars().take(MAX_NAME_CHARS).collect()
}

fn siblings_path(wanted: &WantedMailFolder<'_>) -> String {
    let (folders, _) = collections(wanted.tree);
    match wanted.parent_id {
        Some(parent) if wanted.tree != MailTree::Calendars => {
            format!("/{folders}/{}/childFolders", encode_id(parent))
        }
        _ => format!("/{folders}"),
    }
}

/// Returns the id and the name of each folder that could be written to in the wanted one's place.
async fn siblings(
    mailbox: &Mailbox,
    wanted: &WantedMailFolder<'_>,
) -> SourceResult<Vec<(String, String)>> {
    let query = match wanted.tree {
        MailTree::Calendars => {
            let own = folders::calendars(mailbox).await?.into_iter();
            return Ok(own.map(|it| (it.id, it.name.unwrap_or_default())).collect());
        }
        MailTree::Messages => folders::LIST_QUERY,
        MailTree::Contacts => "$top=250",
    };
    let listed = mailbox.list(&format!("{}?{query}", siblings_path(wanted))).await?;
    let ordinary = listed.iter().filter(|entry| !folders::is_search_folder(entry));
    ordinary.map(|entry| Ok((id_of(entry)?, name_of(entry)))).collect()
}

async fn with_role(mailbox: &Mailbox, tree: MailTree, role: &str) -> SourceResult<Option<String>> {
    let path = match tree {
        MailTree::Messages => format!("/mailFolders/{}", encode_id(role)),
        MailTree::Calendars => "/calendar".to_owned(),
        MailTree::Contacts => "/contactFolders/contacts".to_owned(),
    };
    match mailbox.get(&path).await {
        Err(error) if error.is_not_found() => Ok(None),
        folder => id_of(&folder?).map(Some),
    }
}

/// Whether a mail folder is still under the parent that it had, or has been moved to anywhere but
/// Deleted Items and Recoverable Items.
async fn is_in_use(mailbox: &Mailbox, id: &str, parent_id: Option<&str>) -> SourceResult<bool> {
    let parent_of = |folder: Option<Value>| text(&folder?["parentFolderId"]);
    let Some(mut above) = parent_of(folders::find(mailbox, id).await?) else { return Ok(false) };
    if Some(above.as_str()) == parent_id {
        return Ok(true);
    }
    let root_id = folders::root_id(mailbox).await?;
    if above == root_id {
        return Ok(true);
    }
    let deleted_id = with_role(mailbox, MailTree::Messages, "deleteditems").await?;
    for _ in 0..MAX_DEPTH {
        if above == root_id || Some(&above) == deleted_id.as_ref() {
            break;
        }
        match parent_of(folders::find(mailbox, &above).await?) {
            Some(parent) if parent != above => above = parent,
            _ => break,
        }
    }
    Ok(above == root_id)
}
