//! The requests to a policy's addresses.

use std::time::Duration;

use reqwest::{Client, Method, StatusCode};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::jobs::Services;
use crate::model::SecretUrl;

/// All attempts together fit in what a function has left after its step.
const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

/// Posts a message.
pub async fn post(services: &Services, url: &SecretUrl, body: &Value) -> Result<()> {
    request(services, Method::POST, url, Some(body)).await
}

/// Asks for the URL, as services that watch cron jobs expect.
pub async fn ping(services: &Services, url: &SecretUrl) -> Result<()> {
    request(services, Method::GET, url, None).await
}

async fn request(
    services: &Services,
    method: Method,
    url: &SecretUrl,
    body: Option<&Value>,
) -> Result<()> {
    // A redirect could take the message to another host, or turn it into a request without one.
    let builder = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    let builder = if url.expose().scheme() == "http" { builder.no_proxy() } else { builder };
    let client = builder.build().map_err(Error::internal)?;
    let mut pauses = PAUSES.into_iter();
    loop {
        let request = client.request(method.clone(), url.expose().clone());
        let request = if let Some(body) = body { request.json(body) } else { request };
        let (problem, may_pass) = match request.send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => (
                format!("answered HTTP {}", status.as_u16()),
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            ),
            Err(error) if error.is_timeout() => ("did not answer in time".to_owned(), true),
            Err(_) => ("cannot be reached".to_owned(), true),
        };
        match pauses.next() {
            Some(pause) if may_pass => services.clock.sleep(pause).await,
            _ => return Err(Error::unavailable(format!("{url} {problem}."))),
        }
    }
}
