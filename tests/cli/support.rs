use std::{
    fs,
    io::{Read, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const KEYFOLD: &str = env!("CARGO_BIN_EXE_keyfold");
pub(crate) const KEY: &str = "fake-acme-key-value";
pub(crate) const MASK: &str = "[REDACTED:API_KEY]";
/// No log and no message may hold one.
const MARKERS: [&str; 4] = [KEY, "fake-key-", "fake0Real", "panicked at"];
/// How long a test waits for something that should be immediate. It only bounds a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

/// A scratch folder with a home in it, which has the profile `acme`.
pub(crate) struct Scratch(TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        scratch.write("home/profiles/acme/.env", format!("API_KEY={KEY}\nDB_HOST=localhost\n"));
        scratch
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A program in the scratch folder, with a clean environment that has `keyfold` on its path.
    pub(crate) fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/bin:/bin", Path::new(KEYFOLD).parent().unwrap().display());
        command.args(args).current_dir(self.path("")).env_clear();
        command.env("PATH", path).env("HOME", self.path("")).env("KEYFOLD_HOME", self.path("home"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        with_default_signals(&mut command);
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        self.program(KEYFOLD, args)
    }

    pub(crate) fn keyfold(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args), "")
    }

    /// `keyfold run -p acme -c SCRIPT`.
    pub(crate) fn run(&self, script: &str) -> Ran {
        self.keyfold(&["run", "-p", "acme", "-c", script])
    }

    pub(crate) fn shell(&self, script: &str) -> Ran {
        finish(&mut self.program("bash", &["-c", script]), "")
    }

    pub(crate) fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.keyfold(&[args, &["--json"]].concat()).ok()).unwrap()
    }
}

/// Every test ends with a search of all that keyfold has logged, for each value of each profile.
impl Drop for Scratch {
    fn drop(&mut self) {
        let profiles = fs::read_dir(self.path("home/profiles")).into_iter().flatten().flatten();
        let texts = profiles.map(|one| one.path().join(".env")).filter(|path| path.is_file());
        let texts = texts.flat_map(fs::read_to_string);
        let entries = texts.flat_map(|text| keyfold_core::dotenv::parse(&text)).flatten();
        let values = entries.filter_map(|one| Some(one.value.expose_str()?.to_owned()));
        let values = values.filter(|value| value.len() >= 8 && value.contains("fake")).take(100);
        let markers = Vec::from_iter(values.chain(MARKERS.map(Into::into)));
        let mut paths = vec![self.path("home/state"), self.path("log")];
        while let Some(path) = paths.pop().filter(|_| !thread::panicking()) {
            paths.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|one| one.path()));
            let bytes = if path.is_file() { fs::read(&path).unwrap_or_default() } else { vec![] };
            let text = String::from_utf8_lossy(&bytes);
            assert_eq!(markers.iter().find(|one| text.contains(*one)), None, "in {path:?}");
        }
    }
}

impl Ran {
    /// The standard output of a command that must have succeeded with no complaint.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert!(self.code == 0 && self.err.is_empty(), "{self:?}");
        self.out
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, mentions: &[&str]) {
        assert!(self.code == code && self.out.is_empty(), "{self:?}");
        assert!(mentions.iter().all(|text| self.err.contains(text)), "{self:?}");
        assert!(!self.err.contains("fake"), "a value is in {self:?}");
    }
}

/// Under `nohup` or as a background job, the tests would pass ignored signals on.
#[expect(unsafe_code, reason = "a child's signals can only be reset between fork and exec")]
fn with_default_signals(command: &mut Command) {
    // SAFETY: these calls are safe after a fork, install no handler and are given valid pointers.
    unsafe {
        command.pre_exec(|| {
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
            // Nor is the terminal of whoever runs the tests to be asked for approvals.
            let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            libc::ioctl(terminal, libc::TIOCNOTTY as _);
            Ok(())
        });
    }
}

pub(crate) fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.spawn().unwrap();
    let (stdin, input) = (child.stdin.take(), input.as_ref());
    thread::scope(|scope| {
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        collect(child)
    })
}

pub(crate) fn collect(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let err = text(&output.stderr);
    assert_eq!(MARKERS.iter().find(|one| err.contains(*one)), None, "in {err}");
    Ran { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err }
}

/// Reads until what was read ends with `text`.
#[track_caller]
pub(crate) fn read_until(source: &mut (impl Read + std::os::fd::AsFd), text: &str) -> String {
    use rustix::event::{PollFd, PollFlags, poll};
    let mut seen = Vec::new();
    while !seen.ends_with(text.as_bytes()) {
        let ready =
            poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&PATIENCE.try_into().unwrap()));
        let mut byte = [0];
        let got = ready.unwrap() > 0 && source.read(&mut byte).is_ok_and(|len| len == 1);
        assert!(got, "no {text:?} in {:?}", String::from_utf8_lossy(&seen));
        seen.push(byte[0]);
    }
    String::from_utf8_lossy(&seen).into_owned()
}

#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process is running, rather than gone or waiting to be collected.
pub(crate) fn is_running(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
            .is_ok_and(|stat| !stat.contains(") Z "));
    }
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::test_kill_process(pid).is_ok()
}
