//! `keyfold check`.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use clap::{ArgGroup, Args, ValueHint};
use keyfold_broker::{
    Assessment, Chain, Text,
    guard::{Finding, Language, Level, MAX_BYTES, Subject, Verdict},
};
use serde::Deserialize;

use crate::{args::Format, console, context::Context, error::CliError, table::sections};

/// A line of `--jsonl` is cut here. JSON can take six bytes for one.
const MAX_LINE: usize = 8 * MAX_BYTES;

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true)))]
pub(crate) struct CheckArgs {
    /// Shell text
    #[arg(short = 'c', value_name = "TEXT", group = "subject", allow_hyphen_values = true)]
    script: Option<OsString>,
    /// A script in Python, JavaScript, Ruby, Perl or the shell; `-` for standard input
    #[arg(long, value_name = "FILE", group = "subject", value_hint = ValueHint::FilePath)]
    code: Option<PathBuf>,
    /// A URL that would be fetched; its name is looked up
    #[arg(long, group = "subject")]
    url: Option<String>,
    /// A path that a file tool would read
    #[arg(long, value_name = "PATH", group = "subject")]
    read: Option<PathBuf>,
    /// A path that a file tool would write
    #[arg(long, value_name = "PATH", group = "subject")]
    write: Option<PathBuf>,
    /// Read one {"command": ...} a line, and print one verdict a line
    #[arg(long, group = "subject")]
    jsonl: bool,
    /// A program and its arguments
    #[arg(last = true, group = "subject")]
    argv: Vec<OsString>,
    /// The script's language [default: by its #! line or its ending; python for standard input]
    #[arg(long, requires = "code", value_parser = ["python", "javascript", "ruby", "perl", "php", "awk", "sql", "shell"])]
    language: Option<String>,
    /// Count this session's grants too
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub(crate) fn check(context: &Context, args: CheckArgs) -> Result<u8, CliError> {
    let broker = context.broker()?;
    let profile = context.profile_if_any(&broker)?.map(|name| broker.profile(&name)).transpose()?;
    let chain = broker.chain(profile.as_ref(), args.session.as_deref())?;
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let subject = match (args.script, args.code, args.read, args.write) {
        _ if args.jsonl => return lines(&chain).map(|()| 0),
        (Some(script), ..) => Subject::Script(text(script)),
        (_, Some(file), ..) => code(&file, args.language.as_deref())?,
        (.., Some(path), _) => Subject::Read(text(path.into())),
        (.., Some(path)) => Subject::Write(text(path.into())),
        _ => Subject::Argv(args.argv.into_iter().map(text).collect()),
    };
    let assessment = args.url.map_or_else(|| chain.check(&subject), |url| chain.check_url(&url))?;
    report(args.format, &assessment)
}

pub(crate) fn report(format: Format, assessment: &Assessment) -> Result<u8, CliError> {
    format.print(assessment, describe(assessment)).map(|()| status(assessment.verdict))
}

pub(crate) fn status(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Allow => 0,
        Verdict::Ask => 3,
        Verdict::Deny => 4,
    }
}

fn describe(assessment: &Assessment) -> String {
    let findings: Vec<_> = assessment.findings.iter().map(Finding::to_string).collect();
    format!(
        "{}\n{}",
        assessment.verdict.name(),
        sections(&[("", &findings)]) + &sections(&[("note:", &assessment.notes)])
    )
}

fn code(path: &Path, language: Option<&str>) -> Result<Subject, CliError> {
    let mut bytes = Vec::new();
    let file = if path == "-" {
        Ok(Box::new(io::stdin()) as Box<dyn Read>)
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    file.and_then(|file| file.take(MAX_LINE as u64).read_to_end(&mut bytes))
        .map_err(|source| CliError::Read { name: path.display().to_string(), source })?;
    let source = match bytes.len() > 2 * MAX_BYTES + 2 {
        true => String::from_utf8_lossy(&bytes).into(),
        false => Text::new(path, bytes.into())?.as_str().to_owned(),
    };
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let language = match language {
        Some(name) => Language::of_name(name),
        None if source.starts_with("#!") => {
            let is_shell = source
                .lines()
                .next()
                .is_some_and(|line| line.split([' ', '/']).any(|word| word.ends_with("sh")));
            Language::of_script(&source)
                .map_or(is_shell.then_some(None), |known| Some(Some(known)))
                .ok_or(CliError::UnknownLanguage)?
        }
        None if ["sh", "bash", "zsh", "ksh"].contains(&&*ending) => None,
        None if path == "-" => Some(Language::Python),
        None => Some(Language::of_name(&ending).ok_or(CliError::UnknownLanguage)?),
    };
    Ok(match language {
        Some(language) => Subject::Code(language, source),
        None => Subject::Script(source),
    })
}

fn lines(chain: &Chain<'_>) -> Result<(), CliError> {
    #[derive(Deserialize)]
    struct Line {
        command: String,
    }

    let failed = |source| CliError::Read { name: "standard input".into(), source };
    let mut input = BufReader::with_capacity(64 << 10, io::stdin().lock());
    let (mut line, mut verdicts) = (Vec::new(), String::new());
    while input.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line).map_err(failed)? > 0 {
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let command = if line.len() == MAX_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n').map_err(failed)?;
            Some(String::from_utf8_lossy(json).into())
        } else {
            serde_json::from_slice(json).ok().map(|line: Line| line.command)
        };
        match command {
            Some(command) => {
                verdicts += &console::json_line(&chain.check(&Subject::Script(command))?)?
            }
            None if json.trim_ascii().is_empty() => {}
            None => {
                let finding = Finding::new(
                    "bad-input",
                    "the line is not JSON with a string under \"command\"",
                    Level::Deny,
                );
                verdicts += &console::json_line(
                    &serde_json::json!({"verdict": Verdict::Deny, "findings": [finding]}),
                )?;
            }
        }
        line.clear();
        // A caller may wait for this verdict before it writes the next line.
        if !input.buffer().contains(&b'\n') {
            console::print(std::mem::take(&mut verdicts))?;
        }
    }
    Ok(())
}
