//! One record for each of the gateway's tokens, named by the token's digest. So none
//! is read until it is used, and revoking one needs no lock and no free space.

use std::{fmt::Write, str::FromStr};

use keyfold_core::{ProfileName, Secret};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::{Book, Profiles, RandomId, Records, StoreError, Text, Watching, files, seal};

const VERSION: u32 = 1;
const PREFIX: &str = "kfgt_";
const ID_LEN: usize = 16;

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Run, check and redact.
    Agent,
    /// That, and read secrets and lease keys.
    Service,
    /// Answer approvals.
    Approver,
    /// Manage profiles and tokens, and read audit logs and metrics.
    Admin,
}

/// What is stored of a token. The token cannot be worked out from it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Token {
    version: u32,
    /// The start of its digest.
    pub id: String,
    /// What it may do.
    pub role: Role,
    /// Whose it is; none for the operator's.
    pub profile: Option<String>,
    /// That profile's id.
    pub profile_id: Option<RandomId>,
    /// When it was made, in seconds since 1970.
    pub created_at: u64,
    /// When it ends.
    pub expires_at: Option<u64>,
}

/// The SHA-256 of a token. Tokens are random, so it needs no salt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenDigest([u8; 32]);

impl Token {
    /// Whether it has ended at `now`.
    pub fn has_expired(&self, now: u64) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    /// Whether it was made for a profile of this name.
    pub fn is_of(&self, name: &ProfileName) -> bool {
        self.profile.as_deref() == Some(name.as_str())
    }
}

impl Role {
    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Service => "service",
            Self::Approver => "approver",
            Self::Admin => "admin",
        }
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Agent, Self::Service, Self::Approver, Self::Admin];
        all.into_iter()
            .find(|role| role.name() == text)
            .ok_or("expected agent, service, approver or admin")
    }
}

impl TokenDigest {
    /// That of what a caller presents.
    pub fn of(token: &[u8]) -> Self {
        Self(Sha256::digest(token).into())
    }

    fn file_name(self) -> String {
        hex(&self.0, String::with_capacity(69)) + ".json"
    }

    /// The id of its token.
    pub fn id(self) -> String {
        hex(&self.0[..ID_LEN / 2], String::new())
    }
}

fn hex(bytes: &[u8], mut text: String) -> String {
    bytes.iter().for_each(|byte| write!(text, "{byte:02x}").expect("a string takes any text"));
    text
}

impl Profiles {
    /// Makes and stores a token. This is the only time that it can be had.
    ///
    /// # Errors
    ///
    /// If it cannot be stored.
    pub fn create_token(
        &self,
        role: Role,
        owner: Option<(&ProfileName, RandomId)>,
        created_at: u64,
        expires_at: Option<u64>,
    ) -> Result<(Secret, Token), StoreError> {
        let start = String::with_capacity(PREFIX.len() + 64) + PREFIX;
        let secret = Secret::from(hex(&*Zeroizing::new(seal::random::<32>()?), start));
        let digest = TokenDigest::of(secret.expose());
        let (profile, profile_id) = owner.map(|(name, id)| (name.to_string(), id)).unzip();
        let token = Token {
            version: VERSION,
            id: digest.id(),
            role,
            profile,
            profile_id,
            created_at,
            expires_at,
        };
        let (name, content) = (digest.file_name(), files::json("the token".as_ref(), &token)?);
        self.store().set_record(Book::Tokens, &name, Some(&content)).map(|()| (secret, token))
    }

    /// The token with this digest, expired or not, and a watch that ends when it is revoked.
    ///
    /// # Errors
    ///
    /// If its file is damaged or newer.
    pub fn token(&self, digest: TokenDigest) -> Result<Watching<Token>, StoreError> {
        let found = self.store().record(Book::Tokens, &digest.file_name())?;
        found.map(|(text, watch)| Ok((read(Ok(text))?, watch))).transpose()
    }

    /// Every token, oldest first. Each that cannot be read is an error of its own.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    pub fn tokens(&self) -> Result<Vec<Result<Token, StoreError>>, StoreError> {
        let files = self.token_files("")?.into_iter();
        let mut tokens: Vec<_> = files.map(|(_, text)| read(text)).collect();
        tokens.sort_by_key(|token| token.as_ref().map(|token| token.created_at).ok());
        Ok(tokens)
    }

    /// Ends the token with this id, if `may` agrees. It sees `None` for a file that is damaged.
    /// Returns whether there was one to end.
    ///
    /// # Errors
    ///
    /// If it cannot be removed.
    pub fn revoke_token(
        &self,
        id: &str,
        may: impl FnOnce(Option<Token>) -> bool,
    ) -> Result<bool, StoreError> {
        let found = if id.len() == ID_LEN { self.token_files(id)?.pop() } else { None };
        let Some((name, _)) =
            found.map(|(name, text)| (name, may(read(text).ok()))).filter(|(_, may)| *may)
        else {
            return Ok(false);
        };
        self.store().set_record(Book::Tokens, &name, None).map(|()| true)
    }

    fn token_files(&self, start: &str) -> Result<Records, StoreError> {
        let mut all = self.store().records(Book::Tokens, start)?;
        all.retain(|(name, _)| name.ends_with(".json"));
        Ok(all)
    }
}

fn read(text: Result<Text, StoreError>) -> Result<Token, StoreError> {
    text?.versioned(VERSION, "delete it, which revokes that token")
}
