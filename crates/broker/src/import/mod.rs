//! Bringing in secrets from elsewhere. The source is only read, and an import can be repeated.

mod expand;
mod hermes;
mod merge;

use std::path::{Path, PathBuf};

use keyfold_core::{ProfileName, Secret};
use keyfold_store::{Book, Job, StoreError, Text, files};
use serde::Serialize;

use self::{hermes::HermesHome, merge::Merge};
use crate::{Broker, BrokerError};

/// How to import.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Let the source win over what was set, changed or unset here. What was removed stays out.
    pub overwrite: bool,
    /// For Hermes: take its OAuth logins. Our first refresh of one logs Hermes out.
    pub take_logins: bool,
    /// For a `.env`: expand `$NAME` too, also from this process's environment.
    pub expand: bool,
}

/// What became of one profile, in sentences for a person.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ImportReport {
    /// The profile.
    pub profile: String,
    /// What was carried over now.
    pub imported: Vec<String>,
    /// What was already the same.
    pub unchanged: Vec<String>,
    /// What was not carried over, and why.
    pub skipped: Vec<String>,
    /// The providers whose keys it borrowed from the root in Hermes, and does not get here.
    pub inherited: Vec<String>,
}

/// Why a source cannot be imported. Nothing has then been changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum ImportError {
    #[error("{} is not a Hermes home\nhint: name the folder that has its .env, auth.json or config.yaml, usually ~/.hermes", .0.display())]
    NotHermes(PathBuf),
    #[error("{} is the keyfold home too, and an import leaves its source as it was\nhint: choose another --home", .0.display())]
    IsHome(PathBuf),
    #[error("{}: assignment {number} is not valid with --expand\nhint: quote a value that has spaces, or leave out --expand", .path.display())]
    Expansion { path: PathBuf, number: usize },
    #[error("{} may be over 4 MiB once expanded\nhint: keep large data in a file of its own", .0.display())]
    TooLarge(PathBuf),
    #[error(
        "there are too many variables for one profile to keep track of\nhint: import at most 20,000 into each"
    )]
    TooMany,
}

impl Broker {
    /// Copies the variables of a `.env` into a profile, which is made if need be. Secrets are sealed.
    ///
    /// # Errors
    ///
    /// If the file is not valid, or the profile cannot be written.
    pub fn import_dotenv(
        &self,
        name: &ProfileName,
        file: &Path,
        options: ImportOptions,
    ) -> Result<ImportReport, BrokerError> {
        let text = files::read(file)?;
        let variables =
            if options.expand { last_of_each(expand::expanded(&text)?) } else { variables(&text)? };
        self.merge(name, options, ("import.dotenv", file), |merge| merge.variables(&variables))
    }

    /// Copies every profile of a Hermes home. Its root becomes the profile `name`, or `default`.
    ///
    /// # Errors
    ///
    /// If one of its files is not valid, or a profile cannot be written.
    pub fn import_hermes(
        &self,
        root: &Path,
        name: Option<&ProfileName>,
        options: ImportOptions,
    ) -> Result<Vec<ImportReport>, BrokerError> {
        if root
            .canonicalize()
            .is_ok_and(|root| self.home.root().canonicalize().is_ok_and(|home| home == root))
        {
            return Err(ImportError::IsHome(root.into()).into());
        }
        let (homes, strays) = HermesHome::read_all(root, name)?;
        let _only = self.profiles.store().exclusive(Job::Adopt)?;
        let existing = self.profiles.store().profiles()?;
        let mut reports = Vec::new();
        for home in &homes {
            let name = &home.name;
            let store = self.profiles.store();
            if !existing.contains(name) && store.record(Book::Imported, name.as_str())?.is_some() {
                let why = format!(
                    "everything: the profile was deleted here; `keyfold profile create {name}` lets it in again"
                );
                reports.push(ImportReport {
                    profile: name.to_string(),
                    skipped: vec![why],
                    ..ImportReport::default()
                });
                continue;
            }
            let mut grants = Vec::new();
            let mut report = self.merge(name, options, ("import.hermes", root), |merge| {
                hermes::import(merge, home).map(|rules| grants = rules)
            })?;
            if !grants.is_empty() {
                self.grant(
                    name,
                    &grants.into_iter().map(Into::into).collect::<Vec<_>>(),
                    None,
                    None,
                )?;
            }
            store.set_record(Book::Imported, name.as_str(), Some(b""))?;
            report.inherited = home.inherited_from(&homes[0]);
            reports.push(report);
        }
        reports[0].skipped.extend(strays);
        Ok(reports)
    }

    fn merge(
        &self,
        name: &ProfileName,
        options: ImportOptions,
        (action, source): (&str, &Path),
        fill: impl FnOnce(&mut Merge<'_>) -> Result<(), BrokerError>,
    ) -> Result<ImportReport, BrokerError> {
        self.profiles.key_status()?;
        match self.create_profile(name) {
            Ok(_) | Err(BrokerError::Store(StoreError::ProfileExists(_))) => {}
            Err(error) => return Err(error),
        }
        let mut merge = Merge::begin(&self.profiles, name, options, source)?;
        fill(&mut merge)?;
        let report = merge.commit()?;
        self.changed(name, action, Some(&source.display().to_string())).map(|()| report)
    }
}

fn variables(text: &Text) -> Result<Vec<(String, Secret)>, StoreError> {
    Ok(last_of_each(text.dotenv()?.into_iter().map(|entry| (entry.name, entry.value)).collect()))
}

fn last_of_each(mut all: Vec<(String, Secret)>) -> Vec<(String, Secret)> {
    let mut seen = std::collections::HashSet::new();
    all.reverse();
    all.retain(|(name, _)| seen.insert(name.clone()));
    all.reverse();
    all
}
