//! One seed's history: an administrator's year, in which a dozen days are worth telling and nothing
//! happens in between.

mod ending;
mod recoveries;
mod routine;
mod troubles;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use svc_shared::internals::clock::Clock;
use svc_shared::{Action, BackupOptions, ErrorKind, FileProblem, JobKind, JobReport, JobStatus};

pub(super) use self::routine::replica;
use super::calendar::Policy;
use super::rest::Ended;
use super::scheduler::DAY;
use super::stage::cancellation;
use super::{Simulation, Trace, fault_mix, sharing};

/// One seed in this many has a file that goes through staging. That costs so much that it has only
/// one busy day.
const LARGE_FILE_EVERY: u64 = 100;
/// Faults can keep a job from succeeding, but not this often in a row.
const MAX_TRIES: u32 = 6;
/// After this many, the engine gives up on starting a job.
const ADMISSION_RETRIES: u32 = 4;

pub struct Outcome {
    pub trace: Trace,
    /// The invariant that was broken, if one was.
    pub violation: Option<String>,
}

impl Outcome {
    /// Runs a history on a thread's runtime of its own. A panic is its violation.
    pub(super) fn of(history: impl AsyncFnOnce(Trace)) -> Self {
        let trace = Trace::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let panic =
            catch_unwind(AssertUnwindSafe(|| runtime.block_on(history(trace.clone())))).err();
        let violation = panic.map(|panic| match panic.downcast::<String>() {
            Ok(message) => *message,
            Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
        });
        Self { trace, violation }
    }
}

pub fn run(seed: u64) -> Outcome {
    Outcome::of(async |trace| live(seed, trace).await)
}

/// A new kind of day joins the histories here.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Day {
    Ordinary,
    Quiet,
    Busy,
    WholeTenant,
    Attack,
    WrongClock,
    Damage,
    Quarantine,
    Restore,
    RestoreInPlace,
    RestoreVersion,
    Rollback,
}

impl Day {
    /// Every year has these.
    const USUAL: [Self; 7] = [
        Self::Ordinary,
        Self::Ordinary,
        Self::Ordinary,
        Self::Ordinary,
        Self::Ordinary,
        Self::Quiet,
        Self::Busy,
    ];
    /// And three of these.
    pub const RARE: [Self; 9] = [
        Self::WholeTenant,
        Self::Attack,
        Self::WrongClock,
        Self::Damage,
        Self::Quarantine,
        Self::Restore,
        Self::RestoreInPlace,
        Self::RestoreVersion,
        Self::Rollback,
    ];
}

async fn live(seed: u64, trace: Trace) {
    let mut rng = Rng::with_seed(seed);
    let simulation = Simulation::new(rng.u64(..), trace).await;
    let mut year = Year::new(simulation, rng);
    let mut days = Vec::from(Day::USUAL);
    days.extend(year.rng.choose_multiple(Day::RARE, 3));
    year.rng.shuffle(&mut days);
    if seed.is_multiple_of(LARGE_FILE_EVERY) {
        year.simulation.model().add_large_file();
        year.live(Day::Busy).await;
        // The day's edits may have done away with it before any backup came to it.
        year.simulation.stage.current = year.favourite;
        year.simulation.model().add_large_file();
        days.clear();
    }
    for day in days {
        year.live(day).await;
    }
    year.end().await;
}

struct Year {
    simulation: Simulation,
    rng: Rng,
    habits: Habits,
    /// The account that most days are about.
    favourite: usize,
    jobs: u32,
    /// The accounts that may have been erased since a backup last named them.
    erased: BTreeSet<usize>,
    /// The snapshot that was drawn for each job that could lose it to another.
    snapshots_read: BTreeMap<String, String>,
    /// The jobs that have a reason to fail, and whose outcome their day has judged.
    excused: BTreeSet<String>,
}

/// How this administrator runs svc.
#[derive(Debug)]
struct Habits {
    /// How many of them are given jobs.
    deployments: usize,
    has_scopes: bool,
    has_full_runs: bool,
    replicates: bool,
    retention_days: Option<u32>,
    policy: Policy,
}

impl Habits {
    fn draw(rng: &mut Rng) -> Self {
        let none = Policy::default();
        let policies = [
            Policy { last: rng.u32(1..=2), ..none },
            Policy { within_days: 7, ..none },
            Policy { within_days: 30, ..none },
            Policy { daily: 7, ..none },
            Policy { daily: 3, weekly: 4, ..none },
            Policy { monthly: 3, yearly: 2, ..none },
            Policy { last: 1, daily: 14, monthly: 12, within_days: 2, ..none },
        ];
        Self {
            deployments: rng.usize(1..=2),
            has_scopes: rng.u8(..4) == 0,
            has_full_runs: rng.u8(..4) == 0,
            replicates: rng.bool(),
            retention_days: rng.choice([7, 30]).filter(|_| rng.u8(..4) == 0),
            policy: rng.choice(policies).unwrap(),
        }
    }
}

