//! Broken files and names get the place, the cause and a remedy, and never a value.

use crate::support::Scratch;

const ENV: &str = "home/profiles/acme/.env";
const POLICY: &str = "home/profiles/acme/profile.toml";

#[test]
fn broken_files() {
    let doubling = format!("A=fake\n{}", "A=${A}${A}\n".repeat(40));
    let cases: [(&str, &[u8], &[&str]); 15] = [
        (ENV, b"A=1\nfake-value\n", &[".env:2", "NAME=value"]),
        (ENV, b"A=1\nB=\"fake-value\n", &[".env:2", "never closed"]),
        (ENV, b"A=1\nB=fake\xe9\n", &[".env:2", "UTF-8"]),
        (ENV, b"A=ref+vault://fake/a#b", &[".env:1", "reference"]),
        (ENV, doubling.as_bytes(), &["4 MiB"]),
        (ENV, &[b'#'; (4 << 20) + 1], &["4 MiB"]),
        (POLICY, b"\npubilc = ['A']", &["profile.toml:2:1", "`public`"]),
        (POLICY, b"public = 'fake-value'", &["profile.toml:1:10", "a list"]),
        (POLICY, b"public = ['A=fake-value']", &["profile.toml:1", "variable's name"]),
        (POLICY, b"public = fake-value", &["profile.toml:1:10"]),
        ("home/keyfold.toml", b"[profile_default]", &["keyfold.toml:1", "`profile_defaults`"]),
        ("home/keyfold.toml", b"audit = 'fake, expected fake'", &["keyfold.toml:1", "a table"]),
        ("home/keyfold.toml", b"profile_defaults = [['*']]", &["keyfold.toml:1", "a table"]),
        ("home/state/links.json", b"{\"version\": \"fake\"}", &["links.json:1", "damaged"]),
        ("home/state/links.json", b"{\"version\": 2}", &["newer"]),
    ];
    for (file, content, mentions) in cases {
        let scratch = Scratch::new();
        scratch.write(file, content);
        scratch.run("echo ran").fails(125, &[mentions, &["hint:"]].concat());
        scratch.keyfold(&["redact", "-p", "acme"]).fails(1, mentions);
    }
}

#[test]
fn wrong_pool_settings() {
    let cases = [
        ("[pools.opnai]", "did you mean \"openai\""),
        ("[pools.openai]\nstrategy = 'fake'", "`round_robin`"),
        ("[pools.openai]\nstrategi = 'random'", "`strategy`"),
        ("[pools.openai]\nsources = ['fake']", "env:NAME"),
        ("[pools.openai]\nsources = ['claude_code']", "is for anthropic"),
        ("[pools.openai]\nvariable = 'PATH'", "cannot be used"),
        ("[pools.openai]\nvariable = 'A'\n[pools.xai]\nvariable = 'A'", "one variable"),
        ("[pools.nous]\ntoken_url = 'http://fake.example/token'", "https"),
        ("[pools.nous]\nbase_url = 'https://u:fake@host.example'", "no password"),
        ("[[pools.openai]]", "a table"),
        ("refs = ['acme/*']", "keyring://SERVICE/USER"),
        ("[commands.op]\nargv = 'op read fake'", "a list"),
    ];
    for (policy, mention) in cases {
        let scratch = Scratch::new();
        scratch.write(POLICY, policy);
        scratch.run("echo ran").fails(125, &["profile.toml:", mention, "hint:"]);
    }
}

#[test]
fn wrong_profile_names() {
    let scratch = Scratch::new();
    scratch
        .keyfold(&["run", "-p", "acmee", "true"])
        .fails(125, &["no profile \"acmee\"", "did you mean \"acme\""]);
    scratch.keyfold(&["audit", "-p", "nope"]).fails(1, &["no profile \"nope\""]);
    scratch
        .keyfold(&["run", "-p", "../x", "true"])
        .fails(125, &["\"../x\" is not a profile name", "hint:"]);
    scratch.keyfold(&["profile", "create", "../x"]).fails(2, &["not a profile name"]);
    assert!(!scratch.path("home/x").exists());
}

#[test]
fn files_as_editors_save_them_read_the_same() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let savers: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| [b"# caf\xe9\n", text.as_bytes()].concat(),
        utf16,
    ];
    for save in savers {
        let scratch = Scratch::new();
        scratch.write(ENV, save("A_KEY='fäke\nvalue'\n"));
        scratch.write(POLICY, save("public = ['A_KEY']\n"));
        assert_eq!(scratch.run("echo \"$A_KEY\"").ok(), "fäke\nvalue\n");
    }
}
