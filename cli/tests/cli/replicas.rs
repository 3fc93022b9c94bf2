//! `svc replicate` and `svc rehydrate`.

use std::fs;

use serde_json::json;

use crate::harness::{BACKUP, Bench, Run, VERIFY, length};

#[allow(clippy::unwrap_used, reason = "a failure here is a failed test")]
fn with_replica() -> (Bench, String) {
    let bench = Bench::backed_up();
    let endpoint = format!("file://{}", bench.path("offsite").display());
    fs::write(bench.path("offsite.json"), json!({"store_endpoint": endpoint}).to_string()).unwrap();
    (bench, endpoint)
}

#[test]
fn a_replica_outlives_the_store_and_the_ledger() {
    let (bench, endpoint) = with_replica();
    let copy = bench.svc("replicate -o ada@example.com --target-config offsite.json").exits(0);
    copy.says("Copied 1 snapshot from").says("Snapshot drv-snap-").ends_with_status("HEALTHY");
    let again = bench.json("replicate --all --target-config offsite.json", 0);
    assert_eq!((&again["replica"], &again["healthy"]), (&json!("offsite"), &json!(true)));
    assert_eq!((&again["objects_copied"], &again["snapshots_present"]), (&json!(0), &json!(1)));
    for lost in ["store", "state"] {
        fs::remove_dir_all(bench.path(lost)).unwrap();
    }

    bench.svc(VERIFY).env("SVC_STORE_ENDPOINT", endpoint).exits(0);
    let back = bench.json("rehydrate --all --source-config offsite.json", 0);

    assert_eq!((length(&back["owners"]), &back["owners"][0]["cursor_copied"]), (1, &json!(true)));
    bench.svc(BACKUP).exits(0).says("No drive changes detected");
    bench.assert_restores_exactly();
}

#[test]
fn an_erasure_names_the_replica_and_a_rehydration_of_all_says_whom_it_leaves_out() {
    let (bench, _) = with_replica();
    let id = bench.sample.ada.id();
    bench.svc("replicate --all --target-config offsite.json").exits(0);

    let erased = bench.svc("drive delete -o ada@example.com --yes").exits(0);

    erased
        .says("The replica offsite (")
        .says(&format!("svc drive delete -o {id} --target-config offsite.json"));
    bench
        .svc("rehydrate --all --source-config offsite.json")
        .exits(0)
        .says(&format!("The owner {id} was erased at"));
    assert_eq!(bench.json("backup --all", 0)["summary"]["erased"], 1);
    assert!(!bench.stored().into_keys().any(|path| path.to_string_lossy().contains(&id)));

    let there = bench.json(&format!("drive delete -o {id} --target-config offsite.json --yes"), 0);
    assert_eq!((&there["deleted_manifests"], length(&there["replicas"])), (&json!(1), 0));
    assert_eq!(
        length(&bench.json("replicate --all --target-config offsite.json", 0)["warnings"]),
        0
    );
}

#[test]
fn a_copy_that_leaves_something_out_exits_with_2() {
    let (bench, _) = with_replica();
    let blob =
        bench.stored().into_keys().find(|path| path.iter().any(|name| name == "data")).unwrap();
    fs::remove_file(blob).unwrap();

    let copy = bench.svc("replicate --all --target-config offsite.json").exits(2);

    copy.says("was left out: its stored object is missing").ends_with_status("UNHEALTHY");
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let (bench, _) = with_replica();
    fs::write(bench.path("typo.json"), r#"{"store_endpont": "s3://"}"#).unwrap();
    fs::write(bench.path("empty.json"), "{}").unwrap();
    fs::write(
        bench.path("stranger.json"),
        r#"{"store_endpoint": "file://offsite", "tenant_id": "other"}"#,
    )
    .unwrap();
    for (arguments, complaint) in [
        ("replicate --target-config offsite.json", "--all"),
        ("replicate --all", "--target-config"),
        ("replicate --all -s latest --target-config offsite.json", "cannot be used with"),
        ("replicate --all --target-config absent.json", "absent.json is not a file"),
        ("replicate --all --target-config typo.json", "in typo.json is not a setting"),
        ("replicate --all --target-config empty.json", "store_endpoint is not set"),
        ("replicate --all --target-config stranger.json", "its tenant_id is other"),
        ("replicate --all --target-config offsite.json --queue", "credentials never travel"),
        ("rehydrate --all --source offsite", "svc.config.json"),
        ("rehydrate --all --source-config offsite.json", "No backups found"),
    ] {
        bench.svc(arguments).exits(1).notes(complaint);
    }
    assert!(!bench.path("offsite").exists());
}

#[test]
fn a_time_names_the_snapshot_to_copy_or_delete() {
    let (bench, _) = with_replica();
    for command in [
        "replicate -o ada@example.com --target-config offsite.json",
        "drive delete -o ada@example.com --yes",
        "rehydrate -o ada@example.com --source-config offsite.json",
    ] {
        bench.svc(command).args(["--at", "2001-01-01"]).exits(1).notes("as old as");
        bench.svc(command).args(["--at", "2999-01-01"]).exits(0).says("drv-snap-");
    }
    bench.svc(VERIFY).exits(0);
}
