//! Formats the results of `prune` and `stats`.

use svc_shared::{
    KeptSnapshot, OwnerStats, PruneResult, Snapshot, StorageUsage, TenantStats, Volume,
};

use super::coverage::{item_noun, marked};
use super::listings::{condition, taken};
use super::{Mark, Text, count, grouped, size, time};

/// Adds the snapshots that a prune keeps and removes, and the space that it frees.
pub(super) fn prune(text: &mut Text, result: &PruneResult) {
    if let Some(until) = result.deferred_until {
        text.success(format!("No prune is due. One will be by {}.", time(until)));
        return;
    }
    let (keep, remove, free) = if result.dry_run {
        ("Would keep", "Would remove", "Would free")
    } else {
        ("Kept", "Removed", "Freed")
    };
    text.success(format!("{keep} {}:", count(result.snapshots_kept, "snapshot")));
    if !result.kept.is_empty() {
        let rows = result.kept.iter().map(|kept| {
            let [id, taken, health, scope] = cells(&kept.snapshot);
            [id, taken, health, scope, why(kept)]
        });
        text.table(["Snapshot", "Taken", "Health", "Scope", "Why"], rows);
    }
    if result.removed.is_empty() {
        text.success(format!("{remove} no snapshot."));
    } else {
        text.success(format!("{remove} {}:", count(result.snapshots_removed, "snapshot")));
        text.table(["Snapshot", "Taken", "Health", "Scope"], result.removed.iter().map(cells));
    }
    if result.versions_removed > 0 {
        text.success(format!("{remove} {}.", count(result.versions_removed, "older version")));
    }
    text.success(format!("{free} {}.", volume(result.freed, "object")));
    if result.retained.objects > 0 {
        let until = result
            .retained_until
            .map(|until| format!(", the last until {}", time(until)))
            .unwrap_or_default();
        let retained = volume(result.retained, "object");
        text.warning(format!(
            "Object Lock retains {retained}{until}. A prune after that frees what they hold."
        ));
    }
    text.list(Mark::Warning, &result.warnings);
}

fn cells(snapshot: &Snapshot) -> [String; 4] {
    let scope = snapshot.scope.clone().unwrap_or_else(|| "all".to_owned());
    [snapshot.snapshot_id.clone(), taken(snapshot), condition(snapshot), scope]
}

fn why(kept: &KeptSnapshot) -> String {
    let reasons: Vec<_> = kept.reasons.iter().map(ToString::to_string).collect();
    reasons.join(", ")
        + &kept.locked_until.map(|until| format!(" until {}", time(until))).unwrap_or_default()
}

fn volume(volume: Volume, noun: &str) -> String {
    format!("{} in {}", size(volume.bytes), count(volume.objects, noun))
}

/// Formats a tenant's statistics: a row for each owner, and then the totals.
pub fn stats(stats: &TenantStats) -> Text {
    let mut text = Text::default();
    if !stats.owners.is_empty() {
        let rows = stats.owners.iter().map(|stats| {
            let usage = &stats.usage;
            [
                whose(stats),
                grouped(usage.snapshots),
                usage.latest_snapshot_at.map_or_else(|| "-".to_owned(), time),
                size(usage.logical_bytes),
                size(usage.stored_bytes),
                ratio(usage),
            ]
        });
        text.table(["Backups of", "Snapshots", "Latest", "Logical", "Stored", "Dedup"], rows);
        text.plain("");
    }
    text.heading(format!("Tenant {}", stats.tenant_id));
    let mut nouns = stats.owners.iter().map(|it| item_noun(&it.owner));
    figures(&mut text, &stats.usage, nouns.find(|noun| *noun != "file").unwrap_or("file"));
    text
}

/// Formats the statistics of one owner or site.
pub fn owner_stats(stats: &OwnerStats) -> Text {
    let mut text = Text::default();
    text.heading(format!("Backups of {}", whose(stats)));
    figures(&mut text, &stats.usage, item_noun(&stats.owner));
    text
}

fn whose(stats: &OwnerStats) -> String {
    stats.name.as_ref().map_or_else(|| stats.owner.to_string(), |name| marked(&stats.owner, name))
}

fn figures(text: &mut Text, usage: &StorageUsage, noun: &str) {
    let span = usage.oldest_snapshot_at.zip(usage.latest_snapshot_at);
    let span = span
        .map(|(oldest, latest)| format!(", from {} to {}", time(oldest), time(latest)))
        .unwrap_or_default();
    for (name, figure) in [
        ("Snapshots", format!("{}{span}", grouped(usage.snapshots))),
        ("Latest", format!("{} in {}", size(usage.latest_bytes), count(usage.latest_files, noun))),
        ("Logical", format!("{}, as a separate copy of every snapshot", size(usage.logical_bytes))),
        ("Stored", size(usage.stored_bytes)),
        ("  Content", format!("{}, older versions included", volume(usage.content, "blob"))),
        ("  Metadata", volume(usage.metadata, "object")),
        ("Deduplication", ratio(usage)),
    ] {
        text.plain(format!("{name:15}{figure}"));
    }
}

fn ratio(usage: &StorageUsage) -> String {
    usage.deduplication_ratio.map_or_else(|| "-".to_owned(), |ratio| format!("{ratio:.2}x"))
}
