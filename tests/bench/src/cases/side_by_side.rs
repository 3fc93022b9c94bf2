//! svc and rclone on the same drive, through the same tunnel, into the same S3 server.

use anyhow::{Context, Result};
use svc_bench::rclone::{Rclone, as_rclone_needs};
use svc_bench::sandbox::Minio;
use svc_graph_sim::{Drive, Proxy, Simulator, Tenant};

use super::{LATENCY, options};
use crate::arguments::Arguments;
use crate::chart::Pair;
use crate::drives::{self, FIRST_PART, SMALL_FILES, SOURCE, TARGET, Write};
use crate::measure::{self, MIB, Run};
use crate::network::Network;
use crate::report::{self, COUNT, MEBIBYTES, SECONDS, Target, Unit};
use crate::svc::{Store, Svc, expect};

const SETUP: &str = "30 ms a request, TLS to the simulator, MinIO, no quota";
const BACKUP: [&str; 3] = ["sync", "source:", "encrypted:"];
/// Encryption hides the hashes that rclone would recognise a moved file by.
const TRACK_RENAMES: [&str; 2] = ["--track-renames", "--track-renames-strategy=modtime,leaf"];

#[derive(Clone, Copy)]
struct Measure(&'static str, fn(&Run) -> f64, Unit);

const TIME: Measure = Measure("time", |run| run.seconds, SECONDS);
const CPU: Measure = Measure("CPU", |run| run.cpu_seconds, SECONDS);
const MEMORY: Measure = Measure("peak memory", |run| run.peak_mib, MEBIBYTES);
const UNITS: Measure = Measure("Graph units", Run::units, COUNT);

pub fn small(arguments: &Arguments) -> Result<Vec<Pair>> {
    let files = arguments.scaled(SMALL_FILES);
    report::heading(
        "small",
        &format!("{files} files of 1 to 64 KiB; every tenth has two older versions. {SETUP}."),
    );
    let setup = Setup::new(arguments, "small", drives::small(files))?;
    let svc = setup.svc(arguments, "svc-small")?;

    let first = RunPair::new("first backup", svc.backup(&[], files)?, setup.rclone(&BACKUP)?);
    expect(&svc.run(&["verify", "-s", "latest"])?, "/versions_checked", 2 * files.div_ceil(10))?;
    first.row(TIME, first.share(TIME, 1.0 / 3.0));
    first.row(UNITS, Target::AtMost(6500.0));
    first.row(CPU, Target::None);
    first.row(MEMORY, Target::AtMost(100.0));

    setup.first_snapshot(arguments, files, first.rclone.as_ref())?;

    let bare = setup.svc(arguments, "svc-small-bare")?.backup(&["--versions", "none"], files)?;
    for (Measure(name, read, unit), target) in
        [(TIME, Target::None), (UNITS, Target::AtMost(2050.0))]
    {
        let peer = first.rclone.as_ref().map(read);
        report::comparison(
            &format!("with `--versions none`: {name}"),
            read(&bare),
            peer,
            unit,
            target,
        );
    }

    let unchanged = RunPair::new("no change", svc.backup(&[], 0)?, setup.rclone(&BACKUP)?);
    setup.source.rename(FIRST_PART, "renamed")?;
    let renamed = setup.rclone(&[&BACKUP[..], &TRACK_RENAMES].concat())?;
    let renamed = RunPair::new("a quarter's folder renamed", svc.backup(&[], 0)?, renamed);
    for pair in [&unchanged, &renamed] {
        pair.row(TIME, Target::Under(1.0));
        pair.row(UNITS, Target::AtMost(5.0));
    }

    let restore = setup.restore(&svc)?;
    restore.row(TIME, restore.share(TIME, 0.25));
    restore.row(UNITS, restore.share(UNITS, 1.0));
    restore.row(CPU, Target::None);
    restore.row(MEMORY, Target::AtMost(100.0));
    Ok(pairs("Small files", &[(&first, TIME), (&restore, TIME), (&first, MEMORY)]))
}

pub fn large(arguments: &Arguments) -> Result<Vec<Pair>> {
    let mib = arguments.scaled(512);
    report::heading("large", &format!("2 files of {mib} MiB. {SETUP}."));
    let setup = Setup::new(arguments, "large", drives::large(2, mib * MIB))?;
    let svc = setup.svc(arguments, "svc-large")?;

    let first = RunPair::new("first backup", svc.backup(&[], 2)?, setup.rclone(&BACKUP)?);
    first.row(TIME, first.share(TIME, 0.8));
    first.row(CPU, first.share(CPU, 0.5));
    first.row(MEMORY, first.share(MEMORY, 0.75));
    first.row(UNITS, Target::None);

    let restore = setup.restore(&svc)?;
    restore.row(TIME, restore.share(TIME, 1.0));
    [CPU, MEMORY, UNITS].into_iter().for_each(|measure| restore.row(measure, Target::None));
    Ok(pairs("Large files", &[(&first, TIME), (&restore, TIME), (&first, CPU), (&first, MEMORY)]))
}

struct Setup {
    graph: Simulator,
    proxy: Proxy,
    tenant: Tenant,
    source: Drive,
    rclone: Option<Rclone>,
}

impl Setup {
    fn new(
        arguments: &Arguments,
        name: &str,
        writes: impl IntoIterator<Item = Write>,
    ) -> Result<Self> {
        let (graph, proxy) = Simulator::start_behind_proxy(as_rclone_needs(options(LATENCY)))?;
        let tenant = graph.add_tenant(name);
        let source = tenant.add_user(SOURCE).drive();
        drives::fill(&source, writes)?;
        let rclone = (!arguments.no_rclone).then(|| Rclone::new(&proxy)).transpose()?;
        if let Some(rclone) = &rclone {
            rclone.add_drive("source", &tenant, &source)?;
            rclone.add_encrypted_bucket("encrypted", &Minio::find()?, &format!("rclone-{name}"))?;
        }
        report::comparisons();
        Ok(Self { graph, proxy, tenant, source, rclone })
    }

    fn svc(&self, arguments: &Arguments, bucket: &str) -> Result<Svc> {
        Svc::new(arguments, &self.graph, &self.tenant, Some(&self.proxy), Store::Bucket(bucket))
    }

    fn rclone(&self, words: &[&str]) -> Result<Option<Run>> {
        self.rclone
            .as_ref()
            .map(|rclone| measure::run_against(&self.graph, &rclone.command(words)))
            .transpose()
    }

    /// Prints what a first backup has spent when its manifest is stored. That takes a backup of its
    /// own, since watching the store slows it. rclone has no recovery point until it ends.
    fn first_snapshot(&self, arguments: &Arguments, files: u64, peer: Option<&Run>) -> Result<()> {
        let network = Network::start(&self.graph)?;
        let store = Store::BucketBehind(&network, "svc-small-watched");
        let svc = Svc::new(arguments, &self.graph, &self.tenant, Some(&self.proxy), store)?;
        svc.backup(&[], files)?;
        let units = network.traffic().units_at_first_manifest.context("no manifest was stored")?;
        report::comparison(
            "first backup: Graph units until the snapshot",
            units as f64,
            peer.map(Run::units),
            COUNT,
            Target::AtMost(2100.0),
        );
        Ok(())
    }

    /// Each client restores into an empty drive of its own.
    fn restore(&self, svc: &Svc) -> Result<RunPair> {
        let mut pair = RunPair::new(
            "restore",
            svc.restore(&self.source, &self.tenant.add_user(TARGET).drive())?,
            None,
        );
        if let Some(rclone) = &self.rclone {
            let target = self.tenant.add_user("peer@example.com").drive();
            rclone.add_drive("target", &self.tenant, &target)?;
            pair.rclone = self.rclone(&["copy", "encrypted:", "target:"])?;
            drives::check_restored(&target, &self.source)?;
        }
        Ok(pair)
    }
}

/// One job, as each client did it.
struct RunPair {
    job: &'static str,
    svc: Run,
    rclone: Option<Run>,
}

impl RunPair {
    fn new(job: &'static str, svc: Run, rclone: Option<Run>) -> Self {
        Self { job, svc, rclone }
    }

    fn share(&self, Measure(_, read, _): Measure, factor: f64) -> Target {
        Target::Relative(factor, "rclone", self.rclone.as_ref().map(read))
    }

    fn row(&self, Measure(name, read, unit): Measure, target: Target) {
        let peer = self.rclone.as_ref().map(read);
        report::comparison(&format!("{}: {name}", self.job), read(&self.svc), peer, unit, target);
    }
}

fn pairs(drive: &str, chosen: &[(&RunPair, Measure)]) -> Vec<Pair> {
    let pair = |&(pair, Measure(name, read, unit)): &(&RunPair, Measure)| {
        let label = format!("{drive}: {} {name}", pair.job.trim_start_matches("first "));
        Some(Pair { label, svc: read(&pair.svc), rclone: read(pair.rclone.as_ref()?), unit })
    };
    chosen.iter().filter_map(pair).collect()
}
