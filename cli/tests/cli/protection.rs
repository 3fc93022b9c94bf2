//! `delete`, `keys`, `storage-check` and retention.

use crate::harness::{BACKUP, Bench, LIST, Run, length};

const DELETE: &str = "drive delete -o ada@example.com";

#[test]
fn nothing_is_erased_without_a_yes() {
    let bench = Bench::backed_up();
    let before = bench.stored();
    for command in [DELETE, "drive delete -o ada@example.com -s latest", "delete --purge"] {
        bench.svc(command).exits(1).only_complains("Add --yes");
    }
    bench.svc("delete --yes").exits(1).notes("--purge");
    assert_eq!(bench.stored(), before);
}

#[test]
fn a_snapshot_an_owner_and_the_tenant_are_erased_in_turn() {
    let bench = Bench::backed_up();
    bench.svc(DELETE).args(["-s", "latest", "-y"]).exits(0).says("Deleted snapshot drv-snap-");
    assert_eq!(length(&bench.json(LIST, 0)), 0);

    bench.svc(BACKUP).exits(0);
    let result = bench.json(&format!("{DELETE} --yes"), 0);
    assert_eq!((&result["deleted_manifests"], &result["retained_objects"]), (&1.into(), &0.into()));
    assert_eq!(result["owner_id"], bench.sample.ada.id());
    bench.svc(DELETE).arg("--yes").exits(0).says("[!] Nothing was stored for owner");

    bench.svc("delete --purge --yes").exits(0).says("the data key is gone").ends_with_status("DELETED");
    bench.svc(LIST).exits(1).only_complains("No backups found");
    let purge = bench.json("jobs list", 0)[0]["job_id"].as_str().unwrap().to_owned();
    assert_eq!(bench.json(&format!("jobs show {purge}"), 0)["result"]["key_deleted"], true);
}
