//! `find` and `fd`, which delete and run things by themselves.

use super::files::delete;
use crate::{
    args::{Args, among},
    marks::{MANY, UNKNOWN},
    shell::{Call, Walk},
};

const NARROWING: &str = "-name -iname -path -ipath -wholename -regex -iregex -mtime -mmin -atime -amin -ctime -cmin \
    -newer -newermt -size -empty -user -group -nouser -perm -inum -lname -samefile -xtype";

/// A path for each place where `find` starts, standing for what it finds there.
fn matches(args: &[String]) -> Vec<String> {
    let args = &args[args.iter().take_while(|arg| among(arg, "-H -L -P")).count()..];
    let (roots, tests) =
        args.split_at(args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).count());
    let tests = &tests[..tests
        .iter()
        .position(|arg| arg.starts_with("-exec") || arg == "-delete")
        .unwrap_or(tests.len())];
    let named = tests.windows(2).find(|pair| among(&pair[0], "-name -iname")).map(|pair| &*pair[1]);
    let narrowed =
        tests.iter().filter(|arg| among(arg, NARROWING)).count() > usize::from(named == Some("*"));
    let last = match named {
        _ if !narrowed => "*".into(),
        Some(name) if name != "*" && !tests.iter().any(|arg| among(arg, "! -not -o -or")) => {
            name.into()
        }
        _ => String::from(UNKNOWN),
    };
    let here = [String::from(".")];
    if roots.is_empty() { &here } else { roots }
        .iter()
        .map(|root| format!("{root}/{MANY}{last}"))
        .collect()
}

/// What `find` prints.
pub(crate) fn found(args: &[String]) -> String {
    matches(args).join("\n")
}

pub(super) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    let is_find = call.name == "find";
    let targets = if is_find { matches(call.args) } else { vec![format!("./{MANY}{UNKNOWN}")] };
    let runs = if is_find { "-exec -execdir -ok -okdir" } else { "-x -X --exec --exec-batch" };
    let mut rest = call.args;
    while let Some(word) = rest.split_off_first() {
        match &**word {
            "-delete" => targets.iter().for_each(|target| delete(walk, target, true)),
            "-fprint" | "-fprintf" | "-fls" => {
                rest.split_off_first().into_iter().for_each(|file| walk.write(file))
            }
            _ if among(word, runs) => {
                let command =
                    rest.split(|word| word == ";" || word == "+").next().unwrap_or_default();
                rest = &rest[command.len()..];
                for target in &targets {
                    let mut words = walk.filled(command, "{}", target);
                    words.extend((!is_find).then(|| target.clone()));
                    // Deleting each file that there is wipes a tree as surely as `-r` does.
                    if words.first().is_some_and(|program| program == "rm")
                        && !Args::new(&words[1..], "").has("-r")
                    {
                        words.insert(1, "-r".into());
                    }
                    if walk.spend(words.iter().map(String::len).sum()) {
                        walk.subshell(|walk| walk.simple(&words, ""));
                    }
                }
            }
            // Its value is no action, whatever it is.
            _ if among(word, "-name -iname -path -regex -printf") => drop(rest.split_off_first()),
            _ => {}
        }
    }
}
