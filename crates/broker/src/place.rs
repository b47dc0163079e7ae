//! Where a profile's commands run.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use keyfold_core::{ProfileName, Secret, process_env};
use keyfold_guard::Context;
use keyfold_sandbox::{
    LaunchError, Place,
    local::{self, Plan},
    remote::{Account, Container, Daemon, Ledger, Record, Remote, Swept, Target},
};
use keyfold_store::{Kind, RandomId, Sandbox};

use crate::{Broker, BrokerError, Outline, command, tenants::Tenant};

/// What of the home may be a link to somewhere that commands can read.
const OWN: [&str; 5] = ["", "keyfold.toml", "master.key", "profiles", "state"];
/// The global names that mean the same on any machine.
const PORTABLE: [&str; 2] = ["NO_COLOR", "TZ"];

/// Where a command is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Site {
    Host,
    Sandbox(Box<Sandbox>),
    /// A container of the caller's, such as Modal's.
    Adapter,
}

impl Site {
    /// Whether a command there can read the home. If so, hiding a key from its redactor gains nothing.
    pub(crate) fn sees_all(&self) -> bool {
        *self == Self::Host
    }

    /// What the guard is to know of a place that is not the host, none of whose paths it looks at.
    pub(crate) fn context(&self) -> Option<Context> {
        let mut context = Context::new(local::HOME, local::WORKSPACE);
        match self {
            Self::Host => return None,
            Self::Adapter => context.is_contained = true,
            Self::Sandbox(sandbox) => match sandbox.kind {
                Kind::Local => {}
                Kind::Docker => context.is_contained = sandbox.write.is_empty(),
                Kind::Ssh => {
                    let user = sandbox.user.as_deref().unwrap_or("user");
                    let home =
                        if user == "root" { "/root".into() } else { format!("/home/{user}") };
                    context = Context::new(&home, &home);
                }
            },
        }
        Some(context)
    }
}

/// The sandbox that was asked for, else the policy's, else the usual one.
pub(crate) fn sandbox_name<'a>(
    asked: Option<&'a str>,
    profile: &'a Outline,
    tenant: Option<&Tenant>,
) -> &'a str {
    let usual = if tenant.is_some() { Sandbox::LOCAL } else { Sandbox::NONE };
    asked.or(profile.policy().default_sandbox()).unwrap_or(usual)
}

impl Broker {
    pub(crate) fn site(
        &self,
        asked: Option<&str>,
        profile: &Outline,
        tenant: Option<&Tenant>,
    ) -> Result<Site, BrokerError> {
        let sandbox = profile.policy().sandbox(sandbox_name(asked, profile, tenant))?;
        Ok(sandbox.map_or(Site::Host, |sandbox| Site::Sandbox(sandbox.into())))
    }

    /// The place for a command, with `env`, which is this process's, fitted to it.
    pub(crate) fn place(
        &self,
        profile: &Outline,
        (site, has_proxy): (&Site, bool),
        session: Option<&str>,
        tenant: Option<&Tenant>,
        env: &mut Vec<(OsString, Secret)>,
    ) -> Result<Option<Place>, BrokerError> {
        let is_local = matches!(site, Site::Sandbox(sandbox) if sandbox.kind == Kind::Local);
        if *site != Site::Host && !is_local {
            env.retain(|(name, _)| {
                name.to_str()
                    .is_some_and(|name| !process_env::is_global(name) || PORTABLE.contains(&name))
            });
        }
        let Site::Sandbox(sandbox) = site else { return Ok(None) };
        let id = tenant
            .map_or_else(|| self.profiles.identify(profile.name()), |tenant| Ok(tenant.id()))?;
        let target = match sandbox.kind {
            Kind::Local => {
                let plan = self.plan(profile, id, sandbox)?;
                plan.translate(env);
                return Ok(Some(match tenant {
                    Some(tenant) => Place::Cell(tenant.cell(plan)?),
                    None => Place::Local(plan.into()),
                }));
            }
            Kind::Docker => {
                let usher = has_proxy.then(|| self.launcher_file()).flatten();
                Target::Docker(Container { usher, ..self.container(profile, sandbox)? })
            }
            Kind::Ssh => {
                let account = self.account(profile.name(), sandbox)?;
                tenant.map(|tenant| tenant.claim(&account)).transpose()?;
                Target::Ssh(account)
            }
        };
        Ok(Some(Place::Remote(Box::new(Remote {
            target,
            ledger: tenant.map_or_else(|| Ok(self.ledger()), Tenant::ledger)?,
            profile: profile.name().to_string(),
            profile_id: id.to_string(),
            session: session.map(Into::into),
            idle: Duration::from_secs(sandbox.idle_s.map_or(600, |seconds| seconds.get().into())),
            sessions: profile.policy().limits(&self.settings().limits()).sessions as usize,
        }))))
    }

