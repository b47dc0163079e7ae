//! keyfold itself, started by a command that keyfold runs. Only what is listed here is allowed, so a
//! command that keyfold gains later starts out refused.

use super::catalogue::USE_KEYFOLD;
use crate::{
    args::{Args, among},
    shell::{Call, Walk},
};

const VALUED: &str = "-p -c --profile --home --session --timeout --mask --sandbox --file --skill --env --tag --last --scope --source --summary --from";

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let starts = among(Args::leading(call.args, VALUED, 1).0.operand(0), "run redact");
    let (args, command) = Args::leading(call.args, VALUED, if starts { 1 } else { usize::MAX });
    let (verb, action) = (args.operand(0), args.operand(1));
    if args.has("-h --help -V --version") {
        return;
    }
    let harmless = match verb {
        "run" | "redact" => {
            !args.has("--raw --yolo --sandbox --session")
                && args.value("--mask").is_none_or(|mask| mask == "label")
        }
        "scan" => !among(action, "accept") && !args.has("--force"),
        "pending" => among(action, "write stage list show"),
        "" | "help" | "wrap" | "check" | "doctor" | "audit" | "completions" => true,
        _ => among(action, "list show status grants rules") || (verb, action) == ("auth", "report"),
    };
    let own = walk.context.profile.as_deref();
    let named = args.value("-p --profile").or(walk.variable("KEYFOLD_PROFILE"));
    let named = named.or((verb == "profile").then(|| args.operands.get(2).copied()).flatten());
    let foreign = named.is_some_and(|name| Some(name) != own && (own.is_some() || starts));
    let lists_all = among(verb, "audit token sandbox") || (verb, action) == ("approvals", "list");
    let everyones = lists_all && own.is_some() && named.is_none();
    walk.flag_if(!harmless || foreign || everyones, &USE_KEYFOLD);

    match args.value("-c") {
        _ if verb == "scan" && action == "package" => {}
        _ if verb == "scan" || verb == "pending" => {
            args.operands
                .iter()
                .copied()
                .skip(2)
                .chain(args.values("--from"))
                .for_each(|file| drop(walk.read(file)));
        }
        Some(script) if verb == "run" => {
            drop(walk.subshell(|walk| walk.payload(script, call.input, false)))
        }
        _ if verb == "run" || args.dashes.is_some() => {
            drop(walk.subshell(|walk| walk.simple(command, call.input)))
        }
        _ => command.iter().for_each(|file| drop(walk.read(file))),
    }
}
