//! Disks, processes, services, accounts and power.

use super::catalogue::*;
use crate::{
    args::{Args, among},
    marks::PIDS,
    paths::is_disk,
    shell::{Call, Walk},
};

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let parse = |valued| Args::new(call.args, valued);
    match call.name {
        "reboot" | "halt" | "poweroff" => walk.flag_if(!parse("").has("-w --wtmp-only"), &SHUTDOWN),
        "shutdown" => walk.flag_if(!parse("").has("-c -k --show"), &SHUTDOWN),
        "init" | "telinit" => walk.flag_if(among(parse("").operand(0), "0 6"), &SHUTDOWN),
        "systemctl" | "loginctl" => {
            let args =
                parse("-H -M -t -p -s -n -o --host --machine --type --property --signal --state");
            let (verb, unit) = (args.operand(0), args.operand(1).trim_end_matches(".target"));
            let ends = |word| among(word, "poweroff reboot halt kexec soft-reboot");
            let real = !args.has("--dry-run");
            walk.flag_if(
                real && (ends(verb) || (among(verb, "start isolate") && ends(unit))),
                &SHUTDOWN,
            );
            walk.flag_if(real && among(verb, "stop restart try-restart disable mask kill isolate rescue emergency suspend hibernate"), &STOP_SERVICE);
        }
        "kill" => kill(walk, call.args),
        "killall5" => walk.flag(&KILL_ALL),
        "pkill" | "killall" => kill_by_name(walk, call),
        "crontab" => {
            let args = parse("-u");
            walk.flag_if(
                !args.has("-l -V")
                    && (args.has("-r -e") || !args.operands.is_empty() || !call.input.is_empty()),
                &WRITE_START_UP,
            );
        }
        "userdel" | "deluser" | "groupdel" | "chpasswd" | "visudo" => {
            walk.flag_if(!parse("").has("-c --check"), &ACCOUNTS)
        }
        "passwd" => walk.flag_if(!parse("").has("-S --status"), &ACCOUNTS),
        "usermod" | "gpasswd" | "adduser" => {
            walk.flag_if(
                call.args
                    .iter()
                    .flat_map(|arg| arg.split(','))
                    .any(|group| among(group, "sudo wheel admin")),
                &ACCOUNTS,
            );
        }
        "iptables" | "ip6tables" => walk.flag_if(parse("-t -j -p").has("-F --flush"), &FIREWALL),
        "dpkg" => walk.flag_if(parse("").has("-r -P --remove --purge"), &UNINSTALL),
        "pacman" => walk.flag_if(parse("").has("-R --remove"), &UNINSTALL),
        "rpm" => walk.flag_if(parse("").has("-e --erase"), &UNINSTALL),
        _ => disks(walk, call),
    }
}

fn disks(walk: &mut Walk<'_>, call: Call<'_>) {
    let parse = || Args::new(call.args, "");
    let erases = match call.name {
        name if name.starts_with("mkfs")
            || name.starts_with("newfs")
            || among(name, "mke2fs mkswap mkdosfs mkntfs blkdiscard pvcreate") =>
        {
            !parse().has(if name.contains("ext") || name == "mke2fs" {
                "-n -V"
            } else {
                "-V --dry-run"
            })
        }
        "wipefs" => parse().has("-a -o --all --offset") && !parse().has("-n --no-act"),
        "sgdisk" => parse().has("-Z -z -o --zap --zap-all --clear"),
        "cryptsetup" => among(parse().operand(0), "luksFormat erase luksErase"),
        "nvme" => among(parse().operand(0), "format sanitize"),
        "diskutil" => parse().operand(0).contains("erase") || parse().operand(0) == "zeroDisk",
        "badblocks" => parse().has("-w"),
        "parted" if call.args.iter().any(|arg| among(arg, "mklabel mktable")) => true,
        "parted" | "fdisk" | "sfdisk" | "gdisk" | "cfdisk" => {
            let looks =
                parse().has("-l -d --list --dump") || call.args.iter().any(|arg| arg == "print");
            return walk.flag_if(!looks && !call.args.is_empty(), &MAKE_FILESYSTEM);
        }
        _ => return,
    };
    let on_disk = call.args.iter().any(|arg| is_disk(&walk.path(arg)) || call.name == "diskutil");
    let on_scratch = call
        .args
        .iter()
        .any(|arg| arg.starts_with('/') && walk.context.is_temporary(&walk.path(arg)));
    if erases && (on_disk || !on_scratch) {
        walk.flag(if on_disk { &FORMAT_DISK } else { &MAKE_FILESYSTEM });
    }
}

/// The signal, if one is named, and the other words.
fn signal<'a>(args: &'a [String], flags: &str) -> (String, Vec<&'a str>) {
    let (mut signal, mut others, mut words) = (None, Vec::new(), args.iter());
    while let Some(word) = words.next() {
        match word.strip_prefix('-') {
            _ if among(word, flags) => signal = words.next().map(|name| &**name),
            Some(name) if let Some(name) = name.strip_prefix("-signal=") => signal = Some(name),
            Some("-") => others.extend(words.by_ref().map(|word| &**word)),
            Some(name)
                if signal.is_none()
                    && (name.parse::<u8>().is_ok()
                        || (name.len() > 2
                            && !name.starts_with('-')
                            && name.to_uppercase() == name)
                        || name == "kill") =>
            {
                signal = Some(name)
            }
            _ => others.push(word),
        }
    }
    (signal.unwrap_or("TERM").to_uppercase().trim_start_matches("SIG").into(), others)
}

fn kill(walk: &mut Walk<'_>, args: &[String]) {
    let (signal, targets) = signal(args, "-s -n --signal");
    if signal != "0" && !targets.contains(&"-l") {
        walk.flag_if(targets.contains(&"-1"), &KILL_ALL);
        walk.flag_if(targets.contains(&"1") && !among(&signal, "HUP 1"), &STOP_SERVICE);
        walk.flag_if(targets.iter().any(|target| target.contains(PIDS)), &KILL_BY_NAME);
    }
}

fn kill_by_name(walk: &mut Walk<'_>, call: Call<'_>) {
    let (signal, words) =
        signal(call.args, if call.name == "killall" { "-s --signal" } else { "--signal" });
    if among(&signal, "0 HUP 1 USR1 USR2 CONT WINCH") {
        return;
    }
    let words: Vec<String> = words.into_iter().map(Into::into).collect();
    let args = Args::new(&words, "-u -U -g -G -P -t -F --user --uid --parent --pidfile");
    let pattern = args.operand(0);
    let by_pattern = call.name == "pkill" || args.has("-r --regexp");
    walk.flag_if(
        by_pattern
            && !args.operands.is_empty()
            && (pattern.is_empty() || among(pattern, ". .* ^ .+")),
        &KILL_ALL,
    );
    walk.flag_if(
        among(&signal, "9 KILL")
            || args.has("-r --regexp")
            || (pattern.is_empty() && args.has("-u -U --user --uid")),
        &KILL_BY_NAME,
    );
    walk.flag_if(
        ["keyfold", "hermes", "gateway", "claude", "codex"]
            .iter()
            .any(|agent| pattern.contains(agent)),
        &STOP_AGENT,
    );
}
