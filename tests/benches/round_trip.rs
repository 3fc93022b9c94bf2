//! Time and peak memory of backup, verify, restore and save, through a real S3 server. See `docs/performance.md`.
//!
//! The simulator is in this process, and each job runs in a child, so that the memory measured is svc's alone.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use svc_graph_sim::{Content, Drive, Options, Simulator, Tenant};
use svc_shared::internals::Overrides;
use svc_shared::{Job, SaveOptions, Settings, Svc};
use svc_tests::archive::extracted;

const CHILD: &str = "BENCH_JOB";
const SAVE: &str = "save";
const ARCHIVE: &str = "saved.zip";
const STEP_TIME: Duration = Duration::from_secs(20);
const SOURCE: &str = "source@example.com";
const TARGET: &str = "target@example.com";

fn main() {
    if let Ok(work) = env::var(CHILD) {
        return measure(&work);
    }
    let chosen: Vec<String> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);
    println!("| Case | Job | Seconds | Peak MiB | Graph requests | Graph units |\n|---|---|---|---|---|---|");
    if is_chosen("tree") {
        let directory = env::var("BENCH_DIRECTORY").unwrap_or_else(|_| "/usr/share/doc".into());
        round_trip("tree", |drive| {
            let skipped = drive.serve_directory(&directory).unwrap();
            eprintln!("{directory}: {} links and names that OneDrive refuses are left out", skipped.len());
        });
    }
    if is_chosen("medium") {
        round_trip("medium", |drive| {
            for size in [5, 20, 31, 40, 50, 63, 63, 63] {
                let seed = fastrand::u64(..);
                drive.write(&format!("/{seed}.bin"), Content::generated(size << 20, seed)).unwrap();
            }
        });
    }
    if is_chosen("single") {
        let mib: u64 = env::var("BENCH_MIB").map_or(2 << 10, |mib| mib.parse().expect("BENCH_MIB is a number"));
        round_trip("single", |drive| drop(drive.write("/single.bin", Content::generated(mib << 20, 2)).unwrap()));
    }
    if is_chosen("large") {
        round_trip("large", |drive| drop(drive.write("/large.bin", Content::generated(6 << 30, 1)).unwrap()));
    }
}

fn round_trip(case: &str, fill: impl FnOnce(&Drive)) {
    let graph = Simulator::start(Options { keep_log: false, ..Options::default() }).unwrap();
    let tenant = graph.add_tenant(case);
    let (source, target) = (tenant.add_user(SOURCE).drive(), tenant.add_user(TARGET).drive());
    fill(&source);
    let restore = format!(r#""type":"restore","snapshot_id":"latest","target":"{TARGET}","destination":"/""#);
    let job = |action: &str| {
        format!(r#"{{"version":1,"tenant_id":"{}","workload":"drive","owner":"{SOURCE}",{action}}}"#, tenant.id())
    };
    let directory = tempfile::tempdir().unwrap();
    for (name, work) in [
        ("backup", job(r#""type":"backup""#)),
        ("verify", job(r#""type":"verify","snapshot_id":"latest""#)),
        ("restore", job(&restore)),
        ("save", SAVE.to_owned()),
    ] {
        graph.reset_traffic();
        let figures = run_child(case, &tenant, &work, directory.path());
        let traffic = graph.counters().total;
        println!("| {case} | {name} | {figures} | {} | {} |", traffic.requests, traffic.units);
    }

    let original = source.contents("/").unwrap();
    assert!(target.contents("/").unwrap() == original, "what came back is not what went in");
    assert!(extracted(&directory.path().join(ARCHIVE)) == original, "what was saved is not what went in");
    let files = || original.values().flatten();
    let (count, bytes) = (files().count(), files().map(Content::size).sum::<u64>());
    eprintln!("{case}: {count} files ({} MiB) and {} folders came back unchanged", bytes >> 20, original.len() - count);
}

fn run_child(case: &str, tenant: &Tenant, work: &str, directory: &Path) -> String {
    let state = tempfile::tempdir().unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .current_dir(directory)
        .env(CHILD, work)
        .envs(tenant.settings())
        .env_remove("SVC_STACK")
        .env("SVC_STORE_ENDPOINT", env::var("SVC_TEST_MINIO_URL").expect("run this with `infra/local-stack bench`"))
        .env("SVC_STORE_BUCKET", format!("bench-{case}"))
        .env("SVC_STATE_DIR", state.path())
        .env("SVC_ENCRYPTION_PASSPHRASE", "a passphrase for the benchmark")
        .env("SVC_GRAPH_RU_PER_MINUTE", "0")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// `work` is a job message, or [`SAVE`].
#[tokio::main]
async fn measure(work: &str) {
    let started = Instant::now();
    let overrides = Overrides { step_time: STEP_TIME, ..Overrides::default() };
    let svc = Svc::connect_with(Settings::from_env().unwrap(), overrides).await.unwrap();
    if work == SAVE {
        let mut options = SaveOptions::new("latest");
        options.output_path = Some(ARCHIVE.into());
        let result = svc.drive().save(SOURCE, options).await.unwrap();
        assert!(result.is_complete(), "{result:#?}");
    } else {
        let report = svc.run(Job::from_json(work).unwrap()).await.unwrap();
        assert_eq!(report.exit_code(), 0, "{report:#?}");
    }

    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kib: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
    print!("{:.1} | {}", started.elapsed().as_secs_f64(), peak_kib >> 10);
}
