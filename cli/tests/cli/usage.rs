//! Help, usage errors and the standard streams.

use crate::harness::{Bench, Run};

#[test]
fn a_usage_error_exits_1_because_2_means_a_partial_run() {
    let bench = Bench::new();
    for (arguments, named) in [
        ("", "Usage"),
        ("drive backup", "--owner"),
        ("drive backup -o ada --include-subsites", "--include-subsites"),
        ("site backup --site x --folder /a", "--folder"),
        ("drive backup -o ada --versions some", "all, none or a number"),
        ("drive backup -o ada --wait", "--queue"),
        ("drive restore -o ada -s latest -c merge", "rename, replace, fail"),
    ] {
        let output = bench.svc(arguments).exits(1);
        assert_eq!(output.notes(named).stdout, "");
        assert_eq!(bench.json(arguments, 1)["error"]["code"], "SVC_INVALID_INPUT");
    }
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let bench = Bench::new();
    let files = ["backup", "ls", "find", "diff", "save", "restore", "verify", "list-snapshots", "status", "prune"];
    let commands = (files.iter().flat_map(|command| [format!("drive {command}"), format!("site {command}")]))
        .chain(["list", "show", "wait", "cancel"].map(|command| format!("jobs {command}")))
        .chain(["backup", "list-users", "site list", "tenant", "tenant add", "tenant remove"].map(String::from))
        .chain(["set", "get", "list", "unset", "reset"].map(|command| format!("config {command}")))
        .chain(["", "run", "doctor", "config", "drive", "site", "stats", "jobs", "demo"].map(String::from));
    for command in commands {
        bench.bare(&command).arg("--help").exits(0).says("Example").says(&format!("\n  svc {command}"));
    }
    bench.bare("--version").exits(0).says(concat!("svc ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let bench = Bench::new();
    for arguments in ["--help", "jobs list", "jobs list --json"] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(bench.svc(arguments).stdout(writer).exits(0).stderr, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let full_disk = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Bench::new().svc("jobs list --json").stdout(full_disk).exits(1).only_complains("standard output");
}
