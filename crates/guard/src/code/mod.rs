//! Programs in other languages, judged by what they call. A call that deletes, writes, reads or
//! starts something is put to the same rules as the shell command that would do so.

mod calls;
mod tokens;

use crate::{
    args::{Args, among},
    marks::{DECODED, DOWNLOAD, FILE, OUTPUT, derived, is_mark},
    shell::{Call, Walk},
};

/// A language whose calls are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum Language {
    Python,
    JavaScript,
    Ruby,
    Perl,
    Php,
    Awk,
    Sql,
}

impl Language {
    pub(crate) fn of_program(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "python" | "pypy" | "ipython" => Self::Python,
            "node" | "nodejs" | "deno" | "bun" | "tsx" | "ts-node" => Self::JavaScript,
            "ruby" | "jruby" => Self::Ruby,
            "perl" => Self::Perl,
            "php" => Self::Php,
            "awk" | "gawk" | "mawk" | "nawk" => Self::Awk,
            _ => return None,
        })
    }

    /// The language that a script's `#!` line names.
    pub fn of_script(source: &str) -> Option<Self> {
        let line = source.strip_prefix("#!")?.lines().next()?;
        line.split([' ', '/']).find_map(Self::of_program)
    }

    /// The language of this name, or of files with this ending.
    pub fn of_name(name: &str) -> Option<Self> {
        Self::of_program(match name {
            "py" | "pyw" => "python",
            "js" | "mjs" | "cjs" | "ts" | "mts" | "jsx" | "javascript" => "node",
            "rb" => "ruby",
            "pl" | "pm" => "perl",
            "sql" => return Some(Self::Sql),
            other => other,
        })
    }

    /// Its interpreter's options that take a value, and those among them that take code.
    fn options(self) -> (&'static str, &'static str) {
        match self {
            Self::Python => ("-c -m -W -X", "-c"),
            Self::JavaScript => {
                ("-e -p -r --eval --print --require --import --input-type", "-e -p --eval --print")
            }
            Self::Ruby => ("-e -r -I -C", "-e"),
            Self::Perl => ("-e -E -I -M -F", "-e -E"),
            Self::Php => ("-r -d", "-r"),
            Self::Awk => ("-F -v -f -e -i", "-e"),
            Self::Sql => ("", ""),
        }
    }
}

impl Walk<'_> {
    /// Follows the source of a program that reads `input`.
    pub(crate) fn code(&mut self, language: Language, source: &str, input: &str) {
        let unreadable = source.chars().all(|c| is_mark(c) || c.is_whitespace());
        if unreadable
            && (source.contains([DOWNLOAD, DECODED])
                || !source.trim().chars().all(|c| c == FILE || c == OUTPUT))
        {
            self.unseen(source);
        } else if language == Language::Sql {
            crate::rules::databases::sql(self, source);
        } else if self.spend(source.len()) {
            let tokens = tokens::read(language, source);
            self.deeper(|walk| walk.subshell(|walk| calls::follow(walk, language, &tokens, input)));
        }
    }

    pub(crate) fn interpreter(&mut self, language: Language, call: Call<'_>) -> String {
        let (valued, inline) = language.options();
        // `node -pe CODE` has one value, and `deno eval CODE` no flag.
        let words: Vec<_> = call
            .args
            .iter()
            .map(|word| {
                if language == Language::JavaScript && among(word, "-pe eval") {
                    "-e".into()
                } else {
                    word.clone()
                }
            })
            .collect();
        let (options, mut rest) = Args::leading(&words, valued, 0);
        let mut source = options.values(inline).collect::<Vec<_>>().join("\n");
        if let Some(module) = options.value("-m").filter(|_| language == Language::Python) {
            let at =
                call.args.iter().position(|word| word.ends_with(module)).map_or(0, |at| at + 1);
            return self.simple(&[&[module.into()], &call.args[at..]].concat(), call.input);
        }
        if source.is_empty() && !options.has("-f -V --version --help") {
            source = match rest.split_off_first() {
                Some(program) if language == Language::Awk => program.clone(),
                Some(file) => {
                    // Such as Django's `manage.py`, which is a tool with subcommands.
                    crate::rules::tools::judge(
                        self,
                        Call { name: crate::paths::name(file), args: rest, ..call },
                    );
                    self.content(file, call.input)
                }
                None => call.input.into(),
            };
        }
        self.code(language, &source, call.input);

        let filters = language == Language::Awk
            || (matches!(language, Language::Perl | Language::Ruby) && options.has("-n -p"));
        let mut read = vec![call.input.to_owned()];
        for file in rest.iter().filter(|_| filters) {
            if options.has("-i") { self.write(file) } else { read.push(self.read(file)) }
        }
        derived(OUTPUT, read.iter().map(|text| &**text))
    }
}
