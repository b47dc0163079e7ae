use keyfold_core::{ProfileName, Scope, Secret, process_env};
use keyfold_redact::{Builder, Redactor, Secrecy, classify};
use keyfold_store::{Glob, Policy, StoredProfile, Variable};

/// A profile, as it was when loaded. Loading releases no value and writes no audit record.
#[derive(Clone, Debug)]
pub struct Profile(pub(crate) StoredProfile);

/// Whether a variable's value is masked, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    /// Masked: the policy lists it under `secret`.
    ListedSecret,
    /// Not masked: the policy lists it under `public`.
    ListedPublic,
    /// Not masked: a global name such as `PATH`.
    Global,
    /// As its name and value suggest.
    Judged(Secrecy),
}

impl Masking {
    pub(crate) fn of(policy: &Policy, name: &str, value: &Secret) -> Self {
        if Glob::any(policy.secret(), name) {
            let maskable = value.expose().trim_ascii().len() >= keyfold_redact::MIN_LEN;
            if maskable { Self::ListedSecret } else { Self::Judged(Secrecy::TooShort) }
        } else if Glob::any(policy.public(), name) {
            Self::ListedPublic
        } else if process_env::is_global(name) {
            Self::Global
        } else {
            Self::Judged(classify(name, value.expose()))
        }
    }

    /// Whether the value is masked.
    pub fn is_masked(self) -> bool {
        match self {
            Self::ListedSecret => true,
            Self::ListedPublic | Self::Global => false,
            Self::Judged(secrecy) => secrecy.is_secret(),
        }
    }

    /// The reason, for a person.
    pub fn reason(self) -> &'static str {
        match self {
            Self::ListedSecret => "listed under secret",
            Self::ListedPublic => "listed under public",
            Self::Global => "a global name",
            Self::Judged(Secrecy::SecretName) => "its name says secret",
            Self::Judged(Secrecy::Embedded) => "holds a credential",
            Self::Judged(Secrecy::Generated) => "looks generated",
            Self::Judged(Secrecy::SecretValue) => "not plainly a setting",
            Self::Judged(Secrecy::Setting) => "a setting",
            Self::Judged(Secrecy::TooShort) => "too short to mask",
        }
    }
}

impl Profile {
    /// Its name.
    pub fn name(&self) -> &ProfileName {
        &self.0.name
    }

    /// Its folder in the home.
    pub fn folder(&self) -> &std::path::Path {
        &self.0.folder
    }

    /// The project folders that are linked to it.
    pub fn links(&self) -> &[std::path::PathBuf] {
        &self.0.links
    }

    /// Its policy, with the defaults filled in.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// Whether it is suspended.
    pub fn is_suspended(&self) -> bool {
        self.0.suspended
    }

    /// The variables that its commands get: each one's name, file, line and masking.
    pub fn listing(&self) -> impl Iterator<Item = (&str, &std::path::Path, usize, Masking)> {
        self.active().map(|v| (v.name.as_str(), &*v.file, v.line, self.masking(v)))
    }

    /// A redactor that knows its secrets. Keep it: it builds its index once, on first use.
    pub fn redactor(&self) -> Redactor {
        self.teach(Redactor::builder()).build()
    }

    /// Adds its values, those in use first so that their names label the masks.
    pub(crate) fn teach(&self, builder: Builder) -> Builder {
        let overridden = self.0.variables.iter().filter(|variable| !variable.active);
        self.active().chain(overridden).fold(builder, |builder, variable| {
            match self.masking(variable) {
                Masking::ListedPublic => builder.public(&variable.value),
                masking if masking.is_masked() => builder.secret(&variable.name, &variable.value),
                _ => builder,
            }
        })
    }

    pub(crate) fn active(&self) -> impl Iterator<Item = &Variable> {
        self.0.variables.iter().filter(|variable| variable.active)
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope::new(self.name().clone(), self.active().map(|v| (v.name.clone(), v.value.clone())))
    }

    fn masking(&self, variable: &Variable) -> Masking {
        Masking::of(self.policy(), &variable.name, &variable.value)
    }
}
