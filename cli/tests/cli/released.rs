//! The commands, flags, exit codes and JSON of each release are all still there. A later one may have more.

#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use svc_graph_sim::sample::SITE_URL;
use svc_graph_sim::{Content, Fault, Kind, When};

use crate::harness::{Bench, Run};

/// The fields whose values are fixed words.
const WORDS: &str = "action change_type code fate freshness kind no_snapshot_reason operation reasons retry state status type";

/// Checks `lines` against the file of that name of each release, and writes it for a new one if asked to.
fn assert_still_there(name: &str, lines: &BTreeSet<String>) {
    if let Some(directory) = std::env::var_os("SVC_FREEZE") {
        fs::write(
            Path::new(&directory).join(name),
            lines.iter().flat_map(|line| [line, "\n"]).collect::<String>(),
        )
        .unwrap();
    }
    let entries =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released").read_dir().unwrap();
    let releases: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let released = fs::read_to_string(release.join(name)).unwrap();
        let gone: Vec<_> = released.lines().filter(|line| !lines.contains(*line)).collect();
        assert!(gone.is_empty(), "{} had {gone:#?}", release.display());
    }
}

#[test]
fn this_release_has_every_command_and_flag() {
    let (bench, mut lines) = (Bench::new(), BTreeSet::new());
    for (command, help) in bench.helps() {
        // The help does not show the older spellings of --path, so the parser is asked.
        for alias in ["--file", "--file-filter"].iter().filter(|_| help.contains("--path")) {
            let mut asking = bench.bare(command.trim_start_matches("svc"));
            if asking.args([alias, "a", "--help"]).output().unwrap().status.success() {
                lines.insert(format!("{command} {alias} VALUE"));
            }
        }
        let options = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        for option in options.map(|line| line.split("  ").next().unwrap()) {
            let takes_a_value = if option.contains('<') { " VALUE" } else { "" };
            let flags = option.split([' ', ',', '.']).filter(|word| word.starts_with('-'));
            let flags = flags.filter(|flag| !matches!(*flag, "-h" | "--help") || command == "svc");
            lines.extend(flags.map(|flag| format!("{command} {flag}{takes_a_value}")));
        }
        lines.insert(command);
    }
    assert_still_there("commands.txt", &lines);
}

/// Runs commands, and keeps a line for each thing in their JSON that a script can rely on.
struct Shapes {
    bench: Bench,
    lines: BTreeSet<String>,
}

impl Shapes {
    /// `ADA` and `SITE` stand for the flags that name them.
    #[track_caller]
    fn run(&mut self, label: &str, arguments: &str, exit_code: i32) -> Value {
        let arguments = arguments
            .replace("ADA", "-o ada@example.com")
            .replace("SITE", &format!("--site {SITE_URL}"));
        let document = self.bench.svc(&arguments).arg("--json").exits(exit_code).json();
        self.lines.insert(format!("{label}: exits {exit_code}"));
        self.describe(&format!("{label}: "), &document);
        document
    }

