use std::{
    collections::BTreeSet,
    fmt,
    panic::Location,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use foldhash::HashMap;
use tokio::task::JoinHandle;

use crate::{ProfileName, Secret, process_env};

tokio::task_local! {
    static CURRENT: Scope;
}

static MULTIPLEXING: AtomicBool = AtomicBool::new(false);

/// One profile's values. Code that runs inside it sees those, the global names, and nothing else.
///
/// ```
/// use keyfold_core::{Scope, get_secret};
///
/// let scope = Scope::new("acme".parse()?, [("API_KEY".to_owned(), "fake-key".into())]);
/// let key = scope.enter(|| get_secret("API_KEY"))?.expect("set above");
/// assert_eq!(key.expose(), b"fake-key");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Scope(Arc<Values>);

struct Values {
    profile: ProfileName,
    by_name: HashMap<String, Secret>,
    files: Mutex<BTreeSet<String>>,
}

impl Scope {
    /// A scope of these values. Of two with one name, the last wins.
    pub fn new(profile: ProfileName, values: impl IntoIterator<Item = (String, Secret)>) -> Self {
        Self(Arc::new(Values {
            profile,
            by_name: values.into_iter().collect(),
            files: Mutex::default(),
        }))
    }

    /// The scope that the caller is in.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Whose values these are.
    pub fn profile(&self) -> &ProfileName {
        &self.0.profile
    }

    /// The profile's value for `name`, else the process's if the name is global.
    pub fn get(&self, name: &str) -> Option<Secret> {
        let global = || process_env::global(name).map(|value| value.into_encoded_bytes().into());
        self.own(name).cloned().or_else(global)
    }

    /// The profile's value for `name`, and never the process's.
    pub fn own(&self, name: &str) -> Option<&Secret> {
        self.0.by_name.get(name)
    }

    /// Registers credential files for the commands that are run in this scope and its clones.
    pub fn add_files(&self, paths: impl IntoIterator<Item = String>) {
        self.0.files.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
    }

    /// Those that were registered, sorted.
    pub fn files(&self) -> Vec<String> {
        self.0.files.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// Runs `future` inside this scope.
    pub fn run<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), future)
    }

    /// Calls `work` inside this scope.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), work)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("profile", self.profile()).finish_non_exhaustive()
    }
}

/// A secret was read outside any scope, in a process that serves many profiles.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{name} was read outside any profile's scope, at {location}\nhint: wrap the work in \
     `Scope::run`, and start tasks with keyfold's `spawn`, which carries the scope"
)]
pub struct UnscopedSecretError {
    /// The variable that was asked for.
    pub name: String,
    /// The line that asked.
    pub location: &'static Location<'static>,
}

/// Declares that this process serves many profiles, so that a read with no scope is an error.
/// There is no way back.
pub fn enable_multiplexing() {
    MULTIPLEXING.store(true, Ordering::Release);
}

/// Whether [`enable_multiplexing`] has been called.
pub fn is_multiplexing() -> bool {
    MULTIPLEXING.load(Ordering::Acquire)
}

/// The current scope's value for `name`; `None` if it has none.
///
/// With no scope this reads the process environment.
///
/// # Errors
///
/// Under multiplexing, a read with no scope of any but a global name.
#[track_caller]
pub fn get_secret(name: &str) -> Result<Option<Secret>, UnscopedSecretError> {
    if let Ok(value) = CURRENT.try_with(|scope| scope.get(name)) {
        return Ok(value);
    }
    if is_multiplexing() && !process_env::is_global(name) {
        return Err(UnscopedSecretError { name: name.to_owned(), location: Location::caller() });
    }
    Ok(process_env::var(name).map(|value| value.into_encoded_bytes().into()))
}

/// `tokio::spawn`, with the task in the caller's scope.
#[track_caller]
#[expect(clippy::disallowed_methods, reason = "the scope is carried")]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    match Scope::current() {
        Some(scope) => tokio::spawn(scope.run(future)),
        None => tokio::spawn(future),
    }
}

/// `tokio::task::spawn_blocking`, with the work in the caller's scope.
#[track_caller]
#[expect(clippy::disallowed_methods, reason = "the scope is carried")]
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    tokio::task::spawn_blocking(in_current_scope(work))
}

/// `std::thread::spawn`, with the thread in the caller's scope.
#[expect(clippy::disallowed_methods, reason = "the scope is carried")]
pub fn spawn_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    thread::spawn(in_current_scope(work))
}

fn in_current_scope<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let scope = Scope::current();
    move || match scope {
        Some(scope) => scope.enter(work),
        None => work(),
    }
}
