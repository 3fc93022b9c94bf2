//! The demo's scenario: back up, change, back up again, verify, restore and compare.

use serde::Serialize;
use svc_graph_sim::sample::{ADA, BOB};
use svc_graph_sim::{Drive, Kind};
use svc_shared::{
    BackupOptions, BackupResult, Error, ErrorKind, RestoreOptions, RestoreResult, Result, Svc,
    VerifyResult,
};

use super::Sandbox;
use super::evidence::{self, Comparison, Search, Tree};
use super::mail::MailRecovery;
use crate::outcome::{Outcome, cannot};
use crate::progress::Meter;
use crate::text::{Mark, Text, count, grouped, health, size};

const EDITS: &str = "edits a file, renames a folder of photos, deletes a file and adds one";

fn edit(drive: &Drive) -> svc_graph_sim::Result<()> {
    drive.edit(
        "Documents/Plan.md",
        "# Plan\n\n- Survey the footbridge\n- Order the steel\n- Open in July\n",
    )?;
    drive.rename("Photos", "Pictures")?;
    drive.delete("Finance/Budget.xlsx")?;
    drive
        .write("Documents/Minutes.txt", "The steel is late, so the opening moves to July.\n")
        .map(drop)
}

#[derive(Serialize)]
struct Scenario {
    healthy: bool,
    first_backup: Backup,
    second_backup: Backup,
    verify: VerifyResult,
    /// Of the first snapshot and of the second.
    restores: [Restore; 2],
    mail: MailRecovery,
    store: Search,
}

#[derive(Serialize)]
struct Backup {
    #[serde(flatten)]
    result: BackupResult,
    /// As the simulator counted them.
    downloads: u64,
}

#[derive(Serialize)]
struct Restore {
    #[serde(flatten)]
    result: RestoreResult,
    comparison: Comparison,
}

/// Runs the scenario and describes each step. Exits with 1 if any check fails.
pub async fn run() -> Result<Outcome> {
    let _meter = Meter::spinner("Backing up and restoring a simulated OneDrive and mailbox");
    let sandbox = Sandbox::start(None)?;
    let svc = Svc::connect(sandbox.settings()?).await?;
    let drive = sandbox.sample.ada.drive();

    let before = read(&drive, "")?;
    let first_backup = Backup::take(&svc, &sandbox).await?;
    edit(&drive).map_err(cannot("edit the simulated drive"))?;
    let after = read(&drive, "")?;
    let second_backup = Backup::take(&svc, &sandbox).await?;
    let verify = svc.drive().verify(ADA, second_backup.snapshot_id()?).await?;
    let restores = [
        Restore::make(&svc, &sandbox, &first_backup, "/Before", &before).await?,
        Restore::make(&svc, &sandbox, &second_backup, "/After", &after).await?,
    ];
    let mail = MailRecovery::run(&svc, &sandbox.sample.ada.mailbox()).await?;
    let store = evidence::search(&sandbox.store_directory(), &[&before, &after])
        .map_err(cannot("read the store"))?;

    let healthy = first_backup.result.healthy
        && second_backup.result.healthy
        && verify.is_intact()
        && restores.iter().all(Restore::is_exact)
        && mail.is_exact()
        && store.leaks.is_empty();
    let scenario = Scenario { healthy, first_backup, second_backup, verify, restores, mail, store };
    Ok(Outcome::new(&scenario, scenario.describe()?)?.exiting_with(u8::from(!healthy)))
}

impl Backup {
    async fn take(svc: &Svc, sandbox: &Sandbox) -> Result<Self> {
        let simulator = &sandbox.sample.simulator;
        simulator.reset_traffic();
        let result = svc.drive().backup(ADA, BackupOptions::default()).await?;
        let counters = simulator.counters();
        Ok(Self {
            result,
            downloads: counters.of(Kind::Download).requests
                + counters.of(Kind::VersionDownload).requests,
        })
    }

