//! Turns measured counts into a monthly bill and the length of a first backup.

use anyhow::{Context, Result};

use super::parts::{OWNERS_AT_ONCE, Part, Parts, RETENTION_DAYS, SNAPSHOTS, VERIFY_PERCENT};
use super::prices::{self, GIB, LAMBDA_LOG_BYTES, S3_GB_MONTH};
use super::template::Template;
use crate::cases::FUNCTIONS;
use crate::drives::EDITS;
use crate::report::{self, COUNT, Target, Unit};
use crate::usage::{Count, Usage};

const DAYS: f64 = 30.0;
const SWEEPS_A_DAY: f64 = 144.0;
/// Lambda keeps five long polls of 20 seconds open on an idle queue.
const POLLS_A_DAY: f64 = 5.0 * 3.0 * 1440.0;
/// What the sweep does to start one job's second clean-up.
const SWEEP_OF_A_JOB: [(Count, f64); 3] =
    [(Count::DynamodbReads, 2.0), (Count::DynamodbWrites, 2.0), (Count::SqsRequests, 1.0)];
/// The ledger keeps a row of about 1 KiB for each job, for a month.
const LEDGER_ROW_MONTH: f64 = 1024.0 / GIB * prices::DYNAMODB_GB_MONTH;
const USD: Unit = Unit(4, " USD");
const MOST_FOR_A_USER: Target = Target::Under(0.008);

/// A size of tenant, with Graph's budget for that many licences.
#[derive(Clone, Copy)]
struct Tenant {
    users: f64,
    units_a_minute: f64,
    units_a_day: f64,
}

const LARGEST: Tenant = Tenant { users: 10_000.0, units_a_minute: 3750.0, units_a_day: 3.6e6 };
const TENANTS: [Tenant; 3] = [
    Tenant { users: 10.0, units_a_minute: 1250.0, units_a_day: 1.2e6 },
    Tenant { users: 500.0, units_a_minute: 1250.0, units_a_day: 1.2e6 },
    LARGEST,
];

/// One line of a user's monthly bill.
struct Line {
    name: &'static str,
    times: f64,
    /// For all of those times. `None` if the part could not be measured.
    price: Option<Price>,
}

#[derive(Clone, Copy)]
struct Price {
    work: f64,
    logs: f64,
}

struct Bill<'a> {
    parts: &'a Parts,
    template: &'a Template,
}

pub fn print(parts: &Parts, template: &Template) -> Result<()> {
    let bill = Bill { parts, template };
    let fixed = bill.print_fixed()?;
    let (routine, options) = (bill.routine(LARGEST)?, bill.options()?);
    report::columns(&[
        &format!("A user's month, among {} users", COUNT.show(LARGEST.users)),
        "Times",
        "Requests and functions",
        "Logs and events",
    ]);
    for Line { name, times, price } in routine.iter().chain(options.iter().flatten()) {
        let show =
            |amount: Option<f64>| amount.map_or("not measured".into(), |it| Unit(5, "").show(it));
        let (work, logs) = (show(price.map(|it| it.work)), show(price.map(|it| it.logs)));
        report::cells([(*name).into(), Unit(1, "").show(*times), work, logs]);
    }
    bill.print_targets(&routine, fixed / LARGEST.users)?;
    bill.print_tenants(fixed, &options)?;
    print_assumptions(parts);
    Ok(())
}

