//! Runs commands embedded or queued, and prints a row for each.

use anyhow::Result;

use crate::arguments::Arguments;
use crate::measure::Run;
use crate::report::{self, COUNT, Failures, MEBIBYTES, SECONDS, Target};
use crate::stack::Stack;
use crate::svc::REPLICA;
use crate::testbed::Testbed;
use crate::usage::Count;

#[derive(Clone, Copy)]
pub enum Mode {
    Embedded,
    Queued,
}

/// The target of a row. It holds for an embedded command at the usual size.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    RoundTrips(u64),
    GraphTrips(u64),
    StoreWrites(u64),
}

pub struct Table<'a> {
    pub testbed: &'a Testbed,
    stack: Option<Stack<'a>>,
    has_targets: bool,
    failures: &'a Failures,
}

impl<'a> Table<'a> {
    pub fn new(
        arguments: &Arguments,
        mode: Mode,
        testbed: &'a Testbed,
        failures: &'a Failures,
    ) -> Result<Self> {
        let stack = matches!(mode, Mode::Queued).then(|| Stack::serving(testbed)).transpose()?;
        if let Some(stack) = &stack {
            stack.register(&format!("--replica {REPLICA}.json"))?;
        }
        let has_targets = stack.is_none() && arguments.scale == 1.0;
        Ok(Self { testbed, stack, has_targets, failures })
    }

    pub fn is_queued(&self) -> bool {
        self.stack.is_some()
    }

    /// Returns the words that name the replica as the `target` or the `source` of a copy.
    pub fn replica_as(&self, side: &str) -> String {
        match self.stack {
            Some(_) => format!("--{side} {REPLICA}"),
            None => format!("--{side}-config {REPLICA}.json"),
        }
    }

    /// Prints what the rows work on, and the names of the columns.
    pub fn begin(&self, subject: &str) {
        println!("\n{subject}");
        let common =
            ["Command", "Store requests", "Writes", "Graph units", "Graph trips", "Round trips"];
        let own: &[&str] = match self.stack {
            Some(_) => {
                &["Time", "DynamoDB requests", "SQS requests", "Invocations", "In functions"]
            }
            None => &["Time", "CPU", "Memory", "Target", "Verdict"],
        };
        report::columns(&[&common, own].concat());
    }

    /// Prints the row of a command that can be queued, and another if its result fails `check`.
    pub fn job(&self, name: &str, line: &str, limit: Limit, check: impl Fn(&Run) -> Result<()>) {
        let outcome = match &self.stack {
            Some(stack) => self.queued(stack, line),
            None => self.embedded(line, limit),
        };
        if let Some((run, cells)) = self.failures.check(name, outcome) {
            report::cells([name.into()].into_iter().chain(cells));
            self.failures.check(&format!("{name}: the check of its result"), check(&run));
        }
    }

    /// Like [`Self::job`], for a command that cannot be queued.
    pub fn local(&self, name: &str, line: &str, limit: Limit, check: impl Fn(&Run) -> Result<()>) {
        if !self.is_queued() {
            self.job(name, line, limit, check);
        }
    }

    fn embedded(&self, line: &str, limit: Limit) -> Result<(Run, Vec<String>)> {
        let run = self.testbed.measure(&self.testbed.svc.line(line))?;
        let mut cells = self.common_cells(&run);
        cells.extend([SECONDS.show(run.cpu_seconds), MEBIBYTES.show(run.peak_mib)]);
        cells.extend(self.verdict(&run, if self.has_targets { limit } else { Limit::None }));
        Ok((run, cells))
    }

    fn queued(&self, stack: &Stack, line: &str) -> Result<(Run, Vec<String>)> {
        let (run, jobs) = stack.queue(line)?;
        let (mut cells, usage) = (self.common_cells(&run), jobs.total());
        cells.extend([
            COUNT.show(usage.get(Count::DynamodbReads) + usage.get(Count::DynamodbWrites)),
            COUNT.show(usage.get(Count::SqsRequests)),
            COUNT.show(usage.get(Count::Invocations)),
            SECONDS.show(usage.get(Count::FunctionMs) / 1000.0),
        ]);
        Ok((run, cells))
    }

    fn common_cells(&self, run: &Run) -> Vec<String> {
        let traffic = self.testbed.network.traffic();
        let counts = [
            traffic.store_requests,
            traffic.store_writes,
            run.traffic.total.units,
            run.traffic.round_trips,
            traffic.round_trips,
        ];
        let counts = counts.into_iter().map(|count| COUNT.show(count as f64));
        counts.chain([SECONDS.show(run.seconds)]).collect()
    }

    fn verdict(&self, run: &Run, limit: Limit) -> [String; 2] {
        let traffic = self.testbed.network.traffic();
        let (count, most, what) = match limit {
            Limit::None => return Default::default(),
            Limit::RoundTrips(most) => (traffic.round_trips, most, "round trips"),
            Limit::GraphTrips(most) => (run.traffic.round_trips, most, "Graph trips"),
            Limit::StoreWrites(most) => (traffic.store_writes, most, "writes"),
        };
        let [target, verdict] = Target::AtMost(most as f64).cells(count as f64, COUNT);
        [format!("{target} {what}"), verdict]
    }
}
