//! Reading, listing and making mail folders, calendars and contact folders.

use serde_json::{Value, json};

use super::{Visit, bad, query};
use crate::Refusal;
use crate::http::paging::Selection;
use crate::http::reply::{Outcome, Reply};
use crate::model::mailbox::{Class, recipient, text};

/// For each class. There is no `wellKnownName` in v1.0.
const PROPERTIES: [&str; 3] = [
    "id displayName parentFolderId childFolderCount totalItemCount unreadItemCount isHidden",
    "id name color hexColor changeKey isDefaultCalendar canEdit canShare canViewPrivateItems \
     isRemovable owner",
    "id displayName parentFolderId",
];

impl Visit<'_> {
    pub(super) fn folder(&self, key: usize) -> Outcome {
        Ok(Reply::json(200, &query::select(&self.folder_selection()?, self.folder_json(key))))
    }

    pub(super) fn child_folders(&self, parent: usize) -> Outcome {
        if self.call.query("filter").or(self.call.query("expand")).is_some() {
            return Err(bad("BadRequest", "Filtering or expanding folders is not simulated."));
        }
        let selection = self.folder_selection()?;
        let shows_hidden = self.call.query("includeHiddenFolders").is_some_and(|on| on == "true");
        let folders = &self.mailbox.folders;
        let listed = folders[parent]
            .children
            .iter()
            .filter(|&&key| !folders[key].is_unlisted && (shows_hidden || !folders[key].is_hidden));
        self.page(listed, |&key| Ok(query::select(&selection, self.folder_json(key))))
    }

    pub(super) fn create_folder(&mut self, parent: usize) -> Outcome {
        self.check_writable(parent)?;
        let body: Value = self.call.json()?;
        let name = text(&body[if self.class == Class::Calendar { "name" } else { "displayName" }]);
        if name.trim().is_empty() || name.chars().count() > 255 {
            return Err(bad("ErrorInvalidRequest", "A name has from 1 to 255 characters."));
        }
        if self.mailbox.child(parent, name).is_some() {
            return Err(Refusal::new(409, "ErrorFolderExists").message("The name is taken."));
        }
        let key = self.mailbox.add_folder(parent, name);
        self.mailbox.folders[key].is_hidden = self.class == Class::Mail && body["isHidden"] == true;
        Ok(Reply::json(201, &self.folder_json(key)))
    }

    fn folder_selection(&self) -> Result<Selection, Refusal> {
        let known = Vec::from_iter(PROPERTIES[self.class as usize].split_whitespace());
        query::selection(self.call, &known)
    }

    fn folder_json(&self, key: usize) -> Value {
        let mailbox = &*self.mailbox;
        let (folder, id) = (&mailbox.folders[key], mailbox.folder_id(key));
        if self.class == Class::Calendar {
            let owner = folder.shared_by.as_deref().map_or_else(|| mailbox.owner(), recipient);
            return json!({
                "id": id,
                "name": folder.name,
                "color": "auto",
                "hexColor": "",
                "changeKey": "CQAAABYAAAA=",
                "isDefaultCalendar": !folder.well_known.is_empty(),
                "isRemovable": folder.well_known.is_empty(),
                "canEdit": !folder.is_read_only,
                "canShare": folder.shared_by.is_none(),
                "canViewPrivateItems": folder.shared_by.is_none(),
                "owner": owner["emailAddress"],
            });
        }
        let parent = mailbox.folder_id(folder.parent);
        let mut json = json!({ "id": id, "displayName": folder.name, "parentFolderId": parent });
        if self.class == Class::Mail {
            let shown = &mailbox.folders[folder.shows.unwrap_or(key)];
            json["childFolderCount"] = folder.children.len().into();
            json["totalItemCount"] = shown.members.len().into();
            json["unreadItemCount"] = shown.unread.into();
            json["isHidden"] = folder.is_hidden.into();
        }
        if folder.shows.is_some() {
            json["@odata.type"] = "#microsoft.graph.mailSearchFolder".into();
        }
        json
    }
}
