//! Marks on blobs that verify has found damaged. A marked blob is written anew instead of being deduplicated against.

use serde::{Deserialize, Serialize};

use super::retention::carry_lock_over;
use super::{Record, Repository};
use crate::crypto::Checksum;
use crate::error::{ErrorKind, Result};
use crate::store::{ETag, Put};
use crate::util::in_parallel;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Damage {
    pub drive_id: String,
    /// A file whose content the blob is, as the verified snapshot has it.
    pub record: Record,
    /// Whether Microsoft 365 no longer has that content, so that there is no use in asking again.
    pub is_beyond_repair: bool,
}

/// Any of the files that share a blob may be the last to still have its content.
#[derive(Serialize, Deserialize)]
struct Mark {
    #[serde(flatten)]
    damage: Damage,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<Damage>,
}

const MAX_OTHERS: usize = 15;

impl Repository {
    /// Marks a blob, or adds one more file to its mark.
    pub async fn mark_damaged(&self, checksum: &Checksum, damage: &Damage) -> Result<()> {
        let key = self.layout.damage(checksum);
        // Each lost race means that the mark has gained a file.
        for _ in 0..=MAX_OTHERS {
            let (earlier, etag) = self.mark(&key).await?;
            let mark = match earlier.filter(|mark| !mark.damage.is_beyond_repair) {
                None => Mark { damage: damage.clone(), others: Vec::new() },
                Some(mut mark) => {
                    let is_known = mark.others.iter().chain([&mark.damage]).any(|it| it.record.id == damage.record.id);
                    if is_known || mark.others.len() >= MAX_OTHERS {
                        break;
                    }
                    mark.others.push(damage.clone());
                    mark
                }
            };
            if self.write(&key, &mark, etag).await? != Put::Rejected {
                break;
            }
        }
        Ok(())
    }

    /// Notes that a file cannot mend a blob. Answers whether the mark has another file to try.
    pub async fn rule_out(&self, checksum: &Checksum, file_id: &str) -> Result<bool> {
        let key = self.layout.damage(checksum);
        let (Some(mut mark), etag) = self.mark(&key).await? else { return Ok(false) };
        if mark.damage.record.id == file_id {
            let last = || Damage { is_beyond_repair: true, ..mark.damage.clone() };
            mark.damage = mark.others.pop().unwrap_or_else(last);
            let _ours_or_a_twins = self.write(&key, &mark, etag).await?;
        }
        Ok(!mark.damage.is_beyond_repair)
    }

    /// One that cannot be read counts as none, and can be written over.
    async fn mark(&self, key: &str) -> Result<(Option<Mark>, Option<ETag>)> {
        Ok(self.store.get(key).await?.map_or((None, None), |it| (self.decode(key, it.bytes).ok(), Some(it.etag))))
    }

    /// Up to `limit` marks that come after the position `after`, and the position after them if there may be more.
    pub async fn damage(&self, after: Option<&str>, limit: usize) -> Result<(Vec<Damage>, Option<String>)> {
        let marks = self.store.list(&self.layout.damages(), after, limit).await?;
        let reads = marks.iter().map(|mark| async {
            match self.read::<Damage>(&mark.key).await {
                // The next verification writes it again.
                Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
                found => found,
            }
        });
        let found = in_parallel(self.width, reads).await?.into_iter().flatten().map(|(damage, _)| damage).collect();
        Ok((found, marks.last().filter(|_| marks.len() == limit).map(|last| last.key.clone())))
    }

    /// Asks the store once in this value's life. Damage is rare, and this spares a request for each blob.
    pub async fn has_damage(&self) -> Result<bool> {
        let look = || async { self.store.list(&self.layout.damages(), None, 1).await.map(|marks| !marks.is_empty()) };
        self.has_damage.get_or_try_init(look).await.copied()
    }

    pub async fn is_marked_damaged(&self, checksum: &Checksum) -> Result<bool> {
        Ok(self.has_damage().await? && self.store.size(&self.layout.damage(checksum)).await?.is_some())
    }

    /// For a blob that has just been written.
    pub(super) async fn clear_damage(&self, checksum: &Checksum) -> Result<()> {
        if !self.has_damage().await? {
            return Ok(());
        }
        // A locked snapshot may need this blob, and so far only its damaged version is locked.
        carry_lock_over(&*self.store, &self.layout.blob(checksum)).await?;
        self.erase(&self.layout.damage(checksum)).await
    }
}
