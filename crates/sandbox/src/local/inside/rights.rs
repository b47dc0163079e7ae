//! Landlock: a second wall behind the mounts, which also covers the streams that a command is
//! handed, and the abstract sockets of a network that it shares.

use std::os::fd::BorrowedFd;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{FileType, fstat};

use super::{init::Taken, step};
use crate::local::{Plan, plan::WRITABLE};

const NEWEST: ABI = ABI::V9;

/// Restricts this process as far as the kernel can.
pub(super) fn restrict(
    plan: &Plan,
    streams: &[BorrowedFd<'_>],
    taken: Taken,
) -> Result<(), String> {
    let need = if plan.network { CompatLevel::HardRequirement } else { CompatLevel::BestEffort };
    let scoped = Ruleset::default().set_compatibility(need).scope(Scope::from_all(NEWEST));
    let scoped = scoped.map_err(|_| {
        "cannot keep a command that has the network from the host's abstract sockets\nhint: \
         network = true needs Linux 6.12 or later, with Landlock"
    })?;
    apply(scoped.set_compatibility(CompatLevel::BestEffort), streams, taken)
        .map_err(step("apply Landlock"))
}

fn apply(ruleset: Ruleset, streams: &[BorrowedFd<'_>], taken: Taken) -> Result<(), RulesetError> {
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
        .add_rules(path_beneath_rules(["/dev/shm"], all))?
        .add_rules(path_beneath_rules(WRITABLE.map(|(_, folder)| folder), own))?;
    // So that `/dev/stdin` opens, and gives no more than the stream does.
    for &stream in streams {
        let access = match fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::CharacterDevice) if rustix::termios::isatty(stream) => device,
            Ok(FileType::RegularFile) => AccessFs::ReadFile.into(),
            _ => continue,
        };
        // A file that has no path, such as a memfd, takes no rule and needs none.
        let _ = (&mut rules).add_rule(PathBeneath::new(stream, access));
    }
    rules.restrict_self().map(drop)
}
