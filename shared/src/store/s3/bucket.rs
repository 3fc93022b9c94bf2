//! Creating the bucket and keeping its settings. A bucket that is in order is only read.

use std::sync::atomic::Ordering::Relaxed;

use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, BucketVersioningStatus, CreateBucketConfiguration, LifecycleRule,
    TransitionDefaultMinimumObjectSize, VersioningConfiguration,
};

use super::{S3Store, lifecycle, request};
use crate::aws::{ATTEMPTS, DEFAULT_REGION, Failure, back_off};
use crate::error::{Error, ErrorKind, Result};

pub(super) async fn provision(store: &S3Store) -> Result<()> {
    let mut attempt = 1;
    loop {
        match provision_once(store).await {
            // Two first runs can collide, and a new bucket takes a moment to be seen everywhere.
            Err(Setback::Settling(_)) if attempt < ATTEMPTS => back_off(attempt).await,
            Err(Setback::Settling(error)) if error.kind() == ErrorKind::NoBackups => {
                return Err(Error::unavailable(format!("{} is new and not ready. Try again.", store.bucket)));
            }
            Err(Setback::Settling(error) | Setback::Final(error)) => return Err(error),
            Ok(()) => {
                store.bucket_seen.store(true, Relaxed);
                return Ok(());
            }
        }
        attempt += 1;
    }
}

pub(super) async fn head(store: &S3Store) -> Result<()> {
    let reply = request!(store, head_bucket).send().await.map_err(Failure::from);
    reply.map(drop).map_err(|failure| {
        // The answer to a HEAD request has no body to hold a code.
        let failure =
            if failure.status() == Some(404) { Failure::of_entry(Some("NoSuchBucket"), None) } else { failure };
        store.target.explain("HeadBucket", failure)
    })
}

enum Setback {
    Settling(Error),
    Final(Error),
}

fn setback(store: &S3Store, operation: &str, failure: impl Into<Failure>) -> Setback {
    let failure = failure.into();
    let is_settling = failure.is("OperationAborted") || failure.is("NoSuchBucket");
    let error = store.target.explain(operation, failure);
    if is_settling { Setback::Settling(error) } else { Setback::Final(error) }
}

async fn provision_once(store: &S3Store) -> Result<(), Setback> {
    // Unlike HeadBucket, this says why it fails.
    let versioning = match request!(store, get_bucket_versioning).send().await.map_err(Failure::from) {
        Ok(reply) => reply.status,
        Err(failure) if failure.is("NoSuchBucket") => {
            create(store).await?;
            None
        }
        Err(failure) => return Err(setback(store, "GetBucketVersioning", failure)),
    };
    if versioning != Some(BucketVersioningStatus::Enabled) {
        let enabled = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
        let reply = request!(store, put_bucket_versioning).versioning_configuration(enabled).send().await;
        reply.map_err(|error| setback(store, "PutBucketVersioning", error))?;
    }
    keep_lifecycle(store).await
}

async fn create(store: &S3Store) -> Result<(), Setback> {
    // S3 demands the region everywhere but in us-east-1, where it refuses it.
    let region = store.client.config().region().map(AsRef::<str>::as_ref).filter(|&region| region != DEFAULT_REGION);
    let placement =
        region.map(|region| CreateBucketConfiguration::builder().location_constraint(region.into()).build());
    let request = store.client.create_bucket().bucket(&store.bucket).set_create_bucket_configuration(placement);
    let request = request.set_object_lock_enabled_for_bucket(store.object_lock.then_some(true));
    match request.send().await.map_err(Failure::from) {
        Err(failure) if !failure.is("BucketAlreadyOwnedByYou") => Err(setback(store, "CreateBucket", failure)),
        _ => Ok(()),
    }
}

async fn keep_lifecycle(store: &S3Store) -> Result<(), Setback> {
    let reply = request!(store, get_bucket_lifecycle_configuration).send().await;
    let (current, size_floor) = match reply.map_err(Failure::from) {
        Ok(reply) => (reply.rules.unwrap_or_default(), reply.transition_default_minimum_object_size),
        Err(failure) if failure.is("NoSuchLifecycleConfiguration") => (Vec::new(), None),
        Err(failure) => return Err(setback(store, "GetBucketLifecycleConfiguration", failure)),
    };
    let mut outcome = put_lifecycle(store, lifecycle::merge(&current, &lifecycle::ALL_RULES), &size_floor).await;
    // MinIO refuses a rule for incomplete uploads; it clears them away by itself.
    if !store.is_aws() && outcome.as_ref().is_err_and(|failure| failure.status() == Some(400)) {
        outcome = put_lifecycle(store, lifecycle::merge(&current, lifecycle::EXPIRY_RULES), &size_floor).await;
    }
    outcome.map_err(|failure| setback(store, "PutBucketLifecycleConfiguration", failure))
}

/// Replaces the whole configuration, unless there is nothing to change.
async fn put_lifecycle(
    store: &S3Store,
    changed: Option<Vec<LifecycleRule>>,
    size_floor: &Option<TransitionDefaultMinimumObjectSize>,
) -> Result<(), Failure> {
    let Some(rules) = changed else { return Ok(()) };
    request!(store, put_bucket_lifecycle_configuration)
        .set_lifecycle_configuration(BucketLifecycleConfiguration::builder().set_rules(Some(rules)).build().ok())
        .set_transition_default_minimum_object_size(size_floor.clone())
        .send()
        .await?;
    Ok(())
}
