//! Turns what the owners have into the time, the storage and the bill of their first backups. The
//! counts of requests are those that the benchmarks measure.

use std::time::Duration;

use super::measure::{History, Measure, known_sum};
use crate::model::{
    Bottleneck, FirstBackupEstimate, GRAPH_SERVICE_LIMITS, GraphBudget, Milestone, PlannedOwner,
    S3_PRICES, S3Bill, TenantPolicy, VersionPolicy, Workload, WorkloadEstimate, time_in_mailbox,
};

/// To find a drive, begin its listing and read the permissions of its top folder.
const UNITS_OF_A_DRIVE: f64 = 12.0;
/// To find it again, for its history.
const UNITS_OF_A_HISTORY: f64 = 4.0;
/// To find a mailbox's folders by their roles, and to list its calendars and contacts.
const REQUESTS_OF_A_MAILBOX: f64 = 45.0;
const REQUESTS_OF_A_MAIL_FOLDER: f64 = 2.0;
/// A download, and a share of a page of the listing.
const REQUESTS_OF_AN_ITEM: f64 = 1.002;
/// The reads and the writes of one backup that finds ten changes.
const STORE_REQUESTS_OF_A_RUN: (f64, f64) = (81.0, 55.0);
const DAYS_OF_A_MONTH: f64 = 30.0;

/// All that an estimate is made from.
pub struct Estimator<'a> {
    /// The owners that have no snapshot.
    pub owners: Vec<(&'a PlannedOwner, &'a Measure)>,
    pub history: Option<History>,
    pub policy: &'a TenantPolicy,
    pub replicas: usize,
    pub budget: GraphBudget,
    pub mailboxes_at_once: usize,
}

/// What is known to be there. The unknown counts as nothing here.
#[derive(Clone, Copy, Default)]
struct Volume {
    parts: f64,
    files: f64,
    bytes: f64,
}

