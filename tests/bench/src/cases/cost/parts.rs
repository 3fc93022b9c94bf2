//! Measures each part of a month's work, through real jobs.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use svc_graph_sim::{Drive, Fault, When};

use crate::arguments::Arguments;
use crate::drives::{self, EDITS, SMALL_FILES, SOURCE};
use crate::measure::{self, Run};
use crate::report::Failures;
use crate::stack::{BUDGET_SETTING, Jobs, Stack};
use crate::svc::{REPLICA, expect};
use crate::testbed::{Testbed, USERS_ONLY};
use crate::usage::Usage;

/// How many the policy keeps, which is also how many a month makes.
pub const SNAPSHOTS: u64 = 30;
pub const RETENTION_DAYS: u32 = 30;
pub const VERIFY_PERCENT: u32 = 1;
/// As many as a tenant's backup has under way.
pub const OWNERS_AT_ONCE: u64 = 16;
/// Longer than the budget remembers a grant.
const BUDGET_RECOVERY: Duration = Duration::from_secs(65);
/// Longer than a function sleeps, so that the wait is a delayed message.
const WAIT_SECONDS: u32 = 7;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    First,
    Unchanged,
    FullListing,
    Backup,
    Prune,
    FullPrune,
    Replicate,
    Verify,
    CleanUp,
    UpkeepCleanUp,
    Wait,
    Schedule,
    LockEdits,
    LockDate,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::First => "First backup",
            Self::Unchanged => "Backup, no change",
            Self::FullListing => "Backup with a full listing, no change",
            Self::Backup => "Backup, 10 edits",
            Self::Prune => "The policy's prune, on a night in the middle of the month",
            Self::FullPrune => "A prune of a month's snapshots, and its second clean-up",
            Self::Replicate => "The policy's copy to a replica",
            Self::Verify => "The policy's verification of a sample",
            Self::CleanUp => "Second clean-up of a backup and a prune",
            Self::UpkeepCleanUp => "Second clean-up of a copy and a verification",
            Self::Wait => "What one wait for Graph adds to a backup",
            Self::Schedule => "The schedule's own job, for each owner's backup and prune",
            Self::LockEdits => "What Object Lock adds to a backup with edits",
            Self::LockDate => "Moving the Object Lock date",
        }
    }
}

/// What has been measured. A part is absent if its jobs failed.
#[derive(Default)]
pub struct Parts {
    usage: BTreeMap<Part, Usage>,
    pub files: u64,
    /// What the store holds after the first backup.
    pub stored_bytes: f64,
    /// How many days pass before a lock's date has to be moved.
    pub lock_spare_days: f64,
}

impl Parts {
    /// Runs the jobs, and shows each part to `print` as soon as it is known.
    pub fn measure(arguments: &Arguments, failures: &Failures, print: fn(Part, &Usage)) -> Self {
        let parts = Self { files: arguments.scaled(SMALL_FILES).max(EDITS), ..Self::default() };
        let mut meter = Meter { arguments, failures, print, parts };
        failures.check("one user's month", meter.month());
        failures.check("the schedule's own job", meter.schedule());
        failures.check("Object Lock", meter.locks());
        meter.parts
    }

    pub fn get(&self, part: Part) -> Option<&Usage> {
        self.usage.get(&part)
    }
}

struct Meter<'a> {
    arguments: &'a Arguments,
    failures: &'a Failures,
    print: fn(Part, &Usage),
    parts: Parts,
}

