//! Reads a method and path as one of the operations that the simulator knows.

use percent_encoding::percent_decode_str;

use super::Origin;
use super::call::Call;
use super::mail::upload::SessionAddress;
use super::mail::{MailRoute, report};
use super::signed_url::{DOWNLOAD_PATH, UPLOAD_PATH, UrlClaims};
use crate::{Kind, TransferOptions};

pub enum Route {
    Token {
        tenant: String,
    },
    Users,
    User(String),
    AllSites,
    Site(Owner),
    Subsites(Owner),
    Drives(Owner),
    Drive(DriveAddress),
    CreateList(Owner),
    /// With the list's id.
    DriveOfList(Owner, String),
    Item(ItemAddress, Action),
    Download(UrlClaims),
    Session(UrlClaims, SessionAction),
    Mail(MailRoute),
    AttachmentChunk(SessionAddress),
    CancelAttachmentSession(SessionAddress),
    /// With the function's arguments.
    Report(String),
    ReportDownload,
    Unknown,
}

/// A site, or the user whose personal site is meant.
#[derive(Clone)]
pub enum Owner {
    User(String),
    Site { id_or_host: String, path: Option<Vec<String>> },
}

/// An owner's default drive, a drive by id, or a drive by id that must be the owner's.
#[derive(Clone)]
pub struct DriveAddress {
    pub owner: Option<Owner>,
    pub id: Option<String>,
}

pub struct ItemAddress {
    pub drive: DriveAddress,
    /// `None` is the root.
    pub id: Option<String>,
    /// Names to follow from there.
    pub path: Vec<String>,
}

impl ItemAddress {
    /// The address with its path percent-decoded once more.
    pub fn decoded_again(&self) -> Self {
        let path = self
            .path
            .iter()
            .flat_map(|name| Vec::from_iter(decode(name).split('/').map(str::to_owned)));
        Self { drive: self.drive.clone(), id: self.id.clone(), path: path.collect() }
    }
}

pub enum Action {
    Get,
    Children,
    Delta,
    Content,
    ContentStream,
    Versions,
    Version(String),
    VersionContent(String),
    CreateFolder,
    Upload,
    CreateSession,
    CheckOut,
    CheckIn,
    Update,
    Delete,
    DeleteForGood,
    Permissions,
    Permission(String),
    UpdatePermission(String),
    DeletePermission(String),
    Invite,
    CreateLink,
}

#[derive(Clone, Copy)]
pub enum SessionAction {
    Chunk,
    Status,
    Commit,
    Cancel,
}

impl Route {
    /// Returns `Unknown` for any method and path that the simulator does not serve.
    pub(super) fn parse(origin: Origin, call: &Call) -> Self {
        let method = call.head.method.as_str();
        let path = call.head.uri.path();
        let route = match (origin, path.strip_prefix("/v1.0/")) {
            (Origin::Content, _) => content_route(method, path, call),
            (Origin::Graph, Some(rest)) => graph_route(method, rest),
            (Origin::Graph, None) => {
                let tenant = path.strip_suffix("/oauth2/v2.0/token").filter(|_| method == "POST");
                tenant.map(|tenant| Self::Token { tenant: decode(tenant.trim_start_matches('/')) })
            }
        };
        route.unwrap_or(Self::Unknown)
    }

