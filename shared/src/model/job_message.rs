//! A job as the flat JSON that people type and schedules send.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_path_to_error::Segment;
use sha2::{Digest, Sha256};

use super::{Action, Job, JobKind, KeepPolicy, Retention, Subject, Workload};
use crate::error::{Error, ErrorKind, Result};
use crate::input::{self, Fields, JSON_ADVICE, SAVE_AS_UTF8, TextFile, is_blank};

pub(crate) const MESSAGE_VERSION: u64 = 1;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const MAX_JOB_ID_CHARS: usize = 80;
/// Leaves room for what is added to it in the ids of its jobs.
const MAX_TENANT_JOB_ID_CHARS: usize = 50;
const MAX_REASON_CHARS: usize = 300;
const COMMON_FIELDS: [&str; 5] = ["workload", "owner", "site", "job_id", "scheduled_time"];

/// Reads any message as far as its fields, and checks its version.
pub(crate) fn parse_message(text: &str) -> Result<Map<String, Value>> {
    if text.len() > MAX_MESSAGE_BYTES {
        return Err(malformed(format!("it is larger than {} KiB", MAX_MESSAGE_BYTES >> 10)));
    }
    let mut fields = tidy_fields(text.trim_start_matches('\u{feff}').trim_end_matches(is_blank))?;
    match required(&mut fields, "version")? {
        MESSAGE_VERSION => Ok(fields),
        version => Err(Error::new(
            ErrorKind::UnsupportedVersion,
            format!("This release reads job messages of version {MESSAGE_VERSION}, not {version}."),
        )),
    }
}

fn tidy_fields(text: &str) -> Result<Map<String, Value>> {
    let Fields(typed) =
        serde_json::from_str(text).map_err(|_| match serde_json::from_str::<Value>(text) {
            Ok(_) => malformed("it is not a JSON object"),
            Err(error) => malformed(format!("it is not JSON ({error}). {JSON_ADVICE}")),
        })?;
    let tidy = |word: &str| word.trim_matches(is_blank).to_ascii_lowercase();
    let mut fields = Map::new();
    for (name, value) in typed {
        let name = tidy(&name);
        let value = match value {
            Value::String(word) if matches!(name.as_str(), "type" | "workload") => {
                tidy(&word).into()
            }
            value => value,
        };
        if fields.get(&name).is_some_and(|earlier| *earlier != value) {
            return Err(malformed(format!("it has {name:?} twice, with different values")));
        }
        fields.insert(name, value);
    }
    Ok(fields)
}