impl Meter<'_> {
    fn record(&mut self, part: Part, usage: Usage) {
        (self.print)(part, &usage);
        self.parts.usage.insert(part, usage);
    }

    /// Records what `usage` has more of than another part.
    fn record_beyond(&mut self, part: Part, usage: &Usage, other: Part) -> Result<()> {
        let other = self.parts.get(other).with_context(|| format!("it needs: {}", other.name()))?;
        self.record(part, usage.beyond(other));
        Ok(())
    }

    fn month(&mut self) -> Result<()> {
        let testbed = Testbed::new(self.arguments, "cost")?;
        let mut user = User::new(&testbed, self.parts.files)?;
        user.stack.register("")?;
        self.record(Part::First, user.backup("", user.files)?.1);
        let stats = testbed.set_up("stats")?.json()?;
        self.parts.stored_bytes = stats["stored_bytes"].as_f64().context("stats has no size")?;
        if env::var(BUDGET_SETTING).is_ok_and(|budget| budget != "0") {
            thread::sleep(BUDGET_RECOVERY);
        }

        let kept = self.arguments.scaled(SNAPSHOTS).clamp(2, SNAPSHOTS);
        let policy = format!("--keep-last {kept}");
        user.pass_nights_until(kept - 2)?;
        // A policy's first prune does more than those that follow.
        user.night(&policy)?;

        let failures = self.failures;
        failures.check("backups without a change", self.quiet_backups(&user));
        user.pass_nights_until(kept + kept / 2 - 2)?;
        failures.check("a night with upkeep", self.upkeep(&mut user, &policy));
        failures.check("a wait for Graph", self.wait(&mut user));
        user.pass_nights_until(2 * kept - 1)?;
        failures.check("a full prune", self.full_prune(&user, kept));
        let verify = testbed.set_up(&format!("drive verify -s latest --owner {SOURCE}"))?;
        expect(&verify, "/passed", user.files)
    }

    fn quiet_backups(&mut self, user: &User) -> Result<()> {
        self.record(Part::Unchanged, user.backup("", 0)?.1);
        // A link that has expired leads to the same listing as one that is 30 days old.
        user.drive.reset_delta();
        self.record(Part::FullListing, user.backup("", 0)?.1);
        Ok(())
    }

    fn upkeep(&mut self, user: &mut User, policy: &str) -> Result<()> {
        let replica = format!("{REPLICA}.json");
        user.testbed.set_up(&format!("replicate --owner {SOURCE} --target-config {replica}"))?;
        let jobs =
            user.night(&format!("{policy} --replica {replica} --verify-sample {VERIFY_PERCENT}"))?;
        self.record(Part::Backup, jobs.of("backup"));
        self.record(Part::Prune, jobs.of("prune"));
        self.record(Part::Replicate, jobs.of("replicate"));
        self.record(Part::Verify, jobs.of("verify"));
        let clean_ups = user.stack.clean_up_again(&jobs)?;
        self.record(Part::CleanUp, clean_ups.of("backup") + clean_ups.of("prune"));
        self.record(Part::UpkeepCleanUp, clean_ups.of("replicate") + clean_ups.of("verify"));
        Ok(())
    }

    /// A policy's prune can put off its work for a month. One that is asked for by name cannot.
    fn full_prune(&mut self, user: &User, kept: u64) -> Result<()> {
        let line = format!("drive prune --owner {SOURCE} --keep-last {kept} --yes");
        let (run, jobs) = user.stack.queue(&line)?;
        self.record(Part::FullPrune, jobs.total() + user.stack.clean_up_again(&jobs)?.total());
        expect(&run, "/snapshots_kept", kept)
    }

    fn wait(&mut self, user: &mut User) -> Result<()> {
        let throttle = Fault::throttle(429, WAIT_SECONDS);
        let rule = user.testbed.graph.inject(When::content().once(), throttle);
        user.edit()?;
        let (_, usage) = user.backup("", EDITS)?;
        ensure!(rule.fired() == 1, "the backup was not made to wait");
        self.record_beyond(Part::Wait, &usage, Part::Backup)
    }

    fn schedule(&mut self) -> Result<()> {
        let testbed = Testbed::new(self.arguments, "cost-schedule")?;
        let (stack, owners) = (Stack::serving(&testbed)?, self.arguments.scaled(OWNERS_AT_ONCE));
        let (drives, policy) = (testbed.add_owners(owners)?, format!("--keep-last {SNAPSHOTS}"));
        // A policy's first prune does more than those that follow.
        scheduled_run(&stack, &policy, 0)?;
        for drive in drives {
            drive.write("new.txt", "new")?;
        }
        let jobs = scheduled_run(&stack, &policy, owners)?;
        self.record(Part::Schedule, jobs.of("backup_all") * (1.0 / owners as f64));
        Ok(())
    }

    /// A bucket that can lock may change what the other jobs ask, so this has a tenant of its own.
    fn locks(&mut self) -> Result<()> {
        let testbed = Testbed::new(self.arguments, "cost-locks")?;
        let mut user = User::new(&testbed, self.parts.files)?;
        let retention = |days| format!("--retention-days {days}");
        let mut first =
            testbed.svc.line(&format!("drive backup -o {SOURCE} {}", retention(RETENTION_DAYS)));
        let first = measure::run(first.env("SVC_STORE_OBJECT_LOCK", "true"))?;
        let hours_left = locked_until(&first)?.duration_since(Timestamp::now()).as_hours();
        self.parts.lock_spare_days = hours_left as f64 / 24.0 - f64::from(RETENTION_DAYS);

        user.stack.register("")?;
        // The stack tests a store at its first job there, and each function unwraps the key.
        user.edit()?;
        user.backup(&retention(RETENTION_DAYS), EDITS)?;
        user.edit()?;
        let (_, usage) = user.backup(&retention(RETENTION_DAYS), EDITS)?;
        self.record_beyond(Part::LockEdits, &usage, Part::Backup)?;

        // A longer retention moves the date, as the passing of days would.
        let (moved, usage) = user.backup(&retention(3 * RETENTION_DAYS), 0)?;
        ensure!(locked_until(&moved)? > locked_until(&first)?, "the date has not moved");
        self.record_beyond(Part::LockDate, &usage, Part::Unchanged)
    }
}

