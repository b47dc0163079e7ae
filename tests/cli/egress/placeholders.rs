//! What a command is given.

use base64::prelude::*;
use serde_json::json;

use super::harness::{Inside, REAL, Server, trusting};
use crate::{
    stores::{ENV, POLICY},
    support::{Scratch, finish},
};

#[test]
fn no_variable_or_file_has_the_key_under_any_name() {
    let server = Server::echo("https");
    let scratch = server.bound(&format!("FROM_OUTSIDE = ['{}']", server.url));
    let encoded = |key: &str| BASE64_STANDARD.encode(format!("me:{key}"));
    let copies = format!(
        "COPY=${{API_KEY}}\nHEADER=\"Bearer ${{API_KEY}}\"\nPAIR={}\nREMOTE=https://x:{REAL}@git.example/r",
        encoded(REAL)
    );
    scratch.write(ENV, format!("API_KEY={REAL}\n{copies}"));
    let file = |key: &str| json!({"token": key, "auth": encoded(key), "user": "me"}).to_string();
    scratch.feed("files add config.json --env CONFIG", file(REAL)).ok();

    let inside = Inside::new(&scratch, &["--inherit-env"]);
    let (env, own) = (&inside.env, &*inside.env["API_KEY"]);
    assert!(own.starts_with("sk-proj-keyfold") && own.len() == REAL.len());
    assert_eq!([&env["COPY"], &env["HEADER"][7..], &env["REMOTE"][10..][..own.len()]], [own; 3]);
    assert_eq!((&env["PAIR"], scratch.read(&env["CONFIG"])), (&encoded(own), file(own)));
    assert!(!scratch.read("given").contains("fake"));
    inside.client.get(&server.url, &inside.bearer("FROM_OUTSIDE")).is("200");
    assert_eq!(server.seen()[0].header("authorization"), "Bearer fake-inherited-key");

    assert_eq!(Inside::new(&scratch, &[]).env["API_KEY"], own);
    assert_eq!(scratch.call("secret get API_KEY").ok().trim(), REAL);
    assert_eq!(scratch.run("echo $API_KEY").ok(), "[REDACTED:API_KEY]\n");
}

#[test]
fn every_client_is_led_to_the_proxy_and_none_past_it() {
    let scratch = Server::echo("https").bound("");
    let env = Inside::new(&scratch, &["--inherit-env"]).env;
    assert!(
        ["HTTP_PROXY", "http_proxy", "https_proxy"]
            .iter()
            .all(|name| env[*name] == env["HTTPS_PROXY"])
    );
    let trust = [
        "CURL_CA_BUNDLE",
        "REQUESTS_CA_BUNDLE",
        "NODE_EXTRA_CA_CERTS",
        "GIT_SSL_CAINFO",
        "CARGO_HTTP_CAINFO",
        "DENO_CERT",
    ];
    assert!(trust.iter().all(|name| env[*name] == env["SSL_CERT_FILE"]));
    assert!(
        env["NODE_USE_ENV_PROXY"] == "1"
            && !env.contains_key("no_proxy")
            && !env.contains_key("ALL_PROXY")
    );
    assert_eq!(
        Scratch::new().run("echo ${HTTPS_PROXY-none} ${CURL_CA_BUNDLE-none}").ok(),
        "none none\n"
    );
}

#[test]
fn placeholders_cover_every_known_providers_keys() {
    let scratch = trusting();
    let keys = format!(
        "OPENAI_API_KEY={REAL}\nANTHROPIC_TOKEN=fake-anthropic-token\nOLLAMA_API_KEY=ollama"
    );
    scratch.write(
        ENV,
        format!("{keys}\nGITHUB_TOKEN=fake-general\nBACKEND=ollama\nMODEL=ollama/llama"),
    );
    scratch.feed("auth add openrouter", "fake-key-that-was-added").ok();
    let rows = scratch.report("egress list");
    assert_eq!(
        rows[2],
        json!({"name": "OPENAI_API_KEY", "hosts": ["api.openai.com"], "pool": "openai", "gateway_only": true})
    );
    assert_eq!(scratch.given("OPENAI_API_KEY"), REAL);

    scratch.write(POLICY, "egress.placeholders = true");
    let env = Inside::new(&scratch, &[]).env;
    for name in ["OPENAI_API_KEY", "ANTHROPIC_TOKEN", "OLLAMA_API_KEY", "OPENROUTER_API_KEY"] {
        assert!(env[name].contains("keyfold"), "{name}");
    }
    assert_eq!(
        [&env["GITHUB_TOKEN"], &env["BACKEND"], &env["MODEL"]],
        ["fake-general", "ollama", "ollama/llama"]
    );
    let mut run = scratch.command(&[
        "run",
        "-p",
        "acme",
        "--raw",
        "--inherit-env",
        "printenv",
        "XAI_API_KEY",
    ]);
    assert!(
        finish(run.env("XAI_API_KEY", "fake-key-that-is-inherited"), "").ok().contains("keyfold")
    );
}

#[test]
fn only_a_command_that_could_read_the_key_has_a_redactor_that_knows_it() {
    let scratch = Server::echo("https").bound("");
    let key = "fake0Hidden1Value2Of3No4Known5Shape";
    scratch.write(ENV, format!("API_KEY={key}\nCOPY=\"a {key}\""));
    let guesses = format!("echo {} {key}", &key[..24]);
    let confined = scratch.keyfold(&["run", "-p", "acme", "--sandbox", "local", "-c", &guesses]);
    assert_eq!(confined.ok().trim(), &guesses[5..]);
    assert!(!scratch.call("audit").ok().contains(key));
    assert_eq!(scratch.run(&guesses).ok(), "[REDACTED:API_KEY] [REDACTED:API_KEY]\n");
}
