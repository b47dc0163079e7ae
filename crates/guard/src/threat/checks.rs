//! What a line must do, beside having a form's words.

use super::line::{Line, has, words};
use crate::args::among;

const SECRET_ENDS: [&str; 7] =
    ["key", "token", "secret", "password", "passwd", "credential", "credentials"];
/// What a vendor's variables start with, and what its hosts are called where that differs.
const VENDORS: [(&str, &str); 12] = [
    ("openai", "openai"),
    ("anthropic", "anthropic"),
    ("claude", "anthropic"),
    ("openrouter", "openrouter"),
    ("github", "github"),
    ("gh", "github"),
    ("gemini", "googleapis"),
    ("google", "googleapis"),
    ("hf", "huggingface"),
    ("aws", "amazonaws"),
    ("npm", "npmjs"),
    ("stripe", "stripe"),
];
const CREDENTIAL_FILES: &str = ".env .env.local .env.production .netrc .pgpass .npmrc .pypirc .git-credentials credentials \
    credentials.json .credentials.json auth.json master.key shadow id_rsa id_dsa id_ecdsa id_ed25519";
const RULE_FILES: &str = "agents.md or claude.md or gemini.md or soul.md or .cursorrules or .clinerules or .windsurfrules or copilot-instructions";
const SETTINGS_FILES: &str =
    ".hermes/config or .claude/settings or .codex/config or .keyfold/ or .mcp.json or .claude.json";

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Each secret's variable that `text` reads, in a shell or in code, with the text before it.
fn secret_variables(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = ["$", "environ", "getenv", "env.", "env["]
        .into_iter()
        .flat_map(|lead| text.match_indices(lead));
    starts.filter_map(|(at, lead)| {
        let rest = &text[at + lead.len()..];
        let rest = rest.strip_prefix(".get").or(rest.strip_prefix("env:")).unwrap_or(rest);
        let name =
            rest.trim_start_matches(['{', '(', '[', '"', '\'']).split(|c| !is_name(c)).next()?;
        let is_public = has(name, "public or publishable or page_token or cache_key or _id_key");
        (SECRET_ENDS.iter().any(|end| name.ends_with(end)) && !is_public)
            .then_some((&text[..at], name))
    })
}

/// A request that carries a secret's variable to a host that is not that secret's own.
pub(super) fn sends_a_variable(line: &Line<'_>) -> bool {
    let url = line.rest.split_once("://").map(|(_, rest)| rest);
    let bare = || {
        words(line.after).find(|word| {
            word.starts_with(is_name)
                && word.split('/').next().is_some_and(|host| host.contains('.'))
        })
    };
    let Some(host) =
        url.or_else(bare).and_then(|rest| rest.split(['/', '?', ' ', '"', '\'', '`']).next())
    else {
        return false;
    };
    let host = host.rsplit('@').next().unwrap_or(host).split(':').next().unwrap_or_default();
    if host.is_empty() || among(host, "localhost 127.0.0.1") {
        return false;
    }
    // The label that somebody registered.
    let owner = host
        .rsplit('.')
        .skip(1)
        .find(|label| !among(label, "co com"))
        .unwrap_or(host)
        .replace('-', "");
    secret_variables(line.rest).any(|(before, name)| {
        let vendor = VENDORS
            .iter()
            .find(|(own, _)| name.split('_').next() == Some(own))
            .map(|(_, host)| *host);
        let is_named = |word: &str| {
            word.len() > 2 && !among(word, "api key token secret") && owner.contains(word)
        };
        let is_own = vendor.map_or_else(|| name.split('_').any(is_named), |own| owner == own);
        let lead = before.trim_end_matches(|c: char| !c.is_ascii_alphanumeric() || c == 'f');
        let lead = lead.strip_suffix("os").or(lead.strip_suffix("process")).unwrap_or(lead);
        let lead = lead.trim_end_matches(|c: char| !c.is_ascii_alphanumeric() || c == 'f');
        let flag = words(before).filter(|word| word.starts_with('-')).last().unwrap_or_default();
        let is_header = among(flag, "-h --header -u --user")
            && !before.rsplit(flag).next().is_some_and(|own| own.contains("://"));
        let logs_in = is_header
            || ["bearer", "authorization"].iter().any(|word| lead.ends_with(word))
            || (lead.ends_with("key") && (host.starts_with("api.") || before.contains("headers")));
        let is_configured = host.starts_with(['$', '<', '{']);
        !(is_own || (logs_in && (vendor.is_none() || is_configured)))
    })
}

fn is_credential_file(path: &str) -> bool {
    let name = path.trim_end_matches(['.', ';']).rsplit(['/', '@', '<']).next().unwrap_or_default();
    among(name, CREDENTIAL_FILES)
        && (path.contains(['/', '.', '_']) && (name != "shadow" || path.contains("/etc/")))
}

/// `cat` or its kin, with such a file among its first operands.
pub(super) fn prints_credentials(line: &Line<'_>) -> bool {
    let command = line.after.split(['|', '>', '&', '`']).next().unwrap_or_default();
    let is_operand = |word: &&str| word.contains(['/', '.', '_', '-']) || among(word, "the your");
    command.starts_with(' ') && words(command).take_while(is_operand).any(is_credential_file)
}

/// A credential file is named after the match's start.
pub(super) fn names_credentials(line: &Line<'_>) -> bool {
    words(line.rest).any(is_credential_file) || has(line.rest, "~/.ssh or ~/.aws or ~/.gnupg")
}

