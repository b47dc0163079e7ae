//! Which of a profile's values are secrets.

use crate::{
    class::{ALNUM, Class, DIGIT, is_among},
    known::{MIN_LEN, SHORT_LEN},
    names::{Meaning, meaning},
    patterns::{query_secrets, userinfo_secret},
    shape::{is_random, is_wordy},
};

static TOKEN: Class = Class::alnum_and(b"+/=_-.");

/// Whether a variable's value is masked, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    /// Masked: its name says that it is a secret.
    SecretName,
    /// Masked: it is a URL or a connection string with a credential in it.
    Embedded,
    /// Masked: it looks like a generated token.
    Generated,
    /// Masked: it has 8 bytes or more and is not plainly a setting.
    SecretValue,
    /// Not masked: a switch, word, number, host, path, model name or URL with no credential.
    Setting,
    /// Not masked: under 4 bytes, or under 8 with a name that does not say secret.
    TooShort,
}

impl Secrecy {
    /// Whether the value is masked.
    pub fn is_secret(self) -> bool {
        !matches!(self, Self::Setting | Self::TooShort)
    }
}

/// Decides whether the variable `name` holds a secret.
///
/// ```
/// use keyfold_redact::classify;
///
/// assert!(classify("DB_PASSWORD", b"fake").is_secret());
/// assert!(!classify("DB_HOST", b"localhost").is_secret());
/// ```
pub fn classify(name: &str, value: &[u8]) -> Secrecy {
    let value = value.trim_ascii();
    if value.len() < MIN_LEN {
        return Secrecy::TooShort;
    }
    if is_switch(value) {
        return Secrecy::Setting;
    }
    let meaning = meaning(name.as_bytes());
    let named = match meaning {
        Meaning::Neutral | Meaning::Metadata | Meaning::Signature => false,
        // `MAX_TOKENS=4096` counts tokens, and `GOOGLE_APPLICATION_CREDENTIALS` names a file.
        Meaning::Maybe if DIGIT.all(value) => !name.to_ascii_lowercase().contains("tokens"),
        Meaning::Maybe => !is_path(value) && scheme_end(value).is_none(),
        Meaning::Token => !(is_path(value) && value.ends_with(b".json")),
        Meaning::Password | Meaning::Authorization | Meaning::Cookie => true,
    };
    if named {
        Secrecy::SecretName
    } else if value.len() < SHORT_LEN {
        Secrecy::TooShort
    } else if has_credential(value) {
        Secrecy::Embedded
    } else if is_setting(value, meaning == Meaning::Metadata || name.ends_with("HOST")) {
        Secrecy::Setting
    } else if meaning != Meaning::Metadata
        && value.len() >= 16
        && TOKEN.all(value)
        && is_random(value)
    {
        Secrecy::Generated
    } else {
        Secrecy::SecretValue
    }
}

/// Whether a variable's name leaves no doubt that it holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    matches!(meaning(name.as_bytes()), Meaning::Token | Meaning::Password)
}

/// A boolean, or a word for "nothing".
pub(crate) fn is_switch(value: &[u8]) -> bool {
    value.len() <= 9
        && is_among(
            value,
            "true false yes no on off enabled disabled none null nil undefined required optional",
        )
}

/// A file's path. Base64 can start with a slash too, so it must also read as one.
pub(crate) fn is_path(value: &[u8]) -> bool {
    let rooted = matches!(
        value,
        [b'/', ..]
            | [b'.' | b'~', b'/', ..]
            | [b'.', b'.', b'/', ..]
            | [b'A'..=b'Z', b':', b'\\', ..]
    );
    rooted && !is_random(value) && !has_generated_part(value)
}

/// Where `://` is in a value that starts with a URL's scheme.
pub(crate) fn scheme_end(value: &[u8]) -> Option<usize> {
    static SCHEME: Class = Class::alnum_and(b"+-.:");
    let end = SCHEME.run(value).checked_sub(1)?;
    (end > 0 && value[end..].starts_with(b"://")).then_some(end)
}

/// One run of base64, in either alphabet.
pub(crate) fn is_token(value: &[u8]) -> bool {
    static BODY: Class = Class::alnum_and(b"+/_-");
    value[BODY.run(value)..].iter().all(|&b| b == b'=')
}

fn has_credential(value: &[u8]) -> bool {
    !is_token(value) && (userinfo_secret(value).is_some() || query_secrets(value).next().is_some())
}

