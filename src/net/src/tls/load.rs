//! From the files of a `tls` table to both ends of a handshake.

use super::shown::Noting;
use super::verify::AnyHost;
use super::{Term, Tls};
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

/// Whom an end trusts.
struct Trust {
    authorities: Chain,
    roots: Arc<RootCertStore>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
    answerers: Arc<AnyHost>,
}

impl Trust {
    fn load(ca: &[NamedFile], crl: &[NamedFile]) -> Result<Self, ConfigError> {
        let ((authorities, roots), revocations) = (authorities(ca)?, revocations(crl)?);
        // A CA that has no list in `crl` has revoked nothing.
        let answerers = WebPkiServerVerifier::builder_with_provider(
            roots.clone(),
            config::crypto_provider().into(),
        )
        .with_crls(revocations.clone())
        .allow_unknown_revocation_status()
        .build()
        .map_err(|error| unusable(&ca[0], error))?;
        Ok(Self { authorities, roots, revocations, answerers: Arc::new(AnyHost(answerers)) })
    }

    fn client(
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
        // Every connection shows its certificate anew, so that an expiry takes effect.
        client.resumption = rustls::client::Resumption::disabled();
        Ok(client)
    }

    fn server(
        &self,
        (chain, key): (Chain, PrivateKeyDer<'static>),
        lets_anyone_in: bool,
    ) -> Result<Arc<ServerConfig>, Error> {
        let provider = Arc::new(config::crypto_provider());
        let callers =
            WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider.clone())
                .with_crls(self.revocations.clone())
                .allow_unknown_revocation_status();
        let callers = if lets_anyone_in { callers.allow_unauthenticated() } else { callers };
        let callers = callers.build().map_err(|error| Error::General(error.to_string()))?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(Noting(callers)))
            .with_single_cert(chain, key)?;
        server.send_tls13_tickets = 0;
        Ok(Arc::new(server))
    }
}

fn credentials(
    cert: &NamedFile,
    key: &NamedFile,
) -> Result<(Chain, PrivateKeyDer<'static>), ConfigError> {
    Ok((read(cert, "certificate")?, read(key, "private key")?.swap_remove(0)))
}

impl Tls {
    pub(super) fn load(files: &TlsFiles) -> Result<Self, ConfigError> {
        let ((chain, key), trust) =
            (credentials(&files.cert, &files.key)?, Trust::load(&files.ca, &files.crl)?);
        let (own, misfit) =
            (|| (chain.clone(), key.clone_key()), |error| misfit(&files.cert, &files.key, error));
        Ok(Self {
            server: trust.server(own(), false).map_err(misfit)?,
            for_clients: trust.server(own(), true).map_err(misfit)?,
            connector: Arc::new(
                Trust::client(trust.answerers.clone(), Some(own())).map_err(misfit)?,
            )
            .into(),
            own_verdict: verdict(&trust.answerers, &chain),
            terms: Term::of_all(&chain, &files.cert.path, &trust.authorities, &trust.revocations),
            chain,
            authorities: trust.authorities,
            revocations: trust.revocations,
            files: files.clone(),
        })
    }
}

/// For a program.
pub fn connector(tls: &ClientTls) -> Result<TlsConnector, ConfigError> {
    Ok(Arc::new(client(tls, Trust::load(&tls.ca, &tls.crl)?.answerers)?).into())
}

/// A database has no name but that of its host, so its certificate must bear that.
pub fn for_database(tls: &ClientTls) -> Result<ClientConfig, ConfigError> {
    client(tls, Trust::load(&tls.ca, &tls.crl)?.answerers.0.clone())
}

/// For a database with `sslmode=prefer`, where nothing says whose certificate to trust.
pub fn unverified() -> std::io::Result<ClientConfig> {
    let algorithms = config::crypto_provider().signature_verification_algorithms;
    Trust::client(Arc::new(super::verify::AnyCertificate(algorithms)), None)
        .map_err(std::io::Error::other)
}

fn client(
    ClientTls { own, ca, .. }: &ClientTls,
    verifier: Arc<dyn ServerCertVerifier>,
) -> Result<ClientConfig, ConfigError> {
    match own {
        Some([cert, key]) => Trust::client(verifier, Some(credentials(cert, key)?))
            .map_err(|error| misfit(cert, key, error)),
        None => Trust::client(verifier, None).map_err(|error| unusable(&ca[0], error)),
    }
}

fn authorities(files: &[NamedFile]) -> Result<(Chain, Arc<RootCertStore>), ConfigError> {
    let (mut all, mut roots) = (Vec::new(), RootCertStore::empty());
    for file in files {
        for root in read::<CertificateDer>(file, "certificate")? {
            roots.add(root.clone()).map_err(|error| unusable(file, error))?;
            all.push(root);
        }
    }
    Ok((all, Arc::new(roots)))
}

fn revocations(
    files: &[NamedFile],
) -> Result<Vec<CertificateRevocationListDer<'static>>, ConfigError> {
    let mut all = Vec::new();
    for file in files {
        for list in read::<CertificateRevocationListDer>(file, "revocation list")? {
            webpki::OwnedCertRevocationList::from_der(&list).map_err(|error| {
                let remedy =
                    "it must be a complete list of version 2, with a number and a next update";
                file.place.error(format!("{} cannot be used: {error}", file.path.display()), remedy)
            })?;
            all.push(list);
        }
    }
    Ok(config::newest_lists(all))
}

fn verdict(verifier: &AnyHost, chain: &[CertificateDer]) -> Option<Error> {
    let anyone = ServerName::from(std::net::Ipv4Addr::UNSPECIFIED);
    verifier.verify_server_cert(&chain[0], &chain[1..], &anyone, &[], UnixTime::now()).err()
}

fn misfit(cert: &NamedFile, key: &NamedFile, error: Error) -> ConfigError {
    match error {
        Error::InconsistentKeys(_) => key.place.error(
            format!("{} is not the key of {}", key.path.display(), cert.path.display()),
            "name the key that the certificate was made for, and put that certificate first in its file",
        ),
        Error::InvalidCertificate(_) => unusable(cert, error),
        _ => unusable(key, error),
    }
}

/// Returns at least one.
fn read<T: PemObject>(file: &NamedFile, what: &str) -> Result<Vec<T>, ConfigError> {
    let shown = file.path.display();
    let text = config::read_bytes(&file.path).map_err(|error| {
        let remedy =
            "check the path, which is relative to this file, and that the agent's user may read it";
        file.place.error(format!("cannot read the {what} {shown}: {error}"), remedy)
    })?;
    config::parse_pem(&text).ok_or_else(|| {
        file.place.error(format!("{shown} holds no readable {what}"), config::PEM_REMEDY)
    })
}

fn unusable(file: &NamedFile, error: impl std::fmt::Display) -> ConfigError {
    let remedy = "certificates must be X.509 version 3, with an ECDSA, Ed25519 or RSA key";
    file.place.error(format!("{} cannot be used: {error}", file.path.display()), remedy)
}
