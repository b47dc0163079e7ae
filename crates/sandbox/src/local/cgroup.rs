//! Limits that hold for a profile's processes together, in cgroups that were delegated to us.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Room in a cgroup for the keeper and the inits, so that a fork bomb meets its rlimit first.
const OWN_PROCESSES: u64 = 64;

/// Where profiles' cgroups are made: one folder in version 2, or one for each controller in
/// version 1. With none, only rlimits apply.
#[derive(Clone, Debug, Default)]
pub struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    /// Makes a cgroup for all commands beneath each of `folders`. With none given, it uses this
    /// process's own cgroup if systemd has marked that as delegated.
    ///
    /// # Errors
    ///
    /// If one is no cgroup, or cannot be written.
    pub fn open(folders: &[PathBuf], processes: u64, memory: u64) -> io::Result<Self> {
        // A quarter is left for the gateway and the rest of the machine.
        #[cfg(target_os = "linux")]
        let memory = {
            let machine = rustix::system::sysinfo();
            memory.min(machine.totalram * u64::from(machine.mem_unit) / 4 * 3)
        };
        let own = folders.is_empty().then(delegated).flatten();
        if let Some(own) = &own {
            // A cgroup that hands controllers down can hold no process itself.
            join(&own.join("gateway"))?;
        }
        let open = |folder: &PathBuf| {
            let all = folder.join("commands");
            folder.join("cgroup.procs").metadata()?;
            hand_down(folder)?;
            create(&all)?;
            limit(&all, processes, memory)?;
            hand_down(&all).map(|()| all)
        };
        let named = |folder: &PathBuf| {
            open(folder).map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))
        };
        folders.iter().chain(&own).map(named).collect::<io::Result<_>>().map(Self)
    }

    /// The cgroups of one profile, for its [`Plan`](super::Plan).
    pub fn of(&self, name: &str) -> Vec<PathBuf> {
        self.0.iter().map(|all| all.join(format!("profile-{name}"))).collect()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes those that no process is in. The kernel refuses to remove any other.
    pub fn sweep(&self) {
        for entry in self.0.iter().flat_map(fs::read_dir).flatten().flatten() {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

/// Puts this process in a profile's cgroup.
#[cfg(target_os = "linux")]
pub(super) fn enter(folder: &Path, processes: u64, memory: u64) -> io::Result<()> {
    // A sweep may come between making it and joining it.
    join(folder).or_else(|_| join(folder))?;
    limit(folder, processes, memory)
}

fn delegated() -> Option<PathBuf> {
    let listed = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new("/sys/fs/cgroup")
        .join(listed.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let is_marked = |name| rustix::fs::getxattr(&own, name, &mut [0; 8]).is_ok();
    (is_marked("user.delegate") || is_marked("trusted.delegate")).then_some(own)
}

fn create(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder).or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
}

fn join(folder: &Path) -> io::Result<()> {
    create(folder)?;
    fs::write(folder.join("cgroup.procs"), "0")
}

fn hand_down(folder: &Path) -> io::Result<()> {
    // Version 1 has no such list, and needs none.
    let offered = fs::read_to_string(folder.join("cgroup.controllers")).unwrap_or_default();
    let mut wanted =
        offered.split_whitespace().filter(|name| ["cpu", "memory", "pids"].contains(name));
    wanted.try_for_each(|name| fs::write(folder.join("cgroup.subtree_control"), format!("+{name}")))
}

fn limit(folder: &Path, processes: u64, memory: u64) -> io::Result<()> {
    let settings = [
        ("pids.max", (processes + OWN_PROCESSES).min(1 << 22)),
        ("memory.max", memory),
        ("memory.swap.max", 0),
        ("memory.limit_in_bytes", memory),
    ];
    let mut offered = settings.iter().filter(|(file, _)| folder.join(file).exists());
    offered.try_for_each(|(file, value)| fs::write(folder.join(file), value.to_string()))
}
