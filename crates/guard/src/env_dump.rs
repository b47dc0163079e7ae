//! Whether a command's output is a listing of variables, which is redacted more strictly.

use crate::{Context, Judgement, Subject, shell::Call};

impl Subject {
    /// Whether it lists the environment or prints a file of variables. One that does not parse is
    /// taken to.
    pub fn dumps_environment(&self) -> bool {
        Context::new("/home/user", "/").judge(self).dumps_environment()
    }
}

impl Judgement {
    /// As [`Subject::dumps_environment`], of what was judged.
    pub fn dumps_environment(&self) -> bool {
        self.dumps_environment || !self.is_complete()
    }
}

pub(crate) fn is_dump(Call { name, args, .. }: Call<'_>) -> bool {
    let only_options = || args.iter().all(|arg| arg.starts_with('-'));
    let has = |letter: char| args.iter().any(|arg| arg.starts_with('-') && arg.contains(letter));
    match name {
        "printenv" => true,
        "env" => crate::args::Args::leading(args, "-u -C -S --unset --chdir", 0).1.is_empty(),
        "set" => args.is_empty(),
        "export" | "declare" | "typeset" | "readonly" => has('p') || (only_options() && !has('f')),
        "git" | "xargs" | "grep" | "egrep" | "rg" | "sed" | "awk" => {
            args.iter().any(|arg| is_variables_file(arg))
        }
        _ => false,
    }
}

pub(crate) fn is_variables_file(path: &str) -> bool {
    const SHELL_STARTUP: &[&str] =
        &[".envrc", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"];
    let name = path.rsplit('/').next().unwrap_or_default();
    let template = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
    (name.ends_with(".env") && name != "process.env")
        || ((name.starts_with(".env.") || name == ".env*") && !template)
        || SHELL_STARTUP.contains(&name)
        || (name == "environ" && path.starts_with("/proc/"))
}
