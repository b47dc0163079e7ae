//! A PostgreSQL server of a test's own, and machines that use it.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use crate::{
    harness::Gateway,
    support::{Ran, Scratch, finish},
};

pub(crate) const PASSWORD: &str = "fake-db-password";
const NOBODY: u32 = 65_534;

pub(crate) struct Postgres {
    folder: TempDir,
    pub(crate) port: u16,
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Postgres {
    pub(crate) fn start() -> Self {
        let server = Self { folder: TempDir::new().unwrap(), port: free_port() };
        server.put("", None);
        server.put("password", Some(PASSWORD));
        server.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "keyfold",
                "--pwfile=password",
                "-A",
                "scram-sha-256",
                "-E",
                "UTF8",
                "--no-sync",
            ],
        );
        server.configure(&format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off",
            server.port
        ));
        server.control("start");
        server
    }

    /// The server does not run as root.
    pub(crate) fn put(&self, name: &str, content: Option<&str>) {
        content.inspect(|content| {
            keyfold_store::files::put(&self.path(name), content.as_bytes(), 0o600).unwrap()
        });
        if rustix::process::geteuid().is_root() {
            chown(self.path(name), Some(NOBODY), None).unwrap();
        }
    }

    pub(crate) fn configure(&self, lines: &str) {
        let old = fs::read_to_string(self.path("data/postgresql.conf")).unwrap();
        fs::write(self.path("data/postgresql.conf"), format!("{old}\n{lines}\n")).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is not installed");
        let newest = versions.map(|one| one.unwrap().path()).max().unwrap();
        let mut command = Command::new(newest.join("bin").join(program));
        command.args(args).current_dir(self.path("")).env_clear();
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    #[track_caller]
    fn run(&self, program: &str, args: &[&str]) -> String {
        let output = self.command(program, args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// `start`, `stop` or `restart`.
    pub(crate) fn control(&self, verb: &str) {
        self.run("pg_ctl", &[verb, "-D", "data", "-l", "log", "-m", "fast"]);
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://keyfold:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        self.run("psql", &["-XAtc", sql, &self.url()]).trim().into()
    }

    /// Every row, with its bytes spelt out.
    pub(crate) fn dump(&self) -> String {
        self.sql("set bytea_output = escape; table keyfold_items")
            + &self.sql("table keyfold_audit")
    }

    /// A program on a machine that has the shared key.
    pub(crate) fn on(&self, machine: &Scratch, program: &str, args: &[&str]) -> Command {
        let mut command = machine.program(program, args);
        command
            .env("KEYFOLD_DATABASE_URL", self.url())
            .env("KEYFOLD_MASTER_KEY_FILE", self.path("key"));
        command
    }

    /// Runs a script on a new machine, for the profile `acme`.
    pub(crate) fn shell(&self, script: &str) -> Ran {
        finish(
            self.on(&Scratch::new(), "bash", &["-ec", script]).env("KEYFOLD_PROFILE", "acme"),
            "",
        )
    }

    pub(crate) fn node(&self, settings: &str) -> Gateway {
        let machine = Scratch::new();
        machine.write("home/keyfold.toml", settings);
        let command = self.on(&machine, "keyfold", &[]);
        Gateway::start(machine, command)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // It may be stopped already.
        let _ = self.command("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]).output();
    }
}