/// A tenant's one user, who has the small drive.
struct User<'a> {
    testbed: &'a Testbed,
    stack: Stack<'a>,
    drive: Drive,
    files: u64,
    nights: u64,
}

impl<'a> User<'a> {
    fn new(testbed: &'a Testbed, files: u64) -> Result<Self> {
        let (stack, drive) = (Stack::serving(testbed)?, testbed.add_source(files)?);
        Ok(Self { testbed, stack, drive, files, nights: 0 })
    }

    fn edit(&mut self) -> Result<()> {
        self.nights += 1;
        drives::edit(&self.drive, self.files, self.nights, EDITS)
    }

    /// Queues a backup, and fails unless it stores exactly `files` files.
    fn backup(&self, flags: &str, files: u64) -> Result<(Run, Usage)> {
        let (run, jobs) = self.stack.queue(&format!("drive backup --owner {SOURCE} {flags}"))?;
        expect(&run, "/summary/files_stored", files)?;
        Ok((run, jobs.total()))
    }

    /// Makes a day's edits, and runs what the schedule would under this policy.
    fn night(&mut self, policy: &str) -> Result<Jobs> {
        self.edit()?;
        scheduled_run(&self.stack, policy, EDITS)
    }

    /// Makes snapshots on this machine, which is quicker, until that many follow the first.
    fn pass_nights_until(&mut self, nights: u64) -> Result<()> {
        while self.nights < nights {
            self.edit()?;
            self.testbed.set_up(&format!("drive backup --owner {SOURCE}"))?;
        }
        Ok(())
    }
}

/// Runs the job that the schedule starts, and fails unless it stores exactly `files` files.
fn scheduled_run(stack: &Stack, policy: &str, files: u64) -> Result<Jobs> {
    stack.register(&format!("{USERS_ONLY} {policy}"))?;
    let (run, jobs) = stack.queue("backup --all --upkeep")?;
    expect(&run, "/summary/files_stored", files)?;
    Ok(jobs)
}

fn locked_until(backup: &Run) -> Result<Timestamp> {
    serde_json::from_value(backup.json()?["summary"]["locked_until"].take())
        .context("the backup gives no date for its lock")
}