impl Job {
    /// Reads a job message from a file in UTF-8, or in UTF-16 with a byte-order mark.
    pub fn from_file(path: &Path) -> Result<Self> {
        let refuse = |problem: &dyn std::fmt::Display| {
            Error::invalid(format!("{} {problem}.", path.display()))
        };
        let file = TextFile::read(path, MAX_MESSAGE_BYTES).map_err(|problem| refuse(&problem))?;
        if file.text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(refuse(&SAVE_AS_UTF8));
        }
        Self::from_json(&file.text)
    }

    /// Reads a job message. A field that the job's type does not have is an error.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::from_fields(parse_message(text)?)
    }

    /// Writes the job as a message.
    pub fn to_json(&self) -> String {
        let mut message = json!(self.action);
        message["version"] = json!(MESSAGE_VERSION);
        message["tenant_id"] = json!(self.tenant_id);
        if let Some(Subject { workload, owner }) = &self.subject {
            message["workload"] = json!(workload);
            message[workload.owner_noun()] = json!(owner);
        }
        for (name, value) in [
            ("job_id", &self.job_id),
            ("scheduled_time", &self.scheduled_time),
            ("requested_by", &self.requested_by),
        ] {
            if let Some(value) = value {
                message[name] = json!(value);
            }
        }
        ascii_only(&message.to_string())
    }

    /// Stands for what is asked, whatever the job's id, and whoever asks.
    pub(crate) fn fingerprint(&self) -> String {
        hex::encode(
            &Sha256::digest(Self { job_id: None, requested_by: None, ..self.clone() }.to_json())
                [..8],
        )
    }

    pub(crate) fn from_fields(mut fields: Map<String, Value>) -> Result<Self> {
        if !fields.contains_key("type") {
            return Err(lacking(&fields, "type"));
        }
        let tenant_id = required(&mut fields, "tenant_id")?;
        let subject = subject(&mut fields)?;
        let job_id = optional(&mut fields, "job_id")?;
        let scheduled_time = optional(&mut fields, "scheduled_time")?;
        let requested_by = optional(&mut fields, "requested_by")?;
        let action = action(fields)?;
        let job =
            Self { tenant_id, subject, action, job_id, scheduled_time, requested_by, sender: None };
        job.validate()?;
        Ok(job)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(subject) =
            self.subject.as_ref().filter(|subject| subject.owner.trim().is_empty())
        {
            return Err(Error::invalid(format!(
                "The {} is empty. Name one.",
                subject.workload.owner_noun()
            )));
        }
        if self.job_id.as_deref().is_some_and(|id| !is_job_id(id)) {
            return Err(Error::invalid(format!(
                "A job id is up to {MAX_JOB_ID_CHARS} letters, digits, dots, hyphens and \
                 underscores, and starts with a letter or digit."
            )));
        }
        match (&self.action, self.subject.as_ref().map(|subject| subject.workload)) {
            (Action::Backup(options), Some(Workload::Drive | Workload::Mail))
                if options.include_subsites =>
            {
                Err(Error::invalid("Only a site has subsites. Leave out include_subsites."))
            }
            (Action::Backup(options), Some(Workload::Site | Workload::Mail))
                if options.folder.is_some() =>
            {
                Err(Error::invalid(
                    "Only a drive backup can be limited to a folder. Leave out folder.",
                ))
            }
            (Action::Backup(options), Some(Workload::Drive | Workload::Site))
                if options.include_recoverable_items =>
            {
                Err(Error::invalid(
                    "Only a mailbox has Recoverable Items. Leave out include_recoverable_items.",
                ))
            }
            (Action::RestoreVersion(_) | Action::Rollback(_), Some(Workload::Mail)) => {
                Err(Error::invalid(
                    "Mail has no older versions and no rollback. To bring back what is missing, \
                     restore in place.",
                ))
            }
            (Action::Restore(options), Some(workload)) => options.validate(workload),
            (Action::RestoreVersion(options), Some(_)) => options.validate(),
            (Action::Drill(_), Some(_)) => Err(Error::invalid(
                "A drill samples the whole tenant. To choose among the owners, give include.",
            )),
            (action, Some(_)) if action.kind().polls_children() => {
                let kind = action.kind().name();
                let (single, _) = kind.split_once('_').unwrap_or_default();
                Err(Error::invalid(format!(
                    "{kind} is for the whole tenant. For one owner or site, the type is {single}."
                )))
            }
            (action, None) if action.kind().polls_children() => {
                // The drill that follows a backup has that one's id, and an ending.
                let id = self.job_id.as_deref().unwrap_or_default();
                if id.strip_suffix(".drill").unwrap_or(id).len() > MAX_TENANT_JOB_ID_CHARS {
                    return Err(Error::invalid(format!(
                        "The job id of a {} is up to {MAX_TENANT_JOB_ID_CHARS} characters.",
                        action.kind()
                    )));
                }
                Ok(())
            }
            (Action::Purge(_), None) => Ok(()),
            (Action::Purge(_), Some(_)) => Err(Error::invalid(
                "A purge erases the whole tenant. To erase one owner or site, the type is delete.",
            )),
            (Action::Replicate(options) | Action::Rehydrate(options), workload) => {
                options.validate(workload.is_some())
            }
            (_, None) => Err(malformed("it has no \"workload\" and \"owner\"")),
            (Action::Backup(options), _) => match options.retention() {
                None if options.lock_mode.is_some() => {
                    Err(Error::invalid("A lock_mode needs retention_days."))
                }
                retention => retention.map_or(Ok(()), Retention::validate),
            },
            (Action::Prune(options), _) => options.policy.validate(),
            _ => Ok(()),
        }
    }
}

fn subject(fields: &mut Map<String, Value>) -> Result<Option<Subject>> {
    if !["workload", "owner", "site"].iter().any(|name| fields.contains_key(*name)) {
        return Ok(None);
    }
    let workload: Workload = required(fields, "workload")?;
    let owner_field = if fields.contains_key("owner") { "owner" } else { workload.owner_noun() };
    Ok(Some(Subject { workload, owner: required(fields, owner_field)? }))
}

/// Picks the options by `type` first, because serde loses the name of a wrong field inside a tagged
/// enum.
fn action(mut fields: Map<String, Value>) -> Result<Action> {
    let kind = Value::String(required(&mut fields, "type")?);
    let kind = serde_json::from_value(kind).map_err(|error| malformed(with_suggestion(&error)))?;
    Ok(match kind {
        JobKind::Backup => Action::Backup(options(fields)?),
        JobKind::BackupAll => Action::BackupAll(options(fields)?),
        JobKind::Restore => Action::Restore(options(with_search(fields)?)?),
        JobKind::RestoreVersion => Action::RestoreVersion(options(fields)?),
        JobKind::Rollback => Action::Rollback(options(fields)?),
        JobKind::Verify => Action::Verify(options(fields)?),
        JobKind::Replicate => Action::Replicate(options(fields)?),
        JobKind::Rehydrate => Action::Rehydrate(options(fields)?),
        JobKind::Prune => Action::Prune(options_with_rules(fields)?),
        JobKind::PruneAll => Action::PruneAll(options_with_rules(fields)?),
        JobKind::VerifyAll => Action::VerifyAll(options(fields)?),
        JobKind::RollbackIncidents => Action::RollbackIncidents(options(fields)?),
        JobKind::Drill => Action::Drill(options(fields)?),
        JobKind::Delete => Action::Delete(options(fields)?),
        JobKind::Purge => Action::Purge(options(fields)?),
    })
}

