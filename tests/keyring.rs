//! The OS keyring, against a real Secret Service. Each test starts a `gnome-keyring-daemon` of its
//! own under `dbus-run-session`, and fails if they or `secret-tool` are missing.
#![allow(clippy::unwrap_used)]

#[path = "cli/stores.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod stores;
#[path = "cli/support.rs"]
#[expect(dead_code, reason = "it is shared with the other tests")]
mod support;

use std::{io::Write, process::Child};

use stores::{ENV, POLICY, fingerprint};
use support::{Ran, Scratch, finish, read_until};

struct Desktop {
    scratch: Scratch,
    session: Child,
    bus: String,
}

impl Desktop {
    fn start() -> Self {
        let scratch = Scratch::new();
        let script = "printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null 2>&1 &&
                      echo \"$DBUS_SESSION_BUS_ADDRESS\" && read _";
        let mut command = scratch.program("dbus-run-session", &["--", "sh", "-c", script]);
        let mut session = command.env("XDG_RUNTIME_DIR", scratch.path("")).spawn().unwrap();
        let bus = read_until(session.stdout.as_mut().unwrap(), "\n").trim().into();
        Self { scratch, session, bus }
    }

    #[track_caller]
    fn shell(&self, script: &str) -> Ran {
        let mut command = self.scratch.program("bash", &["-ec", script]);
        let ran = finish(
            command.envs([("DBUS_SESSION_BUS_ADDRESS", &*self.bus), ("KEYFOLD_PROFILE", "acme")]),
            "",
        );
        self.scratch.assert_nothing_is_written_down();
        ran
    }

    fn store(&self, user: &str, value: &str) {
        self.shell(&format!(
            "printf {value} | secret-tool store --label test service acme username {user}"
        ))
        .ok();
    }

    fn item(&self, user: &str) -> String {
        self.shell(&format!("secret-tool lookup service acme username {user}")).out
    }

    fn master_keys(&self) -> usize {
        self.shell("secret-tool search --all service keyfold-master-key")
            .out
            .matches("kfmk1_")
            .count()
    }

    fn lock(&self) {
        self.shell(
            "dbus-send --session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
             org.freedesktop.Secret.Service.Lock array:objpath:/org/freedesktop/secrets/collection/login",
        )
        .ok();
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        drop(self.session.stdin.take().unwrap().write_all(b"\n"));
        drop(self.session.wait());
    }
}

#[test]
fn the_master_key_moves_rotates_and_moves_back() {
    let desktop = Desktop::start();
    let file = desktop.scratch.path("home/master.key");
    desktop.shell("echo fake-key-a | keyfold secret set A; keyfold key move keyring; keyfold key move keyring").ok();
    assert_eq!((file.exists(), desktop.master_keys()), (false, 1));
    desktop.shell("keyfold key rotate; echo fake-key-b | keyfold auth add openai").ok();
    assert_eq!((file.exists(), desktop.master_keys()), (false, 1));
    assert_eq!(
        desktop.shell("keyfold run --raw printenv A OPENAI_API_KEY").ok(),
        "fake-key-a\nfake-key-b\n"
    );

    desktop.shell("keyfold key move file").ok();
    assert_eq!((desktop.scratch.mode("home/master.key"), desktop.master_keys()), (0o600, 0));
    assert_eq!(desktop.scratch.given("A"), "fake-key-a");
}

#[test]
fn a_locked_lost_or_absent_keyring_is_named_and_nothing_is_overwritten() {
    type Spoil = fn(&mut Desktop);
    let cases: [(Spoil, &str); 3] = [
        (|desktop| desktop.lock(), "keyring is locked"),
        (
            |desktop| drop(desktop.shell("secret-tool clear service keyfold-master-key").ok()),
            "missing from keyring://",
        ),
        (
            |desktop| desktop.bus = format!("unix:path={}", desktop.scratch.path("none").display()),
            "cannot be used",
        ),
    ];
    for (spoil, cause) in cases {
        let mut desktop = Desktop::start();
        desktop.shell("keyfold key move keyring; echo fake-key-a | keyfold secret set A").ok();
        spoil(&mut desktop);
        let before = desktop.scratch.stored();
        for words in
            ["secret get A", "secret set B", "auth add openai", "key rotate", "key move file"]
        {
            desktop
                .shell(&format!("echo fake-key-b | keyfold {words}"))
                .fails(1, &["master key", cause]);
        }
        assert_eq!(desktop.scratch.stored(), before);
    }
}

