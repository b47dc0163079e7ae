//! Where a command is, and what its variables hold.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    rc::Rc,
};

use super::{Walk, invoke::GRAVE};
use crate::{
    args::among,
    marks::{UNKNOWN, UNSET, derived, is_known},
    paths::{self, MAX_PATH},
};

pub(super) const MAX_VARIABLES: usize = 256;
const MAX_COPIES: usize = 64;

/// What a subshell gets a copy of.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub(crate) folder: Rc<str>,
    pub(super) variables: Rc<HashMap<String, String>>,
    exported: Rc<HashSet<String>>,
    /// Whether it is another machine or container than the one that the command starts in.
    pub(crate) remote: bool,
    /// Whether it is a container that has nothing of its host's.
    pub(super) contained: bool,
    /// Whether it is as another user, or with programs looked up elsewhere.
    pub(super) elevated: bool,
    /// Whether the command has surely gone to the folder, by its full path.
    pub(super) is_named: bool,
}

/// A link or a copy that the command itself has made.
pub(super) struct Copy {
    at: String,
    of: String,
    is_link: bool,
}

impl Place {
    pub(super) fn new(folder: &str, contained: bool) -> Self {
        Self { folder: folder.into(), contained, ..Self::default() }
    }
}

impl Walk<'_> {
    /// Does `work` in a copy of the place, and then the traps that it has set.
    pub(crate) fn subshell<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (place, traps) = (self.place.clone(), std::mem::take(&mut self.traps));
        let result = work(self);
        for trap in std::mem::take(&mut self.traps) {
            self.script(&trap, "");
        }
        (self.place, self.traps) = (place, traps);
        result
    }

    /// Does `work`, which may or may not happen. Of what it changes, the worse value is kept, and if
    /// neither is bad then neither is relied on.
    pub(super) fn perhaps<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (before, forks) = (self.place.clone(), self.function.take());
        let result = work(self);
        self.function = forks;
        if self.place.folder != before.folder && !self.context.is_vital(&self.place.folder) {
            self.place.folder = String::from(UNKNOWN).into();
        }
        if !Rc::ptr_eq(&self.place.variables, &before.variables) {
            let context = self.context;
            for (name, new) in Rc::make_mut(&mut self.place.variables) {
                let old = before
                    .variables
                    .get(name)
                    .or(context.variables.get(name))
                    .map_or("", |old| old);
                if old != new && !is_grave(context, new) {
                    let plain =
                        |value: &str| is_known(&value.replace(UNSET, "")) && !value.contains(' ');
                    let mark = if plain(old) && plain(new) { UNSET } else { UNKNOWN };
                    *new =
                        if is_grave(context, old) { old.into() } else { derived(mark, [old, new]) };
                }
            }
        }
        result
    }

    /// After a statement with nothing to catch a failure, a `cd` in it may have failed.
    pub(super) fn go_on_regardless(&mut self) {
        let folder = &*self.place.folder;
        let made = || folder.contains("/tmp.XXXX") || self.files.contains_key(folder);
        self.place.is_named =
            self.place.is_named && (made() || (self.context.is_here && Path::new(folder).is_dir()));
    }

    pub(crate) fn set(&mut self, name: &str, value: String) {
        let variables = Rc::make_mut(&mut self.place.variables);
        if variables.len() < MAX_VARIABLES
            || variables.contains_key(name)
            || among(name, "HOME PWD TMPDIR IFS")
        {
            variables.insert(name.into(), value);
        }
    }

    pub(super) fn export(&mut self, name: &str) {
        if self.place.exported.len() < MAX_VARIABLES {
            Rc::make_mut(&mut self.place.exported).insert(name.into());
        }
    }

    /// Forgets the variables that a new shell would not get, unless it is safer to keep them.
    pub(super) fn start_shell(&mut self) {
        let (context, exported) = (self.context, self.place.exported.clone());
        if !self.place.variables.is_empty() {
            let kept = |name: &String, value: &mut String| {
                exported.contains(name)
                    || !is_known(value)
                    || is_grave(context, value)
                    || name == "HOME"
            };
            Rc::make_mut(&mut self.place.variables).retain(kept);
        }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        let given = || {
            self.context.variables.get(name).filter(|_| !self.place.remote).map(|value| &**value)
        };
        self.place.variables.get(name).map(|value| &**value).or_else(|| match name {
            "HOME" => given().or(Some(&self.context.home)),
            "PWD" => Some(&self.place.folder),
            "IFS" => Some(" "),
            "TMPDIR" => given().or(Some("/tmp")),
            "KEYFOLD_HOME" => self.context.own_home.as_deref(),
            _ => given(),
        })
    }

    pub(crate) fn path(&self, word: &str) -> String {
        Some(paths::resolve(word, &self.place.folder))
            .filter(|path| path.len() < MAX_PATH)
            .unwrap_or_else(|| UNKNOWN.into())
    }

    /// Whether the command itself says that `word` is in a temporary folder. That the caller happens
    /// to work in one makes nothing disposable.
    pub(crate) fn is_scratch(&self, word: &str) -> bool {
        let path = self.linked(word).unwrap_or_else(|| self.path(word));
        (word.starts_with('/') || self.place.is_named) && self.context.is_temporary(&path)
    }

    pub(crate) fn note_copy(&mut self, at: &str, of: &str, is_link: bool) {
        if self.copies.len() < MAX_COPIES {
            self.copies.push(Copy { at: self.path(at), of: self.path(of), is_link });
        }
    }

    /// The program that the one at `word` is a copy of.
    pub(super) fn original(&self, word: &str) -> Option<String> {
        let path = (!self.copies.is_empty() && word.contains('/')).then(|| self.path(word))?;
        self.copies.iter().rev().find(|copy| copy.at == path).map(|copy| copy.of.clone())
    }

    /// Where `word` really leads, if that can be known and is not where it seems to.
    pub(crate) fn linked(&self, word: &str) -> Option<String> {
        let path = self.path(word);
        let mut links = self.copies.iter().rev().filter(|copy| copy.is_link);
        if let Some(made) =
            links.find_map(|link| Some(paths::resolve(paths::beneath(&path, &link.at)?, &link.of)))
        {
            return Some(made);
        }
        let knowable = self.context.is_here
            && !self.place.remote
            && is_known(&path)
            && is_known(word)
            && word.len() < MAX_PATH;
        let through = Path::new(&*self.place.folder).join(word);
        let real = (knowable && !path.starts_with("/dev/")).then(|| paths::real(&through))?;
        real.into_os_string().into_string().ok().filter(|real| *real != path)
    }
}

/// Whether a value names a folder or a program that the floor is about.
pub(super) fn is_grave(context: &crate::Context, value: &str) -> bool {
    let first = value.split(' ').next().unwrap_or_default();
    among(paths::name(first), GRAVE)
        || (value.starts_with('/')
            && value.len() < MAX_PATH
            && context.is_vital(paths::container(&paths::resolve(value, "/"))))
}
