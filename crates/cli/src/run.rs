//! `keyfold run`.

use keyfold_broker::{Attach, BrokerError, Command, Exit, Outcome, Request, redact::Report};
use rustix::stdio;

use crate::{
    args::RunArgs,
    console::{self, Sink},
    context::Context,
    error::CliError,
};

pub(crate) fn run(context: &Context, args: RunArgs) -> Result<u8, CliError> {
    let broker = context.broker()?;
    let command = args.script.map_or(Command::Argv(args.argv), Command::Script);
    let mut request = Request::new(context.profile(&broker)?, command);
    request.attach = Attach::Foreground;
    request.sandbox = args.sandbox;
    request.files = args.more.paths()?;
    request.session = args.session;
    request.timeout = args.timeout;
    request.inject = !args.no_inject;
    request.inherit_env = args.inherit_env;
    request.raw = args.raw;
    request.yolo = args.yolo;
    request.approver =
        crate::prompt::Terminal::open().map(|terminal| std::sync::Arc::new(terminal) as _);
    request.mask = args.mask.into();

    // Nothing else is under way, so the profile is loaded on this thread.
    let outcome = block_on(async {
        broker.admit(request)?.run(Sink::stdout(), Sink::stderr(), std::future::pending()).await
    })?;
    // Somebody who saves a dump or a config file must not find out later that it holds masks.
    let streams = [(stdio::stdout(), &outcome.stdout), (stdio::stderr(), &outcome.stderr)];
    let mut saved = Report::default();
    streams
        .iter()
        .filter(|(fd, report)| report.changed() && console::is_file(*fd))
        .for_each(|(_, report)| saved.add(report));
    if saved.changed() {
        console::note(format_args!(
            "the output written to a file was changed: {}\nhint: --raw passes it on as it is",
            summary(&saved)
        ));
    }
    if let (Exit::TimedOut, Some(limit)) = (outcome.exit, args.timeout) {
        console::note(format_args!("timed out after {} s", limit.as_secs_f64()));
    }
    outcome.stopped.iter().for_each(|stop| console::note(stop.reason));
    outcome.warnings.iter().for_each(console::note);
    // A command that succeeded had no need of the pool.
    outcome.notes.iter().filter(|_| outcome.exit.code() != 0).for_each(console::note);
    Ok(status(&outcome))
}

/// The status to exit with, unless we must die of the command's Ctrl-C instead.
pub(crate) fn status(outcome: &Outcome) -> u8 {
    if let Some(interrupt) = outcome.interrupt {
        interrupt.pass_on();
    }
    outcome.exit.code()
}

pub(crate) fn block_on(
    run: impl Future<Output = Result<Outcome, BrokerError>>,
) -> Result<Outcome, CliError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(CliError::Runtime)?;
    let outcome = runtime.block_on(run);
    // A write to a reader that has stalled may never return.
    runtime.shutdown_background();
    Ok(outcome?)
}

/// `2 masked (API_KEY 1, jwt 1)`, and what was scrubbed.
pub(crate) fn summary(report: &Report) -> String {
    let mut text = format!("{} masked", report.masks.values().sum::<u64>());
    if !report.masks.is_empty() {
        let counts: Vec<_> =
            report.masks.iter().map(|(name, count)| format!("{name} {count}")).collect();
        text += &format!(" ({})", counts.join(", "));
    }
    if report.scrubbed_bytes > 0 {
        text += &format!(", {} bytes of tagged spans dropped", report.scrubbed_bytes);
    }
    text
}
