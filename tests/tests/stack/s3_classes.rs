//! Which objects get the chosen storage class.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use svc_graph_sim::Content;
use svc_shared::{ReplicaOptions, Settings, StorageClass};
use svc_tests::s3_proxy::{Handling, S3Proxy};
use svc_tests::world::{ADA, World};

use crate::s3::Bucket;
use crate::setting;

const LOCALSTACK: &str = "AWS_ENDPOINT_URL";
const MINIO: &str = "SVC_TEST_MINIO_URL";

fn point_at(settings: &mut Settings, url: &str, bucket: &Bucket, class: StorageClass) {
    settings.store_endpoint = Some(url.to_owned());
    settings.store_bucket = Some(bucket.name.clone());
    settings.store_access_key = Some(setting("AWS_ACCESS_KEY_ID"));
    settings.store_secret_key = Some(setting("AWS_SECRET_ACCESS_KEY").into());
    settings.store_storage_class = Some(class);
}

/// Returns each pair of an object's class and whether it is a blob of 128 KiB or more.
async fn classes(bucket: &Bucket) -> BTreeSet<(String, bool)> {
    let listing = bucket.client.list_objects_v2().bucket(&bucket.name).send().await.unwrap();
    let classes = listing.contents().iter().map(|object| {
        let is_large = object.key().unwrap().contains("/data/") && object.size >= Some(128 << 10);
        (object.storage_class().unwrap().to_string(), is_large)
    });
    classes.collect()
}

#[tokio::test]
async fn only_large_blobs_get_the_class_however_they_are_written() {
    let mut world = World::new().await;
    let proxy = S3Proxy::start(&setting(LOCALSTACK)).await;
    let staged = Arc::new([AtomicU32::new(0), AtomicU32::new(0)]);
    let counts = staged.clone();
    proxy.set(move |head| {
        if head.is("POST", "/staging/") {
            counts[usize::from(head.header("x-amz-storage-class").is_some())].fetch_add(1, Relaxed);
        }
        Handling::Pass
    });
    let primary = Bucket::with(LOCALSTACK, "us-east-1", false).await;
    let replica = Bucket::with(LOCALSTACK, "us-east-1", false).await;
    world.drive.write("/small", Content::generated(1000, 1)).unwrap();
    world.drive.write("/put", Content::generated(200_000, 2)).unwrap();
    for (path, size, max_single_copy) in
        [("/copy", 2 << 20, u64::MAX), ("/parts", 6 << 20, 5 << 20)]
    {
        let svc = world.connect(|settings, overrides| {
            point_at(settings, &proxy.url, &primary, StorageClass::IntelligentTiering);
            let far = settings.replicas.entry("far".into()).or_default();
            point_at(far, &proxy.url, &replica, StorageClass::GlacierInstantRetrieval);
            overrides.limits.large_from = 1 << 20;
            overrides.limits.max_single_copy = max_single_copy;
        });
        world.svc = svc.await.unwrap();
        world.drive.write(path, Content::generated(size, size)).unwrap();
        assert!(world.backup().await.healthy);
    }
    let copied = world.svc.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();

    assert!(copied.is_complete(), "{copied:#?}");
    for (bucket, class) in [(&primary, "INTELLIGENT_TIERING"), (&replica, "GLACIER_IR")] {
        let expected = [(class.to_owned(), true), ("STANDARD".to_owned(), false)];
        assert_eq!(classes(bucket).await, BTreeSet::from(expected));
    }
    assert!(staged[0].load(Relaxed) > 0 && staged[1].load(Relaxed) == 0, "{staged:?}");
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn a_server_that_lacks_the_class_is_told_of_with_the_setting() {
    let world = World::new().await;
    let bucket = Bucket::with(MINIO, "us-east-1", false).await;
    world.drive.write("/put", Content::generated(200_000, 2)).unwrap();
    let svc = world.connect(|settings, _| {
        point_at(settings, &setting(MINIO), &bucket, StorageClass::IntelligentTiering)
    });
    let error = svc.await.unwrap().drive().backup(ADA, Default::default()).await.unwrap_err();
    assert!(error.to_string().contains("SVC_STORE_STORAGE_CLASS"), "{error}");
}
