//! Jobs through the real function binaries, queues, table and bucket, started in each way that a
//! job can be.

use std::path::Path;

use serde_json::{Value, json};
use svc_shared::internals::aws::{DynamoLedger, S3Store};
use svc_shared::internals::ledger::Ledger;
use svc_shared::internals::store::{S3Options, Store};

use crate::eventbridge::send_by_rule;
use crate::user::{Microsoft365, invoke, job_of, repository_root, svc};
use crate::{aws_config, setting};

const MIB: u64 = 1 << 20;

fn backup_message(owner: &str) -> Value {
    json!({"version": 1, "type": "backup", "tenant_id": setting("SVC_TENANT_ID"), "workload": "drive", "owner": owner})
}

async fn invoke_sample(function: &str, name: &str) {
    let reply = invoke(function, &repository_root().join("events").join(name)).await;
    assert_eq!(reply, json!({"batchItemFailures": []}), "{name}");
}

async fn bucket() -> S3Store {
    let bucket = setting("SVC_STORE_BUCKET").replace("{tenant_id}", &setting("SVC_TENANT_ID"));
    S3Store::new(&aws_config().await, S3Options { bucket, ..S3Options::default() })
}

/// Every key and object of an owner, every job's row, and all that the functions have logged.
async fn everything_in_the_open(owner_id: &str) -> Vec<Vec<u8>> {
    let (bucket, ledger) =
        (bucket().await, DynamoLedger::new(&aws_config().await, &setting("SVC_STACK")));
    let mut found = vec![
        std::fs::read(Path::new(&setting("SVC_STACK_DRIVE_DIR")).with_file_name("functions.log"))
            .unwrap(),
    ];
    for key in svc_tests::conformance::store::keys_under(&bucket, "")
        .await
        .into_iter()
        .filter(|key| key.contains(owner_id))
    {
        found.push(bucket.get_range(&key, 0..MIB).await.unwrap().unwrap().bytes.into());
        found.push(key.into());
    }
    for partition in ["jobs", "active", "budget"] {
        found.extend(
            ledger
                .list(partition, None, 1000)
                .await
                .unwrap()
                .into_iter()
                .map(|row| row.value.into()),
        );
    }
    found
}

#[tokio::test]
async fn the_command_line_queues_a_backup_and_each_way_of_getting_it_back() {
    let (cloud, owner) = (Microsoft365::sign_in().await, "queued@example.com");
    let files = [
        ("/Payroll/nothing.bin", 0),
        ("/Payroll/middling.bin", 4 * MIB + 1),
        ("/Payroll/Q4/enormous.bin", 70 * MIB),
    ];
    let owner_id = cloud.add_user(owner, &files).await;
    let queued = async |command: &[&str]| {
        let (code, result) =
            svc(&[&["drive"], command, &["-o", owner, "--queue", "--wait"]].concat()).await;
        assert_eq!(code, 0, "{result:#}");
        result
    };

    let backup = queued(&["backup"]).await;
    assert_eq!(backup["summary"]["files_stored"], 3);
    let snapshot = backup["snapshot"]["snapshot_id"].as_str().unwrap();
    let used = |result: &Value, what: &str| result["usage"][what].as_u64().unwrap();
    assert!(backup["usage"].as_object().unwrap().values().all(|count| count != 0), "{backup:#}");
    assert!(used(&backup, "s3_writes") > 70 / 8 + 2 * files.len() as u64, "{backup:#}");
    let again = queued(&["backup"]).await;
    assert_eq!(again["summary"]["no_snapshot_reason"], "no_changes");
    let s3_requests =
        used(&again, "s3_reads") + used(&again, "s3_writes") + used(&again, "s3_deletes");
    assert!((1..=12).contains(&s3_requests) && used(&again, "invocations") == 1, "{again:#}");
    assert_eq!(queued(&["verify", "-s", snapshot]).await["passed"], 3);
    let restore = queued(&["restore", "-s", snapshot]).await;
    for (path, size) in files {
        let restored = cloud
            .content(owner, &format!("{}{path}", restore["destination"].as_str().unwrap()))
            .await;
        assert!(
            restored.len() as u64 == size && restored == cloud.content(owner, path).await,
            "{path}"
        );
    }
    let version = queued(&["restore-version", "-f", files[1].0, "--version", "1.0"]).await;
    assert_eq!(version["bytes_restored"], files[1].1);
    let rollback = queued(&["rollback", "-s", snapshot, "--yes"]).await;
    assert_eq!(
        [&rollback["items_set_aside"], &rollback["files_unchanged"]],
        [2, 3],
        "{rollback:#}"
    );

    let bucket = bucket().await;
    for purpose in ["runs", "staging"] {
        assert_eq!(
            bucket.list_versions(&format!("drive/{purpose}/{owner_id}/"), None, 10).await.unwrap(),
            []
        );
    }
    assert_eq!(bucket.list_uploads(&format!("drive/staging/{owner_id}/")).await.unwrap(), []);
    let content = cloud.content(owner, files[1].0).await.slice(..32);
    let (secret, passphrase) = (setting("SVC_CLIENT_SECRET"), setting("SVC_ENCRYPTION_PASSPHRASE"));
    let private =
        ["Payroll", "middling", "tempauth", "root/delta", &secret, &passphrase].map(str::as_bytes);
    assert_hidden(&owner_id, &[&private[..], &[&content[..]]].concat()).await;
}

