use keyfold_core::ProfileName;
use keyfold_store::{Fingerprint, ProviderId, StoreError};

/// Why a pool did not do what was asked. It never holds a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum PoolError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("profile \"{0}\" is suspended\nhint: `keyfold profile resume {0}` ends that")]
    Suspended(ProfileName),
    #[error(
        "the {provider} pool has no such entry\nhint: give an id, a label or an index from `keyfold auth list {provider}`"
    )]
    NoSuchEntry { provider: ProviderId },
    #[error("{0}; or drop its line with `keyfold secret unset`")]
    Unresolved(String),
    #[error("nothing like that is suppressed\nhint: `keyfold auth status` lists what is")]
    NoSuchSuppression,
    #[error("that fits more than one entry:\n  {}\nhint: give the id", .0.join("\n  "))]
    Ambiguous(Vec<String>),
    #[error(
        "the {provider} pool already has that value, as {entry}\nhint: nothing needs to be added"
    )]
    Duplicate { provider: ProviderId, entry: String },
    #[error(
        "that value was removed from this profile\nhint: use a new one, or undo the removal with `keyfold auth restore --fingerprint {0}`"
    )]
    Removed(Fingerprint),
    #[error(
        "profile \"{0}\" has or had that login, and a second refresher would end it for both\nhint: log in again for each profile"
    )]
    GrantTaken(ProfileName),
    #[error("{0} has no OAuth logins\nhint: add an API key, without --oauth")]
    NoLogins(ProviderId),
    #[error(
        "keyfold cannot refresh a login of {0}\nhint: set token_url under [pools.\"{0}\"] in profile.toml"
    )]
    NoTokenUrl(ProviderId),
    #[error(
        "another pool's pick goes in the variable of {0}\nhint: set `variable` under [pools.\"{0}\"] in profile.toml"
    )]
    VariableTaken(ProviderId),
    #[error("that is not one key: it {0}\nhint: give the key alone")]
    NotAKey(&'static str),
    #[error(
        "that is not a login: {0}\nhint: give JSON with access_token, and optionally refresh_token, expires_in or expires_at, and client_id"
    )]
    NotALogin(String),
    #[error(
        "that is another program's login, and refreshing it would log that program out\nhint: borrow it instead, with `sources` under the provider's [pools] table in profile.toml"
    )]
    ForeignLogin,
    #[error("a label is 1 to 100 characters on one line, and is not the key\nhint: choose another")]
    BadLabel,
    #[error("no value has the fingerprint {0}\nhint: see `keyfold auth list`, and --all-profiles")]
    NotHeld(Fingerprint),
    #[error(
        "the new value is the one that is to be replaced, or has it in it\nhint: make a new key at the provider"
    )]
    SameValue,
    #[error(
        "the {provider} pool has no usable key{}\nhint: see `keyfold auth status {provider}`",
        .ready_in.map_or(String::new(), |seconds| format!(" for another {seconds} s"))
    )]
    Exhausted { provider: ProviderId, ready_in: Option<u64> },
}
