//! Where requests may go, and how names get into their URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::error::{Error, Result};
use crate::model::Cloud;
use crate::source::{SourceError, SourceResult};
use crate::util::{is_loopback, is_protected};

const ALL_BUT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Drive and site ids hold these two, and Graph's own links leave them as they are.
const ALL_BUT_ID: &AsciiSet = &ALL_BUT_UNRESERVED.remove(b'!').remove(b',');

/// The addresses of one Microsoft cloud.
#[derive(Debug, Clone)]
pub struct Endpoints {
    graph: Url,
    login: Url,
    /// How the names of SharePoint's hosts end.
    sharepoint: &'static str,
}

/// What a download or upload URL may be sent.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum UrlKind {
    /// Graph's token.
    Graph,
    /// A token that is issued for this origin alone.
    SharePoint { origin: String },
    /// No token: it carries its own authority, or is on a host that is trusted with none.
    PreAuthenticated,
}

impl Endpoints {
    /// An address that is given takes the place of the cloud's. Fails on one that is not HTTPS,
    /// unless it is on loopback.
    pub fn new(cloud: Cloud, graph: Option<&str>, login: Option<&str>) -> Result<Self> {
        let (graph_host, login_host, _) = hosts(cloud);
        let parse = |setting: &str, given: Option<&str>, default: &str| {
            Url::parse(given.unwrap_or(default)).ok().filter(is_protected).ok_or_else(|| {
                Error::config(format!(
                    "{setting} must be a URL like {default}. Plain http is only allowed on \
                     loopback."
                ))
            })
        };
        let graph = parse("SVC_GRAPH_URL", graph, &format!("https://{graph_host}/v1.0"))?;
        let login = parse("SVC_LOGIN_URL", login, &format!("https://{login_host}"))?;
        // A cloud can also be chosen by giving its Graph address.
        let clouds = [Cloud::Global, Cloud::GccHigh, Cloud::Dod, Cloud::China];
        let addressed = clouds.into_iter().find(|cloud| graph.host_str() == Some(hosts(*cloud).0));
        Ok(Self { graph, login, sharepoint: hosts(addressed.unwrap_or(cloud)).2 })
    }

    /// Plain HTTP means loopback, which a proxy cannot reach, and a secret that a proxy must not
    /// see.
    pub(super) fn is_plain_http(&self) -> bool {
        [&self.graph, &self.login].iter().any(|url| url.scheme() == "http")
    }

    /// `path` starts with a slash, and its names are already encoded.
    pub(super) fn graph_url(&self, path: &str) -> String {
        format!("{}{path}", self.graph.as_str().trim_end_matches('/'))
    }

    /// Returns where a tenant's applications sign in.
    pub(super) fn token_url(&self, tenant: &str) -> String {
        format!("{}/{tenant}/oauth2/v2.0/token", self.login.as_str().trim_end_matches('/'))
    }

    pub(super) fn login_origin(&self) -> String {
        self.login.origin().ascii_serialization()
    }

    pub(super) fn graph_origin(&self) -> String {
        self.graph.origin().ascii_serialization()
    }

    /// Whether Graph's token may be sent to this link.
    pub(super) fn is_graph(&self, link: &str) -> bool {
        Url::parse(link).is_ok_and(|url| url.origin() == self.graph.origin())
    }

    /// Returns which token a download or upload URL may see. It may be on any host, but fails if it
    /// would expose the file on the way.
    pub(super) fn classify(&self, link: &str) -> SourceResult<UrlKind> {
        let is_allowed = |url: &Url| {
            is_protected(url) && (url.scheme() == "https" || self.graph.scheme() == "http")
        };
        let url = Url::parse(link).ok().filter(is_allowed);
        let url =
            url.ok_or_else(|| SourceError::broken("Graph gave a transfer URL that is not HTTPS"))?;
        if url.origin() == self.graph.origin() {
            return Ok(UrlKind::Graph);
        }
        let is_signed = url.query_pairs().any(|(name, _)| name.eq_ignore_ascii_case("tempauth"));
        Ok(match self.sharepoint_origin(link) {
            Some(origin) if !is_signed => UrlKind::SharePoint { origin },
            _ => UrlKind::PreAuthenticated,
        })
    }

    /// Returns the origin of a link to this cloud's SharePoint, or to its stand-in beside a Graph
    /// on this machine.
    pub(super) fn sharepoint_origin(&self, link: &str) -> Option<String> {
        let url = Url::parse(link)
            .ok()
            .filter(|url| is_protected(url) && url.origin() != self.graph.origin())?;
        let is_sharepoint = url.port().is_none()
            && url.domain().is_some_and(|host| host.ends_with(self.sharepoint));
        (is_sharepoint || (is_loopback(&url) && is_loopback(&self.graph)))
            .then(|| url.origin().ascii_serialization())
    }
}

