//! The embedded runner's workers: how many steps of each function run at once.

use std::collections::HashMap;

use crate::error::Result;
use crate::jobs::{Internal, JobRecord, Message, Services};
use crate::queue::{Function, MemoryQueue};

/// One batch can keep a mailbox's connections busy. The second fills the gaps between batches.
const WORKERS_PER_MAILBOX: usize = 2;

/// The workers that a message waits for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Pool {
    Shared(Function),
    /// The transfers of one mailbox's job, which neither wait for others nor hold them up.
    Mailbox(String),
}

/// A message that has been taken from the queue.
pub struct Received {
    pub function: Function,
    pub pool: Pool,
    pub body: String,
    pub job_id: Option<String>,
    /// Whether it asks for a step of a job that has been admitted.
    pub is_task: bool,
}

/// Returns the id of a message's job, and whether the message is for one of its tasks.
pub fn job_of(body: &str) -> (Option<String>, bool) {
    match Message::parse(body) {
        Ok(Message::Job(job) | Message::Retry(job, _)) => (job.job_id, false),
        Ok(Message::Internal(Internal::Task { job_id, .. })) => (Some(job_id), true),
        _ => (None, false),
    }
}

/// Counts the busy workers of one run.
pub struct Workers {
    /// Whether the run is a job that keeps many owners under way.
    has_many_owners: bool,
    busy: HashMap<Pool, usize>,
    /// For each job that has begun to plan, whether it has a pool of its own.
    has_own_pool: HashMap<String, bool>,
}

impl Workers {
    pub fn new(has_many_owners: bool) -> Self {
        Self { has_many_owners, busy: HashMap::new(), has_own_pool: HashMap::new() }
    }

    /// Takes a message for each idle worker, as far as there are any, and counts it as busy.
    pub async fn receive(
        &mut self,
        services: &Services,
        queue: &MemoryQueue,
    ) -> Result<Vec<Received>> {
        let mut messages = Vec::new();
        for function in Function::ALL {
            while let Some(body) = self.next(services, queue, function) {
                let pool = self.pool_of(function, &body);
                *self.busy.entry(pool.clone()).or_default() += 1;
                let (job_id, is_task) = job_of(&body);
                if let Some(id) = job_id.as_ref().filter(|_| is_task && function == Function::Plan)
                    && !self.has_own_pool.contains_key(id)
                {
                    let job = JobRecord::find(services, id).await?;
                    let owner = job.as_ref().and_then(|job| job.status.owner.as_ref());
                    let has_pool = owner.is_some_and(|it| it.workload().is_limited_by_owner());
                    self.has_own_pool.insert(id.clone(), has_pool);
                }
                messages.push(Received { function, pool, body, job_id, is_task });
            }
        }
        Ok(messages)
    }

    /// Counts a worker as idle again.
    pub fn release(&mut self, pool: Pool) {
        *self.busy.entry(pool).or_default() -= 1;
    }

    fn next(&self, services: &Services, queue: &MemoryQueue, from: Function) -> Option<String> {
        let has_room =
            |pool: Pool| *self.busy.get(&pool).unwrap_or(&0) < self.size_of(services, &pool);
        if from == Function::Transfer && self.has_own_pool.values().any(|has_pool| *has_pool) {
            return queue.try_receive_if(from, |body| has_room(self.pool_of(from, body)));
        }
        if has_room(Pool::Shared(from)) { queue.try_receive(from) } else { None }
    }

    fn pool_of(&self, function: Function, body: &str) -> Pool {
        match (function, job_of(body).0) {
            (Function::Transfer, Some(id)) if self.has_own_pool.get(&id) == Some(&true) => {
                Pool::Mailbox(id)
            }
            _ => Pool::Shared(function),
        }
    }

    fn size_of(&self, services: &Services, pool: &Pool) -> usize {
        let owners = services.limits.owners_at_once;
        match pool {
            Pool::Mailbox(_) => WORKERS_PER_MAILBOX,
            Pool::Shared(Function::Transfer) => 4,
            Pool::Shared(Function::Restore) if self.has_many_owners => owners + 1,
            Pool::Shared(Function::Restore) => 5,
            Pool::Shared(Function::Commit) => 2,
            // As many mailboxes as other owners, and the tenant's backup, which starts them.
            Pool::Shared(Function::Plan) => 2 * owners + 1,
            Pool::Shared(Function::Maintain) => owners + usize::from(self.has_many_owners),
        }
    }
}
