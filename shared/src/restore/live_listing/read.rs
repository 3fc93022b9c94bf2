//! Filling a listing, from delta or with items that are looked up one by one.

use super::map::{DriveListing, ListingCoverage, LiveListing, MapPart, ScopeMarks};
use crate::error::Result;
use crate::format::{SharingFeed, fold_name};
use crate::jobs::StepResult;
use crate::repository::{DriveSelection, Workspace};
use crate::restore::drive_writer::DriveWriter;
use crate::restore::live_item::LiveItem;
use crate::source::{Delta, DeltaPage, DeltaReader, NextPage, SourceChange};

impl LiveListing {
    /// Reads one more page of the first drive that needs it. Returns `false` once all are listed.
    pub async fn read_page(
        &mut self,
        writer: &DriveWriter<'_>,
        selections: &[DriveSelection],
    ) -> StepResult<bool> {
        let mut drives = selections.iter().map(|selection| &selection.tree.drive.id);
        let Some(drive) = drives.find(|drive| !self.has_ended(drive)) else { return Ok(false) };
        let mut listing = match self.listings.get(drive) {
            Some(listing) => listing.clone(),
            None => {
                self.begin(drive, Some(DeltaReader::new(drive, None, Some(SharingFeed::Scopes))))
            }
        };
        let Some(mut reader) = listing.delta.take() else { return Ok(false) };
        match reader.read_with_look_ups(&*writer.step.source()).await? {
            Delta::Page(page) => {
                if page.is_sharing_refused {
                    listing.marks = ScopeMarks::Refused;
                    reader.drop_feed();
                }
                let has_news = self.lacks_any(writer, drive, &page).await?;
                for change in &page.changes {
                    self.apply(drive, change, &mut listing)?;
                }
                match reader.after(&page, has_news) {
                    NextPage::At(next) => listing.delta = Some(next),
                    NextPage::End => {}
                    NextPage::Loop => listing = self.restart(drive, &listing, &reader),
                }
            }
            Delta::ResyncRequired => listing = self.restart(drive, &listing, &reader),
            Delta::Failed(failure) => match failure.status {
                Some(400) if listing.marks != ScopeMarks::Refused => {
                    listing.marks = ScopeMarks::Refused;
                    reader.drop_feed();
                    listing = self.restart(drive, &listing, &reader);
                }
                Some(404) => {
                    listing.coverage = ListingCoverage::NoDrive;
                    listing.root_id =
                        Err("it no longer exists; restore its files to another place".to_owned());
                }
                _ => listing.root_id = Err(format!("it cannot be listed ({})", failure.reason)),
            },
        }
        if listing.delta.is_none()
            || self.map.unflushed() + self.listed_parents.len()
                >= 3 * writer.step.limits.edits_per_flush
        {
            self.flush(writer.workspace).await?;
        }
        self.listings.insert(drive.clone(), listing);
        Ok(true)
    }

    /// Stands in for a listing, where a job is about so few items that it asks Graph for each.
    pub fn skip_listing(&mut self, drive: &str, root_id: String) {
        let listing = DriveListing {
            root_id: Ok(root_id),
            coverage: ListingCoverage::SingleItems,
            ..self.begin(drive, None)
        };
        self.listings.insert(drive.to_owned(), listing);
    }

    fn begin(&mut self, drive: &str, delta: Option<DeltaReader>) -> DriveListing {
        self.serial += 1;
        let root_id = Err("its listing does not come to a proper end".to_owned());
        let listing = DriveListing {
            serial: self.serial,
            delta,
            root_id,
            coverage: ListingCoverage::WholeDrive,
            marks: ScopeMarks::Absent,
        };
        self.listings.insert(drive.to_owned(), listing.clone());
        listing
    }

    fn restart(
        &mut self,
        drive: &str,
        listing: &DriveListing,
        reader: &DeltaReader,
    ) -> DriveListing {
        let mut anew = self.begin(drive, reader.resync());
        if listing.marks == ScopeMarks::Refused {
            anew.marks = ScopeMarks::Refused;
        }
        anew
    }

    /// Stops at the first new item, so a listing that is getting somewhere costs few lookups.
    async fn lacks_any(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        page: &DeltaPage,
    ) -> Result<bool> {
        for item in page.items() {
            if LiveItem::of(item).is_some()
                && !self.listed_parents.contains_key(&(self.serial_of(drive), item.id.clone()))
                && self.get::<String>(writer, drive, MapPart::Parents, &[&item.id]).await?.is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn apply(
        &mut self,
        drive: &str,
        change: &SourceChange,
        listing: &mut DriveListing,
    ) -> Result<()> {
        let item = match change {
            SourceChange::Upsert(item) => item,
            SourceChange::Remove { id, .. } => {
                self.note_parent(listing.serial, id, None);
                return Ok(());
            }
            SourceChange::Malformed(_) => return Ok(()),
        };
        if item.is_root() {
            listing.root_id = Ok(item.id.clone());
            if item.may_have_own_sharing && listing.marks == ScopeMarks::Absent {
                listing.marks = ScopeMarks::Present;
            }
        } else if let Some(live) = LiveItem::of(item) {
            self.add_to_folder(drive, &live)?;
            self.note_parent(listing.serial, &live.id, Some(live.parent_id));
        }
        Ok(())
    }

    fn note_parent(&mut self, serial: u32, id: &str, parent: Option<String>) {
        let earlier = self.listed_parents.insert((serial, id.to_owned()), parent.clone()).flatten();
        self.remove_from_old_parent(serial, id, earlier, parent.as_ref());
    }

    /// An item that is moved or deleted in mid-listing is listed again, and its last mention
    /// counts.
    fn remove_from_old_parent(
        &mut self,
        serial: u32,
        id: &str,
        earlier: Option<String>,
        parent: Option<&String>,
    ) {
        if let Some(earlier) = earlier.filter(|earlier| Some(earlier) != parent) {
            self.map.remove(MapPart::Children.key(serial, &[&earlier, id]));
        }
    }

    /// Adds an item that has been looked up by itself.
    pub fn add(&mut self, drive: &str, live: &LiveItem) -> Result<()> {
        self.add_to_folder(drive, live)?;
        self.map.put(self.key(drive, MapPart::Parents, &[&live.id]), &live.parent_id)
    }

    fn add_to_folder(&mut self, drive: &str, live: &LiveItem) -> Result<()> {
        self.map.put(self.key(drive, MapPart::Children, &[&live.parent_id, &live.id]), live)?;
        self.map.put(
            self.key(drive, MapPart::Names, &[&live.parent_id, &fold_name(&live.name)]),
            &live.id,
        )
    }

    /// Writes what is held in memory to the store. It has to be called before a checkpoint.
    pub async fn flush(&mut self, workspace: &Workspace) -> Result<()> {
        for ((serial, id), parent) in std::mem::take(&mut self.listed_parents) {
            let key = MapPart::Parents.key(serial, &[&id]);
            let earlier = self.map.get(workspace, &key).await?;
            self.remove_from_old_parent(serial, &id, earlier, parent.as_ref());
            match parent {
                Some(parent) => self.map.put(key, &parent)?,
                None => self.map.remove(key),
            }
        }
        self.map.flush(workspace).await
    }
}
