//! A model of a drive that is backed up. It makes random edits, and records every state that the
//! drive has been in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use svc_graph_sim::{Content, Drive, KeptTags, Link, LinkScope, OddEntry, Principal, Quirks, Role};
use svc_shared::internals::clock::Clock;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::repository::STREAMING_THRESHOLD;

use super::fakes::{START, VirtualClock};
use super::readers::{Readers, readers_of};
use super::{Account, Trace};

/// Text that is in every name, so that a search can find a leaked name.
pub const NAME_MARK: &str = "Qz~";
/// The folder that scoped backups ask for.
pub const SCOPE: &str = "/Qz~scope";

/// A file or folder at one time.
#[derive(Debug, Clone, PartialEq)]
pub struct Item {
    pub path: String,
    /// Empty for the root.
    pub parent_id: String,
    /// `None` for a folder.
    pub checksum: Option<Checksum>,
}

/// A drive's items at one time, by id.
pub type State = BTreeMap<String, Item>;

pub struct Model {
    name: String,
    drive: Drive,
    /// The users that items are shared with. Items are also shared with applications.
    pub colleagues: Vec<Principal>,
    clock: Arc<VirtualClock>,
    trace: Trace,
    rng: Rng,
    states: Vec<(Timestamp, Arc<State>)>,
    /// Who could read each item, for each of `states`.
    readers: Vec<Arc<Readers>>,
    sharing_changed_at: Timestamp,
    last_deleted: Option<String>,
    /// Makes names and contents unique.
    counter: u64,
    /// The checksums of large contents, which all differ in size.
    large: BTreeMap<u64, Checksum>,
}

impl Model {
    pub fn new(account: &Account, clock: Arc<VirtualClock>, trace: Trace, rng: Rng) -> Self {
        let states = vec![(Timestamp::MIN, Arc::default())];
        let name = account.name.clone();
        let drive = account.drive.clone();
        Self {
            name,
            drive,
            colleagues: Vec::new(),
            clock,
            trace,
            rng,
            states,
            readers: vec![Arc::new(readers_of(&account.drive))],
            sharing_changed_at: Timestamp::MIN,
            last_deleted: None,
            counter: 0,
            large: BTreeMap::new(),
        }
    }

    /// Returns every state that the drive has been in since a time.
    pub fn states_since(&self, time: Timestamp) -> Vec<Arc<State>> {
        self.states[self.in_force_at(time)..].iter().map(|(_, state)| state.clone()).collect()
    }

    /// Returns who could read each item, for every state since a time.
    pub fn readers_since(&self, time: Timestamp) -> &[Arc<Readers>] {
        &self.readers[self.in_force_at(time)..]
    }

    /// Returns everyone who could read each item at some moment since a time.
    pub fn all_readers_since(&self, time: Timestamp) -> Readers {
        let mut all = Readers::new();
        for (id, readers) in self.readers_since(time).iter().flat_map(|state| state.iter()) {
            all.entry(id.clone()).or_default().extend(readers.iter().cloned());
        }
        all
    }

    /// Returns when someone last changed the permissions of an item.
    pub fn sharing_changed_at(&self) -> Timestamp {
        self.sharing_changed_at
    }

    fn in_force_at(&self, time: Timestamp) -> usize {
        self.states.iter().rposition(|(from, _)| *from < time).unwrap_or(0)
    }

    /// Returns the drive's current state.
    pub fn state(&self) -> Arc<State> {
        self.states[self.states.len() - 1].1.clone()
    }

    /// Records the drive's current state, such as after svc has written to it.
    pub fn observe(&mut self) {
        let drive = self.drive.clone();
        let state = self.read(&drive);
        self.states.push((self.clock.now(), Arc::new(state)));
        self.readers.push(Arc::new(readers_of(&drive)));
    }

    /// Returns the state of a drive, which need not be the model's own.
    pub fn read(&mut self, drive: &Drive) -> State {
        let listing = drive.listing();
        let mut state = State::new();
        for (path, entry) in &listing {
            let parent_id = path
                .rsplit_once('/')
                .map(|(parent, _)| listing[parent].id.clone())
                .unwrap_or_default();
            let checksum = entry.content.as_ref().map(|content| self.checksum(content));
            state.insert(entry.id.clone(), Item { path: format!("/{path}"), parent_id, checksum });
        }
        state
    }

    pub fn checksum(&mut self, content: &Content) -> Checksum {
        let compute = || Checksum::of(&content.bytes().unwrap());
        if content.size() < STREAMING_THRESHOLD {
            return compute();
        }
        *self.large.entry(content.size()).or_insert_with(compute)
    }

    pub fn write(&mut self, path: &str, content: Content) {
        self.apply(format!("write {path}"), |drive| drive.write(path, content).map(drop));
    }

