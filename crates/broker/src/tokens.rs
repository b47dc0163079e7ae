//! The gateway's tokens. Each change is made, then recorded.

use std::time::Duration;

use keyfold_core::{ProfileName, Secret};
use keyfold_pool::now;
use keyfold_store::{Role, StoreError, Token, TokenDigest, Watching};

use crate::{Broker, BrokerError, TokenRow, audit::Record};

impl Broker {
    /// Makes a token for a profile, or with none for the operator. Only its digest is kept.
    ///
    /// # Errors
    ///
    /// If the role does not go with that owner, there is no such profile, or it cannot be stored.
    pub fn create_token(
        &self,
        profile: Option<&ProfileName>,
        role: Role,
        life: Option<Duration>,
    ) -> Result<(Secret, Token), BrokerError> {
        if role != Role::Approver && profile.is_some() == (role == Role::Admin) {
            return Err(BrokerError::TokenOwner(role));
        }
        let owner =
            profile.map(|name| self.profiles.identify(name).map(|id| (name, id))).transpose()?;
        // Rounded up, so that it lasts at least as long as was asked.
        let end = life
            .map(|life| std::time::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(life));
        let end = end.map(|end| end.as_secs().saturating_add(1));
        let (secret, token) = self.profiles.create_token(role, owner, now(), end)?;
        self.record_token("token.create", &token.id, Some(&token)).map(|()| (secret, token))
    }

    /// The token with this digest, expired or not, and a watch that ends when it is revoked.
    ///
    /// # Errors
    ///
    /// If it is damaged or newer, or the store cannot be reached.
    pub fn token(&self, digest: TokenDigest) -> Result<Watching<Token>, StoreError> {
        self.profiles.token(digest)
    }

    /// Ends a token, given its id or the token itself. With a profile, only one of that profile's.
    ///
    /// # Errors
    ///
    /// If there is none such, or it cannot be removed. If only the record cannot be written, the
    /// token is revoked all the same.
    pub fn revoke_token(
        &self,
        profile: Option<&ProfileName>,
        target: &Secret,
    ) -> Result<String, BrokerError> {
        let id = match target.expose_str().filter(|text| !text.contains('_')) {
            Some(id) => id.to_owned(),
            None => TokenDigest::of(target.expose()).id(),
        };
        let mut found = None;
        let may = |token: Option<Token>| {
            found = token;
            profile.is_none_or(|name| found.as_ref().is_some_and(|token| token.is_of(name)))
        };
        self.profiles.revoke_token(&id, may)?.then_some(()).ok_or(BrokerError::NoSuchToken)?;
        self.record_token("token.revoke", &id, found.as_ref()).map(|()| id)
    }

    /// The tokens of one profile, or all. Each file that cannot be read is an error of its own.
    ///
    /// # Errors
    ///
    /// If they cannot be listed.
    pub fn tokens(
        &self,
        profile: Option<&ProfileName>,
    ) -> Result<Vec<Result<TokenRow, StoreError>>, BrokerError> {
        let mut tokens = self.profiles.tokens()?;
        tokens.retain(|token| {
            profile.is_none_or(|name| token.as_ref().is_ok_and(|token| token.is_of(name)))
        });
        Ok(tokens.into_iter().map(|token| token.map(|token| self.token_row(&token))).collect())
    }

    /// Records that a waiting command was answered, before the answer is applied.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn record_answer(
        &self,
        profile: &ProfileName,
        session: Option<&str>,
        answer: &str,
        command: &str,
    ) -> Result<(), BrokerError> {
        let subject = crate::command::cut(format!("{answer}: {command}"));
        self.audit().append(&Record {
            subject: Some(subject),
            session: session.map(Into::into),
            ..self.record(profile, "approvals.answer")
        })
    }

    /// Records that a token of this profile, or the operator's, made a call that its role may not.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be written.
    pub fn record_trespass(
        &self,
        profile: Option<&ProfileName>,
        call: &str,
    ) -> Result<(), BrokerError> {
        let record =
            profile.map_or_else(|| self.home_record("call"), |name| self.record(name, "call"));
        self.audit().append(&Record {
            subject: Some(call.into()),
            verdict: "deny".into(),
            error: Some("wrong_role".into()),
            ..record
        })
    }

    fn record_token(
        &self,
        action: &str,
        id: &str,
        token: Option<&Token>,
    ) -> Result<(), BrokerError> {
        let owner = token.and_then(|token| token.profile.as_ref()?.parse().ok());
        let record =
            owner.map_or_else(|| self.home_record(action), |name| self.record(&name, action));
        let role = token.map_or("damaged", |token| token.role.name());
        self.audit().append(&Record { subject: Some(format!("{role} {id}")), ..record })
    }
}
