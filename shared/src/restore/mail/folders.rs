//! Where each folder of a mailbox's snapshot goes. A folder is only made once something is picked
//! in it, so that a search leaves no empty ones.

use serde::{Deserialize, Serialize};

use super::Planner;
use super::contents::FolderContents;
use crate::error::Result;
use crate::format::{MailFolder, MailTree};
use crate::jobs::StepResult;
use crate::model::DriveAction;
use crate::repository::{Visit, Workspace};
use crate::restore::item_failure::{ItemFailure, mail_failure_of};
use crate::restore::stats::Count;
use crate::source::{FolderOrigin, LiveMailFolder, MailTarget, SourceResult, WantedMailFolder};

/// What decides where the folders of one tree go.
pub struct Layout<'a> {
    pub tree: MailTree,
    /// The path that is restored into. Empty in place.
    pub destination: &'a str,
    /// Whether the snapshot's ids mean anything in the target.
    pub is_own_mailbox: bool,
}

impl Layout<'_> {
    fn destination_names(&self) -> impl Iterator<Item = &str> {
        self.destination.split('/').skip(1)
    }
}

/// The folders from the top of the mailbox down to where the walk is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FolderChain(Vec<Folder>);

#[derive(Clone, Serialize, Deserialize)]
struct Folder {
    tree: MailTree,
    /// Its id in the snapshot. Empty for the destination.
    stored_id: String,
    name: String,
    role: Option<String>,
    is_hidden: bool,
    /// Whether the live folder that has its id is the one meant.
    goes_by_id: bool,
    /// `None` until it is needed.
    live: Option<Result<LiveFolder, ItemFailure>>,
    contents: FolderContents,
}

#[derive(Clone, Serialize, Deserialize)]
struct LiveFolder {
    /// `None` if a dry run would make it.
    id: Option<String>,
    is_new: bool,
}

impl Folder {
    fn named(tree: MailTree, name: &str) -> Self {
        Self {
            tree,
            stored_id: String::new(),
            name: name.to_owned(),
            role: None,
            is_hidden: false,
            goes_by_id: false,
            live: None,
            contents: FolderContents::default(),
        }
    }
}

impl FolderChain {
    /// Starts with the destination. Calendars do not nest, so theirs is only a part of their names.
    pub fn new(layout: &Layout<'_>) -> Self {
        let names = layout.destination_names().filter(|_| layout.tree != MailTree::Calendars);
        Self(names.map(|name| Folder::named(layout.tree, name)).collect())
    }

    /// Returns how many folders it has.
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Forgets the folders that the walk has left.
    pub fn go_up_to(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    /// Adds a folder of the snapshot. Makes no request.
    pub fn enter(&mut self, layout: &Layout<'_>, visit: &Visit, details: &MailFolder) {
        let role = details.role.as_deref();
        let (is_default, is_recoverable) =
            (role == Some(MailFolder::DEFAULT), role == Some(MailFolder::RECOVERABLE));
        let mut folder = Folder::named(layout.tree, &visit.name);
        folder.stored_id.clone_from(&visit.id);
        // Nothing can be put into Recoverable Items, so an ordinary folder stands for it.
        folder.is_hidden = details.is_hidden && !is_recoverable;
        if layout.destination.is_empty() {
            folder.role = details.role.clone().filter(|_| !is_recoverable);
            folder.goes_by_id = layout.is_own_mailbox
                && !is_recoverable
                && !visit.id.is_empty()
                && self.0.last().is_none_or(|parent| parent.goes_by_id);
        } else if layout.tree == MailTree::Calendars {
            let own_name = (!is_default).then_some(visit.name.as_str());
            folder.name =
                layout.destination_names().chain(own_name).collect::<Vec<_>>().join(" - ");
        } else if is_default {
            // The destination itself stands for the default contact folder.
            return;
        }
        self.0.push(folder);
    }

    /// Finds or makes each folder that has not been needed before. One that fails is reported once.
    pub async fn make(
        &mut self,
        planner: &mut Planner<'_>,
        target: &dyn MailTarget,
    ) -> StepResult<()> {
        for depth in 0..self.0.len() {
            if self.0[depth].live.is_some() {
                continue;
            }
            let (folder, path) = (&self.0[depth], path_of(&self.0[..=depth]));
            let parent = depth.checked_sub(1).and_then(|above| self.0[above].live.clone());
            let live = match parent.transpose() {
                Err(failure) => Err(failure),
                Ok(parent) => match settle(planner, target, folder, parent, &path).await {
                    Ok(live) => Ok(live),
                    Err(error) => {
                        let failure = mail_failure_of(error, folder.tree)?;
                        planner.stats.note(&folder.stored_id, &path, failure.clone());
                        Err(failure.inherited())
                    }
                },
            };
            if live.as_ref().is_ok_and(|live| live.is_new) {
                self.0[depth].contents = FolderContents::empty();
            }
            self.0[depth].live = Some(live);
        }
        Ok(())
    }

    /// After [`Self::make`]: returns the innermost folder unless a dry run would make it, its path,
    /// and what it holds. Fails if it could not be made.
    pub fn innermost(
        &mut self,
    ) -> Result<(Option<LiveMailFolder>, String, &mut FolderContents), ItemFailure> {
        let path = path_of(&self.0);
        let Some(Folder { tree, live: Some(live), contents, .. }) = self.0.last_mut() else {
            return Err(ItemFailure::error("it is in no folder"));
        };
        Ok((live.clone()?.id.map(|id| LiveMailFolder { tree: *tree, id }), path, contents))
    }

    /// Stores what is only in memory of the folders' contents.
    pub async fn flush(&mut self, workspace: &Workspace) -> Result<()> {
        for folder in &mut self.0 {
            folder.contents.flush(workspace).await?;
        }
        Ok(())
    }
}

fn path_of(folders: &[Folder]) -> String {
    let tree = folders.first().map(|folder| folder.tree.name().to_owned());
    let names = folders.iter().map(|folder| folder.name.replace('/', "\u{2215}"));
    tree.into_iter().chain(names).map(|name| format!("/{name}")).collect()
}

async fn settle(
    planner: &mut Planner<'_>,
    target: &dyn MailTarget,
    folder: &Folder,
    parent: Option<LiveFolder>,
    path: &str,
) -> SourceResult<LiveFolder> {
    let wanted = WantedMailFolder {
        tree: folder.tree,
        parent_id: parent.as_ref().and_then(|parent| parent.id.as_deref()),
        name: &folder.name,
        role: folder.role.as_deref(),
        id: folder.goes_by_id.then_some(&folder.stored_id),
        is_hidden: folder.is_hidden,
    };
    let mut found = target.find_known_folder(&wanted).await?;
    if found.is_none() && parent.as_ref().is_none_or(|parent| !parent.is_new) {
        found = target.find_child_folder(&wanted).await?;
    }
    if found.is_some() {
        return Ok(LiveFolder { id: found, is_new: false });
    }
    if planner.step.job.is_read_only {
        planner.stats.count(Count::Folders, 1);
        planner.stats.count(Count::ForeseenMailWrites, 1);
        planner.stats.list(DriveAction::CreateFolder, path.to_owned(), None);
        return Ok(LiveFolder { id: None, is_new: true });
    }
    let (id, origin) = target.make_folder(&wanted).await?;
    planner.stats.count(Count::Folders, u64::from(origin != FolderOrigin::Found));
    Ok(LiveFolder { id: Some(id), is_new: origin == FolderOrigin::Made })
}