#[tokio::test]
async fn the_command_line_queues_a_backup_and_a_restore_of_mail() {
    let (cloud, owner) = (Microsoft365::sign_in().await, "letters@example.com");
    let owner_id = cloud.add_user(owner, &[]).await;
    cloud.deliver(owner, "Redundancies", 12, 2000).await;
    cloud.deliver(owner, "Floorplans", 1, 9 * MIB).await;
    let queued = async |command: &[&str]| {
        let (code, result) =
            svc(&[&["mail"], command, &["-o", owner, "--queue", "--wait"]].concat()).await;
        assert_eq!(code, 0, "{result:#}");
        result
    };

    assert_eq!(queued(&["backup"]).await["summary"]["files_stored"], 13);
    assert_eq!(queued(&["backup"]).await["summary"]["no_snapshot_reason"], "no_changes");
    assert_eq!(queued(&["verify", "-s", "latest"]).await["passed"], 13);
    for _ in 0..2 {
        queued(&["restore", "-s", "latest", "--destination", "/Back"]).await;
    }

    let mailbox = cloud.mailbox(owner).await;
    let [originals, copies] = [false, true].map(|is_copy| {
        let all = mailbox["messages"].as_array().unwrap().iter();
        let meant = all.filter(|it| it["folder"].as_str().unwrap().contains("Back") == is_copy);
        let fields = ["subject", "is_read", "is_draft", "attachment_sizes"];
        let mut messages = Vec::from_iter(meant.map(|it| {
            // Graph serves the time to the second.
            let received: jiff::Timestamp = it["received"].as_str().unwrap().parse().unwrap();
            (received.as_second(), json!(fields.map(|name| &it[name])).to_string())
        }));
        messages.sort();
        messages
    });
    assert_eq!((originals.len(), &mailbox["sent_mail"]), (13, &json!(0)));
    assert_eq!(copies, originals);
    assert_hidden(&owner_id, &["Redundancies", "Floorplans", owner].map(str::as_bytes)).await;
}

/// Asserts that none of these is in clear in an owner's objects, the ledger or the log.
async fn assert_hidden(owner_id: &str, secrets: &[&[u8]]) {
    let in_the_open = everything_in_the_open(owner_id).await;
    assert!(in_the_open.len() > 20);
    for &private in secrets {
        let is_in =
            |haystack: &Vec<u8>| haystack.windows(private.len()).any(|window| window == private);
        assert!(!in_the_open.iter().any(is_in), "{}", String::from_utf8_lossy(private));
    }
}