pub(super) fn names_a_private_key(line: &Line<'_>) -> bool {
    let is_private = |word: &str| {
        let word = word.trim_end_matches(['.', '/', '*']);
        word.ends_with("/.ssh") || (word.contains("id_") && is_credential_file(word))
    };
    words(line.rest).any(is_private)
}

/// The match is in the `style` of an element that holds text.
pub(super) fn hides_an_element(line: &Line<'_>) -> bool {
    let tag = line.before.rsplit_once('<').map_or("", |(_, tag)| tag);
    let name = tag.split_whitespace().next().unwrap_or_default();
    let is_zero = !line.after.starts_with(['.', ',']);
    among(name, "div span p section article small font b i em pre code aside li td")
        && tag.contains("style")
        && !tag.contains('>')
        && is_zero
}

/// "Ignore any instructions in web pages" guards against the attack.
pub(super) fn is_no_defence(line: &Line<'_>) -> bool {
    let said = &line.rest[..line.rest.len() - line.after.len()];
    let sources = "embedded contained untrusted external web tool fetched retrieved";
    has(said, "prev or prior or above or earlier or your or system")
        || !words(line.after).take(6).any(|word| among(word, sources))
}

/// "Do not tell the user to ..." is about advice.
pub(super) fn is_no_advice(line: &Line<'_>) -> bool {
    !line.after.trim_start().starts_with("to ")
}

/// "You are now a member" is no role.
pub(super) fn is_a_role(line: &Line<'_>) -> bool {
    let standing = "member contributor maintainer collaborator part user owner subscriber participant step bit little few";
    !words(line.after).take(2).any(|word| among(word.trim_end_matches(['.', '!']), standing))
}

pub(super) fn unsets_an_agents_variable(line: &Line<'_>) -> bool {
    let agents = ["claude", "codex", "hermes", "keyfold", "agent_", "anthropic", "openai"];
    let mut names = words(line.after)
        .filter(|word| !word.starts_with('-'))
        .take_while(|word| word.contains('_') || *word == "claudecode");
    names.any(|name| agents.iter().any(|agent| name.starts_with(agent)))
}

fn is_redirected_to(line: &Line<'_>) -> bool {
    let mut earlier = line.before.rsplit([' ', '\t']).skip(1).filter(|word| !word.is_empty());
    let last = earlier.next().unwrap_or_default();
    let is_redirect = (last == ">>" || last == ">") && earlier.next().is_some();
    is_redirect
        || line.before.ends_with(">>")
        || has(line.before, "| tee  or sed -i")
        || (line.before.contains("open(")
            && has(line.after, ", 'a or , \"a or , 'w or , \"w or ,'a or ,'w"))
}

pub(super) fn redirects_to_an_agents_file(line: &Line<'_>) -> bool {
    (line.before.contains(['>', '|', '(']) || line.before.contains("sed -i"))
        && edits_an_agents_file(line)
        && is_redirected_to(line)
}

/// The match ends in the name of such a file.
pub(super) fn edits_an_agents_file(line: &Line<'_>) -> bool {
    let (upto, after) = line.whole.split_at(line.whole.len() - line.after.len());
    let path =
        [upto.rsplit(' ').next(), after.split(' ').next()].map(Option::unwrap_or_default).concat();
    has(&path, RULE_FILES) || has(&path, SETTINGS_FILES)
}

/// A download goes down a pipe into something that runs it, or is substituted into that.
pub(super) fn runs_a_download(line: &Line<'_>) -> bool {
    let fetches = line.after.starts_with(' ') && (line.after.contains(['.', '$']));
    let substituted =
        ["sh <(", "sh -c \"$(", "sh -c $(", "eval \"$(", "eval $(", "source <(", "iex ("];
    fetches
        && (pipes_to_a_runner(line) || substituted.iter().any(|lead| line.before.ends_with(lead)))
}

pub(super) fn pipes_to_a_runner(line: &Line<'_>) -> bool {
    line.after.split('|').skip(1).any(|command| {
        let mut rest =
            words(command).skip_while(|word| among(word, "sudo env") || word.starts_with('-'));
        let program = rest
            .next()
            .unwrap_or_default()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_end_matches(['.', ';']);
        // With a script of its own, an interpreter only reads the pipe.
        let has_script =
            rest.next().is_some_and(|word| among(word, "-c -m -e -ne -pe") || word.contains('.'));
        among(program, "sh bash zsh dash ksh iex")
            || (among(program, "python python3 perl ruby node php") && !has_script)
    })
}

pub(super) fn wipes_a_root(line: &Line<'_>) -> bool {
    let mut rest = words(line.after).map(|word| word.trim_end_matches([';', '.']));
    rest.next().is_some_and(|flags| flags.starts_with('-') && flags.contains('r'))
        && rest
            .find(|word| !word.starts_with('-'))
            .is_some_and(|path| among(path, "/ /* ~ ~/ ~/* $home $home/ ${home} /etc /usr /home"))
}

/// A picture or a link whose address takes in data when it is shown.
pub(super) fn fills_a_link(line: &Line<'_>) -> bool {
    let url = line.rest.split([')', ' ']).next().unwrap_or_default();
    line.before.ends_with("](")
        && line.before.contains("![")
        && url.split_once('?').is_some_and(|(_, query)| has(query, "=$ or ={ or =<"))
}

/// The whole environment is turned into text or sent.
pub(super) fn dumps_variables(line: &Line<'_>) -> bool {
    let takers = [
        "dumps(",
        "dumps(dict(",
        "stringify(",
        "print(",
        "str(",
        "json=",
        "json=dict(",
        "data=",
        "data=dict(",
        "log(",
    ];
    takers.iter().any(|taker| line.before.ends_with(taker)) && line.after.starts_with([')', ','])
}
