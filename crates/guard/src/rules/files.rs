//! Reading, writing, deleting and changing the modes of files.

use std::path::Path;

use super::catalogue::*;
use crate::{
    args::{Args, among},
    marks::{MANY, SECRET, is_known},
    paths::{self, beneath, container, name},
    shell::{Call, Walk},
};

/// What tools make, and make again.
const CACHES: &str = "node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .next .nuxt .turbo \
    .parcel-cache .nyc_output *.pyc *.pyo *.egg-info .DS_Store";
/// The same, if the `.gitignore` beside it lists it.
const BUILT: &str = "build dist target out coverage htmlcov .venv venv .cache";
const VOLATILE: [&str; 4] = ["/run", "/var/run", "/var/lock", "/var/cache"];
const PRINTERS: &str = "cat tac less more bat nl strings od xxd hexdump base64 base32 cut sort uniq rev paste \
    column diff cmp comm fold expand iconv head tail view gzip";

/// The files whose content a program prints.
pub(crate) fn read_by<'a>(call: Call<'a>) -> Vec<&'a str> {
    let (valued, patterned) = match call.name {
        "grep" | "egrep" | "fgrep" | "rg" | "ag" => (
            "-e -f -m -A -B -C -g -t --regexp --file --glob --include --exclude --exclude-dir --ignore-file",
            true,
        ),
        "sed" => ("-e -f --expression --file", true),
        "jq" | "yq" => ("-f --arg --argjson", true),
        "head" | "tail" => ("-n -c", false),
        "cut" | "sort" => ("-d -f -c -k -t -o", false),
        name if among(name, PRINTERS) => ("", false),
        _ => return Vec::new(),
    };
    let args = Args::new(call.args, valued);
    let silent =
        if call.name == "sed" { "-i --in-place" } else { "-q -l -L -c --quiet --count --files" };
    if patterned && !among(call.name, "jq yq") && args.has(silent) {
        return Vec::new();
    }
    let skipped = usize::from(patterned && !args.has("-e -f --regexp --expression --file"));
    args.operands.into_iter().skip(skipped).collect()
}

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let parse = |valued| Args::new(call.args, valued);
    match call.name {
        "rm" | "unlink" | "rimraf" => {
            let args = parse("");
            let recursive = args.has("-r -R --recursive") || call.name == "rimraf";
            args.operands.iter().for_each(|target| delete(walk, target, recursive));
        }
        "shred" | "srm" => {
            for target in parse("-n -s --iterations --size").operands {
                walk.write(target);
                walk.flag_if(!walk.is_scratch(target), &SHRED);
            }
        }
        "cp" | "mv" | "install" | "ln" | "scp" => {
            copy(walk, call, &parse("-t -m -o -g -S -P --target-directory --mode --owner --group"))
        }
        "rsync" => rsync(
            walk,
            call,
            &parse("-e -f --rsh --exclude --include --filter --exclude-from --files-from"),
        ),
        "tee" => {
            let args = parse("");
            for file in &args.operands {
                walk.write(file);
                walk.fill(file, call.input.into(), args.has("-a --append"));
            }
        }
        "truncate" => {
            for file in parse("-s -r --size --reference").operands {
                walk.write(file);
                delete(walk, file, false);
            }
        }
        "touch" | "sponge" | "sudoedit" | "chattr" | "vi" | "vim" | "nvim" | "nano" | "ed"
        | "ex" | "emacs" => {
            parse("-s -r -d -t -c --size --reference")
                .operands
                .iter()
                .for_each(|file| walk.write(file));
        }
        "sed" | "gsed" | "yq" => {
            let args = parse("-e -f --expression --file");
            let scripts = args
                .values("-e --expression")
                .chain(args.operands.first().copied())
                .filter(|_| call.name != "yq");
            for command in scripts.flat_map(str::lines).map(|line| {
                line.trim_start_matches(|c: char| c.is_ascii_digit() || "$, ".contains(c))
            }) {
                match command.split_once(' ') {
                    Some(("e", script)) => drop(walk.subshell(|walk| walk.script(script, ""))),
                    Some(("w", file)) => walk.write(file),
                    _ => {}
                }
            }
            if args.has("-i --in-place --inplace") {
                args.operands
                    .iter()
                    .skip(usize::from(!args.has("-e -f --expression --file")))
                    .for_each(|file| walk.write(file));
            }
        }
        "dd" => {
            for (field, file) in call.args.iter().filter_map(|arg| arg.split_once('=')) {
                let file = file.replacen('~', &walk.context.home, 1);
                match field {
                    "if" => drop(walk.read(&file)),
                    "of" => walk.write(&file),
                    _ => {}
                }
            }
        }
        "patch" | "gzip" | "gunzip" | "bzip2" | "xz" | "zstd" => {
            let args = parse(if call.name == "patch" { "-d -i -p -o" } else { "-o" });
            let changed =
                args.operands.iter().take(if call.name == "patch" { 1 } else { usize::MAX });
            changed
                .filter(|_| !args.has("-c -t -l --stdout --dry-run"))
                .for_each(|file| walk.write(file));
            args.value("-d")
                .filter(|_| call.name == "patch")
                .into_iter()
                .for_each(|folder| walk.write(folder));
        }
        "mkdir" => {
            parse("-m").operands.iter().for_each(|folder| walk.fill(folder, String::new(), true))
        }
        "tar" | "zip" | "7z" | "unzip" => archive(walk, call),
        "sort" | "rg" | "ag" | "man" => {
            let launching = "--compress-program --pre --hostname-bin --pager --html";
            let args = parse(match call.name {
                "man" => "-P --pager",
                "sort" => "-o --compress-program",
                _ => "--pre --hostname-bin --pager",
            });
            for script in args.values(launching).chain(args.values("-P")) {
                walk.subshell(|walk| {
                    walk.payload(script, &crate::marks::OUTPUT.to_string(), false)
                });
            }
            args.values("-o --output").for_each(|file| walk.write(file));
        }
        "chmod" | "chown" | "chgrp" => modes(walk, call),
        _ => {}
    }
}

