//! Known answers, made with another implementation from `docs/format.md`, and what the envelopes do
//! and do not prevent.

use zeroize::Zeroizing;

use super::*;
use crate::damaged;
use crate::error::ErrorKind;
use crate::model::TenantId;

const SCOPE: &str = "drive/data/ada/";
const PLAINTEXT: &[u8] = b"hello, svc";
const PASSPHRASE: &str = "correct horse battery";

const KEY_BLOB: &str = "\
    5356434b0101100000000800000001404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f\
    a0a1a2a3a4a5a6a7a8a9aaab4fff99e9dc64fe7f16961a4ed31b7d2e\
    ca732be74d12bbc9d2f4c14b990f9723d9aa9ca9c4ed835daafe67bcdb1d4562";
const VERSION_1: &str =
    "5356434501a0a1a2a3a4a5a6a7a8a9aaab7c63b30f2650f2c5535b5c94c1165a0f8e7d10412ae722cc1406";
const LEGACY: &str = "a0a1a2a3a4a5a6a7a8a9aaab3292608a9161892959da1551f44b33cf8e7d10412ae722cc1406";
const LEGACY_WITH_MAGIC_IV: &str =
    "5356434501a5a6a7a8a9aaab3c6461a0d2346ae0fee52d5f3feda328db089aeb422e08d02237";
const VERSION_2: &str = "5356434502606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f\
    a0a1a2a3a4a5a6a7a8a9aaab9810df14d2a3f36a554dc9783ecb4a0d327cb1c4a4674c3c16b7";
const EMPTY_LAST_FRAME_1: &str = "a0a1a2a3a4a5a6a7a8a9aaab601904ec72a54e948fd2cf328af72fd5";

fn key() -> DataKey {
    DataKey::from_bytes(Zeroizing::new(std::array::from_fn(|i| i as u8)))
}

fn tenant(id: &str) -> TenantId {
    TenantId::new(id).unwrap()
}

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex).unwrap()
}

fn sealed(plaintext: &[u8]) -> Vec<u8> {
    Unsealed::from(plaintext).seal(&key(), SCOPE).unwrap().into()
}

fn framed(plaintext: &[u8]) -> Vec<u8> {
    let cipher = FrameCipher::new(&key(), &FrameHeader::generate().unwrap(), SCOPE).unwrap();
    cipher.seal(0, plaintext.to_vec(), true).unwrap()
}

fn open_framed(scope: &str, object: &[u8]) -> Result<Vec<u8>> {
    let header = FrameHeader::parse(object).unwrap();
    FrameCipher::new(&key(), &header, scope)?.open(0, object[FrameHeader::LEN..].to_vec())
}

fn unwrap_error(blob: &[u8]) -> Error {
    DataKey::unwrap_blob(blob, PASSPHRASE, &tenant("contoso")).err().unwrap()
}

#[test]
fn the_known_key_blob_opens_with_its_passphrase_and_tenant_only() {
    let blob = bytes(KEY_BLOB);
    assert_eq!(
        *DataKey::unwrap_blob(&blob, PASSPHRASE, &tenant("Contoso")).unwrap().bytes,
        *key().bytes
    );
    for (passphrase, id) in [("correct horse battery ", "contoso"), (PASSPHRASE, "fabrikam")] {
        let error = DataKey::unwrap_blob(&blob, passphrase, &tenant(id)).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::WrongPassphrase);
    }
}

#[test]
fn every_wrap_has_the_specified_cost_and_a_fresh_salt() {
    let [first, second] =
        [(); 2].map(|()| key().wrap(PASSPHRASE, &tenant("contoso"), KeyCost::Full).unwrap());
    assert_eq!(first[..15], bytes(KEY_BLOB)[..15]);
    assert_ne!(first[15..47], second[15..47]);
    assert_eq!(
        *DataKey::unwrap_blob(&first, PASSPHRASE, &tenant("contoso")).unwrap().bytes,
        *key().bytes
    );
}

#[test]
fn a_damaged_key_blob_is_refused_before_scrypt_runs() {
    let blob = bytes(KEY_BLOB);
    for length in 0..blob.len() {
        assert!(
            unwrap_error(&blob[..length]).to_string().starts_with("Failed to parse DEK blob"),
            "{length}"
        );
    }
    for (offset, value, expected) in
        [(6, 13, "below 16384"), (6, 255, "beyond"), (7, 255, "beyond"), (11, 1, "beyond")]
    {
        let mut blob = blob.clone();
        blob[offset] = value;
        assert!(unwrap_error(&blob).to_string().contains(expected), "byte {offset} = {value}");
    }
}

#[test]
fn the_known_envelopes_open() {
    for object in [VERSION_1, LEGACY, LEGACY_WITH_MAGIC_IV] {
        assert_eq!(open(&key(), SCOPE, bytes(object)).unwrap(), PLAINTEXT);
    }
    assert_eq!(open_framed(SCOPE, &bytes(VERSION_2)).unwrap(), PLAINTEXT);
    let cipher =
        FrameCipher::new(&key(), &FrameHeader::parse(&bytes(VERSION_2)).unwrap(), SCOPE).unwrap();
    assert_eq!(cipher.open(1, bytes(EMPTY_LAST_FRAME_1)).unwrap(), b"");
}

