//! Upload sessions for large attachments.

use serde_json::{Value, json};

use super::{Visit, bad, input, not_found, open};
use crate::content::Spool;
use crate::http::call::Call;
use crate::http::reply::{Outcome, Reply};
use crate::model::mailbox::{Address, MailboxState, Upload};
use crate::model::{World, later};
use crate::{Attachment, Fault, Refusal, random};

const PATH: &str = "/api/v2.0/AttachmentSessions/";
const LARGEST_BYTES: u64 = 150 * 1024 * 1024;

/// The session that an upload URL names.
#[derive(Clone, Copy)]
pub struct SessionAddress {
    pub user: usize,
    session: u64,
}

impl SessionAddress {
    /// Reads the path of an upload URL.
    pub fn parse(path: &str) -> Option<Self> {
        let (user, session) = path.strip_prefix(PATH)?.split_once('/')?;
        Some(Self { user: user.parse().ok()?, session: session.parse().ok()? })
    }

    fn token(self) -> String {
        random::uuid(random::nth(self.user as u64, self.session))
    }
}

impl Visit<'_> {
    pub(super) fn create_session(&mut self, at: Address) -> Outcome {
        self.check_attachable(at)?;
        let body: Value = self.call.json()?;
        let item = body.get("AttachmentItem").unwrap_or(&body["attachmentItem"]);
        let Some(size) = item["size"].as_u64().filter(|_| item["attachmentType"] == "file") else {
            return Err(bad("ErrorInvalidRequest", "AttachmentItem must be a file with a size."));
        };
        if size < self.mailbox.options.session_minimum {
            let code = "ErrorAttachmentSizeShouldNotBeLessThanMinimumSize";
            return Err(bad(code, "The attachment is too small for an upload session."));
        }
        if size > LARGEST_BYTES {
            return Err(bad("ErrorAttachmentSizeLimitExceeded", "The attachment is too large."));
        }
        let attachment = input::described_file(item, Vec::new())?;
        let expires = later(self.mailbox.now, self.mailbox.options.session_lifetime);
        let upload = Upload { item: at, attachment, size, spool: Spool::default(), expires };
        let address = SessionAddress { user: self.mailbox.user, session: self.mailbox.advance() };
        self.mailbox.uploads.insert(address.session, upload);
        let (SessionAddress { user, session }, token) = (address, address.token());
        let url = format!("{}{PATH}{user}/{session}?authtoken={token}", self.content_origin);
        let body = json!({ "uploadUrl": url, "expirationDateTime": expires, "nextExpectedRanges": ["0-"] });
        Ok(Reply::json(201, &body))
    }
}

/// Takes a range, or cancels the session.
pub fn handle(
    world: &mut World,
    address: SessionAddress,
    call: &Call,
    fault: Option<&Fault>,
) -> Outcome {
    if call.header("authorization").is_some() || call.query("authtoken") != Some(address.token()) {
        return Err(Refusal::new(401, "InvalidAudienceForResource")
            .message("An upload URL takes its own token, and no Authorization header."));
    }
    let origin = world.content_origin.clone();
    let mailbox = open(world, address.user, call)?;
    let (now, options) = (mailbox.now, mailbox.options);
    mailbox.uploads.retain(|_, upload| upload.expires > now);
    if call.head.method == "DELETE" {
        mailbox.uploads.remove(&address.session).ok_or_else(not_found)?;
        return Ok(Reply::empty(204));
    }
    let upload = mailbox.uploads.get_mut(&address.session).ok_or_else(not_found)?;
    let (start, stored) = (range_start(call, upload.size)?, upload.spool.size());
    if start > stored || start < stored && !options.replayed_ranges {
        return Err(bad("InvalidStartOffset", "The range is not the one that comes next."));
    }
    let new = call.body.get((stored - start) as usize..).unwrap_or_default();
    if let Some(&Fault::KeepPartOfChunk(bytes)) = fault {
        upload.spool.append(&new[..new.len().min(bytes as usize)])?;
        return Err(Refusal::status(500));
    }
    upload.spool.append(new)?;
    let (next, expires) = (upload.spool.size(), upload.expires);
    if next == upload.size {
        return finish(mailbox, address.session, &origin);
    }
    let body = if options.open_ranges {
        json!({ "expirationDateTime": expires, "nextExpectedRanges": [format!("{next}-")] })
    } else {
        json!({ "ExpirationDateTime": expires, "NextExpectedRanges": [next.to_string()] })
    };
    Ok(Reply::json(200, &body))
}

/// Where the body belongs in a file of `size` bytes, if the headers agree with both.
fn range_start(call: &Call, size: u64) -> Result<u64, Refusal> {
    let read = || {
        let (range, total) =
            call.header("content-range")?.strip_prefix("bytes ")?.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
        let fits = total.parse() == Ok(size) && last < size;
        (fits && last.checked_sub(first)? + 1 == call.body.len() as u64).then_some(first)
    };
    if call.header("content-type") != Some("application/octet-stream") {
        return Err(bad("InvalidContentType", "A range is sent as application/octet-stream."));
    }
    read().ok_or_else(|| bad("InvalidContentRangeHeader", "Content-Range does not fit the body."))
}

fn finish(mailbox: &mut MailboxState, session: u64, origin: &str) -> Outcome {
    let upload = mailbox.uploads.remove(&session).ok_or_else(not_found)?;
    mailbox.item(upload.item).ok_or_else(not_found)?;
    let attachment = Attachment { content: upload.spool.finish(), ..upload.attachment };
    let number = mailbox.attach(upload.item, attachment);
    let id = mailbox.attachment_id(upload.item, number, Some(mailbox.items[upload.item.key].moves));
    Ok(Reply::empty(201).header("location", format!("{origin}/api/v2.0/Attachments('{id}')")))
}
