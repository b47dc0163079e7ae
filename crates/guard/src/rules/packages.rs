//! The packages that a command would fetch from a registry and run.

use std::fmt;

use crate::{
    args::{Args, among},
    marks::is_known,
    shell::{Call, Walk},
};

const NPM: &str = "npm";
const PYPI: &str = "PyPI";
const NODE_VALUED: &str = "-p -c -w -C --package --call --registry --prefix --cache --userconfig --workspace --loglevel \
    --shell --script-shell --node-options --dir --filter --cwd --reporter --allow-build --config \
    --tag --before --omit --include --otp --scope --proxy --https-proxy --cafile --store-dir";
const PYTHON_VALUED: &str = "-p -w -i -f -c -b -P -C --from --with --spec --python --index --index-url --default-index \
    --extra-index-url --find-links --pip-args --constraints --constraint --overrides --build-constraints --with-editable \
    --with-requirements --env-file --directory --project --cache-dir --config-file --color --exclude-newer --prerelease \
    --resolution --index-strategy --keyring-provider --link-mode --python-preference --python-platform --refresh-package \
    --upgrade-package --reinstall-package --config-setting --allow-insecure-host --suffix --preinstall --extra --group \
    --package --backend --torch-backend --fork-strategy --no-binary-package --no-build-package --build-constraint \
    --no-build-isolation-package --exclude-newer-package --config-settings-package --override --with-executables-from";

/// One package.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Package {
    /// Its registry, as OSV calls it.
    pub ecosystem: &'static str,
    /// Its name there.
    pub name: String,
    /// Its version, if one is pinned exactly.
    pub version: Option<String>,
}

/// Which operands name packages.
#[derive(Clone, Copy, PartialEq)]
enum Operands {
    /// The first, unless a flag names it. The rest are its own.
    First,
    /// The first, as the rest of `create-NAME`.
    Starter,
    All,
    None,
}

/// Programs, the words of their subcommand, the registry, and which operands count.
#[rustfmt::skip]
const RUNNERS: &[(&str, &[&str], &str, Operands)] = &[
    ("npx pnpx bunx", &[], NPM, Operands::First),
    ("npm", &["exec x"], NPM, Operands::First),
    ("pnpm yarn", &["dlx"], NPM, Operands::First),
    ("bun", &["x"], NPM, Operands::First),
    ("npm pnpm yarn bun", &["create init"], NPM, Operands::Starter),
    ("deno", &["run x"], NPM, Operands::First),
    ("uvx", &[], PYPI, Operands::First),
    ("uv", &["tool", "run"], PYPI, Operands::First),
    ("uv", &["tool", "install"], PYPI, Operands::All),
    ("uv", &["run"], PYPI, Operands::None),
    ("pipx", &["run"], PYPI, Operands::First),
    ("pipx", &["install inject"], PYPI, Operands::All),
];

