//! `svc demo`.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use crate::harness::{BACKUP, Bench, Run, files_under};

#[test]
fn the_story_fits_a_screen_ignores_settings_and_leaves_nothing_behind() {
    let bench = Bench::empty();
    fs::write(bench.path(".env"), "SVC_NONSENSE=1").unwrap();
    let output = bench.svc("demo").env("SVC_GRAPH_RU_PER_MINUTE", "nonsense").exits(0);
    output.says("0 differences").says("0 found").ends_with_status("HEALTHY");
    assert!(
        output.stdout.lines().count() <= 24 && output.stdout.lines().all(|line| line.len() <= 80),
        "{output:#?}"
    );
    assert_eq!(output.stderr, "");
    assert_eq!(bench.sample.simulator.counters().total.requests, 0);
    assert_eq!(files_under(&bench.path("")).len(), 1);
}

#[test]
fn the_demo_also_prints_json() {
    let story = Bench::new().bare("demo --json").exits(0).json();
    assert_eq!(story["healthy"], true);
    assert_eq!(story["second_backup"]["downloads"], 2, "the edited file and the new one");
    for restore in [&story["restores"][0], &story["restores"][1]] {
        assert_eq!(restore["comparison"]["files"], 32);
        assert_eq!(restore["comparison"]["differences"], json!([]));
    }
    assert!(
        story["store"]["bytes"].as_u64()
            > story["first_backup"]["summary"]["bytes_stored"].as_u64()
    );
    assert_eq!(story["mail"]["messages_back"], 16);
    assert_eq!(story["store"]["leaks"], json!([]));
}

#[test]
fn a_proxy_is_not_asked_for_the_simulator() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    Bench::new().svc(BACKUP).env("HTTP_PROXY", format!("http://{closed}")).exits(0);
}

#[cfg(unix)]
#[test]
fn a_served_directory_is_backed_up_with_the_printed_settings() {
    let bench = Bench::empty();
    let temporary = bench.path("temporary files");
    for directory in [&temporary, &bench.path("mine")] {
        fs::create_dir(directory).unwrap();
    }
    fs::write(bench.path("mine/note.txt"), "mine").unwrap();
    let exports = fs::File::create(bench.path("exports")).unwrap();
    let mut server =
        bench.bare("demo --serve --from mine").env("TMPDIR", &temporary).stdout(exports).start();
    server.wait_for_note("Ctrl+C stops it");

    let mut shell = bench.shell(&format!("set -e; . ./exports; exec \"$0\" {BACKUP}"));
    shell.exits(0).says("holds 1 file (4 B)");
    assert!(!files_under(&temporary).is_empty());
    server.signal("INT");
    server.exits(0);
    assert!(files_under(&temporary).is_empty());

    bench.bare("demo --serve --from nowhere").exits(1).only_complains("nowhere");
}
