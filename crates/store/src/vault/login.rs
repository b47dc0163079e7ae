//! keyfold's own token: where it comes from, and keeping it alive.

use std::{
    sync::{Arc, Weak},
    thread::sleep,
    time::{Duration, Instant},
};

use keyfold_core::Secret;
use serde::Deserialize;
use serde_json::json;

use super::{Vault, VaultError, locked, parse, variable};

/// A command that ends sooner than this renews nothing.
const FIRST: Duration = Duration::from_millis(500);
/// Those who waited for a login that failed get the same answer.
const REST: Duration = Duration::from_secs(1);
const AGAIN: Duration = Duration::from_secs(5);

/// Its renewal goes on for as long as this is kept.
#[derive(Debug)]
pub(super) struct Token(Arc<Secret>);

#[derive(Deserialize)]
struct Granted {
    auth: Auth,
}

#[derive(Deserialize)]
struct Auth {
    client_token: String,
    lease_duration: u64,
}

impl Vault {
    /// The token, which is got afresh if there is none or it is the one that was `refused`.
    pub(super) fn token(self: &Arc<Self>, refused: Option<&Secret>) -> Result<Secret, VaultError> {
        let mut kept = locked(&self.token);
        let is_good = |token: &&Token| refused.is_none_or(|old| old.expose() != token.0.expose());
        if let Some(token) = kept.as_ref().filter(is_good) {
            return Ok(Secret::clone(&token.0));
        }
        if let Some((why, _)) = locked(&self.failure).clone().filter(|(_, at)| at.elapsed() < REST)
        {
            return Err(VaultError::Again(why));
        }
        let remember =
            |why: &VaultError| *locked(&self.failure) = Some((why.to_string(), Instant::now()));
        let token = &kept.insert(Token(self.log_in().inspect_err(remember)?.into())).0;
        let (vault, own) = (Arc::downgrade(self), Arc::downgrade(token));
        keyfold_core::spawn_thread(move || renew(&vault, &own));
        Ok(Secret::clone(token))
    }

    /// What the settings say comes before what the environment does.
    fn log_in(&self) -> Result<Secret, VaultError> {
        let settings = &self.settings;
        if let Some(path) = &settings.token_file {
            return self.file("token file", path);
        }
        let Some(role) = settings.role_id.clone().or_else(|| variable("ROLE_ID")) else {
            let helper = || self.file("token file", "~/.vault-token".as_ref()).ok();
            return variable("TOKEN").map(Into::into).or_else(helper).ok_or(VaultError::NoLogin);
        };
        let secret = settings.secret_id_file.as_ref().map(|path| self.file("secret id file", path));
        let secret = secret.transpose()?.or_else(|| variable("SECRET_ID").map(Into::into));
        let body =
            json!({"role_id": role, "secret_id": secret.as_ref().and_then(Secret::expose_str)});
        let mount = settings.approle_mount.as_deref().unwrap_or("approle").split('/');
        let path: Vec<_> = ["auth"].into_iter().chain(mount).chain(["login"]).collect();
        let answer = self.ask(&path, None, Some(body.to_string()))?;
        match answer.status {
            400 | 403 => Err(VaultError::Login),
            _ => Ok(parse::<Granted>(&answer)?.auth.client_token.into()),
        }
    }

    pub(super) fn is_alive(&self, token: &Secret) -> Result<bool, VaultError> {
        Ok(self.ask(&["auth", "token", "lookup-self"], Some(token), None)?.status == 200)
    }
}

/// Renews at half of each lease, until Vault will not. The next read then logs in again.
fn renew(vault: &Weak<Vault>, token: &Weak<Secret>) {
    let mut pause = FIRST;
    loop {
        sleep(pause);
        let Some((vault, token)) = vault.upgrade().zip(token.upgrade()) else { return };
        let answer = vault.ask(&["auth", "token", "renew-self"], Some(&token), Some("{}".into()));
        pause = match answer.and_then(|answer| parse::<Granted>(&answer)) {
            Ok(Granted { auth }) if auth.lease_duration > 0 => {
                Duration::from_secs(auth.lease_duration) / 2
            }
            Ok(_) | Err(VaultError::Answer(400 | 403)) => return,
            Err(_) => AGAIN,
        };
    }
}
