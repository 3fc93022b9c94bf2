//! `report` and `list-owners`, and finding a leaver.

use std::collections::BTreeMap;

use serde_json::json;
use svc_graph_sim::{Fault, Kind, When};

use crate::harness::{BACKUP, Bench, LIST, Run, VERIFY};

#[test]
fn the_report_exits_2_until_everyone_is_backed_up() {
    let bench = Bench::backed_up();
    bench
        .svc("report")
        .exits(2)
        .says("NEVER BACKED UP  bob@example.com")
        .ends_with_status("UNHEALTHY");
    let report = bench.json("report", 2);
    let last = report["owners"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["name"], &last["status"]), (&"ada@example.com".into(), &"healthy".into()));
    assert_eq!(
        (&last["owner_id"], &report["max_age"]),
        (&bench.sample.ada.id().into(), &"1d".into())
    );

    let only_ada = |arguments| bench.svc(&format!("{arguments} --include ada@*"));
    only_ada("report").exits(0).ends_with_status("HEALTHY");
    only_ada("report --max-age 1ms").exits(2).says("STALE");
    only_ada("report")
        .env_remove("SVC_CLIENT_SECRET")
        .exits(2)
        .says("SVC_CLIENT_SECRET")
        .ends_with_status("INCOMPLETE");
    only_ada("report --csv").env_remove("SVC_CLIENT_SECRET").exits(2).notes("may be missing");
    only_ada("report --html")
        .env_remove("SVC_CLIENT_SECRET")
        .exits(2)
        .says("This report is incomplete");
    for mistake in ["report --csv --html", "report --html --json", "report --max-age 5m"] {
        bench.svc(mistake).exits(1);
    }
}

