//! Asking OSV whether a package is known to be malicious, before a command runs it.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use keyfold_core::process_env;
use keyfold_guard::{Finding, Level, Package, Subject, Verdict};
use keyfold_net::{Endpoint, Request};
use keyfold_store::{Digest, files};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Assessment, Chain};
use crate::{BrokerError, pool::now};

const OSV: &str = "https://api.osv.dev/v1/query";
const VERSION: u32 = 1;
/// How long an answer stands, in seconds.
const CLEAN: u64 = 3600;
const MALICIOUS: u64 = 86_400;
const MAX_IDS: usize = 5;
/// OSV sends no more over HTTP/1.1.
const PAGE_MIB: usize = 32;
/// How many look-ups are under way at once, each with a page in memory.
const AT_ONCE: usize = 8;

/// A package's slot in the cache. There are 4,096, so it cannot grow.
#[derive(Deserialize, Serialize)]
struct Cached {
    version: u32,
    query: Digest,
    at: u64,
    ids: Vec<String>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    vulns: Vec<Advisory>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Advisory {
    id: String,
    withdrawn: Option<String>,
}

struct Osv {
    endpoint: Endpoint,
    cache: PathBuf,
    deadline: Instant,
}

impl Osv {
    /// The ids that call it malicious.
    fn look_up(&self, package: &Package) -> Result<Vec<String>, String> {
        let mut query = json!({"package": {"name": package.name, "ecosystem": package.ecosystem}});
        package.version.iter().for_each(|version| query["version"] = json!(version));
        let digest = Digest::of(format!("{} {query}", self.endpoint.url()).as_bytes());
        let slot = self.cache.join(&digest.to_string()[..3]);
        let cached = std::fs::read(&slot)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Cached>(&bytes).ok());
        let cached = cached.filter(|one| one.version == VERSION && one.query == digest);
        let life = |one: &Cached| if one.ids.is_empty() { CLEAN } else { MALICIOUS };
        if let Some(fresh) = cached.as_ref().filter(|one| now().abs_diff(one.at) < life(one)) {
            return Ok(fresh.ids.clone());
        }
        let mut ids = Vec::new();
        match self.pages(query, &mut ids) {
            // What was malicious stays so until OSV says otherwise.
            Err(why) if ids.is_empty() => {
                cached.map(|old| old.ids).filter(|ids| !ids.is_empty()).ok_or(why)
            }
            _ => {
                let new = Cached { version: VERSION, query: digest, at: now(), ids: ids.clone() };
                // One that is not kept is only asked for again.
                let _ = files::update_in_place(&slot, |_| Ok(new));
                Ok(ids)
            }
        }
    }

    fn pages(&self, mut query: serde_json::Value, ids: &mut Vec<String>) -> Result<(), String> {
        let mut seen = HashSet::new();
        loop {
            let left = self.deadline.saturating_duration_since(Instant::now());
            let request = Request::json(self.endpoint.clone(), query.to_string()).up_to(PAGE_MIB);
            let answer = request
                .timeout(Duration::from_millis(left.as_millis().next_multiple_of(100) as u64))
                .send();
            let answer = answer.map_err(|error| error.to_string())?;
            if answer.status != 200 {
                return Err(format!("OSV answered with HTTP {}", answer.status));
            }
            let page: Page = serde_json::from_slice(answer.body.expose())
                .map_err(|_| "OSV's answer is not in its format")?;
            let malicious = page
                .vulns
                .into_iter()
                .filter(|one| one.id.starts_with("MAL-") && one.withdrawn.is_none());
            let plain = |one: Advisory| {
                one.id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect()
            };
            ids.extend(malicious.map(plain).take(MAX_IDS - ids.len()));
            match page.next_page_token.filter(|token| !token.is_empty()) {
                None => return Ok(()),
                Some(token) if seen.insert(Digest::of(token.as_bytes()).to_string()) => {
                    query["page_token"] = token.into()
                }
                Some(_) => return Err("OSV's pages go round in a circle".into()),
            }
        }
    }
}

