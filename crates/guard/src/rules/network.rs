//! Where a command connects, and what it sends there.

use super::catalogue::*;
use crate::{
    args::{Args, among},
    marks::{DOWNLOAD, SECRET},
    paths::name,
    shell::{Call, Walk},
};

/// Programs that print what another machine sends.
pub(crate) const FETCHERS: &str =
    "curl wget fetch http https xh aria2c lynx nc ncat netcat socat telnet";
const INSTALLERS: &str = "pip pip3 uv npm pnpm yarn cargo go gem docker scp sftp rsync ssh";
const METADATA_HOSTS: &str = "169.254.169.254 169.254.170.2 100.100.100.200 metadata.google.internal metadata.goog fd00:ec2::254";
/// Hosts that code is fetched from or keys are sent to, whose near misses are worth a question.
const WELL_KNOWN: &str = "github.com githubusercontent.com gitlab.com bitbucket.org npmjs.org npmjs.com \
    pythonhosted.org openai.com anthropic.com huggingface.co googleapis.com amazonaws.com";
/// Cyrillic and Greek letters that pass for Latin ones.
const DOUBLES: &str = "аеорсухіјѕԁӏһԛԝοαντρικ";

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let fetches = among(call.name, FETCHERS);
    if !fetches && !among(call.name, INSTALLERS) {
        return;
    }
    let args = Args::new(
        call.args,
        match call.name {
            "curl" => {
                "-o -d -F -T -H -X -u -A -e -b -c -w -m -x -K --output --data --data-binary --data-raw --data-urlencode --json --form --upload-file --header --request --user"
            }
            "wget" => "-O -P -o -U --output-document --post-file --post-data --body-file --header",
            _ => "",
        },
    );
    let sent = "-d -F -T --data --data-binary --data-urlencode --json --form --upload-file --post-file --body-file";
    args.operands
        .iter()
        .copied()
        .chain(args.values("--url --index-url --extra-index-url --registry"))
        .for_each(|word| host(walk, word, fetches || call.name == "ssh"));
    let mut secret =
        call.input.contains(SECRET) || call.args.iter().any(|arg| arg.contains(SECRET));
    for value in args.values(sent) {
        let whole =
            args.values("-T --upload-file --post-file --body-file").any(|file| file == value);
        let file = if whole {
            Some(value)
        } else {
            value.strip_prefix('@').or(value.split_once("=@").map(|(_, file)| file))
        };
        let home = format!("{}/", walk.context.home);
        secret |=
            file.is_some_and(|file| walk.read(&file.replacen("~/", &home, 1)).contains(SECRET));
    }
    walk.flag_if(secret && (fetches || call.name == "ssh"), &UPLOAD_SECRET);

    let by_name = args.operands.iter().map(|url| name(url.split('?').next().unwrap_or_default()));
    let saved: Vec<_> = match (
        call.name,
        args.value(if call.name == "curl" { "-o --output" } else { "-O --output-document" }),
    ) {
        ("curl" | "wget", Some(file)) => vec![file],
        ("curl", None) if args.has("-O --remote-name") => by_name.collect(),
        ("wget", None) => by_name.collect(),
        _ => Vec::new(),
    };
    for file in saved.into_iter().filter(|file| !among(file, "- /dev/null") && !file.is_empty()) {
        walk.write(file);
        walk.fill(file, DOWNLOAD.into(), false);
    }
    let serves = match call.name {
        "nc" | "ncat" | "netcat" => args.has("-e -c --exec --sh-exec"),
        "socat" => call.args.iter().any(|arg| {
            ["exec:", "system:"].iter().any(|kind| arg.to_lowercase().starts_with(kind))
        }),
        _ => false,
    };
    walk.flag_if(serves, &REVERSE_SHELL);
}

pub(super) fn hosts(walk: &mut Walk<'_>, words: &[String]) {
    words.iter().for_each(|word| host(walk, word, false));
}

/// Judges the host in a URL or in `user@host:path`; if `bare`, also one that stands alone.
pub(crate) fn host(walk: &mut Walk<'_>, word: &str, bare: bool) {
    let rest = match word.split_once("://") {
        Some((_, rest)) => rest,
        None if bare || (word.contains('@') && word.contains(':')) => word,
        None => return,
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default().to_lowercase();
    let (user, address) = authority.rsplit_once('@').unwrap_or(("", &authority));
    let host = address
        .strip_prefix('[')
        .map_or_else(|| address.split(':').next(), |six| six.split(']').next());
    let host = host.unwrap_or_default().trim_end_matches('.');
    walk.flag_if(among(host, METADATA_HOSTS) || among(host, "2852039166 0xa9fea9fe"), &METADATA);
    if host.contains('.') && !host.contains(char::is_whitespace) && host.len() < 256 {
        let shown =
            if host.contains("xn--") { idna::domain_to_unicode(host).0 } else { host.into() };
        walk.flag_if(
            is_look_alike(&shown) || WELL_KNOWN.split(' ').any(|known| user.ends_with(known)),
            &LOOK_ALIKE_HOST,
        );
    }
}

fn is_look_alike(host: &str) -> bool {
    let mixed = |label: &str| {
        let letters = || label.chars().filter(|c| c.is_alphabetic());
        let passes = |c: char| c.is_ascii() || DOUBLES.contains(c);
        letters().any(|c| DOUBLES.contains(c))
            && (letters().any(|c| c.is_ascii()) || letters().all(passes))
    };
    let domain = host.rmatch_indices('.').nth(1).map_or(host, |(at, _)| &host[at + 1..]);
    let near = |known: &str| {
        let prefixed = host.starts_with(&format!("{known}.")) && !domain.starts_with("com.");
        prefixed || strsim::damerau_levenshtein(&domain.replace("rn", "m"), known) <= 1
    };
    !among(domain, WELL_KNOWN)
        && (host.split('.').any(mixed)
            || WELL_KNOWN
                .split(' ')
                .filter(|known| known.len().abs_diff(domain.len()) < 3 || host.starts_with(known))
                .any(near))
}