    pub fn populate(&mut self, files: usize) {
        self.apply(format!("make {SCOPE}"), |drive| drive.mkdir(SCOPE).map(drop));
        for _ in 0..files {
            self.create();
        }
        if self.rng.bool() {
            self.share("/");
        }
        self.share_some_item();
    }

    /// Adds a file that goes through staging, unless the drive has one.
    pub fn add_large_file(&mut self) {
        if self
            .drive
            .listing()
            .into_values()
            .filter_map(|it| it.content)
            .any(|it| it.size() >= STREAMING_THRESHOLD)
        {
            return;
        }
        let path = self.new_path();
        self.write(&path, Content::generated(STREAMING_THRESHOLD + self.counter, self.counter));
    }

    /// Adds files whose type shows in their names and first bytes, in three folders. Returns their
    /// paths.
    pub fn add_documents(&mut self, count: usize) -> Vec<String> {
        let folders = [(); 3].map(|()| self.new_name());
        let mut paths = Vec::new();
        for folder in folders.iter().cycle().take(count) {
            let path = format!("/{folder}/{}.pdf", self.new_name());
            self.write(
                &path,
                format!("%PDF-1.7\n{}%%EOF\n", format!("page {}\n", self.counter).repeat(60))
                    .into(),
            );
            paths.push(path);
        }
        paths
    }

    /// Replaces a file's content with random bytes.
    pub fn encrypt(&mut self, path: &str) {
        let mut noise = vec![0; 600];
        self.rng.fill(&mut noise);
        self.write(path, noise.into());
    }

    /// Saves a new version of some file, or a new file if there is none. Returns its path.
    pub fn save(&mut self) -> String {
        let path = self.pick(|item| item.checksum.is_some()).unwrap_or_else(|| self.new_path());
        let content = self.new_content();
        self.write(&path, content);
        path
    }

    /// Sets whether Microsoft 365 flags a file as malware and refuses its download.
    pub fn quarantine(&mut self, path: &str, malware: bool) {
        let quirks = Quirks { malware, ..Quirks::default() };
        self.apply(format!("set malware to {malware} on {path}"), |drive| {
            drive.set_quirks(path, quirks)
        });
    }

    /// Makes delta list one real item as a malformed entry, and one item that does not exist.
    pub fn add_odd_entries(&mut self) {
        let path = self.save();
        let mut forms =
            vec![OddEntry::IdOnly, OddEntry::OtherDrive, OddEntry::Property("name", 7.into())];
        let phantom = self.drive.add_phantom(self.rng.choice(&forms).unwrap().clone());
        forms.extend([OddEntry::Without(&["id"]), OddEntry::Property("deleted", false.into())]);
        let form = self.rng.choice(forms).unwrap();
        let path = self.any().filter(|_| self.rng.bool()).unwrap_or(path);
        self.apply(format!("odd entries: {phantom}, and {path} as {form:?}"), |drive| {
            drive.set_odd_entry(&path, form)
        });
    }

    pub fn edit_at_random(&mut self) {
        let (Some(file), Some(item), Some(other)) =
            (self.pick(|item| item.checksum.is_some()), self.any(), self.any())
        else {
            return self.create();
        };
        match self.rng.u8(..19) {
            0..3 => self.create(),
            3..5 => {
                let content = self.new_content();
                self.write(&file, content);
            }
            5 => {
                let (content, tags) = (
                    self.new_content(),
                    if self.rng.bool() { KeptTags::CTag } else { KeptTags::Both },
                );
                self.apply(format!("edit {file} under old tags"), |drive| {
                    drive.edit_keeping(tags, &file, content)
                });
            }
            6 => {
                let content = self.new_content();
                let long_ago = START - Duration::from_secs(86_400 * self.counter);
                self.apply(format!("backdate {file}"), |drive| {
                    drive.write_at(&file, content, long_ago).map(drop)
                });
            }
            7..10 => {
                let to = self.new_path();
                self.relocate(&item, &to);
            }
            10 => {
                let aside = format!("/{}", self.new_name());
                for (from, to) in [(&item, &aside), (&other, &item), (&aside, &other)] {
                    self.relocate(from, to);
                }
            }
            11 => self.delete(&item),
            12 => {
                let is_file = self.drive.read(&item).is_ok();
                self.delete(&item);
                let path = if is_file { item } else { format!("{item}/{}", self.new_name()) };
                let content = self.new_content();
                self.write(&path, content);
            }
            13 => match self.last_deleted.take() {
                Some(path) => self.apply(format!("undelete {path}"), |drive| drive.restore(&path)),
                None => self.delete(&file),
            },
            14 => {
                let path = self.new_path();
                self.apply(format!("make {path}"), |drive| drive.mkdir(&path).map(drop));
            }
            15..18 => self.share(&item),
            _ => {
                self.trace
                    .note(self.clock.now(), format_args!("{}: forget every delta link", self.name));
                self.drive.reset_delta();
            }
        }
    }

