//! From the files of a `tls` table to both ends of a handshake.

use super::Tls;
use super::verify::AnyHost;
use crate::config::{self, ConfigError, NamedFile, TlsFiles};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, Error, RootCertStore, ServerConfig};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use x509_parser::oid_registry::{
    OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT,
};
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Extension};

impl Tls {
    pub(super) fn load(files: &TlsFiles) -> Result<Self, ConfigError> {
        let chain: Vec<CertificateDer> = read(&files.cert, "certificate")?;
        let key: PrivateKeyDer = read(&files.key, "private key")?.swap_remove(0);
        let ((authorities, roots), revocations) = (authorities(files)?, revocations(files)?);
        let provider = Arc::new(config::crypto_provider());
        // A CA that has no list in `crl` has revoked nothing.
        let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone())
            .with_crls(revocations.clone())
            .allow_unknown_revocation_status()
            .build()
            .map_err(|error| unusable(&files.ca[0], error))?;
        let answerers = WebPkiServerVerifier::builder_with_provider(roots, provider.clone())
            .with_crls(revocations.clone())
            .allow_unknown_revocation_status()
            .build()
            .map(|verifier| Arc::new(AnyHost(verifier)))
            .map_err(|error| unusable(&files.ca[0], error))?;
        let own_verdict = verdict(&answerers, &chain);

        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .and_then(|server| {
                server
                    .with_client_cert_verifier(callers)
                    .with_single_cert(chain.clone(), key.clone_key())
            })
            .map_err(|error| misfit(files, error))?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|client| {
                let client = client.dangerous().with_custom_certificate_verifier(answerers);
                client.with_client_auth_cert(chain.clone(), key)
            })
            .map_err(|error| misfit(files, error))?;
        // Every connection shows its certificate anew, so that an expiry takes effect.
        server.send_tls13_tickets = 0;
        client.resumption = rustls::client::Resumption::disabled();
        let (server, connector, files) = (Arc::new(server), Arc::new(client).into(), files.clone());
        Ok(Self { server, connector, chain, authorities, revocations, files, own_verdict })
    }
}

fn authorities(
    files: &TlsFiles,
) -> Result<(Vec<CertificateDer<'static>>, Arc<RootCertStore>), ConfigError> {
    let (mut all, mut roots) = (Vec::new(), RootCertStore::empty());
    for file in &files.ca {
        for root in read::<CertificateDer>(file, "certificate")? {
            roots.add(root.clone()).map_err(|error| unusable(file, error))?;
            all.push(root);
        }
    }
    Ok((all, Arc::new(roots)))
}

fn revocations(
    files: &TlsFiles,
) -> Result<Vec<CertificateRevocationListDer<'static>>, ConfigError> {
    let mut all = Vec::new();
    for file in &files.crl {
        for list in read::<CertificateRevocationListDer>(file, "revocation list")? {
            webpki::OwnedCertRevocationList::from_der(&list).map_err(|error| {
                let remedy =
                    "it must be a complete list of version 2, with a number and a next update";
                file.place.error(format!("{} cannot be used: {error}", file.path.display()), remedy)
            })?;
            all.push(list);
        }
    }
    Ok(newest(all))
}

/// Only one list of a CA is consulted, so an older one beside it would hide what has been revoked since.
fn newest(
    lists: Vec<CertificateRevocationListDer<'static>>,
) -> Vec<CertificateRevocationListDer<'static>> {
    let describe = |der: &[u8]| {
        let (_, list) = CertificateRevocationList::from_der(der).ok()?;
        let is_scope = |extension: &&X509Extension| {
            [OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT]
                .contains(&extension.oid)
        };
        let scope = list.extensions().iter().filter(is_scope).map(|extension| extension.value);
        let scope: Vec<_> = scope.chain([list.issuer().as_raw()]).map(<[u8]>::to_vec).collect();
        Some((scope, Reverse((list.crl_number().cloned(), list.last_update().timestamp()))))
    };
    let mut lists: Vec<_> = lists.into_iter().map(|list| (describe(&list), list)).collect();
    lists.sort_by(|(a, _), (b, _)| {
        a.as_ref().map(|(_, age)| age).cmp(&b.as_ref().map(|(_, age)| age))
    });
    let mut seen = BTreeSet::new();
    lists.retain(|(about, _)| about.as_ref().is_none_or(|(scope, _)| seen.insert(scope.clone())));
    lists.into_iter().map(|(_, list)| list).collect()
}

fn verdict(verifier: &AnyHost, chain: &[CertificateDer]) -> Option<Error> {
    let anyone = ServerName::from(std::net::Ipv4Addr::UNSPECIFIED);
    verifier.verify_server_cert(&chain[0], &chain[1..], &anyone, &[], UnixTime::now()).err()
}

fn misfit(TlsFiles { cert, key, .. }: &TlsFiles, error: Error) -> ConfigError {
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
