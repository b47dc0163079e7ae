use keyfold_core::{Secret, process_env};
use keyfold_redact::{Secrecy, classify};
use keyfold_store::{Glob, Policy};

/// Whether a variable's value is masked, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    /// Masked: the policy lists it under `secret`.
    ListedSecret,
    /// Not masked: the policy lists it under `public`.
    ListedPublic,
    /// Not masked: a global name such as `PATH`.
    Global,
    /// A reference that was not fetched. Its value is judged when it is.
    Reference,
    /// As its name and value suggest.
    Judged(Secrecy),
}

impl Masking {
    /// What the name alone decides.
    pub(crate) fn listed(policy: &Policy, name: &str) -> Option<Self> {
        if Glob::any(policy.secret(), name) {
            Some(Self::ListedSecret)
        } else if Glob::any(policy.public(), name) {
            Some(Self::ListedPublic)
        } else {
            process_env::is_global(name).then_some(Self::Global)
        }
    }

    pub(crate) fn of(policy: &Policy, name: &str, value: &Secret) -> Self {
        match Self::listed(policy, name) {
            Some(Self::ListedSecret)
                if value.expose().trim_ascii().len() < keyfold_redact::MIN_LEN =>
            {
                Self::Judged(Secrecy::TooShort)
            }
            listed => listed.unwrap_or_else(|| Self::Judged(classify(name, value.expose()))),
        }
    }

    /// Whether the value is masked, or would be if it were longer.
    pub(crate) fn deserves_sealing(policy: &Policy, name: &str, value: &Secret) -> bool {
        let meant = Glob::any(policy.secret(), name) || keyfold_redact::names_a_secret(name);
        match Self::of(policy, name, value) {
            Self::Judged(Secrecy::TooShort) => meant && !value.expose().is_empty(),
            masking => masking.is_masked(),
        }
    }

    /// Whether the value is masked.
    pub fn is_masked(self) -> bool {
        match self {
            Self::ListedSecret | Self::Reference => true,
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
            Self::Reference => "judged when it is fetched",
            Self::Judged(Secrecy::SecretName) => "its name says secret",
            Self::Judged(Secrecy::Embedded) => "holds a credential",
            Self::Judged(Secrecy::Generated) => "looks generated",
            Self::Judged(Secrecy::SecretValue) => "not plainly a setting",
            Self::Judged(Secrecy::Setting) => "a setting",
            Self::Judged(Secrecy::TooShort) => "too short to mask",
        }
    }
}
