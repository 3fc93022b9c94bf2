//! Registering tenants, and the schedule that backs them up. Each test has a simulator of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use svc_graph_sim::{Content, Fault, NoDrive, Options, Simulator, Tenant, When};
use svc_shared::internals::aws;
use svc_shared::internals::aws::S3Store;
use svc_shared::internals::repository::{KeyCache, Repository};
use svc_shared::internals::store::{S3Options, Store};
use svc_shared::{ErrorKind, ExposeSecret, Owner, TenantId};
use svc_tests::world::fill;

use crate::eventbridge::send_by_rule;
use crate::signals::log_lines;
use crate::user::{self, GIVE_UP_AFTER, svc_with};
use crate::{aws_config, setting, unique_name};

const BUDGET: u64 = 240;

fn simulator() -> Simulator {
    let options =
        Options { seed: fastrand::u64(1..), units_per_minute: Some(BUDGET), ..Options::default() };
    Simulator::start(Options { enforce_retry_after: true, ..options }).unwrap()
}

fn passphrase(tenant: &Tenant) -> String {
    format!("the passphrase of {}", tenant.client_id())
}

/// `svc` on a machine that knows the stack's name, and nothing else.
async fn svc(stack: &str, arguments: &str) -> (i32, Value) {
    svc_with(&[("SVC_STACK", stack.to_owned())], arguments).await
}

async fn add(stack: &str, tenant: &Tenant, passphrase: &str, flags: &str) -> (i32, Value) {
    let more =
        [("SVC_STACK", stack.to_owned()), ("SVC_ENCRYPTION_PASSPHRASE", passphrase.to_owned())];
    svc_with(&[&tenant.settings()[..], &more].concat(), &format!("tenant add {flags}")).await
}

async fn bucket(name: String) -> Arc<dyn Store> {
    Arc::new(S3Store::new(&aws_config().await, S3Options { bucket: name, ..S3Options::default() }))
}

/// With the two sites that every tenant has, it has two more than `sites`.
fn populate(graph: &Simulator, name: &str, users: usize, sites: usize) -> Tenant {
    let tenant = graph.add_tenant(name);
    (0..users).for_each(|n| {
        fill(&tenant.add_user(&format!("user{n}@{name}.example")).drive(), &["notes.txt"])
    });
    (1..sites).for_each(|n| fill(&tenant.add_site(&format!("team{n}")).drive(), &["plan.docx"]));
    fill(&tenant.root_site().add_subsite("news").drive(), &["news.txt"]);
    tenant
}

