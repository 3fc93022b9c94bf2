//! Checks the permissions for mail, by reading only. Mail is optional, so neither check ever fails.

use crate::format::layout::{self, MANIFESTS, workload_directory};
use crate::graph::Graph;
use crate::m365::source_for;
use crate::model::CheckState::{Passed, Skipped, Warning};
use crate::model::{Check, Owner, Workload};
use crate::source::{Directory, PagePosition, Presence, SourceResult};
use crate::store::Store;

const READ: &str = "Mail.Read";
const WRITE: &str = "Mail.ReadWrite";
/// The names of the checks.
pub(super) const NAMES: [&str; 2] = [READ, WRITE];

/// Not every user has a mailbox, or one that an access policy admits.
const USERS_TRIED: usize = 25;
const ATTEMPTS: u32 = 2;
/// Each is granted apart from mail. With each, a request that shows whether it has been.
const OTHER_READS: [(&str, &str); 2] = [
    ("Calendars.Read", "/calendars?$select=id&$top=1"),
    ("Contacts.Read", "/contactFolders?$select=id&$top=1"),
];
const WRITES: [&str; 3] = [WRITE, "Calendars.ReadWrite", "Contacts.ReadWrite"];

/// What came of looking for a mailbox to read.
enum Reading {
    /// With the permissions that it lacks for the rest of the mailbox.
    Allowed(Vec<&'static str>),
    Forbidden,
    NoMailbox,
}

/// Returns a mailbox that has snapshots, if there is one. The store's own check reports its faults.
pub(super) async fn stored_mailbox(store: &dyn Store) -> Option<Owner> {
    let directory = workload_directory(Workload::Mail, MANIFESTS);
    layout::parse(&store.list_own(&directory, None, 1).await.ok()?.pop()?.key).owner
}

/// Returns the checks of reading and of restoring mail. A `stored` mailbox shows that the tenant
/// wants its mail backed up, so that a missing grant is worth a warning.
pub(super) async fn check(
    graph: &Graph,
    roles: Option<&[String]>,
    stored: Option<Owner>,
) -> [Check; 2] {
    let if_forbidden = if stored.is_some() { Warning } else { Skipped };
    let reading = try_reading(&graph.briefly(ATTEMPTS), stored).await;
    graph.leave_mailboxes().await;
    let is_allowed = matches!(reading, Ok(Reading::Allowed(_)));
    let read = match reading {
        Ok(Reading::Allowed(lacking)) if lacking.is_empty() => {
            Passed.of(READ, "The application may back up mail, calendars and contacts.")
        }
        Ok(Reading::Allowed(lacking)) => {
            Warning.of(READ, format!("Only part of a mailbox can be read. {}", advice(&lacking)))
        }
        Ok(Reading::Forbidden) => if_forbidden.of(
            READ,
            format!(
                "Mail is not backed up: no mailbox that was tried may be read. {} If that is \
                 done, check the application's access policy in Exchange.",
                advice(&[READ, OTHER_READS[0].0, OTHER_READS[1].0])
            ),
        ),
        Ok(Reading::NoMailbox) => {
            Skipped.of(READ, "None of the users that were tried has a mailbox.")
        }
        Err(error) => Skipped.of(READ, format!("It could not be tried ({error}).")),
    };
    [read, check_writing(roles, is_allowed)]
}

async fn try_reading(graph: &Graph, stored: Option<Owner>) -> SourceResult<Reading> {
    let mut users = graph.list_users(&PagePosition::default()).await?.entries;
    users.retain(|user| !user.is_guest());
    users.sort_by_key(|user| user.mail.is_none());
    let candidates = users.iter().take(USERS_TRIED).map(|user| user.mailbox());
    let candidates: Vec<Owner> = stored.into_iter().chain(candidates).collect();
    let source = source_for(Workload::Mail, graph);
    let mut reading = Reading::NoMailbox;
    for owner in candidates {
        match source.presence(&owner).await? {
            Presence::Present => return Ok(Reading::Allowed(lacking_reads(graph, &owner).await?)),
            Presence::Forbidden | Presence::Refused => reading = Reading::Forbidden,
            Presence::Missing => {}
        }
    }
    Ok(reading)
}

async fn lacking_reads(graph: &Graph, owner: &Owner) -> SourceResult<Vec<&'static str>> {
    let mut lacking = Vec::new();
    for (permission, path) in OTHER_READS {
        match graph.mailbox(owner.id()).get(path).await {
            Err(error) if error.status() == Some(403) => lacking.push(permission),
            outcome => drop(outcome?),
        }
    }
    Ok(lacking)
}

/// Trying would be a write, so the token is searched. A role that Exchange assigns is not in it.
fn check_writing(roles: Option<&[String]>, may_read: bool) -> Check {
    const NEEDED: &str = "It is needed to restore mail, though not to back up.";
    let Some(roles) = roles else {
        return Skipped.of(WRITE, format!("{NEEDED} Only a write would show it."));
    };
    let lacking: Vec<_> =
        WRITES.into_iter().filter(|name| !roles.iter().any(|role| role == name)).collect();
    if lacking.is_empty() {
        Passed.of(WRITE, "The token lists what a restore of mail, calendars and contacts needs.")
    } else if may_read {
        let unless = "That is not needed if Exchange assigns the roles itself.";
        Warning.of(WRITE, format!("{NEEDED} {} {unless}", advice(&lacking)))
    } else {
        Skipped.of(WRITE, NEEDED)
    }
}

fn advice(permissions: &[&str]) -> String {
    format!(
        "On the app registration, add the Graph application permission(s) {} and grant admin \
         consent.",
        permissions.join(", ")
    )
}