    /// Returns the kind under which the request is counted and matched by rules.
    pub fn kind(&self, options: &TransferOptions) -> Kind {
        match self {
            Self::Token { .. } => Kind::Token,
            Self::Users => Kind::Users,
            Self::User(_) => Kind::User,
            Self::Site(_) => Kind::Site,
            Self::AllSites | Self::Subsites(_) => Kind::Sites,
            Self::Drives(_) => Kind::Drives,
            Self::Drive(_) | Self::DriveOfList(..) => Kind::Drive,
            Self::CreateList(_) => Kind::CreateList,
            Self::Item(_, Action::Get) => Kind::Item,
            Self::Item(_, Action::Children) => Kind::Children,
            Self::Item(_, Action::Delta) => Kind::Delta,
            Self::Item(_, Action::Content) if options.content_redirects => Kind::Content,
            Self::Item(_, Action::Content | Action::ContentStream) => Kind::Download,
            Self::Item(_, Action::Versions | Action::Version(_)) => Kind::Versions,
            Self::Item(_, Action::VersionContent(_)) if options.version_content_redirects => {
                Kind::VersionContent
            }
            Self::Item(_, Action::VersionContent(_)) => Kind::VersionDownload,
            Self::Item(_, Action::CreateFolder) => Kind::CreateFolder,
            Self::Item(_, Action::Upload) => Kind::Upload,
            Self::Item(_, Action::CreateSession) => Kind::CreateSession,
            Self::Item(_, Action::CheckOut) => Kind::CheckOut,
            Self::Item(_, Action::CheckIn) => Kind::CheckIn,
            Self::Item(_, Action::Update) => Kind::Update,
            Self::Item(_, Action::Delete | Action::DeleteForGood) => Kind::Delete,
            Self::Item(_, Action::Permissions | Action::Permission(_)) => Kind::Permissions,
            Self::Item(_, Action::UpdatePermission(_)) => Kind::UpdatePermission,
            Self::Item(_, Action::DeletePermission(_)) => Kind::DeletePermission,
            Self::Item(_, Action::Invite) => Kind::Invite,
            Self::Item(_, Action::CreateLink) => Kind::CreateLink,
            Self::Download(UrlClaims { version: None, .. }) => Kind::Download,
            Self::Download(_) => Kind::VersionDownload,
            Self::Session(_, SessionAction::Chunk) => Kind::Chunk,
            Self::Session(_, SessionAction::Status) => Kind::SessionStatus,
            Self::Session(_, SessionAction::Commit) => Kind::CommitSession,
            Self::Session(_, SessionAction::Cancel) => Kind::CancelSession,
            Self::Mail(route) => route.kind(),
            Self::AttachmentChunk(_) => Kind::AttachmentChunk,
            Self::CancelAttachmentSession(_) => Kind::CancelAttachmentSession,
            Self::Report(_) => Kind::Report,
            Self::ReportDownload => Kind::ReportDownload,
            Self::Unknown => Kind::Unknown,
        }
    }
}

fn content_route(method: &str, path: &str, call: &Call) -> Option<Route> {
    let action = match (method, path) {
        ("GET", DOWNLOAD_PATH) => return Some(Route::Download(UrlClaims::read(call))),
        ("PUT", UPLOAD_PATH) => SessionAction::Chunk,
        ("GET", UPLOAD_PATH) => SessionAction::Status,
        ("POST", UPLOAD_PATH) => SessionAction::Commit,
        ("DELETE", UPLOAD_PATH) => SessionAction::Cancel,
        ("GET", report::DOWNLOAD_PATH) => return Some(Route::ReportDownload),
        ("PUT", _) => return SessionAddress::parse(path).map(Route::AttachmentChunk),
        ("DELETE", _) => return SessionAddress::parse(path).map(Route::CancelAttachmentSession),
        _ => return None,
    };
    Some(Route::Session(UrlClaims::read(call), action))
}

/// One piece of a Graph path.
enum Step<'a> {
    Word(&'a str),
    /// The names between two colons, or from a colon to the end.
    Names(Vec<String>),
}

use Step::{Names, Word};

fn steps(path: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for (index, part) in path.split(':').enumerate() {
        let segments = part.split('/').filter(|segment| !segment.is_empty());
        if index % 2 == 0 {
            steps.extend(segments.map(Word));
        } else {
            // SharePoint has been seen to read a bare plus sign as a space.
            steps.push(Names(segments.map(|name| decode(&name.replace('+', " "))).collect()));
        }
    }
    steps
}

fn decode(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into()
}

