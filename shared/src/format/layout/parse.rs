//! Telling from a key what an object is, whose it is, and whether svc wrote it.

use super::{
    ACKNOWLEDGEMENT, AUDIT, CURSOR, DAMAGE, DATA, DATA_KEY, DRILLS, FAILURES, FILES, GAPS, HOLDS,
    INCIDENTS, INDEX, INDEX_MARK, LEASE, MANIFESTS, META, NAMES, REPLICATION, REPORTS, RUNS,
    SNAPSHOT_MARK, TENANT_REPORTS, TENANT_RUNS, TREE, VERIFICATION, decode_segment, segment,
};
use crate::format::timeline::{is_snapshot_id, snapshot_time};
use crate::model::{Owner, Workload};

/// What Windows and macOS add under names that could otherwise be ids.
const SYSTEM_NAMES: [&str; 3] = ["thumbs.db", "ehthumbs.db", "desktop.ini"];

/// What an object is, going by where it lies. A foreign file has the kind of its directory, since
/// it may be a copy of an object there, which an erasure must remove too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Manifest,
    Index,
    Page,
    Blob,
    /// The mark on a damaged blob, index or snapshot.
    DamageMark,
    Cursor,
    Lease,
    Names,
    Incidents,
    Verification,
    Acknowledgement,
    Hold,
    FailedRun,
    RunObject,
    Report,
    /// The note of a blob or an index that a copy has left out.
    Gap,
    /// The status of a snapshot's copy, or the note of a replica.
    Replication,
    Audit,
    DataKey,
    Other,
}

impl ObjectKind {
    /// Returns whether it is a job's note, working state or lease, and no part of a backup.
    pub fn is_bookkeeping(self) -> bool {
        use ObjectKind::*;
        match self {
            Manifest | Index | Page | Blob | Cursor | Names | DataKey | Other => false,
            DamageMark | Lease | Incidents | FailedRun | RunObject | Report | Gap | Replication
            | Audit | Verification | Acknowledgement | Hold => true,
        }
    }
}

/// What a key says of its object.
pub struct ParsedKey<'a> {
    pub kind: ObjectKind,
    /// `None` for a key that is not of the form `WORKLOAD/PURPOSE/OWNER/NAME`.
    pub owner: Option<Owner>,
    /// What follows the directory of its kind and its owner.
    pub name: &'a str,
}

impl<'a> ParsedKey<'a> {
    /// Returns what the object is named after: a snapshot id, an escaped file id, a checksum or a
    /// day, or `None` if the name lacks the form that svc gives to this kind of object.
    pub fn id(&self) -> Option<&'a str> {
        let stem = self.name.strip_suffix(".json");
        match self.kind {
            ObjectKind::Manifest => stem.filter(|id| is_snapshot_id(id)),
            ObjectKind::Index => stem?.strip_prefix(FILES).filter(|id| !id.contains('/')),
            ObjectKind::Page | ObjectKind::Blob | ObjectKind::DamageMark | ObjectKind::Gap => {
                is_checksum(self.name).then_some(self.name)
            }
            ObjectKind::Replication => {
                let (snapshot_id, _replica) = stem?.split_once('/')?;
                snapshot_time(snapshot_id).is_some().then_some(snapshot_id)
            }
            ObjectKind::FailedRun => stem,
            _ => None,
        }
    }
}

/// Classifies any key, svc's own or not.
pub fn parse(key: &str) -> ParsedKey<'_> {
    parse_owners_key(key).unwrap_or_else(|| {
        let (kind, name) = parse_tenants_key(key);
        ParsedKey { kind, owner: None, name }
    })
}

fn parse_owners_key(key: &str) -> Option<ParsedKey<'_>> {
    let mut parts = key.splitn(4, '/');
    let (workload, purpose, owner, name) =
        (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    let workload = Workload::ALL.into_iter().find(|known| known.name() == workload)?;
    let kind = match (purpose, name) {
        (META, CURSOR) => ObjectKind::Cursor,
        (META, LEASE) => ObjectKind::Lease,
        (META, NAMES) => ObjectKind::Names,
        (META, INCIDENTS) => ObjectKind::Incidents,
        (META, VERIFICATION) => ObjectKind::Verification,
        (META, ACKNOWLEDGEMENT) => ObjectKind::Acknowledgement,
        (MANIFESTS, _) => ObjectKind::Manifest,
        (INDEX, _) => ObjectKind::Index,
        (TREE, _) => ObjectKind::Page,
        (DATA, _) => ObjectKind::Blob,
        (DAMAGE, _) => ObjectKind::DamageMark,
        (FAILURES, _) => ObjectKind::FailedRun,
        (RUNS, _) => ObjectKind::RunObject,
        (REPORTS, _) => ObjectKind::Report,
        _ => ObjectKind::Other,
    };
    Some(ParsedKey { kind, owner: Some(owner_named(workload, owner)?), name })
}

fn parse_tenants_key(key: &str) -> (ObjectKind, &str) {
    if let Some((_owner, name)) = key.strip_prefix(REPLICATION).and_then(|it| it.split_once('/')) {
        return match name.strip_prefix(GAPS) {
            Some(name) => (ObjectKind::Gap, name),
            None => (ObjectKind::Replication, name),
        };
    }
    if key == DATA_KEY {
        return (ObjectKind::DataKey, key);
    }
    if key == DRILLS {
        return (ObjectKind::Verification, key);
    }
    let directories = [
        (AUDIT, ObjectKind::Audit),
        (HOLDS, ObjectKind::Hold),
        (TENANT_RUNS, ObjectKind::RunObject),
        (TENANT_REPORTS, ObjectKind::Report),
    ];
    directories
        .into_iter()
        .find_map(|(directory, kind)| Some((kind, key.strip_prefix(directory)?)))
        .unwrap_or((ObjectKind::Other, key))
}

