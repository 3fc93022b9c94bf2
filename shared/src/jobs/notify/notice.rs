//! What a webhook is told, and how each kind of receiver wants it written.
//!
//! A notice has counts, the names of users and sites, and the messages of errors. It takes nothing
//! else from a result, since a reason or the evidence of an incident can name a file.

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Error;
use crate::model::{
    BackupAllResult, BackupAllSummary, Incident, JobKind, JobReport, JobStatus, Owner, TenantId,
    TenantResult, WebhookFormat,
};
use crate::util::escape;

/// A chat message has room for a few names, and Teams takes 28 KB in all.
const NAMES_IN_TEXT: usize = 10;
const NAMES_IN_JSON: usize = 1000;

/// Why a notice is sent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Summary,
    Failure,
    Incident,
}

/// One message. Its JSON is what the format `json` posts.
#[derive(Serialize)]
pub struct Notice {
    event: Event,
    tenant_id: TenantId,
    #[serde(rename = "type")]
    kind: JobKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<String>,
    title: String,
    lines: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<BackupAllSummary>,
    failures: Vec<Named>,
    incidents: Vec<Named>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

#[derive(Serialize)]
struct Named {
    #[serde(flatten)]
    owner: Owner,
    name: String,
    /// The job of a tenant's backup that has failed.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<JobKind>,
}

impl Named {
    fn new(owner: &Owner, name: &str) -> Self {
        Self { owner: owner.clone(), name: name.to_owned(), kind: None }
    }

    fn of_incident(incident: &Incident) -> Self {
        Self::new(&incident.owner, incident.label())
    }
}

impl Notice {
    /// Describes a job that an error has stopped.
    pub fn of_error(tenant_id: &TenantId, kind: JobKind, error: &Error) -> Self {
        Self { error: Some(error.clone()), ..Self::new(tenant_id, kind) }.in_words(true)
    }

    /// Describes a job that has ended.
    pub fn of_job(status: &JobStatus, report: Option<&JobReport>) -> Self {
        let mut notice = Self::new(&status.tenant_id, status.kind);
        notice.job_id = Some(status.job_id.clone());
        notice.error.clone_from(&status.error);
        let has_failed = status.exit_code != Some(0);
        match report {
            Some(JobReport::BackupAll(result)) => notice.add_backups(result),
            Some(JobReport::VerifyAll(result)) => notice.add_problems(result),
            Some(JobReport::PruneAll(result)) => notice.add_problems(result),
            Some(JobReport::Drill(result)) => notice.add_problems(&result.sample),
            Some(JobReport::Backup(results)) => {
                let incidents = results.iter().filter_map(|it| it.summary.incident.as_ref());
                notice.incidents = incidents.map(Named::of_incident).collect();
            }
            _ => {}
        }
        if let Some(owner) = status.owner.as_ref().filter(|_| has_failed) {
            notice.failures.push(Named::new(owner, owner.id()));
        }
        notice.in_words(has_failed)
    }

    fn new(tenant_id: &TenantId, kind: JobKind) -> Self {
        Self {
            event: Event::Summary,
            tenant_id: tenant_id.clone(),
            kind,
            job_id: None,
            title: String::new(),
            lines: Vec::new(),
            summary: None,
            failures: Vec::new(),
            incidents: Vec::new(),
            error: None,
        }
    }

