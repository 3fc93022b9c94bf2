//! What holds for both settings files: their size, encoding and permissions, and one value for each setting.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use zeroize::Zeroizing;

use super::{Entry, refuse};
use crate::error::Result;

const MAX_BYTES: usize = 1 << 20;
const SAVE_AS_UTF8: &str = "is not UTF-8 text. Save the file as UTF-8";

/// The entries of the file at `path`; none if it is not there.
pub(super) fn read(path: &Path, parse: fn(&str) -> Result<Vec<Entry>>) -> Result<Vec<Entry>> {
    // A directory called .env is a Python environment.
    if path.is_dir() {
        return Ok(Vec::new());
    }
    let name = path.display().to_string();
    let (bytes, metadata) = match read_bounded(path) {
        Ok(file) => file,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(refuse(&name, &format!("cannot be read: {error}"))),
    };
    if bytes.len() > MAX_BYTES {
        return Err(refuse(&name, "is larger than 1 MiB, so it cannot be a settings file"));
    }
    // Follows a byte-order mark, which is how the UTF-16 that PowerShell writes is recognised.
    let text = Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.into_owned());
    if text.contains('\0') {
        return Err(refuse(&name, SAVE_AS_UTF8));
    }
    let entries = parse(&text)?;
    check(&entries)?;
    if is_open_to_others(&metadata) && entries.iter().any(|entry| entry.key.is_secret()) {
        tracing::warn!("{name} holds a secret and is open to other users. Give it mode 0600: chmod 600 {name}");
    }
    Ok(entries)
}

fn read_bounded(path: &Path) -> io::Result<(Zeroizing<Vec<u8>>, Metadata)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let mut bytes = Zeroizing::new(Vec::new());
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes, metadata))
}

fn check(entries: &[Entry]) -> Result<()> {
    for entry in entries {
        // A comment in a legacy encoding does no harm, but a value would be misread.
        if entry.value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(entry.refuse(SAVE_AS_UTF8));
        }
        // Programs disagree on whether the first or the last one counts.
        if entries.iter().find(|first| first.key == entry.key).is_some_and(|first| first.value != entry.value) {
            return Err(entry.refuse("is set twice, to different values. Keep one"));
        }
    }
    Ok(())
}

#[cfg(unix)]
fn is_open_to_others(metadata: &Metadata) -> bool {
    use std::os::unix::fs::PermissionsExt;
    metadata.permissions().mode() & 0o077 != 0
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Metadata) -> bool {
    false
}
