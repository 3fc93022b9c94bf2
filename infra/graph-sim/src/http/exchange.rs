//! The steps of one request: describe it, apply the rules, charge it, reply to it, record it.

use std::time::Duration;

use axum::response::Response;

use super::call::Call;
use super::reply::{Outcome, Reply, http_date};
use super::route::{Action, Route};
use super::{Origin, auth, control, directory, download, items, lists, mail, pace, upload, wire};
use crate::faults::RuleEffects;
use crate::model::mailbox::Slot;
use crate::model::{Shared, Throttle, World};
use crate::{Fault, Kind, Refusal, Request, RetryAfter, TrafficStats};

/// Above the largest simple upload, so that it is the upload's own check that refuses one.
const MAX_BODY_BYTES: usize = 256 * 1024 * 1024;

/// Reads a request in full, and handles it on a blocking thread.
pub(super) async fn serve(
    world: Shared,
    origin: Origin,
    request: axum::extract::Request,
) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, MAX_BODY_BYTES).await else {
        let refusal = Refusal::status(413).message("The body is too large, or was cut short.");
        return wire::plain(Reply::refusing(refusal, world.lock().now()));
    };
    let call = Call { head, body };
    // Hooks, delays and disk reads all block. It also means that a client who leaves cannot undo a
    // request.
    let task = tokio::task::spawn_blocking(move || {
        if origin == Origin::Graph && call.head.uri.path().starts_with(control::PREFIX) {
            let mut world = world.lock();
            let outcome = control::handle(&mut world, &call);
            return wire::plain(
                outcome.unwrap_or_else(|refusal| Reply::refusing(refusal, world.now())),
            );
        }
        let exchange = Exchange::begin(&mut world.lock(), Route::parse(origin, &call), call);
        exchange.finish(world)
    });
    task.await.unwrap_or_else(|_| wire::hang_up())
}

struct Exchange {
    call: Call,
    route: Route,
    /// Whom the request is charged to, whether or not its credentials are still good.
    tenant: Option<usize>,
    /// The user whose mailbox is addressed. Its limits apply in place of the tenant's.
    user: Option<usize>,
    /// What those limits said when the request arrived.
    admission: Result<Option<Slot>, Refusal>,
    request: Request,
    effects: RuleEffects,
    delay: Duration,
    /// Its place in the longest chain of requests that wait one for another.
    round_trip: u64,
}

impl Exchange {
    fn begin(world: &mut World, route: Route, mut call: Call) -> Self {
        world.sweep_sessions();
        let tenant = match &route {
            Route::Token { .. } => None,
            Route::Download(claims) | Route::Session(claims, _) => {
                world.drives_by_id.get(&claims.drive).map(|&drive| world.tenant_of_drive(drive))
            }
            _ => call.bearer().and_then(|token| world.tokens.get(token)).map(|grant| grant.tenant),
        };
        let user = match &route {
            Route::Mail(route) => tenant.and_then(|tenant| world.find_user(tenant, &route.user)),
            Route::AttachmentChunk(session) | Route::CancelAttachmentSession(session) => {
                Some(session.user).filter(|&user| user < world.users.len())
            }
            _ => None,
        };
        let mut request = describe(world, &route, &call, tenant, user);
        let now = request.time;
        request.early = throttle(world, request.kind, tenant, user)
            .is_some_and(|throttle| throttle.seconds_to_wait(now) > 0);
        let admission = user
            .and_then(|user| world.mailbox(user))
            .map(|mailbox| mailbox.limits.admit(call.body.len() as u64, &mailbox.options, now));
        let admission = admission.transpose();
        let effects = RuleEffects::new(&mut world.rules, &request, &mut world.fault_rng);
        if matches!(effects.fault, Some(Fault::IgnoreRange)) {
            call.head.headers.remove("range");
        }
        let arrival =
            world.options.bytes_per_second.map(|rate| pace::time_for(call.body.len() as u64, rate));
        let latency = world.options.latency.saturating_add(arrival.unwrap_or_default());
        let delay = match effects.fault {
            Some(Fault::Delay(delay)) => latency.saturating_add(delay),
            _ => latency,
        };
        let round_trip = world.counters.round_trips + 1;
        Self { call, route, tenant, user, admission, request, effects, delay, round_trip }
    }

    fn finish(mut self, world: Shared) -> Response {
        std::thread::sleep(self.delay);
        self.effects.before.iter().for_each(|hook| hook(&self.request));
        let reply = self.decide(&mut world.lock());
        self.effects.after.iter().for_each(|hook| hook(&self.request));
        match reply {
            Some(reply) => {
                let RuleEffects { fault, after_bytes, .. } = self.effects;
                wire::send(
                    world,
                    self.request,
                    reply,
                    fault,
                    after_bytes,
                    self.admission.ok().flatten(),
                )
            }
            None => wire::hang_up(),
        }
    }

