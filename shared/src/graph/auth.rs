//! Signing in with the client-credentials flow.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::cache::{AccessToken, Tokens};
use super::client::{Graph, RESPONSE_TIMEOUT, read_body};
use super::credentials::{Credentials, Proof, about_target_tenant};
use super::headers;
use super::retry::Policy;
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind};
use crate::source::{ErrorResponse, SourceError, SourceResult};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

#[derive(Deserialize)]
struct TokenResponse {
    access_token: SecretString,
    expires_in: u64,
}

impl Graph {
    /// Returns the token for Graph or a SharePoint host. Signs in if there is none, or if it is
    /// about to expire.
    pub(super) async fn token(&self, origin: &str) -> SourceResult<SecretString> {
        let mut tokens = self.client.tokens.lock().await;
        if let Some(token) = tokens.get(origin).filter(|token| self.now() < token.renew_at) {
            return Ok(token.value.clone());
        }
        let issued = self.sign_in(origin).await?;
        Ok(self.keep_token(&mut tokens, origin, issued))
    }

    fn keep_token(&self, tokens: &mut Tokens, origin: &str, issued: TokenResponse) -> SecretString {
        let lifetime = Duration::from_secs(issued.expires_in);
        let token = AccessToken {
            value: issued.access_token.clone(),
            renew_at: self.now().after(lifetime - lifetime / 10),
        };
        tokens.insert(origin.to_owned(), token);
        issued.access_token
    }

    /// Makes one attempt to sign in. The token that is in use stays if that fails.
    pub(super) async fn try_signing_in(&self) -> SourceResult<()> {
        let credentials = self.client.credentials.as_ref().map_err(Clone::clone)?;
        let origin = self.client.endpoints.graph_origin();
        let mut tokens = self.client.tokens.lock().await;
        let issued = self.request_token(credentials, &origin).await?;
        self.keep_token(&mut tokens, &origin, issued);
        Ok(())
    }

    /// Signs in, even if there is a token. The error says which setting to check.
    pub async fn renew_token(&self) -> SourceResult<()> {
        self.client.tokens.lock().await.clear();
        self.token(&self.client.endpoints.graph_origin()).await.map(drop)
    }

    /// Drops a token that has been refused, unless another call has already replaced it.
    pub(super) async fn forget_token(&self, refused: &SecretString) {
        let mut tokens = self.client.tokens.lock().await;
        tokens.retain(|_, token| token.value.expose_secret() != refused.expose_secret());
    }

    /// Nothing works without Graph's token, so that refusal is fatal. Being refused a token for
    /// SharePoint is like a 401 from that host.
    async fn sign_in(&self, origin: &str) -> SourceResult<TokenResponse> {
        let credentials = self.client.credentials.as_ref().map_err(Clone::clone)?;
        let attempt = || self.request_token(credentials, origin);
        let error = match self.retrying("sign-in", Policy::SIGN_IN, attempt).await {
            Err(error) if error.is_local() => error,
            outcome => return outcome,
        };
        let Some(refusal) = error.refusal().filter(|refusal| !refusal.is_transient()) else {
            let login = self.client.endpoints.login_origin();
            let message =
                format!("Cannot sign in at {login}: {error}. Check the network and SVC_LOGIN_URL.");
            return Err(self.naming_tenant(Error::unavailable(message)));
        };
        let code = code_of(refusal);
        if self.client.endpoints.is_graph(origin) {
            Err(self.naming_tenant(sign_in_error(&code)))
        } else {
            Err(SourceError::refused(401, format!("no token is issued for SharePoint ({code})")))
        }
    }

    fn naming_tenant(&self, error: Error) -> SourceError {
        let client = &self.client;
        if client.is_target { about_target_tenant(&client.tenant, &error) } else { error }.into()
    }

    async fn request_token(
        &self,
        credentials: &Credentials,
        origin: &str,
    ) -> SourceResult<TokenResponse> {
        let url = self.client.endpoints.token_url(self.client.tenant.as_str());
        let scope = format!("{origin}/.default");
        let assertion;
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_id", &credentials.client_id),
            ("scope", &scope),
        ];
        match &credentials.proof {
            Proof::Secret(secret) => form.push(("client_secret", secret.expose_secret())),
            Proof::Certificate(certificate) => {
                assertion = certificate.assertion(&credentials.client_id, &url, self.now())?;
                form.push(("client_assertion_type", ASSERTION_TYPE));
                form.push(("client_assertion", &assertion));
            }
        }
        let sent = self.now();
        let response =
            self.client.http.post(url).form(&form).timeout(RESPONSE_TIMEOUT).send().await?;
        self.note_time(sent, &response);
        let status = response.status();
        let retry_at = headers::resume_at(response.headers(), false, self.now());
        let body = read_body(response).await?;
        if !status.is_success() {
            let error = ErrorResponse::parse(status.as_u16(), &body);
            return Err(SourceError::Refused(ErrorResponse { retry_at, ..error }));
        }
        serde_json::from_slice(&body).map_err(|_| SourceError::broken("the answer holds no token"))
    }
}

/// Returns the AADSTS code, or else the status.
fn code_of(refusal: &ErrorResponse) -> String {
    let digits = |text: &str| text.chars().take_while(char::is_ascii_digit).collect::<String>();
    let number =
        refusal.message.split_once("AADSTS").map(|(_, rest)| digits(rest)).unwrap_or_default();
    if number.is_empty() { format!("HTTP {}", refusal.status) } else { format!("AADSTS{number}") }
}

fn sign_in_error(code: &str) -> Error {
    let advice = match code.trim_start_matches("AADSTS") {
        "7000215" => {
            "The client secret is wrong. SVC_CLIENT_SECRET must be the secret's value, not its id"
        }
        "7000222" => "The client secret has expired. Create a new one and set SVC_CLIENT_SECRET",
        "700027" => {
            "The certificate is not on the app registration, or has expired. Upload it under \
             Certificates & secrets"
        }
        "700024" => {
            "The certificate's signature was too old or too new. Set this machine's clock right"
        }
        "700016" => {
            "The application is not registered in this tenant. Check SVC_CLIENT_ID and \
             SVC_TENANT_ID"
        }
        "50020" | "90002" | "900021" | "900023" => {
            "The tenant is not known. Check SVC_TENANT_ID and SVC_CLOUD"
        }
        "65001" => "Admin consent is missing. Grant it on the app registration",
        "70011" => {
            "The scope was refused. Check that SVC_GRAPH_URL and SVC_LOGIN_URL are of the same \
             cloud"
        }
        _ => {
            "Check SVC_TENANT_ID, SVC_CLIENT_ID, SVC_CLIENT_SECRET or SVC_CLIENT_CERTIFICATE, and \
             SVC_LOGIN_URL"
        }
    };
    Error::new(ErrorKind::Auth, format!("Sign-in failed ({code}). {advice}."))
}
