//! The manual's commands parse and run, and its links lead somewhere.
//!
//! Every line of an `sh` block that begins with `svc` is run against the sample tenant, in the
//! order of its page, and must exit 0. The block's other lines are not run. A comment before the
//! block can state other exit codes, one for each command or one for all. `-` marks a command that
//! cannot run here, which is then only parsed:
//!
//! ```text
//! <!-- exit codes: 0 - 2; why the second cannot run -->
//! ```

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use jiff::{Timestamp, ToSpan};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::json;
use svc_graph_sim::Content;
use svc_graph_sim::sample::{ADA, SITE_URL};

use crate::harness::{BACKUP, Bench, PASSPHRASE, Run};

/// The month of the manual's example dates, which lie before any snapshot that a test can take.
const EXAMPLE_MONTH: &str = "2026-12-";
/// What the manual writes for the id of the last clean snapshot.
const SNAPSHOT: &str = "SNAPSHOT";

struct Page {
    path: PathBuf,
    text: String,
}

struct Example {
    /// A line of shell that begins with `svc`.
    line: String,
    /// `None` if the command cannot run here.
    exit_code: Option<i32>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
        let others = ["README.md", "CHANGELOG.md", "shared/README.md"].map(|name| root.join(name));
        docs.chain(others).filter(|path| is_markdown(path)).map(Self::read).collect()
    }

    fn examples(&self) -> Vec<Example> {
        let mut examples = Vec::new();
        let mut stated_codes = None;
        let mut events = Parser::new(&self.text);
        while let Some(event) = events.next() {
            match event {
                Event::Html(html) => {
                    if let Some(rest) = html.trim().strip_prefix("<!-- exit codes:") {
                        stated_codes = Some(exit_codes_of(rest));
                    }
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) if &*name == "sh" => {
                    let lines = svc_lines_of(&text_until(&mut events, TagEnd::CodeBlock));
                    let mut codes = stated_codes.take().unwrap_or(vec![Some(0)]);
                    if let [code] = codes[..] {
                        codes = vec![code; lines.len()];
                    }
                    assert_eq!(codes.len(), lines.len(), "{}: {lines:?}", self.path.display());
                    let pairs = lines.into_iter().zip(codes);
                    examples.extend(pairs.map(|(line, exit_code)| Example { line, exit_code }));
                }
                _ => {}
            }
        }
        examples
    }

    fn links(&self) -> Vec<String> {
        let links = Parser::new(&self.text).filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                Some(dest_url.into_string())
            }
            _ => None,
        });
        links.collect()
    }

    /// The anchors that GitHub gives the headings.
    fn anchors(&self) -> Vec<String> {
        let mut anchors = Vec::new();
        let mut events = Parser::new(&self.text);
        while let Some(event) = events.next() {
            if let Event::Start(Tag::Heading { level, .. }) = event {
                let mut anchor = text_until(&mut events, TagEnd::Heading(level)).to_lowercase();
                anchor.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.push(anchor.replace(' ', "-"));
            }
        }
        anchors
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn text_until(events: &mut Parser, end: TagEnd) -> String {
    let inside = events.take_while(|event| *event != Event::End(end));
    let pieces = inside.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.into_string()),
        _ => None,
    });
    pieces.collect()
}

/// Reads `0 - 2; a reason -->`.
fn exit_codes_of(comment: &str) -> Vec<Option<i32>> {
    let (codes, _reason) = comment.split_once(';').expect("a reason follows the exit codes");
    let code_of = |word: &str| if word == "-" { None } else { Some(word.parse().unwrap()) };
    codes.split_whitespace().map(code_of).collect()
}

fn svc_lines_of(block: &str) -> Vec<String> {
    let block = block.replace("\\\n", " ");
    for hidden in ["&& svc ", "| svc ", "; svc ", "(svc ", "$ svc "] {
        assert!(!block.contains(hidden), "svc is only tested at the start of a line:\n{block}");
    }
    block.lines().map(str::trim).filter(|line| line.starts_with("svc ")).map(String::from).collect()
}

/// A shell that runs `line`, with `more` added to the arguments of `svc`.
fn shell(bench: &Bench, line: &str, more: &str) -> Command {
    bench.shell(&format!("svc() {{ exec \"$0\" \"$@\" {more}; }}\n{line}"))
}

/// Whether svc accepts the arguments. It has no settings, so it stops before it does anything.
fn parses(bench: &Bench, line: &str) -> bool {
    // Otherwise the examples of `svc config set` would add up to settings for the real services.
    let config = tempfile::tempdir().unwrap();
    let mut command = shell(bench, &line.replace(SNAPSHOT, "latest"), "");
    // Without a temporary directory, `svc demo --serve` ends too.
    command.env("SVC_CONFIG_DIR", config.path()).env("TMPDIR", bench.path("absent"));
    let Output { status, stdout, stderr } = command.output().unwrap();
    let is_usage_error = stderr.starts_with(b"error:")
        || String::from_utf8_lossy(&stderr).contains("Usage:")
        || String::from_utf8_lossy(&stdout).contains("SVC_INVALID_INPUT");
    // Any other code is the shell's complaint.
    matches!(status.code(), Some(0 | 1)) && !is_usage_error
}

