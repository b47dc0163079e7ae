//! What holds in every kind of sandbox, through `run` and through `exec`. `tests/remote` has the same
//! suite for Docker and SSH.

use std::{io::Write, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    harness::{Gateway, count_running, nap},
    support::{KEY, MASK, Ran, Scratch, collect, eventually, finish, read_until},
};

pub(crate) const FILE_SECRET: &str = "fake-secret-in-a-file";
const ODD_NAME: &str = "a dir/it's \"odd\" $(x) é.json";

/// A home whose profiles `acme` and `globex` run in one kind of sandbox, with a gateway on it.
pub(crate) struct Site {
    pub(crate) gateway: Gateway,
    pub(crate) tokens: [String; 2],
    /// What the kind needs. It is dropped last.
    pub(crate) _services: Box<dyn Send + Sync>,
}

impl Site {
    #[allow(
        dead_code,
        reason = "only one of the two test programs has a kind that needs no service"
    )]
    pub(crate) fn plain(kind: &str) -> Self {
        Self::new(|_| ([0, 1].map(|_| format!("sandbox = '{kind}'\n")), ()))
    }

    /// `set_up` gives both profiles' policies.
    pub(crate) fn new<T: Send + Sync + 'static>(
        set_up: impl FnOnce(&Scratch) -> ([String; 2], T),
    ) -> Self {
        let scratch = Scratch::new();
        let (policies, services) = set_up(&scratch);
        scratch.write("home/keyfold.toml", "[gateway]\nallow_unsandboxed = true");
        scratch.write("home/profiles/globex/.env", "OTHER_KEY=fake-globex-key-value\n");
        for (name, policy) in ["acme", "globex"].into_iter().zip(policies) {
            scratch.write(&format!("home/profiles/{name}/profile.toml"), policy);
            let mut add =
                scratch.command(&["files", "add", "key.json", "--env", "KEY_FILE", "-p", name]);
            finish(
                &mut add,
                json!({"project": name, "client_secret": format!("{FILE_SECRET}-{name}")})
                    .to_string(),
            )
            .ok();
        }
        let gateway = Gateway::on(scratch);
        Self {
            tokens: ["acme", "globex"].map(|name| gateway.token(name, "agent")),
            gateway,
            _services: Box::new(services),
        }
    }

    pub(crate) fn run(&self, options: &[&str], script: &str, input: impl AsRef<[u8]>) -> Ran {
        finish(
            &mut self
                .gateway
                .scratch
                .command(&[&["run", "-p", "acme", "-c", script], options].concat()),
            input,
        )
    }

    /// The output through `run`, with a session and without, and through `exec`, which must be the same.
    #[track_caller]
    pub(crate) fn output(&self, script: &str) -> String {
        let ran = self.run(&[], script, "").ok();
        assert_eq!(self.run(&["--session", "s"], script, "").ok(), ran);
        assert_eq!(self.exec(0, script).said().ok(), ran);
        ran
    }

    pub(crate) fn exec(&self, profile: usize, command: &str) -> crate::harness::Reply {
        self.gateway.post(
            &self.tokens[profile],
            "/v1/exec",
            json!({"command": command, "session": "s"}),
        )
    }
}

pub(crate) fn values_arrive_intact_and_are_masked(site: &Site) {
    let odd = "it's \"odd\"\n\\n $(x) `y` é\n\n";
    site.gateway.scratch.write("odd", odd);
    site.gateway.scratch.shell("(cat odd; echo) | keyfold secret set ODD -p acme").ok();
    let sum = site.gateway.scratch.shell("md5sum < odd").ok();
    assert_eq!(site.output("printf %s \"$ODD\" | md5sum"), sum);
    assert_eq!(
        site.output("echo $API_KEY $DB_HOST ${OTHER_KEY-no} ${GATEWAY_ONLY-no} ${KEYFOLD_HOME-no}"),
        format!("{MASK} localhost no no no\n")
    );
    assert_eq!(
        site.gateway
            .scratch
            .keyfold(&["run", "-p", "acme", "--", "printf", "<%s>", odd, "", "*"])
            .ok(),
        "<[REDACTED:ODD]\n\n><><*>"
    );
    assert_eq!(site.run(&["--no-inject"], "echo ${API_KEY-no} ${KEY_FILE-no}", "").ok(), "no no\n");
    assert_eq!(site.run(&["--raw"], "echo $API_KEY", "").ok(), format!("{KEY}\n"));
}

