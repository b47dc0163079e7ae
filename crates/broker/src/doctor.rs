//! Checks a home for what would fail or leak. It changes nothing.

use std::{collections::BTreeSet, os::unix::fs::PermissionsExt, path::Path};

use keyfold_core::ProfileName;
use keyfold_pool::{PoolError, Status};
use keyfold_store::{Glob, Home, StoreError, files};
use rustix::fs::Access;
use serde::Serialize;

use crate::{Broker, Masking, Profile, outbound::Bindings};

/// The result of one check.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// How it went.
    pub status: Health,
    /// What was checked.
    pub subject: String,
    /// What was found and, if need be, what to do.
    pub message: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Fine.
    Ok,
    /// It works, but probably not as intended.
    Warning,
    /// It does not work.
    Error,
}

#[derive(Default)]
struct Checks(Vec<Check>);

/// Checks `home`, and one of its profiles or all of them.
pub fn doctor(home: Home, only: Option<ProfileName>) -> Vec<Check> {
    let mut checks = Checks::default();
    if let Err(error) = checks.home(home, only) {
        checks.add(
            Health::Error,
            if error.code() == "database" { "database" } else { "home" },
            error,
        );
    }
    checks.0
}

impl Checks {
    fn add(&mut self, status: Health, subject: &str, message: impl ToString) {
        self.0.push(Check { status, subject: subject.into(), message: message.to_string() });
    }

    fn home(&mut self, home: Home, only: Option<ProfileName>) -> Result<(), crate::BrokerError> {
        let broker = Broker::open(home)?;
        let home = broker.home();
        let names = broker.profile_names()?;
        if broker.database().is_some() {
            self.add(
                Health::Ok,
                "database",
                format!("it has {} profile(s), and this master key", names.len()),
            );
        }
        match names.len() {
            0 if broker.database().is_none() => self.add(
                Health::Warning,
                "home",
                format!(
                    "{} has no profile\nhint: `keyfold profile create NAME`",
                    home.root().display()
                ),
            ),
            _ => self.add(Health::Ok, "home", home.root().display()),
        }
        match broker.database() {
            Some(database) => database
                .flush_audit()
                .err()
                .into_iter()
                .for_each(|why| self.add(Health::Error, "audit", why)),
            None if home.moved_mark().exists() => {
                self.add(Health::Warning, "home", StoreError::Moved(home.moved_mark()))
            }
            None => {}
        }
        let audit = home.state().join("audit");
        let existing = audit.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        if !existing.is_dir() || rustix::fs::access(existing, Access::WRITE_OK).is_err() {
            let message =
                format!("{} is not a writable folder, so nothing can be run", existing.display());
            self.add(Health::Error, "audit", message);
        }
        match broker.master_key() {
            Ok(None) => {}
            Ok(Some(key)) if key.rotating => {
                self.add(
                    Health::Warning,
                    "key",
                    "a rotation is not finished\nhint: run `keyfold key rotate` again",
                );
            }
            Ok(Some(key)) => match open_to_others(Path::new(&key.location)) {
                Some(warning) => self.add(Health::Warning, "key", warning),
                None => self.add(Health::Ok, "key", key.location),
            },
            Err(error) => self.add(Health::Error, "key", error),
        }
        match broker.scanner.health() {
            Some(Ok(program)) => self.add(Health::Ok, "scanner", program),
            Some(Err(problem)) => self.add(Health::Warning, "scanner", problem),
            None => {}
        }
        for stray in files::list(&home.profiles_folder())? {
            if home.profiles_folder().join(&stray).is_dir()
                && let Err(error) = stray.parse::<ProfileName>()
            {
                self.add(
                    Health::Warning,
                    "home",
                    format!("a folder in profiles is ignored: {error}"),
                );
            }
        }
        for link in home.links()? {
            if !link.folder.is_dir() || !names.iter().any(|name| name.as_str() == link.profile) {
                let (folder, profile) = (link.folder.display(), link.profile);
                let message = format!(
                    "{folder} or its profile \"{profile}\" is gone\nhint: `keyfold profile unlink` it"
                );
                self.add(Health::Warning, "links", message);
            }
        }
        for name in only.map_or(names, |name| vec![name]) {
            match broker.grants(&name).and_then(|_| broker.profile(&name)) {
                Ok(profile) => {
                    self.profile(&profile);
                    self.egress(&broker, &profile);
                }
                Err(error) => self.add(Health::Error, name.as_str(), error),
            }
        }
        Ok(())
    }

