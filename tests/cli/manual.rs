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
        block_after("README.md", "## Try it").replace("cargo run -q --release --", "keyfold");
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
