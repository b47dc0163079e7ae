//! `keyfold run` from an interactive shell on a real pseudo-terminal.

use std::{fs::File, io::Write, process::Child};

use rustix::{
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use crate::approvals::STAND_IN;
use crate::support::{MASK, Scratch, eventually, is_running, read_until};

struct Terminal {
    master: File,
    shell: Child,
    scratch: Scratch,
}

impl Terminal {
    fn new() -> Self {
        let scratch = Scratch::new();
        let master = File::from(
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap(),
        );
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        // A session's leader takes the first terminal that it opens as its own.
        let script = "exec bash --norc --noediting -i <>\"$0\" >&0 2>&0";
        let shell = scratch
            .program("setsid", &["sh", "-c", script, &name])
            .env("PS1", "ready> ")
            .spawn()
            .unwrap();
        let mut terminal = Self { master, shell, scratch };
        terminal.resize(30, 100);
        terminal.expect("ready> ");
        terminal
    }

    fn resize(&self, ws_row: u16, ws_col: u16) {
        tcsetwinsize(&self.master, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Runs `script` under keyfold, followed by `rest` of a command line.
    fn start(&mut self, script: &str, rest: &str) {
        self.scratch.write("script", script);
        self.press(&format!("keyfold run -p acme -- bash script {rest}\n"));
        self.expect("\r\n");
    }

    #[track_caller]
    fn expect(&mut self, text: &str) -> String {
        read_until(&mut self.master, text)
    }

    fn is_cooked(&self) -> bool {
        tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}

#[test]
fn the_command_has_a_terminal_and_is_still_redacted() {
    let mut terminal = Terminal::new();
    terminal.start(
        "test -t 0 -a -t 1 -a -t 2 && stty size; printf '\\e[31m%s\\e[0m\\n' $API_KEY > /dev/tty",
        "",
    );
    assert_eq!(terminal.expect("ready> "), format!("30 100\r\n\x1b[31m{MASK}\x1b[0m\r\nready> "));
    assert!(terminal.is_cooked());
}

#[test]
fn the_local_sandbox_has_the_terminal_and_its_job_control() {
    let mut terminal = Terminal::new();
    let script = "echo $API_KEY > /dev/stderr; read typed; echo got $typed.; sleep 600";
    terminal.press(&format!("keyfold run -p acme --sandbox local -c '{script}'\n"));
    terminal.expect(MASK);
    terminal.press("\x1a");
    terminal.expect("Stopped");
    terminal.expect("ready> ");
    terminal.press("fg\n");
    eventually(|| !terminal.is_cooked());
    terminal.press("it\r");
    terminal.expect("got it.");
    terminal.press("\x03");
    terminal.expect("ready> ");
    terminal.press("echo status $?.\n");
    terminal.expect("status 130.");
}

#[test]
fn a_hidden_prompt_works() {
    let mut terminal = Terminal::new();
    terminal.start("read -s -p 'Password: ' typed; echo ${#typed}", "");
    terminal.expect("Password: ");
    terminal.press("fake\r");
    assert_eq!(terminal.expect("ready> "), "4\r\nready> ");
}

#[test]
fn a_new_size_and_ctrl_c_reach_the_command() {
    let mut terminal = Terminal::new();
    terminal.start("trap 'exec sh -c \"echo $(stty size); exec sleep 600\"' WINCH; echo on.; while :; do sleep 0.05; done", "");
    terminal.expect("on.");
    terminal.resize(40, 120);
    terminal.expect("40 120");
    terminal.press("\x03");
    terminal.expect("ready> ");
    terminal.press("echo status $?.\n");
    terminal.expect("status 130.");
    assert!(terminal.is_cooked());
}

#[test]
fn ctrl_c_stops_the_calling_script_too() {
    for redirect in ["", "< /dev/null"] {
        let mut terminal = Terminal::new();
        let script =
            format!("keyfold run -p acme -c 'echo on.; sleep 600' {redirect}; touch went-on");
        terminal.scratch.write("caller", script);
        terminal.press("bash caller\n");
        terminal.expect("on.");
        terminal.press("\x03");
        terminal.expect("ready> ");
        assert!(terminal.is_cooked() && !terminal.scratch.path("went-on").exists());
    }
}

#[test]
fn a_background_child_outlives_the_commands_terminal() {
    let mut terminal = Terminal::new();
    terminal.start("(sleep 0.6; touch done) > /dev/null 2>&1 &", "");
    eventually(|| terminal.scratch.path("done").exists());
}

#[test]
fn a_pager_with_piped_input_gets_its_keys() {
    let mut terminal = Terminal::new();
    terminal.start("read -s -n1 -p More. key <&2; echo \"got $key.\"", "<<< piped");
    terminal.expect("More.");
    eventually(|| !terminal.is_cooked());
    terminal.press("q");
    terminal.expect("got q.");
    terminal.expect("ready> ");
    assert!(terminal.is_cooked());
}

#[test]
fn a_suspended_command_can_go_on_in_the_background() {
    let mut terminal = Terminal::new();
    terminal.start("echo on.; until test -e go; do sleep 0.05; done; echo done.", "");
    terminal.expect("on.");
    terminal.press("\x1a");
    terminal.expect("ready> ");
    terminal.press("touch go; bg\n");
    terminal.expect("done.");
}

#[test]
fn overlapping_runs_leave_the_terminal_as_it_was() {
    let mut terminal = Terminal::new();
    let first = "keyfold run -p acme -c 'touch a; until test -e b; do sleep 0.05; done' <&1 &";
    let second =
        "until test -e a; do sleep 0.05; done; keyfold run -p acme -c 'touch b; sleep 0.5'";
    terminal.scratch.write("caller", format!("{first}\n{second}; wait"));
    terminal.press("sh caller\n");
    terminal.expect("ready> ");
    assert!(terminal.is_cooked());
}

#[test]
fn a_command_that_handles_ctrl_c_does_not_stop_the_calling_script() {
    let mut terminal = Terminal::new();
    let script =
        "keyfold run -p acme -c 'trap \"exit 130\" INT; echo on.; while :; do sleep 0.05; done'";
    terminal.scratch.write("caller", format!("{script}; echo after $?."));
    terminal.press("bash caller\n");
    terminal.expect("on.");
    terminal.press("\x03");
    terminal.expect("after 130.");
}

#[test]
fn a_command_in_a_substitution_can_read_the_terminal() {
    let mut terminal = Terminal::new();
    terminal.press("echo \"got $(keyfold run -p acme -- head -1).\"\nit\n");
    terminal.expect("got it.");
}

#[test]
fn a_later_program_of_the_pipeline_gets_the_terminal_back() {
    let mut terminal = Terminal::new();
    let script = "read typed; echo $typed; until test -e done; do sleep 0.05; done";
    terminal.start(script, "| (read a; read b < /dev/tty; touch done; echo \"got $a $b.\")");
    terminal.press("one\ntwo\n");
    terminal.expect("got one two.");
}

#[test]
fn a_command_that_stops_itself_gives_the_prompt_back() {
    let mut terminal = Terminal::new();
    terminal.start("printf Stopping; kill -STOP $$; echo on.", "");
    terminal.expect("Stopping");
    terminal.expect("ready> ");
    terminal.press("fg\n");
    terminal.expect("on.");
}

#[test]
fn an_end_of_file_typed_ahead_still_ends_the_input() {
    let mut terminal = Terminal::new();
    terminal.press("sleep 0.3; keyfold run -p acme -- wc -c; echo status $?.\nhi\n\x04");
    terminal.expect("3\r\nstatus 0.");
}

#[test]
fn a_time_out_ends_the_foreground_job_of_an_inner_shell() {
    let mut terminal = Terminal::new();
    terminal.scratch.write("job", "echo $$ > pid; exec sleep 600");
    terminal.press("keyfold run -p acme --timeout 1 -c 'set -m; sh job; :'; echo status $?.\n");
    terminal.expect("status 124.");
    eventually(|| !is_running(&terminal.scratch.read("pid")));
}

#[test]
fn closing_the_terminal_lets_the_command_clean_up() {
    let mut terminal = Terminal::new();
    let script = "trap 'trap \"\" HUP; echo bye.; sleep 0.4; touch done; exit' HUP; echo on.; while :; do sleep 0.05; done";
    terminal.start(script, "");
    terminal.expect("on.");
    terminal.master = File::open("/dev/null").unwrap();
    eventually(|| terminal.scratch.path("done").exists());
}

#[test]
fn ctrl_z_suspends_and_fg_resumes() {
    for rest in ["", "| cat"] {
        let mut terminal = Terminal::new();
        terminal.start("read first; echo on.; read typed; echo \"got $typed.\"", rest);
        terminal.press("go\n");
        terminal.expect("on.");
        terminal.press("\x1a");
        terminal.expect("Stopped");
        terminal.expect("ready> ");
        assert!(terminal.is_cooked());
        terminal.press("fg\n");
        eventually(|| terminal.is_cooked() != rest.is_empty());
        terminal.press("it\n");
        terminal.expect("got it.");
    }
}

#[test]
fn with_its_output_redirected_the_command_can_still_ask() {
    let mut terminal = Terminal::new();
    terminal.start("test -t 1 || read -p 'Name? ' typed < /dev/tty; echo $typed", "> out");
    terminal.expect("Name? ");
    terminal.press("it\n");
    terminal.expect("ready> ");
    assert_eq!(terminal.scratch.read("out"), "it\n");
}

#[test]
fn with_its_input_redirected_line_ends_are_not_doubled() {
    let mut terminal = Terminal::new();
    terminal.start("test -t 1 && cat", "<<< piped");
    assert_eq!(terminal.expect("ready> "), "piped\r\nready> ");
}

#[test]
fn deleting_a_profile_asks_first() {
    let mut terminal = Terminal::new();
    for (answer, stays) in [("\n", true), ("y\n", false)] {
        terminal.press("keyfold profile delete acme\n");
        terminal.expect("[y/N] ");
        terminal.press(answer);
        terminal.expect("ready> ");
        assert_eq!(terminal.scratch.path("home/profiles/acme").exists(), stays);
    }
}

#[test]
fn the_prompt_for_a_secret_shows_nothing_and_takes_a_whole_paste() {
    let mut terminal = Terminal::new();
    let long = "x".repeat(3000);
    let typed: [(String, String); 2] = [
        ("oops\x15fakeé\x7f-key\r".into(), "fake-key".into()),
        (format!("fake\r{long}\r{long}\rend\r"), format!("fake\n{long}\n{long}\nend")),
    ];
    for (keys, value) in typed {
        terminal.press("keyfold secret set VALUE -p acme\n");
        terminal.expect("Enter): ");
        terminal.press(&keys);
        assert_eq!(terminal.expect("ready> "), "\r\nset   VALUE\r\nready> ");
        assert_eq!(terminal.scratch.given("VALUE"), value);
    }
    terminal.press("keyfold auth add openai -p acme; echo $?\n");
    terminal.expect("Enter): ");
    terminal.press("fake\x03");
    assert!(terminal.expect("ready> ").ends_with("130\r\nready> ") && terminal.is_cooked());
}

impl Terminal {
    /// Runs `script` with its streams elsewhere, and returns the prompt.
    #[track_caller]
    fn prompt(&mut self, options: &str, script: &str) -> String {
        self.scratch.write("script", script);
        self.press(&format!("keyfold run -p acme {options} -c \"$(cat script)\" </dev/null >out 2>&1; echo status $?\n"));
        self.expect("\r\n");
        self.expect(" s: ")
    }

    /// Answers, and returns the exit status.
    #[track_caller]
    fn answer(&mut self, keys: &str) -> String {
        self.press(keys);
        self.expect("status ");
        self.expect("ready> ").replace("\r\nready> ", "")
    }
}

#[test]
fn a_person_answers_at_the_controlling_terminal() {
    let mut terminal = Terminal::new();
    for (keys, status) in [
        ("o\r", "0"),
        ("d\r", "126"),
        ("\r", "126"),
        ("oops\r", "126"),
        ("\x04", "126"),
        ("s\r", "126"),
        ("Once\r", "0"),
    ] {
        let prompt = terminal.prompt("", STAND_IN);
        assert!(
            prompt.contains(&format!("  | {STAND_IN}"))
                && prompt.contains("recursive-delete")
                && !prompt.contains("[s]ession"),
            "{prompt}"
        );
        assert_eq!(
            (&*terminal.answer(keys), terminal.scratch.read("out") == "ran\n"),
            (status, status == "0"),
            "{keys:?}"
        );
    }
    assert_eq!(terminal.scratch.report("approvals grants").to_string(), "[]");
}

#[test]
fn session_and_always_hold_for_later_commands_and_hide_no_other_finding() {
    let mut terminal = Terminal::new();
    let unattended = |terminal: &Terminal, session| {
        terminal.scratch.keyfold(&["run", "-p", "acme", "--session", session, "-c", STAND_IN]).code
    };
    terminal.prompt("--session one", STAND_IN);
    assert_eq!(terminal.answer("s\r"), "0");
    assert_eq!(["one", "two"].map(|session| unattended(&terminal, session)), [0, 126]);
    terminal.prompt("", STAND_IN);
    assert_eq!((&*terminal.answer("a\r"), unattended(&terminal, "two")), ("0", 0));

    let prompt = terminal.prompt("", &format!("{STAND_IN}; touch a; chmod 777 a"));
    assert!(
        prompt.contains("open-permissions") && !prompt.contains("recursive-delete"),
        "{prompt}"
    );
    terminal.answer("d\r");
    let prompt = terminal.prompt("--session one", "echo 'unclosed");
    assert!(prompt.contains("[o]nce, [d]eny") && terminal.answer("a\r") == "126", "{prompt}");
}

#[test]
fn silence_denies_and_so_does_a_suspension_during_the_wait() {
    let mut terminal = Terminal::new();
    terminal.prompt("", STAND_IN);
    terminal.scratch.call("profile suspend").ok();
    assert_eq!(terminal.answer("o\r"), "126");
    terminal.scratch.call("profile resume").ok();

    terminal.scratch.write(crate::stores::POLICY, "[approvals]\ntimeout_s = 1");
    terminal.prompt("", STAND_IN);
    assert_eq!(terminal.answer("o"), "126");
    assert!(terminal.scratch.read("out").contains("none came in time"));
}

#[test]
fn the_approver_sees_all_of_the_command_and_no_secret() {
    let mut terminal = Terminal::new();
    let script = format!(
        "echo {} '<memory-context>\n'; {STAND_IN}; echo '\n</memory-context>\x1b[2J\r'{}{}echo end",
        crate::support::KEY,
        "\n".repeat(99),
        " ".repeat(999)
    );
    let prompt = terminal.prompt("", &script);
    for part in [MASK, STAND_IN, "\\u{1b}[2J\\r'", "[999 spaces] echo end", "hidden-characters"] {
        assert!(prompt.contains(part), "{part} in {prompt}");
    }
    assert!(
        !prompt.contains(['\x1b']) && !prompt.contains("fake") && prompt.lines().count() < 20,
        "{prompt}"
    );
}

#[test]
fn what_was_typed_before_the_question_is_no_answer() {
    let mut terminal = Terminal::new();
    terminal.press(&format!("keyfold run -p acme -c '{STAND_IN}'; echo status $?\no\n"));
    terminal.expect(" s: ");
    assert_eq!(terminal.answer("d\r"), "126");
    assert_eq!(terminal.scratch.report("audit")[0]["action"], "run.ask");
}
