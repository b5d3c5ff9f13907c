//! Checks of an agent's own certificates, which find mistakes before a partner refuses them.

use super::load::Tls;
use rustls::CertificateError::{BadSignature, Revoked, UnknownIssuer};
use rustls::Error::InvalidCertificate;
use rustls::pki_types::CertificateRevocationListDer;
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate};
use xmitq_core::config::{CertRole, CertSubject, ChannelDef, ConfigError};
use xmitq_core::message::Name;

impl Tls {
    /// Returns why the partners of `channels` would refuse this certificate, if they would.
    pub(super) fn find_error(
        &self,
        manager: &Name,
        channels: &[&ChannelDef],
    ) -> Option<ConfigError> {
        let (_, certificate) = X509Certificate::from_der(&self.chain[0]).ok()?;
        let place = &self.files.cert.place;
        let subject = CertSubject::from_der(&self.chain[0]);
        if subject.role() == Some(CertRole::User) && !channels.is_empty() {
            let problem =
                "the certificate is a user certificate, which partners do not accept from an agent";
            return Some(
                place.error(problem, "issue an agent certificate with `xmitq cert issue`"),
            );
        }
        if let Err(mismatch) = subject.check_name(manager.as_str(), &[])
            && channels.iter().any(|def| subject.check_name(def.partner.as_str(), &[]).is_ok())
        {
            let problem = format!("the certificate {mismatch}, but this agent is {manager}");
            return Some(place.error(
                problem,
                "the configuration names a partner's certificate; use this agent's own certificate",
            ));
        }
        // A certificate without this extension may be used for anything.
        if let Ok(Some(usage)) = certificate.extended_key_usage() {
            for def in channels {
                let (is_allowed, needed, verb) = if def.dials() {
                    (usage.value.client_auth, "clientAuth", "opens connections")
                } else {
                    (usage.value.server_auth, "serverAuth", "accepts connections")
                };
                if !is_allowed {
                    let problem = format!(
                        "the certificate does not have the extended key usage {needed}, which is \
                         required for an agent that {verb}"
                    );
                    let remedy = "have the certificate issued for both serverAuth and clientAuth";
                    return Some(place.error(problem, remedy));
                }
            }
        }
        let validity = certificate.validity();
        if validity.is_valid() {
            return None;
        }
        let problem = format!(
            "the certificate is not valid at the current time; it is valid only from {} to {}",
            validity.not_before, validity.not_after
        );
        Some(place.error(problem, "renew the certificate, or correct this host's clock"))
    }

    /// Returns warnings about certificates that partners may refuse, depending on how those
    /// partners are configured.
    pub(super) fn warnings(&self, manager: &Name) -> Vec<String> {
        let cert = self.files.cert.path.display();
        let ca = self.files.ca[0].path.display();
        let mut warnings = Vec::new();
        if let Err(mismatch) =
            CertSubject::from_der(&self.chain[0]).check_name(manager.as_str(), &[])
        {
            warnings.push(format!(
                "the certificate {cert} {mismatch}, but this agent is {manager}, so each partner \
                 must set `partner_cert_name` to accept it"
            ));
        }
        match self.own_verification_error {
            Some(InvalidCertificate(UnknownIssuer | BadSignature)) => warnings.push(format!(
                "the certificate {cert} is not signed by a CA in {ca}, or an intermediate \
                 certificate is missing; you can ignore this warning only if this agent and its \
                 partners have certificates from different CAs"
            )),
            Some(InvalidCertificate(Revoked)) => {
                warnings.push(format!(
                    "the certificate {cert} is revoked by a revocation list in `crl`; have a new \
                     certificate issued"
                ));
            }
            _ => {}
        }
        warnings
    }

    /// Returns a warning for each revocation list that no known CA has issued. That is not an
    /// error, because the issuer may be a partner's intermediate CA, which the agent sees only when
    /// that partner connects.
    pub(super) fn unknown_issuer_warnings(&self) -> Vec<String> {
        let known = self.ca_certificates.iter().chain(&self.chain[1..]);
        let known: Vec<_> = known.filter_map(|der| X509Certificate::from_der(der).ok()).collect();
        let warning = |der: &CertificateRevocationListDer| {
            let (_, list) = CertificateRevocationList::from_der(der).ok()?;
            known.iter().all(|(_, ca)| ca.subject() != list.issuer()).then(|| {
                format!(
                    "the revocation list in `crl` from issuer {} is not from any CA in `ca`; the \
                     list has no effect unless its issuer is an intermediate CA in a partner's \
                     certificate chain",
                    list.issuer()
                )
            })
        };
        self.revocations.iter().filter_map(warning).collect()
    }
}