/// Returns the owner whose directories have this name, or `None` if svc would not spell it so.
pub fn owner_named(workload: Workload, directory_name: &str) -> Option<Owner> {
    let owner = Owner::new(workload, &decode_segment(directory_name));
    (!directory_name.is_empty() && segment(owner.id()) == directory_name).then_some(owner)
}

/// Returns the id of the snapshot whose manifest has this key, or `None` for any other key.
pub fn snapshot_id_in(key: &str) -> Option<String> {
    let parsed = parse(key);
    if parsed.kind == ObjectKind::Manifest { parsed.id().map(str::to_owned) } else { None }
}

/// Returns whether svc could have written this key. It is strict where a name has a fixed form, and
/// otherwise accepts whatever a later release might add.
pub fn is_own(key: &str) -> bool {
    if !key.split('/').all(is_plain) {
        return false;
    }
    let parsed = parse(key);
    match parsed.kind {
        ObjectKind::Manifest | ObjectKind::Page | ObjectKind::Blob => parsed.id().is_some(),
        ObjectKind::DamageMark => parsed.id().is_some() || is_named_mark(parsed.name),
        _ => true,
    }
}

fn is_plain(name: &str) -> bool {
    let unescaped = name.replace('%', "");
    !name.is_empty()
        && segment(&unescaped) == unescaped
        && !name.starts_with('.')
        && !name.contains(".sync-conflict-")
        && !SYSTEM_NAMES.iter().any(|system| name.eq_ignore_ascii_case(system))
}

fn is_checksum(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_named_mark(name: &str) -> bool {
    (name.starts_with(INDEX_MARK) || name.starts_with(SNAPSHOT_MARK))
        && name.ends_with(".json")
        && !name.contains('/')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::Checksum;
    use crate::format::layout::Layout;

    #[test]
    fn every_key_of_the_layout_parses_as_what_it_was_made_from() {
        let (checksum, snapshot) = (Checksum::of(b""), "drv-snap-1798000000000-4f1c2a");
        let (hash, day) = (checksum.to_string(), jiff::civil::date(2027, 1, 2));
        for workload in Workload::ALL {
            let owner = Owner::new(workload, "a@b/c");
            let layout = Layout::new(&owner);
            for (key, kind, id) in [
                (layout.manifest(snapshot), ObjectKind::Manifest, Some(snapshot)),
                (layout.index("01A/B"), ObjectKind::Index, Some("01A%2FB")),
                (layout.pages() + &hash, ObjectKind::Page, Some(&hash)),
                (layout.blob(&checksum), ObjectKind::Blob, Some(&hash)),
                (layout.damage(&checksum), ObjectKind::DamageMark, Some(&hash)),
                (layout.failed_run(day), ObjectKind::FailedRun, Some("2027-01-02")),
                (layout.cursor(), ObjectKind::Cursor, None),
                (layout.lease(), ObjectKind::Lease, None),
                (layout.names(), ObjectKind::Names, None),
                (layout.incidents(), ObjectKind::Incidents, None),
                (layout.verification(), ObjectKind::Verification, None),
                (layout.acknowledgement(), ObjectKind::Acknowledgement, None),
                (layout.gap(&checksum), ObjectKind::Gap, Some(&hash)),
                (layout.index_gap("01AB"), ObjectKind::Gap, None),
                (
                    layout.replication_status(snapshot, "far"),
                    ObjectKind::Replication,
                    Some(snapshot),
                ),
                (layout.replica_note("1f", "far"), ObjectKind::Replication, None),
            ] {
                let parsed = parse(&key);
                assert_eq!((parsed.kind, parsed.id()), (kind, id), "{key}");
                assert!(is_own(&key), "{key}");
                assert!(key.starts_with(REPLICATION) || parsed.owner.as_ref() == Some(&owner));
            }
        }
    }

    #[test]
    fn only_names_that_svc_writes_are_its_own() {
        let manifest = |name: &str| format!("drive/manifests/ada/{name}");
        for own in [
            manifest("drv-snap-1798000000000-4f1c2a.json"),
            manifest("drv-snap-1798000000000-4f1c2a-1797000000000.json"),
            "site/index/a.example,1,2/files/01AB!7%20x.json".to_owned(),
            "_meta/runs/restore.destinations/state".to_owned(),
            "drive/added-later/ada/name".to_owned(),
        ] {
            assert!(is_own(&own), "{own}");
        }
        for foreign in [
            manifest("._drv-snap-1798000000000-4f1c2a.json"),
            manifest("drv-snap-1798000000000-4f1c2a (1).json"),
            manifest("drv-snap-1798000000000-4f1c2a-LAPTOP.json"),
            manifest("drv-snap-1798000000000-4f1c2a-2.json"),
            manifest("drv-snap-1798000000000-4f1c2a_conflict-20270102-120000.json"),
            manifest(""),
            "drive/index/ada/files/01AB.sync-conflict-20270102-120000-ABCDEFG.json".to_owned(),
            "drive/data/@eaDir/ada".to_owned(),
            "drive/data_$folder$".to_owned(),
            "drive/Thumbs.db".to_owned(),
        ] {
            assert!(!is_own(&foreign), "{foreign}");
        }
    }
}