#[test]
fn a_move_to_a_locked_keyring_leaves_the_file() {
    let desktop = Desktop::start();
    desktop.shell("echo fake-key-a | keyfold secret set A").ok();
    desktop.lock();
    let before = desktop.scratch.stored();
    desktop.shell("keyfold key move keyring").fails(1, &["keyring is locked"]);
    assert_eq!(desktop.scratch.stored(), before);
}

#[test]
fn a_reference_is_read_replaced_and_removed_with_its_item() {
    let desktop = Desktop::start();
    desktop.scratch.write(POLICY, "refs = ['keyring://acme/*']");
    desktop.scratch.write(
        ENV,
        "OPENAI_API_KEY=ref+keyring://acme/openai\nXAI_API_KEY=ref+keyring://acme/xai\n",
    );
    desktop.store("openai", "fake-key-old");
    desktop.shell("keyfold run echo ran").fails(125, &[".env:2: XAI_API_KEY", "no such item"]);
    desktop.store("xai", "fake-key-xai");
    assert_eq!(desktop.shell("keyfold run echo fake-key-old").ok(), "[REDACTED:OPENAI_API_KEY]\n");

    desktop
        .shell(&format!(
            "echo fake-key-new | keyfold auth replace --fingerprint {}",
            fingerprint("fake-key-old")
        ))
        .ok();
    desktop.shell("keyfold auth remove openai 1 --dry-run").ok();
    assert_eq!(desktop.item("openai"), "fake-key-new");
    assert!(
        desktop
            .shell("keyfold auth remove openai 1")
            .ok()
            .contains("cleaned     keyring://acme/openai")
    );
    assert_eq!([desktop.item("openai"), desktop.item("xai")], ["", "fake-key-xai"]);

    desktop.shell("cp -R home/profiles/acme home/profiles/globex").ok();
    assert!(desktop.shell("keyfold auth remove xai 1").ok().contains("another profile may need"));
    assert_eq!(desktop.shell("keyfold secret get XAI_API_KEY -p globex").ok(), "fake-key-xai\n");
    desktop.lock();
    desktop.shell("keyfold secret get XAI_API_KEY -p globex").fails(1, &["keyring is locked"]);
}

#[test]
fn kills_during_moves_and_rotations_never_lose_the_key() {
    let desktop = Desktop::start();
    desktop.shell("echo fake-key-a | keyfold secret set A").ok();
    let start = std::time::Instant::now();
    desktop.shell("keyfold key move keyring").ok();
    let (length, mut random) = (start.elapsed().as_secs_f64(), fastrand::Rng::with_seed(6));
    for words in ["key rotate", "key move file", "key move keyring"].repeat(10) {
        desktop.shell(&format!(
            "timeout -s KILL {:.4} keyfold {words}",
            0.001 + 2.0 * length * random.f64()
        ));
        assert_eq!(desktop.shell("keyfold secret get A").ok(), "fake-key-a\n");
    }
}

#[test]
fn a_copy_of_the_home_leaves_the_originals_key_alone() {
    let desktop = Desktop::start();
    desktop.shell("echo fake-key-a | keyfold secret set A; keyfold key move keyring; cp -R home one; cp -R home two").ok();
    desktop.shell("keyfold --home one key rotate; keyfold --home two key move file").ok();
    let values =
        desktop.shell("for home in home one two; do keyfold --home $home secret get A; done");
    assert_eq!(values.ok(), "fake-key-a\n".repeat(3));
}
