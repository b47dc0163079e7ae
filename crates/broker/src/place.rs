//! Where a profile's commands run.

use std::path::PathBuf;

use keyfold_core::ProfileName;
use keyfold_sandbox::local::Plan;
use keyfold_store::{RandomId, Sandbox};

use crate::{Broker, BrokerError, Outline, command};

/// What of the home may be a link to somewhere that commands can read.
const OWN: [&str; 5] = ["", "keyfold.toml", "master.key", "profiles", "state"];

impl Broker {
    /// The folder that holds a profile's writable ones.
    pub(crate) fn workspace(
        &self,
        name: &ProfileName,
        id: RandomId,
    ) -> Result<PathBuf, BrokerError> {
        Ok(self.home.resolve(self.settings().workspaces())?.join(format!("{name}.{id}")))
    }

    /// How a profile's commands are confined in one of its local sandboxes.
    pub(crate) fn plan(
        &self,
        profile: &Outline,
        id: RandomId,
        sandbox: &Sandbox,
    ) -> Result<Plan, BrokerError> {
        let settings = self.settings();
        let (limits, gateway) = (profile.policy().limits(&settings.limits()), &settings.gateway);
        let keys = gateway.tls.iter().map(|tls| &*tls.key);
        let keys = keys.chain(gateway.webhook.iter().map(|webhook| &*webhook.secret_file));
        let own = OWN.iter().map(AsRef::as_ref).chain(keys).chain([settings.workspaces()]);
        let mut hidden = own.map(|path| self.home.resolve(path)).collect::<Result<Vec<_>, _>>()?;
        hidden.extend(self.home.links()?.iter().map(|link| link.folder.join(".env")));
        let is_bare = self.launcher.components().count() == 1;
        let found = is_bare.then(|| command::find(&self.launcher)).flatten();
        Ok(Plan {
            launcher: found.unwrap_or_else(|| self.launcher.to_path_buf()),
            workspace: self.workspace(profile.name(), id)?,
            read: sandbox.read.clone(),
            hidden,
            network: sandbox.network,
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
}
