//! `verify` and `restore`.

use std::fs;

use svc_graph_sim::sample::SITE_URL;

use crate::harness::{Bench, RESTORE, Run, VERIFY, length};

#[test]
fn a_snapshot_verifies_and_comes_back_byte_for_byte() {
    let bench = Bench::backed_up();
    bench.svc(VERIFY).exits(0).says("is intact: 32 files").ends_with_status("HEALTHY");
    assert_eq!(bench.json(VERIFY, 0)["total_checked"], 32);
    bench.assert_restores_exactly();
    bench.svc(RESTORE).exits(0).says("[+] Restored 32 files").says("/Restore-20").ends_with_status("HEALTHY");
}

#[test]
fn the_conflict_mode_decides_what_happens_to_a_file_in_the_way() {
    let bench = Bench::backed_up();
    let drive = bench.sample.ada.drive();
    let original = drive.read("Welcome.txt").unwrap();
    drive.write("Back/Welcome.txt", "in the way").unwrap();
    let restore = format!("{RESTORE} --destination /Back -c");

    let refused = bench.svc(&restore).arg("fail").exits(2);
    refused.says("[x] Not restored: /Welcome.txt -- ").ends_with_status("UNHEALTHY");
    assert_eq!(drive.read("Back/Welcome.txt").unwrap(), "in the way".into());

    assert_eq!(bench.json(&format!("{restore} replace"), 0)["files_restored"], 32);
    assert_eq!(drive.read("Back/Welcome.txt").unwrap(), original);
}

#[test]
fn a_site_is_restored_into_another() {
    let bench = Bench::new();
    let target = bench.sample.tenant.add_site("rescue");
    let designs = target.add_library("Designs");
    bench.svc(&format!("site backup --site {SITE_URL}")).exits(0);
    bench.svc(&format!("site verify --site {SITE_URL} -s latest")).exits(0);
    let restore =
        format!("site restore --site {SITE_URL} -s latest --destination /Copy --target-site {}", target.url());
    assert_eq!(bench.json(&restore, 0)["target_id"], target.id());
    assert_eq!(designs.contents("Copy").unwrap(), bench.sample.designs.contents("").unwrap());
    assert_eq!(target.drive().contents("Copy").unwrap(), bench.sample.site.drive().contents("").unwrap());
}

#[test]
fn a_damaged_file_fails_verification_and_is_not_restored() {
    let bench = Bench::backed_up();
    let (video, mut bytes) = bench.stored().into_iter().max_by_key(|(_, bytes)| bytes.len()).unwrap();
    bytes[1 << 20] ^= 1;
    fs::write(video, bytes).unwrap();

    let output = bench.svc(VERIFY).exits(1);
    output.says("[x] Failed: /Videos/Site visit.mp4 -- ").says("1 of 32 files failed").ends_with_status("UNHEALTHY");
    assert_eq!(length(&bench.json(VERIFY, 1)["failed_file_ids"]), 1);

    assert_eq!(bench.json(&format!("{RESTORE} --destination /Back"), 2)["files_restored"], 31);
    assert!(!bench.sample.ada.drive().exists("Back/Videos/Site visit.mp4"));
}
