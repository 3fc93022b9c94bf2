//! Writing a message in the mboxrd format, a piece at a time.

use jiff::Timestamp;

use crate::browse::mail::{date_of, senders_of};
use crate::format::Record;

const FROM: &[u8] = b"From ";

/// One message of an mbox file. Each of its lines that matches `>*From ` gets one more `>`, which
/// a reader can undo. No other byte changes.
pub struct MboxMessage {
    output: Vec<u8>,
    /// While the line may still match, how many bytes of [`FROM`] have been held back.
    held: Option<usize>,
    ends_with_newline: bool,
}

impl MboxMessage {
    /// Begins with the line that separates messages. `undated` is for one that has no date.
    pub fn new(record: &Record, undated: Timestamp) -> Self {
        let sender = senders_of(record).first().map(|sender| sender.address.as_str());
        Self::from_sender(sender.unwrap_or_default(), date_of(record).unwrap_or(undated))
    }

    fn from_sender(address: &str, date: Timestamp) -> Self {
        let is_one_word = !address.is_empty() && address.bytes().all(|b| b.is_ascii_graphic());
        let sender = if is_one_word { address } else { "MAILER-DAEMON" };
        let line = format!("From {sender} {}\n", date.strftime("%a %b %e %H:%M:%S %Y"));
        Self { output: line.into_bytes(), held: Some(0), ends_with_newline: true }
    }

    /// Adds the next bytes of the message.
    pub fn push(&mut self, mut bytes: &[u8]) {
        self.ends_with_newline = bytes.last().map_or(self.ends_with_newline, |last| *last == b'\n');
        while let Some((&byte, rest)) = bytes.split_first() {
            let Some(held) = self.held else {
                let line_end = memchr::memchr(b'\n', bytes);
                let (line, rest) = bytes.split_at(line_end.map_or(bytes.len(), |at| at + 1));
                self.output.extend_from_slice(line);
                (self.held, bytes) = (line_end.map(|_| 0), rest);
                continue;
            };
            if held == 0 && byte == b'>' {
                self.output.push(byte);
            } else if byte != FROM[held] {
                self.output.extend_from_slice(&FROM[..held]);
                self.held = None;
                continue;
            } else if held + 1 < FROM.len() {
                self.held = Some(held + 1);
            } else {
                self.output.extend_from_slice(b">From ");
                self.held = None;
            }
            bytes = rest;
        }
    }

    /// Returns what is ready to be written.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Returns the rest, with the empty line that ends a message.
    pub fn finish(mut self) -> Vec<u8> {
        self.output.extend_from_slice(&FROM[..self.held.unwrap_or(0)]);
        self.output.extend_from_slice(if self.ends_with_newline { b"\n" } else { b"\n\n" });
        self.output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_quoted_alike_wherever_the_pieces_end() {
        let message = b"From a\r\n>>From b\nFrom\nFFrom c\n From d\n>\nFr>From e\n\xff\nFrom";
        let expected = b"From MAILER-DAEMON Thu Jan  1 00:00:00 1970\n\
            >From a\r\n>>>From b\nFrom\nFFrom c\n From d\n>\nFr>From e\n\xff\nFrom\n\n";
        for size in 1..=message.len() {
            let mut quoted = MboxMessage::from_sender("two words\n", Timestamp::UNIX_EPOCH);
            let mut written = Vec::new();
            for piece in message.chunks(size) {
                quoted.push(piece);
                written.extend(quoted.take());
            }
            written.extend(quoted.finish());
            assert_eq!(written, expected, "pieces of {size}");
        }
    }
}