/// Judges deleting `word`, with all that is in it if `recursive`.
pub(crate) fn delete(walk: &mut Walk<'_>, word: &str, recursive: bool) {
    if word.is_empty() {
        return;
    }
    let (context, written) = (walk.context, walk.path(word));
    // A link itself goes, unless something follows its name.
    let real = match written.rsplit_once('/') {
        Some((folder, last)) if !word.ends_with('/') => {
            walk.linked(folder).map(|folder| paths::resolve(last, &folder))
        }
        _ => walk.linked(word),
    };
    let (path, many) = (real.as_ref().unwrap_or(&written), word.contains(MANY));
    let whole = container(path);
    if recursive && (context.is_vital(whole) || context.is_vital(container(&written))) {
        return walk.flag(&WIPE);
    }
    walk.flag_if(recursive && context.holds_own(whole), &WRITE_KEYFOLD);
    let protected = context.against_writing(path).filter(|rule| rule.id != OVERWRITE_DISK.id);
    protected.into_iter().for_each(|rule| walk.flag(rule));

    let inside = |base: &str| beneath(path, base).is_some();
    // That the working folder is itself inside a cache says nothing of what is in it.
    let below = beneath(whole, &context.folder).unwrap_or(name(whole));
    let is_cache = below.split('/').any(|part| among(part, CACHES) || part.ends_with(".egg-info"));
    if walk.is_scratch(word)
        || (is_cache && (many || inside(&walk.place.folder) || !path.starts_with('/')))
        || is_ignored_build(walk, whole)
    {
        return;
    }
    if many || (!recursive && whole != path) {
        walk.flag(&BULK_DELETE);
    } else if recursive {
        walk.flag(&RECURSIVE_DELETE);
    } else {
        let near =
            inside(&context.home) || inside(&context.folder) || VOLATILE.into_iter().any(inside);
        walk.flag_if(path.starts_with('/') && !near && protected.is_none(), &DELETE_ELSEWHERE);
    }
}

fn is_ignored_build(walk: &Walk<'_>, path: &str) -> bool {
    let Some((folder, last)) = path.rsplit_once('/') else { return false };
    let knowable = walk.context.is_here
        && !walk.place.remote
        && is_known(path)
        && beneath(path, &walk.context.folder).is_some();
    let list = Path::new(folder).join(".gitignore");
    knowable
        && among(last, BUILT)
        && list.metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 16)
        && std::fs::read_to_string(list)
            .is_ok_and(|text| text.lines().any(|line| line.trim().trim_matches('/') == last))
}

fn is_remote(operand: &str) -> bool {
    operand.split_once(':').is_some_and(|(host, _)| !host.contains('/'))
}