/// The ids of a tenant's backups as a whole, once there is one.
async fn runs_of(stack: &str, tenant: &str) -> Vec<String> {
    let appears = async {
        loop {
            let jobs = svc(stack, &format!("jobs list -t {tenant}")).await.1;
            let runs = jobs.as_array().unwrap().iter().filter(|job| job["type"] == "backup_all");
            let ids: Vec<_> = runs.map(|job| job["job_id"].as_str().unwrap().to_owned()).collect();
            if !ids.is_empty() {
                return ids;
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::time::timeout(GIVE_UP_AFTER, appears).await.unwrap()
}

fn names(owners: &Value, is_meant: impl Fn(&Value) -> bool) -> Vec<&str> {
    let meant = owners.as_array().unwrap().iter().filter(|owner| is_meant(owner));
    let mut names: Vec<_> = meant.map(|owner| owner["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

#[tokio::test]
async fn one_scheduled_event_protects_every_tenant() {
    let (graph, stack, config) = (simulator(), &setting("SVC_STACK"), aws_config().await);
    let (large, small) = (populate(&graph, "large", 36, 4), populate(&graph, "small", 4, 2));
    let user = |n: u32| large.user(&format!("user{n}@large.example")).unwrap();
    user(1).site().set_blocked(true);
    graph.inject(When::content().drive(&user(2).drive()), Fault::status(403));
    user(3).set_no_drive(Some(NoDrive::MysiteNotFound));
    let directory = tempfile::tempdir().unwrap();
    let (far, replica) = (directory.path().join("far.json"), format!("svc-{}-far", small.id()));
    std::fs::write(&far, json!({"store_endpoint": "s3://", "store_bucket": replica}).to_string())
        .unwrap();
    let upkeep = format!("--keep-daily 7 --verify-sample 10 --replica {}", far.display());
    for (tenant, flags) in [(&large, "--exclude user4@*"), (&small, &upkeep)] {
        let (code, added) =
            add(stack, tenant, &passphrase(tenant), &format!("--budget {BUDGET} {flags}")).await;
        assert_eq!(code, 0, "{added:#}");
        bucket(format!("svc-{}", tenant.id()))
            .await
            .head()
            .await
            .expect("registering makes the bucket");
    }
    aws::write_secret(&config, &format!("{stack}/tenants/0-broken"), &"{not json".into())
        .await
        .unwrap();

    // The stack's other tenants belong to the other tests.
    let (ours, listed) =
        ([large.id(), small.id(), "0-broken".to_owned()], svc(stack, "tenant list").await.1);
    let mut others: Vec<_> =
        listed.as_array().unwrap().iter().map(|it| it["tenant_id"].as_str().unwrap()).collect();
    others.retain(|id| !ours.iter().any(|ours| ours == id));
    let event = json!({
        "version": 1, "type": "schedule", "scheduled_time": "2021-01-01T02:00:00Z", "except": others,
    });
    for _delivery in 0..2 {
        send_by_rule(&format!("{stack}-plan"), &event).await;
    }

    let outcome = async |tenant: &str| {
        let (code, job) =
            svc(stack, &format!("jobs wait {} -t {tenant}", runs_of(stack, tenant).await[0])).await;
        assert_eq!(runs_of(stack, tenant).await.len(), 1);
        (code, job)
    };
    let (code, job) = outcome("0-broken").await;
    assert_eq!((code, &job["error"]["code"]), (1, &json!("SVC_CONFIG")), "{job:#}");
    let (code, job) = outcome(&small.id()).await;
    let summary = &job["result"]["summary"];
    assert_eq!(
        json!([code, summary["backups_healthy"], summary["upkeep_succeeded"]]),
        json!([0, 8, 6 * 3]),
        "{job:#}"
    );
    assert_eq!(bucket(replica).await.list("drive/manifests/", None, 10).await.unwrap().len(), 4);
    let (code, job) = outcome(&large.id()).await;
    let (summary, broken) =
        (&job["result"]["summary"], ["user1@large.example", "user2@large.example"]);
    let counts =
        json!([code, summary["backups_healthy"], summary["without_drive"], summary["excluded"]]);
    assert_eq!(counts, json!([2, 32 + 6, 1, 1]), "{job:#}");
    assert_eq!(names(&job["result"]["failures"], |_| true), broken);

    let requests = graph.requests();
    let refused = requests.iter().filter(|request| request.status == Some(429)).count();
    let units: u64 = requests.iter().map(|request| request.units).sum();
    println!("{refused} of {} requests were refused; they cost {units} units", requests.len());
    assert!(refused * 100 < requests.len());
    let units_of_large =
        &job["result"]["graph_cost"]["by_service"]["sharepoint_onedrive"]["resource_units"];
    assert!(units_of_large.as_u64().unwrap() > BUDGET, "pacing never applied: {units_of_large}");
    // One for each delivery, and none for the jobs that have a scheduled time.
    assert_eq!(log_lines().iter().filter(|line| line["ScheduleRan"] == 1).count(), 2);

    let (code, report) = svc(stack, &format!("report -t {}", large.id())).await;
    assert_eq!((code, &report["discovery_errors"]), (2, &json!([])), "{report:#}");
    assert_eq!(names(&report["owners"], |owner| owner["status"] != "healthy"), broken);
    // On a machine that is set up for a third tenant, with another passphrase.
    let (code, report) = user::svc(&["report", "-t", &small.id()]).await;
    assert_eq!((code, names(&report["owners"], |_| true).len()), (0, 8), "{report:#}");
    let (code, reply) = svc(stack, "report").await;
    assert!(code == 1 && reply.to_string().contains("with -t"), "{reply:#}");
    let (_, prunes) = svc(stack, &format!("audit -t {}", small.id())).await;
    let is_scheduled =
        |prune: &&Value| prune["requested_by"].as_str().unwrap().starts_with("schedule via ");
    assert_eq!(prunes.as_array().unwrap().iter().filter(is_scheduled).count(), 6, "{prunes:#}");

    assert_keys_are_apart([&large, &small]).await;
    let log = std::fs::read_to_string(
        Path::new(&setting("SVC_STACK_DRIVE_DIR")).with_file_name("functions.log"),
    );
    let in_the_open = log.unwrap() + &svc(stack, "jobs list").await.1.to_string();
    for private in [
        "large.example",
        "small.example",
        "/sites/team",
        &passphrase(&large),
        &small.client_secret(),
    ] {
        assert!(!in_the_open.contains(private), "{private}");
    }
}

#[tokio::test]
async fn a_whole_tenant_is_rolled_back_verified_and_pruned_around_a_hold() {
    let (graph, stack) = (simulator(), &setting("SVC_STACK"));
    let tenant = populate(&graph, "office", 2, 1);
    let drive = tenant.user("user0@office.example").unwrap().drive();
    let notes = ["1.txt", "2.txt", "3.txt", "4.txt"];
    fill(&drive, &notes);
    assert_eq!(add(stack, &tenant, &passphrase(&tenant), "--workloads drive").await.0, 0);
    let run = async |line: &str, exit_code| {
        let (code, result) = svc(stack, &format!("{line} -t {}", tenant.id())).await;
        assert_eq!(code, exit_code, "{line}: {result:#}");
        result
    };
    run("backup --all --queue --wait", 0).await;
    for (seed, note) in (0..).zip(notes) {
        drive.edit(note, Content::generated(500, seed)).unwrap();
    }
    run("backup --all --queue --wait", 2).await;

    let undone = run("rollback --incidents --yes --queue --wait", 0).await;
    assert_eq!(names(&undone["owners"], |it| it["incident_closed"] == true).len(), 1, "{undone:#}");
    assert_eq!(drive.read("1.txt").unwrap().bytes().unwrap(), "1.txt");
    let verified = run("verify --all --sample 50 --queue --wait", 0).await;
    let verification = verified["owners"][0]["job_id"].as_str().unwrap();
    // It says so only if its role may note where the next sample starts.
    assert_eq!(run(&format!("jobs show {verification}"), 0).await["result"]["runs_to_read_all"], 2);
    run("hold add -o user0@office.example --reason Case", 0).await;
    let pruned = run("prune --all --keep-last 1 --yes --queue --wait", 0).await;
    assert_eq!(names(&pruned["owners"], |it| it["held"] == true), ["user0@office.example"]);
    let refused = run("drive delete -o user0@office.example --yes --queue --wait", 1).await;
    assert!(refused.to_string().contains("SVC_HELD"), "{refused:#}");
}

async fn assert_keys_are_apart([a, b]: [&Tenant; 2]) {
    let store = async |tenant: &Tenant| bucket(format!("svc-{}", tenant.id())).await;
    let open = async |tenant: &Tenant, passphrase: String| {
        KeyCache::new(TenantId::new(&tenant.id()).unwrap(), Ok(passphrase.into()))
            .open(&*store(tenant).await)
            .await
    };
    for (ours, theirs, address) in [(a, b, "user0@large.example"), (b, a, "user0@small.example")] {
        assert_eq!(
            open(ours, passphrase(theirs)).await.err().unwrap().kind(),
            ErrorKind::WrongPassphrase
        );
        let manifest = async |holder: &Tenant| {
            let (key, owner) =
                (open(holder, passphrase(holder)).await.unwrap(), ours.user(address).unwrap().id());
            Repository::new(store(ours).await, key, Owner::User(owner), 1)
                .manifest("latest")
                .await
                .map(drop)
        };
        manifest(ours).await.unwrap();
        assert_eq!(manifest(theirs).await.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[tokio::test]
async fn a_tenant_is_added_changed_and_removed_without_losing_its_passphrase() {
    // A stack of its own, whose functions are not needed.
    let (graph, stack, config) = (simulator(), &unique_name(), aws_config().await);
    let tenant = populate(&graph, "one", 1, 1);
    let (id, phrase) = (tenant.id(), passphrase(&tenant));
    let code_of =
        |(_, reply): (i32, Value)| reply["error"]["code"].as_str().unwrap_or("none").to_owned();
    let secret =
        async || aws::read_secret(&config, &format!("{stack}/tenants/{id}")).await.unwrap();
    assert_eq!(code_of(add(stack, &tenant, &phrase, "").await), "SVC_NOT_FOUND");
    let limits = json!({"buckets": "ours-*", "max_retention_days": 400});
    let settings =
        json!({"store_bucket": "ours-{tenant_id}", "graph_ru_per_minute": "0", "limits": limits});
    aws::write_secret(&config, &format!("{stack}/settings"), &settings.to_string().into())
        .await
        .unwrap();

    tenant.set_secret_expired(true);
    assert_eq!(code_of(add(stack, &tenant, &phrase, "").await), "SVC_AUTH");
    assert!(secret().await.is_none());
    tenant.set_secret_expired(false);
    let (_, added) =
        add(stack, &tenant, "one that is never used", "--exclude /sites/old --keep-last 3").await;
    assert_eq!(
        json!([added["is_new"], added["bucket"]]),
        json!([true, format!("ours-{id}")]),
        "{added:#}"
    );
    assert_eq!(add(stack, &tenant, &phrase, "").await.1["passphrase_replaced"], true);

    let store = bucket(format!("ours-{id}")).await;
    store.provision().await.unwrap();
    KeyCache::new(TenantId::new(&id).unwrap(), Ok(phrase.as_str().into()))
        .create(&*store)
        .await
        .unwrap();
    let add_in = async |bucket: &str, passphrase: &str, flags: &str| {
        let settings = [
            ("SVC_STACK", &stack[..]),
            ("SVC_STORE_BUCKET", bucket),
            ("SVC_ENCRYPTION_PASSPHRASE", passphrase),
        ];
        let settings = settings.map(|(name, value)| (name, value.to_owned()));
        svc_with(&settings, &format!("tenant add -t {id} {flags}")).await.1
    };
    let directory = tempfile::tempdir().unwrap();
    let far = directory.path().join("far.json");
    std::fs::write(&far, json!({"store_endpoint": "s3://", "store_bucket": "far"}).to_string())
        .unwrap();
    let (home, to_far) = (format!("ours-{id}"), format!("--replica {}", far.display()));
    for (bucket, passphrase, flags, fault) in [
        ("ours-empty", &phrase[..], "", "give --move-store"),
        ("ours-empty", "another passphrase", "--move-store", "SVC_WRONG_PASSPHRASE"),
        ("theirs", &phrase, "--move-store", "cannot reach the bucket theirs"),
        (&home, &phrase, "--retention-days 400", "MaxRetentionDays=431"),
        (&home, &phrase, &to_far, "cannot reach the bucket far"),
    ] {
        let reply = add_in(bucket, passphrase, flags).await;
        assert!(reply["error"].to_string().contains(fault), "{reply:#}");
    }
    assert_eq!(add_in("ours-empty", &phrase, "--move-store").await["bucket"], "ours-empty");
    assert_eq!(
        add_in(&home, &phrase, "").await["bucket"],
        home,
        "a store without a key can be left"
    );
    assert_eq!(code_of(svc(stack, &format!("tenant add -t {id} --verify-sample 5")).await), "none");
    let policy =
        json!({"exclude": ["/sites/old"], "prune": {"keep_last": 3}, "verify_sample": 5.0});
    let (_, listed) = svc(stack, "tenant list").await;
    assert!(listed[0]["policy"] == policy && !listed.to_string().contains(&phrase), "{listed:#}");
    assert_eq!(svc(stack, "storage-check").await.1["location"], format!("s3://ours-{id}"));

    assert_eq!(code_of(svc(stack, &format!("tenant remove {id}")).await), "SVC_INVALID_INPUT");
    assert_eq!(svc(stack, &format!("tenant remove {id} --yes")).await.0, 0);
    assert_eq!(
        code_of(add(stack, &tenant, "another passphrase", "").await),
        "SVC_WRONG_PASSPHRASE"
    );
    assert_eq!(svc(stack, "tenant list").await, (0, json!([])));
    let (_, back) = svc(stack, &format!("tenant add -t {id} --reset")).await;
    assert_eq!(json!([back["is_new"], back["policy"]]), json!([true, {}]), "{back:#}");
    assert!(secret().await.unwrap().expose_secret().contains(&phrase));
}
