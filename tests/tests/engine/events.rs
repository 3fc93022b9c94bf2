//! The sample events in `events/`.

use std::collections::BTreeSet;

use serde_json::Value;
use svc_graph_sim::sample::Sample;
use svc_shared::internals::jobs::Message;

#[test]
fn every_sample_event_loads_and_every_job_type_has_one() {
    let tenant = Sample::start().unwrap().tenant.id();
    let mut types = BTreeSet::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../events")).unwrap() {
        let event: Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let body = event["Records"][0]["body"].as_str().unwrap();
        if let Message::Job(job) = Message::parse(body).unwrap() {
            assert_eq!(
                job.tenant_id.as_str(),
                tenant,
                "the local stack only knows the sample tenant"
            );
        }
        types.insert(
            serde_json::from_str::<Value>(body).unwrap()["type"].as_str().unwrap().to_owned(),
        );
    }
    assert_eq!(
        Vec::from_iter(types),
        [
            "backup",
            "backup_all",
            "delete",
            "drill",
            "prune",
            "prune_all",
            "purge",
            "rehydrate",
            "replicate",
            "restore",
            "restore_version",
            "rollback",
            "rollback_incidents",
            "schedule",
            "sweep",
            "verify",
            "verify_all"
        ]
    );
}
