//! Addresses and site URLs, as they come out of a mail program or a browser.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::input::is_blank;

/// A site collection's URL has one of these, and then its name.
const COLLECTION_FOLDERS: [&str; 4] = ["sites", "teams", "portals", "personal"];
/// What SharePoint keeps directly below a site, other than subsites and libraries.
const SITE_FURNITURE: [&str; 6] = ["_layouts", "_api", "_vti_bin", "_catalogs", "SitePages", "Lists"];
const DEFAULT_LIBRARY: &str = "Shared Documents";

/// Takes off the spaces, the quotes and the wrapping of `Ada <mailto:ada@example.com>`.
pub fn unwrap(reference: &str) -> &str {
    let mut text = reference.trim_matches(is_blank);
    for (open, close) in [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')] {
        text = text.strip_prefix(open).and_then(|text| text.strip_suffix(close)).unwrap_or(text);
    }
    // Two of them are a list of people, and picking one would be a guess.
    if let Some((_, inside)) = text.strip_suffix('>').and_then(|text| text.split_once('<'))
        && !inside.contains('<')
    {
        text = inside;
    }
    let address = text.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("mailto:"));
    address.map_or(text, |(_, address)| address).trim_matches(is_blank)
}

/// An address without its wrapping, or a link as a host and a plain path.
pub fn bare_name(reference: &str) -> String {
    let reference = unwrap(reference);
    let is_address = reference.contains('@') && !reference.contains('/');
    match SiteLink::parse(reference).filter(|_| !is_address) {
        Some(link) => link.down_to(link.names.len()),
        None => reference.to_owned(),
    }
}

/// A link to a site or to something in it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SiteLink {
    pub host: String,
    /// The site's path. A library and its folders may follow, since the URL does not tell them from subsites.
    pub names: Vec<String>,
}

impl SiteLink {
    pub fn parse(link: &str) -> Option<Self> {
        let link = unwrap(link);
        let has_scheme = link.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
        // Graph's own spelling is host:/path, in which the colon reads as an empty port.
        let url = Url::parse(&if has_scheme { link.to_owned() } else { format!("https://{link}") }).ok()?;
        Some(Self { host: url.host_str()?.to_owned(), names: site_names(url.path()) })
    }

    /// For when Graph cannot be asked, and the text need not be a valid URL: it may lack its host or hold wildcards. A
    /// library is only taken off where the link itself shows that it is one.
    pub fn by_sight(link: &str) -> Self {
        let link = link.split_once('#').map_or(link, |(link, _)| link);
        // A browser's query string, unlike a wildcard, has an equals sign after it.
        let link = link.rsplit_once('?').filter(|(_, query)| query.contains('=')).map_or(link, |(link, _)| link);
        let link = link.split_once("://").map_or(link, |(_, rest)| rest);
        let (host, path) = link.split_once('/').unwrap_or((link, ""));
        let mut names = site_names(path);
        let start = collection_depth(&names);
        let is_view = |(folder, page): (&str, &str)| folder.ends_with("/forms") && page.ends_with(".aspx");
        if path.to_lowercase().rsplit_once('/').is_some_and(is_view) && names.len() >= start + 2 {
            names.truncate(names.len() - 2);
        }
        let library = names[start..].iter().position(|name| name.eq_ignore_ascii_case(DEFAULT_LIBRARY));
        names.truncate(library.map_or(names.len(), |depth| start + depth));
        Self { host: host.trim_end_matches(':').to_owned(), names }
    }

    /// How many of the names lead to the site collection.
    pub fn collection_depth(&self) -> usize {
        collection_depth(&self.names)
    }

    /// The host and the first `depth` names.
    pub fn down_to(&self, depth: usize) -> String {
        self.names.iter().take(depth).fold(self.host.clone(), |url, name| url + "/" + name)
    }
}

/// The names in a path, up to the first that is a page or SharePoint's own.
fn site_names(path: &str) -> Vec<String> {
    let names = path.split('/').filter(|name| !name.is_empty());
    let mut names = without_sharing(names.map(|name| percent_decode_str(name).decode_utf8_lossy().into()).collect());
    let start = collection_depth(&names);
    let is_furniture = |name: &String| is_one_of(name, &SITE_FURNITURE) || name.to_lowercase().ends_with(".aspx");
    names.truncate(names[start..].iter().position(is_furniture).map_or(names.len(), |depth| start + depth));
    names
}

fn collection_depth(names: &[String]) -> usize {
    if matches!(names, [folder, _, ..] if is_one_of(folder, &COLLECTION_FOLDERS)) { 2 } else { 0 }
}

fn is_one_of(name: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// "Copy link" gives `/:w:/r/` and a plain path, or a letter for the collection's folder, the site and a token.
fn without_sharing(names: Vec<String>) -> Vec<String> {
    let [kind, form, rest @ ..] = names.as_slice() else { return names };
    if !(kind.starts_with(':') && kind.ends_with(':')) {
        return names;
    }
    let site = rest.split_last().map_or(rest, |(_token, site)| site);
    match form.as_str() {
        "r" => rest.to_vec(),
        "g" => site.to_vec(),
        "s" => [&["sites".to_owned()], site].concat(),
        "t" => [&["teams".to_owned()], site].concat(),
        _ => names,
    }
}