    /// `None` drops the connection.
    fn decide(&mut self, world: &mut World) -> Option<Reply> {
        let now = world.now();
        let (admitted, quota_headers) = self.charge(world);
        let outcome = match &self.effects.fault {
            Some(Fault::Disconnect) => None,
            Some(Fault::Refuse(refusal)) => Some(Err(refusal.clone())),
            Some(Fault::HtmlPage) => Some(Ok(Reply::html(200, "Something went wrong."))),
            _ => Some(admitted.and_then(|()| self.dispatch(world))),
        };
        let reply = outcome.and_then(|outcome| {
            let mut reply = outcome.unwrap_or_else(|refusal| Reply::refusing(refusal, now));
            reply.headers.extend(quota_headers);
            Some(
                apply_late_fault(reply, self.effects.fault.as_ref(), now)?
                    .header("date", http_date(now)),
            )
        });
        self.record(world, reply.as_ref(), now);
        reply
    }

    /// Refused requests are charged too.
    fn charge(&self, world: &mut World) -> (Result<(), Refusal>, Vec<(&'static str, String)>) {
        if let Err(refusal) = &self.admission {
            return (Err(refusal.clone()), Vec::new());
        }
        let (now, enforces) = (world.now(), world.options.enforce_retry_after);
        let Some(throttle) = throttle(world, self.request.kind, self.tenant, self.user) else {
            return (Ok(()), Vec::new());
        };
        let (spent, reset) = throttle.spend(self.request.units, now);
        let mut wait = if enforces { throttle.seconds_to_wait(now) } else { 0 };
        let mut headers = Vec::new();
        if let Some(limit) = world.options.units_per_minute.filter(|_| self.request.units > 0) {
            if spent > limit {
                wait = wait.max(reset);
            }
            if world.options.rate_limit_headers && spent >= limit - limit / 5 {
                headers = vec![
                    ("ratelimit-limit", limit.to_string()),
                    ("ratelimit-remaining", limit.saturating_sub(spent).to_string()),
                    ("ratelimit-reset", reset.to_string()),
                ];
            }
        }
        let admitted = match wait {
            0 => Ok(()),
            _ => Err(Refusal::status(429)
                .message("Too many requests.")
                .retry_after(RetryAfter::Seconds(wait))),
        };
        (admitted, headers)
    }

    fn dispatch(&self, world: &mut World) -> Outcome {
        let call = &self.call;
        let fault = self.effects.fault.as_ref();
        let caller = auth::authorize(world, call, self.request.kind);
        match &self.route {
            Route::Token { tenant } => Ok(auth::sign_in(world, tenant, call)),
            Route::Download(claims) => download::by_url(world, claims, call),
            Route::Session(claims, action) => {
                upload::continue_session(world, claims, *action, call, fault)
            }
            Route::Mail(route) => mail::handle(world, caller?, route, call),
            Route::AttachmentChunk(session) | Route::CancelAttachmentSession(session) => {
                mail::upload::handle(world, *session, call, fault)
            }
            Route::Report(arguments) => mail::report::redirect(world, caller?, arguments),
            Route::ReportDownload => mail::report::download(world, call),
            Route::Unknown => {
                Err(Refusal::new(400, "BadRequest").message("No such resource or method."))
            }
            Route::Users => directory::users(world, caller?, call),
            Route::User(key) => directory::user(world, caller?, key, call),
            Route::AllSites => directory::all_sites(world, caller?, call),
            Route::Site(site) => directory::site(world, caller?, site, call),
            Route::Subsites(site) => directory::subsites(world, caller?, site, call),
            Route::Drives(owner) => directory::drives(world, caller?, owner, call),
            Route::Drive(address) => directory::drive(world, caller?, address, call),
            Route::CreateList(site) => lists::create(world, caller?, site, call),
            Route::DriveOfList(site, list) => lists::drive(world, caller?, site, list, call),
            Route::Item(address, action) => items::handle(world, caller?, address, action, call),
        }
    }

    fn record(&mut self, world: &mut World, reply: Option<&Reply>, now: jiff::Timestamp) {
        self.request.status = reply.map(|reply| reply.status);
        if let Some(retry_at) = reply.and_then(|reply| reply.retry_at) {
            self.request.retry_after = retry_at.duration_since(now).as_secs().try_into().ok();
            if let Some(throttle) = throttle(world, self.request.kind, self.tenant, self.user) {
                throttle.told_to_wait_until(retry_at);
            }
        }
        let bytes_received = self.call.body.len() as u64;
        let stats = TrafficStats {
            requests: 1,
            units: self.request.units,
            bytes_served: 0,
            bytes_received,
        };
        world.counters.add(self.request.kind, stats);
        world.counters.round_trips = world.counters.round_trips.max(self.round_trip);
        if world.options.keep_log {
            world.log.push(self.request.clone());
        }
    }
}

/// A mailbox is throttled apart from other mailboxes, and from its tenant's files.
fn throttle(
    world: &mut World,
    kind: Kind,
    tenant: Option<usize>,
    user: Option<usize>,
) -> Option<&mut Throttle> {
    if kind.is_mail() {
        return Some(&mut world.mailboxes.get_mut(&user?)?.limits.throttle);
    }
    Some(&mut world.tenants[tenant?].throttle)
}

/// Applies the faults that strike after the work is done.
fn apply_late_fault(
    mut reply: Reply,
    fault: Option<&Fault>,
    now: jiff::Timestamp,
) -> Option<Reply> {
    match fault {
        Some(Fault::LoseReply) => return None,
        Some(Fault::CutHalfway) if reply.length() == 0 => return None,
        Some(Fault::RefuseAfterwards(refusal)) => reply = Reply::refusing(refusal.clone(), now),
        Some(Fault::ShortBody(bytes)) => {
            reply.range.end = reply.range.start + reply.length().min(*bytes)
        }
        Some(Fault::Corrupt) => reply.noise ^= 0xFF,
        Some(Fault::Header(name, value)) => reply.headers.push((name, value.clone())),
        Some(Fault::ContentRange(value)) => {
            reply.headers.retain(|(name, _)| *name != "content-range");
            reply.headers.extend(value.clone().map(|value| ("content-range", value)));
        }
        _ => {}
    }
    Some(reply)
}

fn describe(
    world: &World,
    route: &Route,
    call: &Call,
    tenant: Option<usize>,
    user: Option<usize>,
) -> Request {
    let kind = route.kind(&world.options.transfer);
    let time = world.now();
    let mut request = Request {
        kind,
        method: call.head.method.to_string(),
        target: call.head.uri.to_string(),
        drive: None,
        mailbox: user.map(|user| world.users[user].id.clone()),
        item: None,
        name: None,
        version: None,
        range: call.header("range").or(call.header("content-range")).map(String::from),
        user_agent: call.header("user-agent").map(String::from),
        token_audience: call.header("authorization").map(|_| {
            let grant = call.bearer().and_then(|token| world.tokens.get(token));
            grant.map(|grant| grant.audience.clone()).unwrap_or_default()
        }),
        time,
        units: units(world, kind, call),
        early: false,
        status: None,
        retry_after: None,
    };
    let find_drive = |address| {
        directory::find_drive(world, tenant?, address).ok().map(|drive| &world.drives[drive])
    };
    let (drive, key) = match route {
        Route::Drive(address) => (find_drive(address), None),
        Route::Item(address, action) => {
            request.name = address.path.last().cloned();
            match action {
                Action::Version(id) | Action::VersionContent(id) => {
                    request.version = Some(id.clone())
                }
                Action::CreateFolder => {
                    request.name = call.json::<items::ItemBody>().ok().and_then(|body| body.name)
                }
                _ => {}
            }
            let drive = find_drive(&address.drive);
            (drive, drive.and_then(|drive| items::find(drive, address).ok()))
        }
        Route::Download(claims) | Route::Session(claims, _) => {
            request.version = claims.version.clone();
            request.name =
                world.sessions.get(&claims.session).map(|session| session.destination.name.clone());
            let drive = world.drives_by_id.get(&claims.drive).map(|&drive| &world.drives[drive]);
            (drive, drive.and_then(|drive| drive.by_id(&claims.item).ok()))
        }
        Route::CreateList(_) => {
            request.name = call.json::<lists::ListBody>().ok().and_then(|body| body.display_name);
            (None, None)
        }
        Route::Mail(route) => {
            if let Some(mailbox) = user.and_then(|user| world.mailboxes.get(&user)) {
                mail::describe(mailbox, route, call, &mut request);
            }
            (None, None)
        }
        _ => (None, None),
    };
    request.drive = drive.map(|drive| drive.id.clone());
    if let Some((drive, key)) = drive.zip(key) {
        request.item = Some(drive.item_id(key));
        request.name.get_or_insert_with(|| drive.items[key].name.clone());
    }
    request
}

/// The cost in SharePoint's resource units. Sign-in, users, reports and mailboxes draw on other pools.
fn units(world: &World, kind: Kind, call: &Call) -> u64 {
    use Kind::*;
    match kind {
        Site | Drive | Item | Content | VersionContent => 1,
        Download | VersionDownload if call.head.uri.path().starts_with("/v1.0/") => 1,
        Delta if call.query("token").is_some() => 1,
        Delta | Sites | Drives | Children | Versions | CreateFolder | Upload | CreateSession
        | Update | Delete => 2,
        CheckOut | CheckIn | CreateList => 2,
        Permissions | Invite | CreateLink | UpdatePermission | DeletePermission => 5,
        Chunk => 2 * u64::from(world.options.charge_transfers),
        Download | VersionDownload | SessionStatus | CommitSession | CancelSession => {
            world.options.charge_transfers.into()
        }
        _ => 0,
    }
}