    fn snapshot_id(&self) -> Result<&str> {
        let snapshot = self.result.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id.as_str());
        snapshot.ok_or_else(|| {
            Error::new(ErrorKind::Internal, "A backup of the demo wrote no snapshot.")
        })
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        let BackupResult { summary, healthy, graph_cost, .. } = &self.result;
        let files = count(summary.files_stored, "new file");
        let bytes = size(summary.bytes_stored);
        let versions = count(summary.versions_stored, "older version");
        text.line(
            mark(*healthy),
            format!("{}: {files}, {versions}, {bytes}.", self.snapshot_id()?),
        );
        let requests = count(graph_cost.total().requests, "Graph request");
        let downloads = grouped(self.downloads);
        text.success(format!("That took {requests}, {downloads} of them downloads."));
        Ok(())
    }
}

impl Restore {
    async fn make(
        svc: &Svc,
        sandbox: &Sandbox,
        backup: &Backup,
        folder: &str,
        original: &Tree,
    ) -> Result<Self> {
        let mut options = RestoreOptions::new(backup.snapshot_id()?);
        options.target = Some(BOB.to_owned());
        options.destination = Some(folder.to_owned());
        let result = svc.drive().restore(ADA, options).await?;
        Ok(Self {
            result,
            comparison: original.compare(&read(&sandbox.sample.bob.drive(), folder)?),
        })
    }

    fn is_exact(&self) -> bool {
        self.result.is_complete() && self.comparison.differences.is_empty()
    }
}

impl Scenario {
    fn describe(&self) -> Result<Text> {
        let mut text = Text::default();
        text.plain("svc at work on a simulated Microsoft 365 tenant. Nothing leaves this machine.");

        section(&mut text, "1. Back up Ada's OneDrive");
        self.first_backup.describe(&mut text)?;

        section(&mut text, "2. Back up again: only what changed is fetched");
        text.plain(format!("Ada {EDITS}."));
        self.second_backup.describe(&mut text)?;

        section(&mut text, "3. Verify, then restore both snapshots to Bob and compare every byte");
        let passed = grouped(self.verify.passed);
        let checked = count(self.verify.total_checked, "file");
        text.line(
            mark(self.verify.is_intact()),
            format!("{passed} of {checked} decrypt to their recorded SHA-256."),
        );
        for (restore, moment) in self.restores.iter().zip(["as it was", "as it is now"]) {
            let (folder, Comparison { files, bytes, differences }) =
                (&restore.result.destination, &restore.comparison);
            let files = count(*files, "file");
            let differences = count(differences.len() as u64, "difference");
            let line = format!(
                "{folder}: {files} ({}), {differences} from Ada's drive {moment}.",
                size(*bytes)
            );
            text.line(mark(restore.is_exact()), line);
        }

        section(&mut text, "4. Back up Ada's mailbox, empty it, and restore it");
        text.line(mark(self.mail.is_exact()), self.mail.summary());

        section(&mut text, "5. Look inside the store: only ciphertext");
        let Search { files, bytes, clues, leaks } = &self.store;
        let files = count(*files, "file");
        let bytes = size(*bytes);
        let leaking = leaks.len();
        let line = format!(
            "Searched {files} ({bytes}) for {clues} names and pieces of content: {leaking} found."
        );
        text.line(mark(leaks.is_empty()), line);

        text.plain("");
        text.plain("Try the commands yourself: svc demo --serve");
        text.verdict(health(self.healthy));
        Ok(text)
    }
}

fn read(drive: &Drive, folder: &str) -> Result<Tree> {
    Tree::read(drive, folder).map_err(cannot("read the simulated drive"))
}

fn section(text: &mut Text, title: &str) {
    text.plain("");
    text.heading(title);
}

fn mark(is_good: bool) -> Mark {
    if is_good { Mark::Success } else { Mark::Failure }
}
