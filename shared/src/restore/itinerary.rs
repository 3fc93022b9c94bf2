//! Walking a snapshot, parents first: making a restore's folders on the way, and handing out the files.

use serde::{Deserialize, Serialize};

use super::state::{Delivery, Destination, Goal, Landing, Parent, Position, Reading, Setback, Tally};
use super::upload::setback_of;
use crate::jobs::{Halt, Page, Pager, Step, StepResult};
use crate::repository::{DriveTree, Record, Walk};

#[derive(Serialize, Deserialize)]
pub struct Notes {
    pub tally: Tally,
    then: Position,
}

pub async fn plan(step: &Step<'_>, reading: &mut Reading) -> StepResult<()> {
    let mut pager = Pager::new(step);
    while !reading.is_planned() {
        let leg = Leg { step, reading, position: reading.position.clone(), work: Vec::new(), tally: Tally::default() };
        reading.position = pager.page(reading.pages, leg.travel()).await?.notes.then;
        reading.pages += 1;
        step.yield_if_late()?;
    }
    Ok(())
}

/// As much of the walk as goes into one page.
struct Leg<'a> {
    step: &'a Step<'a>,
    reading: &'a Reading,
    position: Position,
    work: Vec<Delivery>,
    tally: Tally,
}

impl Leg<'_> {
    async fn travel(mut self) -> StepResult<Page<Delivery, Notes>> {
        for visited in 0..self.step.limits.items_per_round {
            let Some(drive) = self.reading.drives.get(self.position.drive) else { break };
            match self.visit_next(drive).await {
                // The folders made so far are kept, and the next page meets the wait again.
                Err(Halt::Wait { .. }) if visited > 0 => break,
                outcome => outcome?,
            }
            if self.step.yield_if_late().is_err() {
                break;
            }
        }
        Ok(Page::new(self.work, Notes { tally: self.tally, then: self.position }, &self.step.limits))
    }

    async fn visit_next(&mut self, drive: &DriveTree) -> StepResult<()> {
        let (repository, scope) = (&self.step.repository, self.reading.scope.as_ref());
        let Some(mut walk) = self.position.walk.clone() else {
            // A drive with nothing to restore gets no folder either.
            if Walk::new(drive, ()).peek(repository, drive, scope).await?.is_none() {
                self.position.drive += 1;
            } else {
                self.position.walk = Some(Walk::new(drive, self.root_landing().await?));
            }
            return Ok(());
        };
        let Some((mut visit, landing)) = walk.peek(repository, drive, scope).await? else {
            self.position = Position { drive: self.position.drive + 1, walk: None };
            return Ok(());
        };
        let path = match self.reading.drives.len() {
            1 => visit.path.clone(),
            _ => format!("/{}{}", drive.drive.name, visit.path),
        };
        match visit.file.take() {
            Some(record) => {
                self.hand_out(drive, record, path, landing);
                walk.pass(&visit);
            }
            None => {
                let inner = self.make_folder(landing, &visit.name, false).await?;
                if let Landing::Refused(setback) = &inner {
                    self.tally.note(&visit.id, &path, setback.clone());
                }
                walk.enter(visit, inner);
            }
        }
        self.position.walk = Some(walk);
        Ok(())
    }

    async fn root_landing(&mut self) -> StepResult<Landing> {
        let Goal::Restore(Destination { drives, folder, conflict, .. }) = &self.reading.goal else {
            return Ok(Landing::Checked);
        };
        let target = match &drives[self.position.drive] {
            Ok(target) => target,
            Err(reason) => return Ok(Landing::Refused(Setback::error(reason))),
        };
        let mut landing = match self.step.graph.root_id(&target.drive_id).await {
            Ok(folder_id) => {
                Landing::Uploaded(Parent { drive_id: target.drive_id.clone(), folder_id, conflict: *conflict })
            }
            Err(error) => Landing::Refused(setback_of(error)?),
        };
        for name in folder.split('/').skip(1).chain(target.subfolder.as_deref()) {
            landing = self.make_folder(landing, name, true).await?;
        }
        Ok(landing)
    }

    async fn make_folder(&mut self, landing: Landing, name: &str, is_destination: bool) -> StepResult<Landing> {
        let Landing::Uploaded(parent) = landing else { return Ok(landing) };
        match self.step.graph.ensure_folder(&parent.drive_id, &parent.folder_id, name).await {
            Ok((folder_id, is_new)) => {
                self.tally.folders += u64::from(is_new);
                Ok(Landing::Uploaded(Parent { folder_id, ..parent }))
            }
            Err(error) if is_destination && error.status() == Some(403) => Err(error
                .essential("make the destination folder", "Files.ReadWrite.All, and Sites.ReadWrite.All for sites,")
                .into()),
            Err(error) => Ok(Landing::Refused(setback_of(error)?)),
        }
    }

    fn hand_out(&mut self, drive: &DriveTree, record: Record, path: String, landing: Landing) {
        let why = record.failure.as_ref().map_or("it was not fetched", |failure| &failure.reason).to_owned();
        let (times, is_current) = (record.content_times(), record.is_current());
        let (content, parent) = match (record.content, landing) {
            (None, Landing::Checked) => return self.tally.warnings.push(format!("{path} was never stored: {why}.")),
            (None, _) => {
                return self.miss(
                    &record.id,
                    &path,
                    Setback { reason: format!("it was never stored: {why}"), is_skip: true },
                );
            }
            (Some(_), Landing::Refused(setback)) => return self.miss(&record.id, &path, setback),
            (Some(content), Landing::Checked) => (content, None),
            (Some(content), Landing::Uploaded(parent)) => (content, Some(parent)),
        };
        if !is_current {
            self.tally.warnings.push(format!(
                "{path} is an older copy, from {}. The newer one was not stored: {why}.",
                content.snapshot_id
            ));
        }
        let drive_id = drive.drive.id.clone();
        self.work.push(Delivery { drive_id, file_id: record.id, name: record.name, path, content, times, parent });
    }

    fn miss(&mut self, id: &str, path: &str, setback: Setback) {
        self.tally.note(id, path, setback);
        self.tally.files_missed += 1;
    }
}
