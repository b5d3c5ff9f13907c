//! Building the TLS configurations of both ends from the files of a `tls` table.

use super::refused::RecordingVerifier;
use super::validity::Validity;
use super::verify::{AnyCertificate, AnyHost};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, Error, RootCertStore, ServerConfig};
use std::sync::Arc;
use tokio_rustls::TlsConnector;
use xmitq_core::config::{self, ClientTls, ConfigError, NamedFile, TlsFiles};

type Chain = Vec<CertificateDer<'static>>;

/// One `tls` table of an agent, loaded and ready for connections in either direction.
pub struct Tls {
    /// Accepts only peers that have a certificate.
    pub server: Arc<ServerConfig>,
    /// Also accepts peers without a certificate.
    pub for_clients: Arc<ServerConfig>,
    pub connector: TlsConnector,
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) ca_certificates: Vec<CertificateDer<'static>>,
    pub(super) revocations: Vec<CertificateRevocationListDer<'static>>,
    pub(super) files: TlsFiles,
    pub(super) validities: Vec<Validity>,
    /// Why this agent would refuse its own certificate. That need not be a mistake, because the
    /// partners may trust other CAs.
    pub(super) own_verification_error: Option<rustls::Error>,
}

/// The keys are not compared, because equal certificates have equal keys.
impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain && self.has_same_trust(other)
    }
}

impl Tls {
    pub(super) fn load(files: &TlsFiles) -> Result<Self, ConfigError> {
        let (chain, key) = read_credentials(&files.cert, &files.key)?;
        let trust = Trust::load(&files.ca, &files.crl)?;
        let to_config_error = |error| credentials_error(&files.cert, &files.key, error);
        let server = trust
            .build_server_config(chain.clone(), key.clone_key(), false)
            .map_err(to_config_error)?;
        let for_clients = trust
            .build_server_config(chain.clone(), key.clone_key(), true)
            .map_err(to_config_error)?;
        let client = build_client_config(trust.server_verifier.clone(), Some((chain.clone(), key)));
        Ok(Self {
            server,
            for_clients,
            connector: Arc::new(client.map_err(to_config_error)?).into(),
            own_verification_error: verification_error(&trust.server_verifier, &chain),
            validities: Validity::read_all(
                &chain,
                &files.cert.path,
                &trust.ca_certificates,
                &trust.revocations,
            ),
            chain,
            ca_certificates: trust.ca_certificates,
            revocations: trust.revocations,
            files: files.clone(),
        })
    }

    /// Whether both have the same CAs and revocation lists.
    pub fn has_same_trust(&self, other: &Self) -> bool {
        (&self.ca_certificates, &self.revocations) == (&other.ca_certificates, &other.revocations)
    }
}

/// The CAs and revocation lists by which an end verifies its peers.
struct Trust {
    ca_certificates: Chain,
    roots: Arc<RootCertStore>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
    server_verifier: Arc<AnyHost>,
}

impl Trust {
    fn load(ca: &[NamedFile], crl: &[NamedFile]) -> Result<Self, ConfigError> {
        let (ca_certificates, roots) = read_ca_certificates(ca)?;
        let revocations = read_revocation_lists(crl)?;
        // A CA that has no list in `crl` has revoked nothing.
        let server_verifier = WebPkiServerVerifier::builder_with_provider(
            roots.clone(),
            config::crypto_provider().into(),
        )
        .with_crls(revocations.clone())
        .allow_unknown_revocation_status()
        .build()
        .map_err(|error| unusable_file_error(&ca[0], error))?;
        Ok(Self {
            ca_certificates,
            roots,
            revocations,
            server_verifier: Arc::new(AnyHost(server_verifier)),
        })
    }

    fn build_server_config(
        &self,
        chain: Chain,
        key: PrivateKeyDer<'static>,
        certificate_is_optional: bool,
    ) -> Result<Arc<ServerConfig>, Error> {
        let provider = Arc::new(config::crypto_provider());
        let verifier =
            WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider.clone())
                .with_crls(self.revocations.clone())
                .allow_unknown_revocation_status();
        let verifier =
            if certificate_is_optional { verifier.allow_unauthenticated() } else { verifier };
        let verifier = verifier.build().map_err(|error| Error::General(error.to_string()))?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(RecordingVerifier(verifier)))
            .with_single_cert(chain, key)?;
        server.send_tls13_tickets = 0;
        Ok(Arc::new(server))
    }
}

