//! What lies between svc and its two services: a proxy in front of MinIO, and a hook in the
//! simulator. It delays requests, and counts them and their round trips.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use svc_bench::sandbox::Minio;
use svc_graph_sim::{Simulator, When};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub const GRAPH_LATENCY: Duration = Duration::from_millis(30);
pub const STORE_LATENCY: Duration = Duration::from_millis(20);

/// What has crossed the network.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub store_requests: u64,
    /// The requests that S3 prices as writes: PUT, COPY, POST and LIST.
    pub store_writes: u64,
    /// The longest chain of requests, to either service, of which each arrived after the one before
    /// was answered.
    pub round_trips: u64,
    /// The Graph units that had been spent when the store took the first manifest.
    pub units_at_first_manifest: Option<u64>,
}

#[derive(Clone, Default)]
struct Tally(Arc<Mutex<Traffic>>);

impl Tally {
    fn lock(&self) -> MutexGuard<'_, Traffic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the place in the chain of a request that arrives now.
    fn arrive(&self) -> u64 {
        self.lock().round_trips + 1
    }

    fn answer(&self, place: u64) {
        let mut traffic = self.lock();
        traffic.round_trips = traffic.round_trips.max(place);
    }
}

/// Serves until it is dropped. It adds no delay outside [`Self::slowly`].
pub struct Network {
    /// The endpoint that leads to MinIO.
    pub store_url: String,
    proxy: Arc<StoreProxy>,
    _runtime: Runtime,
}

struct StoreProxy {
    minio_url: String,
    http: reqwest::Client,
    graph: Simulator,
    latency: Mutex<Duration>,
    tally: Tally,
}

impl Network {
    pub fn start(graph: &Simulator) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let store_url = format!("http://{}", listener.local_addr()?);
        let proxy = Arc::new(StoreProxy {
            minio_url: Minio::find()?.url,
            http: reqwest::Client::builder().no_proxy().build()?,
            graph: graph.clone(),
            latency: Mutex::default(),
            tally: Tally::default(),
        });
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let routes = Router::new().fallback(handle).with_state(proxy.clone());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { store_url, proxy, _runtime: runtime })
    }

    /// Counts afresh, and delays every request while `work` runs. The simulator must have no
    /// latency of its own.
    pub fn slowly<T>(&self, work: impl FnOnce() -> T) -> T {
        let StoreProxy { graph, tally, .. } = &*self.proxy;
        *tally.lock() = Traffic::default();
        graph.reset_traffic();
        let tally = tally.clone();
        let delay = graph.before(When::any(), move |_| {
            let place = tally.arrive();
            thread::sleep(GRAPH_LATENCY);
            tally.answer(place);
        });
        *self.proxy.latency() = STORE_LATENCY;
        let outcome = work();
        *self.proxy.latency() = Duration::ZERO;
        delay.remove();
        outcome
    }

    /// Returns the counts so far.
    pub fn traffic(&self) -> Traffic {
        *self.proxy.tally.lock()
    }
}

async fn handle(State(proxy): State<Arc<StoreProxy>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (place, latency) = (proxy.tally.arrive(), *proxy.latency());
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let reply = proxy.forward(&head, body).await;
    proxy.count(&head);
    proxy.tally.answer(place);
    reply.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response())
}

impl StoreProxy {
    fn latency(&self) -> MutexGuard<'_, Duration> {
        self.latency.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `Host` stays as it is, since the signature covers it.
    async fn forward(&self, head: &Parts, body: Body) -> Result<Response> {
        let request =
            self.http.request(head.method.clone(), format!("{}{}", self.minio_url, head.uri));
        let body = to_bytes(body, usize::MAX).await?;
        let reply = request.headers(head.headers.clone()).body(body).send().await?;
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        headers.remove(header::TRANSFER_ENCODING);
        let mut response = Response::new(Body::from(reply.bytes().await?));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn count(&self, head: &Parts) {
        let mut traffic = self.tally.lock();
        traffic.store_requests += 1;
        traffic.store_writes += u64::from(is_priced_as_write(head));
        if head.method == Method::PUT && head.uri.path().contains("/manifests/") {
            traffic
                .units_at_first_manifest
                .get_or_insert_with(|| self.graph.counters().total.units);
        }
    }
}

fn is_priced_as_write(head: &Parts) -> bool {
    let has = |name| {
        let mut parameters = head.uri.query().unwrap_or_default().split('&');
        parameters.any(|parameter| parameter.split('=').next() == Some(name))
    };
    match head.method {
        Method::PUT => true,
        Method::POST => !has("delete"),
        Method::GET => ["list-type", "versions", "uploads", "uploadId"].into_iter().any(has),
        _ => false,
    }
}
