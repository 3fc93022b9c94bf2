use std::fs;

use secrecy::ExposeSecret;

use super::*;
use crate::error::ErrorKind;

fn load(
    variables: &[(&str, &str)],
    env_file: impl AsRef<[u8]>,
    config_file: impl AsRef<[u8]>,
) -> Result<Settings> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(env_file::NAME), env_file).unwrap();
    fs::write(directory.path().join(config_file::NAME), config_file).unwrap();
    Settings::load_from(
        variables.iter().map(|(name, value)| (name.into(), value.into())),
        directory.path(),
        None,
    )
}

fn passphrase(settings: Result<Settings>) -> String {
    settings.unwrap().encryption_passphrase.unwrap().expose_secret().to_owned()
}

#[track_caller]
fn assert_refused(settings: Result<Settings>, expected: &str) {
    let error = settings.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains(expected), "{error}");
    assert!(!error.to_string().contains("hunter"), "the secret is shown: {error}");
}

#[test]
fn the_environment_beats_the_env_file_which_beats_the_config_file() {
    let settings = load(
        &[("SVC_CLIENT_ID", "environment"), ("SVC_STACK", ""), ("SVC_STORE_REGION", " ")],
        "SVC_CLIENT_ID=env-file\nSVC_STACK=env-file\nSVC_STORE_REGION=''",
        r#"{"client_id": "config", "stack": "config",
            "store_region": "config", "graph_url": null}"#,
    )
    .unwrap();
    assert_eq!(settings.client_id.as_deref(), Some("environment"));
    assert_eq!(settings.stack.as_deref(), Some("env-file"));
    assert_eq!(settings.store_region.as_deref(), Some("config"));
    assert_eq!(settings.graph_url, None);
}

#[test]
fn every_key_fills_a_field_and_every_field_has_a_key() {
    let value = |key: Key| match key.name() {
        "store_object_lock" => "true",
        "store_storage_class" => "STANDARD_IA",
        "cloud" => "china",
        _ => "7",
    };
    let lines: Vec<_> =
        Key::all().map(|key| format!("{}={}", key.variable(), value(key))).collect();
    let shown = format!("{:?}", load(&[], lines.join("\n"), "").unwrap());
    let of_keys = shown.replace("policy: None", "").replace("replicas: None", "");
    assert!(!of_keys.contains("None"), "{shown}");
    assert_eq!(shown.matches("Some").count(), lines.len());
}

#[test]
fn a_secret_beats_the_certificate_of_a_later_source() {
    let settings =
        load(&[("SVC_CLIENT_SECRET", "a")], "SVC_CLIENT_CERTIFICATE=svc.pem", "").unwrap();
    assert!(settings.client_certificate.is_none());
    let settings =
        load(&[("SVC_CLIENT_CERTIFICATE", "-----BEGIN A\n")], "SVC_CLIENT_SECRET=a", "").unwrap();
    assert!(settings.client_certificate.is_some());
}

#[test]
fn absent_files_and_a_directory_called_env_set_nothing() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join(".env")).unwrap();
    let settings = Settings::load_from(std::iter::empty(), directory.path(), None).unwrap();
    assert!(!format!("{settings:?}").contains("Some"));
}

