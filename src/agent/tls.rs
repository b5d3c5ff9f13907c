//! Mutual TLS. Here a certificate is traced to the CA; whether it bears the partner's
//! name is for the channel to say, once the hello has named the channel.

use crate::channel::Identity;
use crate::config::{self, Config, ConfigError, NamedFile, Place, TlsFiles, certificate_names};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore,
    ServerConfig,
};
use std::sync::Arc;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use x509_parser::prelude::{FromDer, X509Certificate};

const EXPORTER_LABEL: &[u8] = b"EXPORTER-xmitq-binding";

pub struct Tls {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
    chain: Vec<CertificateDer<'static>>,
    authorities: Vec<CertificateDer<'static>>,
    place: Place,
    /// False is not wrong, since partners may trust another CA than this agent does.
    pub is_from_own_ca: bool,
}

impl Tls {
    pub fn load(files: &TlsFiles) -> Result<Self, ConfigError> {
        let chain: Vec<CertificateDer> = read(&files.cert, "certificate")?;
        let key: PrivateKeyDer = read(&files.key, "private key")?.swap_remove(0);
        let mut roots = RootCertStore::empty();
        let authorities: Vec<CertificateDer> = read(&files.ca, "certificate")?;
        for root in authorities.iter().cloned() {
            roots.add(root).map_err(|error| unusable(&files.ca, error))?;
        }
        let provider = Arc::new(config::crypto_provider());
        let roots = Arc::new(roots);
        let callers =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build();
        let callers = callers.map_err(|error| unusable(&files.ca, error))?;
        let partners = Arc::new(ChainVerifier {
            roots,
            algorithms: provider.signature_verification_algorithms,
        });

        let anyone = ServerName::from(std::net::Ipv4Addr::UNSPECIFIED);
        let traced =
            partners.verify_server_cert(&chain[0], &chain[1..], &anyone, &[], UnixTime::now());
        let is_from_own_ca = !matches!(
            traced,
            Err(Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature
            ))
        );

        let misfit = |error| match error {
            Error::InconsistentKeys(_) => files.key.place.error(
                format!(
                    "{} is not the key of {}",
                    files.key.path.display(),
                    files.cert.path.display()
                ),
                "name the key that the certificate was made for",
            ),
            Error::InvalidCertificate(_) => unusable(&files.cert, error),
            _ => unusable(&files.key, error),
        };
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .and_then(|server| {
                server
                    .with_client_cert_verifier(callers)
                    .with_single_cert(chain.clone(), key.clone_key())
            })
            .map_err(misfit)?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|client| {
                client
                    .dangerous()
                    .with_custom_certificate_verifier(partners)
                    .with_client_auth_cert(chain.clone(), key)
            })
            .map_err(misfit)?;
        // Every connection shows its certificate anew, so that an expiry takes effect.
        server.send_tls13_tickets = 0;
        client.resumption = rustls::client::Resumption::disabled();
        let (acceptor, connector) = (Arc::new(server).into(), Arc::new(client).into());
        Ok(Self {
            acceptor,
            connector,
            chain,
            authorities,
            place: files.cert.place.clone(),
            is_from_own_ca,
        })
    }

    /// Why every partner would refuse this agent's certificate.
    pub fn flaw(&self, config: &Config) -> Option<ConfigError> {
        let name = &config.name;
        let (_, certificate) = X509Certificate::from_der(&self.chain[0]).ok()?;
        let (names, validity) = (certificate_names(&self.chain[0]), certificate.validity());
        if !names.iter().any(|known| known == name.as_str()) {
            let problem = format!(
                "the certificate bears the name [{}], but this agent is {name}",
                names.join(", ")
            );
            return Some(
                self.place
                    .error(problem, format!("use a certificate with {name} as its common name")),
            );
        }
        let usage = certificate.extended_key_usage().ok().flatten().map(|usage| usage.value);
        for dials in config.channels.iter().filter(|def| def.tls).map(|def| def.connect.is_some()) {
            if usage.is_some_and(|usage| !if dials { usage.client_auth } else { usage.server_auth })
            {
                let (needed, end) =
                    if dials { ("clientAuth", "calls") } else { ("serverAuth", "answers") };
                let problem = format!(
                    "the certificate lacks the extended key usage {needed}, which an agent that {end} needs"
                );
                return Some(
                    self.place.error(problem, "have it issued for both serverAuth and clientAuth"),
                );
            }
        }
        let problem = format!(
            "the certificate is valid only from {} to {}",
            validity.not_before, validity.not_after
        );
        (!validity.is_valid())
            .then(|| self.place.error(problem, "renew it, or correct this host's clock"))
    }
}

/// The key goes with the certificate.
impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        (&self.chain, &self.authorities) == (&other.chain, &other.authorities)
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

/// Of a connection whose handshake is complete.
pub fn identity<D>(connection: &rustls::ConnectionCommon<D>) -> Option<Identity> {
    let certificate = connection.peer_certificates()?.first()?;
    Some(Identity {
        names: certificate_names(certificate),
        exporter: connection.export_keying_material([0; 32], EXPORTER_LABEL, None).ok()?,
        certificate: certificate.to_vec().into(),
    })
}

/// The cause and remedy of a failure, if it is one of TLS.
pub fn explain(error: &std::io::Error) -> Option<String> {
    use AlertDescription::*;
    let error = error.get_ref()?.downcast_ref::<Error>()?;
    let advice = match error {
        Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => {
            "its certificate is not from the CA in `ca`; both agents need certificates from a CA that the other trusts"
        }
        Error::InvalidCertificate(_) => {
            "its certificate is not acceptable; run `xmitq check` there, and compare the two clocks"
        }
        Error::NoCertificatesPresented => "it showed no certificate, so it is not an xmitq agent",
        Error::AlertReceived(UnknownCA | DecryptError) => {
            "it does not trust this agent's certificate; both agents need certificates from a CA that the other trusts"
        }
        Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateUnknown | UnsupportedCertificate,
        ) => "it refused this agent's certificate; `xmitq check` here, or its log, says why",
        Error::InvalidMessage(_) => {
            "it does not speak TLS; check the address, and `tls` at both ends"
        }
        _ => return Some(format!("TLS failed: {error}")),
    };
    Some(format!("{advice} (TLS: {error})"))
}

/// Agents are known by their names, not by the addresses at which they are reached.
#[derive(Debug)]
struct ChainVerifier {
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ChainVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
