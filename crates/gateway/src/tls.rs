//! The gateway's certificate.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use keyfold_broker::{Home, Tls, files, locked};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::GatewayError;

pub(crate) struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: Mutex<TlsAcceptor>,
}

impl Certificate {
    pub(crate) fn open(home: &Home, tls: &Tls) -> Result<Self, GatewayError> {
        let (chain, key) = (home.resolve(&tls.certificate)?, home.resolve(&tls.key)?);
        Ok(Self { current: load(&chain, &key)?.into(), chain, key })
    }

    /// Reads both files again. If that fails, the old ones stay in use.
    pub(crate) fn reload(&self) -> Result<(), GatewayError> {
        load(&self.chain, &self.key).map(|new| *locked(&self.current) = new)
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        locked(&self.current).clone()
    }
}

fn load(chain: &Path, key: &Path) -> Result<TlsAcceptor, GatewayError> {
    // The parser's own errors can quote a line of the key.
    let wrong = |path: &Path, problem: &str| GatewayError::Tls {
        path: path.into(),
        problem: problem.into(),
    };
    let text = files::read(chain)?;
    let certificates =
        CertificateDer::pem_slice_iter(text.as_str().as_bytes()).collect::<Result<Vec<_>, _>>();
    let certificates = certificates
        .ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| wrong(chain, "it holds no certificate"))?;
    let private = PrivateKeyDer::from_pem_slice(files::read(key)?.as_str().as_bytes());
    let private =
        private.map_err(|_| wrong(key, "it holds no private key that is not encrypted"))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let config = config
        .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, private));
    let mut config = config.map_err(|error| wrong(key, &error.to_string()))?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
