//! Runs handlers one call at a time. Every random choice comes from the seed, so the same seed
//! gives the same history.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures::future::LocalBoxFuture;
use jiff::Timestamp;
use svc_shared::SharingMode;
use svc_shared::internals::clock::{Clock, Deadline};
use svc_shared::internals::handle;
use svc_shared::internals::jobs::{Authority, Context, Delivery, Internal, Message};
use svc_shared::internals::queue::Function;
use svc_shared::{JobReport, JobStatus, Result};

use super::audit::{Audit, check_writes};
use super::fakes::START;
use super::gate::{Call, Reply};
use super::model::Model;
use super::rest::Judged;
use super::{Stage, Trace};

const FUNCTION_TIMEOUT: Duration = Duration::from_secs(300);
const SWEEP_EVERY: Duration = Duration::from_secs(600);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
const CALL_TIME: Duration = Duration::from_millis(20);
const HANDLERS_AT_ONCE: usize = 5;
/// Far more steps than any history takes, unless it is in an endless loop.
const MAX_STEPS: u32 = 300_000;

/// What happens to a handler when it makes a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    Reply(Reply),
    /// The handler dies, and the call is never made.
    Die,
    /// From this call on, the handler's deadline is near.
    RunLate,
    /// The call is made this much later, whatever the deadline was.
    Freeze(Duration),
    /// Like `Freeze`, but the handler's whole deployment stops.
    Suspend(Duration),
}

/// What happens to a message when it is received.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageFault {
    None,
    Lose,
    Delay(Duration),
    /// It arrives now, and again this much later.
    Duplicate(Duration),
}

pub struct Simulation {
    handlers: Vec<Handler>,
    pub stage: Stage,
    pub trace: Trace,
    /// Chooses the fault for each call, given its label.
    pub on_call: Box<dyn FnMut(&str) -> Fault>,
    /// Chooses what happens to each message, given its body.
    pub on_message: Box<dyn FnMut(&str) -> MessageFault>,
    /// What the stacks allow: everything, unless a test says otherwise. Each handler has its own
    /// function.
    pub authority: Authority,
    /// Whether the schedule sends sweeps.
    pub sweeps: bool,
    /// Whether a handler is killed at its timeout, as a Lambda function is. A local process whose
    /// machine has slept is not.
    pub has_timeouts: bool,
    /// Whether faults have been set since the last call of `calm`.
    pub(super) has_faults: bool,
    /// What the next restores and rollbacks ask for.
    pub(super) sharing: SharingMode,
    /// Whether Graph lets every new item be closed.
    pub(super) can_always_close: bool,
    /// One for each account.
    pub(super) audits: Vec<Audit>,
    pub(super) judged: Judged,
    rng: Rng,
    timers: [Timers; 2],
    steps: u32,
    invocations: u32,
    /// The number of the handler that ran last.
    latest: u32,
}

#[derive(Clone, Copy)]
struct Timers {
    suspended_until: Timestamp,
    swept_at: Timestamp,
    busy_at: Timestamp,
}

struct Handler {
    number: u32,
    deployment: usize,
    /// The copy of the message that it is handling.
    copy: u64,
    future: LocalBoxFuture<'static, Result<()>>,
    calls: VecDeque<Call>,
    times_out_at: Timestamp,
    is_late: Arc<AtomicBool>,
    /// When a frozen handler goes on. Its next call has had its fault, and gets no other.
    thaws_at: Option<Timestamp>,
}

