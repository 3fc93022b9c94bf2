//! The days on which nothing is wrong but the faults: the nightly jobs, and jobs that get in each
//! other's way.

use svc_graph_sim::{Kind, NoDrive, Options, Refusal, When};
use svc_shared::internals::clock::Clock;
use svc_shared::internals::queue::Function;
use svc_shared::{Action, BackupAllOptions, JobReport, Owner, ReplicaOptions, VerifyOptions};

use super::Year;
use crate::simulation::fault_mix;
use crate::simulation::model::SCOPE;

const MAILBOX: &str = "shared@example.com";

pub fn replica() -> ReplicaOptions {
    ReplicaOptions::new("offsite")
}

impl Year {
    pub(super) async fn ordinary_day(&mut self) {
        self.edit(5);
        match self.rng.u8(..4) {
            0 => fault_mix::hide_files(&mut self.simulation, &mut self.rng),
            1 => {
                self.simulation.model().add_odd_entries();
                self.night().await;
                return self.simulation.drive.clear_odd_entries();
            }
            _ => {}
        }
        if self.rng.u8(..3) > 0 {
            return self.night().await;
        }
        fault_mix::edit_meanwhile(&self.simulation, &mut self.rng);
        let backup = self.any_backup();
        self.run(async |_, _| backup.clone()).await;
    }

    /// What a schedule does.
    pub(super) async fn night(&mut self) {
        self.back_up().await;
        if self.rng.u8(..4) == 0 {
            self.add_foreign_files().await;
        }
        if self.simulation.audit().calendar.stored().len() > 1 {
            self.prune().await;
        }
        if self.habits.replicates && self.rng.u8(..4) == 0 {
            self.replicate().await;
        }
    }

    /// `backup --all`, without the users and sites that restores have gone to.
    pub(super) async fn back_up_all(&mut self) {
        self.edit(3);
        let mut options = BackupAllOptions::default();
        options.include =
            self.simulation.accounts.iter().map(|account| account.name.parse().unwrap()).collect();
        options.retention_days = self.habits.retention_days;
        self.simulation.directory.add_user(MAILBOX).set_no_drive(Some(NoDrive::SharedMailbox));
        options.include.push(MAILBOX.parse().unwrap());
        self.simulation.graph.configure(|options| options.page_size = 2);
        for kind in [Kind::Users, Kind::Sites] {
            let next_page =
                When::kind(kind).matching(|request| request.target.contains("skiptoken"));
            // A read's 400 gets three attempts.
            self.simulation
                .graph
                .inject(next_page.times(3), Refusal::new(400, "Directory_ExpiredPageToken"));
        }
        let job_id = self.next_job_id();
        self.simulation.publish_for_tenant(&job_id, Action::BackupAll(options)).await;
        let job = self.simulation.run_to_end_of(&job_id).await;
        self.simulation.graph.configure(|options| options.page_size = Options::default().page_size);
        if let Some(JobReport::BackupAll(result)) = self.simulation.report(&job_id).await {
            assert!(
                result.errors.is_empty() && result.failures.iter().all(|it| it.name != MAILBOX),
                "{result:?}"
            );
        }
        if job.exit_code != Some(0) {
            return;
        }
        for (_, audit) in
            self.simulation.audits.iter().enumerate().filter(|(at, _)| !self.erased.contains(at))
        {
            audit
                .check_backup_is_exact(self.simulation.clock.now(), self.simulation.has_faults)
                .await;
        }
    }

    /// Brings the current account's replica up to date.
    pub(super) async fn replicate(&mut self) {
        let snapshots = self.simulation.repository.snapshot_ids().await.unwrap();
        if !snapshots.is_empty() {
            self.succeed(async |_, _| Action::Replicate(replica())).await;
        }
        let replicated = self.simulation.replica.snapshot_ids().await.unwrap();
        assert!(
            snapshots.iter().all(|id| replicated.contains(id)),
            "the replica lacks some of {snapshots:?}"
        );
    }

    pub(super) async fn busy_day(&mut self) {
        if self.rng.bool() {
            fault_mix::edit_meanwhile(&self.simulation, &mut self.rng);
        }
        if self.rng.u8(..3) == 0 {
            self.misdirect_a_purge().await;
        }
        let account = self.simulation.current;
        for _ in 0..self.rng.u32(4..=6) {
            self.simulation.stage.current = account;
            if self.rng.u8(..4) == 0 {
                self.choose_account();
            }
            self.round().await;
        }
    }

    /// The audits are not told of it, so they fail if it removes anything.
    async fn misdirect_a_purge(&mut self) {
        let mut job = self.simulation.job(Action::Purge(Default::default()));
        job.job_id = Some(self.next_job_id());
        self.excused.extend(job.job_id.clone());
        let queues = [Function::Plan, Function::Transfer, Function::Commit, Function::Restore];
        self.simulation.send(0, self.rng.choice(queues).unwrap(), job.to_json()).await;
    }

    /// Starts a job, and leaves it to overlap with the next, cancels it, or sees it to its end.
    async fn round(&mut self) {
        let job_id = &self.next_job_id();
        let deployment = self.rng.usize(..self.habits.deployments);
        let action = self.any_action(job_id).await;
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
        self.edit(4);
    }

    async fn any_action(&mut self, job_id: &str) -> Action {
        let snapshots = self.simulation.repository.snapshot_ids().await.unwrap();
        let Some(snapshot) = self.rng.choice(snapshots) else { return self.any_backup() };
        self.snapshots_read.insert(job_id.to_owned(), snapshot.clone());
        match self.rng.u8(..24) {
            0 => Action::Verify(VerifyOptions::new(snapshot)),
            1..3 => self.simulation.restore(job_id, &snapshot).await,
            3..7 => self.simulation.prune_by(job_id, self.habits.policy),
            7..9 => self.simulation.delete_snapshot(job_id, &snapshot),
            9 => {
                self.erased.insert(self.simulation.current);
                self.simulation.erase(job_id)
            }
            10..13 => Action::Replicate(replica()),
            _ => self.any_backup(),
        }
    }

    fn any_backup(&mut self) -> Action {
        let can_be_scoped =
            self.habits.has_scopes && matches!(self.simulation.owner(), Owner::User(_));
        let mut options = self.backup_options();
        options.folder = (can_be_scoped && self.rng.u8(..3) > 0).then(|| SCOPE.to_owned());
        options.force_full = self.habits.has_full_runs && self.rng.bool();
        Action::Backup(options)
    }

    /// Up to 300 steps, unless all comes to rest first.
    pub(super) async fn run_a_little(&mut self) {
        for _ in 0..self.rng.u32(..300) {
            self.simulation.step().await;
        }
    }
}
