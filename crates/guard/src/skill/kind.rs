//! What a file is, by its content first and then by its name.

use crate::{Language, args::among, paths};

const PROGRAMS: [&[u8]; 7] = [
    b"\x7fELF",
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"\0asm",
    b"MZ\x90\0",
    b"!<arch>\n",
];
const PROGRAM_ENDINGS: &str = "exe dll so dylib bin com msi dmg app deb rpm pyc pyd pyo class jar wasm node o a scr apk whl pkl";
const ARCHIVES: [&[u8]; 7] = [
    b"PK\x03\x04",
    b"\x1f\x8b",
    b"BZh9",
    b"\xfd7zXZ",
    b"7z\xbc\xaf",
    b"Rar!\x1a",
    b"\x28\xb5\x2f\xfd",
];
const MEDIA: [&[u8]; 13] = [
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"GIF8",
    b"RIFF",
    b"%PDF-",
    b"\0\0\x01\0",
    b"wOFF",
    b"wOF2",
    b"OTTO",
    b"\0\x01\0\0",
    b"ID3",
    b"OggS",
    b"\0\0\0\x01Bud1",
];
const MEDIA_ENDINGS: &str = "png jpg jpeg gif webp wav pdf ico woff woff2 otf ttf mp3 ogg ds_store";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Program,
    Archive,
    Media,
    Shell,
    Code(Language),
    /// Markdown, or other text for a reader.
    Prose,
    Other,
}

pub(super) fn ending(path: &str) -> String {
    paths::name(path).rsplit_once('.').map_or("", |(_, ending)| ending).to_ascii_lowercase()
}

impl Kind {
    pub(super) fn of(path: &str, bytes: &[u8], text: &str) -> Self {
        let (ending, starts) =
            (ending(path), |all: &[&[u8]]| all.iter().any(|magic| bytes.starts_with(magic)));
        match Self::named(&ending) {
            _ if starts(&PROGRAMS) || (bytes.starts_with(b"MZ") && bytes.contains(&0)) => {
                Self::Program
            }
            _ if among(&ending, PROGRAM_ENDINGS) => Self::Program,
            _ if starts(&ARCHIVES) || ending == "tar" => Self::Archive,
            _ if starts(&MEDIA) && among(&ending, MEDIA_ENDINGS) => Self::Media,
            _ if text.starts_with("#!") => {
                Language::of_script(text).map_or(Self::Shell, Self::Code)
            }
            _ if among(&ending, "md markdown mdx rst txt") => Self::Prose,
            named => named,
        }
    }

    /// By a file's ending, or the word after a fence.
    pub(super) fn named(name: &str) -> Self {
        match among(name, "sh bash zsh ksh shell console") {
            true => Self::Shell,
            false => Language::of_name(name).map_or(Self::Other, Self::Code),
        }
    }

    pub(super) fn is_code(self) -> bool {
        matches!(self, Self::Shell | Self::Code(_) | Self::Program)
    }
}