impl Year {
    fn new(mut simulation: Simulation, mut rng: Rng) -> Self {
        let habits = Habits::draw(&mut rng);
        simulation.note(format_args!("{habits:?}"));
        if habits.retention_days.is_some() {
            simulation.store.enable_object_lock();
        }
        let limits = &mut simulation.stage.limits;
        limits.batch_files = rng.usize(1..=6);
        limits.files_per_checkpoint = rng.usize(2..=4);
        limits.few_files = rng.choice([0, 0, limits.few_files]).unwrap();
        limits.history_time = rng.choice([Duration::ZERO, limits.history_time]).unwrap();
        limits.patch_from = 0;
        limits.items_per_round = rng.choice([4, 16, 64]).unwrap();
        limits.page_bytes = rng.choice([1500, 3000, limits.page_bytes]).unwrap();
        simulation.graph.configure(|options| {
            options.keep_log = false;
            let delta = &mut options.delta;
            delta.max_page_size = rng.usize(2..=8);
            delta.ctags = rng.bool();
            delta.ancestors = rng.bool();
            delta.parents_first = rng.bool();
            delta.child_tombstones = rng.bool();
            delta.restored_children = rng.bool();
            delta.repeats = rng.bool();
            delta.dead_link_status = rng.choice([410, 410, 504, 400]).unwrap();
        });
        let mut behaviours = Rng::with_seed(!rng.get_seed());
        fault_mix::draw_uploads(&mut simulation, &mut behaviours);
        fault_mix::draw_downloads(&simulation, &mut behaviours);
        sharing::draw(&mut simulation, &mut behaviours);
        let favourite = rng.usize(..simulation.accounts.len());
        for (number, audit) in simulation.audits.iter().enumerate() {
            audit.model().populate(if number == favourite { rng.usize(3..=7) } else { 2 });
        }
        simulation.stage.current = favourite;
        Self {
            simulation,
            rng,
            habits,
            favourite,
            jobs: 0,
            erased: BTreeSet::new(),
            snapshots_read: BTreeMap::new(),
            excused: BTreeSet::new(),
        }
    }

    async fn live(&mut self, day: Day) {
        self.pass_time();
        self.choose_account();
        self.simulation.note(format_args!("day: {day:?}, for {}", self.simulation.name));
        self.simulation.calm();
        if day == Day::Busy || self.rng.u8(..3) > 0 {
            fault_mix::draw_faults(&mut self.simulation, &mut self.rng);
        }
        match day {
            Day::Ordinary => self.ordinary_day().await,
            Day::Quiet => self.night().await,
            Day::Busy => self.busy_day().await,
            Day::WholeTenant => self.back_up_all().await,
            Day::Attack => self.attack().await,
            Day::WrongClock => self.wrong_clock().await,
            Day::Damage => self.damage().await,
            Day::Quarantine => self.quarantine().await,
            Day::Restore => self.restore().await,
            Day::RestoreInPlace => self.restore_in_place().await,
            Day::RestoreVersion => self.restore_version().await,
            Day::Rollback => self.rollback().await,
        }
        // The faults go on for as long as the last jobs do, and for whatever wakes after them.
        self.rest().await;
    }

    /// Hours, days or months, to any time of day.
    fn pass_time(&mut self) {
        let most_days = self.rng.choice([1, 10, 60, 150]).unwrap();
        self.simulation.rest_for(Duration::from_secs(self.rng.u64(..most_days * DAY.as_secs())));
    }

    fn choose_account(&mut self) {
        let any = self.rng.usize(..self.simulation.accounts.len());
        self.simulation.stage.current = if self.rng.bool() { any } else { self.favourite };
    }

    fn edit(&mut self, most: u8) {
        for _ in 0..self.rng.u8(1..=most) {
            self.simulation.model().edit_at_random();
        }
    }

    fn next_job_id(&mut self) -> String {
        self.jobs += 1;
        format!("job{}", self.jobs)
    }

    fn backup_options(&self) -> BackupOptions {
        let mut options = BackupOptions::default();
        options.retention_days = self.habits.retention_days;
        options
    }

    /// Starts a job on any stack, and returns its id.
    async fn start(&mut self, action: impl AsyncFnOnce(&mut Simulation, &str) -> Action) -> String {
        let job_id = self.next_job_id();
        let action = action(&mut self.simulation, &job_id).await;
        self.simulation.publish(self.rng.usize(..self.habits.deployments), &job_id, action).await;
        job_id
    }

