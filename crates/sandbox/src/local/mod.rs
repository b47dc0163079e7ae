//! The `local` sandbox: Linux namespaces, with seccomp and Landlock round them.
//!
//! A [`Cell`] is one profile's. Its keeper is a fresh copy of the launcher, which holds no secret. It
//! builds the profile's user, mount and network namespaces once, and keeps a spare init ready in
//! PID and IPC namespaces of its own. An init takes one command, with its values, and all that the command
//! started dies with it.

mod cell;
mod cgroup;
#[cfg(target_os = "linux")]
mod inside;
mod plan;
mod wire;
mod workspace;

use std::process::ExitCode;

pub use self::{
    cell::Cell,
    cgroup::Cgroups,
    plan::{HOME, Plan, WORKSPACE},
    workspace::remove_workspace,
};
pub(crate) use self::{cell::Job, wire::Order};

/// The launcher's first argument.
const VERB: &str = "__sandbox";

/// If this process was started as a [`Plan`]'s launcher, or in a container, does that job and returns how it went. Call
/// it first in `main`, before there is a second thread.
pub fn serve_as_launcher() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let (verb, control) = args.next().zip(args.next())?;
    if verb == crate::remote::USHER {
        return Some(crate::remote::usher(control.as_ref()));
    }
    (verb == VERB).then_some(())?;
    let control = control.to_str()?.parse().ok()?;
    #[cfg(target_os = "linux")]
    return Some(if inside::keep(control).is_ok() { ExitCode::SUCCESS } else { 125.into() });
    #[cfg(not(target_os = "linux"))]
    return Some(if control == 0_i32 { ExitCode::FAILURE } else { 125.into() });
}