#[test]
fn names_stay_text_in_a_spreadsheet_a_browser_and_a_terminal() {
    let bench = Bench::backed_up();
    let bob = &bench.sample.bob;
    bob.set_display_name("=1+1,\"<b>\"\x1b[2J");
    bob.drive().write("/Q&A 'é'.txt", "text").unwrap();
    bench.sample.simulator.inject(When::content().drive(&bob.drive()), Fault::status(403));
    bench.svc("drive backup -o bob@example.com").exits(2);

    let sheet = bench.svc("report --csv").exits(2).stdout;
    let rows: Vec<_> =
        csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap).collect();
    let row = rows.iter().find(|row| &row[2] == "bob@example.com").unwrap();
    assert_eq!((&row[0], &row[3]), ("unhealthy", r#"'=1+1,"<b>"\u{1b}[2J"#));
    assert!(sheet.starts_with('\u{feff}') && row[12].contains("Q&A 'é'.txt"), "{sheet}");

    let page = bench.svc("report --html").exits(2);
    page.says("&#34;&#60;b&#62;&#34;").says("Q&#38;A").says("0 days healthy, 1 day unhealthy");
    for forbidden in ["<b>", "<script", "src=", "href=", "url(", "\x1b"] {
        assert!(!page.stdout.contains(forbidden), "{forbidden}");
    }
    bench.svc("list-owners").exits(0).says(r"\u{1b}[2J");
}

#[test]
fn every_format_gives_an_auditor_the_same_facts_and_keeps_their_words_as_text() {
    let bench = Bench::backed_up();
    let offsite = json!({"store_endpoint": format!("file://{}", bench.path("offsite").display())});
    let policy = json!({"include": ["ada@*"], "replicate_to": ["offsite"]});
    let config = json!({"policy": policy, "replicas": {"offsite": offsite}});
    std::fs::write(bench.path("svc.config.json"), config.to_string()).unwrap();
    bench.svc("report").exits(0).says("Backups of example").says("offsite: nothing yet");
    bench.svc("backup --all --upkeep").exits(0);
    bench.svc(VERIFY).exits(0);
    bench.svc("hold add -o ada@example.com --reason <b>Case-114").exits(0);
    bench.sample.ada.drive().write("/locked.txt", "text").unwrap();
    bench.sample.ada.drive().write("/new.txt", "more").unwrap();
    bench.sample.simulator.inject(When::content().name("locked.txt"), Fault::status(403));
    bench.svc(BACKUP).exits(2);
    bench.svc("acknowledge -o ada@example.com --reason =Ticket-7 --until 10d").exits(0);

    let report = |format: &str| {
        bench.svc(&format!("report --organisation =R&D<b> --since 9d {format}")).exits(0)
    };
    let (text, page) = (report(""), report("--html"));
    for output in [&text, &page] {
        output.says(", intact").says(" behind").says("Case-114").says(": =Ticket-7");
        output.says("1 of 1 day, 9 unknown").says("1 has a hold");
    }
    text.says("Backups of =R&D<b>, ").ends_with_status("HEALTHY");
    page.says("<h1>=R&#38;D&#60;b&#62;</h1>").says("apart from 1 known failure");
    assert!(!page.stdout.contains("<b>") && page.stdout.contains("locked.txt"));

    let (json, sheet) = (report("--json").json(), report("--csv").stdout);
    let mut sheet = csv::Reader::from_reader(sheet.as_bytes());
    let row: BTreeMap<String, String> = sheet.deserialize().next().unwrap().unwrap();
    let ada = &json["owners"][0];
    assert_eq!(json["period"]["since"], row["period_since"]);
    assert_eq!(ada["recovery_point"]["snapshot_id"], row["snapshot_id"]);
    assert_eq!(ada["holds"][0]["reason"], "<b>Case-114");
    let names =
        ["status", "organisation", "acknowledged_reason", "verified_intact", "days_unknown"];
    assert_eq!(
        names.map(|name| &row[name]),
        ["acknowledged", "'=R&D<b>", "'=Ticket-7", "true", "9"]
    );

    bench
        .svc("report --max-age 1ms")
        .exits(2)
        .says("1 has a replica that lags")
        .ends_with_status("UNHEALTHY");
    bench.svc("report --since 101d").exits(1).notes("at most 100 days");
    bench.svc("report --since soon").exits(1).notes("write it like");
    let mut quarter = bench.svc("report --since 2025-10-01 --until 2025-12-31");
    quarter
        .env("TZ", "NZST-12")
        .exits(0)
        .says("1 October 2025 to 31 December 2025")
        .says("no record");
}

#[test]
fn an_empty_drive_is_not_reported_as_lacking_a_backup() {
    let bench = Bench::backed_up();
    bench.sample.tenant.add_user("new@example.com");
    let report = || bench.svc("report --include ada@* --include new@*");
    report().exits(2).says("1 has no backup");
    bench.svc("drive backup -o new@example.com").exits(0);
    report().exits(0).says("[+] Recovery: 2 of 2").says("1 has nothing to back up");
}

#[test]
fn a_dry_run_estimates_the_first_backup_and_says_what_it_does_not_know() {
    let bench = Bench::new();
    let (before, dry_run) = (bench.stored(), "backup --all --dry-run --include ada@*");
    let plan = bench.svc(dry_run).exits(0);
    plan.says("Until every snapshot     at least").says("$0.023 for a GiB").says("--versions all");
    let estimate = &bench.json(&format!("{dry_run} --versions none"), 0)["estimate"];
    assert_eq!(estimate["until_history"], estimate["until_snapshots"]);
    assert_eq!(bench.stored(), before);

    let outage = bench.sample.simulator.inject(When::kind(Kind::Drives), Fault::status(403));
    let blind = bench.svc(dry_run).exits(0);
    blind.says("S3 bill, a month         unknown").says("How much ada@example.com (drive) has");
    outage.remove();

    let stored = bench.json(BACKUP, 0)["snapshot"]["total_files"].clone();
    assert_eq!(estimate["workloads"][0]["files"], stored);
    assert!(!bench.svc(dry_run).exits(0).stdout.contains("Estimate"));
}

#[test]
fn a_leaver_is_listed_and_saved_without_graph_credentials() {
    let bench = Bench::backed_up();
    let id = bench.sample.ada.id();
    bench.sample.ada.remove();
    bench.svc(LIST).exits(0).notes(&format!("this is owner {id}"));

    let offline = |arguments| {
        bench.svc(arguments).env_remove("SVC_CLIENT_ID").env_remove("SVC_CLIENT_SECRET").exits(0)
    };
    offline("list-owners").says("ada@example.com").says(&id);
    assert_eq!(offline("list-owners --json").json()[0]["snapshots"], 1);
    offline("drive save -o ADA@example.com -s latest --output ada.zip");
    assert!(bench.path("ada.zip").exists());

    let new = bench.sample.tenant.add_user("ada@example.com");
    let erase = bench.svc("drive delete -o ada@example.com --yes").exits(1);
    erase.only_complains("ada@example.com has changed hands").notes(&id).notes(&new.id());
}
