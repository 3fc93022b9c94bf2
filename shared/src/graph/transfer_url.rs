//! Requests to download and upload URLs, and which token each may see.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};

use super::client::{Graph, Price, RESPONSE_TIMEOUT};
use super::endpoints::UrlKind;
use crate::source::SourceResult;
use crate::util::lock;

impl Graph {
    /// Makes one attempt at a URL that Exchange or the reports have signed. It gets no token.
    pub(super) async fn send_unsigned(
        &self,
        method: Method,
        url: &str,
        price: Price,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> SourceResult<Response> {
        self.client.endpoints.classify(url)?;
        self.send(fill(self.client.http.request(method, url)), price, RESPONSE_TIMEOUT).await
    }

    /// Makes one attempt at a download or upload URL, with the token that its host may see, if any.
    /// `fill` adds headers and a body. `timeout` ends with the response's headers.
    ///
    /// An application that SharePoint does not admit gets an error that `is_denial`.
    pub(super) async fn send_to_url(
        &self,
        method: Method,
        url: &str,
        price: Price,
        timeout: Duration,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> SourceResult<Response> {
        let request = || fill(self.client.http.request(method.clone(), url));
        let origin = match self.client.endpoints.classify(url)? {
            UrlKind::Graph => {
                let origin = self.client.endpoints.graph_origin();
                return self.send_with_token(&origin, request, price, timeout).await;
            }
            UrlKind::PreAuthenticated => return self.send(request(), price, timeout).await,
            UrlKind::SharePoint { origin } => origin,
        };

        // The URL may be signed in a way that svc does not know, so it is also tried without a
        // token.
        let (origin, request) = (&origin, &request);
        let send = |is_tokenless| async move {
            if is_tokenless {
                self.send(request(), price, timeout).await
            } else {
                self.send_with_token(origin, request, price, timeout).await
            }
        };
        let was_tokenless =
            lock(&self.client.url_access).tokenless.get(origin).is_some_and(|known| *known);
        let denial = match send(was_tokenless).await {
            Err(error) if error.is_denial() => error,
            outcome => return outcome,
        };
        match send(!was_tokenless).await {
            Err(error) if error.is_denial() && !was_tokenless => Err(denial),
            Err(error) => Err(error),
            Ok(response) => {
                lock(&self.client.url_access).tokenless.insert(origin.clone(), !was_tokenless);
                Ok(response)
            }
        }
    }
}