fn graph_route(method: &str, path: &str) -> Option<Route> {
    let site = |id: &str, path: Option<&Vec<String>>| Owner::Site {
        id_or_host: decode(id),
        path: path.cloned(),
    };
    let steps = steps(path);
    let (owner, rest) = match steps.as_slice() {
        [Word("drives"), Word(id), rest @ ..] => {
            return drive_route(method, DriveAddress { owner: None, id: Some(decode(id)) }, rest);
        }
        [Word("users")] if method == "GET" => return Some(Route::Users),
        [Word("reports"), Word(call)] if method == "GET" => {
            return Some(Route::Report(decode(call).strip_prefix("getMailboxUsageDetail")?.into()));
        }
        [Word("sites")]
        | [Word("sites"), Word("getAllSites" | "getAllSites()" | "oneDrive.getAllSites")] => {
            return (method == "GET").then_some(Route::AllSites);
        }
        [Word("sites"), Word(host), Names(path), rest @ ..] => (site(host, Some(path)), rest),
        [Word("sites"), Word(id), rest @ ..] => (site(id, None), rest),
        // OData reads a segment that starts with a dollar sign as a keyword.
        [Word("users"), Word(key), rest @ ..] if !decode(key).starts_with('$') => {
            (Owner::User(decode(key)), rest)
        }
        [Word(call), rest @ ..] => {
            (Owner::User(unquote(decode(call).strip_prefix("users(")?.strip_suffix(')')?)?), rest)
        }
        _ => return None,
    };
    match (method, owner, rest) {
        ("GET", Owner::User(key), []) => Some(Route::User(key)),
        ("GET", site, []) => Some(Route::Site(site)),
        ("GET", site @ Owner::Site { .. }, [Word("sites")]) => Some(Route::Subsites(site)),
        ("POST", site @ Owner::Site { .. }, [Word("lists")]) => Some(Route::CreateList(site)),
        ("GET", site @ Owner::Site { .. }, [Word("lists"), Word(id), Word("drive")]) => {
            Some(Route::DriveOfList(site, decode(id)))
        }
        ("GET", owner, [Word("drives")]) => Some(Route::Drives(owner)),
        (_, owner, [Word("drive"), rest @ ..]) => {
            drive_route(method, DriveAddress { owner: Some(owner), id: None }, rest)
        }
        (_, owner, [Word("drives"), Word(id), rest @ ..]) => {
            drive_route(method, DriveAddress { owner: Some(owner), id: Some(decode(id)) }, rest)
        }
        (_, Owner::User(key), rest) => mail_route(method, key, rest),
        _ => None,
    }
}

fn mail_route(method: &str, user: String, steps: &[Step]) -> Option<Route> {
    let word = |step: &Step| match step {
        Word(word) => Some(decode(word)),
        Names(_) => None,
    };
    let words: Vec<_> = steps.iter().map(word).collect::<Option<_>>()?;
    MailRoute::parse(method, user, &Vec::from_iter(words.iter().map(String::as_str)))
        .map(Route::Mail)
}

/// The value of an OData string literal, in which an apostrophe must be doubled.
pub fn unquote(literal: &str) -> Option<String> {
    let inside = literal.strip_prefix('\'')?.strip_suffix('\'')?;
    (!inside.replace("''", "").contains('\'')).then(|| inside.replace("''", "'"))
}

fn drive_route(method: &str, drive: DriveAddress, steps: &[Step]) -> Option<Route> {
    let (id, rest) = match steps {
        [] if method == "GET" => return Some(Route::Drive(drive)),
        [Word("root"), rest @ ..] | [Word("items"), Word("root"), rest @ ..] => (None, rest),
        [Word("items"), Word(id), rest @ ..] => (Some(decode(id)), rest),
        _ => return None,
    };
    let (path, rest) = match rest {
        [Names(path), rest @ ..] => (path.clone(), rest),
        _ => (Vec::new(), rest),
    };
    let action = match (method, rest) {
        ("GET", []) => Action::Get,
        ("PATCH", []) => Action::Update,
        ("DELETE", []) => Action::Delete,
        ("POST", [Word("permanentDelete")]) => Action::DeleteForGood,
        ("GET", [Word("children")]) => Action::Children,
        ("POST", [Word("children")]) => Action::CreateFolder,
        ("GET", [Word("delta" | "delta()")]) => Action::Delta,
        ("GET", [Word("content")]) => Action::Content,
        ("GET", [Word("contentStream")]) => Action::ContentStream,
        ("PUT", [Word("content")]) => Action::Upload,
        ("POST", [Word("createUploadSession")]) => Action::CreateSession,
        ("POST", [Word("checkout")]) => Action::CheckOut,
        ("POST", [Word("checkin")]) => Action::CheckIn,
        ("GET", [Word("permissions")]) => Action::Permissions,
        ("GET", [Word("permissions"), Word(id)]) => Action::Permission(decode(id)),
        ("PATCH", [Word("permissions"), Word(id)]) => Action::UpdatePermission(decode(id)),
        ("DELETE", [Word("permissions"), Word(id)]) => Action::DeletePermission(decode(id)),
        ("POST", [Word("invite")]) => Action::Invite,
        ("POST", [Word("createLink")]) => Action::CreateLink,
        ("GET", [Word("versions")]) => Action::Versions,
        ("GET", [Word("versions"), Word(version)]) => Action::Version(decode(version)),
        ("GET", [Word("versions"), Word(version), Word("content")]) => {
            Action::VersionContent(decode(version))
        }
        _ => return None,
    };
    Some(Route::Item(ItemAddress { drive, id, path }, action))
}
