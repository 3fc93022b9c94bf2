//! The ids of folders, items and attachments. Neighbours differ only in the case of one letter.

use jiff::civil::Date;

use super::{Address, MailboxState};

/// As in Exchange, all ids start alike.
const PREFIX: &str = "AAkALgAAAAAAHYQDEapmEc2byACqAC-EWg0A";

/// What an id stands for. The value is its letter in the id.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum IdKind {
    Folder = b'F',
    Item = b'M',
    Attachment = b'T',
}

/// The parts of an id.
#[derive(Clone, Copy)]
pub(crate) struct Id {
    pub kind: IdKind,
    pub user: usize,
    pub key: usize,
    /// An occurrence's day as `yyyymmdd`, or an attachment's number.
    pub detail: u32,
    /// How often the item had moved when the id was given out. An immutable id does not say.
    pub moves: Option<u32>,
}

impl Id {
    /// Spells the id, at the length that Exchange's have.
    pub fn text(self) -> String {
        let Self { kind, user, key, detail, moves } = self;
        let length = match (kind, moves) {
            (IdKind::Folder, _) => 120,
            (_, None) => 68,
            (_, Some(_)) => 152,
        };
        let (letter, half, case) = (char::from(kind as u8), key / 2, ['Q', 'q'][key % 2]);
        let moves = moves.map(|moves| format!("{moves:08}")).unwrap_or_default();
        let start = format!("{PREFIX}{letter}{user:06}{half:08}{case}{detail:08}_{moves}");
        format!("{start}{}=", "A".repeat((length - 1usize).saturating_sub(start.len())))
    }

    /// Reads exactly what [`Self::text`] writes.
    pub fn parse(text: &str) -> Option<Self> {
        let rest = text.strip_prefix(PREFIX)?;
        let number = |range: std::ops::Range<usize>| rest.get(range)?.parse::<u32>().ok();
        let kinds = [IdKind::Folder, IdKind::Item, IdKind::Attachment];
        let id = Self {
            kind: kinds.into_iter().find(|&kind| rest.starts_with(char::from(kind as u8)))?,
            user: number(1..7)? as usize,
            key: number(7..15)? as usize * 2 + usize::from(rest.get(15..16)? == "q"),
            detail: number(16..24)?,
            moves: number(25..33),
        };
        (id.text() == text).then_some(id)
    }
}

impl MailboxState {
    /// The id of a folder, which never changes.
    pub fn folder_id(&self, key: usize) -> String {
        Id { kind: IdKind::Folder, user: self.user, key, detail: 0, moves: None }.text()
    }

    /// The id of an item: immutable, or as it was after this many moves.
    pub fn item_id(&self, at: Address, moves: Option<u32>) -> String {
        let detail = at.day.map_or(0, |day| {
            u32::from(day.year().unsigned_abs()) * 10_000
                + day.month() as u32 * 100
                + day.day() as u32
        });
        Id { kind: IdKind::Item, user: self.user, key: at.key, detail, moves }.text()
    }

    /// The id of an item's attachment, in the same two forms.
    pub fn attachment_id(&self, at: Address, number: u32, moves: Option<u32>) -> String {
        Id { kind: IdKind::Attachment, user: self.user, key: at.key, detail: number, moves }.text()
    }

    /// The item that an id stands for, if it is here and the id is still good.
    pub fn find_item(&self, id: &str) -> Option<Address> {
        let id = Id::parse(id).filter(|id| id.kind == IdKind::Item && id.user == self.user)?;
        let (year, month, day) = (id.detail / 10_000, id.detail / 100 % 100, id.detail % 100);
        let day = match id.detail {
            0 => None,
            _ => Some(Date::new(year as i16, month as i8, day as i8).ok()?),
        };
        let at = Address { key: id.key, day };
        let item = self.item(at)?;
        id.moves.is_none_or(|moves| moves == item.moves).then_some(at)
    }
}
