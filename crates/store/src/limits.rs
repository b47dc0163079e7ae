//! `[limits]`: in a policy for one profile, and in `keyfold.toml` for all together.

use std::num::NonZeroU32;

use serde::Deserialize;

/// Each row is a key, its unit, and its defaults for one profile and for all.
macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident: $key:ident * $unit:expr, $each:expr, $all:expr;)*) => {
        /// The table as it was written.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct Table {
            $($key: Option<NonZeroU32>,)*
        }

        /// Limits with their defaults filled in. Sizes are in bytes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Limits {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Table {
            pub(crate) fn or(self, defaults: &Self) -> Self {
                Self { $($key: self.$key.or(defaults.$key),)* }
            }

            pub(crate) fn for_all(&self) -> Limits {
                Limits { $($name: self.$key.map_or($all, |n| n.get().into()) * $unit,)* }
            }

            /// No profile gets more than all have together.
            pub(crate) fn for_one(&self, all: &Limits) -> Limits {
                Limits { $($name: (self.$key.map_or($each, |n| n.get().into()) * $unit).min(all.$name),)* }
            }
        }
    };
}

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

limits! {
    /// Requests that are being answered.
    requests: requests * 1, 256, 4096;
    /// Requests a second.
    rate: requests_per_s * 1, 100_000, 1_000_000;
    /// Running commands.
    commands: commands * 1, 32, 512;
    /// Commands that wait for an approval.
    approvals: approvals * 1, 32, 1024;
    /// One request's body, unless it is streamed.
    body: body_kib * KIB, 4096, 65_536;
    /// Bodies and redacted text that are held in memory.
    buffer: buffer_mib * MIB, 64, 1024;
    /// One command's output, or one stream to redact.
    output: output_mib * MIB, 4096, 1 << 20;
    /// How many seconds one command may run.
    timeout: timeout_s * 1, 3600, 7 * 86_400;
    /// One workspace.
    workspace: workspace_mib * MIB, 4096, 1 << 20;
    /// Containers that are kept warm for a profile's sessions.
    sessions: sessions * 1, 8, 1024;
    /// Audit logs.
    audit: audit_mib * MIB, 4096, 65_536;
    /// Commands' processes and threads.
    processes: processes * 1, 512, 8192;
    /// Commands' memory.
    memory: memory_mib * MIB, 4096, 1 << 20;
}
