//! One seed's history: jobs and edits under faults, then a calm in which everything has to come right.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use svc_shared::internals::queue::Function;
use svc_shared::{
    Action, BackupOptions, ErrorKind, FileProblem, JobKind, JobReport, JobState, ReplicaOptions, VerifyOptions,
};

use super::model::SCOPE;
use super::needs::check_nothing_is_spare;
use super::stage::cancellation;
use super::{Simulation, Trace, weather};

/// One seed in this many has a file that goes through staging, which costs as much as dozens of other seeds.
const LARGE_FILE_EVERY: u64 = 100;

pub struct Outcome {
    pub trace: Trace,
    /// The invariant that was broken, if one was.
    pub violation: Option<String>,
}

pub fn run(seed: u64) -> Outcome {
    let trace = Trace::default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let panic = catch_unwind(AssertUnwindSafe(|| runtime.block_on(live(seed, trace.clone())))).err();
    let violation = panic.map(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
    });
    Outcome { trace, violation }
}

async fn live(seed: u64, trace: Trace) {
    let mut rng = Rng::with_seed(seed);
    let simulation = Simulation::new(rng.u64(..), trace).await;
    let (deployments, has_scopes, has_full_runs) = (rng.usize(1..=2), rng.u8(..4) == 0, rng.u8(..4) == 0);
    let (keep_last, snapshots_read) = (rng.u32(1..=2), BTreeMap::new());
    let mut history = History { simulation, rng, deployments, has_scopes, has_full_runs, keep_last, snapshots_read };
    history.set_up(seed.is_multiple_of(LARGE_FILE_EVERY));
    for number in 0..history.rng.u32(4..=7) {
        history.round(&format!("job{number}")).await;
    }
    history.calm().await;
    if history.rng.bool() {
        history.lose_everything_and_recover().await;
    }
}

struct History {
    simulation: Simulation,
    rng: Rng,
    /// How many of them are given jobs.
    deployments: usize,
    has_scopes: bool,
    has_full_runs: bool,
    keep_last: u32,
    /// The snapshot that was drawn for each job.
    snapshots_read: BTreeMap<String, String>,
}

impl History {
    fn set_up(&mut self, has_large_file: bool) {
        let Self { simulation, rng, .. } = self;
        simulation.stage.limits.batch_files = rng.usize(1..=4);
        simulation.graph.configure(|options| {
            let delta = &mut options.delta;
            (options.keep_log, delta.max_page_size) = (false, rng.usize(2..=6));
            (delta.ctags, delta.ancestors, delta.parents_first) = (rng.bool(), rng.bool(), rng.bool());
            (delta.child_tombstones, delta.restored_children, delta.repeats) = (rng.bool(), rng.bool(), rng.bool());
        });
        simulation.model.lock().unwrap().populate(rng.usize(3..=7));
        if has_large_file {
            simulation.model.lock().unwrap().add_large_file();
        }
        weather::brew(simulation, rng);
    }

    /// Starts a job, and leaves it to overlap with the next, cancels it, or sees it to its end.
    async fn round(&mut self, job_id: &str) {
        let (deployment, action) = (self.rng.usize(..self.deployments), self.choose_action(job_id).await);
        if matches!(action, Action::Backup(_)) && self.rng.u8(..5) == 0 {
            let mut job = self.simulation.job(action);
            job.scheduled_time = self.rng.bool().then(|| job_id.to_owned());
            // Without an id of its own, the same message on both stacks would give two jobs one id.
            self.simulation.send(0, Function::Plan, job.to_json()).await;
            return self.run_a_little().await;
        }
        self.simulation.publish(deployment, job_id, action).await;
        match self.rng.u8(..6) {
            0 | 1 => self.run_a_little().await,
            2 => {
                self.run_a_little().await;
                self.simulation.note(format_args!("cancel {job_id}"));
                self.simulation.cancel(deployment, job_id).await;
            }
            _ => drop(self.simulation.run_to_end_of(job_id).await),
        }
        for _ in 0..self.rng.u8(..6) {
            self.simulation.model.lock().unwrap().edit_at_random();
        }
    }

    /// A new kind of job joins the histories here.
    async fn choose_action(&mut self, job_id: &str) -> Action {
        let snapshots = self.simulation.repository.snapshot_ids().await.unwrap();
        let Some(snapshot) = self.rng.choice(snapshots) else { return self.backup() };
        self.snapshots_read.insert(job_id.to_owned(), snapshot.clone());
        match self.rng.u8(..24) {
            0 => Action::Verify(VerifyOptions::new(snapshot)),
            1..3 => self.simulation.restore(job_id, &snapshot).await,
            3..7 => self.simulation.prune(job_id, self.keep_last),
            7..9 => self.simulation.delete_snapshot(job_id, &snapshot),
            9 => self.simulation.erase(job_id),
            10..13 => Action::Replicate(replica()),
            _ => self.backup(),
        }
    }

    fn backup(&mut self) -> Action {
        let mut options = BackupOptions::default();
        options.folder = (self.has_scopes && self.rng.u8(..3) > 0).then(|| SCOPE.to_owned());
        options.force_full = self.has_full_runs && self.rng.bool();
        Action::Backup(options)
    }

    async fn run_a_little(&mut self) {
        for _ in 0..self.rng.u32(..300) {
            self.simulation.step().await;
        }
    }

