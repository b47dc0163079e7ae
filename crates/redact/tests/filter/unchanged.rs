//! What must come through byte for byte.

use base64::{Engine, engine::general_purpose as b64};
use keyfold_redact::{Policy, Redactor, classify};

use crate::{clean, clean_as, opaque};

#[test]
fn code_metadata_and_references() {
    let (hex40, hex64, random) = ("fa4e0".repeat(8), "fa4e".repeat(16), opaque(24));
    let cases = [
        "MAX_TOKENS=100",
        r#""apiKey": "test""#,
        "requiresApiKey: boolean",
        "password: String,",
        "key = load_key()",
        "pub pszPassword: ::windows_sys::core::PCWSTR,",
        "let key_doc = key_pair.to_pkcs8v1().unwrap();",
        "let private_key = RsaKeyPair::from_pkcs8(&DER[..]);",
        "let token = self.0.lock().unwrap();",
        "reset_token: ResetToken::from([0xCD; 16]),",
        "self.password = password",
        r#"KEY=os.getenv("KEY")"#,
        "API_KEY=process.env.API_KEY",
        r#"print("password: " + name)"#,
        r#""password": "Enter your password""#,
        r#"TOKEN_FIELD = "access_token""#,
        "token: ${{ secrets.X }}",
        "DB_PASSWORD=${DB_PASSWORD}",
        "API_KEY=your-key-here",
        "Authorization: Bearer $TOKEN",
        "Authorization: Bearer <token>",
        "--password PASSWORD_FILE --token=$T",
        "postgresql://{u}:{p}@{h}",
        "http://localhost:8080/@scope/name ssh://git@example.com:22/r",
        "am_example_identifier sk_buff_head_init fal_client_subscribe hf_hub_download npm_config_cache",
        "secretary=free KEYBOARD=us",
        "token_count=42\nAUTH_METHOD=oidc",
        "SSH_AUTH_SOCK=/run/a.sock",
        &format!("commit {hex40}\nsha256:{hex64}"),
        "id=fa4e0000-0000-4000-8000-00000000fa4e",
        &format!(r#""integrity": "sha512-{}""#, b64::STANDARD.encode(opaque(64))),
        &format!(r#""nextPageToken": "{random}""#),
        "sk-ssh-ed25519@openssh.com sk-ecdsa-sha2-nistp256-cert-v01@openssh.com",
        &format!("ssh_key: \"ssh-ed25519 AAAAC3Nza{random}\""),
        r#"if line == "-----BEGIN PRIVATE KEY-----" { parse_the_key(rest) }"#,
        "+1700000000",
        "use --ask-password. This is safer",
        "Authorization: %s4-HMAC-SHA256",
        "--- PASS: TestParse2/empty (0.00s)\nPASS=1234 FAIL=0",
        "  --password string   the password\n  -p, --password TEXT\nuse the --password option.",
        r#""parse-passwd": "^1.0.0""#,
        "PASSWORD=\"$DIR/pw.txt\" TOKEN=\"$PREFIX-$SUFFIX\"\nPASSWORD=`cat file`",
        "password: String!\nconnect(password=db_pass2)\npassword: *default",
        r#"<li key="fa4e0000-0000-4000-8000-00000000fa4e">"#,
        &format!("docker://alpine:3.19@sha256:{hex64}"),
        "/etc/passwd:1:root:x:0:0",
        "PASSWORD=*** token: «redacted:ghp_…» TOKEN=ghp_ab...wxyz",
        "the `<memory-context>` tag, and more\n",
        "\x1b[32mok\x1b[0m \x1b]0;title\x07 Name? ",
        &format!("/cb?code={random}&state={random}"),
    ];
    for case in cases {
        assert_eq!(clean(&Redactor::default(), case), case);
    }
}

#[test]
fn short_values_and_their_scraps() {
    let values = [("DEBUG", "true"), ("PORT", "8080"), ("STAGE", "dev"), ("OPEN_SECRET", "{")];
    assert!(values.iter().all(|(name, value)| !classify(name, value.as_bytes()).is_secret()));
    let redactor = Redactor::builder().secret("A", &"dev".into()).secret("B", &"{".into()).build();
    assert_eq!(clean(&redactor, "dev { e ew== ZGV2"), "dev { e ew== ZGV2");
}

#[test]
fn binary_data_and_harmless_base64() {
    let mut rng = fastrand::Rng::with_seed(1);
    // Half zeros, as in images and archives, whose base64 is full of `AAAA`.
    let binary: Vec<u8> = (0..400_000).map(|_| if rng.bool() { 0 } else { rng.u8(..) }).collect();
    let encoded = b64::STANDARD.encode(&binary);
    let lines = encoded.as_bytes().chunks(64).collect::<Vec<_>>().join(&b'\n');
    let source_map =
        b64::STANDARD.encode(format!(r#"{{"version":3,"mappings":"{}"}}"#, opaque(9000)));
    let certificate =
        [b"-----BEGIN CERTIFICATE-----\n", &lines[..], b"\n-----END CERTIFICATE-----\n"].concat();
    let inputs = [
        format!("<img src=\"data:image/png;base64,{encoded}\">").into_bytes(),
        format!("//# sourceMappingURL=data:application/json;base64,{source_map}").into_bytes(),
        b64::STANDARD.encode(&certificate).into_bytes(),
        certificate,
        binary,
    ];
    for (n, input) in inputs.iter().enumerate() {
        assert!(
            clean_as(&crate::knowing(opaque(40)), Policy::Standard, input) == *input,
            "input {n}"
        );
    }
}

#[test]
fn a_keyword_that_turns_up_in_compressed_data() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut changed = 0;
    for start in ["pw:", "PW=", "\npw=", "a://"].into_iter().cycle().take(20_000) {
        let input: Vec<u8> = start.bytes().chain((0..64).map(|_| rng.u8(..))).collect();
        changed += usize::from(Redactor::default().redact(&input) != input);
    }
    // Such a start turns up once in a few megabytes, so this is once in gigabytes.
    assert!(changed <= 20, "{changed}");
}

#[test]
fn endless_colour_codes_and_unfinished_ones() {
    for input in [
        "\x1b[1;31m".repeat(20_000),
        "\u{200b}".repeat(20_000),
        format!("a\x1b[{}", "1;".repeat(90)),
    ] {
        let input = format!("fake-{input}");
        assert!(clean(&crate::knowing("fake-value"), &input) == input);
    }
    assert_eq!(clean_as(&Redactor::default(), Policy::Standard, b"a\xe2\x80"), b"a\xe2\x80");
}

#[test]
fn a_long_run_of_codes_is_cut_in_the_same_place_wherever_it_starts() {
    let redactor = crate::knowing("fake-value");
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let codes = ["\x1b[m", "\x1b[38;2;255;255;255m", "\u{200b}", "\x1b(B"];
        let gap: String = (0..rng.usize(10..25)).map(|_| rng.choice(codes).unwrap()).collect();
        let input = format!("{}fake-\x1b[1m{gap}value", " ".repeat(rng.usize(..64)));
        let expected = if gap.len() + 4 <= 128 { "[REDACTED:V]" } else { input.trim_start() };
        assert_eq!(clean(&redactor, &input).trim_start(), expected);
    }
}
