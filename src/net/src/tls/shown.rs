//! Learning which certificate a failed handshake was about.
//!
//! The library's error does not carry the certificate, and wrapping the error would change the
//! alert that tells the other end why. So the verifiers leave it with the task that is shaking hands.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use std::sync::{Arc, OnceLock};
use xmitq_core::config::{CertSubject, describe_certificate};

tokio::task_local! {
    static REFUSED: OnceLock<Box<PeerCertificate>>;
}

/// A certificate that was refused. Nothing in it is proved.
#[derive(Clone, Debug)]
pub struct PeerCertificate {
    pub bearer: CertSubject,
    pub description: String,
}

/// Runs a handshake, and also returns the certificate that it has refused, if any.
pub async fn handshake<T>(shaking: impl Future<Output = T>) -> (T, Option<Box<PeerCertificate>>) {
    let shake = async { (shaking.await, REFUSED.with(|refused| refused.get().cloned())) };
    REFUSED.scope(OnceLock::new(), shake).await
}

/// Outside [`handshake`] this does nothing.
pub(super) fn note_refused(der: &CertificateDer) {
    let shown =
        || PeerCertificate { bearer: CertSubject::of(der), description: describe_certificate(der) };
    let _ = REFUSED.try_with(|refused| refused.set(shown().into()));
}

/// Verifies a caller's certificate as the inner verifier does, and notes one that is refused.
#[derive(Debug)]
pub(super) struct Noting(pub Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for Noting {
    fn client_auth_mandatory(&self) -> bool {
        self.0.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verdict = self.0.verify_client_cert(certificate, intermediates, now);
        verdict.inspect_err(|_| note_refused(certificate))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