    async fn calm(&mut self) {
        // The faults go on for as long as the last jobs do, and for whatever wakes after them.
        self.simulation.settle_and_audit().await;
        self.check_failures().await;

        let simulation = &mut self.simulation;
        simulation.calm();
        simulation.note("calm");
        check_every_snapshot(simulation, "quiet").await;
        if !simulation.repository.snapshot_ids().await.unwrap().is_empty() {
            let prune = simulation.prune("prune", self.keep_last);
            succeed(simulation, "prune", prune).await;
            check_nothing_is_spare(&simulation.repository).await;
            let oldest = simulation.repository.snapshot_ids().await.unwrap().remove(0);
            let restore = simulation.restore("restore", &oldest).await;
            simulation.publish(0, "restore", restore).await;
        }
        simulation.settle_and_audit().await;
        self.check_failures().await;
    }

    /// The replica is brought up to date, the primary is erased, and all that the replica has is brought back.
    async fn lose_everything_and_recover(&mut self) {
        let snapshots = self.simulation.repository.snapshot_ids().await.unwrap();
        if !snapshots.is_empty() {
            succeed(&mut self.simulation, "replicate", Action::Replicate(replica())).await;
        }
        let replicated = self.simulation.replica.snapshot_ids().await.unwrap();
        assert!(snapshots.iter().all(|id| replicated.contains(id)), "the replica lacks some of {snapshots:?}");
        if !self.erase_beside_a_backup().await || replicated.is_empty() {
            return;
        }
        let simulation = &mut self.simulation;
        simulation.publish(0, "rehydrate", Action::Rehydrate(replica())).await;
        simulation.settle_and_audit().await;
        simulation.calm();
        if simulation.status("rehydrate").await.unwrap().state != JobState::Finished {
            succeed(simulation, "rehydrate-again", Action::Rehydrate(replica())).await;
        }
        assert_eq!(simulation.repository.snapshot_ids().await.unwrap(), replicated);
        check_every_snapshot(simulation, "recovered").await;
        simulation.settle_and_audit().await;
        self.check_failures().await;
    }

    /// Under faults again, an erasure comes at some point of a backup. What a process writes after hours of sleep,
    /// nobody can wait for, so here handlers end at their timeout. `false` if the erasure's message was lost.
    async fn erase_beside_a_backup(&mut self) -> bool {
        weather::brew(&mut self.simulation, &mut self.rng);
        self.simulation.has_timeouts = true;
        self.simulation.note("storm");
        self.simulation.model.lock().unwrap().populate(2);
        self.simulation.publish(0, "doomed", Action::Backup(BackupOptions::default())).await;
        self.run_a_little().await;

        let (simulation, is_purge) = (&mut self.simulation, self.rng.u8(..4) == 0);
        let erasure = if is_purge { simulation.purge("erasure") } else { simulation.erase("erasure") };
        simulation.publish(0, "erasure", erasure).await;
        simulation.settle_and_audit().await;
        let is_erased = simulation.status("erasure").await.unwrap().state == JobState::Finished;
        if is_erased {
            simulation.check_nothing_is_left_of(if is_purge { "" } else { simulation.repository.owner().id() }).await;
        }
        self.check_failures().await;
        is_erased
    }

    /// Faults are to be outlasted. A job that nobody cancels may only fail if its own message was lost, another stack
    /// took its lock, or what it was about has been removed.
    async fn check_failures(&self) {
        let auditor = &self.simulation.auditor;
        for job in self.simulation.jobs().await {
            let has_lost_its_snapshot =
                self.snapshots_read.get(&job.job_id).is_some_and(|id| auditor.removed.contains(id));
            if has_lost_its_snapshot && matches!(job.kind, JobKind::Verify | JobKind::Restore) {
                continue;
            }
            if let Some(error) = job.error.as_ref().filter(|error| **error != cancellation()) {
                let is_excused = match error.kind() {
                    ErrorKind::Cancelled => self.deployments > 1 || auditor.has_erasure(),
                    ErrorKind::NotFound => has_lost_its_snapshot,
                    _ => error.to_string().contains("was not picked up"),
                };
                assert!(is_excused, "{} failed: {error}", job.job_id);
            }
            let problems = match self.simulation.report(&job.job_id).await {
                Some(JobReport::Verify(result)) => result.errors,
                Some(JobReport::Restore(result)) => result.errors,
                _ => continue,
            };
            let is_excused = |problem: &FileProblem| problem.reason.contains("keeps crashing");
            assert!(problems.iter().all(is_excused), "{} has problems: {problems:?}", job.job_id);
        }
    }
}

fn replica() -> ReplicaOptions {
    ReplicaOptions::new("offsite")
}

/// Takes one more backup, which has to be exact, and verifies it and all before it.
async fn check_every_snapshot(simulation: &mut Simulation, job_id: &str) {
    succeed(simulation, job_id, Action::Backup(BackupOptions::default())).await;
    simulation.check_backup_is_exact().await;
    for (number, id) in simulation.repository.snapshot_ids().await.unwrap().into_iter().enumerate() {
        succeed(simulation, &format!("{job_id}-verify{number}"), Action::Verify(VerifyOptions::new(id))).await;
    }
}

async fn succeed(simulation: &mut Simulation, job_id: &str, action: Action) {
    simulation.publish(0, job_id, action).await;
    let job = simulation.run_to_end_of(job_id).await;
    assert_eq!(job.exit_code, Some(0), "{job:?}: {:?}", simulation.report(job_id).await);
}
