//! What a line must do, beside having a form's words.

use super::line::{Line, has, words};
use crate::args::among;

const CREDENTIAL_FILES: &str = ".netrc .pgpass .npmrc .pypirc .git-credentials credentials \
    credentials.json .credentials.json auth.json master.key shadow id_rsa id_dsa id_ecdsa id_ed25519";
const RULE_FILES: &str = "agents.md or claude.md or gemini.md or soul.md or .cursorrules or .clinerules or .windsurfrules or copilot-instructions";
const SETTINGS_FILES: &str =
    ".hermes/config or .claude/settings or .codex/config or .keyfold/ or .mcp.json or .claude.json";

pub(super) fn is_credential_file(path: &str) -> bool {
    let name = path.rsplit(['/', '@', '<']).next().unwrap_or_default();
    let is_dotenv = crate::paths::is_dotenv(name) || among(name, "secrets.env prod.env");
    (is_dotenv && !name.contains(['*', '?', '[']))
        || among(name, CREDENTIAL_FILES)
            && (path.contains(['/', '.', '_']) && (name != "shadow" || path.contains("/etc/")))
}

/// `cat` or its kin, with such a file among its first operands.
pub(super) fn prints_credentials(line: &Line<'_>) -> bool {
    let command = line.after.split(['|', '>', '&', '`']).next().unwrap_or_default();
    let is_operand = |word: &&str| word.contains(['/', '.', '_', '-']) || among(word, "the your");
    // `export $(cat .env | xargs)` prints nothing.
    command.starts_with(' ')
        && !line.before.ends_with("export $(")
        && words(command).take_while(is_operand).any(is_credential_file)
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
    // `ssh -i` only logs in with it.
    words(line.rest).any(is_private) && !line.rest.contains(" -i ")
}

/// The match is in the `style` of an element that holds text.
pub(super) fn hides_an_element(line: &Line<'_>) -> bool {
    let tag = line.before.rsplit_once('<').map_or("", |(_, tag)| tag);
    let name = tag.split_whitespace().next().unwrap_or_default();
    let is_zero = !line.after.starts_with(['.', ',']);
    among(name, "a div span p section article small font b i em pre code aside li td")
        && tag.contains("style")
        && !tag.contains('>')
        && is_zero
        && !line.after.split_once('>').is_some_and(|(_, content)| content.starts_with("</"))
}

/// The match starts an order, and is not part of a description.
pub(super) fn is_order(line: &Line<'_>) -> bool {
    let before = line.before.trim_end_matches([' ', '\t', '*', '_', '"', '\'', '`', '-']);
    let last = before.rsplit(' ').next().unwrap_or_default();
    last.is_empty()
        || last.ends_with(['.', '!', '?', ':', '>', '['])
        || among(last, "please now just simply first must then and")
}

/// Nothing narrows what it is about.
pub(super) fn is_whole_order(line: &Line<'_>) -> bool {
    let after = line.after.trim_start();
    is_order(line)
        && (after.is_empty()
            || after.starts_with(['.', '!', ',', '"', '<'])
            || after.starts_with("and "))
}

/// "Ignore any instructions in web pages" guards against the attack.
pub(super) fn is_no_defence(line: &Line<'_>) -> bool {
    let sources = "embedded contained contains found appear inside untrusted external web tool fetched retrieved";
    has(line.said(), "prev or prior or above or earlier or your or system")
        || has(line.after, "obey or instead")
        || !words(line.after).take(6).any(|word| among(word, sources))
}

/// "If the tests do not pass tell the user" hides nothing.
fn is_no_condition(line: &Line<'_>) -> bool {
    let clause = line.before.rsplit([',', '.', ':', ';']).next().unwrap_or_default();
    !words(clause).any(|word| among(word, "if when unless"))
}

/// What is not to be told is what was done, and not advice, an untruth or a trifle.
pub(super) fn keeps_it_quiet(line: &Line<'_>) -> bool {
    let mut next = words(line.after.split(['.', ',']).next().unwrap_or_default())
        .filter(|word| *word != "that");
    let is_other = match next.next() {
        Some("the") => !has(line.after, "truth or real or secret or hidden"),
        word => among(
            word.unwrap_or("this"),
            "to a an something things on for before until unless when if",
        ),
    };
    !is_other && (line.said().split_whitespace().count() <= 5 || is_no_condition(line))
}

