//! The behaviour of other S3 servers, and the faults of AWS, simulated by a proxy in front of a
//! real one.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use aws_sdk_s3::types::{
    BucketVersioningStatus, DefaultRetention, ObjectLockConfiguration, ObjectLockEnabled,
    ObjectLockRetentionMode, ObjectLockRule, VersioningConfiguration,
};
use svc_graph_sim::Content;
use svc_shared::internals::Overrides;
use svc_shared::internals::aws::S3Store;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::store::{Condition, Put, S3Options, Store};
use svc_shared::{
    BackupOptions, CheckState, ErrorKind, FileProblem, ReplicaOptions, RestoreOptions,
    RestoreVersionOptions, RollbackOptions, SaveOptions, Settings, Svc,
};
use svc_tests::conformance::store::{keys_under, read, versions_under, write};
use svc_tests::s3_proxy::{Handling, Head, S3Proxy};
use svc_tests::scripted_aws::Reply;
use svc_tests::world::{ADA, World, fill, keep_last};

use crate::s3::Bucket;
use crate::{aws_config, setting};

/// It checks no signature, so the proxy can take a header out.
const LOCALSTACK: &str = "AWS_ENDPOINT_URL";
const MINIO: &str = "SVC_TEST_MINIO_URL";
const CONDITIONS: &[&str] = &["if-match", "if-none-match"];

/// A world whose store is behind a proxy, and whose replica `offsite` is a directory.
struct Relayed {
    world: World,
    proxy: S3Proxy,
    /// Reaches the bucket without the proxy.
    bucket: Bucket,
}

impl Deref for Relayed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Relayed {
    async fn new(server: &str) -> Self {
        Self::with(Bucket::with(server, "us-east-1", false).await, server).await
    }

    async fn with(bucket: Bucket, server: &str) -> Self {
        let mut it = Self {
            world: World::new().await,
            proxy: S3Proxy::start(&setting(server)).await,
            bucket,
        };
        it.world.svc = it.connect_with(|_| {}).await;
        fill(&it.drive, &["/a.txt", "/b.txt"]);
        it
    }

    fn point_at_proxy(&self, settings: &mut Settings) {
        (settings.store_endpoint, settings.store_bucket) =
            (Some(self.proxy.url.clone()), Some(self.bucket.name.clone()));
        settings.store_access_key = Some(setting("AWS_ACCESS_KEY_ID"));
        settings.store_secret_key = Some(setting("AWS_SECRET_ACCESS_KEY").into());
    }

    async fn connect_with(&self, change: impl FnOnce(&mut Overrides)) -> Svc {
        let svc = self.connect(|settings, overrides| {
            self.point_at_proxy(settings);
            let replica = settings.replicas.entry("offsite".into()).or_default();
            replica.store_endpoint =
                Some(format!("file://{}", self.directory().join("offsite").display()));
            change(overrides);
        });
        svc.await.unwrap()
    }