    fn describe(&mut self, path: &str, value: &Value) {
        let field = path.trim_end_matches("[]").rsplit('.').next().unwrap();
        let shape = match value {
            Value::Object(fields) if !fields.is_empty() => {
                return fields
                    .iter()
                    .for_each(|(name, value)| self.describe(&format!("{path}.{name}"), value));
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.describe(&format!("{path}[]"), item));
                "list".to_owned()
            }
            Value::String(word) if WORDS.split(' ').any(|name| name == field) => {
                format!("{word:?}")
            }
            Value::String(text) if text.parse::<svc_shared::Timestamp>().is_ok() => {
                "time".to_owned()
            }
            Value::String(_) => "text".to_owned(),
            Value::Number(_) => "number".to_owned(),
            Value::Bool(_) => "boolean".to_owned(),
            Value::Object(_) => "object".to_owned(),
            Value::Null => panic!("{path} is null, and should be left out"),
        };
        self.lines.insert(format!("{path} {shape}"));
    }

    fn back_up_and_look(&mut self) {
        let (drive, simulator) =
            (self.bench.sample.ada.drive(), self.bench.sample.simulator.clone());
        drive.delete("Videos").unwrap();
        self.run("error", "drive list-snapshots ADA", 1);
        let first = self.run("backup", "drive backup ADA", 0)["snapshot"]["snapshot_id"]
            .as_str()
            .unwrap()
            .to_owned();
        self.run("backup", "drive backup ADA", 0);
        self.run("backup", "drive backup -o bob@example.com", 0);
        self.run("site backup", "site backup SITE --include-subsites", 0);

        drive.edit("Welcome.txt", "Edited").unwrap();
        drive.edit("Documents/Plan.md", "Not stored").unwrap();
        drive.rename("Photos", "Pictures").unwrap();
        drive.delete("Finance/Invoices").unwrap();
        drive.write("Refused.txt", "Never stored").unwrap();
        self.run("status", "drive status ADA", 0);
        self.run("site status", "site status SITE", 0);
        simulator.inject(When::kind(Kind::Download).name("Plan.md"), Fault::status(501));
        simulator.inject(
            When::kind(Kind::Download).name("Refused.txt"),
            Fault::error(403, "blockedByPolicy"),
        );
        self.run("backup", "drive backup ADA", 2);
        self.run("backup --all", "backup --all", 2);

        self.run("list-snapshots", "drive list-snapshots ADA", 0);
        self.run("list-versions", "drive list-versions ADA -f /Documents/Plan.md", 0);
        self.run("ls", "drive ls ADA", 0);
        self.run("ls", "drive ls ADA /Documents", 0);
        self.run("find", "drive find ADA *", 0);
        self.run("diff", &format!("drive diff ADA {first}"), 0);
        self.run("save", "drive save ADA -s latest", 2);
        drive.edit("Welcome.txt", "In the way").unwrap();
        self.run("restore", "drive restore ADA -s latest --in-place --dry-run", 2);
        self.run(
            "restore",
            "drive restore ADA -s latest --in-place -c fail --file-filter /Welcome.txt",
            2,
        );
        self.run("restore", &format!("drive restore ADA -s {first} --file-filter /Welcome.txt"), 0);
        self.run(
            "restore-version",
            "drive restore-version ADA -f /Documents/Plan.md --version 1.0",
            0,
        );
        self.run("rollback", &format!("drive rollback ADA -s {first} --dry-run"), 0);
        self.run("rollback", &format!("drive rollback ADA -s {first} --yes"), 0);
    }

    /// Has a tenant of its own, so that the other commands print what they did in the first release.
    fn run_the_whole_tenant(&mut self) {
        let sample = &self.bench.sample;
        let (drive, simulator) = (sample.ada.drive(), sample.simulator.clone());
        sample.add_mail().unwrap();
        sample.bob.mailbox();
        drive.delete("Videos").unwrap();
        drive.delete("Photos").unwrap();
        let notes = Vec::from_iter((0..6).map(|number| format!("Notes/{number}.txt")));
        notes.iter().for_each(|note| _ = drive.write(note, note.clone()).unwrap());
        self.run("backup --all --dry-run", "backup --all --dry-run", 0);
        self.run("mail backup", "mail backup ADA", 0);
        self.run("backup --all", "backup --all", 0);
        self.run("mail find", "mail find ADA e", 0);
        self.run("mail restore", "mail restore ADA -s latest", 0);
        self.run("sharing", "drive sharing ADA", 0);
        self.run("get", "drive get ADA -f /Welcome.txt", 0);

        drive.delete("Welcome.txt").unwrap();
        for (seed, note) in (0..).zip(&notes) {
            drive.edit(note, Content::generated(500, seed)).unwrap();
        }
        self.run("backup --all", "backup --all", 2);
        self.run("find in all", "find welcome", 0);
        self.run("incidents", "incidents", 0);
        self.run("rollback --incidents", "rollback --incidents --dry-run", 0);
        self.run("rollback --incidents", "rollback --incidents --yes", 0);
        self.run("verify --all", "verify --all --sample 50", 0);
        self.run("drill", "drill --target-owner bob@example.com --items 2", 0);
        self.run("hold add", "hold add ADA --reason Case", 0);
        self.run("hold list", "hold list", 0);
        self.run("prune --all", "prune --all --keep-last 1 --yes", 0);
        self.run("error", "drive delete ADA --yes", 1);

        drive.write("Refused.txt", "Never stored").unwrap();
        simulator.inject(When::kind(Kind::Download).name("Refused.txt"), Fault::status(501));
        self.run("backup", "drive backup ADA", 2);
        self.run("acknowledge", "acknowledge ADA --reason Known --until 30d", 0);
        self.run("backup --all", "backup --all", 0);
        self.run("report", "report", 0);
        self.run("hold remove", "hold remove ADA --yes", 0);
    }

    fn look_after_the_tenant(&mut self) {
        for command in [
            "list-users",
            "site list",
            "list-owners",
            "stats",
            "doctor",
            "storage-check",
            "keys rewrap",
        ] {
            self.run(command, command, 0);
        }
        self.run("stats of one", "stats ADA", 0);
        self.run("report", "report", 2);
        self.run("verify", "drive verify ADA -s latest", 0);
        let replica =
            json!({"store_endpoint": format!("file://{}", self.bench.path("copy").display())});
        fs::write(self.bench.path("copy.json"), replica.to_string()).unwrap();
        self.run("replicate", "replicate --all --target-config copy.json", 0);
        self.run("prune", "drive prune ADA --keep-last 1 --yes", 0);
        self.run("delete", "drive delete ADA -s latest --yes", 0);
        self.run("rehydrate", "rehydrate ADA --source-config copy.json", 0);
        fs::remove_dir_all(
            self.bench.path(&format!("store/svc-{}/site/data", self.bench.sample.tenant.id())),
        )
        .unwrap();
        self.run("verify", "site verify SITE -s latest", 1);
        self.run("error", "drive backup -o nobody@example.com", 1);
        self.run("audit", "audit", 0);
        let verification =
            self.run("jobs list", "jobs list", 0)[1]["job_id"].as_str().unwrap().to_owned();
        self.run("jobs show", &format!("jobs show {verification}"), 0);
        self.run("jobs wait", &format!("jobs wait {verification}"), 1);
        self.run("config set", "config set store_region eu-north-1 --key-file", 0);
        self.run("config get", "config get store_region", 0);
        self.run("config list", "config list", 0);
        self.run("purge", "delete --purge --yes", 0);
    }
}

#[test]
fn this_release_prints_all_the_json() {
    let mut shapes = Shapes { bench: Bench::empty(), lines: BTreeSet::new() };
    shapes.back_up_and_look();
    shapes.look_after_the_tenant();
    shapes.bench = Bench::new();
    shapes.run_the_whole_tenant();
    assert_still_there("json.txt", &shapes.lines);
}
