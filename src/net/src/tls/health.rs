//! What is wrong with the certificates, or soon will be.

use super::Tls;
use rustls::CertificateError::{BadSignature, Revoked, UnknownIssuer};
use rustls::Error::InvalidCertificate;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use std::path::Path;
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate};
use x509_parser::time::ASN1Time;
use xmitq_core::config::{CertRole, CertSubject, ChannelDef, ConfigError};
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, timestamp};
use xmitq_platform::wall_clock;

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
        let (place, bearer) = (&self.files.cert.place, CertSubject::of(&self.chain[0]));
        if bearer.role() == Some(CertRole::User) && !channels.is_empty() {
            let problem = "the certificate is a user's, which no partner accepts from an agent";
            return Some(place.error(problem, "make an agent's with `xmitq cert issue`"));
        }
        if let Err(bears) = bearer.check_name(manager.as_str(), &[])
            && channels.iter().any(|def| bearer.check_name(def.partner.as_str(), &[]).is_ok())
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
        let name =
            CertSubject::of(&self.chain[0]).check_name(manager.as_str(), &[]).err().map(|bears| {
                format!(
                    "{cert} {bears}, and not {manager}, so each partner needs `partner_cert_name`"
                )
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

    /// Names each revocation list that no known CA has issued. It may be that of a partner's
    /// intermediate CA, which the agent sees only when the partner calls.
    pub(super) fn stray_lists(&self) -> Vec<String> {
        let known = self.authorities.iter().chain(&self.chain[1..]);
        let known: Vec<_> = known.filter_map(|der| X509Certificate::from_der(der).ok()).collect();
        let stray = |der: &CertificateRevocationListDer| {
            let (_, list) = CertificateRevocationList::from_der(der).ok()?;
            known.iter().all(|(_, ca)| ca.subject() != list.issuer()).then(|| {
                format!(
                    "the revocation list of {} in `crl` is from no CA in `ca`, so it revokes \
                     nothing unless that is an intermediate CA of a partner",
                    list.issuer()
                )
            })
        };
        self.revocations.iter().filter_map(stray).collect()
    }
}

/// How long a certificate or a revocation list is good for.
pub struct Term {
    document: Document,
    /// The bearer of a certificate, or the issuer of a list.
    pub name: String,
    /// Milliseconds since 1970.
    pub end: u64,
}

#[derive(Clone)]
enum Document {
    /// With its file.
    Own(String),
    Authority,
    RevocationList,
}

impl Term {
    pub(super) fn of_all(
        chain: &[CertificateDer],
        file: &Path,
        authorities: &[CertificateDer],
        revocations: &[CertificateRevocationListDer],
    ) -> Vec<Self> {
        let own = chain.iter().map(|der| (der, Document::Own(file.display().to_string())));
        let all = own.chain(authorities.iter().map(|der| (der, Document::Authority)));
        let certificates = all.filter_map(|(der, document)| {
            Some(Self { document, name: CertSubject::of(der).names.join(", "), end: expiry(der)? })
        });
        let lists = revocations.iter().filter_map(|der| {
            let (_, list) = CertificateRevocationList::from_der(der).ok()?;
            let (name, end) = (list.issuer().to_string(), milliseconds(list.next_update()?));
            Some(Self { document: Document::RevocationList, name, end })
        });
        certificates.chain(lists).collect()
    }

    pub fn role(&self) -> &'static str {
        match self.document {
            Document::Own(_) => "own",
            Document::Authority => "ca",
            Document::RevocationList => "crl",
        }
    }

    /// A stale list is still used, since refusing every partner would be worse.
    pub(super) fn warning(&self) -> Option<String> {
        let Self { name, end, .. } = self;
        let file = match &self.document {
            Document::Own(file) => file,
            Document::Authority => "`ca`",
            Document::RevocationList => {
                return (*end < wall_clock()).then(|| format!(
                    "the revocation list of {name} was due for an update at {}; fetch the new one, and reload",
                    timestamp(*end)
                ));
            }
        };
        Some(format!("the certificate [{name}] in {file} {}; renew it, and reload", notice(*end)?))
    }
}
