//! What a database's URL says. No error quotes it, since it may hold a password.

use std::{sync::Arc, time::Duration};

use keyfold_core::{Secret, process_env};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{DatabaseError, PATIENCE};
use crate::StoreError;

/// The server frees the locks of a node that has gone silent. A write is on its disk before it counts.
const OPTIONS: &str = "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=3 -c tcp_keepalives_count=3 \
    -c tcp_user_timeout=20000 -c idle_in_transaction_session_timeout=15000 -c idle_session_timeout=45000 \
    -c client_min_messages=error";

#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Address {
    /// `error`, with where the database was looked for if it was not found.
    pub(super) fn named_in(&self, error: StoreError) -> StoreError {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match (error, self.config.get_hosts().first()) {
            (StoreError::Database(DatabaseError::Unreachable(cause)), Some(Host::Tcp(host))) => {
                DatabaseError::Unreachable(format!("{host}, port {port}: {cause}")).into()
            }
            (other, _) => other,
        }
    }

    pub(super) fn parse(url: &Secret) -> Result<Self, DatabaseError> {
        let url = url.expose_str().map(str::trim).filter(|url| url.starts_with("postgres"));
        let url = url.ok_or(DatabaseError::Url)?;
        let (start, query) = url.split_at(url.rfind('@').unwrap_or(0));
        let (rest, query) = query.split_once('?').unwrap_or((query, ""));
        let (own, others): (Vec<_>, Vec<_>) = query
            .split('&')
            .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let own = own.join("&");
        let given = |name| {
            url::form_urlencoded::parse(own.as_bytes())
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1)
        };
        let lacks =
            ["sslcert", "sslkey", "sslpassword", "sslcrl", "passfile", "service", "gssencmode"];
        if let Some(name) = others
            .iter()
            .filter_map(|pair| pair.split('=').next())
            .find(|name| lacks.contains(name))
        {
            return Err(DatabaseError::Parameter(name.into()));
        }
        let url = zeroize::Zeroizing::new(format!("{start}{rest}?{}", others.join("&")));
        let mut config: Config =
            url.trim_end_matches('?').parse().map_err(|_| DatabaseError::Url)?;

        let is_here = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let is_local = config.get_hosts().iter().all(is_here)
            && config.get_hostaddrs().iter().all(|ip| ip.is_loopback());
        let is_plain = match given("sslmode").as_deref() {
            Some("disable") => true,
            None | Some("allow" | "prefer") => is_local && given("sslrootcert").is_none(),
            Some("require" | "verify-ca" | "verify-full") => false,
            Some(_) => return Err(DatabaseError::Url),
        };
        if let Some(password) =
            process_env::var("PGPASSWORD").filter(|_| config.get_password().is_none())
        {
            config.password(password.as_encoded_bytes());
        }
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config
            .options(format!("{OPTIONS} {}", config.get_options().unwrap_or_default()))
            .ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require })
            .application_name("keyfold")
            .connect_timeout(PATIENCE)
            .tcp_user_timeout(4 * PATIENCE)
            .keepalives_idle(Duration::from_secs(10));

        let mut roots = RootCertStore::empty();
        match given("sslrootcert").filter(|path| path != "system") {
            _ if is_plain => {}
            Some(path) => {
                let all = CertificateDer::pem_file_iter(&*path)
                    .and_then(Iterator::collect::<Result<Vec<_>, _>>);
                let (added, _) = roots.add_parsable_certificates(all.unwrap_or_default());
                (added > 0).then_some(()).ok_or(DatabaseError::Roots(path.into()))?;
            }
            None => {
                _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)
            }
        }
        let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}