impl Deref for Simulation {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Simulation {
    /// Starts with empty drives and no faults. It needs a runtime of one thread.
    pub async fn new(seed: u64, trace: Trace) -> Self {
        let (stage, mut rng) = (Stage::new().await, Rng::with_seed(seed));
        // The engine draws the jitter of its retries from this thread's generator.
        fastrand::seed(rng.u64(..));
        let audits = stage.accounts.iter().map(|account| {
            let model = Model::new(account, stage.clock.clone(), trace.clone(), rng.fork());
            Audit::new(account.clone(), model, stage.key.clone())
        });
        let audits = audits.collect();
        Self {
            handlers: Vec::new(),
            stage,
            trace,
            on_call: Box::new(|_| Fault::None),
            on_message: Box::new(|_| MessageFault::None),
            authority: Authority {
                function: Function::Plan,
                allow_erase: true,
                allow_restore_to_others: true,
                allow_restore_to_other_tenants: true,
                max_retention_days: u32::MAX,
            },
            sweeps: true,
            has_timeouts: false,
            has_faults: false,
            sharing: SharingMode::Safe,
            can_always_close: true,
            audits,
            judged: Judged::default(),
            rng,
            timers: [Timers { suspended_until: START, swept_at: START, busy_at: START }; 2],
            steps: 0,
            invocations: 0,
            latest: 0,
        }
    }

    /// Returns the current account's audit.
    pub(super) fn audit(&self) -> &Audit {
        &self.audits[self.current]
    }

    pub(super) fn audit_mut(&mut self) -> &mut Audit {
        &mut self.audits[self.stage.current]
    }

    pub(super) fn model(&self) -> MutexGuard<'_, Model> {
        self.audit().model()
    }

    /// Writes a file, and records that for the audits.
    pub fn write(&self, path: &str, content: &str) {
        self.model().write(path, content.into());
    }

    /// Deletes a file, and records that for the audits.
    pub fn delete(&self, path: &str) {
        self.model().delete(path);
    }

    /// Changes every account's drive, and records that for the audits.
    pub fn change_everyone(&self, change: impl Fn(&svc_graph_sim::Drive)) {
        for (account, audit) in self.accounts.iter().zip(&self.audits) {
            change(&account.drive);
            audit.model().observe();
        }
    }

    /// Ends all faults. A frozen handler stays frozen until its time is up.
    pub fn calm(&mut self) {
        self.on_call = Box::new(|_| Fault::None);
        self.on_message = Box::new(|_| MessageFault::None);
        self.graph.clear_rules();
        self.has_faults = false;
    }

    pub fn note(&self, event: impl std::fmt::Display) {
        self.trace.note(self.clock.now(), event);
    }

    /// Runs until nothing more will happen.
    pub async fn settle(&mut self) {
        while self.step().await {}
    }

    pub async fn run_to_end_of(&mut self, job_id: &str) -> JobStatus {
        loop {
            if let Some(job) = self.status(job_id).await.filter(|job| job.state.has_ended()) {
                return job;
            }
            // Only a handler can end a job, and reading its row costs more than a step.
            let handlers = (self.invocations, self.handlers.len());
            while handlers == (self.invocations, self.handlers.len()) {
                if !self.step().await {
                    let job = self.status(job_id).await.filter(|job| job.state.has_ended());
                    return job.unwrap_or_else(|| {
                        panic!("nothing more will happen, and {job_id} has not ended")
                    });
                }
            }
        }
    }

    /// Runs until the history jobs that follow a backup which has ended have ended too.
    pub async fn run_history_of(&mut self, job_id: &str) {
        let report = self.report(job_id).await;
        let Some(JobReport::Backup(results)) = report else { return };
        let mut last = job_id.to_owned();
        for number in (1..).take_while(|_| results[0].summary.history_pending > 0) {
            // A job starts the next before it ends.
            self.run_to_end_of(&last).await;
            last = format!("{job_id}.{number}");
            if self.status(&last).await.is_none() {
                return;
            }
        }
    }

    /// Runs until a handler is about to make a call whose label starts with `label`.
    pub async fn run_up_to(&mut self, label: &str) {
        while !self
            .handlers
            .iter()
            .flat_map(|handler| &handler.calls)
            .any(|call| call.label.starts_with(label))
        {
            assert!(self.step().await, "nothing more will happen, and nobody has come to {label}");
        }
    }

