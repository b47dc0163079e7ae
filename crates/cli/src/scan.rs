//! `keyfold scan`.

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use clap::{Subcommand, ValueHint};
use keyfold_broker::{
    Chain, Digest, Scan,
    guard::{
        Subject, Verdict,
        skill::{Audit, Bundle},
        threat::{self, MAX_TEXT, Scope, Threat},
    },
};
use serde_json::json;

use crate::{
    args::Format,
    check, console,
    context::Context,
    error::CliError,
    input,
    table::{sections, table},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ScanCommand {
    /// Look for attacks on a model. Exits with 0 if there is none, else 4
    Text {
        /// all, context or strict. Each has the rules of those before it
        #[arg(long, default_value = "context")]
        scope: Scope,
        /// The file [default: standard input]
        #[arg(value_hint = ValueHint::FilePath, default_value = "-", hide_default_value = true)]
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Print a context file such as AGENTS.md, or a [BLOCKED: ...] line in its place
    Context(Source),
    /// Print a memory file, with a [BLOCKED: ...] line for each entry that has a finding
    Memory(Source),
    /// Let exactly one content through `scan context`, for the profile or with none for all
    Accept {
        /// The digest that `scan context` gave, or the file
        #[arg(value_name = "DIGEST|FILE", value_hint = ValueHint::FilePath)]
        content: PathBuf,
        /// Take that back
        #[arg(long)]
        undo: bool,
    },
    /// Audit a skill. Exits with 0 for allow, 3 for ask and 4 for deny
    Skill {
        /// Its folder, or a .tar or .tar.gz of it
        #[arg(value_name = "DIR", value_hint = ValueHint::AnyPath)]
        skill: PathBuf,
        /// OWNER/REPOSITORY, builtin or agent-created
        #[arg(long, default_value = "community")]
        source: String,
        /// Allow it all the same, unless it is a third party's and dangerous
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Ask OSV about the packages that a command would run. Exits with 4 if one is malicious
    Package {
        /// A program and its arguments
        #[arg(last = true, required = true)]
        argv: Vec<OsString>,
        #[command(flatten)]
        format: Format,
    },
    /// List the rules for text
    Rules(Format),
}

#[derive(clap::Args)]
pub(crate) struct Source {
    /// The file; `-` for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn lines(findings: &[Threat]) -> String {
    findings.iter().map(|finding| format!("  {finding}\n")).collect()
}

pub(crate) fn scan(context: &Context, command: ScanCommand) -> Result<u8, CliError> {
    let broker = context.broker()?;
    let name = context.profile_if_any(&broker)?;
    let profile = name.as_ref().map(|name| broker.profile(name)).transpose()?;
    let chain = broker.chain(profile.as_ref(), None)?;
    let owner = name.as_ref().map(|name| format!(" -p {name}")).unwrap_or_default();
    match command {
        ScanCommand::Text { scope, file, format } => {
            let scan = chain.scan_text(&input::file(&file, MAX_TEXT)?, scope)?;
            format.print(&scan, format!("{}\n{}", scan.verdict.name(), lines(&scan.findings)))?;
            Ok(check::status(scan.verdict))
        }
        ScanCommand::Context(source) => source.show(&chain, Chain::scan_context, |scan| {
            let digest = scan.digest.as_ref().map(Digest::to_string).unwrap_or_default();
            format!("if this content is harmless, run `keyfold scan accept{owner} {digest}`")
        }),
        ScanCommand::Memory(source) => source
            .show(&chain, Chain::scan_memory, |_| "the file is unchanged; edit it there".into()),
        ScanCommand::Accept { content, undo } => {
            let digest = match content.to_string_lossy().parse() {
                Ok(digest) => digest,
                Err(_) => Digest::of(&input::file(&content, MAX_TEXT)?),
            };
            broker.accept(name.as_ref(), &digest, !undo)?;
            let whom = name.map_or("every profile".into(), |name| format!("profile {name}"));
            console::print(format!(
                "{} {digest} for {whom}\n",
                if undo { "took back" } else { "accepted" }
            ))
            .map(|()| 0)
        }
        ScanCommand::Skill { skill, source, force, format } => {
            let bundle = bundle(&skill)
                .map_err(|source| CliError::Read { name: skill.display().to_string(), source })?;
            let audit = chain.scan_skill(&bundle, &source, force)?;
            format.print(&audit, describe(&audit)).map(|()| check::status(audit.verdict))
        }
        ScanCommand::Package { argv, format } => {
            let argv = argv.iter().map(|word| word.to_string_lossy().into()).collect();
            check::report(format, &chain.scan_packages(&Subject::Argv(argv))?)
        }
        ScanCommand::Rules(format) => {
            let row = |rule: &threat::ThreatRule| json!({"id": rule.id, "scope": rule.scope.name(), "severity": rule.severity, "reason": rule.reason});
            let rows: Vec<_> = threat::catalogue().map(row).collect();
            let cells = rows.iter().map(|row| {
                ["id", "scope", "severity", "reason"]
                    .map(|key| row[key].as_str().unwrap_or_default().into())
            });
            format
                .print(&rows, table(["RULE", "SCOPE", "SEVERITY", "TEXT THAT"], cells))
                .map(|()| 0)
        }
    }
}

impl Source {
    /// The model's text goes to standard output, and the owner's to standard error.
    fn show<'a>(
        self,
        chain: &Chain<'a>,
        scan: impl FnOnce(&Chain<'a>, &str, &[u8]) -> Result<Scan, keyfold_broker::BrokerError>,
        hint: impl FnOnce(&Scan) -> String,
    ) -> Result<u8, CliError> {
        let name = self.file.to_string_lossy();
        let mut scan = scan(chain, &name, &input::file(&self.file, MAX_TEXT)?)?;
        if self.format.json {
            return console::print_json(&scan).map(|()| 0);
        }
        if scan.verdict == Verdict::Deny {
            console::note(format_args!(
                "kept from the model, in {}:\n{}hint: {}",
                name.escape_debug(),
                lines(&scan.findings),
                hint(&scan)
            ));
        }
        console::print(scan.text.take().unwrap_or_default()).map(|()| 0)
    }
}

fn bundle(path: &Path) -> io::Result<Bundle> {
    match path.extension().filter(|_| path.is_file()).and_then(|ending| ending.to_str()) {
        Some("tar") => Bundle::of_tar(io::BufReader::new(File::open(path)?)),
        Some("gz" | "tgz") => Bundle::of_tar(flate2::read::MultiGzDecoder::new(File::open(path)?)),
        _ => Bundle::of_folder(path),
    }
}

fn describe(audit: &Audit) -> String {
    let mut text = format!(
        "{}: {}, from a source that is {}\n",
        audit.verdict.name(),
        audit.risk.name(),
        audit.trust.name()
    );
    let graded = audit.findings.iter().map(|one| (one.severity.name(), one));
    for (heading, finding) in graded.chain(audit.advisories.iter().map(|one| ("advisory", one))) {
        text += &format!("{heading:8}  {finding}\n");
    }
    text += &sections(&[("skipped ", &audit.skipped)]);
    if audit.forcible && audit.verdict != Verdict::Allow {
        text += "hint: if you have read these and trust it, pass --force\n";
    }
    text
}
