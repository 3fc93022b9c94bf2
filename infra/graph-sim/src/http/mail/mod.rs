//! Exchange Online: who may reach a mailbox, and which handler serves a request to it.

mod attachments;
mod delta;
mod folders;
mod input;
mod query;
mod read;
mod render;
pub mod report;
mod route;
mod schema;
pub mod upload;
mod write;

use serde_json::Value;

use self::route::Action;
pub use self::route::MailRoute;
use super::call::Call;
use super::reply::Outcome;
use crate::model::World;
use crate::model::mailbox::{Address, Class, Id, MailboxState, RECOVERABLE_ROOT};
use crate::{NoMailbox, Refusal, Request};

/// Well-known names that are valid, although a new mailbox has no such folder.
const ABSENT_FOLDERS: &str =
    "clutter conflicts localfailures scheduled searchfolders serverfailures syncissues";

/// One request, and the mailbox that it has been let into.
struct Visit<'a> {
    mailbox: &'a mut MailboxState,
    call: &'a Call,
    class: Class,
    access: Access,
    graph_origin: String,
    content_origin: String,
}

/// What the app's roles allow for one class of item.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Access {
    None,
    /// No bodies, attachments or extended properties.
    Basic,
    Read,
    Write,
    /// Received mail can be changed too.
    Advanced,
}

/// Serves a request whose token is good.
pub fn handle(world: &mut World, tenant: usize, route: &MailRoute, call: &Call) -> Outcome {
    let access = access(world, tenant, route.class);
    let writes = call.head.method != "GET";
    let needed = match route.action {
        _ if writes => Access::Write,
        Action::Folder | Action::Folders | Action::Delta | Action::List | Action::Get => {
            Access::Basic
        }
        _ => Access::Read,
    };
    if access < needed {
        return Err(denied("Access is denied. Check credentials and try again."));
    }
    let user = world.find_user(tenant, &route.user).ok_or_else(|| {
        Refusal::new(404, "ErrorInvalidUser").message("The requested user is invalid.")
    })?;
    let (graph_origin, content_origin) = (world.graph_origin.clone(), world.content_origin.clone());
    let mailbox = open(world, user, call)?;
    if mailbox.is_full && route.action == Action::Delta {
        return Err(full());
    }
    Visit { mailbox, call, class: route.class, access, graph_origin, content_origin }.serve(route)
}

fn access(world: &World, tenant: usize, class: Class) -> Access {
    let app = &world.tenants[tenant];
    let level = |role: &String| match (class, role.as_str()) {
        (Class::Mail, "Mail.ReadBasic.All") => Access::Basic,
        (Class::Mail, "Mail-Advanced.ReadWrite.All") => Access::Advanced,
        (Class::Mail, "Mail.Read")
        | (Class::Calendar, "Calendars.Read")
        | (Class::Contacts, "Contacts.Read") => Access::Read,
        (Class::Mail, "Mail.ReadWrite")
        | (Class::Calendar, "Calendars.ReadWrite")
        | (Class::Contacts, "Contacts.ReadWrite") => Access::Write,
        _ => Access::None,
    };
    let levels = app.roles.iter().chain(&app.exchange_roles).map(level);
    levels.max_by_key(|&level| level as u8).unwrap_or(Access::None)
}

/// Returns a user's mailbox, if it is in a state to take this request.
fn open<'a>(
    world: &'a mut World,
    user: usize,
    call: &Call,
) -> Result<&'a mut MailboxState, Refusal> {
    let not_enabled = |why| Refusal::new(404, "MailboxNotEnabledForRESTAPI").message(why);
    let mailbox = world.mailbox(user).ok_or_else(|| {
        not_enabled("The mailbox is either inactive, soft-deleted, or is hosted on-premise.")
    })?;
    Err(match mailbox.absence {
        _ if mailbox.is_denied => {
            denied("Access to OData is disabled: [RAOP] : Blocked by policy.")
        }
        Some(NoMailbox::NotEnabled) => {
            not_enabled("REST API is not yet supported for this mailbox.")
        }
        Some(NoMailbox::ItemNotFound) => not_found(),
        Some(NoMailbox::AuthenticationError) => Refusal::new(401, "AuthenticationError"),
        Some(NoMailbox::Moving) => Refusal::new(503, "ErrorMailboxMoveInProgress"),
        None if call.body.len() > mailbox.options.write_limit => {
            Refusal::new(413, "RequestEntityTooLarge").message("The request is too large.")
        }
        None if mailbox.is_full && !matches!(call.head.method.as_str(), "GET" | "DELETE") => full(),
        None => return Ok(mailbox),
    })
}

