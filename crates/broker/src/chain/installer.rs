//! `scanner install`: the only time that keyfold downloads anything.

use std::{
    fs::{self, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use keyfold_core::Secret;
use keyfold_net::{Endpoint, NetError, Request};
use keyfold_store::{Glob, Helper, HelperError, StoreError, files};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{Broker, BrokerError};

const RELEASE: &str = "https://github.com/sheeki03/tirith/releases/latest/download";
const IDENTITY: &str =
    r"^https://github\.com/sheeki03/tirith/\.github/workflows/release\.yml@refs/tags/v";
const ISSUER: &str = "https://token.actions.githubusercontent.com";
const SUMS: &str = "checksums.txt";
const MAX_BYTES: u64 = 512 << 20;

/// A scanner that was installed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Installed {
    /// The program.
    pub path: PathBuf,
    /// Why its checksum alone vouches for it, if its signature could not be checked.
    pub unsigned: Option<&'static str>,
}

/// Why nothing was installed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum InstallError {
    #[error("{0}\nhint: check the network, or name a mirror with --from")]
    Net(#[from] NetError),
    #[error(
        "{name} cannot be had: HTTP {status}\nhint: or build it with `cargo install tirith`, and set `program` under [scanner]"
    )]
    Missing { name: String, status: u16 },
    #[error(
        "{0} does not have the SHA-256 that checksums.txt gives for it\nhint: try again; if that fails too, do not trust this source"
    )]
    Checksum(String),
    #[error(
        "cosign did not accept the signature of checksums.txt: it {0}\nhint: do not trust this source"
    )]
    Signature(HelperError),
    #[error("the archive has no regular file named tirith\nhint: do not trust this source")]
    NoProgram,
}

impl Broker {
    /// Downloads tirith from its latest release, or from a mirror of one, and puts it in the home.
    ///
    /// # Errors
    ///
    /// If it cannot be had or verified. What was there before then stays.
    pub fn install_scanner(&self, mirror: Option<Endpoint>) -> Result<Installed, BrokerError> {
        let from = mirror.unwrap_or_else(|| RELEASE.parse().expect("it is an https URL"));
        let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
        let asset = format!("tirith-{}-{system}.tar.gz", std::env::consts::ARCH);
        let sums = fetch(&from, SUMS)?;
        let unsigned = verify(&from, &sums)?;
        let archive = fetch(&from, &asset)?;
        let digest: String =
            Sha256::digest(archive.expose()).iter().map(|byte| format!("{byte:02x}")).collect();
        let mut lines = sums.expose_str().unwrap_or_default().lines();
        if !lines.any(|line| line.split_whitespace().eq([&*digest, &asset])) {
            return Err(InstallError::Checksum(asset).into());
        }

        let path = self.scanner.installed_at();
        let folder = path.parent().expect("it is in the home");
        files::create_folder(folder)?;
        if !unpack(archive.expose(), folder, &path).map_err(StoreError::io("unpack", &path))? {
            return Err(InstallError::NoProgram.into());
        }
        self.audit()
            .append(&self.home_record("scanner.install"))
            .map(|()| Installed { path, unsigned })
    }
}

fn fetch(from: &Endpoint, name: &str) -> Result<Secret, InstallError> {
    let response = Request::download(from.joined(&[name]))?;
    match response.status {
        200 => Ok(response.body),
        status => Err(InstallError::Missing { name: name.into(), status }),
    }
}

/// Why the signature could not be checked, if it could not.
fn verify(from: &Endpoint, sums: &Secret) -> Result<Option<&'static str>, BrokerError> {
    let cosign = |args: &[&str], folder: &Path| {
        let argv = ["cosign"].iter().chain(args).map(|word| word.to_string()).collect();
        let env = ["*_PROXY", "*_proxy"]
            .into_iter()
            .flat_map(|name| Glob::try_from(name.to_owned()))
            .collect();
        Helper { argv, env, timeout_s: None }.run(folder)
    };
    if cosign(&["version"], Path::new("/")).is_err() {
        return Ok(Some("cosign is not installed"));
    }
    let folder = tempfile::tempdir().map_err(StoreError::io("create", "a temporary folder"))?;
    for name in [SUMS, "checksums.txt.sig", "checksums.txt.pem"] {
        let content = match (name != SUMS).then(|| fetch(from, name)) {
            Some(Err(InstallError::Missing { status: 404, .. })) => {
                return Ok(Some("the release has no signature"));
            }
            fetched => fetched.unwrap_or(Ok(sums.clone()))?,
        };
        fs::write(folder.path().join(name), content.expose())
            .map_err(StoreError::io("write", folder.path()))?;
    }
    let signed =
        ["verify-blob", "--signature", "checksums.txt.sig", "--certificate", "checksums.txt.pem"];
    let by = ["--certificate-identity-regexp", IDENTITY, "--certificate-oidc-issuer", ISSUER, SUMS];
    cosign(&[signed, by].concat(), folder.path()).map_err(InstallError::Signature)?;
    Ok(None)
}

/// Takes the one file out. No path in the archive is ever used to write.
fn unpack(archive: &[u8], folder: &Path, path: &Path) -> io::Result<bool> {
    for entry in
        tar::Archive::new(flate2::read::GzDecoder::new(archive).take(MAX_BYTES)).entries()?
    {
        let mut entry = entry?;
        let name = entry.path()?;
        if entry.header().entry_type().is_file()
            && name.ends_with("tirith")
            && !name.iter().any(|part| part == "..")
        {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            if io::copy(&mut entry, &mut file)? != entry.size() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            file.flush()?;
            file.as_file().set_permissions(Permissions::from_mode(0o700))?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            return Ok(true);
        }
    }
    Ok(false)
}
