//! `keyfold redact` and `keyfold wrap`.

use std::{
    borrow::Cow,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    time::Duration,
};

use keyfold_broker::{
    Broker, Filter, Link, Profile, StoreError,
    guard::Wrapper,
    redact::{IDLE, Policy, Redactor, Report, Stream, Tag},
    same_file, widen_pipe,
};
use rustix::{buffer::spare_capacity, event::PollFlags, io::retry_on_intr, stdio};

use crate::{
    args::RedactArgs,
    console::{self, Sink},
    context::Context,
    error::CliError,
    run::{block_on, status, summary},
};

const CHUNK: usize = 128 << 10;

pub(crate) fn redact(context: &Context, mut args: RedactArgs) -> Result<u8, CliError> {
    let tags = std::mem::take(&mut args.tag).into_iter().chain((!args.no_tags).then(Tag::default));
    let builder = Redactor::builder().mask(args.mask.into()).tags(tags);
    let policy = if args.env_dump { Policy::EnvDump } else { Policy::Standard };
    let profile = profile(context)?;
    let with_profile = profile.as_ref().map(|(broker, profile)| (broker, profile));
    let filter = Filter::new(builder, with_profile, &args.env, policy)?;

    for name in filter.too_short() {
        console::note(format_args!("{name} is too short to mask"));
    }

    if args.argv.is_empty() {
        let mut report = Report::default();
        let status = filter_files(&filter, &args.files, None, &mut report);
        filter.finish(report.clone())?;
        let status = status?;
        stats(&args, &report).map(|()| status)
    } else {
        let argv = std::mem::take(&mut args.argv);
        let outcome = block_on(filter.run(argv, Sink::stdout(), Sink::stderr()))?;
        stats(&args, &outcome.report()).map(|()| status(&outcome))
    }
}

pub(crate) fn wrap(context: &Context, source: &str, files: &[PathBuf]) -> Result<u8, CliError> {
    let profile = profile(context)?;
    let with_profile = profile.as_ref().map(|(broker, profile)| (broker, profile));
    let (filter, mut report) =
        (Filter::new(Redactor::builder(), with_profile, &[], Policy::Standard)?, Report::default());
    let mut opening = Vec::new();
    let wrapper = Wrapper::new(&filter.redactor().redact_str(source), &mut opening);
    let status = console::print(opening)
        .and_then(|()| filter_files(&filter, files, Some(wrapper), &mut report));
    filter.finish(report)?;
    status
}

fn stats(args: &RedactArgs, report: &Report) -> Result<(), CliError> {
    if args.json {
        let stats =
            serde_json::json!({"masks": report.masks, "scrubbed_bytes": report.scrubbed_bytes});
        console::print_aside(&console::json_line(&stats)?);
    } else if args.stats {
        console::note(summary(report));
    }
    Ok(())
}

/// The profile to use, if there is one. Having no home is fine unless a profile was asked for.
fn profile(context: &Context) -> Result<Option<(Broker, Profile)>, CliError> {
    let here = std::env::current_dir().unwrap_or_default();
    let is_unlinked = match context.home() {
        Ok(home) => {
            !home.root().is_dir()
                || home.links().is_ok_and(|links| Link::holding(&links, &here).is_none())
        }
        Err(error) => matches!(error, StoreError::NoHome),
    };
    if is_unlinked && context.chosen()?.is_none() {
        return Ok(None);
    }
    let broker = context.broker()?;
    match context.profile(&broker) {
        Err(CliError::NoProfile) => Ok(None),
        name => Ok(Some(broker.profile(&name?).map(|profile| (broker, profile))?)),
    }
}

/// Filters the files as one stream, as `cat` would give them. One that cannot be read is reported
/// and skipped.
fn filter_files(
    filter: &Filter<'_>,
    files: &[PathBuf],
    wrapper: Option<Wrapper>,
    report: &mut Report,
) -> Result<u8, CliError> {
    let mut pipe = Pipe {
        stream: filter.stream(),
        wrapper,
        input: Vec::with_capacity(CHUNK),
        clean: Vec::new(),
    };
    let stdin = ["-".into()];
    let mut result = Ok(0);
    for path in if files.is_empty() { &stdin } else { files } {
        match pipe.copy_file(path) {
            Ok(()) => {}
            Err(error @ (CliError::Read { .. } | CliError::InputIsOutput(_))) => {
                console::note(error);
                result = Ok(1);
            }
            Err(error) => {
                result = Err(error);
                break;
            }
        }
    }
    *report = pipe.stream.finish(&mut pipe.clean);
    let mut last = wrapped(&mut pipe.wrapper, &pipe.clean).into_owned();
    pipe.wrapper.into_iter().for_each(|wrapper| wrapper.finish(&mut last));
    result.and_then(|status| console::print(last).map(|()| status))
}

fn wrapped<'a>(wrapper: &mut Option<Wrapper>, clean: &'a [u8]) -> Cow<'a, [u8]> {
    let Some(wrapper) = wrapper else { return clean.into() };
    let mut out = Vec::with_capacity(clean.len());
    wrapper.feed(clean, &mut out);
    out.into()
}

struct Pipe {
    stream: Stream,
    wrapper: Option<Wrapper>,
    input: Vec<u8>,
    clean: Vec<u8>,
}

impl Pipe {
    fn copy_file(&mut self, path: &Path) -> Result<(), CliError> {
        if path == "-" {
            return self.copy(stdio::stdin(), "standard input");
        }
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => self.copy(file.as_fd(), &name),
            Err(source) => Err(CliError::Read { name, source }),
        }
    }

    fn copy(&mut self, source: BorrowedFd<'_>, name: &str) -> Result<(), CliError> {
        let failed = |source: io::Error| CliError::Read { name: name.into(), source };
        let ready = |limit| console::wait(source, PollFlags::IN, limit).map_err(failed);
        let is_file = console::is_file(source);
        if is_file && same_file(source, stdio::stdout()) {
            return Err(CliError::InputIsOutput(name.into()));
        }
        widen_pipe(source);
        widen_pipe(stdio::stdout());
        loop {
            if !is_file && !ready(Some(Duration::ZERO))? {
                self.stream.feed(&[], &mut self.clean);
                self.send()?;
                if self.stream.is_holding() && !ready(Some(IDLE))? {
                    self.stream.idle(&mut self.clean);
                    self.send()?;
                }
                ready(None)?;
            }
            self.input.clear();
            let read = retry_on_intr(|| rustix::io::read(source, spare_capacity(&mut self.input)));
            if read.map_err(|error| failed(error.into()))? == 0 {
                return Ok(());
            }
            self.stream.push(&self.input, &mut self.clean);
            self.send()?;
        }
    }

    fn send(&mut self) -> Result<(), CliError> {
        console::print(wrapped(&mut self.wrapper, &self.clean))?;
        self.clean.clear();
        Ok(())
    }
}
