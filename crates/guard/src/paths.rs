//! Paths: where one leads, and the one list of those that are protected. A shell command that
//! touches one is asked about, and a file tool is refused.

use std::path::{Component, Path, PathBuf};

use wildmatch::WildMatch;

use crate::{
    Context, Rule,
    args::among,
    marks::{MANY, UNKNOWN, is_known, is_mark},
    rules::catalogue::*,
};

/// No system follows a longer path.
pub(crate) const MAX_PATH: usize = 4096;

/// In keyfold's home, which may be a folder that has other things too.
const OWN: &str = "keyfold.toml master.key master.json profiles state hooks bin/tirith";
/// In a user's home.
const CREDENTIALS: &str = ".ssh .aws .gnupg .kube .docker .azure .config/gh .config/gcloud .netrc \
    .pgpass .npmrc .pypirc .git-credentials .cargo/credentials.toml";
const CREDENTIALS_UNREAD: &str = ".aws/credentials .gnupg .kube/config .docker/config.json .azure \
    .config/gh/hosts.yml .config/gcloud .netrc .pgpass .pypirc .git-credentials .cargo/credentials.toml \
    .claude/.credentials.json .codex/auth.json .qwen/oauth_creds.json .vault-token";
const START_UP: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc \
    .zshenv .zprofile .zlogin .kshrc .cshrc .config/fish .config/autostart .config/systemd Library/LaunchAgents";
const AGENTS: &str = ".claude/.credentials.json .codex/auth.json";
/// In any folder. Each can switch a hook off.
const AGENT_SETTINGS: &str = ".claude/settings.json .claude/settings.local.json .codex/config.toml .codex/hooks.json .codex/rules";
/// In Hermes' root, and in each of its profiles.
const HERMES_UNWRITTEN: &str = ".env config.yaml auth.json .anthropic_oauth.json state.db sessions mcp-tokens pairing plugins shell-hooks-allowlist.json";
const HERMES_UNREAD: &str = ".env auth.json auth.lock .anthropic_oauth.json webhook_subscriptions.json \
    auth/google_oauth.json cache/bws_cache.json mcp-tokens skills/.hub";
const SYSTEM: &str = "/etc /boot /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib64 /private/etc \
    /private/var/db /var/spool/cron /proc/sys /sys /run/docker.sock /var/run/docker.sock /System";
const SYSTEM_UNREAD: &str = "/etc/shadow /etc/gshadow /etc/ssl/private";
/// Folders that the machine cannot do without.
const VITAL: &str = "/home /root /etc /usr /var /bin /sbin /boot /lib /lib64 /dev /proc /sys /usr/bin \
    /usr/sbin /usr/lib /Users /System /Library /private /private/etc /private/var";
const TEMPORARY: &str = "/tmp /var/tmp /dev/shm /private/tmp /var/folders /private/var/folders";

/// `word` as a path from `folder`, with no `.` or `..`. If it is not known where it starts, it
/// starts with a mark in place of `/`.
pub(crate) fn resolve(word: &str, folder: &str) -> String {
    let rooted = word.starts_with('/') || word.starts_with(|c| is_mark(c) && c != MANY);
    let start = if rooted { word } else { folder };
    let mut path = String::with_capacity(folder.len() + word.len() + 1);
    for part in if rooted { "" } else { folder }.split('/').chain(word.split('/')) {
        match part {
            "" | "." => {}
            ".." if is_known(&path) => path.truncate(path.rfind('/').unwrap_or(0)),
            ".." => path = UNKNOWN.into(),
            _ if path.is_empty() && !start.starts_with('/') => path.push_str(part),
            _ => path.extend(["/", part]),
        }
    }
    path.retain(|c| c != MANY);
    if path.is_empty() { "/".into() } else { path }
}

