//! A busy machine only makes things slower, so these tests ask that nothing is too fast.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use reqwest::Method;
use svc_graph_sim::Content;

use crate::fixture::{Fixture, send};

#[tokio::test]
async fn a_capped_connection_is_slow_in_both_directions() {
    let f = Fixture::with(|options| options.bytes_per_second = NonZeroU64::new(1_000_000)).await;
    let bytes = Content::generated(200_000, 1).bytes().unwrap();
    let started = Instant::now();
    send(f.request(Method::PUT, "root:/a.bin:/content").body(bytes.clone())).await;
    assert!(started.elapsed() >= Duration::from_millis(200));

    let (url, started) = (f.download_url("a.bin").await, Instant::now());
    assert_eq!(send(f.http.get(url)).await.body, bytes);
    assert!(started.elapsed() >= Duration::from_millis(200));
}

#[tokio::test]
async fn a_capped_download_does_not_hold_up_another_connection() {
    let f = Fixture::with(|options| options.bytes_per_second = NonZeroU64::new(100_000)).await;
    let content = Content::generated(1 << 30, 1);
    f.drive.write("a.bin", content.clone()).unwrap();
    let url = f.download_url("a.bin").await;
    let mut endless = f.http.get(&url).send().await.unwrap();
    endless.chunk().await.unwrap();
    assert_eq!(f.range(&url, "100-10099").await.body, content.read(100..10_100).unwrap());
}
