//! What a placeholder keeps of its key.

use keyfold_egress::Placeholder;

fn like(key: &str) -> String {
    Placeholder::new("seed", key.as_bytes()).as_str().into()
}

#[test]
fn it_has_the_vendors_prefix_and_the_keys_length() {
    let body = "FAKE0fake1".repeat(5);
    for prefix in [
        "sk-",
        "sk-proj-",
        "sk-ant-api03-",
        "sk-ant-oat01-",
        "sk-or-v1-",
        "ghp_",
        "xoxb-",
        "hf_",
        "AIza",
        "acme_",
        "",
    ] {
        let own = like(&format!("{prefix}{body}"));
        assert!(
            own.starts_with(&format!("{prefix}keyfold")) && own.len() == prefix.len() + body.len(),
            "{own}"
        );
    }
    assert!(like("horse-battery-staple-correct").starts_with("keyfold"));
    assert!(["x", "a.b.c.d.e.f.g.h.i.j", "é", "sk-"].iter().all(|short| like(short).len() >= 12));
}

#[test]
fn it_keeps_the_outline_that_sdks_check() {
    let outline = |text: &str| text.replace(|c: char| c.is_ascii_hexdigit(), "0");
    for key in [
        "00000000-0000-4000-8000-000000000000",
        &"ab12".repeat(8),
        "1234567890:abcdef0123456789.abc",
    ] {
        assert!(outline(&like(key)) == outline(key) && like(key) != key, "{}", like(key));
    }
}

#[test]
fn it_depends_on_the_seed_and_not_on_the_key() {
    assert_eq!(like("sk-fake-one-0123456789-zzzz"), like("sk-other_two_987654321_yyyy"));
    assert_ne!(Placeholder::new("a", b"fake"), Placeholder::new("b", b"fake"));
}
