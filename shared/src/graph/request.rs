//! Sending a request: pacing, the token, the cost, and what the response says about throttling.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;

use super::client::{Graph, Price, RESPONSE_TIMEOUT, read_body, read_json};
use super::headers;
use super::retry::Policy;
use crate::clock::TimeExt;
use crate::meter;
use crate::model::{GRAPH_SERVICE_LIMITS, PoolCost, WaitReason};
use crate::source::{ErrorResponse, SourceError, SourceResult};
use crate::util::lock;

/// The tenant-wide pause after a 429 that names no time.
pub(super) const UNTIMED_THROTTLE: Duration = Duration::from_secs(1);

impl Graph {
    /// Reads JSON from Graph, under the retry policy for reads.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        url: &str,
        price: Price,
    ) -> SourceResult<T> {
        self.call(Method::GET, url, price, |request| request).await
    }

    /// Makes a Graph call under the retry policy for its method. `fill` adds the body.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
        price: Price,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> SourceResult<T> {
        let policy = if method == Method::GET { Policy::READ } else { Policy::WRITE };
        let attempt = || self.call_once(method.clone(), url, price, &fill);
        self.retrying(&format!("{method} {url}"), policy, attempt).await
    }

    /// Makes one attempt at a Graph call, and reads its JSON.
    pub(super) async fn call_once<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
        price: Price,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> SourceResult<T> {
        read_json(self.send_to_graph(method, url, price, RESPONSE_TIMEOUT, fill).await?).await
    }

    /// Makes one attempt at a Graph call. `timeout` covers the whole response. A URL on another
    /// host is refused, so that the token cannot leak through a link.
    pub(super) async fn send_to_graph(
        &self,
        method: Method,
        url: &str,
        price: Price,
        timeout: Duration,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> SourceResult<Response> {
        if !self.client.endpoints.is_graph(url) {
            return Err(SourceError::broken("Graph gave a link to another host"));
        }
        let request = || fill(self.client.http.request(method.clone(), url)).timeout(timeout);
        self.send_with_token(&self.client.endpoints.graph_origin(), request, price, timeout).await
    }

    /// Makes one attempt with the token for `origin`, which is renewed once if it is refused. The
    /// caller must have made sure that the request goes there.
    pub(super) async fn send_with_token(
        &self,
        origin: &str,
        request: impl Fn() -> RequestBuilder,
        price: Price,
        timeout: Duration,
    ) -> SourceResult<Response> {
        let token = self.token(origin).await?;
        match self.send(request().bearer_auth(token.expose_secret()), price, timeout).await {
            Err(error) if error.status() == Some(401) => self.forget_token(&token).await,
            outcome => return outcome,
        }
        let token = self.token(origin).await?;
        self.send(request().bearer_auth(token.expose_secret()), price, timeout).await
    }

    /// Makes one attempt, as far as the response's headers. A redirect is returned, and a 4xx or a
    /// 5xx is an error.
    pub(super) async fn send(
        &self,
        request: RequestBuilder,
        price: Price,
        timeout: Duration,
    ) -> SourceResult<Response> {
        self.pay(price).await?;
        let sent = self.now();
        let response = tokio::time::timeout(timeout, request.send()).await;
        let response =
            response.map_err(|_| SourceError::broken("the request was not answered in time"))??;
        // A download may come from a cache, with the date of its first copy.
        if !matches!(price, Price::Download)
            && self.client.endpoints.is_graph(response.url().as_str())
        {
            self.note_time(sent, &response);
        }

        let status = response.status().as_u16();
        let resume_at =
            headers::resume_at(response.headers(), matches!(status, 429 | 503), self.now());
        let pause_until = match status {
            _ if matches!(price, Price::Mailbox) => None,
            429 if matches!(price, Price::SharingChange) => None,
            429 => resume_at.or(Some(self.now().after(UNTIMED_THROTTLE))),
            200..400 | 503 | 509 => resume_at,
            _ => None,
        };
        if let Some(until) = pause_until {
            self.client.pacer.pause(until).await?;
        }
        let is_infected = response.headers().contains_key("x-virus-infected");
        if status < 400 && !is_infected {
            return Ok(response);
        }
        let body = tokio::time::timeout(timeout, read_body(response)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let mut error = ErrorResponse::parse(status, &body);
        if error.is_transient() {
            error.retry_at = resume_at;
        }
        if is_infected && !error.is_malware() {
            error.codes.push("malwareDetected".to_owned());
        }
        Err(SourceError::Refused(error))
    }

    /// Waits until the budget admits a request, and counts its cost.
    async fn pay(&self, price: Price) -> SourceResult<()> {
        let files = GRAPH_SERVICE_LIMITS.sharepoint_onedrive;
        let paced = |units: u32| ("sharepoint_onedrive", u64::from(units), units);
        let (pool, units, paced_units) = match price {
            Price::Read | Price::Download => paced(files.read_cost),
            Price::Listing => paced(files.listing_cost),
            Price::Write => paced(files.write_cost),
            Price::Permissions | Price::SharingChange => paced(files.permission_cost),
            Price::Identity => ("identity", GRAPH_SERVICE_LIMITS.identity.read_cost.into(), 0),
            Price::Mailbox => ("outlook", 1, 0),
        };
        while !matches!(price, Price::Mailbox)
            && let Some(until) = self.client.pacer.admit(paced_units, self.priority).await?
        {
            self.wait(until, WaitReason::Throttled).await?;
        }
        meter::count(|usage| usage.graph_units += u64::from(paced_units));
        lock(&self.cost).charge(pool, PoolCost { requests: 1, resource_units: units });
        Ok(())
    }
}
