//! One seed's history: jobs and edits under faults, then a calm in which everything has to come right.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use svc_shared::internals::queue::Function;
use svc_shared::{Action, BackupOptions, JobReport, VerifyOptions};

use super::model::SCOPE;
use super::stage::cancellation;
use super::{Simulation, Trace, weather};

/// One seed in this many has a file that goes through staging, which costs as much as dozens of other seeds.
pub const LARGE_FILE_EVERY: u64 = 100;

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
    let mut history = History { simulation, rng, deployments, has_scopes, has_full_runs };
    history.set_up(seed % LARGE_FILE_EVERY == LARGE_FILE_EVERY - 1);
    for number in 0..history.rng.u32(3..=5) {
        history.round(&format!("job{number}")).await;
    }
    history.calm().await;
}

struct History {
    simulation: Simulation,
    rng: Rng,
    /// How many of them are given jobs.
    deployments: usize,
    has_scopes: bool,
    has_full_runs: bool,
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
        let (deployment, action) = (self.rng.usize(..self.deployments), self.choose_action().await);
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
    async fn choose_action(&mut self) -> Action {
        let cursor = self.simulation.repository.cursor().await.unwrap();
        if let Some(snapshot) = cursor.and_then(|(cursor, _)| cursor.snapshot).filter(|_| self.rng.u8(..10) == 0) {
            return Action::Verify(VerifyOptions::new(snapshot.snapshot_id));
        }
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
        simulation.publish(0, "quiet", Action::Backup(BackupOptions::default())).await;
        let quiet = simulation.run_to_end_of("quiet").await;
        assert_eq!(quiet.exit_code, Some(0), "{quiet:?}: {:?}", simulation.report("quiet").await);
        simulation.check_backup_is_exact().await;

        for (number, id) in simulation.repository.snapshot_ids().await.unwrap().into_iter().enumerate() {
            let job_id = format!("verify{number}");
            simulation.publish(0, &job_id, Action::Verify(VerifyOptions::new(id))).await;
            let verify = simulation.run_to_end_of(&job_id).await;
            assert_eq!(verify.exit_code, Some(0), "{verify:?}: {:?}", simulation.report(&job_id).await);
        }
        simulation.settle_and_audit().await;
    }

    /// Faults are to be outlasted. A job that nobody cancels may only fail if its own message was lost, or
    /// another stack took its lock.
    async fn check_failures(&self) {
        for job in self.simulation.jobs().await {
            if let Some(error) = job.error.as_ref().filter(|error| **error != cancellation()).map(ToString::to_string) {
                let is_taken_over = self.deployments > 1 && error.contains("taken its place");
                assert!(is_taken_over || error.contains("was not picked up"), "{} failed: {error}", job.job_id);
            }
            if let Some(JobReport::Verify(result)) = self.simulation.report(&job.job_id).await {
                let is_damaged = result.failures.iter().any(|file| !format!("{file:?}").contains("keeps crashing"));
                assert!(!is_damaged, "{result:?}");
            }
        }
    }
}
