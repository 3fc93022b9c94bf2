//! Telling whether the file that holds a name is an upload of ours whose answer was lost.

use std::time::Duration;

use jiff::Timestamp;

use super::delivery::Delivery;
use crate::clock::TimeExt;
use crate::graph::{Item, Placement};
use crate::repository::fold_name;

/// SharePoint writes its own properties into files of these kinds as it stores them.
const REWRITTEN: [&str; 16] = [
    "doc", "docm", "docx", "dotx", "htm", "html", "pdf", "potx", "ppt", "pptm", "pptx", "xls", "xlsb", "xlsm", "xlsx",
    "xltx",
];
/// How far Graph's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub fn has_same_content(item: &Item, file: &Delivery) -> bool {
    let is_same_hash = file.parcel.size == 0
        || item.quick_xor_hash().is_some_and(|hash| Some(hash) == file.parcel.quick_xor_hash.as_deref());
    item.is_file() && item.size == Some(file.parcel.size) && is_same_hash
}

/// Where the content cannot tell, the service's own clock does: the file was made since the job began. A file's other
/// times prove nothing, since whatever damaged it may have kept them.
pub fn is_new_and_alike(item: &Item, file: &Delivery, job_began_at: Timestamp) -> bool {
    let extension = file.name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let may_be_same = REWRITTEN.contains(&extension.as_str())
        || (item.quick_xor_hash().is_none() && item.size == Some(file.parcel.size));
    item.is_file() && may_be_same && item.created_at.is_some_and(|created| created.after(CLOCK_SKEW) >= job_began_at)
}

/// What to say of an upload that is not where it was sent. Graph has been seen to decode a name twice, which makes a
/// path of `a%2Fb`. The file is left there: it may have become a version of another, which must not be moved.
pub fn misplacement(item: &Item, wanted: &Placement<'_>) -> Option<String> {
    let name = item.name.as_deref().unwrap_or(wanted.name);
    let is_elsewhere = item.parent_id().is_some_and(|parent| !parent.eq_ignore_ascii_case(wanted.parent));
    let place = if is_elsewhere { " in another folder" } else { "" };
    (is_elsewhere || fold_name(name) != fold_name(wanted.name))
        .then(|| format!("Microsoft 365 stored it as {name}{place}; move or rename it by hand"))
}
