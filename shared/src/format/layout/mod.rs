//! The key of every object. [`Layout`] makes an owner's keys, and [`parse`] reads any key.

mod hold;
mod parse;

use jiff::civil::Date;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub use self::hold::{HoldKey, holds_of};
pub use self::parse::{ObjectKind, ParsedKey, is_own, owner_named, parse, snapshot_id_in};
use crate::crypto::Checksum;
use crate::model::{Owner, Workload};

// The tenant's own objects.
pub const AUDIT: &str = "_meta/audit/";
/// Inside the audit trail, because a purge deletes that last and every function may write there.
pub const ERASURES: &str = "_meta/audit/erasures/";
pub const HOLDS: &str = "_meta/holds/";
pub const DRILLS: &str = "_meta/drills.json";
pub const TENANT_REPORTS: &str = "_meta/reports/";
pub const DATA_KEY: &str = "_meta/dek.enc";
pub const REPLICA_MARKER: &str = "_meta/replica.marker";
const TENANT_RUNS: &str = "_meta/runs/";
pub const REPLICATION: &str = "_meta/replication/";

// The purposes: an owner's keys are `WORKLOAD/PURPOSE/OWNER/NAME`.
pub const META: &str = "_meta";
pub const MANIFESTS: &str = "manifests";
pub const INDEX: &str = "index";
pub const TREE: &str = "tree";
pub const DATA: &str = "data";
pub const DAMAGE: &str = "damage";
pub const FAILURES: &str = "failures";
pub const RUNS: &str = "runs";
pub const REPORTS: &str = "reports";
pub const STAGING: &str = "staging";

// Names, and the beginnings of names.
const ACKNOWLEDGEMENT: &str = "acknowledged.json";
const CURSOR: &str = "delta.json";
const INCIDENTS: &str = "incidents.json";
const LAST_PRUNE: &str = "pruned.json";
const LEASE: &str = "lease.json";
const NAMES: &str = "names.json";
const VERIFICATION: &str = "verified.json";
const FILES: &str = "files/";
const GAPS: &str = "gaps/";
/// The marks of indexes and of snapshots sort after every checksum, so those of blobs come first.
pub const INDEX_MARK: &str = "index-";
pub const SNAPSHOT_MARK: &str = "snapshot-";

/// Ids come from outside, so whatever could change a key's shape is escaped. Graph's own ids pass
/// unchanged.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',').remove(b'!');

/// Makes the keys of one owner's objects. A method with a plural name returns a directory, with its
/// closing slash, and one with a singular name returns a key.
#[derive(Clone)]
pub struct Layout {
    workload: Workload,
    owner: String,
    /// Where pages go that only last as long as a run.
    run_pages: Option<String>,
}

impl Layout {
    pub fn new(owner: &Owner) -> Self {
        Self { workload: owner.workload(), owner: segment(owner.id()), run_pages: None }
    }

    /// Returns a layout that keeps pages among a run's objects, so that they are removed with the
    /// run.
    pub fn with_pages_in(self, run_directory: &str) -> Self {
        Self { run_pages: Some(format!("{run_directory}map/")), ..self }
    }

    /// Returns the owner's directory for one purpose.
    pub fn directory(&self, purpose: &str) -> String {
        format!("{}{}/", workload_directory(self.workload, purpose), self.owner)
    }

    pub fn blobs(&self) -> String {
        self.directory(DATA)
    }

    pub fn blob(&self, checksum: &Checksum) -> String {
        format!("{}{checksum}", self.blobs())
    }

    pub fn damages(&self) -> String {
        self.directory(DAMAGE)
    }

    pub fn damage(&self, checksum: &Checksum) -> String {
        format!("{}{checksum}", self.damages())
    }

    pub fn pages(&self) -> String {
        self.run_pages.clone().unwrap_or_else(|| self.directory(TREE))
    }

    pub fn manifests(&self) -> String {
        self.directory(MANIFESTS)
    }

    pub fn manifest(&self, snapshot_id: &str) -> String {
        format!("{}{}.json", self.manifests(), segment(snapshot_id))
    }

