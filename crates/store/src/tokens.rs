//! `state/tokens`: one file for each of the gateway's tokens, named by the token's digest. So none
//! is read until it is used, and revoking one needs no lock and no free space.

use std::{fmt::Write, path::PathBuf, str::FromStr};

use keyfold_core::{ProfileName, Secret};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::{Access, Home, RandomId, StoreError, Watch, files, seal, staged, watch::FolderWatch};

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

impl Home {
    fn tokens_folder(&self) -> PathBuf {
        self.state().join("tokens")
    }

    fn token_file(&self, digest: TokenDigest) -> PathBuf {
        self.tokens_folder().join(digest.file_name())
    }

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
        let path = self.token_file(digest);
        files::create_folder(&self.tokens_folder())?;
        staged::replace(&path, &files::json(&path, &token)?).map(|()| (secret, token))
    }

    /// The token with this digest, expired or not, and a watch that ends when it is revoked.
    ///
    /// # Errors
    ///
    /// If its file is damaged or newer.
    pub fn token(
        &self,
        digest: TokenDigest,
    ) -> Result<Option<(Token, impl Watch + use<>)>, StoreError> {
        let watch = FolderWatch::new(self.tokens_folder(), [(digest.file_name().into(), false)]);
        Ok(read(self.token_file(digest))?.map(|token| (token, watch)))
    }

    /// Every token, oldest first. Each that cannot be read is an error of its own.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    pub fn tokens(&self) -> Result<Vec<Result<Token, StoreError>>, StoreError> {
        let files = self.token_files("")?.into_iter();
        let mut tokens: Vec<_> = files.filter_map(|path| read(path).transpose()).collect();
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
        let found = self.token_files(id)?.pop().filter(|_| id.len() == ID_LEN);
        let Some(path) = found.filter(|path| may(read(path.clone()).ok().flatten())) else {
            return Ok(false);
        };
        files::remove(&path).map_err(StoreError::io("remove", path))?;
        files::sync_folder(&self.tokens_folder()).map(|()| true)
    }

    fn token_files(&self, start: &str) -> Result<Vec<PathBuf>, StoreError> {
        let (folder, fits) = (self.tokens_folder(), |name: &String| {
            name.starts_with(start) && name.ends_with(".json")
        });
        Ok(files::list(&folder)?.into_iter().filter(fits).map(|name| folder.join(name)).collect())
    }
}

fn read(path: PathBuf) -> Result<Option<Token>, StoreError> {
    let text = files::read_text(&path, Access::Owner)?;
    text.map(|text| text.versioned(VERSION, "delete it, which revokes that token")).transpose()
}
