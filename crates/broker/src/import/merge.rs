//! A three-way merge of a source into a profile. The profile records what each import saw, so a
//! repeat can tell a change at the source from one that was made here.

use std::{collections::HashMap, path::Path};

use keyfold_core::{ProfileName, Secret};
use keyfold_pool::Pools;
use keyfold_store::{
    Edit, FilePath, Fingerprint, Form, Imported, Profiles, ProviderId, Reference, Removed,
    StoreError, Variable,
};
use toml_edit::{DocumentMut, Item, Table, Value};

use super::{ImportOptions, ImportReport};
use crate::{BrokerError, Masking, credentials};

pub(super) struct Merge<'a> {
    pub(super) pools: Pools,
    pub(super) edit: Edit<'a>,
    pub(super) options: ImportOptions,
    pub(super) report: ImportReport,
    /// The last line of each name in the profile's own `.env`.
    pub(super) own: HashMap<String, Variable>,
    pub(super) seen: Imported,
    policy: Option<DocumentMut>,
    /// Stands for the path of the source.
    origin: Fingerprint,
    removed: Removed,
}

impl<'a> Merge<'a> {
    pub(super) fn begin(
        profiles: &'a Profiles,
        name: &ProfileName,
        options: ImportOptions,
        source: &Path,
    ) -> Result<Self, StoreError> {
        let source = source.canonicalize().unwrap_or_else(|_| source.into());
        let origin = Fingerprint::of_bytes(source.as_os_str().as_encoded_bytes());
        let edit = profiles.edit(name)?;
        let own = edit.load(&|_| false)?.variables.into_iter().filter(|variable| !variable.linked);
        let own = own.map(|variable| (variable.name.clone(), variable)).collect();
        let report = ImportReport { profile: name.to_string(), ..ImportReport::default() };
        let pools = Pools::new(profiles.clone(), name.clone());
        Ok(Self {
            pools,
            origin,
            removed: edit.auth.removed(),
            seen: edit.imported()?,
            edit,
            options,
            report,
            own,
            policy: None,
        })
    }

    pub(super) fn commit(mut self) -> Result<ImportReport, BrokerError> {
        // In JSON and then in base64, this is all the room that `auth.json` has.
        if self.seen.keys().map(|key| key.len() + 29).sum::<usize>() > 3 << 20 {
            return Err(super::ImportError::TooMany.into());
        }
        if let Some(policy) = &self.policy {
            self.edit.set_policy(&policy.to_string())?;
        }
        self.edit.set_imported(&self.seen)?;
        Ok(self.edit.commit().map(|()| self.report)?)
    }

    pub(super) fn skip(&mut self, what: &str, why: &str) {
        self.report.skipped.push(format!("{what}: {why}"));
    }

    /// Whether the source says `theirs` of `key` for the first time.
    pub(super) fn is_news(&mut self, key: String, theirs: Fingerprint) -> bool {
        self.seen.insert(key, theirs) != Some(theirs)
    }

    /// Whether to take the source's version of the thing known as `key`. It reports on `what`.
    pub(super) fn takes(
        &mut self,
        key: String,
        what: &str,
        theirs: Fingerprint,
        ours: Option<Fingerprint>,
    ) -> bool {
        let base = self.seen.get(&key).copied();
        let same = ours == Some(theirs);
        let from = format!("from {key}");
        let only_theirs_changed = base != Some(theirs)
            && match ours {
                // A new value works under the name of one that was removed, but not of one that was unset.
                None => base.is_none_or(|base| self.removed.contains(&base)),
                Some(_) => ours == base && self.seen.get(&from) == Some(&self.origin),
            };
        if same {
            self.report.unchanged.push(what.into());
        } else if only_theirs_changed || self.options.overwrite {
            self.report.imported.push(if ours.is_some() {
                format!("{what}, in place of the one here")
            } else {
                what.into()
            });
        } else {
            let here = if ours.is_none() { "was unset here" } else { "has another value here" };
            self.skip(what, &format!("it {here}; --overwrite takes the source's"));
            return false;
        }
        self.seen.extend([(key, theirs), (from, self.origin)]);
        !same
    }

    pub(super) fn variables(&mut self, variables: &[(String, Secret)]) -> Result<(), BrokerError> {
        let removed = self.edit.auth.removed();
        for (name, value) in variables {
            match self.form(name, value) {
                _ if removed.find_in(value).is_some() => self.skip(name, "its value was removed"),
                Ok((form, reference)) => self.variable(name, value, form, reference)?,
                Err(why) => self.skip(name, &why),
            }
        }
        Ok(())
    }

