//! Adding attachments to a message or an event that exists, each exactly once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::Method;
use serde_json::{Value, json};

use super::new_item::Attachment;
use crate::graph::Mailbox;
use crate::m365::mail::bundle::list_attachments;
use crate::m365::mail::items::text;
use crate::source::{AttachmentUpload, MailProgress, SourceError, SourceResult};

/// From about this size Exchange wants an upload session, and below it refuses one.
const SESSION_FROM: usize = 3_000_000;
const TOO_SMALL: &str = "ErrorAttachmentSizeShouldNotBeLessThanMinimumSize";
const RANGE_BYTES: usize = 3 << 20;
const MAX_SESSIONS: u32 = 3;

/// Attaches files to the item at `path`.
pub struct Attacher<'a> {
    pub mailbox: &'a Mailbox,
    pub path: &'a str,
}

impl Attacher<'_> {
    /// Adds the files that the item lacks. It is asked for those, unless it is `known` to have so
    /// many of the first and no others. A file that is refused is noted in `progress`.
    pub async fn add_missing(
        &self,
        files: &[Attachment],
        known: Option<usize>,
        progress: &mut MailProgress,
    ) -> SourceResult<()> {
        if progress.attachments_done >= files.len() {
            return Ok(());
        }
        let present = match known {
            Some(count) => files.iter().take(count).map(|file| file.name.clone()).collect(),
            None => self.names().await?,
        };
        let mut wanted = HashMap::new();
        for (index, file) in files.iter().enumerate() {
            // Several files can have one name.
            let nth = *wanted.entry(&file.name).and_modify(|count| *count += 1).or_insert(1);
            if index < progress.attachments_done {
                continue;
            }
            let is_missing = count_of(&present, file) < nth;
            if is_missing && let Err(error) = self.add(file, nth, progress).await {
                let what = format!("its attachment {}", file.name);
                note_refusal(progress, &what, error)?;
            }
            (progress.attachments_done, progress.sessions, progress.upload) = (index + 1, 0, None);
            if is_missing && index + 1 < files.len() {
                self.mailbox.yield_if_late()?;
            }
        }
        Ok(())
    }

    async fn names(&self) -> SourceResult<Vec<String>> {
        let call = format!("list {}", self.path);
        let attempt = || list_attachments(self.mailbox, self.path);
        let listed = match attempt().await {
            Err(error) if error.is_not_found() => {
                self.mailbox.retrying_on_new_item(&call, attempt).await?
            }
            listed => listed?,
        };
        Ok(listed.iter().filter_map(|entry| text(&entry["name"])).collect())
    }

    /// Whether the item has the `nth` file of that name.
    async fn has(&self, file: &Attachment, nth: usize) -> SourceResult<bool> {
        Ok(count_of(&self.names().await?, file) >= nth)
    }

    /// Near the limit either way may be refused, and the other is then tried.
    async fn add(
        &self,
        file: &Attachment,
        nth: usize,
        progress: &mut MailProgress,
    ) -> SourceResult<()> {
        if file.bytes.len() < SESSION_FROM && progress.sessions == 0 {
            match self.post(file, nth).await {
                Err(error) if error.status() == Some(413) => {}
                posted => return posted,
            }
        }
        match self.upload(file, nth, progress).await {
            Err(error) if error.has_code(TOO_SMALL) => self.post(file, nth).await,
            uploaded => uploaded,
        }
    }

    async fn post(&self, file: &Attachment, nth: usize) -> SourceResult<()> {
        let (path, body) = (format!("{}/attachments", self.path), file.to_json());
        let is_repeat = AtomicBool::new(false);
        let attempt = || async {
            if is_repeat.swap(true, Ordering::Relaxed) && self.has(file, nth).await? {
                return Ok(());
            }
            self.mailbox.write(Method::POST, &path, &body).await.map(drop)
        };
        self.mailbox.retrying_on_new_item(&format!("POST {path}"), attempt).await
    }

    /// A session cannot be asked how far it has got. So once one fails, the file is begun again,
    /// unless it has arrived after all.
    async fn upload(
        &self,
        file: &Attachment,
        nth: usize,
        progress: &mut MailProgress,
    ) -> SourceResult<()> {
        loop {
            let upload = match &mut progress.upload {
                Some(upload) => upload,
                none => {
                    let url = self.open_session(file).await?;
                    progress.sessions += 1;
                    none.insert(AttachmentUpload { url, offset: 0 })
                }
            };
            let error = match self.send_ranges(file, upload).await {
                Err(error) if error.is_local() => error,
                sent => return sent,
            };
            // It is cancelled first, so that it cannot finish after the look.
            self.mailbox.cancel_upload(&upload.url).await?;
            progress.upload = None;
            if self.has(file, nth).await? {
                return Ok(());
            }
            if progress.sessions >= MAX_SESSIONS {
                return Err(error);
            }
        }
    }

    async fn open_session(&self, file: &Attachment) -> SourceResult<String> {
        let mut item = file.description();
        (item["attachmentType"], item["size"]) = ("file".into(), file.bytes.len().into());
        let body = json!({ "AttachmentItem": item });
        let path = format!("{}/attachments/createUploadSession", self.path);
        let attempt = || async {
            let session = self.mailbox.write(Method::POST, &path, &body).await?;
            text(&session["uploadUrl"]).ok_or_else(|| SourceError::broken("a session has no URL"))
        };
        self.mailbox.retrying_on_new_item(&path, attempt).await
    }

    async fn send_ranges(
        &self,
        file: &Attachment,
        upload: &mut AttachmentUpload,
    ) -> SourceResult<()> {
        let size = file.bytes.len();
        loop {
            let (start, end) = (upload.offset, size.min(upload.offset + RANGE_BYTES));
            let range = file.bytes.slice(start..end);
            let Some(reply) = self.mailbox.put_range(&upload.url, start, range, size).await? else {
                return Ok(());
            };
            upload.offset = next_offset(&reply)
                .filter(|next| start < *next && *next < size)
                .ok_or_else(|| SourceError::broken("the upload session did not take a range"))?;
            self.mailbox.yield_if_late()?;
        }
    }
}

fn count_of(names: &[String], file: &Attachment) -> usize {
    names.iter().filter(|name| **name == file.name).count()
}

fn next_offset(reply: &Value) -> Option<usize> {
    let ranges = reply.get("nextExpectedRanges").or(reply.get("NextExpectedRanges"))?;
    ranges[0].as_str()?.split('-').next()?.parse().ok()
}

/// Notes that `what` is not restored, so that the item's other parts still are. Fails if the error
/// is about more than that.
pub fn note_refusal(
    progress: &mut MailProgress,
    what: &str,
    error: SourceError,
) -> SourceResult<()> {
    if !error.is_local() || error.is_mailbox_full() {
        return Err(error);
    }
    let advice = if error.is_forbidden() {
        "; to add to received mail, the app may need the permission Mail-Advanced.ReadWrite.All"
    } else {
        ""
    };
    progress.refusals.push(format!("{what} ({error}{advice})"));
    Ok(())
}
