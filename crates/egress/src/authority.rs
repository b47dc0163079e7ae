//! What all of a process's clients share: whom it trusts, and the certificates that it shows them.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant, UNIX_EPOCH},
};

use keyfold_core::Secret;
use keyfold_net::{Network, Origin, System};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
};

use crate::{hex, locked, random};

const DAY: Duration = Duration::from_secs(86_400);
/// A key that is bound to `*.example.com` could otherwise fill the memory.
const MAX_LEAVES: usize = 1024;

/// One process's proxy. Its certificate authority is made on first need, and is never written down.
pub struct Proxy {
    pub(crate) network: Arc<dyn Network>,
    roots: OnceLock<Vec<CertificateDer<'static>>>,
    trust: OnceLock<Result<Arc<RootCertStore>, ProxyError>>,
    authority: OnceLock<Result<Authority, ProxyError>>,
    leaves: Mutex<HashMap<String, (Arc<ServerConfig>, Instant)>>,
}

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    leaf_key: KeyPair,
    bundle: Secret,
}

/// Why TLS or a password could not be set up.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the egress proxy cannot be set up: {0}")]
pub struct ProxyError(String);

impl ProxyError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl Default for Proxy {
    /// It trusts the system's roots, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    fn default() -> Self {
        Self {
            network: Arc::new(System),
            roots: OnceLock::new(),
            trust: OnceLock::new(),
            authority: OnceLock::new(),
            leaves: Mutex::default(),
        }
    }
}

impl Proxy {
    /// One that resolves and dials through `network`, and trusts only `roots`.
    pub fn with(network: Arc<dyn Network>, roots: Vec<CertificateDer<'static>>) -> Self {
        Self { network, roots: roots.into(), ..Self::default() }
    }

    /// Its resolver and dialler.
    pub fn network(&self) -> &dyn Network {
        &*self.network
    }

    /// The certificate of its authority, in PEM.
    ///
    /// # Errors
    ///
    /// If the system gives no random numbers.
    pub fn certificate(&self) -> Result<String, ProxyError> {
        self.authority().map(|authority| authority.issuer.pem())
    }

    /// The roots that it trusts and then its own, in PEM. Tunnelled hosts need the former.
    ///
    /// # Errors
    ///
    /// As [`certificate`](Self::certificate).
    pub fn bundle(&self) -> Result<Secret, ProxyError> {
        self.authority().map(|authority| authority.bundle.clone())
    }

    fn roots(&self) -> &[CertificateDer<'static>] {
        self.roots.get_or_init(|| rustls_native_certs::load_native_certs().certs)
    }

    fn authority(&self) -> Result<&Authority, ProxyError> {
        let make = || {
            let mut own = params(format!("keyfold egress {}", hex(&random()?[..6])), 3650)?;
            own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            let key = || KeyPair::generate().map_err(ProxyError::new);
            let issuer = CertifiedIssuer::self_signed(own, key()?).map_err(ProxyError::new)?;
            let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
            let encode = |der: &CertificateDer<'_>| {
                pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), style)
            };
            let bundle: String = self.roots().iter().chain([issuer.der()]).map(encode).collect();
            Ok(Authority { issuer, leaf_key: key()?, bundle: bundle.into() })
        };
        self.authority.get_or_init(make).as_ref().map_err(Clone::clone)
    }

    /// How to verify a server, offering these protocols.
    pub(crate) fn client_tls(&self, protocols: &[&str]) -> Result<Arc<ClientConfig>, ProxyError> {
        let trust = self.trust.get_or_init(|| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.roots().iter().cloned());
            let none = "keyfold found no root certificate, in its SSL_CERT_FILE or SSL_CERT_DIR if set, or else the system's";
            (!store.is_empty()).then(|| store.into()).ok_or_else(|| ProxyError::new(none))
        });
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(ProxyError::new)?
            .with_root_certificates(trust.clone()?)
            .with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        Ok(config.into())
    }

    /// How to pass for `origin`, whatever name the client then asks for.
    pub(crate) fn server_tls(&self, origin: &Origin) -> Result<Arc<ServerConfig>, ProxyError> {
        let host = origin.host();
        if let Some((config, _)) =
            locked(&self.leaves).get(&host).filter(|(_, at)| at.elapsed() < DAY)
        {
            return Ok(config.clone());
        }
        let Authority { issuer, leaf_key, .. } = self.authority()?;
        let mut leaf = params("keyfold egress".into(), 90)?;
        leaf.subject_alt_names =
            CertificateParams::new([host.clone()]).map_err(ProxyError::new)?.subject_alt_names;
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 refuses a certificate without it.
        leaf.use_authority_key_identifier_extension = true;
        let leaf = leaf.signed_by(leaf_key, issuer).map_err(ProxyError::new)?;
        let key = PrivatePkcs8KeyDer::from(leaf_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![leaf.into()], key.into())
            })
            .map_err(ProxyError::new)?;
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into(), "http/1.0".into()];

        let (config, mut leaves) = (Arc::new(config), locked(&self.leaves));
        if leaves.len() >= MAX_LEAVES {
            leaves.clear();
        }
        leaves.insert(host, (config.clone(), Instant::now()));
        Ok(config)
    }
}

/// Valid since yesterday, for a sandbox whose clock is behind.
fn params(name: String, days: u32) -> Result<CertificateParams, ProxyError> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - DAY, now + days * DAY);
    params.serial_number = Some(random()?.to_vec().into());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").finish_non_exhaustive()
    }
}
