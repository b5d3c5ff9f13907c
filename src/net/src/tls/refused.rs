//! Finding out which certificate a failed TLS handshake refused.
//!
//! The library's error does not carry the certificate, and wrapping the error would change the
//! alert that tells the other end why. So the verifiers record the certificate in a task-local
//! variable.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use std::sync::{Arc, OnceLock};
use xmitq_core::config::{CertSubject, describe_certificate};

tokio::task_local! {
    static REFUSED: OnceLock<Box<PeerCertificate>>;
}

/// A certificate that was refused, so nothing in it can be trusted.
#[derive(Clone, Debug)]
pub struct PeerCertificate {
    pub subject: CertSubject,
    pub description: String,
}

/// Runs a TLS handshake, and also returns the certificate that it refused, if any.
pub async fn handshake<T>(future: impl Future<Output = T>) -> (T, Option<Box<PeerCertificate>>) {
    let recording = async {
        let outcome = future.await;
        (outcome, REFUSED.with(|refused| refused.get().cloned()))
    };
    REFUSED.scope(OnceLock::new(), recording).await
}

/// Records a refused certificate. Outside [`handshake`] this does nothing.
pub(super) fn record_refused(der: &CertificateDer) {
    let _ = REFUSED.try_with(|refused| {
        let description = describe_certificate(der);
        refused.set(Box::new(PeerCertificate { subject: CertSubject::from_der(der), description }))
    });
}

/// Verifies a connecting peer's certificate with the inner verifier, and records it if it is
/// refused.
#[derive(Debug)]
pub(super) struct RecordingVerifier(pub Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for RecordingVerifier {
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
        verdict.inspect_err(|_| record_refused(certificate))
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