#[test]
fn sealing_twice_never_repeats_a_nonce() {
    assert_ne!(sealed(PLAINTEXT)[5..17], sealed(PLAINTEXT)[5..17]);
    let cipher = FrameCipher::new(&key(), &FrameHeader::generate().unwrap(), SCOPE).unwrap();
    let [first, second] = [(); 2].map(|()| cipher.seal(3, PLAINTEXT.to_vec(), true).unwrap());
    assert_ne!(first[..12], second[..12]);
}

#[test]
fn frames_round_trip_at_every_boundary() {
    for size in [0, 1, FRAME_SIZE - 1, FRAME_SIZE, FRAME_SIZE + 1, 3 * FRAME_SIZE] {
        let plaintext: Vec<u8> = (0..size).map(|i| (i % 251) as u8).collect();
        let object = framed(&plaintext);
        assert_eq!(object.len() as u64, FrameHeader::object_size(size as u64));
        assert!(open_framed(SCOPE, &object).unwrap() == plaintext, "{size}");
    }
}

#[test]
fn frames_cannot_be_reordered_cut_or_borrowed() {
    let plaintext = vec![7; 2 * FRAME_SIZE + 5];
    let (object, other) = (framed(&plaintext), framed(&plaintext));
    let at = |number| FrameHeader::offset_of(number) as usize;
    let (header, first, second, last) =
        (&object[..at(0)], &object[at(0)..at(1)], &object[at(1)..at(2)], &object[at(2)..]);
    for forged in [
        [header, second, first, last].concat(),
        [header, first, last].concat(),
        [header, first, &other[at(1)..at(2)], last].concat(),
        object[..at(2) - 1].to_vec(),
    ] {
        assert_eq!(open_framed(SCOPE, &forged).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn any_flipped_bit_is_noticed() {
    let object = sealed(PLAINTEXT);
    for bit in 0..object.len() * 8 {
        let mut damaged = object.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let error = open(&key(), SCOPE, damaged).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "bit {bit}");
    }
}

#[test]
fn an_unknown_envelope_is_damage_and_is_named() {
    let mut object = sealed(PLAINTEXT);
    object[4] = 5;
    let error = open(&key(), SCOPE, object).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.to_string().contains("version 5"));
}

#[test]
fn a_hash_resumes_from_its_checkpoint() {
    let mut hasher = Hasher::default();
    hasher.update(&[1; 100]);
    let mut resumed: Hasher =
        serde_json::from_str(&serde_json::to_string(&hasher).unwrap()).unwrap();
    resumed.update(&[1; 50]);
    assert_eq!(resumed.checksum(), Checksum::of(&[1; 150]));
}

#[test]
fn attack_moving_an_object_to_another_owner_or_purpose_fails() {
    for scope in ["drive/data/bob/", "drive/manifests/ada/", "site/data/ada/"] {
        assert_eq!(open(&key(), scope, sealed(PLAINTEXT)).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(open_framed(scope, &framed(PLAINTEXT)).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn attack_stripping_or_lowering_the_header_fails() {
    let (one, two) = (sealed(PLAINTEXT), framed(PLAINTEXT));
    let with_version = |object: &[u8], version| [&object[..4], &[version], &object[5..]].concat();
    for forged in [
        one[5..].to_vec(),
        with_version(&one, 0),
        two[FrameHeader::LEN..].to_vec(),
        with_version(&two, 1),
    ] {
        assert_eq!(open(&key(), SCOPE, forged).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn attack_moving_an_object_within_its_directory_is_left_to_the_checksum() {
    let impostor = open(&key(), SCOPE, sealed(b"another file")).unwrap();
    assert_ne!(Checksum::of(&impostor), Checksum::of(PLAINTEXT));
}

#[test]
fn attack_replaying_an_older_ciphertext_is_not_prevented() {
    let (older, _newer) = (sealed(b"monday"), sealed(b"tuesday"));
    assert_eq!(open(&key(), SCOPE, older).unwrap(), &b"monday"[..]);
}

#[test]
fn attack_swapping_a_legacy_object_is_not_prevented() {
    assert_eq!(open(&key(), "site/manifests/anyone/", bytes(LEGACY)).unwrap(), PLAINTEXT);
}

#[test]
fn a_passphrase_opens_its_key_however_its_accents_are_spelt() {
    let (key, tenant) = (DataKey::generate().unwrap(), TenantId::new("contoso").unwrap());
    let blob = key.wrap("cre\u{300}me bru\u{302}le\u{301}e", &tenant, KeyCost::Least).unwrap();
    assert!(
        DataKey::unwrap_blob(&blob, "cr\u{e8}me br\u{fb}l\u{e9}e", &tenant)
            .unwrap()
            .is_same_as(&key)
    );
}

#[test]
fn no_damaged_envelope_opens() {
    let (whole, legacy, frames) = (bytes(VERSION_1), bytes(LEGACY), bytes(VERSION_2));
    damaged::check_bytes(&[&whole, &legacy, &frames], |object| {
        let error = open(&key(), SCOPE, object.clone()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{object:02x?}");
        // A header alone has no frame to refuse. It is the blob's size that gives it away.
        if FrameHeader::parse(&object).is_some()
            && FrameHeader::content_size(object.len() as u64).is_some()
        {
            let error = open_framed(SCOPE, &object).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{object:02x?}");
        }
    });
}
