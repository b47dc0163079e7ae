//! What a command gets so that it uses the proxy.

use std::{ffi::OsString, sync::Arc};

use keyfold_core::Secret;
use keyfold_egress::{Door, Session};
use keyfold_net::Private;
use keyfold_sandbox::{CredentialFile, Launch, Outlet};
use keyfold_store::Kind;

use super::{Bindings, Follower, Reporter};
use crate::{Broker, BrokerError, Profile, place::Site, run::Loaded, tenants::Tenant};

const BUNDLE: &str = ".keyfold/ca.pem";
/// Each client reads its own.
const TRUST: [&str; 9] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];
/// Any of these that a command had would lead it past the proxy.
const ROUTING: [&str; 5] = ["all_proxy", "grpc_proxy", "http_proxy", "https_proxy", "no_proxy"];

impl Loaded {
    /// Whether a command is to use the proxy.
    pub(crate) fn wants_proxy(&self, is_tenant: bool) -> bool {
        let has_keys = self.bindings.keys.iter().any(|key| key.is_hidden);
        let is_asked = has_keys || self.profile.policy().egress().has_rules();
        match &self.site {
            Site::Host => is_asked,
            Site::Sandbox(sandbox) if sandbox.is_shut() => false,
            Site::Sandbox(sandbox) => {
                is_asked || (is_tenant && sandbox.kind != Kind::Ssh && !sandbox.has_network())
            }
            Site::Adapter => false,
        }
    }
}

impl Bindings {
    /// Puts placeholders in a command's variables and files.
    pub(crate) fn apply(&self, profile: &Profile, launch: &mut Launch) {
        if self.hidden.is_empty() {
            return;
        }
        for (name, value) in &mut launch.env {
            *value = self.give(profile, &name.to_string_lossy(), value);
        }
        launch.files.iter_mut().for_each(|file| file.content = self.disguise(&file.content));
    }
}

impl Broker {
    /// Gives a command a door of its own, and the variables and the certificate that go with it.
    pub(crate) fn lead_out(
        &self,
        loaded: Loaded,
        tenant: Option<&Arc<Tenant>>,
        (reporter, has_keys): (Reporter, bool),
        launch: &mut Launch,
    ) -> Result<(), BrokerError> {
        let Loaded { profile, bindings, inherited, site, watch, .. } = loaded;
        let usage = tenant.map_or(&self.outbound.usage, |tenant| tenant.traffic());
        self.limit(&profile, usage);
        let session = match tenant.filter(|_| has_keys) {
            Some(tenant) => tenant.session(reporter),
            None => {
                let follower = Follower {
                    reporter,
                    earlier: Default::default(),
                    inherited,
                    by_default: tenant.is_some(),
                    has_keys,
                    ruling: Default::default(),
                    loading: Default::default(),
                    pools: Default::default(),
                };
                watch.map(|watch| follower.follow(&profile, &bindings, watch)).transpose()?;
                Session::new(follower)
            }
        };

        let mut hidden = bindings.keys.iter().filter(|key| key.is_hidden).peekable();
        let is_needed = has_keys && hidden.peek().is_some();
        let means_host = hidden.flat_map(|key| &key.origins).any(|one| one.is_loopback())
            || profile.policy().egress().allow_private.as_ref().is_some_and(Private::has_loopback);
        let is_routing = |name: &OsString| ROUTING.iter().any(|own| name.eq_ignore_ascii_case(own));
        launch.env.retain(|(name, _)| !is_routing(name));
        let mut set = |name: &str, value: &str| launch.env.push((name.into(), Secret::from(value)));
        set("NODE_USE_ENV_PROXY", "1");
        if site != Site::Host && !means_host {
            // A sandbox's loopback is its own.
            ["NO_PROXY", "no_proxy"]
                .into_iter()
                .for_each(|name| set(name, "localhost,127.0.0.1,::1"));
        }
        if is_needed {
            let (variables, content) =
                (TRUST.map(Into::into).into(), self.outbound.proxy.bundle()?);
            launch.files.push(CredentialFile { path: BUNDLE.into(), variables, content });
        }

        let door = Door::new(session, usage.clone())?;
        let password = door.password().clone();
        launch.outlet =
            Some(Outlet { password, is_needed, serve: Arc::new(move |socket| door.serve(socket)) });
        Ok(())
    }
}
