//! Landlock: a second wall behind the mounts, which also covers the abstract sockets of a
//! network that a command shares.

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::{stdio, termios::isatty};

use super::{init::Taken, step};
use crate::local::{
    Plan,
    plan::{FILES, WRITABLE},
};

const NEWEST: ABI = ABI::V9;

/// Restricts this process as far as the kernel can.
pub(super) fn restrict(plan: &Plan, taken: Taken) -> Result<(), String> {
    let need = if plan.network { CompatLevel::HardRequirement } else { CompatLevel::BestEffort };
    let scoped = Ruleset::default().set_compatibility(need).scope(Scope::from_all(NEWEST));
    let scoped = scoped.map_err(|_| {
        "cannot keep a command that has the network from the host's abstract sockets\nhint: \
         network = true needs Linux 6.12 or later, with Landlock"
    })?;
    apply(scoped.set_compatibility(CompatLevel::BestEffort), taken).map_err(step("apply Landlock"))
}

fn apply(ruleset: Ruleset, taken: Taken) -> Result<(), RulesetError> {
    let all = AccessFs::from_all(NEWEST);
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    let own = match taken {
        Taken::ToWork => all,
        Taken::ToClean => AccessFs::RemoveDir | AccessFs::RemoveFile | AccessFs::Truncate,
    };
    let mut rules = ruleset
        .handle_access(all)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(["/dev"], device))?
        .add_rules(path_beneath_rules(["/dev/shm", FILES], all))?
        .add_rules(path_beneath_rules(WRITABLE.map(|(_, folder)| folder), own))?;
    // So that `/dev/stdout` opens when it is a terminal. A pipe needs no rule.
    for terminal in
        [stdio::stdin(), stdio::stdout(), stdio::stderr()].into_iter().filter(|&one| isatty(one))
    {
        rules = rules.add_rule(PathBeneath::new(terminal, device))?;
    }
    rules.restrict_self().map(drop)
}
