//! Explanations of TLS failures, in an operator's words.

use rustls::{AlertDescription, CertificateError, Error};

/// Returns the cause and the remedy of an error, if it is a TLS error. Both agents and clients show
/// the text, so it says "this end" and "the other end".
pub fn explain(error: &std::io::Error) -> Option<String> {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        CertificateUnknown, DecryptError, UnknownCA, UnsupportedCertificate,
    };
    let error = error.get_ref()?.downcast_ref::<Error>()?;
    let advice = match error {
        Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => {
            "the other end's certificate is not signed by a CA in `ca`; each end needs a \
             certificate from a CA that the other end trusts"
        }
        Error::InvalidCertificate(CertificateError::Revoked) => {
            "the other end's certificate is revoked by a revocation list in `crl`; issue a new \
             certificate for the other end"
        }
        Error::AlertReceived(CertificateRevoked) => {
            "the other end reports that this end's certificate is revoked; issue a new certificate \
             for this end"
        }
        Error::InvalidCertRevocationList(_) => {
            "a revocation list in `crl` is not valid for the CA of the other end's certificate; \
             get a new copy of the revocation list from that CA"
        }
        // The library would give these dates in seconds since 1970.
        Error::InvalidCertificate(CertificateError::ExpiredContext { .. }) => {
            return Some(
                "the other end's certificate has expired; renew the certificate at that end".into(),
            );
        }
        Error::InvalidCertificate(CertificateError::NotValidYetContext { .. }) => {
            return Some(
                "the other end's certificate is not valid yet; check the clocks on both hosts"
                    .into(),
            );
        }
        Error::InvalidCertificate(_) => {
            "the other end's certificate is not valid; run `xmitq check` at that end, and check \
             the clocks on both hosts"
        }
        Error::NoCertificatesPresented => {
            "the other end presented no certificate, so it is not an xmitq agent"
        }
        Error::AlertReceived(CertificateRequired) => {
            "the agent at the other end requires a certificate, because it has no client channel; \
             to let clients connect, define a channel on that agent with `type = \"client\"`"
        }
        Error::AlertReceived(UnknownCA | DecryptError) => {
            "the other end does not trust this end's certificate; each end needs a certificate \
             from a CA that the other end trusts"
        }
        Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateUnknown | UnsupportedCertificate,
        ) => {
            "the other end refused this end's certificate; to see why, run `xmitq check` here, or \
             read the log at the other end"
        }
        Error::PeerIncompatible(_) => {
            "the TLS settings of the two ends are not compatible; the other end must use TLS 1.3, \
             with a cipher and a key exchange that both ends support"
        }
        Error::InvalidMessage(_) => {
            "the other end is not using TLS; check the address, and the `tls` setting at both ends"
        }
        _ => return Some(format!("TLS failed: {error}")),
    };
    Some(format!("{advice} (TLS: {error})"))
}
