//! The local stack, as it serves the tenant of one [`Testbed`], and what its jobs use.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use svc_bench::sandbox::setting;

use crate::measure::{self, Run};
use crate::testbed::Testbed;
use crate::usage::{Count, Usage};

pub const BUDGET_SETTING: &str = "SVC_GRAPH_RU_PER_MINUTE";
/// Nothing waits for it, and yet the jobs take their units from the ledger as they would on AWS.
const AMPLE_BUDGET: &str = "1000000";
const POLL_EVERY: Duration = Duration::from_millis(200);

/// A job as `svc jobs list` has it.
#[derive(Deserialize)]
struct Job {
    job_id: String,
    #[serde(rename = "type")]
    kind: String,
    usage: Usage,
}

/// The jobs that did something, each with what it used meanwhile.
pub struct Jobs(Vec<Job>);

impl Jobs {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> Usage {
        self.0.iter().map(|job| job.usage.clone()).sum()
    }

    /// Returns what the jobs of one type used.
    pub fn of(&self, kind: &str) -> Usage {
        self.0.iter().filter(|job| job.kind == kind).map(|job| job.usage.clone()).sum()
    }
}

pub struct Stack<'a> {
    testbed: &'a Testbed,
    name: String,
    /// The directory of the stack's logs.
    state: PathBuf,
}

impl<'a> Stack<'a> {
    pub fn serving(testbed: &'a Testbed) -> Result<Self> {
        Ok(Self { testbed, name: setting("SVC_STACK")?, state: setting("SVC_BENCH_STATE")?.into() })
    }

    /// Registers the tenant, with the policy that these flags give and no other.
    pub fn register(&self, policy: &str) -> Result<()> {
        measure::run(&self.line(&format!("tenant add --reset {policy}"))).map(drop)
    }