    /// How a value is to be stored, or why it cannot be.
    fn form(&self, name: &str, value: &Secret) -> Result<(Form, Option<Reference>), String> {
        let policy = self.edit.policy();
        match Form::of(value.expose()) {
            Form::Plain if Masking::deserves_sealing(policy, name, value) => {
                Ok((Form::Sealed, None))
            }
            Form::Plain => Ok((Form::Plain, None)),
            Form::Sealed => Err("it is sealed for another profile".into()),
            Form::Reference => Reference::parse(value, policy)
                .map(|reference| (Form::Reference, Some(reference)))
                .map_err(|error| error.to_string()),
        }
    }

    fn variable(
        &mut self,
        name: &str,
        value: &Secret,
        form: Form,
        reference: Option<Reference>,
    ) -> Result<(), StoreError> {
        let theirs = Fingerprint::of(value);
        let ours = self.own.get(name).map(|own| match &own.value {
            Some(value) => Fingerprint::of(value),
            None if reference.is_some() && own.reference == reference => theirs,
            None => Fingerprint::of_bytes(format!("{:?}", own.reference).as_bytes()),
        });
        if self.takes(format!("env {name}"), name, theirs, ours) {
            self.edit.set(name, value, form)?;
        }
        Ok(())
    }

    /// Merges one credential file, and its declaration.
    pub(super) fn file(
        &mut self,
        path: &FilePath,
        what: &str,
        content: &Secret,
        is_declared: bool,
    ) -> Result<(), StoreError> {
        let digest = |content: &Secret| Fingerprint::of_bytes(content.expose());
        let ours = self.edit.file(path).as_ref().map(digest);
        let is_taken = self.takes(format!("file {path}"), what, digest(content), ours);
        if is_taken {
            self.edit.put_file(path, content, false)?;
        }
        // One that was undeclared here stays so.
        if is_declared
            && (is_taken || ours.is_some())
            && self.is_news(format!("declared {path}"), Fingerprint::of_bytes(b""))
        {
            let mut policy = self.document();
            credentials::declare(&mut policy, self.edit.policy(), path, None);
            self.policy = Some(policy);
        }
        Ok(())
    }

    fn document(&self) -> DocumentMut {
        self.policy.clone().unwrap_or_else(|| {
            self.edit.policy_text().as_str().parse().expect("it was read as a policy")
        })
    }

    /// Merges one key of a `[pools.PROVIDER]` table.
    pub(super) fn pool_setting(
        &mut self,
        provider: &ProviderId,
        key: &str,
        value: impl Into<Value>,
    ) {
        self.setting(
            &["pools", provider.as_str()],
            key,
            &format!("the {key} of {provider}"),
            value,
        );
    }

    /// Merges one key of a table, and keeps the rest of `profile.toml` as it is.
    pub(super) fn setting(
        &mut self,
        path: &[&str],
        key: &str,
        what: &str,
        value: impl Into<Value>,
    ) {
        let value = value.into();
        let digest = |value: &Value| {
            let items = value.as_array().map_or_else(|| vec![value], |list| list.iter().collect());
            let words: Vec<_> = items
                .into_iter()
                .map(|item| {
                    let other = item
                        .as_integer()
                        .map(|n| n.to_string())
                        .or(item.as_bool().map(|is| is.to_string()));
                    item.as_str().map(String::from).or(other)
                })
                .collect();
            Fingerprint::of_bytes(format!("{words:?}").as_bytes())
        };
        let mut policy = self.document();
        let table = path.iter().fold(policy.as_item_mut(), |parent, name| {
            // The operator may have spelt a provider another way.
            let mut names = parent
                .as_table_like()
                .into_iter()
                .flat_map(|table| table.iter())
                .map(|(name, _)| name);
            let spelt = names
                .find(|spelt| spelt.parse().is_ok_and(|id: ProviderId| id.as_str() == *name))
                .unwrap_or(name)
                .to_owned();
            drop(names);
            table_in(parent, &spelt)
        });
        let ours = table.get(key).and_then(Item::as_value).map(digest);
        if self.takes(format!("{} {key}", path.join(" ")), what, digest(&value), ours) {
            table[key] = Item::Value(value);
            self.policy = Some(policy);
        }
    }
}

/// The table under `key`, made if need be, with a heading where its parent allows one.
fn table_in<'a>(parent: &'a mut Item, key: &str) -> &'a mut Item {
    if parent.get(key).is_none() {
        let mut table = Table::new();
        table.set_implicit(true);
        parent[key] =
            if parent.is_table() { Item::Table(table) } else { table.into_inline_table().into() };
    }
    &mut parent[key]
}
