//! The store on LocalStack, which follows S3 closely, and on MinIO, which has ways of its own.

use aws_sdk_s3::Client;
use aws_sdk_s3::config::{Builder, Region};
use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, ExpirationStatus, LifecycleExpiration, LifecycleRule,
};
use aws_sdk_s3::types::{LifecycleRuleFilter, ObjectLockLegalHold, ObjectLockLegalHoldStatus};
use svc_shared::ErrorKind;
use svc_shared::internals::aws::S3Store;
use svc_shared::internals::store::{Removal, S3Options, Store};
use svc_tests::conformance::store::{erase, read, write};

use crate::{aws_config, setting, unique_name};

/// A bucket that does not exist yet, with a plain client to look behind the store.
pub struct Bucket {
    pub name: String,
    pub store: S3Store,
    pub client: Client,
}

impl Bucket {
    async fn new(endpoint_setting: &str, region: &str) -> Self {
        Self::with(endpoint_setting, region, false).await
    }

    pub async fn with(endpoint_setting: &str, region: &str, object_lock: bool) -> Self {
        let (config, name, endpoint) =
            (aws_config().await, unique_name(), setting(endpoint_setting));
        let client =
            Builder::from(&config).endpoint_url(&endpoint).region(Region::new(region.to_owned()));
        let options = S3Options {
            bucket: name.clone(),
            endpoint: Some(endpoint),
            region: Some(region.to_owned()),
            keys: None,
            expected_owner: Some(setting("SVC_STORE_BUCKET_OWNER")),
            object_lock,
            storage_class: None,
        };
        let client = Client::from_conf(client.force_path_style(true).build());
        Self { name, store: S3Store::new(&config, options), client }
    }

    async fn rule_ids(&self) -> Vec<String> {
        let rules = self
            .client
            .get_bucket_lifecycle_configuration()
            .bucket(&self.name)
            .send()
            .await
            .unwrap()
            .rules;
        rules.unwrap().into_iter().filter_map(|rule| rule.id).collect()
    }
}

/// The tests that run on both servers. `$rules` is how many of svc's lifecycle rules the server
/// keeps.
macro_rules! server_tests {
    ($endpoint:literal, rules: $rules:literal) => {
        async fn store() -> Box<S3Store> {
            Box::new(Bucket::new($endpoint, "us-east-1").await.store)
        }

        svc_tests::store_conformance!(store());
        svc_tests::object_lock_conformance!(async {
            Box::new(Bucket::with($endpoint, "us-east-1", true).await.store)
        });

        svc_tests::protection_scenarios!(async |object_lock, _clock| {
            Bucket::with($endpoint, "us-east-1", object_lock).await.store
        });

        #[tokio::test]
        async fn provisioning_adds_to_the_owners_lifecycle_rules() {
            check_lifecycle(Bucket::new($endpoint, "us-east-1").await, $rules).await;
        }

        #[tokio::test]
        async fn delete_markers_are_listed_and_removed() {
            check_delete_markers(Bucket::new($endpoint, "us-east-1").await).await;
        }

        #[tokio::test]
        async fn a_locked_version_is_refused_by_name() {
            check_object_lock(Bucket::new($endpoint, "us-east-1").await).await;
        }
    };
}

mod localstack {
    use super::*;

    server_tests!("AWS_ENDPOINT_URL", rules: 25);

    #[tokio::test]
    async fn a_bucket_is_created_in_the_chosen_region() {
        for (region, constraint) in [("us-east-1", ""), ("eu-west-1", "eu-west-1")] {
            let Bucket { name, store, client } = Bucket::new("AWS_ENDPOINT_URL", region).await;
            let (first, second) = tokio::join!(store.provision(), store.provision());
            first.and(second).unwrap();
            let location = client.get_bucket_location().bucket(name).send().await.unwrap();
            assert_eq!(
                location.location_constraint().map_or("", |constraint| constraint.as_str()),
                constraint
            );
        }
    }