#[test]
fn a_secret_is_taken_as_written() {
    for (written, expected) in [
        ("pa$$word$x", "pa$$word$x"),
        ("#a#b=c", "#a#b=c"),
        ("  two words  ", "two words"),
        (r"back\slash it's", r"back\slash it's"),
        (r#"' ${A} # "b" \n ' # comment"#, r#" ${A} # "b" \n "#),
        (r#""it's $5 # each""#, "it's $5 # each"),
    ] {
        assert_eq!(
            passphrase(load(&[], format!("SVC_ENCRYPTION_PASSPHRASE={written}\n"), "")),
            expected
        );
    }
    assert_eq!(
        passphrase(load(&[("SVC_ENCRYPTION_PASSPHRASE", " '$A' # b ")], "", "")),
        " '$A' # b "
    );
}

#[test]
fn a_secret_that_could_mean_two_things_is_refused() {
    for (written, expected) in [
        ("hunter #2", "may start a comment"),
        ("${hunter}", "$ variable"),
        ("$PASSPHRASE", "$ variable"),
        ("\"$(cat hunter)\"", "$ variable"),
        (r#""hunter\n""#, "backslash"),
        ("'hunter", "no closing quote"),
        ("'hunter's'", "after its closing quote"),
        ("'hunter'#2", "after its closing quote"),
        ("“hunter”", "curly quote"),
        ("hunter\nSVC_ENCRYPTION_PASSPHRASE=hunter2", "set twice"),
    ] {
        assert_refused(load(&[], format!("SVC_ENCRYPTION_PASSPHRASE={written}"), ""), expected);
    }
    assert_refused(load(&[], "\r\nSVC_CLIENT_SECRET: hunter=", ""), "Line 2 of .env");
    assert_refused(load(&[("SVC_ENCRYPTION_PASSPHRASE", "hunter\r")], "", ""), "line break");
}

#[test]
fn assignments_are_read_as_each_shell_writes_them() {
    for line in [
        "export SVC_STACK=prod",
        "  SVC_STACK = prod  # the live one",
        "SET svc_stack=prod",
        "$env:SVC_STACK = \"prod\"",
        "# SVC_STACK=test\rSVC_STACK=prod\r",
        "OTHER='two\nlines'\nNAME=${SVC_STACK}\nSVC_STACK=\nSVC_STACK=prod\nSVC_STACK=prod",
    ] {
        assert_eq!(load(&[], line, "").unwrap().stack.as_deref(), Some("prod"), "{line}");
    }
}

#[test]
fn files_are_read_as_windows_saves_them() {
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.as_bytes().to_vec(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        assert_eq!(
            passphrase(load(&[], encode("\u{feff}SVC_ENCRYPTION_PASSPHRASE=clé\r\n"), "")),
            "clé"
        );
        assert_eq!(
            passphrase(load(&[], "", encode("\u{feff}{\"encryption_passphrase\":\r\n\"clé\"}"))),
            "clé"
        );
    }
}

#[test]
fn an_encoding_that_would_have_to_be_guessed_is_refused() {
    assert_refused(load(&[], b"SVC_CLIENT_SECRET=hunter\xe9", ""), "Save the file as UTF-8");
    assert_refused(load(&[], b"S\0V\0C\0_\0", ""), "Save the file as UTF-8");
    assert_eq!(passphrase(load(&[], b"# cl\xe9\nSVC_ENCRYPTION_PASSPHRASE=plain", "")), "plain");
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    assert_refused(load(&[("SVC_STORE_ENDPONT", "x")], "", ""), "Did you mean SVC_STORE_ENDPOINT?");
    assert_refused(
        load(&[], "SVC_PASSPHRASE=hunter", ""),
        "Did you mean SVC_ENCRYPTION_PASSPHRASE?",
    );
    assert_refused(load(&[], "SCV_TENANT_ID=x", ""), "Did you mean SVC_TENANT_ID?");
    assert_refused(
        load(&[], "", r#"{"clientSecret": "hunter"}"#),
        "Did you mean \"client_secret\"?",
    );
    assert_refused(load(&[], "", r#"{"SVC_STACK": "x"}"#), "Did you mean \"stack\"?");
    assert_refused(load(&[], "", r#"{"weight": "red"}"#), "The settings are ");
    assert!(load(&[("SVC_PORT", "80")], "CLIENT_ID=other", "").unwrap().client_id.is_none());
}

#[test]
fn a_broken_config_file_is_explained_without_its_content() {
    for (text, expected) in [
        ("{\n\"client_secret\": \"hunter\",\n}", "line 3"),
        (r#""hunter""#, "one JSON object"),
        (r#"{"client_secret": ["hunter"]}"#, "must be text"),
        (r#"{"client_secret": 1e3}"#, "must be text"),
        (r#"{"client_secret=hunter": ""}"#, "is not a setting"),
        (r#"{"client_secret": "hunter", "client_secret": "hunter2"}"#, "set twice"),
        (r#"{"tenant_id": "hunter~2"}"#, "is not a tenant id"),
        (r#"{"cloud": "usgov"}"#, "the clouds are global, gcc, gcc-high, dod and china"),
        (r#"{"store_object_lock": "on"}"#, "is neither true nor false"),
        (r#"{"graph_ru_per_minute": "1,250"}"#, "is not a whole number"),
    ] {
        assert_refused(load(&[], "", text), expected);
    }
    assert_refused(load(&[], "", " ".repeat(2 << 20)), "larger than 1 MiB");
}

#[test]
fn numbers_and_paths_are_converted() {
    let settings = load(
        &[],
        "SVC_STATE_DIR=~/svc",
        r#"{"graph_ru_per_minute": 0, "store_object_lock": true}"#,
    )
    .unwrap();
    assert_eq!(settings.store_object_lock, Some(true));
    assert_eq!(settings.graph_ru_per_minute, Some(0));
    assert_eq!(
        load(&[], "", r#"{"graph_ru_per_minute": 2500.0}"#).unwrap().graph_ru_per_minute,
        Some(2500)
    );
    assert_eq!(settings.state_dir, dirs::home_dir().map(|home| home.join("svc")));
}

#[test]
fn a_store_can_be_below_the_home_directory() {
    let location =
        load(&[("SVC_STORE_ENDPOINT", "file://~/backups")], "", "{}").unwrap().store_location();
    assert_eq!(
        location.unwrap(),
        StoreLocation::Directory(dirs::home_dir().unwrap().join("backups"))
    );
}

const OF_B: &str = "SVC_TENANT_ID=B\nSVC_CLIENT_ID=app\nSVC_STORE_ENDPOINT=file:///b\n\
    SVC_STORE_ACCESS_KEY=k\nSVC_STORE_SECRET_KEY=hunter\nSVC_ENCRYPTION_PASSPHRASE=hunter";

#[test]
fn a_source_that_names_another_tenant_lends_no_store_and_no_passphrase() {
    let of_b = load(&[("SVC_TENANT_ID", "b")], OF_B, "").unwrap();
    assert_eq!(of_b.store_location().unwrap(), StoreLocation::Directory("/b".into()));

    let in_environment = load(&[("SVC_TENANT_ID", "a")], OF_B, "").unwrap();
    for settings in [in_environment, of_b.for_tenant(TenantId::new("a").unwrap())] {
        assert_eq!(Layer::of(&settings).to_json(), serde_json::json!({"client_id": "app"}));
        assert_refused(
            settings.store_location().map(|_| Settings::default()),
            "belongs to tenant b",
        );
        assert_refused(settings.passphrase().map(|_| Settings::default()), "belongs to tenant b");
    }

    let shared =
        load(&[("SVC_TENANT_ID", "a")], OF_B, r#"{"store_endpoint": "file:///all"}"#).unwrap();
    assert_eq!(shared.store_location().unwrap(), StoreLocation::Directory("/all".into()));
    assert_eq!(shared.store_access_key, None);
}

#[test]
fn with_a_stack_another_tenants_source_lends_nothing_but_the_stack() {
    let settings = load(&[("SVC_TENANT_ID", "a")], format!("{OF_B}\nSVC_STACK=prod"), "").unwrap();
    assert!(Layer::of(&settings) == Layer::default());
    assert_eq!(settings.stack.as_deref(), Some("prod"));
}

#[test]
fn only_settings_that_say_nothing_of_a_store_mean_this_machines_disk() {
    let location = load(&[("SVC_STATE_DIR", "/state")], "", "").unwrap().store_location();
    assert_eq!(location.unwrap(), StoreLocation::Directory("/state/store".into()));
    for key in Key::all().filter(|key| key.is_about_store() && key.name() != "store_endpoint") {
        let value = if key.name() == "store_storage_class" { "STANDARD" } else { "true" };
        let settings =
            load(&[(&key.variable(), value), ("SVC_STATE_DIR", "/state")], "", "").unwrap();
        let expected = format!("SVC_STORE_ENDPOINT is not set, but {} is.", key.variable());
        assert_refused(settings.store_location().map(|_| settings), &expected);
    }
}
