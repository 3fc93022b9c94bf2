//! Runs `svc config`, and loads the settings of every other command.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::json;
use svc_shared::internals::{Key, LocalStore};
use svc_shared::{Error, ErrorKind, ExposeSecret, Result, SecretString, Settings};

use crate::args::{Config, ConfigCommand, Tenant};
use crate::outcome::Outcome;
use crate::text::{self, Mark, Text};
use crate::{keyring, terminal};

/// The file of `--config`, which holds for the whole process as the environment does.
static NAMED_FILE: OnceLock<Option<PathBuf>> = OnceLock::new();

/// Makes [`settings`] read this file first.
pub fn use_file(file: Option<PathBuf>) {
    NAMED_FILE.get_or_init(|| file);
}

/// Returns the file of `--config`, if one was given.
pub fn named_file() -> Option<&'static Path> {
    NAMED_FILE.get()?.as_deref()
}

/// Loads the settings from every source, the encrypted local store included.
pub fn settings(tenant: Tenant) -> Result<Settings> {
    let store = LocalStore::of_user(keyring::of_this_system());
    LocalStore::settings(store.as_ref(), tenant.id.as_ref(), named_file())
}

/// Reads or changes the local store. It asks before a stored passphrase is lost.
pub async fn run(Config { command, yes }: Config) -> Result<Outcome> {
    let store = LocalStore::of_user(keyring::of_this_system());
    let store = store.ok_or_else(|| {
        Error::new(ErrorKind::Config, "There is no home directory. Set SVC_CONFIG_DIR.")
    })?;
    match command {
        ConfigCommand::Set { name, value, key_file } => {
            let key = name.parse()?;
            let value = obtain(key, value).await?;
            guard_passphrase(&store, key, Some(&value), yes).await?;
            store.set(key, &value, key_file)?;
            warn_if_hidden(&store, key);
            changed(&store, true, format!("Stored {} in {}.", key.name(), store.path().display()))
        }
        ConfigCommand::Get { name } => get(&store, name.parse()?),
        ConfigCommand::List => {
            let settings = store.in_force(named_file())?;
            Outcome::new(&settings, text::settings(&settings))
        }
        ConfigCommand::Unset { name } => {
            let key = name.parse()?;
            guard_passphrase(&store, key, None, yes).await?;
            let was_set = store.unset(key)?;
            changed(
                &store,
                was_set,
                format!(
                    "{} {}.",
                    key.name(),
                    if was_set { "is removed" } else { "was not stored" }
                ),
            )
        }
        ConfigCommand::Reset => {
            let existed = store.path().exists();
            if existed && !yes {
                let question = format!(
                    "Delete every setting {}, the passphrase included?",
                    stored_where(&store)
                );
                terminal::confirm(&question).await?;
            }
            store.reset()?;
            changed(&store, existed, "The local store is empty.".to_owned())
        }
    }
}

async fn obtain(key: Key, argument: Option<String>) -> Result<SecretString> {
    let Some(value) = argument else {
        return terminal::value_of(key.name(), key.is_secret()).await;
    };
    if key.is_secret() && key != Key::CERTIFICATE {
        terminal::note(
            Mark::Warning,
            "A secret on the command line stays in the shell's history. Leave it out to be asked.",
        );
    }
    Ok(value.into())
}

/// The stored passphrase may be the only copy, and no backup can be read without it.
async fn guard_passphrase(
    store: &LocalStore,
    key: Key,
    new: Option<&SecretString>,
    confirmed: bool,
) -> Result<()> {
    let is_lost =
        |old: SecretString| new.is_none_or(|new| new.expose_secret() != old.expose_secret());
    if key == Key::PASSPHRASE && !confirmed && store.get(key)?.is_some_and(is_lost) {
        terminal::note(
            Mark::Warning,
            "Backups that were made with the stored passphrase go on needing it.",
        );
        terminal::confirm(&format!("Forget the passphrase {}?", stored_where(store))).await?;
    }
    Ok(())
}

/// A store that cannot be opened can still be reset, and then has no tenant to name.
fn stored_where(store: &LocalStore) -> String {
    let path = store.path().display();
    match store.get(Key::TENANT) {
        Ok(Some(tenant)) => format!("of tenant {} in {path}", tenant.expose_secret()),
        _ => format!("in {path}"),
    }
}

/// A broken `.env` is for other commands to report: the value has been stored.
fn warn_if_hidden(store: &LocalStore, key: Key) {
    let in_force = store.in_force(named_file()).unwrap_or_default();
    if let Some(setting) =
        in_force.iter().find(|setting| setting.name == key.name() && setting.hides_stored)
    {
        terminal::note(
            Mark::Warning,
            format!("It has no effect here: {} comes first.", setting.source),
        );
    }
}

fn get(store: &LocalStore, key: Key) -> Result<Outcome> {
    let name = key.name();
    let absent = || {
        Error::new(
            ErrorKind::NotFound,
            format!("{name} is not in the local store. See `svc config list`."),
        )
    };
    let value = store.get(key)?.ok_or_else(absent)?;
    let mut text = Text::default();
    value.expose_secret().lines().for_each(|line| text.plain(line));
    Outcome::new(&json!({ "name": name, "value": value.expose_secret() }), text)
}

fn changed(store: &LocalStore, changed: bool, message: String) -> Result<Outcome> {
    let mut text = Text::default();
    text.success(message);
    Outcome::new(&json!({ "changed": changed, "path": store.path().display().to_string() }), text)
}
