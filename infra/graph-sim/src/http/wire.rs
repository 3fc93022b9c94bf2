//! Sends a reply a piece at a time, with any fault that cuts or stalls it.

use std::io;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::sync::oneshot;

use super::pace::Pace;
use super::reply::Reply;
use crate::faults::Hook;
use crate::model::Shared;
use crate::model::mailbox::Slot;
use crate::{Fault, Request, TrafficStats};

const PIECE_BYTES: u64 = 256 * 1024;

/// Drops the connection. The body fails before the server has flushed the head, so nothing is sent.
pub fn hang_up() -> Response {
    Response::new(Body::from_stream(futures::stream::iter([Err::<Bytes, _>(cut())])))
}

/// Sends a small reply that is no part of the simulated traffic.
pub fn plain(reply: Reply) -> Response {
    respond(&reply, reply.content.bytes().unwrap_or_default().into())
}

/// Streams a reply at the configured rate, and runs each hook at its byte offset. A mailbox's
/// slot is held until the body ends.
pub fn send(
    world: Shared,
    request: Request,
    reply: Reply,
    fault: Option<Fault>,
    hooks: Vec<(u64, Hook)>,
    slot: Option<Slot>,
) -> Response {
    let length = reply.length();
    let (limit, stalls) = match fault {
        Some(Fault::CutAfter(bytes)) => (bytes.min(length), false),
        Some(Fault::CutHalfway) => (length / 2, false),
        Some(Fault::StallAfter(bytes)) => (bytes.min(length), true),
        _ => (length, false),
    };
    let mut response = respond(&reply, Body::empty());
    let pace = world.lock().options.bytes_per_second.map(Pace::new);
    let slot = slot.filter(|_| length > 0);
    let transfer = Transfer {
        world,
        request,
        reply,
        sent: 0,
        limit,
        stalls,
        hooks,
        pace,
        slot,
        last_piece: None,
    };
    *response.body_mut() =
        Body::from_stream(futures::stream::try_unfold(transfer, Transfer::advance));
    response
}

fn respond(reply: &Reply, body: Body) -> Response {
    let head = Response::builder().status(reply.status);
    let head = if reply.is_chunked { head } else { head.header("content-length", reply.length()) };
    let head = reply.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
    head.body(body).unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
    })
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

struct Transfer {
    world: Shared,
    request: Request,
    reply: Reply,
    sent: u64,
    /// Where the body stops, which is early if it is cut or stalls.
    limit: u64,
    stalls: bool,
    hooks: Vec<(u64, Hook)>,
    pace: Option<Pace>,
    slot: Option<Slot>,
    /// Resolves when the server has written the latest piece to the socket and let go of it.
    last_piece: Option<oneshot::Receiver<()>>,
}

struct TrackedPiece {
    bytes: Bytes,
    _on_drop: oneshot::Sender<()>,
}

impl AsRef<[u8]> for TrackedPiece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Transfer {
    async fn advance(mut self) -> io::Result<Option<(Bytes, Self)>> {
        self.run_due_hooks().await?;
        if self.sent == self.reply.length() {
            return Ok(None);
        }
        if self.sent == self.limit {
            self.flush().await;
            return if self.stalls { std::future::pending().await } else { Err(cut()) };
        }
        let piece =
            self.pace.as_ref().map_or(PIECE_BYTES, |pace| pace.piece_bytes().min(PIECE_BYTES));
        let end = self
            .hooks
            .iter()
            .map(|(offset, _)| *offset)
            .fold(self.limit.min(self.sent + piece), u64::min);
        if let Some(pace) = &mut self.pace {
            pace.wait_for(end - self.sent).await;
        }
        let bytes = self.read_until(end)?;
        self.world.lock().counters.add(
            self.request.kind,
            TrafficStats { bytes_served: end - self.sent, ..TrafficStats::default() },
        );
        self.sent = end;
        let (_on_drop, written) = oneshot::channel();
        self.last_piece = Some(written);
        if self.sent == self.reply.length() {
            // The server asks for nothing more once it has the declared length.
            self.last_piece = None;
            self.run_due_hooks().await?;
            // Before the last piece goes, or the client's next request could still find it taken.
            self.slot = None;
        }
        Ok(Some((Bytes::from_owner(TrackedPiece { bytes, _on_drop }), self)))
    }

    fn read_until(&self, end: u64) -> io::Result<Bytes> {
        let Reply { content, range, noise, .. } = &self.reply;
        let bytes = content.read(range.start + self.sent..range.start + end)?;
        if self.sent > 0 || *noise == 0 {
            return Ok(bytes);
        }
        let mut altered = bytes.to_vec();
        altered.iter_mut().zip(noise.to_le_bytes()).for_each(|(byte, noise)| *byte ^= noise);
        Ok(altered.into())
    }

    async fn run_due_hooks(&mut self) -> io::Result<()> {
        let due: Vec<_> = self.hooks.extract_if(.., |(offset, _)| *offset <= self.sent).collect();
        for (_, hook) in due {
            self.flush().await;
            let request = self.request.clone();
            tokio::task::spawn_blocking(move || hook(&request)).await?;
        }
        Ok(())
    }

    /// A failing body makes the server discard its buffer, so the bytes so far must be out first.
    async fn flush(&mut self) {
        if let Some(written) = self.last_piece.take() {
            written.await.ok();
        }
        tokio::task::yield_now().await;
    }
}