    fn add_backups(&mut self, result: &BackupAllResult) {
        if let Some(other) = &result.gave_way_to {
            return self.lines.push(format!("Nothing was started: job {other} is still at work."));
        }
        let it = &result.summary;
        self.lines.push(format!(
            "Backups: {} healthy, {} unhealthy, {} acknowledged. New: {} snapshot(s), {} file(s), \
             {} mail item(s), {:.1} MiB.",
            it.backups_healthy,
            it.backups_unhealthy,
            it.backups_acknowledged,
            it.snapshots,
            it.files_stored,
            it.mail_items_stored,
            it.bytes_stored as f64 / f64::from(1 << 20)
        ));
        if it.upkeep_succeeded + it.upkeep_failed > 0 {
            let (good, bad) = (it.upkeep_succeeded, it.upkeep_failed);
            self.lines.push(format!("Upkeep: {good} job(s) succeeded, {bad} did not."));
        }
        if let Some(passed) = result.drill_passed {
            self.lines.push(format!("Drill: {}.", if passed { "passed" } else { "did not pass" }));
        }
        let count = result.errors.len().saturating_sub((result.drill_passed == Some(false)).into());
        if count > 0 {
            self.lines
                .push(format!("{count} error(s) of the run itself may have left someone out."));
        }
        self.summary = Some(it.clone());
        let failures = result.failures.iter();
        self.failures = failures
            .map(|it| Named { kind: Some(it.kind), ..Named::new(&it.owner, &it.name) })
            .collect();
        self.failures.dedup_by(|a, b| a.owner == b.owner);
        self.incidents = result.incidents.iter().map(Named::of_incident).collect();
    }

    fn add_problems<T>(&mut self, result: &TenantResult<T>) {
        let failed = result.owners.iter().filter(|it| it.problem.is_some());
        self.failures = failed.map(|it| Named::new(&it.owner, &it.name)).collect();
    }

    /// Sets the event, the title and the lines by what the notice holds.
    fn in_words(mut self, has_failed: bool) -> Self {
        let (event, headline) = match self.incidents.len() {
            0 if has_failed => (Event::Failure, format!("{} did not succeed", self.kind)),
            0 => (Event::Summary, "all backups are healthy".to_owned()),
            open => (Event::Incident, format!("data looks attacked, in {open} open incident(s)")),
        };
        self.event = event;
        self.title = format!("svc: {headline} (tenant {})", self.tenant_id);
        self.lines.extend(self.error.as_ref().map(ToString::to_string));
        if !self.incidents.is_empty() {
            self.lines.push(format!("Attacked: {}.", names(&self.incidents)));
            self.lines.push("To see the evidence: svc incidents".to_owned());
            self.lines.push("To undo it: svc rollback --incidents".to_owned());
        }
        if !self.failures.is_empty() {
            self.lines.push(format!("Failed: {}.", names(&self.failures)));
        }
        if let Some(id) = self.job_id.as_ref().filter(|_| has_failed) {
            self.lines.push(format!("For the details: svc jobs show {id}"));
        }
        self.failures.truncate(NAMES_IN_JSON);
        self.incidents.truncate(NAMES_IN_JSON);
        self
    }

    /// Returns the body of the request. No name in it is read as markup, a link or a mention.
    pub fn body(&self, format: WebhookFormat) -> Value {
        let lines = || [&self.title].into_iter().chain(&self.lines).map(escape);
        match format {
            WebhookFormat::Json => json!(self),
            WebhookFormat::Slack => {
                let text = Vec::from_iter(lines()).join("\n");
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                json!({ "text": text, "mrkdwn": false, "unfurl_links": false })
            }
            WebhookFormat::Teams => {
                // Unlike a TextBlock, a TextRun has no Markdown.
                let block = |(number, text)| {
                    let weight = if number == 0 { "Bolder" } else { "Default" };
                    let run = json!({ "type": "TextRun", "text": text, "weight": weight });
                    json!({ "type": "RichTextBlock", "inlines": [run] })
                };
                let body = Vec::from_iter(lines().enumerate().map(block));
                let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": body });
                let kind = "application/vnd.microsoft.card.adaptive";
                json!({ "type": "message", "attachments": [{ "contentType": kind, "content": card }] })
            }
        }
    }
}

fn names(owners: &[Named]) -> String {
    let named = owners.iter().take(NAMES_IN_TEXT);
    let named = Vec::from_iter(named.map(|it| {
        let job = it.kind.map(|kind| format!(" {kind}")).unwrap_or_default();
        format!("{} ({}{job})", it.name, it.owner.workload())
    }));
    match owners.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
