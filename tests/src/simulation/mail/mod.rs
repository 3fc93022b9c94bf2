//! One seed's history of a mailbox: nights of backups under faults, with prunes, copies and
//! restores.

mod edits;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use svc_graph_sim::{Fault, Kind, Mailbox};
use svc_shared::internals::clock::Clock;
use svc_shared::internals::repository::Repository;
use svc_shared::{
    Action, BackupOptions, JobState, JobStatus, Owner, RestoreOptions, VerifyOptions,
};

use self::edits::Editor;
use super::history::{Outcome, replica};
use super::model::NAME_MARK;
use super::needs::Needs;
use super::scheduler::DAY;
use super::{Account, Simulation, Trace, fault_mix};
use crate::mail_state::{MailState, Marks, check_matches, live_state, stored_state};
use crate::world::{ADA, keep_last};

const DAYS: u32 = 6;

pub fn run(seed: u64) -> Outcome {
    Outcome::of(async |trace| {
        let mut year = MailYear::new(seed, trace).await;
        for _ in 0..DAYS {
            year.live_a_day().await;
        }
        year.end().await;
    })
}

struct MailYear {
    simulation: Simulation,
    account: Account,
    needs: Needs,
    editor: Arc<Mutex<Editor>>,
    /// The snapshots that have been held against the mailbox.
    checked: BTreeSet<String>,
    /// The items that the newest snapshot had when the day began.
    stored: BTreeSet<String>,
    are_arrivals_reported: bool,
    rng: Rng,
    jobs: u32,
}