    pub fn indexes(&self) -> String {
        format!("{}{FILES}", self.directory(INDEX))
    }

    pub fn index(&self, file_id: &str) -> String {
        format!("{}{}.json", self.indexes(), segment(file_id))
    }

    pub fn runs(&self) -> String {
        self.directory(RUNS)
    }

    pub fn staging(&self) -> String {
        self.directory(STAGING)
    }

    /// Returns the key of a large blob whose checksum is not known yet.
    pub fn staged(&self, item_id: &str, unique: &str) -> String {
        format!("{}{}-{unique}", self.staging(), segment(item_id))
    }

    /// Returns the key of the status of a snapshot's copy to one replica.
    pub fn replication_status(&self, snapshot_id: &str, replica: &str) -> String {
        format!("{}{}/{}.json", self.replication(), segment(snapshot_id), segment(replica))
    }

    pub fn replica_notes(&self) -> String {
        self.replication() + "replicas/"
    }

    pub fn replica_note(&self, location_hash: &str, replica: &str) -> String {
        format!("{}{location_hash}/{}.json", self.replica_notes(), segment(replica))
    }

    pub fn gaps(&self) -> String {
        self.replication() + GAPS
    }

    /// Returns the key of the note that a copy has left a blob out.
    pub fn gap(&self, checksum: &Checksum) -> String {
        format!("{}{checksum}", self.gaps())
    }

    pub fn index_gaps(&self) -> String {
        self.gaps() + "index/"
    }

    /// Returns the key of the note that a copy has left a file's index out.
    pub fn index_gap(&self, file_id: &str) -> String {
        format!("{}{}.json", self.index_gaps(), segment(file_id))
    }

    pub fn cursor(&self) -> String {
        self.directory(META) + CURSOR
    }

    pub fn incidents(&self) -> String {
        self.directory(META) + INCIDENTS
    }

    pub fn last_prune(&self) -> String {
        self.directory(META) + LAST_PRUNE
    }

    pub fn verification(&self) -> String {
        self.directory(META) + VERIFICATION
    }

    pub fn acknowledgement(&self) -> String {
        self.directory(META) + ACKNOWLEDGEMENT
    }

    pub fn names(&self) -> String {
        self.directory(META) + NAMES
    }

    pub fn name_tag(&self, tag: &str) -> String {
        self.directory(META) + &name_tag(tag)
    }

    pub fn failed_run(&self, day: Date) -> String {
        format!("{}{day}.json", self.directory(FAILURES))
    }

    /// Returns the directory of all that is recorded about the owner's copies. A user's mailbox
    /// has the id of their OneDrive, and is copied and erased apart from it.
    pub fn replication(&self) -> String {
        let ending = if self.workload == Workload::Mail { ".mail" } else { "" };
        format!("{REPLICATION}{}{ending}/", self.owner)
    }

    pub fn lease(&self) -> String {
        format!("{}{LEASE}", self.directory(META))
    }
}

/// Returns the directory of a job's run objects, and the key of its report. A job without an owner
/// keeps them in `_meta`.
pub fn run_keys(owner: Option<&Owner>, job_id: &str) -> (String, String) {
    let directory = |purpose| {
        owner.map_or_else(
            || format!("_meta/{purpose}/"),
            |owner| Layout::new(owner).directory(purpose),
        )
    };
    (
        format!("{}{}/", directory(RUNS), segment(job_id)),
        format!("{}{}.json", directory(REPORTS), segment(job_id)),
    )
}

/// Returns the directory that holds every owner's directory for one purpose.
pub fn workload_directory(workload: Workload, purpose: &str) -> String {
    format!("{workload}/{purpose}/")
}

pub fn name_tag(tag: &str) -> String {
    format!("name-{tag}")
}

/// Returns an object's directory, which its encryption is bound to.
pub fn scope_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Escapes an id for use as one part of a key.
pub fn segment(id: &str) -> String {
    utf8_percent_encode(id, ESCAPED).to_string()
}

/// Undoes [`segment`].
pub fn decode_segment(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}