pub(crate) fn files_are_private_masked_and_current(site: &Site) {
    let scratch = &site.gateway.scratch;
    let shown = "{\"client_secret\":\"[REDACTED:key.json]\",\"project\":\"acme\"}";
    assert_eq!(
        site.output("cat \"$KEY_FILE\"; stat -c ' %a' \"$KEY_FILE\" \"$KEYFOLD_FILES\""),
        format!("{shown} 600\n 700\n")
    );
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    finish(
        &mut scratch.command(&["files", "add", ODD_NAME, "--env", "ODD_FILE", "-p", "acme"]),
        &bytes,
    )
    .ok();
    let sum = finish(&mut scratch.program("md5sum", &[]), &bytes).ok();
    assert_eq!(site.output("md5sum < \"$ODD_FILE\""), sum);

    // What a command does to its copy lasts no longer than it does.
    site.output(
        "touch -t 199901010000 /tmp/old.$$; mv /tmp/old.$$ \"$ODD_FILE\"; chmod 0 \"$KEY_FILE\"",
    );
    assert_eq!(site.output("cat \"$KEY_FILE\"; md5sum < \"$ODD_FILE\""), format!("{shown}{sum}"));
    scratch.write("home/profiles/acme/files/key.json", "{\"project\": \"moved\"}");
    scratch.keyfold(&["files", "remove", ODD_NAME, "-p", "acme"]).ok();
    assert_eq!(
        site.output("cat \"$KEY_FILE\"; ls \"$KEYFOLD_FILES\""),
        "{\"project\": \"moved\"}key.json\n"
    );

    scratch.write("home/profiles/acme/files/extra", "fake-extra-value");
    let skill = "---\nrequired_credential_files:\n  - path: extra\n---\n";
    let asked = json!({"command": "cat $KEYFOLD_FILES/extra", "skill": skill, "session": "s"});
    assert_eq!(
        site.gateway.post(&site.tokens[0], "/v1/exec", asked).said().ok(),
        "[REDACTED:extra]"
    );
    let mut overlapping = site.gateway.post(
        &site.tokens[0],
        "/v1/exec",
        json!({"command": "echo on; sleep 600", "files": ["extra"], "session": "s"}),
    );
    overlapping.event();
    assert_eq!(site.output("ls \"$KEYFOLD_FILES\""), "key.json\n");
    drop(overlapping);
    std::fs::remove_file(scratch.path("home/profiles/acme/files/key.json")).unwrap();
    site.run(&[], "echo ran", "").fails(125, &["key.json is missing"]);
    site.exec(0, "echo ran").said().ends("denied", "key.json is missing");
}

pub(crate) fn input_output_and_status_pass_through(site: &Site) {
    let scratch = &site.gateway.scratch;
    let ran = site.run(&["--session", "s"], "printf out; printf err >&2; exit 7", "");
    assert_eq!((ran.code, &*ran.out, &*ran.err), (7, "out", "err"));
    assert_eq!(site.exec(0, "kill -TERM $$").said().last, json!({"event": "exit", "code": 143}));
    assert_eq!(scratch.keyfold(&["run", "-p", "acme", "--", "no-such-program"]).code, 127);
    assert_eq!(
        scratch.shell("keyfold run -p acme -c 'echo 1; echo 2 >&2; echo 3' 2>&1").ok(),
        "1\n2\n3\n"
    );

    assert_eq!(site.run(&["--session", "s"], "sleep 0.1; cat /dev/stdin", "late").ok(), "late");
    site.run(
        &["--session", "s"],
        "exec 9<&0; env -i setsid sleep 1 <&9 >/dev/null 2>&1 & sleep 0.1",
        vec![0; 3 << 20],
    )
    .ok();

    let mut random = fastrand::Rng::with_seed(1);
    scratch.write("noise", (0..5_000_000).map(|_| random.u8(..)).collect::<Vec<_>>());
    scratch.shell("keyfold run -p acme --raw --session s -- cat < noise | cmp - noise").ok();
    let large =
        json!({"command": "head -c 3; sleep 0.1", "stdin": "x".repeat(3 << 20), "session": "s"});
    assert_eq!(site.gateway.post(&site.tokens[0], "/v1/exec", large).said().ok(), "xxx");
    assert_eq!(scratch.shell("keyfold run -p acme --session s -- yes | head -n 1").ok(), "y\n");

    let mut talk = scratch
        .command(&["run", "-p", "acme", "-c", "while read word; do echo got $word.; done"])
        .spawn()
        .unwrap();
    for word in ["one", "two"] {
        writeln!(talk.stdin.as_ref().unwrap(), "{word}").unwrap();
        read_until(talk.stdout.as_mut().unwrap(), &format!("got {word}.\n"));
    }
    collect(talk).ok();
}

pub(crate) fn the_guard_chain_comes_first(site: &Site) {
    // No container lifts this rule, and with no repository it does nothing.
    let asks = "test -e .git && git push --force";
    site.run(&[], asks, "").fails(126, &["nobody to ask"]);
    assert_eq!(site.exec(0, asks).event()["event"], "approval");
}

