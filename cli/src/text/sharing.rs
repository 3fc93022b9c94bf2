//! Formats who had access, and how that changed.

use svc_shared::{
    AccessRole, ClosedItem, ClosedReason, DifferenceKind, Grant, GranteeKind, ItemKind,
    ItemSharing, RestoredSharing, SharingChange, SharingDifference, SharingResult,
};

use super::browse::path;
use super::{Mark, Text, count, time};

/// Formats the result of `sharing`, a row for each grant, and warns of anonymous links.
pub fn sharing(result: &SharingResult) -> Text {
    let mut text = Text::default();
    text.whole_table(["Who", "Role", "Through", "Path"], result.items.iter().flat_map(rows));
    let items = count(result.items.len() as u64, "item");
    let id = &result.snapshot_id;
    text.success(format!(
        "The sharing of {items} in snapshot {id}, taken {}.",
        time(result.created_at)
    ));
    let is_anonymous = |grant: &Grant| grant.grantee.kind == GranteeKind::Anyone;
    let open =
        result.items.iter().filter(|item| item.grants.iter().flatten().any(is_anonymous)).count();
    if open > 0 {
        text.warning(format!("{} had an anonymous link.", count(open as u64, "item")));
    }
    if result.is_truncated {
        text.warning(format!("The list stopped at {items}. Name a folder to see the others."));
    }
    text.list(Mark::Warning, &result.warnings);
    text
}

/// Adds a table of the grants that were revoked and granted.
pub(super) fn sharing_changes(text: &mut Text, changes: &[SharingChange]) {
    let mut rows = Vec::new();
    for change in changes {
        for (word, grants) in [("revoked", &change.removed), ("granted", &change.added)] {
            rows.extend(
                grants.iter().map(|it| {
                    [word.to_owned(), who(it), role(it), through(it), path(&change.item)]
                }),
            );
        }
    }
    text.whole_table(["Access", "Who", "Role", "Through", "Path"], rows.into_iter());
}

/// Adds what a restore or a rollback has closed, and which grants it has not given back.
pub(super) fn restored_sharing(text: &mut Text, sharing: &RestoredSharing, is_dry_run: bool) {
    let lead = if is_dry_run { "Would close" } else { "Closed" };
    text.list(Mark::Warning, sharing.closed.iter().map(|item| closed(lead, item)));
    text.list(Mark::Warning, sharing.differences.iter().map(difference));
    if sharing.grants_differing > 0 {
        let grants = count(sharing.grants_differing, "grant");
        text.warning(format!("{grants} not as in the snapshot."));
    }
}

fn closed(lead: &str, item: &ClosedItem) -> String {
    let why = match item.reason {
        ClosedReason::WiderThanThen => "its folder admits people who could not read it then",
        ClosedReason::WiderThanNow => "its folder admits people who cannot read the original now",
        ClosedReason::NotRecorded => "the snapshot does not say who could read it",
        ClosedReason::OtherTenant => "no sharing carries over to another tenant",
        _ => "the live permissions cannot be read",
    };
    let slash = if item.kind == ItemKind::Folder { "/" } else { "" };
    format!("{lead}: {}{slash} -- {why}", item.path)
}

fn difference(SharingDifference { path, kind, grant, reason, .. }: &SharingDifference) -> String {
    let lead = if *kind == DifferenceKind::Missing { "Not granted" } else { "Also granted" };
    format!("{lead}: {path}, {} for {} -- {reason}", role(grant), who(grant))
}

fn rows(listed: &ItemSharing) -> Vec<[String; 4]> {
    let mut place = path(&listed.item);
    if let Some(folder) = &listed.inherited_from {
        place += &format!(" (from {folder})");
    }
    if listed.is_outdated {
        place += " (as an earlier backup read it)";
    }
    match &listed.grants {
        Some(grants) => grants
            .iter()
            .map(|grant| [who(grant), role(grant), through(grant), place.clone()])
            .collect(),
        None => vec![["unknown".to_owned(), "-".to_owned(), "-".to_owned(), place]],
    }
}

fn who(Grant { grantee, .. }: &Grant) -> String {
    let remark = match grantee.kind {
        GranteeKind::Anyone => return "ANYONE".to_owned(),
        GranteeKind::AllStaff => return "all staff".to_owned(),
        GranteeKind::User => "",
        GranteeKind::Guest => " (guest)",
        GranteeKind::Group => " (group)",
        GranteeKind::GroupOwners => " (a group's owners)",
        GranteeKind::SiteGroup => " (site group)",
        GranteeKind::Application => " (application)",
        _ => " (other)",
    };
    let name =
        [&grantee.email, &grantee.name, &grantee.login, &grantee.id].into_iter().flatten().next();
    format!("{}{remark}", name.map_or("unnamed", String::as_str))
}

fn role(grant: &Grant) -> String {
    let word = match grant.role {
        AccessRole::Owner => "owner",
        AccessRole::Write => "write",
        AccessRole::Read => "read",
        _ => "other",
    };
    word.to_owned()
}

fn through(grant: &Grant) -> String {
    let mut words = match grant.link {
        None => "grant",
        Some(_) if grant.grantee.kind == GranteeKind::Anyone => "ANONYMOUS LINK",
        Some(_) => "link",
    }
    .to_owned();
    if grant.link.is_some_and(|link| link.has_password) {
        words += ", password";
    }
    if grant.link.is_some_and(|link| link.prevents_download) {
        words += ", no download";
    }
    if let Some(end) = grant.expires_at {
        words += &format!(", until {}", time(end));
    }
    words
}
