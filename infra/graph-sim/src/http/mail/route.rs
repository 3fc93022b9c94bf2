//! Reads the path below `/users/{id}` as an operation on a mailbox.

use crate::Kind;
use crate::model::mailbox::Class;

/// A request to a mailbox through Graph.
pub struct MailRoute {
    pub user: String,
    pub class: Class,
    /// An id or a well-known name.
    pub folder: Option<String>,
    pub item: Option<String>,
    pub action: Action,
}

/// What is to be done with the folder or the item.
#[derive(PartialEq)]
pub enum Action {
    Folder,
    Folders,
    CreateFolder,
    DeleteFolderForGood,
    Delta,
    List,
    Create,
    Get,
    Update,
    Delete,
    Mime,
    Instances,
    Photo,
    SetPhoto,
    Attachments,
    Attachment(String),
    AttachmentContent(String),
    DeleteAttachment(String),
    AddAttachment,
    CreateSession,
}

impl MailRoute {
    /// `None` for whatever the simulator does not serve. `words` are percent-decoded.
    pub fn parse(method: &str, user: String, words: &[&str]) -> Option<Self> {
        let (class, folders, items) = match *words.first()? {
            "mailFolders" | "messages" => (Class::Mail, "mailFolders", "messages"),
            "calendars" | "calendar" | "events" => (Class::Calendar, "calendars", "events"),
            "contactFolders" | "contacts" => (Class::Contacts, "contactFolders", "contacts"),
            _ => return None,
        };
        let (mut folder, mut rest) = match words {
            ["calendar", rest @ ..] => (Some("calendar"), rest),
            [first, id, rest @ ..] if *first == folders => (Some(*id), rest),
            _ => (None, words),
        };
        while let (Some(_), ["childFolders", id, below @ ..]) = (folder, rest) {
            (folder, rest) = (Some(*id), below);
        }
        let lists_folders = match folder {
            None => rest == [folders],
            Some(_) => rest == ["childFolders"] && class != Class::Calendar,
        };
        let (item, action) = match (method, rest) {
            ("GET", []) => (None, Action::Folder),
            ("GET", _) if lists_folders => (None, Action::Folders),
            ("POST", _) if lists_folders => (None, Action::CreateFolder),
            ("POST", ["permanentDelete"]) if folder.is_some() && class == Class::Mail => {
                (None, Action::DeleteFolderForGood)
            }
            (_, [first, ..]) if *first != items => return None,
            ("GET", [_]) => (None, Action::List),
            ("POST", [_]) => (None, Action::Create),
            ("GET", [_, "delta" | "delta()"]) if folder.is_some() && class != Class::Calendar => {
                (None, Action::Delta)
            }
            (_, [_, "delta" | "delta()"]) => return None,
            (_, [_, id, rest @ ..]) => (Some(id.to_string()), item_action(method, class, rest)?),
            _ => return None,
        };
        Some(Self { user, class, folder: folder.map(String::from), item, action })
    }

    /// Returns the kind under which the request is counted and matched by rules.
    pub fn kind(&self) -> Kind {
        use Kind::*;
        let by_class = |kinds: [Kind; 3]| kinds[self.class as usize];
        match self.action {
            Action::Folder => by_class([MailFolder, Calendars, ContactFolders]),
            Action::Folders => by_class([MailFolders, Calendars, ContactFolders]),
            Action::CreateFolder => {
                by_class([CreateMailFolder, CreateCalendar, CreateContactFolder])
            }
            Action::DeleteFolderForGood => DeleteMailFolder,
            Action::Delta => by_class([MessageDelta, Events, ContactDelta]),
            Action::List => by_class([Messages, Events, Contacts]),
            Action::Create => by_class([CreateMessage, CreateEvent, CreateContact]),
            Action::Get => by_class([Message, Event, Contact]),
            Action::Update => by_class([UpdateMessage, UpdateEvent, UpdateContact]),
            Action::Delete => by_class([DeleteMessage, DeleteEvent, DeleteContact]),
            Action::Mime => Mime,
            Action::Instances => Instances,
            Action::Photo => Photo,
            Action::SetPhoto => SetPhoto,
            Action::Attachments => Attachments,
            Action::Attachment(_) => Attachment,
            Action::AttachmentContent(_) => AttachmentContent,
            Action::DeleteAttachment(_) => DeleteAttachment,
            Action::AddAttachment => AddAttachment,
            Action::CreateSession => CreateAttachmentSession,
        }
    }
}

fn item_action(method: &str, class: Class, words: &[&str]) -> Option<Action> {
    Some(match (method, class, words) {
        ("GET", _, []) => Action::Get,
        ("PATCH", _, []) => Action::Update,
        ("DELETE", _, []) => Action::Delete,
        ("GET", Class::Mail, ["$value"]) => Action::Mime,
        ("GET", Class::Calendar, ["instances"]) => Action::Instances,
        ("GET", Class::Contacts, ["photo", "$value"]) => Action::Photo,
        ("PUT", Class::Contacts, ["photo", "$value"]) => Action::SetPhoto,
        (_, Class::Contacts, _) => return None,
        ("GET", _, ["attachments"]) => Action::Attachments,
        ("POST", _, ["attachments"]) => Action::AddAttachment,
        ("POST", _, ["attachments", "createUploadSession"]) => Action::CreateSession,
        ("GET", _, ["attachments", id]) => Action::Attachment(id.to_string()),
        ("GET", _, ["attachments", id, "$value"]) => Action::AttachmentContent(id.to_string()),
        ("DELETE", _, ["attachments", id]) => Action::DeleteAttachment(id.to_string()),
        _ => return None,
    })
}
