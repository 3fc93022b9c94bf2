//! The scenarios that also run on real S3 servers, on the fake.

use svc_tests::protection::Versioned;
use svc_tests::simulation::fakes::FakeStore;

svc_tests::protection_scenarios!(async |object_lock, clock| {
    if object_lock { FakeStore::new(clock).with_object_lock() } else { FakeStore::new(clock) }
});

pub async fn lockable() -> Versioned<FakeStore> {
    Versioned::new(async |clock| FakeStore::new(clock).with_object_lock()).await
}
