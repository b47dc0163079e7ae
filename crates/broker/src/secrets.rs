//! Reading and changing a profile's variables.

use keyfold_core::{ProfileName, Secret, dotenv::is_variable_name};
use keyfold_pool::PoolError;
use keyfold_store::{Fingerprint, Form, StoreError, Variable};
use serde::Serialize;

use crate::{Broker, BrokerError, Masking, Outline, Profile, audit::Record};

/// What a change to a `.env` did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Changed {
    /// The variables, each with its place.
    pub changed: Vec<String>,
    /// What it left, for a person.
    pub remaining: Vec<String>,
}

fn describe(variable: &Variable) -> String {
    format!("{} at {}", variable.name, variable.place())
}

impl Broker {
    /// One of a profile's own values. Only the references that it needs are fetched.
    ///
    /// # Errors
    ///
    /// As [`scope`](Self::scope), and if the profile has no such variable or its value was removed.
    pub fn secret(&self, name: &ProfileName, variable: &str) -> Result<Secret, BrokerError> {
        let profile = Outline(self.profiles.load(name, &|wanted| wanted == variable)?);
        let value = profile.active().find(|(one, _)| one.name == variable).map(|(_, value)| value);
        self.release_secret(&profile, variable, value, || Ok(self.profile(name)?.redactor()))
    }

    /// Records that a profile's `value` for a variable is handed out, or why there is none.
    pub(crate) fn release_secret(
        &self,
        profile: &Outline,
        variable: &str,
        value: Option<&Secret>,
        redactor: impl FnOnce() -> Result<keyfold_redact::Redactor, BrokerError>,
    ) -> Result<Secret, BrokerError> {
        let name = profile.name();
        let record = |subject: &str| Record {
            subject: Some(subject.into()),
            ..self.record(name, "secret.get")
        };
        if let Some(value) = value {
            return self.release(profile, &record(variable)).map(|()| value.clone());
        }
        if let Some((_, value)) =
            profile.valued().find(|(one, _)| one.removed && one.name == variable)
        {
            let removed =
                Fingerprint::of(profile.0.auth.removed().find_in(value).as_ref().unwrap_or(value));
            return Err(self.refuse(record(variable), PoolError::Removed(removed).into()));
        }
        // What was asked for may be a value pasted in place of a name.
        let mut shown = crate::command::cut(redactor()?.redact_command(variable.as_bytes()));
        if shown == variable && shown.len() >= 20 && shown.contains(char::is_lowercase) {
            shown = "variable of that name".into();
        }
        Err(self.refuse(
            record(&shown),
            BrokerError::UnknownSecret { profile: name.clone(), name: shown },
        ))
    }

    /// Sets a variable in a profile's own `.env`, sealed unless `plain`. A reference is written as
    /// it is.
    ///
    /// # Errors
    ///
    /// If the name or value cannot be stored, the value was removed, or the file cannot be written.
    pub fn set_secret(
        &self,
        name: &ProfileName,
        variable: &str,
        value: &Secret,
        plain: bool,
    ) -> Result<Changed, BrokerError> {
        let mut edit = self.profiles.edit(name)?;
        if let Some(removed) = edit.auth.removed().find_in(value) {
            return Err(PoolError::Removed(Fingerprint::of(&removed)).into());
        }
        if is_variable_name(variable)
            && keyfold_redact::Redactor::builder().build().redact(variable.as_bytes())
                != variable.as_bytes()
        {
            return Err(StoreError::BadName.into());
        }
        let form = match Form::of(value.expose()) {
            Form::Reference => Form::Reference,
            _ if plain => Form::Plain,
            _ => Form::Sealed,
        };
        edit.set(variable, value, form)?;
        edit.commit()?;
        self.changed(name, "secret.set", Some(variable))?;
        let mut remaining = self.linked(name, variable, "overrides it");
        if value.expose_str().is_some_and(|text| !text.contains('\n') && text.trim() != text) {
            remaining.push("the value starts or ends with white space, which was kept".into());
        }
        Ok(Changed { changed: vec![variable.into()], remaining })
    }

    /// Drops every line of a variable from a profile's own `.env`. It needs no master key.
    ///
    /// # Errors
    ///
    /// If there is none, another line depends on it, or the file cannot be written.
    pub fn unset_secret(&self, name: &ProfileName, variable: &str) -> Result<Changed, BrokerError> {
        let mut edit = self.profiles.edit(name)?;
        let places = edit.remove(|_, own| own == variable)?;
        edit.commit()?;
        let remaining = self.linked(name, variable, "sets it, and keyfold never writes that file");
        if places.is_empty() {
            return Err(BrokerError::NotInEnv {
                profile: name.clone(),
                elsewhere: remaining.into_iter().next(),
            });
        }
        self.changed(name, "secret.unset", Some(variable))?;
        let changed = places.into_iter().map(|place| format!("{variable} at {place}")).collect();
        Ok(Changed { changed, remaining })
    }

    /// Seals one variable of a profile's own `.env` in place, or all that hold a secret.
    ///
    /// # Errors
    ///
    /// If there is no such variable, or the master key or the file cannot be used.
    pub fn seal_secrets(
        &self,
        name: &ProfileName,
        only: Option<&str>,
    ) -> Result<Changed, BrokerError> {
        let mut edit = self.profiles.edit(name)?;
        let profile = edit.load(&|_| false)?;
        if only.is_some_and(|only| profile.variables.iter().all(|one| one.name != only)) {
            return Err(BrokerError::NotInEnv { profile: name.clone(), elsewhere: None });
        }
        let mut report = Changed::default();
        for (index, variable) in profile.variables.iter().enumerate() {
            let Some(value) = variable.value.as_ref().filter(|_| variable.form == Form::Plain)
            else {
                continue;
            };
            let chosen = match only {
                Some(only) => only == variable.name,
                None => {
                    variable.removed
                        || Masking::deserves_sealing(&profile.policy, &variable.name, value)
                }
            };
            if chosen && variable.linked {
                report.remaining.push(format!(
                    "{} stays plain, since other tools read a linked folder's .env",
                    describe(variable)
                ));
            } else if chosen && variable.expands {
                report.remaining.push(format!("{} is built with ${{...}}, and stays as it is: give any secret in it a line of its own", describe(variable)));
            } else if chosen {
                edit.rewrite(index, value)?;
                report.changed.push(describe(variable));
            }
        }
        if only.is_none() {
            let redactor = Profile::new(profile).redactor();
            let telling =
                edit.comments().filter(|(_, text)| redactor.redact(text.expose()) != text.expose());
            report.remaining.extend(
                telling.map(|(place, _)| format!("a comment at {place} seems to hold a secret")),
            );
        }
        edit.commit()?;
        self.changed(name, "secret.seal", only).map(|()| report)
    }

    /// A sentence for each linked folder that has the variable. This is advice after a change that
    /// was made, so a profile that does not load gives none.
    fn linked(&self, name: &ProfileName, variable: &str, effect: &str) -> Vec<String> {
        let variables = self.profiles.load(name, &|_| false).map(|profile| profile.variables);
        let linked = variables
            .iter()
            .flatten()
            .filter(|one| one.linked && !one.removed && one.name == variable);
        linked.map(|one| format!("{} {effect}", one.place())).collect()
    }
}
