//! What a variable's, field's or parameter's name says about its value.

use crate::class::is_among;

/// What a name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// Nothing.
    Neutral,
    /// The value describes something, perhaps a secret: `TOKEN_URL`, `GIT_COMMIT`.
    Metadata,
    /// It might be a secret: `key`, `FOO_KEY`, `token_a`.
    Maybe,
    /// A generated secret: `api_key`, `GITHUB_TOKEN`.
    Token,
    /// A secret that a person may have chosen: `DB_PW`.
    Password,
    /// A secret in a URL's query, and no secret elsewhere.
    Signature,
    Authorization,
    Cookie,
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Says(Meaning),
    /// As `Says`, for a word too common in other names to search all text for.
    Rarely(Meaning),
    Key,
    /// May be a secret as a name's last word, but mostly starts the names of settings.
    Auth,
    /// Makes the `key` after it a secret one.
    SecretKind,
    /// Makes the `key` or `token` after it no secret.
    PlainKind,
    /// Leaves the meaning of what comes before it alone.
    Variant,
    Other,
}

/// The meaning of an environment variable's name.
pub(crate) fn meaning(name: &[u8]) -> Meaning {
    read(name, true)
}

/// The meaning of a name in any text.
pub(crate) fn meaning_in_text(name: &[u8]) -> Meaning {
    read(name, false)
}

/// Reads a name in any casing convention. Later words refine earlier ones.
fn read(name: &[u8], is_variable: bool) -> Meaning {
    use Meaning::*;
    if matches!(name, b"PWD" | b"OLDPWD") {
        return Metadata;
    }
    let mut meaning = Neutral;
    let mut previous = Word::Other;
    for word in words(name) {
        let word = match look_up(word) {
            Word::Rarely(said) if is_variable => Word::Says(said),
            word => word,
        };
        meaning = match (previous, word) {
            (Word::PlainKind, Word::Key) => Metadata,
            (Word::PlainKind, Word::Says(Token)) if !is_variable => Metadata,
            (Word::Auth, Word::Key) => Token,
            (_, Word::Auth) => Maybe,
            (Word::Auth, Word::Other | Word::PlainKind | Word::SecretKind) => Neutral,
            (Word::SecretKind | Word::Says(Token | Password | Maybe), Word::Key) => Token,
            (_, Word::Key) => Maybe,
            (_, Word::Says(said)) => said,
            (_, Word::Variant) => meaning,
            _ if matches!(meaning, Token | Password | Maybe) => Maybe,
            _ if meaning == Metadata => Metadata,
            _ => Neutral,
        };
        previous = word;
    }
    meaning
}

/// Runs of letters, split where the case says that a word starts.
fn words(mut name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        name = &name[name.iter().position(u8::is_ascii_alphabetic)?..];
        let capitals = name.iter().take_while(|b| b.is_ascii_uppercase()).count();
        let small = name[capitals..].iter().take_while(|b| b.is_ascii_lowercase()).count();
        let len = if capitals > 1 && small > 1 { capitals - 1 } else { capitals + small };
        name.split_off(..len)
    })
}