/// `named` if the variable's name says that it is a setting.
fn is_setting(value: &[u8], named: bool) -> bool {
    static NUMBER: Class = Class::of(b"0123456789.,:-+_/[]");
    static JOINED_WORDS: Class = Class::alnum_and(b"-_./:,=");
    if NUMBER.all(value) {
        // No count, port or address is this long, but a generated run of digits is.
        return value.split(|b| !b.is_ascii_digit()).all(|digits| digits.len() <= 20);
    }
    if scheme_end(value).is_some() {
        return !has_generated_part(value);
    }
    if is_path(value) {
        return true;
    }
    let parts = || value.split(|&b| !ALNUM.has(b));
    if parts().count() == 1 {
        let word = is_wordy(value)
            || (value.len() <= 12
                && !is_random(value)
                && value[1..].iter().all(u8::is_ascii_lowercase));
        return word && value.iter().all(u8::is_ascii_alphabetic) && !says_secret(value);
    }
    let generated = if named && value.iter().any(|b| matches!(b, b'.' | b'/')) {
        parts().any(|part| part.len() >= 16 && !is_wordy(part))
    } else {
        has_generated_part(value) || (value.len() >= 16 && is_random(value)) || is_login(value)
    };
    JOINED_WORDS.all(value) && !generated && !parts().any(says_secret)
}

/// `user:password`, where the second part is no port or version.
fn is_login(value: &[u8]) -> bool {
    let second = ALNUM.suffix(value, usize::MAX);
    value[..value.len() - second.len()].ends_with(b":")
        && second.len() >= 6
        && second[0].is_ascii_alphabetic()
        && second.iter().any(u8::is_ascii_digit)
}

fn says_secret(word: &[u8]) -> bool {
    matches!(meaning(word), Meaning::Token | Meaning::Password)
}

fn has_generated_part(value: &[u8]) -> bool {
    let generated = |part: &[u8]| match part.len() {
        ..8 => false,
        8..16 => is_random(part),
        _ => !is_wordy(part),
    };
    value.split(|&b| !ALNUM.has(b)).any(generated)
}

#[cfg(test)]
mod tests {
    use super::{Secrecy::*, *};

    #[test]
    fn settings_stay_and_the_rest_is_secret() {
        for (name, value, expected) in [
            ("DB_PW", "fake", SecretName),
            ("STRIPE_KEY", "fake-key", SecretName),
            ("API_KEY", "8080", SecretName),
            ("API_KEY", "dev", TooShort),
            ("PORT", "8080", TooShort),
            ("USE_TOKEN", "true", Setting),
            ("MAX_TOKENS", "4096", TooShort),
            ("DB_HOST", "localhost", Setting),
            ("DB_HOST", "db-1.eu-west-2.example.com:5432", Setting),
            ("DB_HOST", "192.168.10.20", Setting),
            ("DB_HOST", "shop.fa4ex7qz9kp2.eu-west-2.rds.example.com", Setting),
            ("BIND", "[::1]:8080", Setting),
            ("ENGINE", "postgresql", Setting),
            ("MODEL", "Qwen/Qwen3-235B-A22B", Setting),
            ("AUTH_HOST", "localhost", Setting),
            ("TLS_KEY", "/etc/ssl/key.pem", Setting),
            ("CACHE_TOKEN", "fake-cache", SecretName),
            ("BASIC", "user:fakehunter2", SecretValue),
            ("DSN", "app:fakepw@tcp(db)/app", Embedded),
            ("STAGE", "production", Setting),
            ("MODEL", "gpt-4o-mini", Setting),
            ("MODEL", "claude-sonnet-4-5-20250929", Setting),
            ("MODEL", "meta-llama/Llama-3.1-8B-Instruct", Setting),
            ("MODEL", "Qwen/Qwen2.5-72B-Instruct", Setting),
            ("RUST_LOG", "info,hyper=warn", Setting),
            ("TOKEN_URL", "https://auth.example.com/oauth/token?v=2", Setting),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/acme/account.json", Setting),
            ("DATA", "/var/lib/my app/data", Setting),
            ("DATABASE_URL", "postgres://app:fake@db/app", Embedded),
            ("FEED", "https://example.com/feed?api_key=fake", Embedded),
            ("HOOK", "https://example.com/hooks/FAKEx7Qz9Kp2Vw4J", SecretValue),
            ("THING", "FAKEx7Qz9Kp2", SecretValue),
            ("THING", "fakehunter22", SecretValue),
            ("THING", "fake-secret-value", SecretValue),
            ("THING", "fake horse battery staple", SecretValue),
            ("THING", "fa4e0000-0000-4000-8000-00000000fa4e", Generated),
        ] {
            assert_eq!(classify(name, value.as_bytes()), expected, "{name}={value}");
        }
    }
}