pub(crate) fn a_time_out_or_a_cancellation_ends_the_command(site: &Site) {
    let naps = [(); 4].map(|()| nap());
    let stubborn = |nap: &str| format!("trap '' TERM; {nap} & {nap}; :");
    let ran = site.run(&["--timeout", "0.5", "--session", "s"], &stubborn(&naps[0]), "");
    assert!(ran.code == 124 && ran.err.contains("timed out"), "{ran:?}");

    let reply = site.exec(0, &stubborn(&naps[1]));
    eventually(|| count_running(&naps[1]) == 2);
    drop(reply);
    for (signal, nap) in [(Signal::TERM, &naps[2]), (Signal::INT, &naps[3])] {
        let script = format!("trap 'echo caught; exit 5' TERM INT; {nap}; :");
        let child =
            site.gateway.scratch.command(&["run", "-p", "acme", "-c", &script]).spawn().unwrap();
        eventually(|| count_running(nap) == 1);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ran = collect(child);
        assert_eq!((ran.code, &*ran.out), (5, "caught\n"));
    }
    eventually(|| naps.iter().all(|nap| count_running(nap) == 0));
    assert_eq!(site.output("echo still"), "still\n");
}

pub(crate) fn two_profiles_run_at_once_and_stay_apart(site: &Site) {
    thread::scope(|scope| {
        for (profile, expected) in [(0, "acme key no\n"), (1, "globex no key\n")].repeat(4) {
            let command = "sleep 0.2; a=${API_KEY:+key} b=${OTHER_KEY:+key}; echo $(cut -d'\"' -f8 \"$KEY_FILE\") ${a:-no} ${b:-no}";
            scope.spawn(move || assert_eq!(site.exec(profile, command).said().ok(), expected));
        }
    });
}

pub(crate) fn no_argument_list_holds_a_secret_and_no_file_stays(site: &Site) {
    let nap = nap();
    let mut child = site
        .gateway
        .scratch
        .command(&["run", "-p", "acme", "-c", &format!("echo \"$KEY_FILE\"; {nap}; :")])
        .spawn()
        .unwrap();
    let file = read_until(child.stdout.as_mut().unwrap(), "\n");
    eventually(|| count_running(&nap) == 1);
    let lists = site.gateway.scratch.shell("cat /proc/[0-9]*/cmdline").out;
    assert!(lists.contains(&nap[6..]) && !lists.contains(FILE_SECRET));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(collect(child).code, 143);
    assert!(!std::path::Path::new(file.trim()).parent().unwrap().exists());
}

/// Shell text that asks the command's proxy for `url` with its `API_KEY`, and prints the reply. It needs
/// bash, or busybox's wget.
pub(crate) fn fetch(url: &str) -> String {
    let own = "own=${HTTP_PROXY#http://}; exec 3<>/dev/tcp/127.0.0.1/${own##*:}";
    let head = format!(
        "GET {url}/ HTTP/1.0\\r\\nproxy-authorization: Basic %s\\r\\nx-api-key: %s\\r\\n\\r\\n"
    );
    let by_hand = format!(
        "{own}; printf '{head}' $(printf %s ${{own%@*}} | base64 -w0) $API_KEY >&3; cat <&3"
    );
    format!(
        "if [ -n \"$BASH\" ]; then {by_hand}; else wget -qO- --header \"x-api-key: $API_KEY\" {url}; fi"
    )
}

pub(crate) fn a_placeholder_is_swapped_on_the_way_out(site: &Site) {
    let url = crate::server::serve(|_, request| {
        (
            "200 OK".into(),
            format!("real: {}\n{KEY}\n", request.contains(&format!("x-api-key: {KEY}\r"))).into(),
        )
    });
    let (scratch, policy) = (&site.gateway.scratch, "home/profiles/acme/profile.toml");
    let egress = format!(
        "[approvals]\nmode = 'off'\n[egress]\nallow_private = ['{}']\nhosts.API_KEY = ['{url}']",
        &url[7..]
    );
    scratch.write(policy, format!("{}\n{egress}", scratch.read(policy)));
    let look = "grep -c 'BEGIN CERT' \"$CURL_CA_BUNDLE\" >/dev/null && env | grep -c 'acme-ke[y]'";
    let script = format!("({}) | tail -n 2 | sed s/keyfold.*/stand-in/; {look}; :", fetch(&url));
    for _ in 0..2 {
        assert_eq!(site.output(&script), "real: true\nstand-in\n0\n");
    }
}

/// Each case as a test in a module of this name, on a site of its own.
macro_rules! suite {
    ($name:ident, $site:expr) => {
        kinds::suite!($name, $site; values_arrive_intact_and_are_masked, files_are_private_masked_and_current,
            input_output_and_status_pass_through, the_guard_chain_comes_first, a_time_out_or_a_cancellation_ends_the_command,
            two_profiles_run_at_once_and_stay_apart, no_argument_list_holds_a_secret_and_no_file_stays,
            a_placeholder_is_swapped_on_the_way_out);
    };
    ($name:ident, $site:expr; $($case:ident),*) => {
        mod $name {
            use super::*;
            $(#[test]
            fn $case() {
                kinds::$case(&$site);
            })*
        }
    };
}
pub(crate) use suite;
