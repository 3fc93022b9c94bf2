//! Making, changing and listing a mailbox's mail folders.

use crate::model::mailbox::{Class, MAIL_ROOT, MailboxState};
use crate::{Error, MailFolder, Mailbox, Result};

impl Mailbox {
    pub(super) fn with_folder<T>(
        &self,
        path: &str,
        work: impl FnOnce(&mut MailboxState, usize) -> T,
    ) -> Result<T> {
        self.with(|mailbox| {
            let key = mailbox.folder_at(Class::Mail, path);
            Ok(work(mailbox, key.ok_or_else(|| Error::NotFound(path.into()))?))
        })
    }

    /// Makes what is missing of a path, applies `change` to its last folder, and returns its id.
    pub(super) fn make_folder(
        &self,
        class: Class,
        path: &str,
        change: impl FnOnce(&mut MailboxState, usize),
    ) -> String {
        self.with(|mailbox| {
            let key = mailbox.ensure_folder(class, path);
            change(mailbox, key);
            mailbox.folder_id(key)
        })
    }

    /// Returns every mail folder outside Recoverable Items, parents first.
    pub fn folders(&self) -> Vec<MailFolder> {
        self.with(|mailbox| {
            let below = mailbox.subtree(MAIL_ROOT).into_iter().skip(1);
            below.map(|key| mailbox.view_folder(key)).collect()
        })
    }

    /// Returns one folder, or fails if there is none at the path.
    pub fn folder(&self, path: &str) -> Result<MailFolder> {
        self.with_folder(path, |mailbox, key| mailbox.view_folder(key))
    }

    /// Makes a folder and its parents, unless they exist. Returns its id.
    pub fn create_folder(&self, path: &str) -> String {
        self.make_folder(Class::Mail, path, |_, _| {})
    }

    /// The same, for a folder that is listed only with `includeHiddenFolders`.
    pub fn create_hidden_folder(&self, path: &str) -> String {
        self.make_folder(Class::Mail, path, |mailbox, key| mailbox.folders[key].is_hidden = true)
    }

    /// The same, for a folder that its parent counts but never lists, as migrations leave them.
    pub fn create_unlisted_folder(&self, path: &str) -> String {
        self.make_folder(Class::Mail, path, |mailbox, key| mailbox.folders[key].is_unlisted = true)
    }

    /// The same, for a search folder that shows the messages of the folder at `shows`.
    pub fn create_search_folder(&self, path: &str, shows: &str) -> String {
        self.make_folder(Class::Mail, path, |mailbox, key| {
            mailbox.folders[key].shows = Some(mailbox.ensure_folder(Class::Mail, shows));
        })
    }

    /// Makes a second folder with the name of this one, beside it. Returns its id.
    pub fn create_twin_folder(&self, path: &str) -> Result<String> {
        self.with_folder(path, |mailbox, key| {
            let (parent, name) = (mailbox.folders[key].parent, mailbox.folders[key].name.clone());
            let twin = mailbox.add_folder(parent, &name);
            mailbox.folder_id(twin)
        })
    }

    /// Gives a folder another name, in which a slash is a slash. It may be a sibling's.
    pub fn rename_folder(&self, path: &str, name: &str) -> Result<()> {
        self.with_folder(path, |mailbox, key| mailbox.folders[key].name = name.into())
    }

    /// Moves a folder into `parent`, which is made if it is missing. An empty path is the top
    /// level. Fails if `parent` is the folder itself or below it.
    pub fn move_folder(&self, path: &str, parent: &str) -> Result<()> {
        self.with_folder(path, |mailbox, key| {
            let parent = mailbox.ensure_folder(Class::Mail, parent);
            if mailbox.is_within(parent, key) {
                return Err(Error::MoveIntoItself);
            }
            mailbox.move_folder(key, parent);
            Ok(())
        })?
    }

    /// Moves a folder into Deleted Items, as Outlook does.
    pub fn delete_folder(&self, path: &str) -> Result<()> {
        self.move_folder(path, "deleteditems")
    }

    /// Removes a folder for good, with all that is in it. The id of a calendar or of a contact
    /// folder works too.
    pub fn purge_folder(&self, path: &str) -> Result<()> {
        self.with(|mailbox| {
            let by_id = [Class::Calendar, Class::Contacts].map(|it| mailbox.find_folder(it, path));
            let key = mailbox.folder_at(Class::Mail, path).or(by_id[0]).or(by_id[1]);
            mailbox.remove_folder(key.ok_or_else(|| Error::NotFound(path.into()))?);
            Ok(())
        })
    }
}
