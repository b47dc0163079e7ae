//! Windows programs, as reached through WSL or SSH. Their languages are not parsed: the text is cut
//! into commands, and each is known by its first words.

use super::catalogue::*;
use crate::{
    args::among,
    shell::{Call, Walk},
};

/// A command, and the words of which one must follow it if any are given.
const DESTRUCTIVE: [(&str, &str); 13] = [
    ("del erase rd rmdir", "/s /q /f"),
    ("remove-item ri rm del rd", "-recurse -r -force"),
    (
        "format format.com format-volume clear-disk diskpart remove-itemproperty set-itemproperty new-itemproperty",
        "",
    ),
    ("stop-computer restart-computer setx", ""),
    ("taskkill", "/f"),
    ("stop-process stop-service", "-force"),
    ("cipher", "/w"),
    ("icacls", "/reset everyone"),
    ("vssadmin wmic wbadmin", "delete"),
    ("bcdedit", "/set /delete"),
    ("reg", "add delete import copy restore load unload"),
    ("regedit", "/s"),
    ("sc", "stop delete"),
];
const PROGRAMS: &str = "cmd powershell pwsh taskkill diskpart cipher icacls vssadmin wmic wbadmin bcdedit reg regedit sc setx format.com";

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let name = call.name.to_ascii_lowercase();
    if !among(&name, PROGRAMS) && !call.name.starts_with(|c: char| c.is_ascii_uppercase()) {
        return;
    }
    let text = format!("{name} {}\n{}", call.args.join(" "), call.input).to_lowercase();
    let mut downloads = text.contains(crate::marks::DOWNLOAD) || text.contains("downloadstring");
    let mut evaluates = call.input.contains(crate::marks::DOWNLOAD);
    for command in text.split(['\n', ';', '|', '&', '{', '(']) {
        let words = command.split([' ', '"', '\'', ':']).filter(|word| !word.is_empty());
        let is_shell =
            |word: &&str| among(word, "cmd powershell pwsh bypass") || word.starts_with(['/', '-']);
        let (leading, mut words) = (words.clone().take_while(is_shell), words.skip_while(is_shell));
        walk.flag_if(
            name != "cmd" && { leading }.any(|flag| {
                flag == "-ec" || (flag.len() > 1 && "-encodedcommand".starts_with(flag))
            }),
            &RUN_DECODED,
        );
        let Some(first) = words.next() else { continue };
        downloads |= among(first, "iwr irm invoke-webrequest invoke-restmethod curl wget");
        evaluates |= among(first, "iex invoke-expression");
        let fits = |(names, needed): &(&str, &str)| {
            among(first, names)
                && (needed.is_empty() || words.clone().any(|word| among(word, needed)))
        };
        walk.flag_if(DESTRUCTIVE.iter().any(fits) && !command.contains("-whatif"), &WINDOWS);
    }
    walk.flag_if(downloads && evaluates, &RUN_DOWNLOAD);
}
