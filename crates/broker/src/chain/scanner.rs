//! The external scanner, tirith. It is run as a program, offline, and its exit code is the verdict.

use std::path::{Path, PathBuf};

use keyfold_guard::{Finding, Judgement, Level, text};
use keyfold_pool::now;
use keyfold_redact::Redactor;
use keyfold_store::{Helper, Home, ScannerSettings, StoreError, files};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The start of the id of each of its findings.
pub(super) const PREFIX: &str = "tirith:";
const FAILURES: u32 = 3;
/// How many seconds the breaker stays open.
const PAUSE: u64 = 60;
/// The kernel's limit on one argument.
const MAX_BYTES: usize = (128 << 10) - 1;
const MAX_FINDINGS: usize = 50;
const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Scanner {
    settings: ScannerSettings,
    home: Home,
}

/// `state/scanner.json`, which all processes share.
#[derive(Default, Deserialize, Serialize)]
struct Breaker {
    version: u32,
    failures: u32,
    retry_at: u64,
}

impl Scanner {
    pub(crate) fn new(settings: ScannerSettings, home: Home) -> Self {
        Self { settings, home }
    }

    pub(super) fn installed_at(&self) -> PathBuf {
        self.home.root().join("bin/tirith")
    }

    /// The one that the settings name, else the one that was installed.
    fn program(&self) -> Option<PathBuf> {
        let installed =
            || std::path::absolute(self.installed_at()).ok().filter(|path| path.exists());
        self.settings.enabled.then(|| self.settings.program.clone().or_else(installed))?
    }

    /// Adds its findings on the masked command. Returns a note if it failed and that is let pass.
    pub(super) fn scan(
        &self,
        command: impl FnOnce() -> String,
        redactor: &Redactor,
        judgement: &mut Judgement,
    ) -> Option<String> {
        let (program, command) = (self.program()?, command());
        let breaker = self.breaker();
        let result = match breaker.pause() {
            Some(paused) => Err(paused),
            // That is no fault of the scanner's, and must not open the breaker for other commands.
            None if command.len() > MAX_BYTES || command.contains('\0') => {
                Err("the command cannot be an argument".into())
            }
            None => {
                let result = self.run(&program, command);
                // Where the count cannot be kept, each command simply tries again.
                drop(
                    (result.is_err() || breaker.failures > 0).then(|| self.count(result.is_err())),
                );
                result
            }
        };
        let cause = match result {
            Ok(findings) => {
                let clean = |words: &str| {
                    text::visible(&redactor.redact_command(words.replace('\n', " ").as_bytes()))
                        .chars()
                        .take(200)
                        .collect::<String>()
                };
                findings.iter().for_each(|(rule, title)| {
                    judgement.add(Finding::new(
                        format!("{PREFIX}{}", clean(rule)),
                        clean(title),
                        Level::Ask,
                    ))
                });
                return None;
            }
            Err(cause) => format!("the scanner gave no verdict: {cause}"),
        };
        if !self.settings.fail_open {
            judgement.add(Finding::new(format!("{PREFIX}failed"), cause, Level::Ask));
            return None;
        }
        Some(cause)
    }

    /// For `doctor`: whether it works, if there is one. This leaves the breaker as it is.
    pub(crate) fn health(&self) -> Option<Result<String, String>> {
        let program = self.program()?;
        let result = self.breaker().pause().map_or_else(|| self.run(&program, "true".into()), Err);
        let meanwhile = if self.settings.fail_open { "run unscanned" } else { "need an approval" };
        Some(
            result
                .map(|_| program.display().to_string())
                .map_err(|cause| format!("{}: {cause}; commands {meanwhile}", program.display())),
        )
    }

    /// Each finding's rule and title.
    fn run(&self, program: &Path, command: String) -> Result<Vec<(String, String)>, String> {
        let options =
            ["check", "--json", "--non-interactive", "--offline", "--shell", "posix", "--"];
        let argv = [program.to_string_lossy().into()]
            .into_iter()
            .chain(options.map(Into::into))
            .chain([command]);
        let helper = Helper {
            argv: argv.collect(),
            env: Vec::new(),
            timeout_s: Some(self.settings.timeout_s),
        };
        // Not in the working folder, where the command's author could plant a policy for it.
        let (status, output) =
            helper.capture(Path::new("/")).map_err(|error| format!("it {error}"))?;
        let is_warning = match status.code() {
            Some(0) => return Ok(Vec::new()),
            Some(code @ (1 | 2)) => code == 2,
            _ => return Err(format!("it ended with {status}")),
        };
        let report: Value = serde_json::from_slice(output.expose()).unwrap_or_default();
        let all = report["findings"].as_array().map_or(&[][..], |all| all);
        let is_app = |one: &Value| {
            let told = [&one["title"], &one["description"]]
                .map(|part| part.as_str().unwrap_or_default().to_lowercase());
            one["rule_id"] == "lookalike_tld"
                && told.iter().any(|text| {
                    text.split(".app")
                        .skip(1)
                        .any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '.'))
                })
        };
        if all.is_empty() {
            let (rule, title) = if is_warning {
                ("warning", "the scanner warns of it")
            } else {
                ("block", "the scanner blocks it")
            };
            return Ok(vec![(rule.into(), title.into())]);
        }
        let field = |one: &Value, name: &str| one[name].as_str().unwrap_or("unnamed").to_owned();
        let kept =
            all.iter().take(if is_warning && all.iter().all(is_app) { 0 } else { MAX_FINDINGS });
        Ok(kept.map(|one| (field(one, "rule_id"), field(one, "title"))).collect())
    }

    fn breaker_file(&self) -> PathBuf {
        self.home.state().join("scanner.json")
    }

    fn breaker(&self) -> Breaker {
        serde_json::from_slice(&std::fs::read(self.breaker_file()).unwrap_or_default())
            .unwrap_or_default()
    }

    /// Any verdict closes the breaker. A failure after its pause opens it again.
    fn count(&self, failed: bool) -> Result<(), StoreError> {
        files::update_in_place(&self.breaker_file(), |before: Option<Breaker>| {
            let failures =
                if failed { before.unwrap_or_default().failures.saturating_add(1) } else { 0 };
            Ok(Breaker { version: VERSION, failures, retry_at: now() + PAUSE })
        })
    }
}

impl Breaker {
    fn pause(&self) -> Option<String> {
        let left = self.retry_at.saturating_sub(now());
        (self.failures >= FAILURES && (1..=PAUSE).contains(&left)).then(|| {
            format!("it failed {} times in a row, and is tried again in {left} s", self.failures)
        })
    }
}