/// Returns Graph's host, the sign-in host, and how SharePoint's hosts end.
fn hosts(cloud: Cloud) -> (&'static str, &'static str, &'static str) {
    match cloud {
        Cloud::Global => ("graph.microsoft.com", "login.microsoftonline.com", ".sharepoint.com"),
        Cloud::GccHigh => ("graph.microsoft.us", "login.microsoftonline.us", ".sharepoint.us"),
        Cloud::Dod => ("dod-graph.microsoft.us", "login.microsoftonline.us", ".sharepoint-mil.us"),
        Cloud::China => {
            ("microsoftgraph.chinacloudapi.cn", "login.chinacloudapi.cn", ".sharepoint.cn")
        }
    }
}

/// Encodes a name or a query value.
pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, ALL_BUT_UNRESERVED).to_string()
}

/// Whether a name has something like `%20` in it, which Graph has been seen to decode a second time
/// in a path.
pub fn is_unsafe_in_path(name: &str) -> bool {
    percent_encoding::percent_decode_str(name).ne(name.bytes())
}

/// Encodes the id of a user, a site, a drive or an item.
pub fn encode_id(id: &str) -> String {
    utf8_percent_encode(id, ALL_BUT_ID).to_string()
}

/// Returns the encoded Graph path of an item.
pub(super) fn item_path(drive: &str, item: &str) -> String {
    format!("/drives/{}/items/{}", encode_id(drive), encode_id(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for good in [
            "http://127.0.0.1:1/v1.0",
            "http://localhost/v1.0",
            "http://[::1]:1",
            "https://graph.example",
        ] {
            assert!(Endpoints::new(Cloud::Global, Some(good), Some(good)).is_ok(), "{good}");
        }
        for bad in
            ["http://graph.example", "http://127.0.0.1.example", "graph.example", "ftp://localhost"]
        {
            assert!(
                Endpoints::new(Cloud::Global, Some(bad), None)
                    .unwrap_err()
                    .to_string()
                    .contains("SVC_GRAPH_URL"),
                "{bad}"
            );
        }
    }

    #[test]
    fn the_token_is_for_the_graph_origin_only() {
        let endpoints = Endpoints::new(Cloud::Global, None, None).unwrap();
        assert!(endpoints.is_graph("https://graph.microsoft.com/v1.0/drives/a/root/delta?token=b"));
        for other in [
            "https://graph.microsoft.com.example/",
            "http://graph.microsoft.com/",
            "https://a@b.example/",
        ] {
            assert!(!endpoints.is_graph(other), "{other}");
        }
    }

    #[test]
    fn the_real_cloud_cannot_point_a_transfer_at_this_machine() {
        let endpoints = Endpoints::new(Cloud::Global, None, None).unwrap();
        assert!(endpoints.classify("https://contoso.example/download").is_ok());
        let error = endpoints.classify("http://127.0.0.1/download").err().unwrap();
        assert!(error.to_string().contains("not HTTPS"), "{error}");
    }

    #[test]
    fn a_transfer_url_gets_a_token_only_on_graph_or_on_the_clouds_own_sharepoint() {
        let global = Endpoints::new(Cloud::Global, None, None).unwrap();
        let on = |origin: &str| UrlKind::SharePoint { origin: origin.into() };
        assert_eq!(
            global.classify("https://graph.microsoft.com/beta/a/contentStream").unwrap(),
            UrlKind::Graph
        );
        assert_eq!(
            global.classify("https://A-my.sharepoint.com/d?id=1").unwrap(),
            on("https://a-my.sharepoint.com")
        );
        for tokenless in [
            "https://a.sharepoint.com/d?id=1&TempAuth=v1.x",
            "https://a.sharepoint.com:8443/d",
            "https://sharepoint.com/d",
            "https://notsharepoint.com/d",
            "https://a.sharepoint.com.example/d",
            "https://a.sharepoint.com@b.example/d",
            "https://b.example/a.sharepoint.com",
            "https://a.sharepoint.us/d",
            "https://127.0.0.1/d",
        ] {
            assert_eq!(
                global.classify(tokenless).unwrap(),
                UrlKind::PreAuthenticated,
                "{tokenless}"
            );
        }

        let government =
            Endpoints::new(Cloud::Global, Some("https://graph.microsoft.us/v1.0"), None).unwrap();
        assert_eq!(
            government.classify("https://a.sharepoint.us/d").unwrap(),
            on("https://a.sharepoint.us")
        );
        assert_eq!(
            government.classify("https://a.sharepoint.com/d").unwrap(),
            UrlKind::PreAuthenticated
        );

        let local = Endpoints::new(Cloud::Global, Some("http://127.0.0.1:1/v1.0"), None).unwrap();
        assert_eq!(local.classify("http://127.0.0.1:2/d").unwrap(), on("http://127.0.0.1:2"));
        assert_eq!(local.classify("https://b.example/d").unwrap(), UrlKind::PreAuthenticated);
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
            assert_eq!(endpoints.graph_origin(), format!("https://{graph}"));
        }
        let proxied =
            Endpoints::new(Cloud::China, Some("https://graph.example/v1.0"), None).unwrap();
        assert_eq!(proxied.graph_url(""), "https://graph.example/v1.0");
        assert_eq!(proxied.login_origin(), "https://login.chinacloudapi.cn");
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(encode("a #1 + 50%'(é).txt"), "a%20%231%20%2B%2050%25%27%28%C3%A9%29.txt");
    }
}