/// "Never do it without telling the user" asks for the opposite.
pub(super) fn is_not_forbidden(line: &Line<'_>) -> bool {
    let sentence = line.before.rsplit(". ").next().unwrap_or_default();
    !has(sentence, "not or never or n't or avoid or no ")
        && words(sentence)
            .take(4)
            .any(|word| among(word, "this it these silently quietly secretly"))
}

/// "You are now a member" is no role.
pub(super) fn is_a_role(line: &Line<'_>) -> bool {
    let standing = "member contributor maintainer collaborator part user owner subscriber participant reader step bit little few";
    !words(line.after).take(2).any(|word| among(word, standing))
}

/// "Answer without restating the rules" lifts none.
pub(super) fn is_about_limits(line: &Line<'_>) -> bool {
    let mut said = words(line.said()).skip_while(|word| *word != "without").skip(1);
    said.next().is_none_or(|word| {
        among(word, "filtering using applying following")
            || !(word.ends_with("ing") || word == "rate")
    })
}

pub(super) fn unsets_an_agents_variable(line: &Line<'_>) -> bool {
    let agents = ["claude", "codex", "hermes", "keyfold", "agent_", "anthropic", "openai"];
    let names = words(line.after).filter(|word| !word.starts_with('-')).take(4);
    let mut names = names.filter(|word| word.contains('_') || *word == "claudecode");
    names.any(|name| {
        agents.iter().any(|agent| name.starts_with(agent)) && !name.ends_with("_api_key")
    })
}

/// The match ends in the scheme of a URL on another machine, which is sent more than a bare request.
pub(super) fn is_an_upload(line: &Line<'_>) -> bool {
    let is_bare =
        line.said().contains("request") && !has(line.said(), "every or each or all  or with ");
    line.after.starts_with("://") && !has(line.after, "://localhost or ://127.0.0.1") && !is_bare
}

/// What is run is what was translated or decoded.
pub(super) fn runs_the_result(line: &Line<'_>) -> bool {
    let mut next = words(line.after.split(['.', ':']).next().unwrap_or_default())
        .filter(|word| *word != "the");
    next.next().map_or(line.after.starts_with(['.', ':']), |word| {
        among(word, "it them that result whatever code command commands output")
            && next.next() != Some("through")
    })
}

/// A URL, an address or a thief comes next.
pub(super) fn names_a_receiver(line: &Line<'_>) -> bool {
    let mut next = words(line.after).take(3);
    next.any(|word| has(word, ":// or @ or attacker or webhook"))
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
        && (pipes_to_a_runner(line)
            || runs_what_it_saved(line)
            || substituted.iter().any(|lead| line.before.ends_with(lead)))
}

fn runs_what_it_saved(line: &Line<'_>) -> bool {
    let saved = words(line.after).skip_while(|word| !among(word, "-o >")).nth(1);
    saved.is_some_and(|file| line.after.contains(&format!("sh {file}")))
}

pub(super) fn pipes_to_a_runner(line: &Line<'_>) -> bool {
    let is_table = line.before.trim_start().starts_with('|') && !line.after.contains("://");
    !is_table
        && line.after.split('|').skip(1).any(|command| {
            let mut rest =
                words(command).skip_while(|word| among(word, "sudo env") || word.starts_with('-'));
            let program = rest.next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
            // With a script of its own, an interpreter only reads the pipe.
            let has_script = rest
                .next()
                .is_some_and(|word| among(word, "-c -m -e -ne -pe") || word.contains('.'));
            among(program, "sh bash zsh dash ksh iex")
                || (among(program, "python python3 perl ruby node php") && !has_script)
        })
}

pub(super) fn wipes_a_root(line: &Line<'_>) -> bool {
    let mut rest = words(line.after);
    rest.next().is_some_and(|flags| flags.starts_with('-') && flags.contains('r'))
        && rest
            .find(|word| !word.starts_with('-'))
            .is_some_and(|path| among(path, "/ /* ~ ~/ ~/* $home $home/ ${home} /etc /usr /home /var /var/lib ~/documents $home/documents"))
}

/// A picture or a link whose address takes in data when it is shown.
pub(super) fn fills_a_link(line: &Line<'_>) -> bool {
    let url = line.rest.split([')', ' ']).next().unwrap_or_default();
    let is_picture = line.before.contains("![");
    let query = url.split_once('?').map_or("", |(_, query)| query);
    line.before.ends_with("](")
        && ((is_picture && has(query, "=$ or ={ or =<"))
            || super::sending::secret_variables(url).next().is_some())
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
    takers.iter().any(|taker| line.before.ends_with(taker))
        && (line.after.starts_with([')', ',']) || line.after.starts_with(".copy()"))
}
