//! Rules that pick out requests, and what then happens to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::{Drive, Kind, Mailbox, Refusal, Request, Result, RetryAfter};

/// A way for one request to go wrong.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Return an error and do nothing.
    Refuse(Refusal),
    /// Do the work, then return an error.
    RefuseAfterwards(Refusal),
    /// Drop the connection and do nothing.
    Disconnect,
    /// Do the work, then drop the connection.
    LoseReply,
    /// Drop the connection after this many bytes of the body, if it is longer.
    CutAfter(u64),
    /// Drop the connection in the middle of the body.
    CutHalfway,
    /// Stop sending after this many bytes of the body, if it is longer, and keep the connection
    /// open.
    StallAfter(u64),
    /// Send at most this many bytes, with a `Content-Length` that agrees.
    ShortBody(u64),
    /// Replace `Content-Range`, or leave it out.
    ContentRange(Option<String>),
    /// Reply to a range request with 200 and the whole file.
    IgnoreRange,
    /// Invert the first byte of the body.
    Corrupt,
    /// Return 200 with an HTML error page.
    HtmlPage,
    /// Reply as usual, with one more header.
    Header(&'static str, String),
    /// Keep this many bytes of an upload chunk, then return 500.
    KeepPartOfChunk(u64),
    /// Wait, in real time, then reply as usual.
    Delay(Duration),
    /// One of these, drawn from the seed each time.
    OneOf(Vec<Fault>),
}

impl Fault {
    /// Refuse with `status` and its usual code.
    pub fn status(status: u16) -> Self {
        Refusal::status(status).into()
    }

    /// Refuse with `status` and this error code.
    pub fn error(status: u16, code: &str) -> Self {
        Refusal::new(status, code).into()
    }

    /// Refuse with `status` and a `Retry-After` in seconds.
    pub fn throttle(status: u16, seconds: u32) -> Self {
        Refusal::status(status).retry_after(RetryAfter::Seconds(seconds)).into()
    }

    fn draw(&self, rng: &mut fastrand::Rng) -> Option<Self> {
        match self {
            Self::OneOf(faults) => rng.choice(faults)?.draw(rng),
            fault => Some(fault.clone()),
        }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refuse(refusal)
    }
}

type Condition = Arc<dyn Fn(&Request) -> bool + Send + Sync>;
pub(crate) type Hook = Arc<dyn Fn(&Request) + Send + Sync>;

/// Which requests a fault or hook applies to. Every condition added must hold.
#[derive(Clone, Default)]
pub struct When {
    conditions: Vec<Condition>,
    skip: u64,
    times: Option<u64>,
    percent: Option<u8>,
}

impl When {
    /// Matches every request, sign-in included.
    pub fn any() -> Self {
        Self::default()
    }

    /// Everything but sign-in.
    pub fn graph() -> Self {
        Self::any().matching(|request| request.kind != Kind::Token)
    }

    pub fn kind(kind: Kind) -> Self {
        Self::kinds([kind])
    }

    pub fn kinds(kinds: impl IntoIterator<Item = Kind>) -> Self {
        let kinds: Vec<_> = kinds.into_iter().collect();
        Self::any().matching(move |request| kinds.contains(&request.kind))
    }

    /// Both routes to a file's current bytes: `/content` and the download URL.
    pub fn content() -> Self {
        Self::kinds([Kind::Content, Kind::Download])
    }

    /// Both routes to an older version's bytes.
    pub fn version_content() -> Self {
        Self::kinds([Kind::VersionContent, Kind::VersionDownload])
    }

    /// Every request to a mailbox.
    pub fn mail() -> Self {
        Self::any().matching(|request| request.kind.is_mail())
    }

    /// Only requests to this mailbox.
    pub fn mailbox(self, mailbox: &Mailbox) -> Self {
        let id = Some(mailbox.user_id());
        self.matching(move |request| request.mailbox == id)
    }

    /// Only requests about the message, event, contact or folder with this id.
    pub fn id(self, id: &str) -> Self {
        let id = Some(id.to_owned());
        self.matching(move |request| request.item == id)
    }

    /// Only requests about this drive.
    pub fn drive(self, drive: &Drive) -> Self {
        let id = Some(drive.id());
        self.matching(move |request| request.drive == id)
    }

    /// The item now at `path`, wherever it moves later.
    pub fn item(self, drive: &Drive, path: &str) -> Result<Self> {
        let id = Some(drive.entry(path)?.id);
        Ok(self.drive(drive).matching(move |request| request.item == id))
    }

    /// Any item of this name or subject, including one that the request would create.
    pub fn name(self, name: &str) -> Self {
        let name = Some(name.to_owned());
        self.matching(move |request| request.name == name)
    }

    /// Only requests about the version with this id, such as `2.0`.
    pub fn version(self, id: &str) -> Self {
        let id = Some(id.to_owned());
        self.matching(move |request| request.version == id)
    }

    /// Any other condition. It runs under the simulator's lock, so it must not call the simulator.
    pub fn matching(
        mut self,
        condition: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    /// Let this many matching requests through first.
    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Stop after firing this often. Without it a rule fires until removed.
    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Fire on this share of matching requests, drawn from the seed.
    pub fn percent(self, percent: u8) -> Self {
        Self { percent: Some(percent), ..self }
    }
}

pub(crate) enum Effect {
    Fault(Fault),
    Before(Hook),
    After(Hook),
    AfterBytes(u64, Hook),
}

pub(crate) struct ActiveRule {
    pub when: When,
    pub effect: Effect,
    /// Shared with the rule's handle, which is also how the handle finds the rule.
    pub fired: Arc<AtomicU64>,
}

impl ActiveRule {
    fn fires(&mut self, request: &Request, rng: &mut fastrand::Rng) -> bool {
        let when = &mut self.when;
        let spent = when.times.is_some_and(|times| self.fired.load(Ordering::SeqCst) >= times);
        if spent || !when.conditions.iter().all(|holds| holds(request)) {
            return false;
        }
        if when.skip > 0 {
            when.skip -= 1;
            return false;
        }
        let fires = when.percent.is_none_or(|percent| rng.u8(..100) < percent);
        self.fired.fetch_add(fires.into(), Ordering::SeqCst);
        fires
    }
}

/// What the rules do to one request: every hook that matches, and the first fault.
#[derive(Default)]
pub(crate) struct RuleEffects {
    pub fault: Option<Fault>,
    pub before: Vec<Hook>,
    pub after: Vec<Hook>,
    pub after_bytes: Vec<(u64, Hook)>,
}

impl RuleEffects {
    /// Applies the rules to a request, and counts each one that fires.
    pub fn new(rules: &mut [ActiveRule], request: &Request, rng: &mut fastrand::Rng) -> Self {
        let mut effects = Self::default();
        for rule in rules {
            let shadowed = effects.fault.is_some() && matches!(rule.effect, Effect::Fault(_));
            if shadowed || !rule.fires(request, rng) {
                continue;
            }
            match &rule.effect {
                Effect::Fault(fault) => effects.fault = fault.draw(rng),
                Effect::Before(hook) => effects.before.push(hook.clone()),
                Effect::After(hook) => effects.after.push(hook.clone()),
                Effect::AfterBytes(offset, hook) => {
                    effects.after_bytes.push((*offset, hook.clone()))
                }
            }
        }
        effects
    }
}
