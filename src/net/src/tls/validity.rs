//! When certificates and revocation lists expire.

use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use std::path::Path;
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate};
use x509_parser::time::ASN1Time;
use xmitq_core::config::CertSubject;
use xmitq_core::message::text::{count, timestamp};
use xmitq_platform::wall_clock;

const SECOND_MS: u64 = 1000;
const MINUTE_MS: u64 = 60 * SECOND_MS;
const HOUR_MS: u64 = 60 * MINUTE_MS;
const DAY_MS: u64 = 24 * HOUR_MS;
const WARNING_PERIOD_MS: u64 = 30 * DAY_MS;

fn milliseconds(time: ASN1Time) -> u64 {
    u64::try_from(time.timestamp()).unwrap_or(0) * SECOND_MS
}

/// Returns when a certificate expires, in milliseconds since 1970.
pub fn expiry(certificate: &[u8]) -> Option<u64> {
    let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
    Some(milliseconds(certificate.validity().not_after))
}

/// Returns the words to put after a certificate's name if its expiry is near or past.
pub fn notice(expiry: u64) -> Option<String> {
    let when = timestamp(expiry);
    match expiry.checked_sub(wall_clock()) {
        Some(millis_left) if millis_left > WARNING_PERIOD_MS => None,
        Some(millis_left) => Some(format!("expires in {}, at {when}", time_left(millis_left))),
        None => Some(format!("expired at {when}")),
    }
}

/// Writes a duration in the largest unit that it has at least two of. It rounds down, so that a
/// warning never promises more time than there is.
fn time_left(millis: u64) -> String {
    let (unit_ms, unit) = [(DAY_MS, "day"), (HOUR_MS, "hour"), (MINUTE_MS, "minute")]
        .into_iter()
        .find(|(unit_ms, _)| millis >= 2 * unit_ms)
        .unwrap_or((SECOND_MS, "second"));
    count(millis / unit_ms, unit)
}

/// How long a certificate or a revocation list is valid.
pub struct Validity {
    document: Document,
    /// The subject of a certificate, or the issuer of a list.
    pub name: String,
    /// When it expires, in milliseconds since 1970.
    pub end: u64,
}

#[derive(Clone)]
enum Document {
    /// A certificate in the agent's own chain, which is in this file.
    Own(String),
    Ca,
    RevocationList,
}

impl Validity {
    pub(super) fn read_all(
        chain: &[CertificateDer],
        file: &Path,
        ca_certificates: &[CertificateDer],
        revocations: &[CertificateRevocationListDer],
    ) -> Vec<Self> {
        let own = chain.iter().map(|der| (der, Document::Own(file.display().to_string())));
        let trusted = ca_certificates.iter().map(|der| (der, Document::Ca));
        let certificates = own.chain(trusted).filter_map(|(der, document)| {
            Some(Self {
                document,
                name: CertSubject::from_der(der).names.join(", "),
                end: expiry(der)?,
            })
        });
        let lists = revocations.iter().filter_map(|der| {
            let (_, list) = CertificateRevocationList::from_der(der).ok()?;
            let name = list.issuer().to_string();
            let end = milliseconds(list.next_update()?);
            Some(Self { document: Document::RevocationList, name, end })
        });
        certificates.chain(lists).collect()
    }

    /// Returns the label that metrics use for this kind of document.
    pub fn role(&self) -> &'static str {
        match self.document {
            Document::Own(_) => "own",
            Document::Ca => "ca",
            Document::RevocationList => "crl",
        }
    }

    /// Returns a warning if the expiry is near or past. A stale revocation list is still used,
    /// because refusing every partner would be worse.
    pub(super) fn warning(&self) -> Option<String> {
        let Self { name, end, .. } = self;
        let file = match &self.document {
            Document::Own(file) => file,
            Document::Ca => "`ca`",
            Document::RevocationList => {
                return (*end < wall_clock()).then(|| format!(
                    "the revocation list from {name} was due for an update at {}; fetch the new \
                     revocation list, and run `xmitq reload`",
                    timestamp(*end)
                ));
            }
        };
        Some(format!(
            "the certificate [{name}] in {file} {}; renew it, and run `xmitq reload`",
            notice(*end)?
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_never_overstated() {
        let cases = [
            (1_500, "1 second"),
            (8_000, "8 seconds"),
            (2 * MINUTE_MS - 1, "119 seconds"),
            (HOUR_MS, "60 minutes"),
            (2 * DAY_MS - 1, "47 hours"),
            (2 * DAY_MS, "2 days"),
            (30 * DAY_MS - 1, "29 days"),
        ];
        for (millis, text) in cases {
            assert_eq!(time_left(millis), text);
        }
    }
}
