//! The `svc` command line, pointed at a simulated tenant and a store.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use svc_bench::sandbox::{Minio, Sandbox};
use svc_graph_sim::{Drive, Proxy, Simulator, Tenant};

use crate::arguments::Arguments;
use crate::drives::{self, SOURCE, TARGET};
use crate::measure::{self, Run};
use crate::network::Network;

/// The name of the replica that [`Svc::add_replica`] describes, and of its file.
pub const REPLICA: &str = "offsite";

pub enum Store<'a> {
    /// A bucket in MinIO.
    Bucket(&'a str),
    /// The same, by way of a network that counts.
    BucketBehind(&'a Network, &'a str),
    Directory(&'a Path),
}

impl Store<'_> {
    fn settings(&self) -> Result<Vec<(&'static str, String)>> {
        let (url, bucket) = match *self {
            Self::Directory(path) => {
                return Ok(vec![("SVC_STORE_ENDPOINT", format!("file://{}", path.display()))]);
            }
            Self::Bucket(bucket) => (Minio::find()?.url, bucket),
            Self::BucketBehind(network, bucket) => (network.store_url.clone(), bucket),
        };
        let Minio { access_key, secret_key, .. } = Minio::find()?;
        Ok(vec![
            ("SVC_STORE_ENDPOINT", url),
            ("SVC_STORE_BUCKET", bucket.into()),
            ("SVC_STORE_REGION", "us-east-1".into()),
            ("SVC_STORE_ACCESS_KEY", access_key),
            ("SVC_STORE_SECRET_KEY", secret_key),
        ])
    }
}

/// One installation: a state directory and a store. Its pacing is off.
pub struct Svc {
    program: PathBuf,
    graph: Simulator,
    sandbox: Sandbox,
    settings: Vec<(&'static str, String)>,
}

impl Svc {
    pub fn new(
        arguments: &Arguments,
        graph: &Simulator,
        tenant: &Tenant,
        proxy: Option<&Proxy>,
        store: Store,
    ) -> Result<Self> {
        let sandbox = Sandbox::new(proxy)?;
        let mut settings = tenant.settings().to_vec();
        settings.extend([
            ("SVC_STATE_DIR", sandbox.path("state").display().to_string()),
            ("SVC_ENCRYPTION_PASSPHRASE", "only for the benchmark".into()),
            ("SVC_GRAPH_RU_PER_MINUTE", "0".into()),
        ]);
        settings.extend(store.settings()?);
        Ok(Self {
            program: arguments.binaries.join("svc"),
            graph: graph.clone(),
            sandbox,
            settings,
        })
    }

    /// Returns the command `svc`, with the words of `line`.
    pub fn line(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(&self.program);
        command.envs(self.settings.iter().cloned()).arg("--json").args(line.split_whitespace());
        command
    }

    /// Returns the command `svc drive`, with these arguments, for one owner.
    pub fn command(&self, owner: &str, words: &[&str]) -> Command {
        let mut command = self.line("drive");
        command.args(words).args(["--owner", owner]);
        command
    }

    /// Returns the path of a file in the directory that the commands run in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.path(name)
    }

    /// Writes the file of the replica [`REPLICA`].
    pub fn add_replica(&self, store: Store) -> Result<()> {
        let key = |name: &str| name.trim_start_matches("SVC_").to_lowercase();
        let settings = store.settings()?.into_iter().map(|(name, value)| (key(name), value));
        let json = serde_json::to_vec(&BTreeMap::from_iter(settings))?;
        Ok(fs::write(self.sandbox.path(&format!("{REPLICA}.json")), json)?)
    }

    pub fn run(&self, words: &[&str]) -> Result<Run> {
        measure::run_against(&self.graph, &self.command(SOURCE, words))
    }

    /// Runs a backup, and fails unless it stores exactly `files` files.
    pub fn backup(&self, flags: &[&str], files: u64) -> Result<Run> {
        let run = self.run(&[&["backup"], flags].concat())?;
        expect(&run, "/summary/files_stored", files)?;
        Ok(run)
    }

    /// Restores the latest snapshot into the target's drive, and compares that with the original.
    pub fn restore(&self, original: &Drive, target: &Drive) -> Result<Run> {
        let run =
            self.run(&["restore", "-s", "latest", "--target-owner", TARGET, "--destination", "/"])?;
        drives::check_restored(target, original)?;
        Ok(run)
    }

    /// Saves a folder of the latest snapshot, or with `""` all of it, and compares that with the
    /// drive.
    pub fn save(&self, owner: &str, original: &Drive, folder: &str) -> Result<Run> {
        let mut command = self.command(owner, &["save", "-s", "latest", "--output", "saved.zip"]);
        if !folder.is_empty() {
            command.args(["--file-filter", folder]);
        }
        let (run, archive) = (measure::run(&command)?, self.sandbox.path("saved.zip"));
        drives::check_saved(&archive, original, folder)?;
        fs::remove_file(archive)?;
        Ok(run)
    }
}

/// Checks a count in a result, which is named by a JSON pointer.
pub fn expect(run: &Run, pointer: &str, count: u64) -> Result<()> {
    let result = run.json()?;
    ensure!(
        result.pointer(pointer).is_some_and(|found| found == count),
        "{pointer} is not {count} in {result}"
    );
    Ok(())
}

/// Checks the length of a list in a result.
pub fn expect_length(run: &Run, pointer: &str, count: u64) -> Result<()> {
    let result = run.json()?;
    let list = result.pointer(pointer).and_then(|list| list.as_array());
    let found = list.with_context(|| format!("{pointer} is no list in {result}"))?.len() as u64;
    ensure!(found == count, "the list {pointer} has {found} entries, not {count}");
    Ok(())
}