    /// The folder that holds a profile's writable ones.
    pub(crate) fn workspace(
        &self,
        name: &ProfileName,
        id: RandomId,
    ) -> Result<PathBuf, BrokerError> {
        Ok(self.home.resolve(self.settings().workspaces())?.join(format!("{name}.{id}")))
    }

    /// The keys that the operator has named: the master key, Vault's login and the gateway's.
    pub(crate) fn key_files(&self) -> Vec<PathBuf> {
        let master =
            Some(self.home.key_file()).filter(|path| *path != self.home.root().join("master.key"));
        let (vault, gateway) = (&self.settings().vault, &self.settings().gateway);
        let named = vault.secret_files().chain(gateway.tls.iter().map(|tls| &*tls.key));
        let named = named.chain(gateway.webhook.iter().map(|webhook| &*webhook.secret_file));
        named.filter_map(|path| self.home.resolve(path).ok()).chain(master).collect()
    }

    /// What no command may see.
    fn hidden(&self) -> Result<Vec<PathBuf>, BrokerError> {
        let own = OWN.iter().map(AsRef::as_ref).chain([self.settings().workspaces()]);
        let mut hidden = own.map(|path| self.home.resolve(path)).collect::<Result<Vec<_>, _>>()?;
        hidden.extend(self.key_files());
        Ok(hidden)
    }

    /// Nor these, which are among files that it may be shown.
    fn dotenvs(&self) -> Result<Vec<PathBuf>, BrokerError> {
        Ok(self.home.links()?.iter().map(|link| link.folder.join(".env")).collect())
    }

    fn found_launcher(&self) -> PathBuf {
        let is_bare = self.launcher.components().count() == 1;
        let found = is_bare.then(|| command::find(&self.launcher)).flatten();
        found.unwrap_or_else(|| self.launcher.to_path_buf())
    }

    /// Its real path. After an upgrade in place, that is the new program's.
    fn launcher_file(&self) -> Option<PathBuf> {
        let found = self.found_launcher();
        let replaced =
            || Some(found.read_link().ok()?.to_str()?.strip_suffix(" (deleted)")?.into());
        found.canonicalize().ok().or_else(replaced)
    }

    fn plan(
        &self,
        profile: &Outline,
        id: RandomId,
        sandbox: &Sandbox,
    ) -> Result<Plan, BrokerError> {
        let settings = self.settings();
        let limits = profile.policy().limits(&settings.limits());
        Ok(Plan {
            launcher: self.found_launcher(),
            workspace: self.workspace(profile.name(), id)?,
            read: sandbox.read.clone(),
            hidden: self.hidden()?,
            keys: self.key_files(),
            dotenvs: self.dotenvs()?,
            network: sandbox.has_network(),
            uid: settings.sandbox.uid.get(),
            processes: limits.processes,
            memory: limits.memory,
            space: limits.workspace,
            reserve: u64::from(settings.sandbox.free_mib) << 20,
            all_processes: None,
            cgroups: Vec::new(),
            humble: false,
        })
    }

    /// A path from a profile's policy, which is relative to its folder.
    fn beside(
        &self,
        name: &ProfileName,
        path: Option<&PathBuf>,
    ) -> Result<Option<PathBuf>, BrokerError> {
        let from_home = |path: &PathBuf| {
            if path.starts_with("~") {
                path.clone()
            } else {
                Path::new("profiles").join(name.as_str()).join(path)
            }
        };
        Ok(path.map(|path| self.home.resolve(&from_home(path))).transpose()?)
    }

