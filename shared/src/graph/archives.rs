//! Which mailboxes have an In-Place Archive, from the tenant's usage report.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::Method;

use super::cache::ArchiveReport;
use super::client::{Graph, Price, RESPONSE_TIMEOUT, read_body};
use super::headers;
use crate::clock::TimeExt;
use crate::model::Owner;
use crate::source::{SourceError, SourceResult};

/// The report itself lags by days.
const REPORT_LIFE: Duration = Duration::from_secs(3600);

impl Graph {
    /// Returns whether a mailbox has an archive, or `None` if the report is missing, conceals the
    /// names or does not list it. Fails only if the whole step has to wait or stop.
    pub async fn has_archive(&self, mailbox: &Owner) -> SourceResult<Option<bool>> {
        if self.roles().await.is_some_and(|roles| !roles.iter().any(|it| it == "Reports.Read.All"))
        {
            return Ok(None);
        }
        let mut report = self.client.archives.lock().await;
        if report.as_ref().is_none_or(|it| it.read_at.after(REPORT_LIFE) <= self.now()) {
            let has_archive = match self.usage_report().await {
                Err(error) if error.is_local() => HashMap::new(),
                csv => archives_in(&csv?),
            };
            *report = Some(ArchiveReport { read_at: self.now(), has_archive });
        }
        let is_empty = report.as_ref().is_none_or(|it| it.has_archive.is_empty());
        drop(report);
        if is_empty {
            return Ok(None);
        }
        let names = match self.briefly(1).profile(mailbox).await {
            Err(error) if error.is_local() => return Ok(None),
            profile => profile?.names,
        };
        let report = self.client.archives.lock().await;
        let find = |name: &String| report.as_ref()?.has_archive.get(&name.to_lowercase()).copied();
        Ok(names.iter().find_map(find))
    }

    async fn usage_report(&self) -> SourceResult<Vec<u8>> {
        let url = self.url("/reports/getMailboxUsageDetail(period='D7')");
        let redirect = self
            .send_to_graph(Method::GET, &url, Price::Identity, RESPONSE_TIMEOUT, |it| it)
            .await?;
        let Some(link) = headers::text(redirect.headers(), "location") else {
            return read_body(redirect).await;
        };
        let csv = self.send_unsigned(Method::GET, link, Price::Identity, |request| request).await?;
        let csv = tokio::time::timeout(RESPONSE_TIMEOUT, read_body(csv)).await;
        csv.map_err(|_| SourceError::broken("the report did not come in time"))?
    }
}

/// Microsoft adds columns, so they are found by name. Concealed names have no at sign.
fn archives_in(report: &[u8]) -> HashMap<String, bool> {
    let rows = csv::Reader::from_reader(report).into_deserialize::<HashMap<String, String>>();
    let entry = |row: HashMap<String, String>| {
        let name = row.get("User Principal Name").filter(|name| name.contains('@'))?;
        Some((name.to_lowercase(), row.get("Has Archive")?.to_lowercase().parse().ok()?))
    };
    rows.flatten().filter_map(entry).collect()
}