    /// Delivers a message, lets a handler make a call, or moves the clock. Returns `false` if
    /// nothing more will happen.
    pub async fn step(&mut self) -> bool {
        self.steps += 1;
        assert!(self.steps < MAX_STEPS, "the history does not end");
        let now = self.clock.now();
        let mut messages = Vec::new();
        let ready: Vec<usize> =
            (0..self.handlers.len()).filter(|&at| self.can_go_on(&self.handlers[at])).collect();
        // Handlers that only took turns would never get far ahead of each other.
        let again = ready
            .iter()
            .find(|&&at| self.handlers[at].number == self.latest)
            .filter(|_| self.rng.u8(..4) > 0);
        if let Some(&at) = again {
            self.let_pass(at).await;
            return true;
        }
        for deployment in 0..self.timers.len() {
            if self.next_sweep(deployment).is_some_and(|at| at <= now) {
                self.timers[deployment].swept_at = now;
                self.send(
                    deployment,
                    Function::Maintain,
                    Internal::Sweep { after: None }.to_json(),
                )
                .await;
            }
            if self.timers[deployment].suspended_until <= now && ready.len() < HANDLERS_AT_ONCE {
                messages.extend(
                    self.deployments[deployment]
                        .queue
                        .visible()
                        .into_iter()
                        .map(|copy| (deployment, copy)),
                );
            }
        }
        if ready.is_empty() && messages.is_empty() {
            return self.next_event().map(|at| self.clock.advance_to(at)).is_some();
        }
        let choice = self.rng.usize(..ready.len() + messages.len());
        match ready.get(choice) {
            Some(&at) => self.let_pass(at).await,
            None => self.deliver(messages[choice - ready.len()]).await,
        }
        true
    }

    fn ready_at(&self, handler: &Handler) -> Timestamp {
        let own = handler.calls.front().map(|call| call.not_before).max(handler.thaws_at);
        own.unwrap_or(START).max(self.timers[handler.deployment].suspended_until)
    }

    fn can_go_on(&self, handler: &Handler) -> bool {
        self.ready_at(handler) <= self.clock.now()
    }

    /// Returns when the next sweep is due. Sweeps get rarer while nothing else happens, and stop
    /// when the ledger has no row that they would read.
    fn next_sweep(&self, deployment: usize) -> Option<Timestamp> {
        let Timers { suspended_until, swept_at, busy_at } = self.timers[deployment];
        let idle = Duration::try_from(busy_at.duration_until(swept_at)).unwrap_or_default();
        let has_work =
            self.sweeps && self.deployments[deployment].ledger.has_rows_in(&["active", "resting"]);
        has_work.then(|| (swept_at + (3 * idle).clamp(SWEEP_EVERY, DAY)).max(suspended_until))
    }

    fn next_event(&self) -> Option<Timestamp> {
        let of_deployments = (0..self.timers.len()).flat_map(|deployment| {
            let message = self.deployments[deployment].queue.next_visible_at();
            [
                message.map(|at| at.max(self.timers[deployment].suspended_until)),
                self.next_sweep(deployment),
            ]
        });
        self.handlers
            .iter()
            .map(|handler| self.ready_at(handler))
            .chain(of_deployments.flatten())
            .min()
    }

