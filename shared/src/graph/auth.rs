//! Signing in with the client-credentials flow.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::client::{ANSWER_TIMEOUT, Graph, read_body};
use super::error::Refusal;
use super::retry::{self, Policy};
use super::{Certificate, GraphError, GraphResult, headers};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// An app registration, and what shows that we are it.
pub struct Credentials {
    pub client_id: String,
    pub proof: Proof,
}

pub enum Proof {
    Secret(SecretString),
    Certificate(Certificate),
}

pub(super) struct Token {
    value: SecretString,
    renew_at: Timestamp,
}

#[derive(Deserialize)]
struct Grant {
    access_token: SecretString,
    expires_in: u64,
}

impl Graph {
    /// The current token, or a new one if it is about to expire.
    pub(super) async fn token(&self) -> GraphResult<SecretString> {
        let mut token = self.client.token.lock().await;
        if let Some(token) = token.as_ref().filter(|token| self.now() < token.renew_at) {
            return Ok(token.value.clone());
        }
        let grant = self.sign_in().await?;
        Ok(token.insert(self.token_of(grant)).value.clone())
    }

    fn token_of(&self, grant: Grant) -> Token {
        let lifetime = Duration::from_secs(grant.expires_in);
        Token { value: grant.access_token, renew_at: self.now().after(lifetime - lifetime / 10) }
    }

    /// Makes one attempt to sign in. The token that is in use stays if that fails.
    pub(super) async fn try_signing_in(&self) -> GraphResult<()> {
        let credentials = self.client.credentials.as_ref().map_err(Clone::clone)?;
        let mut token = self.client.token.lock().await;
        *token = Some(self.token_of(self.request_token(credentials).await?));
        Ok(())
    }

    /// Signs in, even if there is a token.
    pub async fn renew_token(&self) -> GraphResult<()> {
        self.client.token.lock().await.take();
        self.token().await.map(drop)
    }

    /// Drops a token that Graph has refused, unless another call has already replaced it.
    pub(super) async fn forget_token(&self, refused: &SecretString) {
        self.client.token.lock().await.take_if(|token| token.value.expose_secret() == refused.expose_secret());
    }

    async fn sign_in(&self) -> GraphResult<Grant> {
        let credentials = self.client.credentials.as_ref().map_err(Clone::clone)?;
        let outcome = self.retrying("sign-in", Policy::SIGN_IN, || self.request_token(credentials)).await;
        outcome.map_err(|error| match &error {
            GraphError::Refused(refusal) if !retry::is_passing(refusal) => sign_in_error(refusal).into(),
            GraphError::Refused(_) | GraphError::Broken(_) => Error::unavailable(format!(
                "Cannot sign in at {}: {error}. Check the network and SVC_LOGIN_URL.",
                self.client.endpoints.login_origin()
            ))
            .into(),
            _ => error,
        })
    }

    async fn request_token(&self, credentials: &Credentials) -> GraphResult<Grant> {
        let endpoints = &self.client.endpoints;
        let (url, scope) = (endpoints.token_url(self.client.tenant.as_str()), endpoints.scope());
        let assertion;
        let mut form =
            vec![("grant_type", "client_credentials"), ("client_id", &credentials.client_id), ("scope", &scope)];
        match &credentials.proof {
            Proof::Secret(secret) => form.push(("client_secret", secret.expose_secret())),
            Proof::Certificate(certificate) => {
                assertion = certificate.assertion(&credentials.client_id, &url, self.now())?;
                form.extend([("client_assertion_type", ASSERTION_TYPE), ("client_assertion", &assertion)]);
            }
        }
        let sent = self.now();
        let response = self.client.http.post(url).form(&form).timeout(ANSWER_TIMEOUT).send().await?;
        self.note_time(sent, &response);
        let status = response.status();
        let retry_at = headers::resume_at(response.headers(), false, self.now());
        let body = read_body(response).await?;
        if !status.is_success() {
            return Err(GraphError::Refused(Refusal { retry_at, ..Refusal::new(status.as_u16(), &body) }));
        }
        serde_json::from_slice(&body).map_err(|_| GraphError::broken("the answer holds no token"))
    }
}

fn sign_in_error(refusal: &Refusal) -> Error {
    let digits = |text: &str| text.chars().take_while(char::is_ascii_digit).collect::<String>();
    let code = refusal.message.split_once("AADSTS").map(|(_, rest)| digits(rest)).unwrap_or_default();
    let advice = match code.as_str() {
        "7000215" => "The client secret is wrong. SVC_CLIENT_SECRET must be the secret's value, not its id",
        "7000222" => "The client secret has expired. Create a new one and set SVC_CLIENT_SECRET",
        "700027" => {
            "The certificate is not on the app registration, or has expired. Upload it under Certificates & secrets"
        }
        "700024" => "The certificate's signature was too old or too new. Set this machine's clock right",
        "700016" => "The application is not registered in this tenant. Check SVC_CLIENT_ID and SVC_TENANT_ID",
        "50020" | "90002" | "900021" | "900023" => "The tenant is not known. Check SVC_TENANT_ID and SVC_CLOUD",
        "65001" => "Admin consent is missing. Grant it on the app registration",
        "70011" => "The scope was refused. Check that SVC_GRAPH_URL and SVC_LOGIN_URL are of the same cloud",
        _ => "Check SVC_TENANT_ID, SVC_CLIENT_ID, SVC_CLIENT_SECRET or SVC_CLIENT_CERTIFICATE, and SVC_LOGIN_URL",
    };
    let code = if code.is_empty() { format!("HTTP {}", refusal.status) } else { format!("AADSTS{code}") };
    Error::new(ErrorKind::Auth, format!("Sign-in failed ({code}). {advice}."))
}
