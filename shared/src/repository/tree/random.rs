//! Drawing records from a tree without walking it.

use super::page::TreePage;
use super::{CHILDREN, Tree, decode};
use crate::error::Result;
use crate::format::Record;

impl Tree<'_> {
    /// Returns the records of one page, drawn at random, in a random order. Pages are of about one
    /// size, so each record is about as likely to come first as any other.
    pub async fn random_records(&self) -> Result<Vec<Record>> {
        let mut next = self.root;
        while let Some(hash) = next {
            let page = self.repository.page(&hash).await?;
            let TreePage::Branch(links) = &*page else {
                let records = page.entries().iter().filter(|(key, _)| key.starts_with(CHILDREN));
                let mut records = records.map(|(_, it)| decode(it)).collect::<Result<Vec<_>>>()?;
                fastrand::shuffle(&mut records);
                return Ok(records);
            };
            // The records have the first of all keys.
            let with_records = links.partition_point(|it| it.first_key.starts_with(CHILDREN));
            next = fastrand::choice(&links[..with_records]).map(|link| link.page);
        }
        Ok(Vec::new())
    }
}
