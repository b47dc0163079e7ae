//! Which of a profile's values are behind placeholders, and where each may go.

use std::{borrow::Cow, ffi::OsString, sync::OnceLock};

use keyfold_core::Secret;
use keyfold_egress::{Key, Placeholder, Source};
use keyfold_net::{Origin, OriginPattern, Url};
use keyfold_pool::Roster;
use keyfold_redact::{Builder, Eraser, Target};
use keyfold_store::{Egress, Fingerprint, PROVIDERS, ProviderId, RandomId};

use crate::{Masking, Profile};

/// A shorter value may be a word, such as `ollama`, and is not looked for inside others.
const DISTINCT: usize = 8;

/// A profile's keys, as the proxy knows them.
#[derive(Debug, Default)]
pub(crate) struct Bindings {
    pub(crate) keys: Vec<Key>,
    /// The values that no command gets.
    pub(crate) hidden: Vec<Target>,
    finder: OnceLock<Eraser>,
    retired: Option<Box<Eraser>>,
}

struct Binder<'a> {
    profile: &'a Profile,
    inherited: &'a [(OsString, Secret)],
    egress: &'a Egress,
    id: Option<RandomId>,
    hides_providers: bool,
    made: Bindings,
}

impl Bindings {
    /// Whether the profile can have any placeholder. `by_default` is what `placeholders` defaults to.
    pub(crate) fn are_wanted(profile: &Profile, by_default: bool) -> bool {
        let egress = profile.policy().egress();
        egress.placeholders.unwrap_or(by_default) || !egress.hosts.is_empty()
    }

    /// Placeholders come from `id`, so they stay the same and are no other profile's.
    pub(crate) fn new(
        profile: &Profile,
        inherited: &[(OsString, Secret)],
        id: Option<RandomId>,
        by_default: bool,
    ) -> Self {
        let egress = profile.policy().egress();
        let hides_providers = egress.placeholders.unwrap_or(by_default);
        let mut binder =
            Binder { profile, inherited, egress, id, hides_providers, made: Self::default() };
        profile.rosters.iter().for_each(|roster| binder.pool(roster));
        for (name, origins) in &egress.hosts {
            binder.single(name, origins.clone(), first_url(origins), None);
        }
        // What is only inherited is in no pool.
        for provider in PROVIDERS.iter().filter(|_| hides_providers) {
            for name in provider.variables {
                if inherited.iter().any(|(own, _)| own == name)
                    && profile.active().all(|(own, _)| own.name != *name)
                {
                    let urls: Vec<_> =
                        provider.base_urls.iter().flat_map(|url| url.parse()).collect();
                    binder.single(
                        name,
                        origins_of(&urls),
                        urls.first().cloned(),
                        Some(provider.id),
                    );
                }
            }
        }
        binder.made
    }

    /// For a person: each name under `hosts` that is not set, though one that is nearly the same is.
    pub(crate) fn misspelt(&self, profile: &Profile) -> Vec<String> {
        let free = || {
            profile
                .listing()
                .filter(|one| one.masking.is_masked() && self.named(one.name).is_none())
        };
        let warning = |name: &String| {
            let near = free()
                .map(|one| one.name)
                .find(|own| strsim::osa_distance(&own.to_uppercase(), &name.to_uppercase()) < 2)?;
            Some(format!(
                "[egress.hosts] binds {name}, which is not set, and the command got {near} itself\nhint: check its spelling"
            ))
        };
        let unset =
            profile.policy().egress().hosts.keys().filter(|name| self.named(name).is_none());
        unset.filter_map(warning).collect()
    }

    /// The key that commands get a placeholder for under this name.
    pub(crate) fn named(&self, name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.is_hidden && key.name == name)
    }

    pub(crate) fn hides(&self, pool: &ProviderId) -> bool {
        self.keys.iter().any(|key| key.is_hidden && key.provider() == Some(pool.as_str()))
    }

    /// A variable as a command gets it.
    pub(crate) fn give(&self, profile: &Profile, name: &str, value: &Secret) -> Secret {
        let is_word = || {
            value.expose().len() < DISTINCT
                && !Masking::of(profile.policy(), name, value).is_masked()
        };
        match self.named(name) {
            Some(key) => key.placeholder.as_str().into(),
            None if self.hidden.is_empty() || is_word() => value.clone(),
            None => self.disguise(value),
        }
    }

    /// `value` with a placeholder for each hidden value that it is or holds.
    pub(crate) fn disguise(&self, value: &Secret) -> Secret {
        let is_same = |one: &&Target| one.value.expose() == value.expose().trim_ascii();
        if let Some(placeholder) =
            self.hidden.iter().find(is_same).and_then(|one| one.placeholder.as_deref())
        {
            return placeholder.into();
        }
        match self.finder().map(|finder| finder.disguise(value.expose())) {
            Some(Cow::Owned(changed)) => changed.into(),
            _ => value.clone(),
        }
    }

    /// Has [`conceal`](Self::conceal) know those of these former values that were hidden.
    pub(crate) fn remembering(self, mut retired: Vec<Target>) -> Self {
        retired.retain(|one| one.placeholder.is_some() && one.value.expose().len() >= DISTINCT);
        Self { retired: (!retired.is_empty()).then(|| Eraser::new(retired).into()), ..self }
    }

    /// For the audit log: text from a redactor that does not know the hidden values.
    pub(crate) fn conceal(&self, text: String) -> String {
        let erasers = self.finder().into_iter().chain(self.retired.as_deref());
        erasers.fold(text, |text, eraser| match eraser.erase(text.as_bytes()) {
            Cow::Owned(changed) => String::from_utf8_lossy(&changed).into(),
            Cow::Borrowed(_) => text,
        })
    }

    /// Has placeholders masked as their keys would be. Unless the redactor `sees_all`, it forgets the
    /// keys, which it would help to guess.
    pub(crate) fn teach(&self, builder: Builder, sees_all: bool) -> Builder {
        let is_blind = !sees_all && !self.hidden.is_empty();
        let builder =
            if is_blind { builder.rewriting(|value| self.disguise(value)) } else { builder };
        let hidden = self.keys.iter().filter(|key| key.is_hidden);
        hidden.fold(builder, |builder, key| {
            builder.secret(&key.name, &key.placeholder.as_str().into())
        })
    }

    fn finder(&self) -> Option<&Eraser> {
        let distinct = || self.hidden.iter().filter(|one| one.value.expose().len() >= DISTINCT);
        distinct()
            .next()
            .map(|_| self.finder.get_or_init(|| Eraser::new(distinct().cloned().collect())))
    }
}