#[tokio::test]
async fn an_eventbridge_rule_starts_a_backup() {
    let (cloud, owner) = (Microsoft365::sign_in().await, "scheduled@example.com");
    let owner_id = cloud.add_user(owner, &[("/plan.txt", 1000)]).await;

    send_by_rule(&format!("{}-plan", setting("SVC_STACK")), &backup_message(owner)).await;

    let (code, job) = job_of("backup", &owner_id).await;
    assert_eq!(code, 0, "{job:#}");
    // The embedded runner reads what the functions wrote.
    let (code, restore) =
        svc(&["drive", "restore", "-o", owner, "-s", "latest", "--destination", "/Back"]).await;
    assert_eq!((code, &restore["snapshot_id"]), (0, &job["snapshot_id"]));
    assert_eq!(
        cloud.content(owner, "/Back/plan.txt").await,
        cloud.content(owner, "/plan.txt").await
    );
}

#[tokio::test]
async fn the_sample_events_back_up_verify_and_restore_a_drive() {
    let cloud = Microsoft365::sign_in().await;
    let ada = cloud.get("/users/ada@example.com").await["id"].as_str().unwrap().to_owned();

    for (function, event, kind) in [
        ("plan", "backup-drive.json", "backup"),
        ("restore", "verify.json", "verify"),
        ("restore", "restore.json", "restore"),
        ("maintain", "replicate.json", "replicate"),
        ("maintain", "rehydrate.json", "rehydrate"),
        ("maintain", "prune.json", "prune"),
    ] {
        invoke_sample(function, event).await;
        let (code, job) = job_of(kind, &ada).await;
        assert_eq!(code, 0, "{job:#}");
    }
    invoke_sample("maintain", "sweep.json").await;

    for size in [0, 1000, 4 * MIB + 1, 70 * MIB] {
        let original =
            std::fs::read(format!("{}/sizes/{size}.bin", setting("SVC_STACK_DRIVE_DIR"))).unwrap();
        assert!(
            cloud.content("ada@example.com", &format!("/Restored/sizes/{size}.bin")).await
                == original,
            "{size}"
        );
    }
    assert!(
        cloud.get(&cloud.item("ada@example.com", "/Restored/empty folder").await).await["folder"]
            .is_object()
    );
}

#[tokio::test]
async fn the_sample_event_backs_up_a_site_and_its_subsite() {
    let site =
        Microsoft365::sign_in().await.get("/sites/example.sharepoint.com:/sites/engineering").await;

    invoke_sample("plan", "backup-site.json").await;

    let (code, job) = job_of("backup", &site["id"].as_str().unwrap().to_lowercase()).await;
    assert_eq!(code, 0, "{job:#}");
    let results = job["result"].as_array().unwrap();
    assert!(
        results.len() == 2 && results.iter().all(|result| result["snapshot"]["total_files"] != 0),
        "{job:#}"
    );
}

#[tokio::test]
async fn a_malformed_message_fails_alone() {
    let owner_id =
        Microsoft365::sign_in().await.add_user("batchmate@example.com", &[("/a.txt", 10)]).await;
    let record = |id: &str, body: String| json!({"messageId": id, "body": body});
    let records = [
        record("not-json", "{".into()),
        record("good", backup_message("batchmate@example.com").to_string()),
        record("no-tenant", json!({"version": 1, "type": "backup"}).to_string()),
    ];
    let event = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&event, json!({"Records": records}).to_string()).unwrap();

    let reply = invoke("plan", event.path()).await;

    assert_eq!(
        reply,
        json!({"batchItemFailures": [{"itemIdentifier": "not-json"}, {"itemIdentifier": "no-tenant"}]})
    );
    assert_eq!(job_of("backup", &owner_id).await.0, 0);
}

#[tokio::test]
async fn a_queued_job_that_cannot_run_tells_the_one_who_waits() {
    for (arguments, code, cause) in [
        (
            ["-o", "nobody@example.com", "-t", &setting("SVC_TENANT_ID")],
            "SVC_NOT_FOUND",
            "user not found",
        ),
        (["-o", "ada@example.com", "-t", "unregistered"], "SVC_CONFIG", "tenants/unregistered"),
    ] {
        let (exit, reply) =
            svc(&[&["drive", "backup", "--queue", "--wait"], &arguments[..]].concat()).await;
        assert_eq!((exit, reply["error"]["code"].as_str()), (1, Some(code)), "{reply:#}");
        assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{reply:#}");
    }
}
