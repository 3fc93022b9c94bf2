//! The encrypted local store: the JSON of `svc.config.json` as `[IV][tag][ciphertext]`, in
//! `config.enc`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use zeroize::Zeroizing;

use super::local_key::{KeyStorage, Keyring, LocalKey};
use super::sources::{self, MergedSettings};
use super::{Key, SettingEntry, Settings, config_file, file, refuse};
use crate::crypto::{Gcm, PREFIX_LEN};
use crate::error::{Error, Result};
use crate::graph::Certificate;
use crate::model::TenantId;

const PLACE: &str = "the encrypted local store";
/// Advice that ends each error about a store that cannot be opened.
pub(super) const START_OVER: &str = "`svc config reset` deletes the store.";

/// The settings that `svc config` keeps for one user of this machine. Every other source comes
/// first.
pub struct LocalStore {
    path: PathBuf,
    key_storage: KeyStorage,
}

/// A setting that has a value, and where that comes from.
#[derive(Serialize)]
pub struct InForce {
    /// The setting's name in `svc.config.json`.
    pub name: &'static str,
    /// `None` for a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Where the value comes from, such as `SVC_STACK on line 3 of .env`.
    pub source: String,
    /// Whether the local store has another value, which this one hides.
    pub hides_stored: bool,
}

impl LocalStore {
    /// Returns the store in `SVC_CONFIG_DIR`, or else in the user's configuration directory.
    /// Returns `None` if there is neither.
    pub fn of_user(keyring: Box<dyn Keyring>) -> Option<Self> {
        let chosen = std::env::var_os("SVC_CONFIG_DIR").filter(|directory| !directory.is_empty());
        let directory =
            chosen.map(PathBuf::from).or_else(|| Some(dirs::config_dir()?.join("svc")))?;
        Some(Self {
            path: directory.join("config.enc"),
            key_storage: KeyStorage { file: directory.join("config.key"), keyring },
        })
    }

    /// Returns the path of the encrypted file, which need not exist.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Loads the settings with `store` as the last source, if there is one. See
    /// [`Settings::load_for`] for `tenant`, and [`Settings::load_with`] for `file`.
    pub fn settings(
        store: Option<&Self>,
        tenant: Option<&TenantId>,
        file: Option<&Path>,
    ) -> Result<Settings> {
        let stored = store.map(Self::entries).transpose()?.unwrap_or_default();
        after_other_sources(stored, tenant, file)?.settings()
    }

    /// Lists the values that [`Self::settings`] would use, with their sources.
    pub fn in_force(&self, file: Option<&Path>) -> Result<Vec<InForce>> {
        let stored = self.entries()?;
        let all = after_other_sources(stored.clone(), None, file)?.entries;
        let describe = |key: Key| {
            let entry = all.iter().find(|entry| entry.key == key)?;
            Some(InForce {
                name: key.name(),
                value: if key.is_secret() { None } else { Some(entry.value.clone()) },
                source: entry.origin.clone(),
                hides_stored: stored
                    .iter()
                    .any(|stored| stored.key == key && stored.value != entry.value),
            })
        };
        let mut settings: Vec<_> = Key::all().filter_map(describe).collect();
        settings.sort_by_key(|setting| setting.name);
        Ok(settings)
    }

    /// Returns the stored value of a setting. Fails with `Config` if the store cannot be opened.
    pub fn get(&self, key: Key) -> Result<Option<SecretString>> {
        Ok(self
            .entries()?
            .into_iter()
            .find(|entry| entry.key == key)
            .map(|entry| entry.value.into()))
    }

    /// Checks and stores a value. `key_in_file` keeps the store's key in a file instead of the
    /// keyring, for runs that cannot unlock that.
    pub fn set(&self, key: Key, value: &SecretString, key_in_file: bool) -> Result<()> {
        let entry = checked(key, value.expose_secret())?;
        let _lock = self.lock_store()?;
        let (store_key, mut entries) = match self.open()? {
            Some((store_key, entries)) => (store_key, entries),
            None => (self.key_storage.create(key_in_file)?, Vec::new()),
        };
        if key_in_file {
            self.key_storage.put_in_file(&store_key)?;
        }
        entries.retain(|entry| entry.key != key);
        entries.push(entry);
        self.save(&store_key, &entries)?;
        if self.key_storage.file.exists() {
            let file = self.key_storage.file.display();
            tracing::warn!(
                "The store's key is in {file}, not in a keyring. Whoever can read that can read \
                 the store."
            );
        }
        Ok(())
    }

