//! Docker and SSH sandboxes, against the real engine and a real `sshd` on loopback. It needs root,
//! `docker`, a static `busybox` and `sshd`, and fails if one is missing.
#![allow(clippy::unwrap_used)]

mod docker;
#[path = "../cli/gateway/harness.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod harness;
#[path = "../cli/kinds.rs"]
mod kinds;
#[path = "../cli/server.rs"]
mod server;
mod ssh;
#[path = "../cli/support.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod support;

use std::ops::Deref;

use rustix::process::Signal;

kinds::suite!(in_docker, docker::site(""));
kinds::suite!(in_docker_as_a_user, docker::site("user = '1234:1234'"));
kinds::suite!(over_ssh, ssh::site());

/// A site at whose end the gateway is stopped and the rest is closed, and nothing may then be left.
struct Checked {
    site: kinds::Site,
    /// A script that prints what is left.
    leftovers: String,
}

impl Checked {
    fn leftovers(&self) -> String {
        self.gateway.scratch.shell(&self.leftovers).out
    }
}

impl Deref for Checked {
    type Target = kinds::Site;

    fn deref(&self) -> &kinds::Site {
        &self.site
    }
}

impl Drop for Checked {
    fn drop(&mut self) {
        if self.site.gateway.child.try_wait().unwrap().is_none() {
            self.gateway.signal(Signal::TERM);
            self.site.gateway.child.wait().unwrap();
        }
        // Only `acme` is run from the command line, so the gateway must have ended the other's.
        let closed =
            self.gateway.scratch.keyfold(&["sandbox", "list", "-p", "globex", "--json"]).out;
        self.gateway.scratch.keyfold(&["sandbox", "close", "-p", "acme"]);
        if !std::thread::panicking() {
            assert_eq!(closed, "[]\n");
            support::eventually(|| self.leftovers().is_empty());
            let secrets =
                format!("grep -rlsaE '{}|{}' home/state log", support::KEY, kinds::FILE_SECRET);
            assert_eq!(self.gateway.scratch.shell(&secrets).out, "");
        }
    }
}
