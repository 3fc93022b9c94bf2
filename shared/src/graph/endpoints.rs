//! Where requests may go, and how names get into their URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Url};

use super::{GraphError, GraphResult};
use crate::error::{Error, Result};
use crate::model::Cloud;

const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Drive and site ids hold these two, and Graph's own links leave them as they are.
const ALL_BUT_ID: &AsciiSet = &ALL_BUT_UNRESERVED.remove(b'!').remove(b',');

/// The addresses of one Microsoft cloud.
#[derive(Debug, Clone)]
pub struct Endpoints {
    graph: Url,
    login: Url,
}

impl Endpoints {
    /// An address that is given takes the place of the cloud's.
    pub fn new(cloud: Cloud, graph: Option<&str>, login: Option<&str>) -> Result<Self> {
        let (graph_host, login_host) = match cloud {
            Cloud::Global => ("graph.microsoft.com", "login.microsoftonline.com"),
            Cloud::GccHigh => ("graph.microsoft.us", "login.microsoftonline.us"),
            Cloud::Dod => ("dod-graph.microsoft.us", "login.microsoftonline.us"),
            Cloud::China => ("microsoftgraph.chinacloudapi.cn", "login.chinacloudapi.cn"),
        };
        let parse = |setting: &str, given: Option<&str>, default: &str| {
            Url::parse(given.unwrap_or(default)).ok().filter(is_protected).ok_or_else(|| {
                Error::config(format!(
                    "{setting} must be a URL like {default}. Plain http is only allowed on loopback."
                ))
            })
        };
        Ok(Self {
            graph: parse("SVC_GRAPH_URL", graph, &format!("https://{graph_host}/v1.0"))?,
            login: parse("SVC_LOGIN_URL", login, &format!("https://{login_host}"))?,
        })
    }

    /// Plain HTTP means loopback, which a proxy cannot reach, and a secret that a proxy must not see.
    pub(super) fn is_plain_http(&self) -> bool {
        [&self.graph, &self.login].iter().any(|url| url.scheme() == "http")
    }

    /// `path` starts with a slash, and its names are already encoded.
    pub(super) fn graph_url(&self, path: &str) -> String {
        format!("{}{path}", self.graph.as_str().trim_end_matches('/'))
    }

    pub(super) fn token_url(&self, tenant: &str) -> String {
        format!("{}/{tenant}/oauth2/v2.0/token", self.login.as_str().trim_end_matches('/'))
    }

    pub(super) fn login_origin(&self) -> String {
        self.login.origin().ascii_serialization()
    }

    pub(super) fn scope(&self) -> String {
        format!("{}/.default", self.graph.origin().ascii_serialization())
    }

    /// Whether the bearer token may be sent to this link.
    pub(super) fn is_graph(&self, link: &str) -> bool {
        Url::parse(link).is_ok_and(|url| url.origin() == self.graph.origin())
    }

    /// Checks a pre-authenticated URL, which may be on any host but must not expose the file on the way.
    pub(super) fn check_transfer_url(&self, link: &str) -> GraphResult<()> {
        let allowed = |url: Url| is_protected(&url) && (url.scheme() == "https" || self.graph.scheme() == "http");
        if Url::parse(link).is_ok_and(allowed) {
            return Ok(());
        }
        Err(GraphError::broken("Graph gave a transfer URL that is not HTTPS"))
    }
}

fn is_protected(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

/// Encodes a name or a query value.
pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, ALL_BUT_UNRESERVED).to_string()
}

pub(super) fn encode_id(id: &str) -> String {
    utf8_percent_encode(id, ALL_BUT_ID).to_string()
}

pub(super) fn item_path(drive: &str, item: &str) -> String {
    format!("/drives/{}/items/{}", encode_id(drive), encode_id(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for good in ["http://127.0.0.1:1/v1.0", "http://localhost/v1.0", "http://[::1]:1", "https://graph.example"] {
            assert!(Endpoints::new(Cloud::Global, Some(good), Some(good)).is_ok(), "{good}");
        }
        for bad in ["http://graph.example", "http://127.0.0.1.example", "graph.example", "ftp://localhost"] {
            assert!(
                Endpoints::new(Cloud::Global, Some(bad), None).unwrap_err().to_string().contains("SVC_GRAPH_URL"),
                "{bad}"
            );
        }
    }

    #[test]
    fn the_token_is_for_the_graph_origin_only() {
        let endpoints = Endpoints::new(Cloud::Global, None, None).unwrap();
        assert!(endpoints.is_graph("https://graph.microsoft.com/v1.0/drives/a/root/delta?token=b"));
        for other in ["https://graph.microsoft.com.example/", "http://graph.microsoft.com/", "https://a@b.example/"] {
            assert!(!endpoints.is_graph(other), "{other}");
        }
    }

    #[test]
    fn the_real_cloud_cannot_point_a_transfer_at_this_machine() {
        let endpoints = Endpoints::new(Cloud::Global, None, None).unwrap();
        assert!(endpoints.check_transfer_url("https://contoso.example/download").is_ok());
        assert!(endpoints.check_transfer_url("http://127.0.0.1/download").is_err());
    }

    #[test]
    fn each_cloud_has_its_own_addresses_and_scope() {
        for (name, login, graph) in [
            ("global", "login.microsoftonline.com", "graph.microsoft.com"),
            ("GCC", "login.microsoftonline.com", "graph.microsoft.com"),
            ("GCC High", "login.microsoftonline.us", "graph.microsoft.us"),
            ("DoD", "login.microsoftonline.us", "dod-graph.microsoft.us"),
            ("china", "login.chinacloudapi.cn", "microsoftgraph.chinacloudapi.cn"),
        ] {
            let cloud: Cloud = name.parse().unwrap();
            assert_eq!(cloud.to_string().parse(), Ok(cloud));
            let endpoints = Endpoints::new(cloud, None, None).unwrap();
            assert_eq!(endpoints.token_url("t"), format!("https://{login}/t/oauth2/v2.0/token"));
            assert_eq!(endpoints.graph_url("/users"), format!("https://{graph}/v1.0/users"));
            assert_eq!(endpoints.scope(), format!("https://{graph}/.default"));
        }
        let proxied = Endpoints::new(Cloud::China, Some("https://graph.example/v1.0"), None).unwrap();
        assert_eq!(proxied.graph_url(""), "https://graph.example/v1.0");
        assert_eq!(proxied.login_origin(), "https://login.chinacloudapi.cn");
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(encode("a #1 + 50%'(é).txt"), "a%20%231%20%2B%2050%25%27%28%C3%A9%29.txt");
    }
}