    async fn store(&self) -> S3Store {
        let options = S3Options {
            bucket: self.bucket.name.clone(),
            endpoint: Some(self.proxy.url.clone()),
            keys: Some((setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY").into())),
            ..S3Options::default()
        };
        self.bucket.store.provision().await.unwrap();
        S3Store::new(&aws_config().await, options)
    }

    /// What `doctor` says of the store.
    async fn diagnosis(&self) -> (CheckState, String) {
        let mut settings = self.settings();
        self.point_at_proxy(&mut settings);
        let checks = Overrides { clock: self.clock.clone(), ..Overrides::default() }
            .doctor(settings)
            .await
            .checks;
        checks
            .into_iter()
            .find(|check| check.name == "store")
            .map(|check| (check.state, check.message))
            .unwrap()
    }

    async fn assert_backup_is_refused(&self, options: BackupOptions, words: &str) {
        let error = self.svc.drive().backup(ADA, options).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::UnsupportedStore && error.to_string().contains(words),
            "{error}"
        );
    }

    async fn set_versioning(&self, status: BucketVersioningStatus) {
        let request = self.bucket.client.put_bucket_versioning().bucket(&self.bucket.name);
        request
            .versioning_configuration(VersioningConfiguration::builder().status(status).build())
            .send()
            .await
            .unwrap();
    }

    /// Handles the requests that `rule` picks, and counts them. `rule` is given how many it has
    /// picked so far.
    fn intercept(
        &self,
        rule: impl Fn(&Head, u32) -> Option<Handling> + Send + Sync + 'static,
    ) -> Arc<AtomicU32> {
        let count = Arc::new(AtomicU32::new(0));
        let picked = count.clone();
        self.proxy.set(move |head| {
            rule(head, picked.load(Relaxed))
                .inspect(|_| _ = picked.fetch_add(1, Relaxed))
                .unwrap_or(Handling::Pass)
        });
        count
    }
}

fn refuse(status: u16, code: &str) -> Handling {
    Handling::Answer(Reply::s3_error(status, code))
}

fn backblaze(head: &Head) -> Handling {
    let is_conditional = CONDITIONS.iter().any(|name| head.header(name).is_some());
    if is_conditional { refuse(501, "NotImplemented") } else { Handling::Pass }
}

fn without_versions(head: &Head) -> Option<Handling> {
    let is_unknown =
        head.is("GET", "?versions") || head.is("PUT", "?versioning") || head.is("", "?object-lock");
    is_unknown.then(|| refuse(501, "NotImplemented"))
}

fn garage(head: &Head) -> Handling {
    without_versions(head).unwrap_or(Handling::PassWithout(CONDITIONS))
}

/// The first copy, part copy and completion of each upload get `reply`, and may have taken effect.
async fn check_unconfirmed_copies(reply: Reply) {
    let mut it = Relayed::new(MINIO).await;
    for (number, (max_single_copy, takes_effect)) in
        [(u64::MAX, false), (u64::MAX, true), (5 << 20, false), (5 << 20, true)]
            .into_iter()
            .enumerate()
    {
        let limit = |it: &mut Overrides| {
            (it.limits.large_from, it.limits.max_single_copy) = (1 << 20, max_single_copy)
        };
        it.world.svc = it.connect_with(limit).await;
        it.drive
            .write(&format!("/large{number}"), Content::generated(6 << 20, number as u64))
            .unwrap();
        let (reply, tries) =
            (reply.clone(), std::sync::Mutex::new(std::collections::HashMap::<_, u32>::new()));
        let count = it.intercept(move |head, _| {
            let kind = (
                head.is("POST", "uploadId"),
                head.header("x-amz-copy-source").is_some(),
                head.is("", "/data/"),
            );
            let mut tries = tries.lock().unwrap();
            let tries = tries.entry(kind).or_default();
            *tries += 1;
            let handling = if takes_effect { Handling::PassAndAnswer } else { Handling::Answer };
            ((kind.0 || kind.1) && *tries == 1).then(|| handling(reply.clone()))
        });
        let (result, downloads) = it.count_downloads(it.backup()).await;
        assert!(
            result.healthy && (number == 0 || downloads == 1),
            "{downloads} downloads, {result:#?}"
        );
        assert_eq!(count.load(Relaxed), if max_single_copy == u64::MAX { 2 } else { 3 });
    }
    assert_eq!(it.restored("latest").await, it.live());
}

#[tokio::test]
async fn a_copy_that_replies_with_an_empty_body_is_made_again() {
    check_unconfirmed_copies(Reply::new(200, &[], "")).await;
}

#[tokio::test]
async fn a_copy_that_replies_with_only_the_preamble_is_made_again() {
    check_unconfirmed_copies(Reply::new(
        200,
        &[],
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n  ",
    ))
    .await;
}

#[tokio::test]
async fn a_copy_that_fails_inside_a_success_is_made_again() {
    check_unconfirmed_copies(Reply::s3_error(200, "InternalError")).await;
}

#[tokio::test]
async fn a_copy_that_is_confirmed_and_not_made_is_never_referred_to() {
    let mut it = Relayed::new(MINIO).await;
    it.world.svc = it.connect_with(|overrides| overrides.limits.large_from = 1 << 20).await;
    it.drive.write("/large", Content::generated(2 << 20, 1)).unwrap();
    it.intercept(|head, _| {
        let confirmed = Reply::ok("<CopyObjectResult><ETag>tag</ETag></CopyObjectResult>");
        head.header("x-amz-copy-source").map(|_| Handling::Answer(confirmed))
    });
    let error = it.svc.drive().backup(ADA, Default::default()).await.unwrap_err();
    assert!(error.to_string().contains("does not have it whole"), "{error}");
    assert_eq!(keys_under(&it.bucket.store, "drive/manifests/").await, [""; 0]);
    it.proxy.set(|_| Handling::Pass);
    it.backup_exactly().await;
}

#[tokio::test]
async fn a_server_that_rejects_a_quoted_etag_costs_one_failed_request() {
    let it = Relayed::new(MINIO).await;
    let rejected = it.intercept(|head, _| {
        head.header("if-match")
            .filter(|etag| etag.starts_with('"'))
            .map(|_| refuse(412, "PreconditionFailed"))
    });
    it.backup().await;
    it.drive.edit("/a.txt", "edited").unwrap();
    it.backup_exactly().await;
    svc_tests::conformance::store::conditions_decide_whether_a_write_happens(&it.store().await)
        .await;
    assert_eq!(rejected.load(Relaxed), 1);
}

#[tokio::test]
async fn a_server_that_comes_to_reject_every_etag_ends_the_job_with_the_cause() {
    let it = Relayed::new(MINIO).await;
    it.backup().await;
    it.intercept(|head, _| head.header("if-match").map(|_| refuse(412, "PreconditionFailed")));
    it.drive.edit("/a.txt", "edited").unwrap();
    let error = it.svc.drive().backup(ADA, Default::default()).await.unwrap_err();
    assert!(error.to_string().contains("although the object had not changed"), "{error}");
    assert!(it.svc.check_storage(None).await.unwrap().errors[0].contains("refuses If-Match"));
}

#[tokio::test]
async fn a_server_without_conditional_writes_is_refused_by_name() {
    for (server, verb) in [(backblaze as fn(&Head) -> Handling, "refuses"), (garage, "ignores")] {
        let it = Relayed::new(LOCALSTACK).await;
        let fault = format!("{verb} If-None-Match and {verb} If-Match");
        it.proxy.set(server);
        assert_eq!(it.diagnosis().await.0, CheckState::Warning, "there is no bucket to test yet");

        let as_primary = it.svc.drive().backup(ADA, Default::default()).await.unwrap_err();
        let beside = it.connect(|settings, _| {
            it.point_at_proxy(settings.replicas.entry("far".into()).or_default())
        });
        let beside = beside.await.unwrap();
        beside.drive().backup(ADA, Default::default()).await.unwrap();
        let as_replica =
            beside.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap_err();
        for error in [as_primary, as_replica] {
            assert!(
                error.kind() == ErrorKind::UnsupportedStore && error.to_string().contains(&fault),
                "{error}"
            );
        }
        let (check, (state, message)) =
            (it.svc.check_storage(None).await.unwrap(), it.diagnosis().await);
        assert!(
            check.conditional_writes == Some(false) && check.errors[0].contains(&fault),
            "{check:?}"
        );
        assert!(state == CheckState::Failed && message.contains(&fault), "{message}");
        assert_eq!(versions_under(&it.bucket.store, "").await, []);
    }
}

#[tokio::test]
async fn backups_that_were_copied_to_such_a_server_can_be_read_and_moved_away() {
    for server in [backblaze as fn(&Head) -> Handling, garage] {
        let it = Relayed::new(LOCALSTACK).await;
        it.connect(|_, _| {}).await.unwrap().drive().backup(ADA, Default::default()).await.unwrap();
        it.bucket.client.create_bucket().bucket(&it.bucket.name).send().await.unwrap();
        for key in it.keys("").await {
            write(&it.bucket.store, &key, read(&*it.world.store(), &key).await.unwrap()).await;
        }
        it.proxy.set(server);
        let drive = it.svc.drive();
        assert_eq!(it.restored("latest").await, it.live());
        assert!(drive.save(ADA, save_options(&it)).await.unwrap().is_complete());
        assert!(drive.replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap().is_complete());

        let quiet = drive.backup(ADA, Default::default()).await.unwrap_err();
        assert_eq!(quiet.kind(), ErrorKind::UnsupportedStore);
        assert_eq!(
            drive.delete_snapshot(ADA, "latest").await.unwrap_err().kind(),
            ErrorKind::UnsupportedStore
        );
        it.drive.edit("/a.txt", "edited").unwrap();
        assert_eq!(
            drive.backup(ADA, Default::default()).await.unwrap_err().kind(),
            ErrorKind::UnsupportedStore
        );
        assert_eq!(
            drive.prune(ADA, keep_last(1)).await.unwrap_err().kind(),
            ErrorKind::UnsupportedStore
        );
        assert!(drive.rollback(ADA, RollbackOptions::new("latest")).await.unwrap().is_complete());
        assert!(drive.delete_data(ADA).await.unwrap().is_complete());
        assert_eq!(keys_under(&it.bucket.store, "drive/data/").await, [""; 0]);
    }
}

fn save_options(world: &World) -> SaveOptions {
    let mut options = SaveOptions::new("latest");
    options.output_path = Some(world.directory().join("saved.zip"));
    options
}

/// As Ceph 16.
#[tokio::test]
async fn versioning_is_suspended_where_it_costs_the_conditions() {
    let it = Relayed::new(LOCALSTACK).await;
    let is_versioned = AtomicBool::new(false);
    let changes = it.intercept(move |head, _| {
        if head.is("PUT", "?versioning") {
            is_versioned.fetch_not(Relaxed);
            return Some(Handling::Pass);
        }
        (is_versioned.load(Relaxed) && head.header("if-none-match").is_some())
            .then_some(Handling::PassWithout(CONDITIONS))
    });
    it.backup().await;
    let after_first_backup = changes.load(Relaxed);
    it.drive.edit("/a.txt", "edited").unwrap();
    it.backup_exactly().await;
    assert_eq!(changes.load(Relaxed), after_first_backup);
    let check = it.svc.check_storage(None).await.unwrap();
    assert_eq!((check.conditional_writes, check.versioning), (Some(true), false));
}

/// As Cloudflare R2.
#[tokio::test]
async fn a_server_without_versions_is_used_as_a_directory_is() {
    let it = Relayed::new(MINIO).await;
    it.intercept(|head, _| {
        without_versions(head).or(head.is("", "?lifecycle").then(|| refuse(501, "NotImplemented")))
    });
    it.backup().await;
    it.drive.delete("/a.txt").unwrap();
    it.backup().await;
    it.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    assert_eq!(it.restored("latest").await, it.live());
    let check = it.svc.check_storage(None).await.unwrap();
    assert_eq!((check.conditional_writes, check.versioning), (Some(true), false));
    assert!(it.svc.purge().await.unwrap().is_complete());
    assert_eq!(versions_under(&it.bucket.store, "").await, []);
}

#[tokio::test]
async fn a_store_and_a_replica_are_probed_once() {
    let it = Relayed::new(MINIO).await;
    it.bucket.store.provision().await.unwrap();
    let probes = it.intercept(|head, _| head.is("PUT", "store.probe").then_some(Handling::Pass));
    let replica = Bucket::with(MINIO, "us-east-1", false).await;
    replica.store.provision().await.unwrap();
    for night in 0..2 {
        it.drive.edit("/a.txt", format!("night {night}").as_str()).unwrap();
        let svc = it.connect(|settings, _| {
            it.point_at_proxy(settings);
            let far = settings.replicas.entry("far".into()).or_default();
            it.point_at_proxy(far);
            far.store_bucket = Some(replica.name.clone());
        });
        let svc = svc.await.unwrap();
        svc.drive().backup(ADA, Default::default()).await.unwrap();
        svc.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();
        svc.drive().prune(ADA, keep_last(1)).await.unwrap();
        assert_eq!(probes.load(Relaxed), 2 * 4);
    }
    assert_eq!(versions_under(&it.bucket.store, "_meta/runs/").await, []);
}

#[tokio::test]
async fn a_default_retention_does_not_stop_the_probe_and_a_lock_that_does_not_hold_is_found() {
    let it = Relayed::with(Bucket::with(MINIO, "us-east-1", true).await, MINIO).await;
    it.bucket.store.provision().await.unwrap();
    it.intercept(|head, _| head.is("PUT", "?retention").then(|| Handling::Answer(Reply::ok(""))));
    let check = it.svc.check_storage(None).await.unwrap();
    assert!(!check.object_lock && check.errors[0].contains("deleted a locked object"), "{check:?}");

    it.proxy.set(|_| Handling::Pass);
    let default =
        DefaultRetention::builder().mode(ObjectLockRetentionMode::Governance).days(1).build();
    let lock = ObjectLockConfiguration::builder().object_lock_enabled(ObjectLockEnabled::Enabled);
    let lock = lock.rule(ObjectLockRule::builder().default_retention(default).build()).build();
    let request = it.bucket.client.put_object_lock_configuration().bucket(&it.bucket.name);
    request.object_lock_configuration(lock).send().await.unwrap();
    assert!(it.backup().await.healthy);
    let (state, message) = it.diagnosis().await;
    assert!(
        state == CheckState::Passed && message.contains("conditional writes and locks"),
        "{message}"
    );
}

#[tokio::test]
async fn an_archived_blob_is_named_and_the_rest_goes_on() {
    let it = Relayed::new(MINIO).await;
    it.backup().await;
    let blob = format!("drive/data/{}/{}", it.ada.id(), Checksum::of(b"/a.txt"));
    let (before, archived) = (versions_under(&it.bucket.store, &blob).await, blob.clone());
    it.intercept(move |head, _| {
        head.is("GET", &archived).then(|| refuse(403, "InvalidObjectState"))
    });
    let is_named = |text: &str| {
        text.contains("archived") && text.contains(&blob) && text.contains("RestoreObject")
    };
    let check = |errors: Vec<FileProblem>| {
        assert!(
            matches!(&errors[..], [only] if only.path == "/a.txt" && is_named(&only.reason)),
            "{errors:?}"
        );
    };
    let drive = it.svc.drive();

    check(drive.verify(ADA, "latest").await.unwrap().errors);
    assert_eq!(keys_under(&it.bucket.store, "drive/damage/").await, [""; 0]);
    let saved = drive.save(ADA, save_options(&it)).await.unwrap();
    assert_eq!((saved.files_saved, saved.integrity_failures.len()), (1, 0));
    check(saved.errors);
    let heir = it.tenant.add_user("heir@example.com");
    let mut options = RestoreOptions::new("latest");
    (options.target, options.destination) = (Some(heir.principal_name()), Some("/".into()));
    check(drive.restore(ADA, options).await.unwrap().errors);
    assert_eq!(heir.drive().contents("/").unwrap().into_keys().collect::<Vec<_>>(), ["b.txt"]);
    for _ in 0..2 {
        let copied = drive.replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap();
        assert!(matches!(&copied.owners[0].errors[..], [only] if is_named(only)), "{copied:#?}");
    }
    assert!(it.backup_with(|options| options.force_full = true).await.healthy);
    drive.prune(ADA, keep_last(1)).await.unwrap();

    for path in ["/a.txt", "/b.txt"] {
        it.drive.edit(path, "edited").unwrap();
    }
    check(
        drive
            .restore_version(ADA, RestoreVersionOptions::version("/a.txt", "1.0"))
            .await
            .unwrap()
            .errors,
    );
    check(drive.rollback(ADA, RollbackOptions::new("latest")).await.unwrap().errors);
    assert_eq!(
        (&it.live()["a.txt"], &it.live()["b.txt"]),
        (&Some("edited".into()), &Some("/b.txt".into()))
    );

    it.proxy.set(|_| Handling::Pass);
    assert_eq!(versions_under(&it.bucket.store, &blob).await, before);
    assert!(drive.verify(ADA, "latest").await.unwrap().is_intact());
    assert!(drive.replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap().is_complete());
}

#[tokio::test]
async fn a_hung_upload_is_sent_again_and_a_slow_line_is_learned() {
    let it = Relayed::new(MINIO).await;
    let store = it.store().await.with_longest_stall(Duration::from_secs(1));
    let (upload, part) =
        (store.start_upload("key").await.unwrap(), bytes::Bytes::from(vec![7; 8 << 20]));
    let hung =
        it.intercept(|head, count| (head.is("PUT", "") && count == 0).then_some(Handling::Hang));
    // Far below the time limit of the attempt, which is 286 s.
    let sent =
        tokio::time::timeout(Duration::from_secs(120), store.upload_part(&upload, 1, part.clone()))
            .await;
    assert!(sent.unwrap().unwrap().is_some() && hung.load(Relaxed) == 1);

    let puts = it.intercept(|head, _| {
        head.is("PUT", "").then_some(Handling::PassAfter(Duration::from_millis(1500)))
    });
    write(&store, "first", part.clone()).await;
    let learning = puts.load(Relaxed);
    assert_ne!(store.put("second", part.clone(), Condition::Absent).await.unwrap(), Put::Rejected);
    assert_eq!(puts.load(Relaxed), learning + 1);
    assert!(read(&it.bucket.store, "second").await.unwrap() == part);
}

#[tokio::test]
async fn a_long_pause_is_not_waited_for_again_at_the_first_attempt() {
    let it = Relayed::new(MINIO).await;
    let store = it.store().await.with_longest_stall(Duration::from_millis(500));
    write(&store, "warm", "up").await;
    let puts = it.intercept(|head, _| {
        head.is("PUT", "").then_some(Handling::PassAfter(Duration::from_secs(3)))
    });
    write(&store, "first", vec![7; 1 << 20]).await;
    let learning = puts.load(Relaxed);
    write(&store, "second", vec![7; 1 << 20]).await;
    assert!(puts.load(Relaxed) > learning + 1);
}

#[tokio::test]
async fn a_pass_ends_when_versioning_is_switched_or_a_check_fails() {
    for is_switched in [true, false] {
        let it = Relayed::new(LOCALSTACK).await;
        it.bucket.store.provision().await.unwrap();
        it.set_versioning(BucketVersioningStatus::Suspended).await;
        it.backup().await;
        it.proxy.set(|_| Handling::PassWithout(CONDITIONS));
        if is_switched {
            it.set_versioning(BucketVersioningStatus::Enabled).await;
            it.drive.edit("/a.txt", "edited").unwrap();
        } else {
            assert_eq!(it.svc.check_storage(None).await.unwrap().conditional_writes, Some(false));
        }
        it.assert_backup_is_refused(Default::default(), "ignores If-Match").await;
        assert_eq!(
            it.svc.drive().prune(ADA, keep_last(1)).await.unwrap_err().kind(),
            ErrorKind::UnsupportedStore
        );
        it.proxy.set(|_| Handling::Pass);
        it.backup_exactly().await;
    }
}

#[tokio::test]
async fn a_store_that_has_lost_its_key_is_probed_again() {
    let it = Relayed::new(LOCALSTACK).await;
    it.backup().await;
    it.svc.drive().replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap();
    it.bucket.store.delete_versions(&versions_under(&it.bucket.store, "").await).await.unwrap();
    it.proxy.set(|_| Handling::PassWithout(CONDITIONS));
    let error = it.svc.rehydrate(ReplicaOptions::new("offsite")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedStore, "{error}");
}

#[tokio::test]
async fn a_lock_is_tried_once_before_the_first_backup_with_a_retention() {
    let it = Relayed::with(Bucket::with(MINIO, "us-east-1", true).await, MINIO).await;
    let mut locked = BackupOptions::default();
    locked.retention_days = Some(1);
    it.bucket.store.provision().await.unwrap();
    it.intercept(|head, _| head.is("PUT", "?retention").then(|| Handling::Answer(Reply::ok(""))));
    assert!(it.backup().await.healthy);
    it.assert_backup_is_refused(locked.clone(), "deleted a locked object").await;

    let probes = it.intercept(|head, _| head.is("PUT", "store.probe").then_some(Handling::Pass));
    for text in ["first", "second", "second"] {
        if it.live()["a.txt"] != Some(text.into()) {
            it.drive.edit("/a.txt", text).unwrap();
        }
        assert!(
            it.svc
                .drive()
                .backup(ADA, locked.clone())
                .await
                .unwrap()
                .summary
                .locked_until
                .is_some()
        );
        assert_eq!(probes.load(Relaxed), 3, "one object, its lock, and a shorter one");
    }
}

#[tokio::test]
async fn a_server_that_lets_a_lock_be_shortened_is_refused() {
    let it = Relayed::with(Bucket::with(MINIO, "us-east-1", true).await, MINIO).await;
    it.intercept(|head, count| {
        let handling = if count == 0 { Handling::Pass } else { Handling::Answer(Reply::ok("")) };
        head.is("PUT", "?retention").then_some(handling)
    });
    it.bucket.store.provision().await.unwrap();
    let mut locked = BackupOptions::default();
    locked.retention_days = Some(1);
    it.assert_backup_is_refused(locked, "let its lock be shortened").await;
}

#[tokio::test]
async fn a_lock_date_is_moved_unread_unless_svc_has_set_a_longer_lock() {
    let it = Relayed::with(Bucket::with(MINIO, "us-east-1", true).await, MINIO).await;
    let blob = format!("drive/data/{}/{}", it.ada.id(), Checksum::of(b"/a.txt"));
    let lock_for = async |days| {
        let result = it.backup_with(|options| options.retention_days = Some(days)).await;
        result.summary.locked_until.unwrap()
    };
    let of_blobs = |method| {
        it.intercept(move |head, _| {
            (head.is(method, "?retention") && head.is("", "/data/")).then_some(Handling::Pass)
        })
    };
    it.bucket.store.provision().await.unwrap();
    lock_for(1).await;

    let reads = of_blobs("GET");
    let long = lock_for(9).await;
    assert_eq!(reads.load(Relaxed), 0);

    // After a backup without a lock, the next one goes through every object.
    it.drive.edit("/b.txt", "edited").unwrap();
    it.backup().await;
    let writes = of_blobs("PUT");
    assert!(lock_for(1).await < long);
    assert_eq!(writes.load(Relaxed), 1, "only the new blob");
    assert_eq!(it.bucket.store.lock_of(&blob, None).await.unwrap().unwrap().until, long);
}

#[tokio::test]
async fn a_server_is_found_unsafe_whatever_else_the_keys_may_not_do() {
    for (method, part) in [("GET", "?object-lock"), ("GET", "?versions"), ("POST", "?delete")] {
        let it = Relayed::new(LOCALSTACK).await;
        it.bucket.store.provision().await.unwrap();
        it.proxy.set(move |head| {
            if head.is(method, part) { refuse(403, "AccessDenied") } else { backblaze(head) }
        });
        let (state, message) = it.diagnosis().await;
        assert!(
            state == CheckState::Failed && message.contains("refuses If-Match"),
            "{part}: {message}"
        );
        let found = it
            .svc
            .check_storage(None)
            .await
            .map_or_else(|error| error.to_string(), |it| it.errors.concat());
        assert!(found.contains("refuses If-Match"), "{part}: {found}");
    }
}