impl Estimator<'_> {
    /// Returns the estimate.
    pub fn estimate(&self) -> FirstBackupEstimate {
        let (drives, mail) = (self.volume(false), self.volume(true));
        let all = || self.owners.iter().map(|(_, measure)| measure);
        let has_counts = known_sum(all().map(|it| it.files)).is_some();
        let has_sizes = known_sum(all().map(|it| it.bytes)).is_some();
        let older = self.history.map(|history| Volume {
            parts: 0.0,
            files: drives.files * history.versions_per_file,
            bytes: drives.bytes * history.bytes_per_byte,
        });
        let snapshot_units = drives.parts * UNITS_OF_A_DRIVE + drives.files * REQUESTS_OF_AN_ITEM;
        let with_history = |older: Volume| {
            let listing_cost = f64::from(GRAPH_SERVICE_LIMITS.sharepoint_onedrive.listing_cost);
            let lists = self.version_lists(drives);
            let visits = drives.parts.min(lists) * UNITS_OF_A_HISTORY;
            let units = snapshot_units + visits + lists * listing_cost + older.files;
            self.milestone(units, drives.bytes + older.bytes)
        };
        let storage = drives.bytes + mail.bytes + older.unwrap_or_default().bytes;
        FirstBackupEstimate {
            workloads: Workload::ALL.into_iter().filter_map(|it| self.workload(it)).collect(),
            older_versions: older.map(|older| whole(older.files)),
            older_version_bytes: older.map(|older| whole(older.bytes)),
            until_snapshots: has_counts.then(|| self.milestone(snapshot_units, drives.bytes)),
            until_history: older.filter(|_| has_counts).map(with_history),
            storage_bytes: has_sizes.then(|| whole(storage)),
            bill: has_sizes.then(|| self.bill(drives, older.unwrap_or_default(), mail, storage)),
            prices: S3_PRICES,
            unknown: self.unknown(),
            assumptions: self.assumptions(),
        }
    }

    fn measures(&self, is_mail: bool) -> impl Iterator<Item = &Measure> {
        let is_wanted = move |it: &PlannedOwner| (it.owner.workload() == Workload::Mail) == is_mail;
        self.owners.iter().filter(move |(it, _)| is_wanted(it)).map(|(_, measure)| *measure)
    }

    fn volume(&self, is_mail: bool) -> Volume {
        self.measures(is_mail).fold(Volume::default(), |sum, it| Volume {
            parts: sum.parts + it.parts,
            files: sum.files + it.files.unwrap_or(0.0),
            bytes: sum.bytes + it.bytes.unwrap_or(0.0),
        })
    }

    fn workload(&self, workload: Workload) -> Option<WorkloadEstimate> {
        let own = self.owners.iter().filter(|(it, _)| it.owner.workload() == workload);
        let measures: Vec<&Measure> = own.map(|(_, measure)| *measure).collect();
        (!measures.is_empty()).then(|| WorkloadEstimate {
            workload,
            owners: measures.len() as u64,
            owners_unknown: measures.iter().filter(|it| it.gap.is_some()).count() as u64,
            files: known_sum(measures.iter().map(|it| it.files)).map(whole),
            bytes: known_sum(measures.iter().map(|it| it.bytes)).map(whole),
        })
    }

    fn version_lists(&self, drives: Volume) -> f64 {
        if self.policy.versions == VersionPolicy::None { 0.0 } else { drives.files }
    }

    /// Files and mail have separate limits and go side by side, so the slowest limit decides.
    fn milestone(&self, units: f64, bytes: f64) -> Milestone {
        let requests = |it: &Measure| {
            let folders = REQUESTS_OF_A_MAILBOX + it.parts * REQUESTS_OF_A_MAIL_FOLDER;
            Some(whole(folders + it.files? * REQUESTS_OF_AN_ITEM))
        };
        let each = || self.measures(true).filter_map(requests);
        let mailbox_requests = each().fold(0, u64::saturating_add);
        let shared_out = mailbox_requests.div_ceil(self.mailboxes_at_once.max(1) as u64);
        let per_hour = f64::from(GRAPH_SERVICE_LIMITS.sharepoint_onedrive.gigabytes_per_hour) * 1e9;
        let (time, limited_by) = [
            (time_in_mailbox(each().fold(shared_out, u64::max)), Bottleneck::Mailboxes),
            (Duration::from_secs(whole(bytes / per_hour * 3600.0)), Bottleneck::Bandwidth),
        ]
        .into_iter()
        .fold(
            (self.budget.time_for(whole(units)), Bottleneck::GraphBudget),
            |slowest, next| {
                if next.0 > slowest.0 { next } else { slowest }
            },
        );
        Milestone {
            seconds: time.as_secs(),
            limited_by,
            graph_units: whole(units),
            mailbox_requests,
        }
    }

    fn bill(&self, drives: Volume, older: Volume, mail: Volume, storage: f64) -> S3Bill {
        let stores = (1 + self.replicas) as f64;
        // A file is a blob and an index, which its history writes a second time.
        let objects = 2.0 * drives.files + older.files + mail.files;
        let (reads, writes) = STORE_REQUESTS_OF_A_RUN;
        let one_night = S3_PRICES.of_requests(reads, writes) * self.owners.len() as f64;
        let first = S3_PRICES.of_requests(objects, objects + self.version_lists(drives));
        let locks = S3_PRICES.of_requests(drives.files, objects) * self.lock_moves_a_month();
        let monthly_storage = S3_PRICES.of_storage(storage) * stores;
        let monthly_requests = one_night * DAYS_OF_A_MONTH * stores + locks;
        S3Bill {
            first_backup: (first + one_night) * stores,
            monthly_storage,
            monthly_requests,
            monthly: monthly_storage + monthly_requests,
        }
    }

    /// The date of a lock is moved on every object whenever its spare days are used up.
    fn lock_moves_a_month(&self) -> f64 {
        let retention = self.policy.backup_options().retention();
        retention.map_or(0.0, |it| DAYS_OF_A_MONTH / f64::from(it.spare_days().max(1)))
    }

    fn unknown(&self) -> Vec<String> {
        let gaps = self.owners.iter().filter_map(|(it, measure)| {
            let (name, workload) = (&it.name, it.owner.workload());
            let why = measure.gap.as_ref()?.trim_end_matches('.');
            Some(format!("How much {name} ({workload}) has is unknown: {why}."))
        });
        let history = "How many older versions there are is unknown: no file's could be listed.";
        self.history.is_none().then(|| history.to_owned()).into_iter().chain(gaps).collect()
    }

    fn assumptions(&self) -> Vec<String> {
        let (per_minute, limits) = (u64::from(self.budget.per_minute()), GRAPH_SERVICE_LIMITS);
        let mut all = Vec::new();
        if self.measures(false).next().is_some() {
            all.push(format!(
                "Files take as long as Microsoft's limits need: {per_minute} Graph units a minute, \
                 {} a day, and {} GB an hour. A slower network or store takes longer.",
                per_minute * u64::from(GraphBudget::MINUTES_PER_DAY),
                limits.sharepoint_onedrive.gigabytes_per_hour
            ));
            all.push(format!(
                "Sizes are Graph's. The numbers of files and of older versions (--versions {}) come \
                 from a sample. Items that are shared by themselves take {} more units each, which \
                 are not counted.",
                self.policy.versions, limits.sharepoint_onedrive.permission_cost
            ));
        }
        if self.measures(true).next().is_some() {
            all.push(format!(
                "Each mailbox takes {} requests in {} minutes, and {} are read at once, beside the \
                 files. The size of a message comes from a sample. Events and contacts are not \
                 counted.",
                limits.outlook.requests_per_window,
                limits.outlook.window_duration_ms / 60_000,
                self.mailboxes_at_once
            ));
        }
        all.push(
            "Storage is before compression, which lowers it, and before later changes, which raise \
             it. Each owner has one backup a night, with ten changes."
                .to_owned(),
        );
        all.push(format!(
            "Prices are those of S3 Standard in us-east-1 in 2024: ${} for a GiB and month, ${} for \
             1,000 writes and ${} for 1,000 reads. Upkeep, restores and a stack cost extra.",
            S3_PRICES.gib_month, S3_PRICES.thousand_writes, S3_PRICES.thousand_reads
        ));
        if self.replicas > 0 {
            let replicas = self.replicas;
            all.push(format!("The bill includes {replicas} replica(s), at the same prices."));
        }
        if let Some(days) = self.policy.retention_days {
            all.push(format!("The bill includes renewing locks of {days} day(s) on every object."));
        }
        all
    }
}

/// Rounds a figure for the result. One that is too large becomes the largest number.
pub fn whole(figure: f64) -> u64 {
    figure.round() as u64
}