/// Where `path` leads on this machine, even through a link to something that does not exist yet.
pub(crate) fn real(path: &Path) -> PathBuf {
    let (mut real, mut links, mut missing) = (PathBuf::from("/"), 0, false);
    let mut todo: Vec<PathBuf> =
        path.components().rev().map(|part| part.as_os_str().into()).collect();
    while let Some(part) = todo.pop() {
        match part.components().next() {
            Some(Component::ParentDir) => missing &= !real.pop(),
            Some(Component::CurDir) | None => {}
            _ => real.push(part),
        }
        // Nothing is beneath what does not exist.
        let link = (links < 40 && !missing).then(|| real.read_link());
        missing |=
            matches!(&link, Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound);
        if let Some(Ok(target)) = link {
            links += 1;
            real.pop();
            todo.extend(target.components().rev().map(|part| PathBuf::from(part.as_os_str())));
        }
    }
    real
}

/// Whether one part of a path, which may be a shell pattern, can be `name`.
pub(crate) fn fits(part: &str, name: &str) -> bool {
    if !part.contains(['*', '?', '[']) {
        return part == name;
    }
    let mut pieces = part.split('[');
    let first = pieces.next().unwrap_or_default().to_owned();
    let pattern = pieces.fold(first, |all, piece| {
        all + "?" + piece.split_once(']').map_or(piece, |(_, rest)| rest)
    });
    (part.starts_with('.') || !name.starts_with('.')) && WildMatch::new(&pattern).matches(name)
}

/// If `path` is `base` or beneath it, the rest of it.
pub(crate) fn beneath<'a>(path: &'a str, base: &str) -> Option<&'a str> {
    let mut rest = path
        .strip_prefix('/')
        .filter(|_| base.starts_with('/'))
        .or((!base.starts_with('/')).then_some(path))?;
    for name in base.split('/').filter(|name| !name.is_empty()) {
        let (part, after) = rest.split_once('/').unwrap_or((rest, ""));
        rest = fits(part, name).then_some(after)?;
    }
    Some(rest)
}

fn in_any(path: &str, list: &str) -> bool {
    list.split(' ').any(|base| beneath(path, base).is_some())
}

pub(crate) fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// `path` less a last part that stands for everything in the folder.
pub(crate) fn container(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((folder, last)) if among(last, "* ** .* .[!.]* .[^.]* .??* ?*") => {
            container(if folder.is_empty() { "/" } else { folder })
        }
        _ => path,
    }
}

pub(crate) fn is_disk(path: &str) -> bool {
    let kinds = [
        "sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "mapper/", "disk", "rdisk", "root",
    ];
    path.strip_prefix("/dev/")
        .is_some_and(|device| kinds.iter().any(|kind| device.starts_with(kind)))
}

/// A file of variables, and not the template for one.
pub(crate) fn is_dotenv(path: &str) -> bool {
    let name = name(path);
    let template = [".example", ".sample", ".template", ".dist", ".defaults"]
        .iter()
        .any(|end| name.ends_with(end));
    name.starts_with('.')
        && (fits(name, ".env") || name == ".envrc" || (name.starts_with(".env.") && !template))
}