    /// Drops the version history of some file.
    pub fn trim_some_history(&mut self) {
        if let Some(path) = self.pick(|item| item.checksum.is_some()) {
            self.apply(format!("trim {path}"), |drive| drive.trim_versions(&path, 1));
        }
    }

    /// Changes who can read some item.
    pub fn share_some_item(&mut self) {
        if let Some(item) = self.any() {
            self.share(&item);
        }
    }

    fn share(&mut self, path: &str) {
        self.sharing_changed_at = self.clock.now();
        let name = format!("{NAME_MARK}app{}", self.rng.u8(..3));
        let app = Principal::application(&name);
        let user = self.rng.choice(&self.colleagues).unwrap().clone();
        match self.rng.u8(..9) {
            8 => self.apply(format!("give {path} to {user:?}"), |drive| {
                drive.restrict(path, &[(user, Role::Owner)])
            }),
            4 => self.apply(format!("close {path}"), |drive| drive.restrict(path, &[])),
            5 => self.apply(format!("link {path}"), |drive| {
                drive.add_link(path, Link::view(LinkScope::Anonymous))
            }),
            6..8 => self.apply(format!("share {path} with {user:?}"), |drive| {
                drive.grant(path, user, Role::Read)
            }),
            0 => self.apply(format!("restrict {path} to {name}"), |drive| {
                drive.restrict(path, &[(app, Role::Read)])
            }),
            1 => self.apply(format!("take {path} from {name}"), |drive| drive.revoke(path, app)),
            _ => self.apply(format!("share {path} with {name}"), |drive| {
                drive.grant(path, app, Role::Write)
            }),
        }
    }

    /// Puts a file where a folder is, or a folder where a file is.
    pub fn swap_kind(&mut self) {
        let Some(item) = self.any() else { return };
        let path = if self.drive.read(&item).is_ok() {
            format!("{item}/{}", self.new_name())
        } else {
            item.clone()
        };
        self.delete_for_good(&item);
        let content = self.new_content();
        self.write(&path, content);
    }

    /// Creates a file. Some are empty and some are copies, so that uploads race for one blob.
    fn create(&mut self) {
        let path = self.new_path();
        let content = match self.rng.u8(..8) {
            0 => "".into(),
            1 => "a popular attachment".into(),
            _ => self.new_content(),
        };
        self.write(&path, content);
    }

    pub fn relocate(&mut self, from: &str, to: &str) {
        self.apply(format!("move {from} to {to}"), |drive| drive.move_to(from, to));
    }

    pub fn delete(&mut self, path: &str) {
        self.last_deleted = Some(path.to_owned());
        self.delete_for_good(path);
    }

    /// Deletes an item that no later edit restores from the recycle bin.
    pub fn delete_for_good(&mut self, path: &str) {
        self.apply(format!("delete {path}"), |drive| drive.delete(path));
    }

    /// Makes an edit and records the new state. The drive refuses some edits, such as moving a
    /// folder into itself, but may have made folders for them by then.
    fn apply(&mut self, what: String, edit: impl FnOnce(&Drive) -> svc_graph_sim::Result<()>) {
        let refused = if edit(&self.drive).is_ok() { "" } else { " (refused)" };
        self.trace.note(self.clock.now(), format_args!("{}: {what}{refused}", self.name));
        self.observe();
    }

    fn any(&mut self) -> Option<String> {
        self.pick(|_| true)
    }

    fn pick(&mut self, is_wanted: impl Fn(&Item) -> bool) -> Option<String> {
        let items: Vec<&Item> =
            self.states.last()?.1.values().filter(|item| is_wanted(item)).collect();
        self.rng.choice(items).map(|item| item.path.clone())
    }

    /// Returns a free path in the root, in a folder, or in a folder that does not exist yet.
    fn new_path(&mut self) -> String {
        let folder = self
            .pick(|item| item.checksum.is_none())
            .filter(|_| self.rng.u8(..4) > 0)
            .unwrap_or_default();
        let between =
            if self.rng.u8(..4) == 0 { format!("/{}", self.new_name()) } else { String::new() };
        format!("{folder}{between}/{}", self.new_name())
    }

    fn new_name(&mut self) -> String {
        self.counter += 1;
        format!("{NAME_MARK}{}", self.counter)
    }

    /// Returns new content. It always has the same size, so that the size never reveals an edit.
    /// It is worth compressing, and most of it is enough like the last to be worth a patch.
    fn new_content(&mut self) -> Content {
        self.counter += 1;
        let common = Checksum::of(&(self.counter / 32).to_be_bytes());
        let lines = (0..4).map(|line| Checksum::of(format!("{common} {line}").as_bytes()));
        let lines: Vec<_> = lines.map(|line| line.to_string()).collect();
        format!("text {:05} {}", self.counter, lines.join(" ")).into()
    }
}
