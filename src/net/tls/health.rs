//! What is wrong with the certificates, or soon will be.

use super::Tls;
use crate::config::{Bearer, ChannelDef, ConfigError};
use crate::message::Name;
use crate::message::text::{count, timestamp};
use crate::net::wall_clock;
use rustls::CertificateError::{BadSignature, Revoked, UnknownIssuer};
use rustls::Error::InvalidCertificate;
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate};
use x509_parser::time::ASN1Time;

const DAY: u64 = 24 * 3600 * 1000;
const NOTICE: u64 = 30 * DAY;

fn milliseconds(time: ASN1Time) -> u64 {
    u64::try_from(time.timestamp()).unwrap_or(0) * 1000
}

/// Milliseconds since 1970.
pub fn expiry(certificate: &[u8]) -> Option<u64> {
    Some(milliseconds(X509Certificate::from_der(certificate).ok()?.1.validity().not_after))
}

/// Reads on from a certificate's name, if its expiry is near or past.
pub fn notice(expiry: u64) -> Option<String> {
    let when = timestamp(expiry);
    match expiry.checked_sub(wall_clock()) {
        Some(left) if left > NOTICE => None,
        Some(left) => Some(format!("expires in {}, at {when}", count(left.div_ceil(DAY), "day"))),
        None => Some(format!("expired at {when}")),
    }
}

impl Tls {
    /// Why the partners of `channels` would refuse this certificate.
    pub(super) fn flaw(&self, manager: &Name, channels: &[&ChannelDef]) -> Option<ConfigError> {
        let (_, certificate) = X509Certificate::from_der(&self.chain[0]).ok()?;
        let (place, bearer) = (&self.files.cert.place, Bearer::of(&self.chain[0]));
        if let Err(bears) = bearer.check(manager.as_str(), &[])
            && channels.iter().any(|def| bearer.check(def.partner.as_str(), &[]).is_ok())
        {
            let problem = format!("the certificate {bears}, but this agent is {manager}");
            return Some(place.error(problem, "that is the partner's; use this agent's own"));
        }
        let usage = certificate.extended_key_usage().ok().flatten().map(|usage| usage.value);
        for dials in channels.iter().map(|def| def.dials()) {
            if usage.is_some_and(|usage| !if dials { usage.client_auth } else { usage.server_auth })
            {
                let (needed, end) =
                    if dials { ("clientAuth", "calls") } else { ("serverAuth", "answers") };
                let problem = format!(
                    "the certificate lacks the extended key usage {needed}, which an agent that {end} needs"
                );
                return Some(
                    place.error(problem, "have it issued for both serverAuth and clientAuth"),
                );
            }
        }
        let validity = certificate.validity();
        let problem = format!(
            "the certificate is valid only from {} to {}",
            validity.not_before, validity.not_after
        );
        (!validity.is_valid())
            .then(|| place.error(problem, "renew it, or correct this host's clock"))
    }

    /// What is right only if the partners are set up for it.
    pub(super) fn doubts(&self, manager: &Name) -> Vec<String> {
        let (cert, ca) = (self.files.cert.path.display(), self.files.ca[0].path.display());
        let name = Bearer::of(&self.chain[0]).check(manager.as_str(), &[]).err().map(|bears| {
            format!("{cert} {bears}, and not {manager}, so each partner needs `partner_cert_name`")
        });
        let issuer = match self.own_verdict {
            Some(InvalidCertificate(UnknownIssuer | BadSignature)) => Some(format!(
                "{cert} is not from a CA in {ca}, or lacks an intermediate certificate; that is right only if \
                 the partners' certificates are from another CA than this agent's"
            )),
            Some(InvalidCertificate(Revoked)) => {
                Some(format!("{cert} is revoked by a list in `crl`; have a new one issued"))
            }
            _ => None,
        };
        name.into_iter().chain(issuer).collect()
    }

    /// A stale list is still used, since refusing every partner would be worse.
    pub(super) fn expiries(&self) -> Vec<String> {
        let about = |der: &[u8], file: String| {
            let notice = notice(expiry(der)?)?;
            Some(format!(
                "the certificate [{}] in {file} {notice}; renew it, and reload",
                Bearer::of(der).names.join(", ")
            ))
        };
        let own = self
            .chain
            .iter()
            .filter_map(|der| about(der, self.files.cert.path.display().to_string()));
        let authorities = self.authorities.iter().filter_map(|der| about(der, "`ca`".into()));
        let stale = self.revocations.iter().filter_map(|der| {
            let (_, list) = CertificateRevocationList::from_der(der).ok()?;
            let due = list.next_update().map(milliseconds).filter(|&due| due < wall_clock())?;
            Some(format!(
                "the revocation list of {} was due for an update at {}; fetch the new one, and reload",
                list.issuer(),
                timestamp(due)
            ))
        });
        own.chain(authorities).chain(stale).collect()
    }
}