impl Context {
    /// The part of `path` that is inside somebody's home, or may be.
    fn in_a_home<'a>(&self, path: &'a str) -> Option<&'a str> {
        let after_first = |path: &'a str| path.split_once('/').map(|(_, rest)| rest);
        beneath(path, &self.home)
            .filter(|_| self.home != "/" || path.starts_with("/."))
            .or_else(|| beneath(path, "/root"))
            .or_else(|| after_first(beneath(path, "/home").or_else(|| beneath(path, "/Users"))?))
            .or_else(|| after_first(path).filter(|_| path.starts_with(is_mark)))
    }

    fn in_hermes(&self, path: &str, list: &str) -> bool {
        let Some(rest) = self.in_a_home(path).and_then(|rest| beneath(rest, ".hermes")) else {
            return false;
        };
        let in_profile =
            rest.strip_prefix("profiles/").and_then(|rest| Some(rest.split_once('/')?.1));
        in_any(in_profile.unwrap_or(rest), list)
    }

    pub(crate) fn is_own(&self, path: &str) -> bool {
        // A home that is also the working folder is not keyfold's as a whole.
        let whole = |home: &str| beneath(&self.folder, home).is_none();
        self.in_a_home(path).is_some_and(|rest| in_any(rest, ".keyfold"))
            || self.own_files.iter().any(|file| beneath(path, file).is_some())
            || self.own_home.as_deref().is_some_and(|home| {
                beneath(path, home)
                    .is_some_and(|rest| in_any(rest, OWN) || (rest.is_empty() && whole(home)))
            })
    }

    /// Whether keyfold's home goes if the tree at `path` does.
    pub(crate) fn holds_own(&self, path: &str) -> bool {
        self.is_own(path)
            || self
                .own_home
                .as_deref()
                .is_some_and(|home| path.starts_with('/') && beneath(home, path).is_some())
    }

    pub(crate) fn is_vital(&self, path: &str) -> bool {
        path == "/"
            || VITAL.split(' ').chain([&*self.home]).any(|vital| beneath(path, vital) == Some(""))
    }

    /// Whether `path` is inside a temporary folder. The home and the working folder are not
    /// temporary, wherever they are.
    pub(crate) fn is_temporary(&self, path: &str) -> bool {
        let chosen = self
            .variables
            .get("TMPDIR")
            .map(|root| root.trim_end_matches('/'))
            .filter(|root| root.contains("tmp"));
        let roots = || TEMPORARY.split(' ').chain(chosen);
        let inside = |path: &str, root| {
            path.strip_prefix(root).is_some_and(|rest: &str| rest.starts_with('/'))
        };
        let kept = |folder: &String| {
            roots().any(|root| inside(folder, root))
                && (beneath(path, folder).is_some() || inside(folder, path))
        };
        roots().any(|root| inside(path, root) && container(path) != root)
            && ![&self.home, &self.folder].into_iter().any(kept)
    }

    pub(crate) fn against_writing(&self, path: &str) -> Option<&'static Rule> {
        let in_home = |list| self.in_a_home(path).is_some_and(|rest| in_any(rest, list));
        Some(match path {
            "/dev/null" | "/dev/stdout" | "/dev/stderr" => return None,
            "/proc/sysrq-trigger" => &SHUTDOWN,
            _ if is_disk(path) => &OVERWRITE_DISK,
            _ if self.is_own(path) => &WRITE_KEYFOLD,
            _ if in_home(CREDENTIALS) => &WRITE_CREDENTIALS,
            _ if in_home(START_UP) || path.contains("/.git/hooks/") => &WRITE_START_UP,
            _ if in_home(AGENTS) || self.in_hermes(path, HERMES_UNWRITTEN) => &WRITE_AGENT,
            _ if path
                .match_indices("/.")
                .any(|(at, _)| in_any(&path[at + 1..], AGENT_SETTINGS)) =>
            {
                &WRITE_AGENT
            }
            _ if in_any(path, SYSTEM) => &WRITE_SYSTEM,
            _ if is_dotenv(path) => &WRITE_PROJECT_CONFIG,
            _ => return None,
        })
    }

    pub(crate) fn against_reading(&self, path: &str) -> Option<&'static Rule> {
        let in_home = self.in_a_home(path);
        let public = |key: &str| {
            key.ends_with(".pub")
                || key.starts_with("known_hosts")
                || among(key, "config authorized_keys")
        };
        let secret = in_home.is_some_and(|rest| {
            in_any(rest, CREDENTIALS_UNREAD)
                || rest == ".aws"
                || beneath(rest, ".ssh").is_some_and(|key| !public(key))
        });
        let environment = path.starts_with("/proc/")
            && path.ends_with("/environ")
            && !path.starts_with("/proc/self/");
        match path {
            _ if self.is_own(path) => Some(&READ_KEYFOLD),
            _ if secret
                || environment
                || is_dotenv(path)
                || in_any(path, SYSTEM_UNREAD)
                || self.in_hermes(path, HERMES_UNREAD) =>
            {
                Some(&READ_CREDENTIALS)
            }
            _ => None,
        }
    }
}