    fn daemon(&self, name: &ProfileName, sandbox: &Sandbox) -> Result<Daemon, BrokerError> {
        let own = |name| process_env::var(name).filter(|value| !value.is_empty());
        let usual = || {
            own("DOCKER_HOST")
                .map_or("unix:///var/run/docker.sock".into(), |host| host.to_string_lossy().into())
        };
        let certificates = own("DOCKER_CERT_PATH")
            .map(PathBuf::from)
            .or_else(|| own("DOCKER_TLS_VERIFY").map(|_| "~/.docker".into()));
        let tls = sandbox.tls.as_ref().or(certificates.as_ref().filter(|_| sandbox.host.is_none()));
        Ok(Daemon {
            host: sandbox.host.clone().unwrap_or_else(usual),
            tls: self.beside(name, tls)?,
        })
    }

    fn container(&self, profile: &Outline, sandbox: &Sandbox) -> Result<Container, BrokerError> {
        let limits = profile.policy().limits(&self.settings().limits());
        let mounts: Vec<_> = sandbox
            .read
            .iter()
            .map(|path| (path.clone(), false))
            .chain(sandbox.write.iter().map(|path| (path.clone(), true)))
            .collect();
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let daemon = self.daemon(profile.name(), sandbox)?;
        let mut hidden = Vec::new();
        if !mounts.is_empty() {
            // The engine itself, and where other profiles' unconfined commands have their files.
            let powerful = ["/dev", "/proc", "/sys", "/var/run/docker.sock"]
                .into_iter()
                .chain(daemon.host.strip_prefix("unix://"));
            let powerful = powerful
                .map(PathBuf::from)
                .chain(process_env::var("XDG_RUNTIME_DIR").map(Into::into));
            hidden.extend(
                self.hidden()?
                    .into_iter()
                    .chain(self.dotenvs()?)
                    .chain(powerful)
                    .chain(daemon.tls.clone())
                    .map(|path| real(&path)),
            );
        }
        let overlaps = |path: &PathBuf| {
            hidden.iter().any(|own| own.starts_with(path) || path.starts_with(own))
        };
        if let Some((path, _)) = mounts.iter().find(|(path, _)| overlaps(&real(path))) {
            let reason = format!(
                "{} holds keyfold's own files or the machine's controls, so it cannot be mounted\nhint: mount a narrower folder",
                path.display()
            );
            return Err(BrokerError::unconfined(reason));
        }
        Ok(Container {
            daemon,
            image: sandbox.image.clone().unwrap_or_default(),
            user: sandbox.user.clone(),
            network: sandbox.has_network(),
            mounts,
            writable_root: sandbox.writable_root,
            usher: None,
            memory: limits.memory,
            processes: limits.processes,
        })
    }

    pub(crate) fn account(
        &self,
        name: &ProfileName,
        sandbox: &Sandbox,
    ) -> Result<Account, BrokerError> {
        Ok(Account {
            host: sandbox.host.clone().unwrap_or_default(),
            port: sandbox.port.map(Into::into),
            user: sandbox.user.clone(),
            identity_file: self.beside(name, sandbox.identity_file.as_ref())?,
            known_hosts: self.beside(name, sandbox.known_hosts.as_ref())?,
        })
    }

    pub(crate) fn ledger(&self) -> Ledger {
        let folder = self.home.state().join("sandboxes");
        Ledger::at(std::path::absolute(&folder).unwrap_or(folder))
    }

    /// The containers and connections that are kept, each with the time since it was last used.
    pub fn sandboxes(&self) -> Vec<(Record, Duration)> {
        self.ledger().records()
    }

    /// Removes what a killed keyfold has left, also on each daemon that a policy names.
    pub fn clean_sandboxes(&self) -> Swept {
        let names = self.profile_names().unwrap_or_default();
        let mut daemons = Vec::new();
        for (name, policy) in
            names.iter().filter_map(|name| Some((name, self.profiles.policy(name).ok()?)))
        {
            let named = policy
                .sandboxes()
                .filter(|one| one.kind == Kind::Docker)
                .flat_map(|one| self.daemon(name, one));
            daemons.extend(named.filter(|daemon| !daemons.contains(daemon)).collect::<Vec<_>>());
        }
        self.ledger().sweep(&daemons, |_| false)
    }

    /// Ends a profile's containers and connections, and with them its commands and files there. One
    /// that cannot be reached ends by itself once it is idle.
    pub fn close_sandboxes(&self, name: &ProfileName) -> Swept {
        self.ledger().close(|record| record.profile == name.as_str())
    }
}

impl BrokerError {
    pub(crate) fn unconfined(reason: String) -> Self {
        Self::Launch { program: "the command".into(), error: LaunchError::Unconfined(reason) }
    }
}
