//! The setting of a storage class.

use svc_shared::{ErrorKind, Result, Settings, StorageClass};

fn class_from(name: &str) -> Result<Option<StorageClass>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!(r#"{{"store_storage_class": "{name}"}}"#)).unwrap();
    Settings::from_file(file.path()).map(|settings| settings.store_storage_class)
}

#[test]
fn a_class_is_named_as_in_the_api_or_in_the_console() {
    use StorageClass::*;
    for class in [Standard, IntelligentTiering, StandardIa, OneZoneIa, GlacierInstantRetrieval] {
        assert_eq!(class_from(class.name()), Ok(Some(class)));
    }
    assert_eq!(class_from("Intelligent-Tiering"), Ok(Some(IntelligentTiering)));
    assert_eq!(class_from(""), Ok(None));
}

#[test]
fn an_archive_class_is_refused_with_the_reason_and_an_unknown_one_with_the_choices() {
    for (name, words) in [
        ("GLACIER", "until S3 has restored it"),
        ("deep_archive", "until S3 has restored it"),
        ("COLD", "the classes are INTELLIGENT_TIERING"),
    ] {
        let error = class_from(name).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(message.contains("store_storage_class") && message.contains(words), "{error}");
    }
}
