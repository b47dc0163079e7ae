//! Carrying Hermes' approval settings over.

use keyfold_store::Fingerprint;
use serde_json::Value;
use toml_edit::Array;

use super::Importer;

/// For each of our rules, the starts of the keys under which Hermes saves an approval of its kind.
/// A key that is far narrower than our rule has no place here: it would be granted too much.
#[rustfmt::skip]
const KEYS: &[(&str, &[&str])] = &[
    ("recursive-delete", &["recursive delete"]),
    ("delete-elsewhere", &["delete in root path"]),
    ("bulk-delete", &["xargs with rm", "find -exec", "find -delete", "find dynamic"]),
    ("open-permissions", &["world/other-writable", "recursive world/other"]),
    ("recursive-owner", &["recursive chown"]),
    ("make-filesystem", &["format filesystem"]),
    ("sql-drop", &["SQL DROP"]),
    ("sql-all-rows", &["SQL DELETE"]),
    ("sql-truncate", &["SQL TRUNCATE"]),
    ("write-system", &["overwrite system", "copy/move file into system", "in-place edit of system"]),
    ("write-project-config", &["overwrite project env"]),
    ("write-agent", &["in-place edit of Hermes", "overwrite Hermes", "modify Hermes", "hermes config set", "delete/move/wipe Hermes"]),
    ("stop-service", &["stop/restart system"]),
    ("kill-by-name", &["force kill processes", "kill processes by regex", "kill process via"]),
    ("stop-agent", &["stop/restart hermes", "hermes update (", "kill hermes/gateway"]),
    ("run-download", &["pipe remote content", "execute remote", "execute a just-downloaded"]),
    ("run-decoded", &["pipe decoded", "pipe xxd-", "pipe tr-", "pipe openssl-", "PowerShell encoded"]),
    ("container-stop", &["docker compose restart/", "docker restart/"]),
    ("container-delete", &["docker/podman rm", "docker compose rm (", "docker/podman volume", "docker/podman container"]),
    ("container-host", &["docker with ", "docker context use (", "podman with ", "podman remote mode", "docker/podman daemon"]),
    ("git-reset", &["git reset --hard ("]),
    ("git-force-push", &["git force push"]),
    ("git-clean", &["git clean with force"]),
    ("git-delete-branch", &["git branch force delete"]),
    ("root-shell", &["sudo with "]),
    ("reverse-shell", &["reverse shell via"]),
    ("cloud-metadata", &["cloud metadata endpoint"]),
    ("upload-secret", &["upload a secret", "pipe a credential"]),
    ("hidden-characters", &["invisible or bidirectional"]),
    ("uninstall", &["package manager uninstall"]),
    ("write-credentials", &SENSITIVE),
    ("write-start-up", &SENSITIVE),
    ("windows-destructive", &["Windows cmd", "Windows PowerShell", "Windows destructive", "PowerShell destructive"]),
];
const SENSITIVE: [&str; 4] = [
    "copy/move file into sensitive",
    "in-place edit of sensitive",
    "create a file in a sensitive",
    "link a file into a sensitive",
];
/// The starts of Hermes' other keys: for the floor, for what we judge by its content, or too narrow.
#[rustfmt::skip]
const UNMATCHED: &[&str] = &[
    "disk copy", "write to block", "kill all processes", "fork bomb", "start gateway outside", "shell execution via",
    "script execution via", "shell command via", "arbitrary program execution", "chmod +x followed", "command parser limit",
    "execute_code", "dynamic shell word", "plugin_rule:", "tirith:", "access to ", "registry ", "delete volume shadow",
    "delete backups", "modify boot", "wipe disk", "wipe free", "disk partitioning", "format drive", "grant Everyone",
    "reset ACLs", "force stop service", "stop/delete service",
];
/// Keys of its oldest versions, which are scraps of a pattern.
const OLD: [&str; 4] = ["find", "tee", "sudo", "kill"];

