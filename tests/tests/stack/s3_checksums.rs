//! Which checksum a server gets with a body, and that a damaged body is never stored.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use svc_shared::internals::aws::S3Store;
use svc_shared::internals::store::{Completion, Condition, S3Options, Store};
use svc_tests::conformance::store::{read, versions_under, write};
use svc_tests::s3_proxy::{Handling, Head, S3Proxy};
use svc_tests::scripted_aws::Reply;

use crate::s3::Bucket;
use crate::{aws_config, setting};

/// It checks no signature, so the proxy can take a header out.
const LOCALSTACK: &str = "AWS_ENDPOINT_URL";
const MINIO: &str = "SVC_TEST_MINIO_URL";
const CRC_HEADERS: &[&str] = &["x-amz-checksum-crc32", "x-amz-sdk-checksum-algorithm"];

/// A store behind a proxy of its own, so that it knows as little of the server as a new process.
struct Watched {
    store: S3Store,
    proxy: S3Proxy,
    /// For each body, the name of its checksum, or `probe`.
    sent: Arc<Mutex<Vec<&'static str>>>,
}

impl Watched {
    async fn new(bucket: &Bucket, server: &str) -> Self {
        bucket.store.provision().await.unwrap();
        let proxy = S3Proxy::start(&setting(server)).await;
        let options = S3Options {
            bucket: bucket.name.clone(),
            endpoint: Some(proxy.url.clone()),
            ..S3Options::default()
        };
        let store = S3Store::new(&aws_config().await, options);
        let watched = Self { store, proxy, sent: Arc::default() };
        watched.handle(|_| Handling::Pass);
        watched
    }

    fn handle(&self, rule: impl Fn(&Head) -> Handling + Send + Sync + 'static) {
        let sent = self.sent.clone();
        self.proxy.set(move |head| {
            if head.is("PUT", "") {
                sent.lock().unwrap().push(match (head.header("content-md5"), has_crc(head)) {
                    _ if head.is("", "store.probe") => "probe",
                    (Some(_), false) => "md5",
                    (None, true) => "crc",
                    _ => "both or neither",
                });
            }
            rule(head)
        });
    }

    fn take_sent(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.sent.lock().unwrap())
    }

    /// Writes enough for a test of the server to pay, and returns what was sent.
    async fn write_much(&self) -> Vec<&'static str> {
        write(&self.store, "much", vec![7; 32 << 20]).await;
        self.take_sent()
    }
}

fn has_crc(head: &Head) -> bool {
    head.header(CRC_HEADERS[0]).is_some()
}

async fn check_crc_is_used(server: &str) {
    let bucket = Bucket::with(server, "us-east-1", true).await;
    let it = Watched::new(&bucket, server).await;
    write(&it.store, "small", "a few bytes").await;
    write(&it.store, "medium", vec![1; 1 << 20]).await;
    assert_eq!(it.take_sent(), ["md5", "md5"]);
    assert_eq!(it.write_much().await, ["probe", "probe", "probe", "probe", "crc"]);
    assert_eq!(versions_under(&bucket.store, "_meta/").await, []);
    assert_eq!(bucket.store.list_uploads("").await.unwrap(), []);

    // Two processes that have decided differently take turns at one upload.
    let other = Watched::new(&bucket, server).await;
    let (head, tail) = (Bytes::from(vec![2; 5 << 20]), Bytes::from(vec![3; 1 << 20]));
    for (key, [first, second]) in [("one", [&it, &other]), ("two", [&other, &it])] {
        let upload = first.store.start_upload(key).await.unwrap();
        let parts = [
            first.store.upload_part(&upload, 1, head.clone()).await.unwrap().unwrap(),
            second.store.upload_part(&upload, 2, tail.clone()).await.unwrap().unwrap(),
        ];
        let completion = second.store.complete_upload(&upload, &parts, Condition::Absent).await;
        assert_eq!(completion, Ok(Completion::Completed));
        let copied = bucket.store.copy(key, "copy", Condition::Always).await;
        assert_eq!(copied, Ok(Completion::Completed));
        assert!(
            read(&bucket.store, "copy").await.unwrap() == [head.clone(), tail.clone()].concat()
        );
    }
    assert_eq!((it.take_sent(), other.take_sent()), (vec!["crc"; 2], vec!["md5"; 2]));

    let upload = it.store.start_upload("damaged").await.unwrap();
    it.handle(|_| Handling::PassDamaged);
    let put = it.store.put("damaged", tail.clone(), Condition::Always).await.unwrap_err();
    let part = it.store.upload_part(&upload, 1, tail).await.unwrap_err();
    assert!(put.is_transient() && part.is_transient(), "{put} {part}");
    assert_eq!(read(&bucket.store, "damaged").await, None);
}

#[tokio::test]
async fn minio_gets_a_crc_once_it_has_refused_a_wrong_one() {
    check_crc_is_used(MINIO).await;
}

#[tokio::test]
async fn localstack_gets_a_crc_once_it_has_refused_a_wrong_one() {
    check_crc_is_used(LOCALSTACK).await;
}

#[tokio::test]
async fn a_server_that_ignores_or_lacks_the_crc_of_a_put_or_of_a_part_keeps_getting_md5() {
    let ignore: fn() -> Handling = || Handling::PassWithout(CRC_HEADERS);
    let lack: fn() -> Handling = || Handling::Answer(Reply::s3_error(501, "NotImplemented"));
    for (operation, handling, probes) in
        [("PutObject", ignore, 1), ("UploadPart", ignore, 3), ("UploadPart", lack, 3)]
    {
        let bucket = Bucket::with(LOCALSTACK, "us-east-1", false).await;
        let it = Watched::new(&bucket, LOCALSTACK).await;
        it.handle(move |head| {
            if has_crc(head) && head.is("PUT", operation) { handling() } else { Handling::Pass }
        });
        assert_eq!(it.write_much().await, [vec!["probe"; probes], vec!["md5"]].concat());
        write(&it.store, "more", vec![1; 1 << 20]).await;
        assert_eq!(it.take_sent(), ["md5"]);
        assert_eq!(versions_under(&bucket.store, "_meta/").await, []);
        assert_eq!(bucket.store.list_uploads("").await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_server_that_comes_to_refuse_a_crc_gets_md5_again() {
    let bucket = Bucket::with(MINIO, "us-east-1", false).await;
    let it = Watched::new(&bucket, MINIO).await;
    assert_eq!(it.write_much().await.last(), Some(&"crc"));
    it.handle(|head| {
        let refusal = Handling::Answer(Reply::s3_error(400, "InvalidRequest"));
        if has_crc(head) { refusal } else { Handling::Pass }
    });
    for key in ["first", "second"] {
        write(&it.store, key, "text").await;
    }
    assert_eq!(it.take_sent(), ["crc", "md5", "md5"]);
}