    fn egress(&mut self, broker: &Broker, profile: &Profile) {
        let (subject, egress) = (profile.name().as_str(), profile.policy().egress());
        let bindings = Bindings::new(profile, &crate::run::inherited(profile, false), None, true);
        let guard = match broker.address_guard(profile.policy(), &bindings) {
            Ok((guard, _)) => guard,
            Err(error) => return self.add(Health::Error, subject, error),
        };
        let mut warn = |message: String| self.add(Health::Warning, subject, message);
        let names: BTreeSet<_> =
            egress.hosts.keys().chain(egress.headers.keys()).chain(egress.query.keys()).collect();
        for name in names.into_iter().filter(|name| bindings.named(name).is_none()) {
            warn(format!(
                "[egress] names {name}, which is not set or is bound to no host\nhint: check its spelling"
            ));
        }
        for key in egress.hosts.keys().filter_map(|name| bindings.named(name)) {
            for denial in key.origins.iter().filter_map(|one| guard.admit(&one.only()?).err()) {
                warn(format!("{} cannot be sent: {denial}", key.name));
            }
        }
    }

    fn profile(&mut self, profile: &Profile) {
        let subject = profile.name().as_str();
        if let Err(error) = profile.policy().chosen_sandbox() {
            self.add(Health::Error, subject, error);
        }
        let names = |masked: bool| {
            let matching = profile.listing().filter(|one| one.masking.is_masked() == masked);
            let names: Vec<_> = matching.map(|one| one.name).collect();
            if names.is_empty() { "none".into() } else { names.join(", ") }
        };
        self.add(
            Health::Ok,
            subject,
            format!("masked: {}\nnot masked: {}", names(true), names(false)),
        );

        for file in profile.files.iter().map(|file| crate::FileRow::new(file, profile.policy())) {
            let status = if file.declared { Health::Error } else { Health::Warning };
            file.problem.into_iter().for_each(|problem| self.add(status, subject, problem));
        }

        let mut warn = |message: String| self.add(Health::Warning, subject, message);
        if profile.is_suspended() {
            warn(crate::BrokerError::Suspended(profile.name().clone()).to_string());
        }
        for folder in profile.links().iter().map(|link| &**link).chain([profile.folder()]) {
            open_to_others(&folder.join(".env")).into_iter().for_each(&mut warn);
        }
        let approvals = profile.policy().approvals();
        if approvals.mode() == keyfold_store::Mode::Smart && approvals.reviewer().is_none() {
            warn(
                "smart mode has no model, so a person is asked\nhint: add [approvals.reviewer]"
                    .into(),
            );
        }
        for (variable, _) in profile.valued().filter(|(variable, _)| variable.removed) {
            let (name, place) = (&variable.name, variable.place());
            warn(format!(
                "{name} at {place} holds a removed value, which no command gets\nhint: delete the line"
            ));
        }
        for roster in &profile.rosters {
            let provider = &roster.provider;
            if roster.variable.is_none() && !roster.members.is_empty() {
                warn(PoolError::VariableTaken(provider.clone()).to_string());
            }
            for member in &roster.members {
                if let status @ (Status::Dead | Status::Expired | Status::Missing) =
                    member.status(keyfold_pool::now())
                {
                    let (id, status) = (&member.identity.id, status.name());
                    warn(format!(
                        "{provider} entry {id} is {status}\nhint: see `keyfold auth status {provider}`"
                    ));
                }
            }
        }
        let redactor = profile.redactor();
        for (variable, secret) in profile.active().filter(|(_, value)| !value.expose().is_empty()) {
            let (name, value) = (&variable.name, secret.expose());
            let meant =
                Glob::any(profile.policy().secret(), name) || keyfold_redact::names_a_secret(name);
            let masking = Masking::of(profile.policy(), name, secret);
            let is_switch =
                value.len() == 1 || masking == Masking::Judged(keyfold_redact::Secrecy::Setting);
            let expected =
                masking.is_masked() || (meant && !is_switch && masking != Masking::ListedPublic);
            if expected && redactor.redact(value) == value {
                warn(format!("{name} is too short to mask\nhint: use a value of 4 bytes or more"));
            }
        }
        for glob in profile.policy().secret() {
            let globs = std::slice::from_ref(glob);
            let text = String::from(glob.clone());
            let passed = text.contains(['*', '?']) || Glob::any(profile.policy().pass_env(), &text);
            if !passed && !profile.listing().any(|one| Glob::any(globs, one.name)) {
                warn(format!(
                    "`secret` lists {text}, which the profile does not set\nhint: check its spelling"
                ));
            }
        }
    }
}

fn open_to_others(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    (file.is_file() && file.permissions().mode() & 0o077 != 0)
        .then(|| format!("{} is open to other users\nhint: chmod 600 it", path.display()))
}