/// The sample tenant with the backups and files that one page's examples take for granted.
struct Reader {
    bench: Bench,
    clean_snapshot: String,
}

impl Reader {
    fn of(page: &Page, examples: &[Example]) -> Self {
        let mentions = |words| examples.iter().any(|example| example.line.contains(words));
        let bench = Bench::new();
        let drive = bench.sample.ada.drive();
        // No example needs these, and they are most of the bytes.
        drive.delete("Videos").unwrap();
        drive.delete("Photos").unwrap();
        let notes: Vec<_> = (0..6).map(|number| format!("Notes/{number}.txt")).collect();
        for note in &notes {
            drive.write(note, format!("This is {note}.")).unwrap();
        }
        let backup = bench.json(BACKUP, 0);
        let clean_snapshot = backup["snapshot"]["snapshot_id"].as_str().unwrap().to_owned();

        if page.path.ends_with("incidents.md") || page.path.ends_with("runbook.md") {
            for (seed, note) in (0..).zip(&notes) {
                drive.edit(note, Content::generated(500, seed)).unwrap();
            }
            bench.svc(BACKUP).exits(0).says("look attacked");
        }
        if mentions(SITE_URL) {
            bench.sample.site.drive().write("Pay/March.txt", "Paid on the 28th.").unwrap();
            bench.svc("site backup --site").arg(SITE_URL).exits(0);
        }

        if mentions("svc mail") {
            bench.sample.add_mail().unwrap();
            bench.sample.bob.mailbox();
            bench.svc("mail backup -o").arg(ADA).exits(0);
        }

        let write = |name, content: String| fs::write(bench.path(name), content).unwrap();
        let tenant = &bench.sample.tenant;
        let replica = format!("file://{}", bench.path("offsite").display());
        let job = json!({
            "version": 1, "type": "backup", "tenant_id": tenant.id(),
            "workload": "drive", "owner": ADA,
        });
        write("offsite.json", json!({ "store_endpoint": replica }).to_string());
        write("nightly.json", job.to_string());
        // The commands after a change of passphrase still get the old one.
        write("passphrase.txt", PASSPHRASE.to_owned());
        if mentions("svc.pem") {
            write("svc.pem", tenant.issue_certificate().unwrap());
        }
        if mentions("--source-config") && !mentions("--target-config") {
            bench.svc("replicate --all --target-config offsite.json").exits(0);
        }
        Self { bench, clean_snapshot }
    }

    /// Runs `line`, and agrees if svc asks for confirmation.
    fn run(&self, line: &str) -> Output {
        let line = with_future_dates(&line.replace(SNAPSHOT, &self.clean_snapshot));
        let run =
            |more| self.bench.with_settings(shell(&self.bench, &line, more)).output().unwrap();
        let output = run("");
        if String::from_utf8_lossy(&output.stderr).contains("Add --yes") {
            run("--yes")
        } else {
            output
        }
    }
}

/// Moves each example date to a day by which the test's snapshots exist, in any time zone.
fn with_future_dates(line: &str) -> String {
    let date = (Timestamp::now() + 48.hours()).strftime("%F").to_string();
    let mut pieces = line.split(EXAMPLE_MONTH);
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |line, piece| line + &date + &piece["DD".len()..])
}

#[test]
fn every_command_parses() {
    let bench = Bench::empty();
    fs::write(bench.path("passphrase.txt"), PASSPHRASE).unwrap();
    for wrong in [
        "svc drive backup",
        "svc drive backup -o ada --no-such-flag",
        "svc drive backup -o ada --versions some --json",
        "svc drive backup -o 'ada",
        "svc drive",
    ] {
        assert!(!parses(&bench, wrong), "{wrong}");
    }
    for page in Page::all() {
        for Example { line, .. } in page.examples() {
            assert!(parses(&bench, &line), "{}: {line}", page.path.display());
        }
    }
}

#[test]
fn every_command_that_can_run_here_exits_as_stated() {
    let mut failures = Vec::new();
    let mut succeeded = 0;
    for page in Page::all() {
        let mut examples = page.examples();
        examples.retain(|example| example.exit_code.is_some());
        if examples.is_empty() {
            continue;
        }
        let reader = Reader::of(&page, &examples);
        for Example { line, exit_code } in examples {
            let output = reader.run(&line);
            if output.status.code() != exit_code {
                failures.push(format!("{}: {line}\n{output:#?}", page.path.display()));
            } else if output.status.success() {
                succeeded += 1;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(succeeded >= 75, "only {succeeded} commands ran and succeeded");
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    let mut checked = 0;
    for page in Page::all() {
        for link in page.links().into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = |target| Page::read(target).anchors().iter().any(|had| had == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor(target))) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
            checked += 1;
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    assert!(checked >= 200, "only {checked} links were found");
}

#[test]
fn the_readme_lists_every_page() {
    let pages = Page::all();
    let readme = pages.iter().find(|page| page.text.starts_with("# svc\n")).unwrap();
    let listed: Vec<_> =
        readme.links().iter().map(|link| readme.path.with_file_name(link)).collect();
    for page in pages.iter().filter(|page| page.path != readme.path) {
        assert!(listed.contains(&page.path), "{}", page.path.display());
    }
}