    async fn deliver(&mut self, (deployment, copy): (usize, u64)) {
        let queue = self.deployments[deployment].queue.clone();
        let Some(delivery) = queue.receive(copy) else {
            return self.note("a message goes to the dead-letter queue");
        };
        let message = Message::parse(&delivery.body);
        if !matches!(message, Ok(Message::Internal(Internal::Sweep { .. }))) {
            self.timers[deployment].busy_at = self.clock.now();
        }
        let mishap = (self.on_message)(&delivery.body);
        if mishap != MessageFault::None {
            self.note(format_args!("{} => {mishap:?}", delivery.body));
        }
        if let MessageFault::Delay(delay) | MessageFault::Duplicate(delay) = mishap {
            queue.duplicate(&delivery, delay);
        }
        if let MessageFault::Lose | MessageFault::Delay(_) = mishap {
            return queue.delete(copy);
        }

        self.invocations += 1;
        let (number, function) = (self.invocations, delivery.function.name());
        self.note(format_args!(
            "#{number} is {function} of stack {deployment}, for {}",
            delivery.body
        ));
        let (mut services, is_late) = (self.services(deployment), Arc::new(AtomicBool::new(false)));
        services.authority = Some(Authority { function: delivery.function, ..self.authority });
        let deadline = Deadline::after(services.clock.clone(), FUNCTION_TIMEOUT, is_late.clone());
        let future = Box::pin(async move {
            let envelope = Delivery { id: &delivery.message_id, sender: Some(&delivery.sender) };
            handle(&Context { services: &services, deadline }, &delivery.body, envelope).await
        });
        let (calls, times_out_at) = (VecDeque::new(), self.clock.now() + FUNCTION_TIMEOUT);
        self.handlers.push(Handler {
            number,
            deployment,
            copy,
            future,
            calls,
            times_out_at,
            is_late,
            thaws_at: None,
        });
        self.run(self.handlers.len() - 1).await;
    }

    async fn let_pass(&mut self, at: usize) {
        self.clock.advance(CALL_TIME);
        let (now, handler) = (self.clock.now(), &mut self.handlers[at]);
        let call = handler.calls.pop_front().unwrap();
        let fault = match handler.thaws_at.take() {
            _ if self.has_timeouts && now > handler.times_out_at => Fault::Die,
            Some(_) => Fault::None,
            None => (self.on_call)(&call.label),
        };
        match fault {
            Fault::None => self.trace.note(now, format_args!("#{} {}", handler.number, call.label)),
            fault => self
                .trace
                .note(now, format_args!("#{} {} => {fault:?}", handler.number, call.label)),
        }
        let reply = match fault {
            Fault::None => Reply::Prompt,
            Fault::Reply(reply) => reply,
            Fault::Die => return drop(self.handlers.remove(at)),
            Fault::RunLate => {
                handler.is_late.store(true, Ordering::Relaxed);
                Reply::Prompt
            }
            Fault::Freeze(duration) | Fault::Suspend(duration) => {
                if matches!(fault, Fault::Suspend(_)) {
                    self.timers[handler.deployment].suspended_until = now + duration;
                }
                handler.thaws_at = Some(now + duration);
                return handler.calls.push_front(call);
            }
        };
        let _unless_given_up = call.reply.send(reply);
        self.run(at).await;
        check_writes(&self.stage, &mut self.audits).await;
    }

    /// Runs a handler, through any requests to Graph, to its next call or its end.
    async fn run(&mut self, at: usize) {
        let (gate, handler) = (&self.stage.gate, &mut self.handlers[at]);
        self.latest = handler.number;
        gate.close();
        let outcome = poll_fn(|context| match handler.future.as_mut().poll(context) {
            Poll::Pending
                if gate.has_calls() || handler.calls.iter().any(|call| !call.reply.is_closed()) =>
            {
                Poll::Ready(None)
            }
            poll => poll.map(Some),
        })
        .await;
        handler.calls.extend(gate.open());
        let Some(outcome) = outcome else { return };
        let Handler { number, deployment, copy, .. } = self.handlers.remove(at);
        match outcome {
            Ok(()) => self.deployments[deployment].queue.delete(copy),
            Err(error) => {
                self.note(format_args!("#{number} fails: {error}"));
                let is_hand_written = self.deployments[deployment].queue.is_from_outside(copy);
                assert!(
                    error.is_transient() || is_hand_written,
                    "a handler failed for good: {error}"
                );
            }
        }
    }
}