/// The name of a wrong field is also lost inside a flattened struct, so the rules are read alone
/// first.
fn options_with_rules<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T> {
    let mut rules = fields.clone();
    rules.retain(|name, _| name.starts_with("keep_"));
    options::<KeepPolicy>(rules)?;
    options(fields)
}

/// Moves the two commonest conditions of a mail restore from the top level into its `search`.
fn with_search(mut fields: Map<String, Value>) -> Result<Map<String, Value>> {
    for name in ["folder", "include_recoverable_items"] {
        let Some(value) = fields.remove(name) else { continue };
        let search = fields.entry("search").or_insert_with(|| json!({})).as_object_mut();
        let search = search.ok_or_else(|| malformed("its \"search\" is not an object"))?;
        if search.insert(name.to_owned(), value.clone()).is_some_and(|inner| inner != value) {
            return Err(malformed(format!("it has {name:?} twice, with different values")));
        }
    }
    Ok(fields)
}

fn options<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let why = with_suggestion(error.inner());
        match error.path().iter().next() {
            Some(Segment::Map { key }) if !why.starts_with("unknown field") => {
                malformed(format!("its \"{key}\" is wrong ({why})"))
            }
            _ => malformed(why),
        }
    })
}

fn is_job_id(id: &str) -> bool {
    id.len() <= MAX_JOB_ID_CHARS
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

fn optional<T: DeserializeOwned>(fields: &mut Map<String, Value>, name: &str) -> Result<Option<T>> {
    let value = fields.remove(name).unwrap_or_default();
    serde_json::from_value(value)
        .map_err(|error| malformed(format!("its \"{name}\" is wrong ({error})")))
}

fn required<T: DeserializeOwned>(fields: &mut Map<String, Value>, name: &str) -> Result<T> {
    optional(fields, name)?.ok_or_else(|| lacking(fields, name))
}

fn lacking(fields: &Map<String, Value>, name: &str) -> Error {
    let is_typo = |typed: &&String| {
        strsim::damerau_levenshtein(typed, name) <= 2 || name.starts_with(typed.as_str())
    };
    // These two are a letter or two from a field that is required, and are right.
    match fields.keys().filter(|typed| !matches!(typed.as_str(), "versions" | "file")).find(is_typo)
    {
        Some(typed) => {
            malformed(format!("it has no {name:?}, which {typed:?} is probably meant to be"))
        }
        None => malformed(format!("it has no {name:?}")),
    }
}

/// Serde knows the names that a job's type has, but only tells them in its message: the wrong one
/// first, in backticks.
fn with_suggestion(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let mut names = message.split('`').skip(1).step_by(2);
    let (complaint, common): (_, &[&str]) = match message.split(" `").next() {
        Some(complaint @ "unknown field") => (complaint, &COMMON_FIELDS),
        Some(complaint @ "unknown variant") => (complaint, &[]),
        _ => return message,
    };
    let typed = names.next().unwrap_or_default();
    match input::nearest(typed, names.chain(common.iter().copied())).filter(|meant| *meant != typed)
    {
        Some(meant) => format!("{complaint} `{typed}`; the nearest is `{meant}`"),
        None => message.clone(),
    }
}

fn malformed(why: impl std::fmt::Display) -> Error {
    let example = concat!(
        r#"{"version":1,"type":"backup","tenant_id":"...","#,
        r#""workload":"drive","owner":"ada@example.com"}"#
    );
    // The reason can quote the message, which may be long, and goes into logs.
    let why: String = without_quoted_text(why.to_string()).chars().take(MAX_REASON_CHARS).collect();
    Error::invalid(format!("Malformed job message: {why}. A good one looks like {example}"))
}

/// Serde repeats a text that is of the wrong type, such as a path that was meant to be in a list.
fn without_quoted_text(mut why: String) -> String {
    if let Some((start, end)) =
        why.find(": string \"").zip(why.rfind("\", expected ")).filter(|(start, end)| start < end)
    {
        why.replace_range(start..=end, ": text");
    }
    why
}

/// SQS refuses a few characters that JSON allows, so all but ASCII is escaped.
fn ascii_only(json: &str) -> String {
    json.encode_utf16()
        .map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        })
        .collect()
}