impl Importer<'_, '_> {
    /// Returns the rules that are to be granted.
    pub(super) fn approvals(&mut self) -> Vec<&'static str> {
        let (config, table) = (&self.home.config, ["approvals"]);
        let settings = &config["approvals"];
        let mode = match &settings["mode"] {
            Value::Null => None,
            Value::Bool(false) => Some("off"),
            mode => Some(
                ["off", "smart"]
                    .into_iter()
                    .find(|known| {
                        mode.as_str().is_some_and(|mode| mode.trim().eq_ignore_ascii_case(known))
                    })
                    .unwrap_or("manual"),
            ),
        };
        if let Some(mode) = mode {
            self.merge.setting(
                &table,
                "mode",
                &format!(
                    "the approval mode, {mode}{}",
                    if mode == "off" { ": dangerous commands will run unasked" } else { "" }
                ),
                mode,
            );
        }
        if mode == Some("smart") {
            self.merge.skip(
                "the model of smart mode",
                "a person is asked until profile.toml has [approvals.reviewer]",
            );
        }
        let (timeout, what) = (&settings["timeout"], "the approval time-out");
        match timeout.as_f64().or_else(|| timeout.as_str()?.trim().parse().ok()) {
            Some(seconds @ 1.0..1e9) => {
                self.merge.setting(&table, "timeout_s", what, seconds as i64)
            }
            _ if timeout.is_null() => {}
            _ => self.merge.skip(what, "it is no number of seconds"),
        }
        if settings["cron_mode"].as_str().is_some_and(|mode| mode != "deny") {
            self.merge.skip(
                "cron_mode",
                "with nobody to ask a command is refused; pass --yolo to those jobs",
            );
        }
        let deny: Array = strings(&settings["deny"]).collect();
        if !deny.is_empty() {
            self.merge.setting(&table, "deny", "the deny rules", deny);
        }
        self.allowlist()
    }

    fn allowlist(&mut self) -> Vec<&'static str> {
        let (mut globs, mut grants) = (Array::new(), Vec::new());
        let redactor = self.variables.iter().fold(
            keyfold_redact::Redactor::builder(),
            |builder, (name, value)| {
                if keyfold_redact::classify(name, value.expose()).is_secret() {
                    builder.secret(name, value)
                } else {
                    builder
                }
            },
        );
        let redactor = redactor.build();
        for entry in strings(&self.home.config["command_allowlist"]) {
            let masked = redactor.redact_command(entry.as_bytes());
            let what = format!("the approval of {masked:?}");
            let narrow = entry.contains("(taskkill")
                || entry.contains("(Stop-Process")
                || entry.contains("(Format-Volume");
            let rules = KEYS.iter().filter(|(_, starts)| {
                !narrow && starts.iter().any(|start| entry.starts_with(start))
            });
            let rules: Vec<_> = rules.map(|(rule, _)| *rule).collect();
            if !rules.is_empty() {
                // A grant that was revoked or has ended does not come back.
                if self.merge.is_news(format!("grant {entry}"), Fingerprint::of_bytes(b"grant")) {
                    self.merge.report.imported.push(format!(
                        "{what}, as a grant of {} that expires",
                        rules.join(" and ")
                    ));
                    grants.extend(rules);
                } else {
                    self.merge.report.unchanged.push(what);
                }
            } else if narrow
                || OLD.contains(&entry)
                || entry.contains(['\\', '^'])
                || UNMATCHED.iter().any(|start| entry.starts_with(start))
            {
                self.merge.skip(&what, "no rule here matches it");
            } else if entry.contains(['\n', ';', '&', '|', '<', '>', '`']) || entry.contains("$(") {
                self.merge.skip(&what, "the allowlist covers one simple command at a time");
            } else if masked != entry {
                self.merge.skip(&what, "it has a secret in it");
            } else {
                globs.push(entry);
            }
        }
        if !globs.is_empty() {
            self.merge.setting(&["approvals"], "allow", "the allowlist", globs);
        }
        grants
    }
}

/// The texts in a list, or the one that stands in its place.
pub(super) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    let items = list.as_array().map_or(std::slice::from_ref(list), |items| items);
    items.iter().filter_map(Value::as_str).map(str::trim).filter(|text| !text.is_empty())
}

#[test]
fn each_key_leads_to_a_rule_that_can_be_granted() {
    for (id, _) in KEYS {
        assert!(
            keyfold_guard::RULES
                .iter()
                .any(|rule| rule.id == *id && rule.level == keyfold_guard::Level::Ask),
            "{id}"
        );
    }
}