impl Chain<'_> {
    /// A verdict on the packages that a command would fetch and run, and on nothing else of it.
    ///
    /// # Errors
    ///
    /// If there is a profile, and its audit log cannot be written.
    pub fn scan_packages(&self, subject: &Subject) -> Result<Assessment, BrokerError> {
        let judgement = self.context.judge(subject);
        let mut assessment = Assessment::of(None);
        (assessment.packages, assessment.has_unknown_package) =
            (judgement.packages, judgement.has_unknown_package);
        if self.policy().content().packages == Some(false) {
            assessment
                .notes
                .push("nothing was looked up, since `packages` is off under [content]".into());
        } else if assessment.packages.is_empty() && !assessment.has_unknown_package {
            assessment
                .notes
                .push("it runs no package from npm or PyPI that can be looked up".into());
        }
        let assessment = self.vet_packages(assessment);
        self.record("scan.package", self.masked(subject), &assessment).map(|()| assessment)
    }

    /// Adds a refusal for each malicious package, and a note for each that could not be looked up.
    pub(crate) fn vet_packages(&self, mut assessment: Assessment) -> Assessment {
        let (policy, mut packages) =
            (self.policy().content(), std::mem::take(&mut assessment.packages));
        if policy.packages == Some(false) || assessment.verdict == Verdict::Deny {
            return assessment;
        }
        if packages.len() > Package::MOST {
            return assessment.adding(Finding::new(
                "too-many-packages",
                "runs over 32 packages, which cannot all be looked up",
                Level::Deny,
            ));
        }
        packages.retain(|one| !policy.skips(&one.name));
        // A secret in the place of a name must not leave.
        let secret = packages.extract_if(.., |one| {
            self.for_log(self.redactor.redact_command(one.to_string().as_bytes()))
                != one.to_string()
        });
        if secret.count() > 0 || assessment.has_unknown_package {
            assessment.notes.push("a package was not looked up, since its name is a secret or is known only once the command runs".into());
        }
        if packages.is_empty() {
            return assessment;
        }
        let named = || {
            process_env::var("OSV_ENDPOINT")
                .filter(|url| !url.is_empty())
                .map_or(OSV.into(), |url| url.to_string_lossy().into_owned())
        };
        let Some(endpoint) = policy.osv_url.clone().or_else(|| named().parse().ok()) else {
            assessment
                .notes
                .push("no package was looked up, since OSV_ENDPOINT is no https URL".into());
            return assessment;
        };
        let patience =
            Duration::from_secs(policy.osv_timeout_s.map_or(10, |seconds| seconds.get().into()));
        let osv = &Osv {
            endpoint,
            cache: self.broker.home.state().join("packages"),
            deadline: Instant::now() + patience,
        };
        // Whoever is free takes the next, so that a look-up which stalls holds up no other.
        let waiting = Mutex::new(packages.iter().enumerate());
        let ask = || {
            let taken = std::iter::from_fn(|| crate::locked(&waiting).next());
            Vec::from_iter(taken.map(|(at, package)| (at, osv.look_up(package))))
        };
        let answers: BTreeMap<_, _> = std::thread::scope(|scope| {
            let asking: Vec<_> =
                (0..packages.len().min(AT_ONCE)).map(|_| scope.spawn(ask)).collect();
            asking
                .into_iter()
                .flat_map(|one| one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        for (package, answer) in packages.iter().zip(answers.into_values()) {
            match answer {
                Ok(ids) if ids.is_empty() => {}
                Ok(ids) => {
                    let which = if package.version.is_some() { "" } else { ", in some version" };
                    let reason = format!(
                        "runs {package}, which OSV lists as malicious{which}: {}",
                        ids.join(", ")
                    );
                    let mut finding = Finding::new("malicious-package", reason, Level::Deny);
                    finding.safer = package
                        .version
                        .is_none()
                        .then_some("check its name, or pin a version that is not listed");
                    assessment = assessment.adding(finding);
                }
                Err(why) => {
                    assessment.notes.push(format!("{package} was not checked for malware: {why}"))
                }
            }
        }
        assessment
    }
}
