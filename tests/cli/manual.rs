//! The commands in the manual do what it says.

use std::fs;

use crate::support::{Scratch, finish};

/// The content of the code block that follows `marker` in a page of the manual.
fn block_after(page: &str, marker: &str) -> String {
    let text = fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let block = text.split_once(marker).unwrap().1.split("```").nth(1).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

#[test]
fn the_readme_demo() {
    let scratch = Scratch::new();
    scratch.shell(&format!("cp -R '{}/profiles' .", env!("CARGO_MANIFEST_DIR"))).ok();
    let command =
        block_after("README.md", "## Try it").replace("cargo run --release --", "keyfold");
    assert_eq!(scratch.shell(&command).ok(), block_after("README.md", "It prints:"));
    assert!(
        scratch
            .shell("keyfold --home . run -p globex -c 'echo $GREETING'")
            .ok()
            .starts_with("Hello")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_readme_gateway() {
    let gateway = crate::gateway::harness::Gateway::new("");
    gateway
        .scratch
        .write("home/profiles/work/.env", "DATABASE_URL=postgres://app:fake-password@db/app");
    let script = block_after("README.md", "## A gateway");
    let body = script.split('\'').nth(1).unwrap();
    let token =
        gateway.scratch.shell(&format!("{}; echo $TOKEN", script.lines().nth(1).unwrap())).ok();
    assert_eq!(
        gateway.call(token.trim(), "POST /v1/exec", body).text(),
        block_after("README.md", "/v1/exec\n```")
    );
}

#[test]
fn the_ci_recipe_masks_both_streams_and_fails_when_the_job_does() {
    let scratch = Scratch::new();
    scratch.write(
        "release.sh",
        "#!/bin/sh\nprintf $NPM_TOKEN | base64; echo $DEPLOY_TARGET >&2; exit 4\n",
    );
    let script = format!("chmod +x release.sh\n{}", block_after("docs/commands.md", "### In CI"));
    let mut command = scratch.program("sh", &["-c", &script]);
    command
        .env_remove("KEYFOLD_HOME")
        .envs([("NPM_TOKEN", "fake-token"), ("DEPLOY_TARGET", "fake-target")]);
    let ran = finish(&mut command, "");
    assert_eq!(
        (ran.code, &*ran.out, &*ran.err),
        (4, "[REDACTED:NPM_TOKEN]\n", "[REDACTED:DEPLOY_TARGET]\n")
    );
}

#[test]
fn every_command_has_an_example_in_its_help_and_in_its_man_page() {
    let scratch = Scratch::new();
    scratch.keyfold(&["man", "pages/man1"]).ok();
    let (mut commands, mut count) = (vec![("keyfold".to_owned(), "A secret broker".to_owned())], 0);
    while let Some((command, about)) = commands.pop() {
        let help = scratch.shell(&format!("{command} --help")).ok();
        assert!(help.starts_with(&about), "{help}");
        let page = scratch.read(&format!("pages/man1/{}.1", command.replace(' ', "-")));
        for text in [&help, &page.replace("\\-", "-")] {
            assert!(
                text.split_once("\nExample").is_some_and(|(_, rest)| rest.contains(&command)),
                "{text}"
            );
        }
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let rows =
            listed.map_while(|line| line.trim().split_once(' ')).filter(|row| row.0 != "help");
        commands
            .extend(rows.map(|(name, about)| (format!("{command} {name}"), about.trim().into())));
        count += 1;
    }
    assert_eq!(fs::read_dir(scratch.path("pages/man1")).unwrap().count(), count);
    assert!(count > 80);
}

#[test]
fn completions_know_the_innermost_options() {
    assert!(Scratch::new().keyfold(&["completions", "bash"]).ok().contains("--take-logins"));
}
