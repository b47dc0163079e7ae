use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use foldhash::HashSet;
use keyfold_core::Secret;

use crate::{
    MaskStyle, Policy, Stream, Tag,
    findings::Claim,
    known::{Index, Secrets},
    mask,
};

/// The values to mask and how to mask them. Cheap to clone and to share between threads.
///
/// The rules are static, and the index of values is built when the first input arrives.
#[derive(Clone)]
pub struct Redactor(pub(crate) Arc<Config>);

/// Sets up a [`Redactor`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    secrets: Vec<(Box<str>, Secret)>,
    public: Vec<Secret>,
    mask: MaskStyle,
    tags: Vec<Tag>,
}

pub(crate) struct Config {
    secrets: Secrets,
    public: HashSet<Box<[u8]>>,
    index: OnceLock<Index>,
    pub(crate) mask: MaskStyle,
    pub(crate) tags: Vec<Tag>,
}

impl Builder {
    /// Masks `value`, in all its forms, under this name. A value of under 4 bytes is left out;
    /// [`classify`](crate::classify) tells secrets from settings.
    pub fn secret(mut self, name: &str, value: &Secret) -> Self {
        self.secrets.push((mask::label(name), value.clone()));
        self
    }

    /// Keeps the patterns from masking exactly this text, such as a publishable key.
    pub fn public(mut self, value: &Secret) -> Self {
        self.public.push(value.clone());
        self
    }

    /// Forgets each value so far, and knows what `change` makes of it in its place.
    pub fn rewriting(mut self, change: impl Fn(&Secret) -> Secret) -> Self {
        let all = self.secrets.iter_mut().map(|(_, value)| value).chain(&mut self.public);
        all.for_each(|value| *value = change(value));
        self
    }

    /// Chooses what a secret is replaced with.
    pub fn mask(mut self, mask: MaskStyle) -> Self {
        self.mask = mask;
        self
    }

    /// Drops the spans of these tags, in place of `memory-context`.
    pub fn tags(mut self, tags: impl IntoIterator<Item = Tag>) -> Self {
        self.tags = tags.into_iter().collect();
        self
    }

    /// The redactor.
    pub fn build(self) -> Redactor {
        let Self { secrets, public, mask, tags } = self;
        let public = public.iter().map(|value| value.expose().into()).collect();
        Redactor(Arc::new(Config {
            secrets: secrets.into(),
            public,
            index: OnceLock::new(),
            mask,
            tags,
        }))
    }
}

impl Redactor {
    /// Starts with every pattern on, the default tag and no known value.
    pub fn builder() -> Builder {
        Builder {
            secrets: Vec::new(),
            public: Vec::new(),
            mask: MaskStyle::default(),
            tags: vec![Tag::default()],
        }
    }

    /// A builder that starts with all that this one knows.
    pub fn to_builder(&self) -> Builder {
        let Config { secrets, public, mask, tags, .. } = &*self.0;
        let public = public.iter().map(|text| Secret::from(&**text)).collect();
        Builder { secrets: secrets.to_vec(), public, mask: *mask, tags: tags.clone() }
    }

    /// One that also knows the values of `other`, if that has any more. Its own keep their places.
    pub fn extended(&self, other: &Self) -> Option<Self> {
        let known: HashSet<_> = self.0.secrets.iter().map(|(_, value)| value.expose()).collect();
        let mut new =
            other.0.secrets.iter().filter(|(_, value)| !known.contains(value.expose())).peekable();
        new.peek()?;
        Some(
            new.fold(self.to_builder(), |builder, (name, value)| builder.secret(name, value))
                .build(),
        )
    }

    /// Whether a mask with this label stands for one of its values, and not for a pattern.
    pub fn knows(&self, label: &str) -> bool {
        self.0.secrets.iter().any(|(own, _)| **own == *label)
    }

    /// Builds the index of values now, so that the first input does not wait for it. Returns about
    /// how many bytes it takes.
    pub fn prepare(&self) -> usize {
        self.0.index().size()
    }

    /// A stream for ordinary output.
    pub fn stream(&self) -> Stream {
        self.stream_with(Policy::Standard)
    }

    /// A stream held to `policy`.
    pub fn stream_with(&self, policy: Policy) -> Stream {
        Stream::new(self.clone(), policy)
    }

    /// Scrubs and redacts a whole message.
    pub fn redact(&self, input: &[u8]) -> Vec<u8> {
        self.stream().whole(input)
    }

    /// Scrubs and redacts a whole message of text.
    pub fn redact_str(&self, input: &str) -> String {
        into_text(self.redact(input.as_bytes()))
    }

    /// Redacts a command for display. Tags stay, so that no part of it can be hidden in one.
    pub fn redact_command(&self, command: &[u8]) -> String {
        into_text(self.stream().keeping_tags().whole(command))
    }
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

impl Default for Redactor {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").field("secrets", &self.0.secrets.len()).finish_non_exhaustive()
    }
}

impl Config {
    pub(crate) fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(&self.secrets))
    }

    pub(crate) fn label(&self, claim: Claim) -> &str {
        match claim {
            Claim::Context(rule) | Claim::Format(rule) => rule,
            Claim::Known { name, .. } => &self.secrets[name.0 as usize].0,
        }
    }

    pub(crate) fn is_public(&self, text: &[u8]) -> bool {
        !text.is_empty() && self.public.contains(text)
    }
}