    /// Runs a job to its end, and again if faults keep it from starting. Its handlers may still be
    /// about.
    async fn run(&mut self, action: impl AsyncFn(&mut Simulation, &str) -> Action) -> JobStatus {
        loop {
            let job_id = self.start(&action).await;
            let job = self.simulation.run_to_end_of(&job_id).await;
            if job.error.as_ref().is_none_or(|error| error.kind() != ErrorKind::Unavailable) {
                return job;
            }
            self.rest().await;
        }
    }

    /// Runs a job until it exits 0. Each failure on the way needs a fault that excuses it.
    async fn succeed(
        &mut self,
        action: impl AsyncFn(&mut Simulation, &str) -> Action,
    ) -> JobStatus {
        let mut tries = 1;
        loop {
            let job = self.run(&action).await;
            if job.exit_code == Some(0) {
                return job;
            }
            let report = self.simulation.report(&job.job_id).await;
            assert!(self.simulation.has_faults && tries < MAX_TRIES, "{job:?}: {report:?}");
            self.rest().await;
            tries += 1;
        }
    }

    /// Backs up a drive that nobody is editing. The snapshot has to be exact, and locked if that is
    /// the habit.
    async fn back_up(&mut self) {
        let options = self.backup_options();
        let job = self.succeed(async |_, _| Action::Backup(options.clone())).await;
        self.simulation.run_history_of(&job.job_id).await;
        self.simulation.check_backup_is_exact().await;
        self.erased.remove(&self.simulation.current);
        if let Some(days) = options.retention_days {
            self.simulation.audit_mut().check_newest_is_locked(job.created_at + DAY * days).await;
        }
    }

    async fn prune(&mut self) {
        if !self.simulation.audit().calendar.stored().is_empty() {
            let policy = self.habits.policy;
            self.succeed(async |simulation, job_id| simulation.prune_by(job_id, policy)).await;
        }
    }

    async fn rest(&mut self) {
        for job in self.simulation.settle_and_audit().await {
            if !self.excused.contains(&job.status.job_id) {
                self.check_failure(job);
            }
        }
        // svc adds a quarter, and rounds up to midnight.
        let days = self.habits.retention_days.map_or(0, |days| days + days / 4 + 2);
        let locked_until = self.simulation.store.locked_until();
        let is_in_bounds = locked_until <= Some(self.simulation.clock.now() + DAY * days);
        assert!(is_in_bounds, "something is locked until {locked_until:?}");
    }

    /// Faults are to be outlasted. A job that nobody cancels may only fail if its own message was
    /// lost, every try to start it met a fault, another stack took its lock, or what it was about
    /// has been removed or is held.
    fn check_failure(
        &self,
        Ended { status: job, report, was_beside_erasure, admission_retries }: Ended,
    ) {
        let is_gone = |id: &String| {
            let mut calendars = self.simulation.audits.iter().map(|audit| &audit.calendar);
            !calendars
                .any(|calendar| calendar.stored().iter().any(|point| point.snapshot_id == *id))
        };
        let has_lost_its_snapshot = self.snapshots_read.get(&job.job_id).is_some_and(is_gone);
        if has_lost_its_snapshot && matches!(job.kind, JobKind::Verify | JobKind::Restore) {
            return;
        }
        if let Some(error) = job
            .error
            .as_ref()
            .filter(|error| !error.to_string().contains(&cancellation().to_string()))
        {
            let is_excused = match error.kind() {
                ErrorKind::Cancelled => self.habits.deployments > 1 || was_beside_erasure,
                ErrorKind::InvalidInput => {
                    job.kind == JobKind::Delete && error.to_string().contains("last clean one")
                }
                ErrorKind::NotFound => has_lost_its_snapshot,
                ErrorKind::Unavailable => {
                    admission_retries == ADMISSION_RETRIES
                        || error.to_string().contains("not picked up")
                }
                _ => false,
            };
            assert!(is_excused, "{} failed: {error}", job.job_id);
        }
        let problems = match report {
            Some(JobReport::Verify(result)) => result.errors,
            Some(JobReport::Restore(result)) => result.errors,
            Some(JobReport::RestoreVersion(result)) => result.errors,
            Some(JobReport::Rollback(result)) => result.errors,
            _ => return,
        };
        let is_excused = |problem: &FileProblem| {
            let cannot_close = problem.reason.contains("cannot be");
            is_unavoidable(problem) && !(cannot_close && self.simulation.can_always_close)
        };
        assert!(problems.iter().all(is_excused), "{} has problems: {problems:?}", job.job_id);
    }
}

/// Nothing frees the name of an upload session whose URL is lost and that shows no `~tmp` file,
/// and what would gain a reader is held back.
fn is_unavoidable(problem: &FileProblem) -> bool {
    ["keeps crashing", "it is held back", "an unfinished upload holds its name"]
        .iter()
        .any(|cause| problem.reason.contains(cause))
}
