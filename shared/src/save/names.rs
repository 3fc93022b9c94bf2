//! Names for an archive's entries that cannot escape it or collide, wherever it is extracted.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

/// What Linux allows, and no less than Windows and macOS do. OneDrive counts characters.
const MAX_NAME_BYTES: usize = 255;
/// Anything longer after the last dot is not worth keeping in place.
const MAX_EXTENSION_BYTES: usize = 16;

/// Names the entries of an archive, which have to come parents first. The top has depth 0.
pub struct EntryNames {
    /// The archive's root, and the folders above the last entry, each with its own entry's name.
    folders: Vec<(String, TakenNames)>,
}

impl EntryNames {
    pub fn new() -> Self {
        Self { folders: vec![Default::default()] }
    }

    /// Returns the entry's name for a file of the folder at `depth`, and whether its last part
    /// differs from `own_name`.
    pub fn file(&mut self, depth: usize, own_name: &str) -> (String, bool) {
        self.folders.truncate(depth + 1);
        let (prefix, taken) = &mut self.folders[depth];
        let claimed = taken.claim(own_name);
        (format!("{prefix}{claimed}"), claimed != own_name)
    }

    /// As [`Self::file`] for a folder, which is from then on the one at `depth + 1`.
    pub fn folder(&mut self, depth: usize, own_name: &str) -> (String, bool) {
        let (mut name, is_renamed) = self.file(depth, own_name);
        name.push('/');
        self.folders.push((name.clone(), TakenNames::default()));
        (name, is_renamed)
    }
}

/// The names that are taken in one folder of an archive.
#[derive(Default)]
struct TakenNames(HashSet<String>);

impl TakenNames {
    /// Reserves and returns the name itself if it is safe and free, and otherwise the closest name
    /// that is.
    fn claim(&mut self, name: &str) -> String {
        let name = sanitize(name);
        let mut candidate = fit_with_suffix(&name, "");
        let mut number = 1;
        while !self.0.insert(collision_key(&candidate)) {
            number += 1;
            candidate = fit_with_suffix(&name, &format!(" ({number})"));
        }
        candidate
    }
}

/// Returns a name that no system reads as a path, a device, a stream or another file.
fn sanitize(name: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
    let name = with_safe_end(&name.replace(is_forbidden, "_"));
    let stem = name.split('.').next().unwrap_or_default().trim_end();
    if is_device(stem) {
        format!("_{name}")
    } else if is_short_alias(stem) {
        name.replace('~', "_")
    } else {
        name
    }
}

/// Windows drops dots and spaces from the end of a name. This also makes `.`, `..` and the empty
/// name safe.
fn with_safe_end(name: &str) -> String {
    let kept = name.trim_end_matches(['.', ' ']);
    if kept.is_empty() || kept != name { format!("{kept}_") } else { name.to_owned() }
}

fn is_device(stem: &str) -> bool {
    let stem = stem.to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    port.is_some_and(|number| number.parse::<char>().is_ok_and(char::is_numeric))
        || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*stem)
}

/// On NTFS and FAT, `REPORT~1.TXT` can be a second name of `Report for May.txt`.
fn is_short_alias(stem: &str) -> bool {
    stem.chars().count() <= 8
        && stem.rsplit_once('~').is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}

/// The name with a suffix before its extension, cut to the length that file systems allow.
pub fn fit_with_suffix(name: &str, suffix: &str) -> String {
    let dot = name.rfind('.').filter(|&dot| dot > 0 && name.len() - dot <= MAX_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let room = MAX_NAME_BYTES - suffix.len() - extension.len();
    with_safe_end(&format!("{}{suffix}{extension}", &stem[..stem.floor_char_boundary(room)]))
}

/// Returns a key that is equal for two names if any common file system treats them as one.
fn collision_key(name: &str) -> String {
    let is_ignored_by_hfs = |c: &char| {
        matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(c, '\u{206a}'..='\u{206f}' | '\u{feff}')
    };
    // Some compare in upper case and some in lower, which differs for letters such as ß, ı and ς.
    let folded = name.nfd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    folded.filter(|c| !is_ignored_by_hfs(c)).nfd().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_name_is_kept_to_the_byte() {
        let names = [
            "Ada's #1 + 10%.txt",
            ".gitignore",
            "Re\u{301}sume\u{301}",
            "会議 💡",
            "a..b",
            "console.log",
            "a~b",
        ];
        for name in names {
            assert_eq!(TakenNames::default().claim(name), name);
        }
    }

    #[test]
    fn no_name_means_anything_but_a_name() {
        for (name, expected) in [
            ("", "_"),
            (".", "_"),
            ("..", "_"),
            (".. ", "_"),
            ("../../etc/passwd", ".._.._etc_passwd"),
            (r"..\up", ".._up"),
            ("/root", "_root"),
            (r"C:\boot.ini", "C__boot.ini"),
            ("a.txt:stream", "a.txt_stream"),
            ("line\nbreak\0", "line_break_"),
            ("report.", "report_"),
            ("nul.tar.gz", "_nul.tar.gz"),
            ("Com¹ .txt", "_Com¹ .txt"),
            ("REPORT~1.TXT", "REPORT_1.TXT"),
        ] {
            assert_eq!(TakenNames::default().claim(name), expected);
        }
    }

    #[test]
    fn names_that_a_file_system_could_confuse_are_numbered() {
        for (first, second, expected) in [
            ("a.txt", "a.txt", "a (2).txt"),
            ("a.txt", "A.TXT", "A (2).TXT"),
            ("\u{e9}", "E\u{301}", "E\u{301} (2)"),
            ("Straße", "STRASSE", "STRASSE (2)"),
            ("οδος", "οδοσ", "οδοσ (2)"),
            ("ab", "a\u{200c}b", "a\u{200c}b (2)"),
            ("a:b", "a?b", "a_b (2)"),
            (".env", ".ENV", ".ENV (2)"),
        ] {
            let mut names = TakenNames::default();
            names.claim(first);
            assert_eq!(names.claim(second), expected);
            assert_ne!(names.claim(expected), expected);
        }
    }

    #[test]
    fn a_long_name_is_cut_between_characters_and_keeps_its_extension() {
        let mut names = TakenNames::default();
        let long = |last: char| format!("{}{last}.docx", "語".repeat(200));
        assert_eq!(names.claim(&long('a')), format!("{}.docx", "語".repeat(83)));
        assert_eq!(names.claim(&long('b')), format!("{} (2).docx", "語".repeat(82)));
        assert_eq!(
            names.claim(&format!("{} tail", "a".repeat(254))),
            format!("{}_", "a".repeat(254))
        );
    }
}