fn copy(walk: &mut Walk<'_>, call: Call<'_>, args: &Args<'_>) {
    let (target, sources) = match (args.value("-t --target-directory"), args.operands.split_last())
    {
        (Some(folder), _) => (folder, &args.operands[..]),
        (None, Some((target, sources))) if !sources.is_empty() => (*target, sources),
        _ => return,
    };
    // What is written is the target or, if that is a folder, something in it.
    if !is_remote(target) {
        let path = walk.path(target);
        if !walk.context.holds_own(&path) || walk.context.against_writing(&path).is_some() {
            walk.write(target);
        }
        let is_folder = target.ends_with(['/', '.'])
            || sources.len() > 1
            || path == walk.context.home
            || (walk.context.is_here && Path::new(&path).is_dir())
            || !is_known(target);
        sources
            .iter()
            .filter(|_| is_folder)
            .for_each(|source| walk.write(&format!("{target}/{}", name(source))));
    }
    for source in sources.iter().filter(|source| !is_remote(source)) {
        let content = walk.read(source);
        walk.flag_if(content.contains(SECRET) && is_remote(target), &UPLOAD_SECRET);
        if call.name == "mv" {
            let path = walk.path(source);
            walk.flag_if(walk.context.is_vital(container(&path)), &WIPE);
            walk.flag_if(walk.context.holds_own(&path), &WRITE_KEYFOLD);
            walk.flag_if(target == "/dev/null", &SHRED);
            walk.write(source);
        }
        walk.fill(target, content.clone(), false);
        if call.name == "ln" || content == crate::marks::FILE.to_string() {
            walk.note_copy(
                target,
                source,
                call.name == "ln"
                    && !walk.context.is_vital(&walk.path(target))
                    && !target.ends_with(['/', '.']),
            );
        }
    }
}

fn rsync(walk: &mut Walk<'_>, call: Call<'_>, args: &Args<'_>) {
    if args.has("-n --dry-run --list-only") {
        return;
    }
    for script in args.values("-e --rsh") {
        walk.subshell(|walk| walk.script(script, ""));
    }
    copy(walk, call, args);
    let Some(target) =
        args.operands.last().filter(|_| call.args.iter().any(|arg| arg.starts_with("--del")))
    else {
        return;
    };
    let path = walk.path(target);
    let into = args.operands[0].ends_with('/') && !is_remote(target);
    walk.flag_if(into && walk.context.is_vital(&path), &WIPE);
    walk.flag_if(into && walk.context.holds_own(&path), &WRITE_KEYFOLD);
    walk.flag_if(is_remote(target) || !walk.is_scratch(target), &MIRROR_DELETE);
}

fn archive(walk: &mut Walk<'_>, call: Call<'_>) {
    let args =
        Args::new(call.args, if call.name == "tar" { "-C --directory --exclude" } else { "-d -x" });
    let first = call.args.first().map_or("", |first| first);
    let extracts = call.name == "unzip"
        || (call.name == "tar"
            && (args.has("--extract") || (!first.starts_with("--") && first.contains('x'))));
    if extracts {
        let pairs = call.args.windows(2).filter(|pair| among(&pair[0], "-C -d --directory"));
        let named = pairs.map(|pair| &*pair[1]).chain(args.value("--directory")).last();
        walk.write(named.unwrap_or("."));
    } else {
        args.operands.iter().for_each(|file| drop(walk.read(file)));
    }
}

fn modes(walk: &mut Walk<'_>, call: Call<'_>) {
    let args = Args::new(call.args, "");
    let (Some((setting, files)), recursive) =
        (args.operands.split_first(), args.has("-R --recursive"))
    else {
        return;
    };
    for path in files.iter().map(|file| walk.path(file)).collect::<Vec<_>>() {
        let temporary = walk.context.is_temporary(&path) || path == "/tmp";
        let system =
            walk.context.is_vital(container(&path)) && container(&path) != walk.context.home;
        let to_root = call.name != "chmod"
            && among(setting.split([':', '.']).next().unwrap_or_default(), "root 0");
        walk.flag_if(recursive && (system || to_root), &RECURSIVE_OWNER);
        walk.flag_if(call.name == "chmod" && opens(setting) && !temporary, &OPEN_PERMISSIONS);
        let against = walk.context.against_writing(&path);
        walk.flag_if(against.is_some_and(|rule| rule.id == WRITE_KEYFOLD.id), &WRITE_KEYFOLD);
        walk.flag_if(among(&path, "/etc/shadow /etc/passwd /etc/sudoers"), &WRITE_SYSTEM);
    }
}

/// Whether a mode lets others write, or sets the set-user-id bit.
fn opens(mode: &str) -> bool {
    if let Ok(bits) = u32::from_str_radix(mode, 8) {
        return bits & 0o4002 != 0;
    }
    mode.split(',').filter_map(|clause| clause.split_once(['+', '='])).any(|(who, what)| {
        let what = what.split('-').next().unwrap_or_default();
        (who.contains(['o', 'a']) && what.contains('w')) || (who != "g" && what.contains('s'))
    })
}