fn build_client_config(
    verifier: Arc<dyn ServerCertVerifier>,
    own: Option<(Chain, PrivateKeyDer<'static>)>,
) -> Result<ClientConfig, Error> {
    let client = ClientConfig::builder_with_provider(config::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut client = match own {
        Some((chain, key)) => client.with_client_auth_cert(chain, key)?,
        None => client.with_no_client_auth(),
    };
    // Every connection presents its certificate again, so that an expiry takes effect.
    client.resumption = rustls::client::Resumption::disabled();
    Ok(client)
}

fn read_credentials(
    cert: &NamedFile,
    key: &NamedFile,
) -> Result<(Chain, PrivateKeyDer<'static>), ConfigError> {
    let chain = read_pem(cert, "certificate")?;
    let key = read_pem(key, "private key")?.swap_remove(0);
    Ok((chain, key))
}

/// Loads the connector with which a client reaches an agent.
pub fn connector(tls: &ClientTls) -> Result<TlsConnector, ConfigError> {
    let trust = Trust::load(&tls.ca, &tls.crl)?;
    Ok(Arc::new(load_client_config(tls, trust.server_verifier)?).into())
}

/// Loads the configuration for a database. Unlike an agent, a database is known only by its host
/// name, so its certificate must contain that name.
pub fn for_database(tls: &ClientTls) -> Result<ClientConfig, ConfigError> {
    let trust = Trust::load(&tls.ca, &tls.crl)?;
    load_client_config(tls, trust.server_verifier.0.clone())
}

/// Returns the configuration for a database with `sslmode=prefer`, where nothing says which
/// certificates to trust.
pub fn unverified() -> std::io::Result<ClientConfig> {
    let algorithms = config::crypto_provider().signature_verification_algorithms;
    build_client_config(Arc::new(AnyCertificate(algorithms)), None).map_err(std::io::Error::other)
}

fn load_client_config(
    ClientTls { own, ca, .. }: &ClientTls,
    verifier: Arc<dyn ServerCertVerifier>,
) -> Result<ClientConfig, ConfigError> {
    match own {
        Some([cert, key]) => build_client_config(verifier, Some(read_credentials(cert, key)?))
            .map_err(|error| credentials_error(cert, key, error)),
        None => {
            build_client_config(verifier, None).map_err(|error| unusable_file_error(&ca[0], error))
        }
    }
}

fn read_ca_certificates(files: &[NamedFile]) -> Result<(Chain, Arc<RootCertStore>), ConfigError> {
    let mut all = Vec::new();
    let mut roots = RootCertStore::empty();
    for file in files {
        for root in read_pem::<CertificateDer>(file, "certificate")? {
            roots.add(root.clone()).map_err(|error| unusable_file_error(file, error))?;
            all.push(root);
        }
    }
    Ok((all, Arc::new(roots)))
}

fn read_revocation_lists(
    files: &[NamedFile],
) -> Result<Vec<CertificateRevocationListDer<'static>>, ConfigError> {
    let mut all = Vec::new();
    for file in files {
        for list in read_pem::<CertificateRevocationListDer>(file, "revocation list")? {
            webpki::OwnedCertRevocationList::from_der(&list).map_err(|error| {
                let remedy =
                    "a revocation list must be a complete version 2 CRL, with a CRL number and a \
                     next update time";
                file.place.error(format!("{} cannot be used: {error}", file.path.display()), remedy)
            })?;
            all.push(list);
        }
    }
    Ok(config::newest_lists(all))
}

fn verification_error(verifier: &AnyHost, chain: &[CertificateDer]) -> Option<Error> {
    let any_host = ServerName::from(std::net::Ipv4Addr::UNSPECIFIED);
    verifier.verify_server_cert(&chain[0], &chain[1..], &any_host, &[], UnixTime::now()).err()
}

/// Attributes an error to the certificate's file or the key's file.
fn credentials_error(cert: &NamedFile, key: &NamedFile, error: Error) -> ConfigError {
    match error {
        Error::InconsistentKeys(_) => key.place.error(
            format!(
                "the private key {} does not match the certificate {}",
                key.path.display(),
                cert.path.display()
            ),
            "use the key that the certificate was issued for, and put that certificate first in \
             its file",
        ),
        Error::InvalidCertificate(_) => unusable_file_error(cert, error),
        _ => unusable_file_error(key, error),
    }
}

/// Reads the PEM objects of one kind from a file. It is an error if there are none.
fn read_pem<T: PemObject>(file: &NamedFile, what: &str) -> Result<Vec<T>, ConfigError> {
    let path = file.path.display();
    let text = config::read_bytes(&file.path).map_err(|error| {
        let remedy =
            "check the path, which is relative to the configuration file, and check that the \
             agent's user can read the file";
        file.place.error(format!("cannot read the {what} {path}: {error}"), remedy)
    })?;
    config::parse_pem(&text).ok_or_else(|| {
        file.place.error(format!("{path} does not contain a valid {what}"), config::PEM_REMEDY)
    })
}

fn unusable_file_error(file: &NamedFile, error: impl std::fmt::Display) -> ConfigError {
    let remedy = "certificates must be X.509 version 3, with an ECDSA, Ed25519 or RSA key";
    file.place.error(format!("{} cannot be used: {error}", file.path.display()), remedy)
}