fn look_up(word: &[u8]) -> Word {
    use Meaning::*;
    let mut lower = [0; 24];
    let word = &word[word.len().saturating_sub(lower.len())..];
    lower.iter_mut().zip(word).for_each(|(to, from)| *to = from | 0x20);
    match &lower[..word.len()] {
        b"key" | b"keys" => Word::Key,
        b"pw" | b"pwd" | b"pass" | b"passphrase" | b"passcode" | b"passwords" => {
            Word::Says(Password)
        }
        b"pin" => Word::Rarely(Password),
        b"credential" | b"credentials" | b"creds" | b"bearer" | b"secrets" => Word::Says(Token),
        b"auth" => Word::Auth,
        b"tokens" => Word::Says(Maybe),
        b"pat" | b"jwt" | b"salt" | b"pepper" | b"psk" => Word::Rarely(Maybe),
        b"sig" | b"signature" => Word::Says(Signature),
        b"authorization" => Word::Says(Authorization),
        b"cookie" => Word::Says(Cookie),
        b"api" | b"access" | b"private" | b"priv" | b"master" | b"signing" | b"encryption"
        | b"license" | b"licence" | b"account" | b"app" | b"client" | b"admin" | b"service"
        | b"subscription" | b"shared" | b"deploy" | b"ssh" | b"hmac" => Word::SecretKind,
        b"public" | b"pub" | b"publishable" | b"cache" | b"sort" | b"primary" | b"foreign"
        | b"partition" | b"idempotency" | b"object" | b"host" | b"page" | b"next" | b"gpg"
        | b"continuation" | b"pagination" | b"cursor" | b"websocket" | b"socket" | b"routing"
        | b"eos" | b"bos" | b"pad" | b"unk" => Word::PlainKind,
        b"value" | b"base" | b"b" | b"hex" | b"data" | b"prod" | b"production" | b"staging"
        | b"dev" | b"live" | b"test" | b"old" | b"new" | b"v" | b"string" | b"json" => {
            Word::Variant
        }
        b"id" | b"ids" | b"uuid" | b"name" | b"names" | b"user" | b"username" | b"email"
        | b"url" | b"uri" | b"endpoint" | b"hostname" | b"domain" | b"port" | b"address"
        | b"addr" | b"sock" | b"path" | b"file" | b"filename" | b"dir" | b"directory" | b"type"
        | b"kind" | b"method" | b"mode" | b"scheme" | b"provider" | b"backend" | b"helper"
        | b"format" | b"algorithm" | b"alg" | b"algo" | b"version" | b"region" | b"count"
        | b"limit" | b"max" | b"min" | b"size" | b"len" | b"length" | b"bits" | b"budget"
        | b"usage" | b"used" | b"index" | b"offset" | b"ttl" | b"timeout" | b"expiry"
        | b"expires" | b"expire" | b"expiration" | b"lifetime" | b"seconds" | b"minutes"
        | b"days" | b"at" | b"enabled" | b"disabled" | b"required" | b"policy" | b"prefix"
        | b"header" | b"field" | b"label" | b"prompt" | b"hint" | b"env" | b"var" | b"ref"
        | b"arn" | b"scope" | b"scopes" | b"issuer" | b"audience" | b"fingerprint" | b"sha"
        | b"hash" | b"digest" | b"checksum" | b"commit" | b"revision" | b"pattern" | b"regex"
        | b"chars" | b"command" | b"cmd" | b"stdin" | b"model" | b"image" | b"window"
        | b"error" | b"status" => Word::Says(Metadata),
        [.., b'p', b'a', b's', b's', b'w', b'o', b'r', b'd']
        | [.., b'p', b'a', b's', b's', b'w', b'd'] => Word::Says(Password),
        joined => {
            let ends = |end: &str| joined.ends_with(end.as_bytes());
            let stem =
                ["pass", "pwd", "pw"].iter().find_map(|end| joined.strip_suffix(end.as_bytes()));
            if stem.is_some_and(|stem| is_among(stem, "db pg sql mysql mongo redis smtp mail ftp ldap ssh sudo proxy root admin user key store")) {
                return Word::Says(Password);
            }
            let key_kind = joined.strip_suffix(b"key").map(look_up);
            let secret_key =
                matches!(key_kind, Some(Word::SecretKind | Word::Auth | Word::Says(Token)));
            if secret_key || ends("token") || ends("secret") {
                Word::Says(Token)
            } else {
                Word::Other
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Meaning::*, *};

    #[test]
    fn names_are_read_word_by_word() {
        let cases: [(Meaning, &[&str]); 6] = [
            (
                Password,
                &[
                    "DB_PW",
                    "PGPASSWORD",
                    "--password",
                    "dbPass",
                    "MYSQL_PWD",
                    "PASSWORD_2",
                    "DBPASS",
                ],
            ),
            (Token, &["apiKey", "APIKey", "APIKEY", "x-api-key", "SECRET_KEY_BASE", "_authToken"]),
            (Token, &["AWS_SECRET_ACCESS_KEY", "client_secret", "GITHUB_TOKEN_PROD", "auth_key"]),
            (Maybe, &["key", "STRIPE_KEY", "TOKEN_FOR_CI", "auth", "MAX_TOKENS"]),
            (Metadata, &["token_count", "AUTH_METHOD", "SSH_AUTH_SOCK", "PWD"]),
            (
                Neutral,
                &["secretary", "KEYBOARD", "monkey", "author", "bypass", "tokenizer", "AUTH_REALM"],
            ),
        ];
        for (expected, names) in cases {
            for name in names {
                assert_eq!(meaning(name.as_bytes()), expected, "{name}");
            }
        }
    }
}