impl MailYear {
    async fn new(seed: u64, trace: Trace) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut simulation = Simulation::new(rng.u64(..), trace.clone()).await;
        let limits = &mut simulation.stage.limits;
        limits.batch_files = 1;
        limits.items_per_round = rng.choice([4, 16, 64]).unwrap();
        limits.page_bytes = rng.choice([4000, limits.page_bytes]).unwrap();
        let mut are_arrivals_reported = true;
        simulation.graph.configure(|options| {
            options.keep_log = false;
            let mail = &mut options.mail;
            mail.max_page_size = rng.choice([2, 5, 1000]).unwrap();
            mail.partial_reads = rng.bool();
            mail.reads_change_key = rng.bool();
            mail.moves_change_key = rng.bool();
            mail.arrivals_reported = rng.u8(..4) > 0;
            are_arrivals_reported = mail.arrivals_reported;
            mail.repeats = rng.bool();
            mail.replays = rng.bool();
            mail.empty_pages = rng.u8(..4) == 0;
            mail.deleted_keep_ids = rng.bool();
        });
        let mailbox = simulation.directory.user(ADA).unwrap().mailbox();
        let owner = Owner::Mailbox(mailbox.user_id());
        let key = simulation.key.clone();
        let account = Account {
            repository: Repository::new(simulation.store.clone(), key.clone(), owner.clone(), 1),
            replica: Repository::new(simulation.replica_store.clone(), key.clone(), owner, 1),
            ..simulation.accounts[0].clone()
        };
        Self {
            needs: Needs::new(account.clone(), key),
            editor: Arc::new(Mutex::new(Editor::new(mailbox, trace, rng.fork()))),
            simulation,
            account,
            checked: BTreeSet::new(),
            stored: BTreeSet::new(),
            are_arrivals_reported,
            rng,
            jobs: 0,
        }
    }

    fn editor(&self) -> MutexGuard<'_, Editor> {
        self.editor.lock().unwrap()
    }

    async fn live_a_day(&mut self) {
        self.simulation.calm();
        self.simulation.rest_for(DAY * self.rng.choice([1, 1, 3, 40]).unwrap());
        self.simulation.note("day: Mail");
        for _ in 0..if self.jobs == 0 { 16 } else { self.rng.u8(..8) } {
            self.editor().edit_at_random(self.simulation.clock.now());
        }
        if self.rng.u8(..6) == 0 {
            self.simulation.note("mail tokens are reset");
            self.editor().mailbox.reset_tokens();
        }
        self.editor().begin_day();
        if !self.checked.is_empty() {
            self.stored = self.newest().await.into_keys().collect();
        }
        if self.rng.u8(..3) > 0 {
            self.draw_faults();
        }
        if self.rng.u8(..3) == 0 {
            self.edit_meanwhile();
        }
        let backup = self.start(Action::Backup(BackupOptions::default())).await;
        for _ in 0..self.rng.u8(..3) {
            let action = match self.rng.u8(..3) {
                0 => Action::Backup(BackupOptions::default()),
                1 => Action::Prune(keep_last(2)),
                _ => Action::Replicate(replica()),
            };
            self.start(action).await;
        }
        self.rest().await;
        let backup = self.simulation.status(&backup).await.unwrap();
        // Without a new snapshot, a healthy backup says that the last one still holds.
        if backup.exit_code == Some(0) {
            self.check(&self.newest().await);
            if self.rng.u8(..3) == 0 {
                self.restore_to_ben().await;
            }
        }
    }

    /// Restores the newest snapshot under faults, and again without any.
    async fn restore_to_ben(&mut self) {
        self.simulation.calm();
        self.simulation.note("mail is restored");
        let ben = self.simulation.directory.user("ben@example.com").unwrap().mailbox();
        let destination = format!("{NAME_MARK}-restore{}", self.jobs);
        let mut options = RestoreOptions::new("latest");
        (options.target, options.destination) = (Some(ben.user_id()), Some(destination.clone()));
        let items = self.newest().await.into_values().filter(|item| !item.content.is_empty());
        let mut expected: Vec<_> = items.map(|item| (item.name, item.marks)).collect();
        expected.sort();

        fault_mix::draw_faults(&mut self.simulation, &mut self.rng);
        let first = self.run(Action::Restore(options.clone())).await;
        self.simulation.calm();
        if first.exit_code == Some(0) {
            assert_eq!(restored_items(&ben, &destination), expected);
        }
        self.succeed(Action::Restore(options)).await;
        assert_eq!(restored_items(&ben, &destination), expected);
        assert_eq!(ben.sent_mail().len(), 0, "a restore has sent mail");
    }

    fn draw_faults(&mut self) {
        fault_mix::draw_faults(&mut self.simulation, &mut self.rng);
        if self.rng.bool() {
            self.simulation.note("mail faults");
            let faults = vec![Fault::status(500), Fault::CutHalfway, Fault::Disconnect];
            let when = fault_mix::now_and_then(&mut self.rng, 10);
            let when =
                when.matching(|request| matches!(request.kind, Kind::Mime | Kind::MessageDelta));
            self.simulation.graph.inject(when, Fault::OneOf(faults));
        }
    }

    fn edit_meanwhile(&mut self) {
        self.simulation.note("mail is edited meanwhile");
        let (editor, clock) = (self.editor.clone(), self.simulation.clock.clone());
        let when = fault_mix::now_and_then(&mut self.rng, 10).times(6);
        self.simulation
            .graph
            .before(when, move |_| editor.lock().unwrap().edit_at_random(clock.now()));
    }

    async fn start(&mut self, action: Action) -> String {
        self.jobs += 1;
        let job_id = format!("job{}", self.jobs);
        let job = self.simulation.job_for(&self.account, action);
        self.simulation.publish_job(0, &job_id, &job).await;
        job_id
    }

    async fn run(&mut self, action: Action) -> JobStatus {
        let job_id = self.start(action).await;
        self.rest().await;
        self.simulation.status(&job_id).await.unwrap()
    }

    async fn succeed(&mut self, action: Action) {
        let job = self.run(action).await;
        let report = self.simulation.report(&job.job_id).await;
        assert_eq!(
            (job.state, job.exit_code),
            (JobState::Finished, Some(0)),
            "{job:?}: {report:?}"
        );
    }

    /// Runs until nothing more will happen, and checks what has been written.
    async fn rest(&mut self) {
        self.simulation.settle().await;
        for job in self.simulation.jobs().await {
            assert!(job.state.has_ended(), "{job:?} has not ended");
        }
        let repository = &self.account.repository;
        assert!(repository.lease().await.unwrap().0.holder.is_none(), "the lock is left");
        self.simulation.check_nothing_is_left().await;
        self.simulation.check_nothing_has_leaked();
        self.needs.check_nothing_is_missing(&*self.simulation.store).await;
        self.needs.check_nothing_is_missing(&*self.simulation.replica_store).await;
        assert_eq!(self.editor().mailbox.sent_mail().len(), 0, "mail has been sent");
        for id in repository.snapshot_ids().await.unwrap() {
            let manifest = repository.manifest(&id).await.unwrap();
            // An unhealthy one may keep a folder or a tree as it was on an earlier day.
            if self.checked.insert(id) && manifest.healthy {
                let stored = stored_state(repository, &manifest).await;
                self.check(&stored);
            }
        }
    }

    /// Where Exchange does not report arrivals, nothing leads to a new message that moves during the
    /// backup, from a folder that is still to be listed. The next backup has to find it.
    fn check(&self, stored: &MailState) {
        let mut states = self.editor().states.clone();
        let later = states.split_off(1);
        states[0].retain(|id, item| {
            let mut places = later.iter().filter_map(|state| state.get(id));
            let has_moved = places.any(|it| it.folder_id != item.folder_id);
            let is_new = !self.stored.contains(id) && !item.content.is_empty();
            self.are_arrivals_reported || stored.contains_key(id) || !(is_new && has_moved)
        });
        states.extend(later);
        check_matches(stored, &states);
    }

    async fn newest(&self) -> MailState {
        let repository = &self.account.repository;
        stored_state(repository, &repository.manifest("latest").await.unwrap()).await
    }

    /// Once the faults have stopped, everything has to come right.
    async fn end(&mut self) {
        self.simulation.calm();
        self.simulation.rest_for(DAY);
        self.simulation.note("calm");
        self.editor().begin_day();
        // The first may find a change that no listing has had, and leave it to the second.
        self.run(Action::Backup(BackupOptions::default())).await;
        self.succeed(Action::Backup(BackupOptions::default())).await;
        let live = live_state(&self.editor().mailbox);
        assert_eq!(self.newest().await, live);
        self.succeed(Action::Prune(keep_last(2))).await;
        self.needs.check_nothing_is_spare(&*self.simulation.store).await;
        for id in self.account.repository.snapshot_ids().await.unwrap() {
            self.succeed(Action::Verify(VerifyOptions::new(&id))).await;
        }
    }
}

/// Returns the name and the marks of each message, event and contact in a destination, sorted.
fn restored_items(mailbox: &Mailbox, destination: &str) -> Vec<(String, Marks)> {
    let is_in = |folder: &str| folder.split('/').any(|name| name == destination);
    let messages = mailbox.messages().into_iter().filter(|it| is_in(&it.folder));
    let events = mailbox.events().into_iter().filter(|it| is_in(&it.calendar));
    let contacts = mailbox.contacts().into_iter().filter(|it| is_in(&it.folder));
    let others = events.map(|it| it.subject).chain(contacts.map(|it| it.name));
    let mut items: Vec<_> = messages
        .map(|it| (it.subject, (it.is_read, it.is_flagged, it.categories)))
        .chain(others.map(|name| (name, Marks::default())))
        .collect();
    items.sort();
    items
}