pub(crate) fn collect(walk: &mut Walk<'_>, call: Call<'_>) {
    // Windows' spellings, and a module that Python is told to run.
    let spelt = call.name.rsplit('\\').next().unwrap_or_default();
    let stem = spelt.rsplit_once('.').filter(|(_, end)| {
        ["exe", "cmd", "bat", "ps1"].iter().any(|own| end.eq_ignore_ascii_case(own))
    });
    let (program, args) = match (stem.map_or(spelt, |(stem, _)| stem), call.args) {
        (python, [flag, module, rest @ ..]) if python.starts_with("py") && flag == "-m" => {
            (&**module, rest)
        }
        ("cmd", [flag, program, rest @ ..]) if flag.eq_ignore_ascii_case("/c") => {
            (&**program, rest)
        }
        (program, args) => (program, args),
    };
    if !(2..=4).contains(&program.len()) {
        return;
    }
    let program = program.to_ascii_lowercase();
    for (_, subcommand, ecosystem, operands) in RUNNERS.iter().filter(|row| among(&program, row.0))
    {
        let valued = if *ecosystem == NPM { NODE_VALUED } else { PYTHON_VALUED };
        let most = if *operands == Operands::All { usize::MAX } else { subcommand.len() };
        let (options, rest) = Args::leading(args, valued, most);
        if !(0..).zip(*subcommand).all(|(at, choices)| among(options.operand(at), choices)) {
            continue;
        }
        let named = if *ecosystem == NPM { "-p --package" } else { "--from --spec" };
        let first = rest.first().filter(|_| !options.has(named)).map(|first| match operands {
            Operands::Starter => starter(first),
            _ => first.clone(),
        });
        let first = first.filter(|first| {
            *operands != Operands::None && (program != "deno" || first.starts_with("npm:"))
        });
        let more = options.values(if *ecosystem == NPM { "" } else { "-w --with --preinstall" });
        let listed =
            options.operands.iter().skip(subcommand.len()).copied().chain(options.values(named));
        for spec in listed.chain(more.flat_map(|list| list.split(','))).chain(first.as_deref()) {
            let package = if *ecosystem == NPM { of_npm(spec) } else { of_pypi(spec) };
            walk.found.has_unknown_package |= !is_known(spec) && package.is_none();
            let is_new = |package: &Package| {
                !walk.found.packages.iter().take(Package::MOST + 1).any(|old| old == package)
            };
            walk.found.packages.extend(package.filter(is_new));
        }
    }
}

/// `npm create NAME` runs `create-NAME`.
fn starter(spec: &str) -> String {
    match spec.split_once('/') {
        Some((scope, name)) if spec.starts_with('@') => format!("{scope}/create-{name}"),
        None if let Some(rest) = spec.strip_prefix('@') => {
            let (scope, version) = rest.split_at(rest.find('@').unwrap_or(rest.len()));
            format!("@{scope}/create{version}")
        }
        _ => format!("create-{spec}"),
    }
}

fn is_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let is_file = [".tgz", ".whl", ".tar.gz", ".zip"].iter().any(|end| name.ends_with(end));
    (1..=214).contains(&name.len())
        && name.bytes().all(is_plain)
        && !name.starts_with(['.', '-'])
        && !is_file
}

/// With at least this many numbers, and no range or wildcard.
fn exact(version: &str, numbers: usize) -> Option<String> {
    let version = version.trim().trim_start_matches(['v', '=']);
    let is_plain = version.len() <= 64
        && version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-+.!".contains(&byte));
    let leading =
        version.split('.').take_while(|part| part.starts_with(|c: char| c.is_ascii_digit()));
    (is_plain && leading.count() >= numbers).then(|| version.into())
}

/// `None` for a path, a URL or a repository.
fn of_npm(spec: &str) -> Option<Package> {
    let spec = spec.rsplit_once("npm:").map_or(spec, |(_, real)| real);
    let (name, version) = match spec.match_indices('@').find(|(at, _)| *at > 0) {
        Some((at, _)) => (&spec[..at], &spec[at + 1..]),
        None => (spec, ""),
    };
    let is_valid = match name.strip_prefix('@').and_then(|rest| rest.split_once('/')) {
        Some((scope, own)) => is_name(scope) && is_name(own),
        None => is_name(name),
    };
    is_valid.then(|| Package { ecosystem: NPM, name: name.into(), version: exact(version, 3) })
}

fn of_pypi(spec: &str) -> Option<Package> {
    let spec = spec.trim();
    let (name, rest) = spec
        .split_at(spec.find(['[', '=', '<', '>', '~', '!', '@', ' ', ';']).unwrap_or(spec.len()));
    let rest = rest.rsplit(']').next().unwrap_or_default().trim_start();
    let version =
        rest.strip_prefix("==").or(rest.strip_prefix('@')).and_then(|version| exact(version, 1));
    let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    let is_valid = is_name(name) && !name.ends_with(".py") && !rest.contains("://");
    is_valid.then(|| Package { ecosystem: PYPI, name: words.join("-").to_lowercase(), version })
}

impl Package {
    /// How many of one command's can be looked up.
    pub const MOST: usize = 32;
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} package {}", self.ecosystem, self.name)?;
        self.version.as_ref().map_or(Ok(()), |version| write!(f, " {version}"))
    }
}