impl Bill<'_> {
    /// A job's function time is one sum, so all of it is priced as the largest function that can
    /// have taken part.
    fn memory_mb(&self, part: Part) -> Result<f64> {
        let functions: &[&str] = match part {
            Part::Unchanged | Part::Schedule => &["plan"],
            Part::FullListing | Part::LockDate | Part::LockEdits => &["plan", "commit"],
            Part::First | Part::Backup | Part::Wait => &["plan", "transfer", "commit"],
            Part::Prune | Part::FullPrune | Part::Replicate => &["maintain"],
            Part::CleanUp => &["plan", "maintain"],
            Part::Verify | Part::UpkeepCleanUp => &["restore", "maintain"],
        };
        functions.iter().try_fold(0.0, |most, name| Ok(self.template.memory_mb(name)?.max(most)))
    }

    fn line(&self, part: Part, times: f64) -> Result<Line> {
        let memory_mb = self.memory_mb(part)?;
        let price = self.parts.get(part).map(|usage| Price {
            work: times * prices::of_work(usage, memory_mb),
            logs: times * prices::of_logs(usage),
        });
        Ok(Line { name: part.name(), times, price })
    }

    /// Returns all that a nightly backup and prune bring with them.
    fn routine(&self, tenant: Tenant) -> Result<Vec<Line>> {
        // In each minute in which the budget is spent, every owner that is under way waits once.
        let units = self.parts.get(Part::Backup).map_or(0.0, |it| it.get(Count::GraphUnits));
        let spent_minutes = (tenant.users * units / tenant.units_a_minute).floor();
        let waits = spent_minutes * OWNERS_AT_ONCE as f64 / tenant.users;
        Ok(vec![
            self.line(Part::Backup, DAYS)?,
            self.line(Part::Prune, DAYS)?,
            self.line(Part::FullPrune, 1.0)?,
            self.line(Part::Schedule, DAYS)?,
            self.line(Part::Wait, DAYS * waits)?,
            self.line(Part::CleanUp, DAYS)?,
            self.line(Part::FullListing, 1.0)?,
            ledger("Assumed: the sweep's work and the ledger's row for each job", 2.0 * DAYS),
        ])
    }

    /// Returns the lines of a replica and a sampled verification, and those of Object Lock.
    fn options(&self) -> Result<[Vec<Line>; 2]> {
        let schedule = self.line(Part::Schedule, DAYS)?;
        let upkeep = vec![
            self.line(Part::Replicate, DAYS)?,
            self.line(Part::Verify, DAYS)?,
            self.line(Part::UpkeepCleanUp, DAYS)?,
            Line {
                name: "Assumed: as much again of the schedule's job, for these two",
                ..schedule
            },
            ledger("Assumed: the sweep's work and the ledger's row, for these two", 2.0 * DAYS),
        ];
        let moves = DAYS / self.parts.lock_spare_days.max(1.0);
        Ok([upkeep, vec![self.line(Part::LockEdits, DAYS)?, self.line(Part::LockDate, moves)?]])
    }

    /// What the stack costs with no users. Returns the sum.
    fn print_fixed(&self) -> Result<f64> {
        let template = self.template;
        let count = |kind| template.all(kind).count() as f64;
        let sweeps = sum(&[self.line(Part::Unchanged, SWEEPS_A_DAY * DAYS)?]);
        let polls = FUNCTIONS.len() as f64 * POLLS_A_DAY * DAYS;
        let items = [
            (
                "Secrets: the stack's and one tenant's",
                (count("AWS::SecretsManager::Secret") + 1.0) * prices::SECRET_MONTH,
            ),
            ("Polling of idle queues", polls * prices::SQS_REQUEST),
            ("Sweeps", sweeps.context("the bill needs a backup without changes")?),
            ("Alarms", template.alarm_metrics() as f64 * prices::ALARM_METRIC_MONTH),
            ("Metrics", template.custom_metrics() as f64 * prices::CUSTOM_METRIC_MONTH),
            ("Dashboard", count("AWS::CloudWatch::Dashboard") * prices::DASHBOARD_MONTH),
        ];
        report::columns(&["Fixed cost", "A month"]);
        items.iter().for_each(|&(name, cost)| report::cells([name.into(), dollars(Some(cost))]));
        Ok(items.iter().map(|(_, cost)| cost).sum())
    }

    fn print_targets(&self, routine: &[Line], fixed_share: f64) -> Result<()> {
        let backups = |part| self.line(part, DAYS);
        let with_prunes = [
            backups(Part::Backup)?,
            self.line(Part::Prune, DAYS)?,
            self.line(Part::FullPrune, 1.0)?,
        ];
        let rows = [
            ("backups that find no change", sum(&[backups(Part::Unchanged)?]), Target::Under(0.01)),
            ("backups with edits", sum(&[backups(Part::Backup)?]), Target::Under(0.01)),
            ("those backups and their prunes", sum(&with_prunes), MOST_FOR_A_USER),
            ("those and all that they bring with them", sum(routine), MOST_FOR_A_USER),
        ];
        println!(
            "\nA user's month among {} users, with a share of the fixed cost and without storage:",
            COUNT.show(LARGEST.users)
        );
        report::figures();
        for (name, cost, target) in rows {
            match cost {
                Some(cost) => report::figure(name, cost + fixed_share, USD, target),
                None => report::cells([name.into(), dollars(None)]),
            }
        }
        Ok(())
    }

    fn print_tenants(&self, fixed: f64, [upkeep, locks]: &[Vec<Line>; 2]) -> Result<()> {
        report::columns(&[
            "Users",
            "First backup takes",
            "First backup, once",
            "Fixed, a month",
            "Backup and prune",
            "Storage",
            "Total, a month",
            "A replica, its storage and verification add",
            "Object Lock adds",
        ]);
        let storage = self.parts.stored_bytes / GIB * S3_GB_MONTH;
        let units = self.parts.get(Part::First).context("the bill needs the first backup")?;
        for tenant in TENANTS {
            let for_all = |cost: Option<f64>| cost.map(|cost| cost * tenant.users);
            let routine = for_all(sum(&self.routine(tenant)?));
            let costs = [
                for_all(sum(&[self.line(Part::First, 1.0)?])),
                Some(fixed),
                routine,
                for_all(Some(storage)),
                routine.map(|routine| fixed + routine + storage * tenant.users),
                for_all(sum(upkeep).map(|upkeep| upkeep + storage)),
                for_all(sum(locks)),
            ];
            let length = duration(tenant.users * units.get(Count::GraphUnits), tenant);
            report::cells([COUNT.show(tenant.users), length].into_iter().chain(costs.map(dollars)));
        }
        Ok(())
    }
}