    /// Returns a command that knows the stack, with the words of `line`.
    pub fn line(&self, line: &str) -> Command {
        let mut command = self.testbed.svc.line(line);
        let is_for_aws = |name: &str| name.starts_with("AWS_");
        command.envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_for_aws)));
        let budget = env::var(BUDGET_SETTING).unwrap_or_else(|_| AMPLE_BUDGET.into());
        command.env("SVC_STACK", &self.name).env(BUDGET_SETTING, budget);
        command
    }

    /// Queues a command with the network's delays, and waits until the stack has cleaned up after
    /// it and after the jobs that it has started.
    pub fn queue(&self, line: &str) -> Result<(Run, Jobs)> {
        let command = self.line(&format!("{line} --queue --wait"));
        let (run, jobs) = self.metered(|| {
            let stuck = self.ledger_rows("active")?;
            let run = measure::run_within(self.testbed.time_limit, &command)?;
            self.wait_until(|| Ok(self.ledger_rows("active")?.is_subset(&stuck)))?;
            Ok(run)
        })?;
        Ok((Run { traffic: self.testbed.graph.counters(), ..run }, jobs))
    }

    /// Has the stack do now the second clean-up that is due to some of these jobs a day later. It
    /// sends each the message that the sweep would.
    pub fn clean_up_again(&self, ended: &Jobs) -> Result<Jobs> {
        let resting = self.ledger_rows("resting")?;
        let is_due = |job: &&Job| resting.iter().any(|row| row.ends_with(&job.job_id));
        let due: Vec<_> = ended.0.iter().filter(is_due).collect();
        let clean_up = || {
            let before = self.jobs()?;
            due.iter().try_for_each(|job| self.send_task(job))?;
            self.wait_until(|| Ok(self.used_since(&before)?.len() >= due.len()))
        };
        Ok(self.metered(clean_up)?.1)
    }

    /// Jobs do not count their log lines, events, reads of secrets and last requests to the table.
    /// Those are taken from the stack's logs, and shared evenly among the jobs.
    fn metered<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Jobs)> {
        let (jobs, logged) = (self.jobs()?, self.logged()?);
        let outcome = self.testbed.network.slowly(work)?;
        let mut jobs = Jobs(self.used_since(&jobs)?);
        let uncounted = self.logged()?.beyond(&logged).beyond(&jobs.total());
        let share = uncounted * (1.0 / jobs.count() as f64);
        jobs.0.iter_mut().for_each(|job| job.usage = job.usage.clone() + share.clone());
        Ok((outcome, jobs))
    }

    fn jobs(&self) -> Result<Vec<Job>> {
        let list = self.line(&format!("jobs list --tenant {}", self.testbed.tenant.id()));
        Ok(serde_json::from_value(measure::run(&list)?.json()?)?)
    }

    fn used_since(&self, before: &[Job]) -> Result<Vec<Job>> {
        let mut jobs = self.jobs()?;
        for job in &mut jobs {
            if let Some(earlier) = before.iter().find(|earlier| earlier.job_id == job.job_id) {
                job.usage = job.usage.beyond(&earlier.usage);
            }
        }
        jobs.retain(|job| job.usage.get(Count::Invocations) > 0.0);
        Ok(jobs)
    }

    /// Returns what the functions have asked of the emulators so far, and how much they logged.
    fn logged(&self) -> Result<Usage> {
        let count = |call: &str| match call.split(' ').nth(2)?.split_once(':')? {
            ("dynamodb", "GetItem" | "Query") => Some(Count::DynamodbReads),
            ("dynamodb", _) => Some(Count::DynamodbWrites),
            ("sqs", _) => Some(Count::SqsRequests),
            ("secretsmanager", _) => Some(Count::SecretReads),
            ("events", _) => Some(Count::Events),
            _ => None,
        };
        let calls = fs::read_to_string(self.state.join("aws-calls.log"))?;
        let log_bytes = fs::metadata(self.state.join("functions.log"))?.len() as f64;
        let calls = calls.lines().filter_map(count).map(|count| (count, 1.0));
        Ok(calls.chain([(Count::LogBytes, log_bytes)]).collect())
    }

    /// Returns the names of the rows in one of the lists that the sweep reads.
    fn ledger_rows(&self, partition: &str) -> Result<BTreeSet<String>> {
        let query = json!({
            "TableName": format!("{}-ledger", self.name),
            "KeyConditionExpression": "pk = :partition",
            "ExpressionAttributeValues": { ":partition": { "S": partition } },
        });
        let reply = call(&setting("AWS_ENDPOINT_URL_DYNAMODB")?, "DynamoDB_20120810.Query", query)?;
        let rows = reply["Items"].as_array().context("DynamoDB gave no items")?;
        Ok(rows.iter().filter_map(|row| Some(row["sk"]["S"].as_str()?.to_owned())).collect())
    }

    fn send_task(&self, job: &Job) -> Result<()> {
        let (sqs, queue) = (setting("AWS_ENDPOINT_URL_SQS")?, function_of(&job.kind));
        let queue = json!({ "QueueName": format!("{}-{queue}", self.name) });
        let url = call(&sqs, "AmazonSQS.GetQueueUrl", queue)?["QueueUrl"].take();
        let task = json!({ "version": 1, "type": "task", "job_id": job.job_id, "task": "plan" });
        let message = json!({ "QueueUrl": url, "MessageBody": task.to_string() });
        call(&sqs, "AmazonSQS.SendMessage", message).map(drop)
    }

    fn wait_until(&self, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            ensure!(started.elapsed() < self.testbed.time_limit, "the stack has not cleaned up");
            thread::sleep(POLL_EVERY);
        }
        Ok(())
    }
}

/// Returns the function that admits a type of job.
fn function_of(kind: &str) -> &'static str {
    match kind {
        "backup" | "backup_all" => "plan",
        "restore" | "restore_version" | "rollback" | "verify" => "restore",
        _ => "maintain",
    }
}

/// Calls one of the stack's emulators, which take requests without a signature.
#[tokio::main(flavor = "current_thread")]
async fn call(url: &str, operation: &str, body: Value) -> Result<Value> {
    let request = reqwest::Client::builder().no_proxy().build()?.post(url);
    let request = request
        .header("x-amz-target", operation)
        .header("content-type", "application/x-amz-json-1.0");
    Ok(request.body(body.to_string()).send().await?.error_for_status()?.json().await?)
}
