//! Small helpers that belong to no layer.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use url::{Host, Url};

use crate::error::{Error, Result};

/// Below this many bytes, hashing or encrypting costs less than moving to another thread.
const INLINE_WORK_BYTES: usize = 256 << 10;

/// Locks a mutex and ignores poisoning. Use it only for data that stays valid after a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs CPU work on `bytes` bytes: inline if it is small, and otherwise on a blocking thread. Fails
/// only if that thread panics or is cancelled.
pub(crate) async fn run_blocking<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes < INLINE_WORK_BYTES {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

/// Runs up to `width` of the futures at a time, and keeps their order. Stops at the first error.
pub(crate) fn in_parallel<T, E, F>(
    width: usize,
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Result<Vec<T>, E>>
where
    F: Future<Output = Result<T, E>>,
{
    // Collected first so that the returned future does not hold the caller's closure, which would
    // not be `Send`.
    let futures: Vec<F> = futures.into_iter().collect();
    stream::iter(futures).buffered(width.max(1)).try_collect()
}

/// Returns an empty buffer for a whole file, whose memory goes back to the system when it is
/// dropped.
///
/// glibc keeps freed blocks of up to 32 MiB, in each thread's own pool, so files of mixed sizes
/// would leave the process holding far more than it uses. Capacity that is never written to costs
/// nothing.
pub(crate) fn file_buffer(capacity: usize) -> Vec<u8> {
    Vec::with_capacity(if capacity > 1 << 20 { capacity.max(33 << 20) } else { capacity })
}

/// Escapes the characters that could move the cursor, forge a line or reverse the text around them.
pub fn escape(text: impl std::fmt::Display) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    escaped
}

/// Quotes a value as one word for a POSIX shell. A plain value stays unquoted, so it also suits
/// programs that merely split at `=`.
pub fn shell_word(value: &str) -> String {
    // A NUL is the only thing that the quoter can refuse.
    shlex::Quoter::new().allow_nul(true).quote(value).unwrap_or_default().into_owned()
}

/// Whether a value equals its type's default, for serde's `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whether what is sent to a URL is safe from eavesdroppers: it is `https`, or on loopback.
pub(crate) fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Whether a URL's host is this machine.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