impl<'a> Binder<'a> {
    /// Every value under `name`, the one in use first, with whether it is in use.
    fn values(&self, name: &str) -> Vec<(&'a Secret, bool)> {
        let own = self.profile.valued().filter(|(variable, _)| variable.name == name);
        let inherited = self.inherited.iter().filter(|(own, _)| own == name);
        let is_live = |value| self.profile.removed.find_in(value).is_none();
        let mut all: Vec<_> = own
            .map(|(variable, value)| (value, variable.active))
            .chain(inherited.map(|(_, value)| (value, is_live(value))))
            .filter(|(value, _)| !value.expose().trim_ascii().is_empty())
            .collect();
        all.sort_by_key(|(_, is_used)| !is_used);
        all
    }

    fn pool(&mut self, roster: &'a Roster) {
        let provider = roster.provider.as_str();
        let name = roster.variable.as_deref().unwrap_or(provider);
        let (urls, own) = (roster.base_urls(), self.egress.hosts.get(name));
        let origins = own.cloned().unwrap_or_else(|| origins_of(&urls));
        let is_hidden = own.is_some() || (self.hides_providers && !urls.is_empty());
        let is_bound = |url: &&Url| {
            Origin::of(url).is_ok_and(|url| origins.iter().any(|one| one.matches(&url)))
        };
        let base_url = urls.iter().find(is_bound).cloned().or_else(|| first_url(&origins));

        let names = [name].into_iter().chain(roster.variables());
        let named = names.flat_map(|name| self.values(name)).map(|(value, _)| value);
        let values: Vec<_> = roster.keys().chain(roster.secrets(true)).chain(named).collect();
        let Some(placeholder) = self.hide(name, &values, is_hidden) else { return };
        let is_elsewhere = |variable: &&str| {
            self.egress
                .hosts
                .get(*variable)
                .is_some_and(|own| !origins.iter().all(|one| own.contains(one)))
        };
        let elsewhere =
            roster.variables().filter(is_elsewhere).flat_map(|variable| self.values(variable));
        let except: Vec<_> = elsewhere.map(|(value, _)| Fingerprint::of(value)).collect();
        if roster.keys().any(|key| except.is_empty() || !except.contains(&Fingerprint::of(key))) {
            let source = Source::Pool { provider: provider.into(), except };
            let key = Key {
                is_hidden,
                base_url,
                ..self.key(name, placeholder, source, origins, Some(provider))
            };
            self.made.keys.push(key);
        }
    }

    fn single(
        &mut self,
        name: &str,
        origins: Vec<OriginPattern>,
        base_url: Option<Url>,
        provider: Option<&str>,
    ) {
        if self.made.named(name).is_some() {
            return;
        }
        let found = self.values(name);
        let values: Vec<_> = found.iter().map(|(value, _)| *value).collect();
        if let (Some(placeholder), Some(&(value, true))) =
            (self.hide(name, &values, true), found.first())
        {
            let key = self.key(
                name,
                placeholder,
                Source::Value(value.expose().trim_ascii().into()),
                origins,
                provider,
            );
            self.made.keys.push(Key { base_url, ..key });
        }
    }

    /// The placeholder for `values`, in the shape of the first.
    fn hide(&mut self, name: &str, values: &[&Secret], is_hidden: bool) -> Option<Placeholder> {
        let seed = format!("{} {name}", self.id.map(String::from).unwrap_or_default());
        let placeholder = Placeholder::new(&seed, values.first()?.expose());
        let hidden = if is_hidden { values } else { &[] };
        for value in hidden.iter().map(|value| value.expose().trim_ascii()) {
            if self.made.hidden.iter().all(|old| old.value.expose() != value) {
                let placeholder = Some(placeholder.as_str().into());
                self.made.hidden.push(Target {
                    name: name.into(),
                    value: value.into(),
                    placeholder,
                });
            }
        }
        Some(placeholder)
    }

    fn key(
        &self,
        name: &str,
        placeholder: Placeholder,
        source: Source,
        origins: Vec<OriginPattern>,
        provider: Option<&str>,
    ) -> Key {
        let headers = self.egress.headers.get(name).into_iter().flatten();
        let usual = || Vec::from_iter((provider == Some("gemini")).then(|| "key".into()));
        Key {
            name: name.into(),
            placeholder,
            source,
            origins,
            headers: headers.map(|header| header.as_str().into()).collect(),
            query: self.egress.query.get(name).cloned().unwrap_or_else(usual),
            base_url: None,
            is_hidden: true,
        }
    }
}

fn origins_of(urls: &[Url]) -> Vec<OriginPattern> {
    urls.iter().flat_map(Origin::of).map(|origin| OriginPattern::from(&origin)).collect()
}

fn first_url(origins: &[OriginPattern]) -> Option<Url> {
    origins.iter().find_map(OriginPattern::only)?.to_string().parse().ok()
}