    /// Removes a setting, and returns whether it was set.
    pub fn unset(&self, key: Key) -> Result<bool> {
        if self.get(key)?.is_none() {
            return Ok(false);
        }
        let _lock = self.lock_store()?;
        let Some((store_key, mut entries)) = self.open()? else { return Ok(false) };
        entries.retain(|entry| entry.key != key);
        self.save(&store_key, &entries).map(|()| true)
    }

    /// Removes the store without opening it. A key in the keyring stays, since another directory's
    /// store may use it.
    pub fn reset(&self) -> Result<()> {
        [&self.path, &self.key_storage.file].into_iter().try_for_each(|path| match fs::remove_file(
            path,
        ) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(cannot_write(path, &error))
            }
            _ => Ok(()),
        })
    }

    fn entries(&self) -> Result<Vec<SettingEntry>> {
        Ok(self.open()?.map(|(_, entries)| entries).unwrap_or_default())
    }

    /// The keyring is only asked if there is a store. One that cannot be opened is an error,
    /// because backups would otherwise go to the wrong place.
    fn open(&self) -> Result<Option<(LocalKey, Vec<SettingEntry>)>> {
        // A service may have been left with the home directory of another user, which it cannot
        // look into.
        if !self.path.exists() {
            return Ok(None);
        }
        let name = self.path.display().to_string();
        let mut bytes = Zeroizing::new(Vec::new());
        File::open(&self.path)
            .and_then(|file| {
                file.take((file::MAX_BYTES + PREFIX_LEN) as u64).read_to_end(&mut bytes)
            })
            .map_err(|error| refuse(&name, &format!("cannot be read: {error}")))?;
        let key = self.key_storage.existing()?;
        if !Gcm::new(&key).open(&[], &mut bytes) {
            return Err(Error::config(format!(
                "{name} is damaged, or was written with another key. {START_OVER}"
            )));
        }
        Ok(Some((key, config_file::parse(&String::from_utf8_lossy(&bytes[PREFIX_LEN..]), PLACE)?)))
    }

    fn save(&self, key: &LocalKey, entries: &[SettingEntry]) -> Result<()> {
        let fields: BTreeMap<_, _> =
            entries.iter().map(|entry| (entry.key.name(), &entry.value)).collect();
        let mut bytes = Zeroizing::new(vec![0; PREFIX_LEN]);
        serde_json::to_writer(&mut *bytes, &fields).map_err(Error::internal)?;
        if bytes.len() > file::MAX_BYTES {
            return Err(Error::invalid("The local store holds up to 1 MiB. Nothing was changed."));
        }
        Gcm::new(key).seal(&[], &mut bytes)?;
        write_private(&self.path, &bytes)
    }

    /// Takes a file lock, which lasts until the returned file is dropped. Two changes at once would
    /// lose one of them, or make two keys.
    fn lock_store(&self) -> Result<File> {
        let path = self.path.with_extension("lock");
        let lock = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| cannot_write(&path, &error))
    }
}

fn after_other_sources(
    stored: Vec<SettingEntry>,
    tenant: Option<&TenantId>,
    file: Option<&Path>,
) -> Result<MergedSettings> {
    let mut all = sources::read(std::env::vars_os(), Path::new(""), file)?;
    all.push(stored);
    Ok(sources::merge(all, tenant))
}

/// Refuses a value that would make every later command fail. For a certificate, the entry holds its
/// text and not its path.
fn checked(key: Key, value: &str) -> Result<SettingEntry> {
    let name = key.name();
    let entry = SettingEntry::new(key, value, format!("The value for {name}"));
    let mut entry = entry.ok_or_else(|| {
        Error::invalid(format!("The value is empty. Use `svc config unset {name}`."))
    })?;
    if entry.value.contains(['\r', '\n']) && key != Key::CERTIFICATE {
        return Err(entry.refuse("has more than one line"));
    }
    let mut settings = Settings::from_entries(std::slice::from_ref(&entry))?;
    if let Some(pem) = settings.client_certificate_pem()? {
        Certificate::from_pem(pem.expose_secret())?;
        pem.expose_secret().clone_into(&mut entry.value);
    }
    // These two come as a pair, but are set one at a time.
    settings.store_access_key = None;
    settings.store_secret_key = None;
    settings.check().map(|()| entry)
}

/// Replaces a file atomically, with one of mode 0600.
pub(super) fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|error| cannot_write(path, &error))
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::config(format!(
        "Cannot write {}: {error}. Fix that, or choose a directory with SVC_CONFIG_DIR.",
        path.display()
    ))
}
