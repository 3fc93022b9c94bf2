//! A simulated tenant with a bucket and a replica, all behind a [`Network`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use svc_graph_sim::{Drive, Options, Simulator, Tenant};

use crate::arguments::Arguments;
use crate::cases::options;
use crate::drives::{self, SOURCE};
use crate::measure::{self, Run};
use crate::network::Network;
use crate::svc::{Store, Svc, expect};

/// Leaves the tenant's root site out of `backup --all` and `report`.
pub const USERS_ONLY: &str = "--exclude https://*";
const FILES_PER_OWNER: u64 = 5;

pub struct Testbed {
    pub graph: Simulator,
    pub tenant: Tenant,
    pub network: Network,
    pub svc: Svc,
    pub time_limit: Duration,
}

impl Testbed {
    /// The tenant's id and the buckets' names follow from `name`, so each name serves once.
    pub fn new(arguments: &Arguments, name: &str) -> Result<Self> {
        let mut seed = DefaultHasher::new();
        name.hash(&mut seed);
        let graph = Simulator::start(Options { seed: seed.finish(), ..options(Duration::ZERO) })?;
        let (tenant, network) = (graph.add_tenant(name), Network::start(&graph)?);
        let svc = Svc::new(arguments, &graph, &tenant, None, Store::BucketBehind(&network, name))?;
        svc.add_replica(Store::BucketBehind(&network, &format!("{name}-replica")))?;
        Ok(Self { graph, tenant, network, svc, time_limit: arguments.time_limit() })
    }

    /// Adds the user [`SOURCE`], with the small drive.
    pub fn add_source(&self, files: u64) -> Result<Drive> {
        let drive = self.tenant.add_user(SOURCE).drive();
        drives::fill(&drive, drives::small(files))?;
        Ok(drive)
    }

    /// Adds users with a few files each, and backs them up.
    pub fn add_owners(&self, count: u64) -> Result<Vec<Drive>> {
        let add = |user| self.tenant.add_user(&format!("user-{user}@example.com")).drive();
        let owners: Vec<_> = (0..count).map(add).collect();
        owners.iter().try_for_each(|drive| drives::fill(drive, drives::tiny(FILES_PER_OWNER)))?;
        let backup = self.set_up(&format!("backup --all {USERS_ONLY}"))?;
        expect(&backup, "/summary/snapshots", count)?;
        Ok(owners)
    }

    /// Runs a command line on this machine, with no delays.
    pub fn set_up(&self, line: &str) -> Result<Run> {
        measure::run_within(self.time_limit, &self.svc.line(line))
    }

    /// Runs a command with the network's delays. [`Network::traffic`] then has its counts.
    pub fn measure(&self, command: &Command) -> Result<Run> {
        let run = self.network.slowly(|| measure::run_within(self.time_limit, command))?;
        Ok(Run { traffic: self.graph.counters(), ..run })
    }
}