    #[tokio::test]
    async fn the_endpoint_can_come_from_the_environment_alone() {
        let store = S3Store::new(
            &aws_config().await,
            S3Options { bucket: unique_name(), ..S3Options::default() },
        );
        let error = store.get("key").await.unwrap_err();
        assert!(error.to_string().contains(&setting("AWS_ENDPOINT_URL")), "{error}");
        store.provision().await.unwrap();
    }
}

mod minio {
    use super::*;

    server_tests!("SVC_TEST_MINIO_URL", rules: 22);

    #[tokio::test]
    async fn wrong_keys_are_named_and_never_read_as_absence() {
        let options = S3Options {
            bucket: unique_name(),
            endpoint: Some(setting("SVC_TEST_MINIO_URL")),
            keys: Some((setting("AWS_ACCESS_KEY_ID"), "not the secret".into())),
            ..S3Options::default()
        };
        let store = S3Store::new(&aws_config().await, options);
        for error in [store.provision().await.unwrap_err(), store.size("key").await.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Storage);
            assert!(error.to_string().contains("SVC_STORE_SECRET_KEY"), "{error}");
        }
    }
}

async fn check_lifecycle(bucket: Bucket, our_rules: usize) {
    let theirs = LifecycleRule::builder()
        .id("theirs")
        .status(ExpirationStatus::Enabled)
        .filter(LifecycleRuleFilter::builder().prefix("logs/").build())
        .expiration(LifecycleExpiration::builder().days(1).build());
    let theirs =
        BucketLifecycleConfiguration::builder().rules(theirs.build().unwrap()).build().unwrap();
    bucket.client.create_bucket().bucket(&bucket.name).send().await.unwrap();
    let put_rules = bucket.client.put_bucket_lifecycle_configuration().bucket(&bucket.name);
    put_rules.clone().lifecycle_configuration(theirs).send().await.unwrap();

    bucket.store.provision().await.unwrap();
    let ids = bucket.rule_ids().await;
    assert_eq!((ids[0].as_str(), ids.len()), ("theirs", 1 + our_rules), "{ids:?}");

    // A write would put the owner's rule first again.
    let read_rules = bucket.client.get_bucket_lifecycle_configuration().bucket(&bucket.name);
    let mut rules = read_rules.send().await.unwrap().rules.unwrap();
    rules.reverse();
    let reversed = BucketLifecycleConfiguration::builder().set_rules(Some(rules)).build().unwrap();
    put_rules.lifecycle_configuration(reversed).send().await.unwrap();
    bucket.store.provision().await.unwrap();
    assert_eq!(bucket.rule_ids().await.last().unwrap(), "theirs");
}

async fn check_delete_markers(Bucket { name, store, client }: Bucket) {
    store.provision().await.unwrap();
    write(&store, "hidden", "x").await;
    client.delete_object().bucket(name).key("hidden").send().await.unwrap();
    assert_eq!((read(&store, "hidden").await, store.size("hidden").await.unwrap()), (None, None));

    let versions = store.list_versions("", None, 10).await.unwrap();
    assert_eq!(
        (versions.len(), versions.iter().filter(|version| version.is_delete_marker).count()),
        (2, 1)
    );
    erase(&store, "").await;
    assert_eq!(store.list_versions("", None, 10).await.unwrap(), []);
}

async fn check_object_lock(Bucket { name, store, client }: Bucket) {
    client.create_bucket().bucket(&name).object_lock_enabled_for_bucket(true).send().await.unwrap();
    store.provision().await.unwrap();
    write(&store, "held", "x").await;
    let hold = ObjectLockLegalHold::builder().status(ObjectLockLegalHoldStatus::On).build();
    client.put_object_legal_hold().bucket(&name).key("held").legal_hold(hold).send().await.unwrap();

    assert_eq!(
        store.delete_versions(&store.list_versions("", None, 10).await.unwrap()).await.unwrap(),
        [Removal::Retained]
    );
    assert_eq!(read(&store, "held").await.unwrap(), "x");
}