fn ledger(name: &'static str, jobs: f64) -> Line {
    let work = jobs * (prices::of_work(&Usage::from_iter(SWEEP_OF_A_JOB), 0.0) + LEDGER_ROW_MONTH);
    Line { name, times: jobs, price: Some(Price { work, logs: 0.0 }) }
}

/// Returns `None` if a line could not be measured.
fn sum(lines: &[Line]) -> Option<f64> {
    lines.iter().map(|line| line.price.map(|price| price.work + price.logs)).sum()
}

fn print_assumptions(parts: &Parts) {
    println!(
        "
The counts are measured, except in the lines that say otherwise. These are assumed:

- One tenant, one run a day for {DAYS} days. Each user has the measured drive: {files} files, \
  of which {EDITS} change a day, and a policy that keeps {SNAPSHOTS} snapshots. Its nightly prune \
  runs in full once a month. {VERIFY_PERCENT}% is verified, and locks last {RETENTION_DAYS} days.
- Storage is the {gigabytes:.3} GB that the first backup leaves. Each further GB costs \
  ${S3_GB_MONTH} a month. The replica is in the same region.
- The schedule's job costs as much for each owner as it does with {OWNERS_AT_ONCE} owners. In each \
  minute in which Graph's budget is spent, {OWNERS_AT_ONCE} owners wait once.
- A first backup, with its versions, takes as long as Graph's budget needs: 1,250 units a minute \
  and 1.2 million a day up to 1,000 licences, and three times that for 10,000. Enough functions \
  run at once to spend it.
- Prices are for us-east-1 and x86-64, without the free tier, as published in 2024. Those of \
  CloudWatch and EventBridge are not confirmed. Setting a lock is priced as a write.
- Functions are as fast as here. Lambda adds two SQS requests and {LAMBDA_LOG_BYTES} bytes of log \
  to each invocation. A DynamoDB request is one unit, S3 deletes are free, and a sweep costs as \
  much as a backup without changes. Nothing is restored.",
        files = parts.files,
        gigabytes = parts.stored_bytes / GIB,
    );
}

/// A day's budget runs out before the day does, and the rest of the work waits for the next.
fn duration(units: f64, Tenant { units_a_minute, units_a_day, .. }: Tenant) -> String {
    let whole_days = (units / units_a_day).ceil().max(1.0) - 1.0;
    match whole_days * 1440.0 + (units - whole_days * units_a_day) / units_a_minute {
        minutes @ ..120.0 => format!("{minutes:.0} minutes"),
        minutes @ ..2880.0 => format!("{:.1} hours", minutes / 60.0),
        minutes => format!("{:.1} days", minutes / 1440.0),
    }
}

fn dollars(amount: Option<f64>) -> String {
    amount.map_or("not measured".into(), |amount| format!("${}", Unit(2, "").show(amount)))
}