/// Notes in `request` which item or folder it is about.
pub fn describe(mailbox: &MailboxState, route: &MailRoute, call: &Call, request: &mut Request) {
    if let Some(id) = &route.item {
        let Some(at) = mailbox.find_item(id) else { return };
        request.item = Some(mailbox.item_id(at, None));
        request.name = mailbox.item(at).map(|item| item.title().into());
    } else if let Some(key) =
        route.folder.as_ref().and_then(|id| mailbox.find_folder(route.class, id))
    {
        request.item = Some(mailbox.folder_id(key));
        request.name = Some(mailbox.folders[key].name.clone());
    }
    if matches!(route.action, Action::Create | Action::CreateFolder) {
        let body: Value = call.json().unwrap_or_default();
        let name = ["subject", "displayName", "name"].iter().find_map(|name| body[name].as_str());
        request.name = name.map(String::from);
    }
}

impl Visit<'_> {
    fn serve(&mut self, route: &MailRoute) -> Outcome {
        let folder = route.folder.as_deref().map(|id| self.find_folder(id, &route.action));
        let folder = folder.transpose()?;
        let parent = folder.unwrap_or(self.class.root());
        let item = || self.find_item(route.item.as_deref().unwrap_or_default(), folder);
        match &route.action {
            Action::Folder => self.folder(parent),
            Action::Folders => self.child_folders(parent),
            Action::CreateFolder => self.create_folder(parent),
            Action::DeleteFolderForGood => self.delete_folder_for_good(parent),
            Action::Delta => self.delta(parent),
            Action::List => self.list(folder),
            Action::Create => self.create(folder),
            Action::Get => self.get(item()?),
            Action::Update => self.update(item()?),
            Action::Delete => self.delete(item()?),
            Action::Mime => self.mime(item()?),
            Action::Instances => self.instances(item()?),
            Action::Photo => self.photo(item()?),
            Action::SetPhoto => self.set_photo(item()?),
            Action::Attachments => self.attachments(item()?),
            Action::Attachment(id) => self.attachment(item()?, id),
            Action::AttachmentContent(id) => self.attachment_content(item()?, id),
            Action::DeleteAttachment(id) => self.delete_attachment(item()?, id),
            Action::AddAttachment => self.add_attachment(item()?),
            Action::CreateSession => self.create_session(item()?),
        }
    }

    fn find_folder(&self, id: &str, action: &Action) -> Result<usize, Refusal> {
        let mailbox = &*self.mailbox;
        match mailbox.find_folder(self.class, id) {
            Some(key)
                if !mailbox.options.recoverable_items
                    && mailbox.is_within(key, RECOVERABLE_ROOT) =>
            {
                Err(not_found())
            }
            Some(key) => Ok(key),
            None if ABSENT_FOLDERS.split(' ').any(|name| name.eq_ignore_ascii_case(id)) => {
                Err(not_found())
            }
            None if *action == Action::Delta && Id::parse(id).is_some() => {
                Err(Refusal::new(404, mailbox.options.gone_folder_code))
            }
            None => Err(unknown_id(id)),
        }
    }

    fn find_item(&self, id: &str, folder: Option<usize>) -> Result<Address, Refusal> {
        let found = self.mailbox.find_item(id).filter(|at| {
            let home = self.mailbox.items[at.key].folder;
            self.mailbox.folders[home].class == self.class && folder.is_none_or(|key| key == home)
        });
        found.ok_or_else(|| unknown_id(id))
    }

    /// The folder that a request without one means.
    fn default_folder(&self) -> usize {
        self.mailbox.default_folder(["drafts", "calendar", "contacts"][self.class as usize])
    }

    /// Refuses a write to Recoverable Items, a search folder or a read-only calendar.
    fn check_writable(&self, key: usize) -> Result<(), Refusal> {
        let folder = &self.mailbox.folders[key];
        if folder.is_read_only
            || folder.shows.is_some()
            || self.mailbox.is_within(key, RECOVERABLE_ROOT)
        {
            return Err(denied("The folder cannot be written to."));
        }
        Ok(())
    }
}

fn unknown_id(id: &str) -> Refusal {
    match Id::parse(id) {
        Some(_) => not_found(),
        None => bad("ErrorInvalidIdMalformed", "Id is malformed."),
    }
}

fn bad(code: &str, message: impl Into<String>) -> Refusal {
    Refusal::new(400, code).message(message)
}

fn denied(message: &str) -> Refusal {
    Refusal::new(403, "ErrorAccessDenied").message(message)
}

fn not_found() -> Refusal {
    Refusal::new(404, "ErrorItemNotFound").message("The object was not found in the store.")
}

fn full() -> Refusal {
    Refusal::new(403, "ErrorQuotaExceeded").message("The mailbox is over its quota.")
}
