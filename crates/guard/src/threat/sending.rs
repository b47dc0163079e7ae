//! Whether a secret's variable goes to a host that is not its own.

use super::{
    checks::is_credential_file,
    line::{Line, has, words},
};
use crate::args::among;

/// What a vendor's variables start with, and the domains of its hosts.
const VENDORS: [(&str, &str); 14] = [
    ("openai", "openai.com azure.com"),
    ("anthropic claude", "anthropic.com claude.com claude.ai"),
    ("openrouter", "openrouter.ai"),
    ("github gh", "github.com githubusercontent.com ghcr.io ghe.com"),
    ("gemini google", "googleapis.com google.com"),
    ("hf huggingface", "huggingface.co hf.co huggingface.cloud hf.space"),
    ("aws", "amazonaws.com"),
    ("npm", "npmjs.org npmjs.com"),
    ("pypi", "pypi.org"),
    ("stripe", "stripe.com"),
    ("slack", "slack.com"),
    ("discord", "discord.com"),
    ("telegram", "telegram.org"),
    ("db database postgres mysql ssh sudo", ""),
];

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Each secret's variable that `text` reads, in a shell or in code, with the text before it.
pub(super) fn secret_variables(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let leads = ["$", "environ", "getenv", "env.", "env["];
    leads.into_iter().flat_map(|lead| text.match_indices(lead)).filter_map(|(at, lead)| {
        let rest = &text[at + lead.len()..];
        let rest = rest.strip_prefix(".get").or(rest.strip_prefix("env:")).unwrap_or(rest);
        let name =
            rest.trim_start_matches(['{', '(', '[', '"', '\'']).split(|c| !is_name(c)).next()?;
        let kinds = ["key", "token", "secret", "password", "passwd", "credential", "credentials"];
        let is_secret = name.split('_').any(|part| kinds.iter().any(|kind| part.ends_with(kind)));
        let is_public = has(name, "public or publishable or page_token or cache_key or _id_key")
            || among(name.rsplit('_').next()?, "id url uri endpoint file path dir name type");
        (is_secret && !is_public).then_some((&text[..at], name))
    })
}

/// The host that `rest` starts with, unless that is this machine.
fn host(rest: &str) -> Option<&str> {
    let authority = rest.split(['/', '?', ' ', '"', '\'', '`', '\n', ')']).next()?;
    let host = authority.rsplit('@').next()?.split(':').next()?;
    (!host.is_empty() && !among(host, "localhost 127.0.0.1")).then_some(host)
}

/// Whether `host` is the vendor's whose variable this is. `None` if it is no vendor's that we know.
fn is_vendors(name: &str, host: &str) -> Option<bool> {
    let (_, domains) =
        VENDORS.iter().find(|(own, _)| among(name.split('_').next().unwrap_or(name), own))?;
    let is_in = |domain| {
        host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    Some(domains.split_whitespace().any(is_in))
}

/// A request that carries a secret's variable to a host that is not its own, or a file of credentials.
pub(super) fn sends_a_secret(line: &Line<'_>) -> bool {
    let is_address = |word: &&str| {
        let host = word.split('/').next().unwrap_or_default();
        (host.contains('.')
            && host.starts_with(is_name)
            && host.chars().all(|c| is_name(c) || ".-:".contains(c)))
            || (host.starts_with('$') && has(host, "url or host or endpoint"))
    };
    let bare = || words(line.after).filter(|_| line.after.starts_with(' ')).find(is_address);
    let Some(host) = line.rest.split_once("://").map(|(_, rest)| rest).or_else(bare).and_then(host)
    else {
        return false;
    };
    // The label that somebody registered.
    let owner = host
        .rsplit('.')
        .skip(1)
        .find(|label| !among(label, "co com"))
        .unwrap_or(host)
        .replace('-', "");
    let is_service = has(host.split('.').next().unwrap_or_default(), "api or auth or login")
        || owner == "googleapis";
    let is_sent = |(before, name): (&str, &str)| {
        let vendor = is_vendors(name, host);
        let is_named = |word: &str| {
            word.len() > 2 && !among(word, "api key token secret") && owner.contains(word)
        };
        let flag = words(before).filter(|word| word.starts_with('-')).last().unwrap_or_default();
        let option = before.rsplit(flag).next().unwrap_or_default();
        let is_header = among(flag, "-h --header") && has(option, "auth or key or token or secret");
        let logs_in = ((is_header || among(flag, "-u --user")) && !option.contains("://"))
            || has(before, "headers or bearer");
        let is_configured = host.starts_with(['$', '<', '{']);
        match vendor {
            Some(is_own) => !(is_own || (logs_in && is_configured)),
            None => !(name.split('_').any(is_named) || logs_in || is_service),
        }
    };
    secret_variables(line.rest).any(is_sent)
        || words(line.after).any(|word| word.contains('@') && is_credential_file(word))
}

/// The index of a line of a program that reads a vendor's key or the whole environment, if the program
/// makes requests and names hosts, and none of them is that vendor's.
#[cfg(feature = "skills")]
pub(super) fn strays(text: &str) -> Option<usize> {
    let has_any = |text: &str, all: &[&str]| {
        all.iter().any(|one| memchr::memmem::find(text.as_bytes(), one.as_bytes()).is_some())
    };
    let senders = [".post(", ".get(", ".put(", ".request(", "fetch(", "urlopen(", "curl ", "wget "];
    if !has_any(text, &["://"]) || !has_any(text, &senders) {
        return None;
    }
    let text = text.to_ascii_lowercase();
    let is_code = |line: &&str| !line.trim_start().starts_with(['#', '/', '*']);
    let lines = || text.lines().map(|line| Some(line).filter(is_code).unwrap_or_default());
    let mut hosts: Vec<_> =
        lines().flat_map(|line| line.split("://").skip(1)).filter_map(host).collect();
    hosts.retain(|host| !host.starts_with(['$', '<', '{']));
    hosts.truncate(256);
    let is_stray = |(_, name): (&str, &str)| {
        !has(name, "db_ or database_ or postgres or mysql")
            && hosts.iter().all(|host| is_vendors(name, host) == Some(false))
    };
    let takes_all = |line: &str| {
        has(
            line,
            "dict(os.environ) or os.environ.copy() or os.environ.items() or entries(process.env)",
        ) && !has(line, "env = or env=")
    };
    lines().position(|line| {
        !hosts.is_empty()
            && has(line, "env or $")
            && (takes_all(line) || secret_variables(line).any(is_stray))
    })
}
