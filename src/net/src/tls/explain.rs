//! Explanations of TLS failures, in an operator's words.

use rustls::{AlertDescription, CertificateError, Error};

/// Returns the cause and the remedy of an error, if it is a TLS error. The text refers to the other
/// end as "it".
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
            "its certificate is not from the CA in `ca`; both ends need certificates from a CA that the other trusts"
        }
        Error::InvalidCertificate(CertificateError::Revoked) => {
            "its certificate is revoked by a list in `crl`; it needs a new one"
        }
        Error::AlertReceived(CertificateRevoked) => {
            "it has this agent's certificate on a revocation list; have a new one issued"
        }
        Error::InvalidCertRevocationList(_) => {
            "a list in `crl` does not fit its certificate's CA; fetch the list again"
        }
        // The library would give these dates in seconds since 1970.
        Error::InvalidCertificate(CertificateError::ExpiredContext { .. }) => {
            return Some("its certificate has expired; it needs a new one".into());
        }
        Error::InvalidCertificate(CertificateError::NotValidYetContext { .. }) => {
            return Some("its certificate is not valid yet; compare the two clocks".into());
        }
        Error::InvalidCertificate(_) => {
            "its certificate is not acceptable; run `xmitq check` there, and compare the two clocks"
        }
        Error::NoCertificatesPresented => "it showed no certificate, so it is not an xmitq agent",
        Error::AlertReceived(CertificateRequired) => "it has no client channel",
        Error::AlertReceived(UnknownCA | DecryptError) => {
            "it does not trust this agent's certificate; both ends need certificates from a CA that the other trusts"
        }
        Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateUnknown | UnsupportedCertificate,
        ) => "it refused this agent's certificate; `xmitq check` here, or its log, says why",
        Error::PeerIncompatible(_) => "it must use TLS 1.3, with a usual cipher and key exchange",
        Error::InvalidMessage(_) => {
            "it does not speak TLS; check the address, and `tls` at both ends"
        }
        _ => return Some(format!("TLS failed: {error}")),
    };
    Some(format!("{advice} (TLS: {error})"))
}
