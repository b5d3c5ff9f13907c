//! Reads the names in a certificate, and matches them against `partner_cert_name`.

use crate::message::matches_glob;
use crate::message::text::{joined, timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate};

const ATTRIBUTES: [&str; 9] = ["CN", "O", "OU", "C", "ST", "L", "DC", "Email", "serialNumber"];

/// What a certificate was issued for. The role is an organizational unit in the subject, so that
/// any CA can write it and any tool shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CertRole {
    Agent,
    User,
}

impl CertRole {
    /// Returns the organizational unit that states this role.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Agent => "xmitq agent",
            Self::User => "xmitq user",
        }
    }
}

/// The names that a certificate gives its holder.
#[derive(Clone, Debug, Default)]
pub struct CertSubject {
    /// The common names and DNS names. If the holder is a client, the first is its user name.
    pub names: Vec<String>,
    /// The DNS names, or the common names if there are no DNS names.
    pub hosts: Vec<String>,
    /// The attributes of the subject, such as `("CN", "paris")`.
    pub subject: Vec<(String, String)>,
}

impl CertSubject {
    /// Reads the first certificate of a chain. Name constraints restrict DNS names but not common
    /// names. So if an issuer has such constraints, a common name is never accepted as a host name.
    pub fn from_chain(chain: &[impl AsRef<[u8]>]) -> Self {
        let Some((own, issuers)) = chain.split_first() else { return Self::default() };
        let is_constrained = issuers.iter().any(|der| {
            X509Certificate::from_der(der.as_ref())
                .is_ok_and(|(_, issuer)| !matches!(issuer.name_constraints(), Ok(None)))
        });
        Self::read(own.as_ref(), !is_constrained)
    }

    /// Reads one certificate. The result is empty if the certificate cannot be read.
    pub fn from_der(der: &[u8]) -> Self {
        Self::read(der, true)
    }

    fn read(der: &[u8], common_name_may_be_host: bool) -> Self {
        let Ok((_, certificate)) = X509Certificate::from_der(der) else { return Self::default() };
        let attributes = certificate.subject().iter_attributes().filter_map(|attribute| {
            let key = oid2abbrev(attribute.attr_type(), oid_registry()).ok()?;
            Some((key.to_owned(), attribute.as_str().ok()?.to_owned()))
        });
        let subject: Vec<_> = attributes.collect();
        let common_names = subject.iter().filter(|(key, _)| key == "CN");
        let common: Vec<_> = common_names.map(|(_, name)| name.clone()).collect();
        let mut dns = Vec::new();
        if let Ok(Some(alternatives)) = certificate.subject_alternative_name() {
            for name in &alternatives.value.general_names {
                if let GeneralName::DNSName(name) = name {
                    dns.push((*name).to_owned());
                }
            }
        }
        let mut names = [&common[..], &dns].concat();
        names.dedup();
        let hosts = if dns.is_empty() && common_name_may_be_host { common } else { dns };
        Self { names, hosts, subject }
    }

    /// Returns `None` for a certificate that states no role. A certificate that states both roles
    /// counts as a user's.
    pub fn role(&self) -> Option<CertRole> {
        [CertRole::User, CertRole::Agent].into_iter().find(|role| {
            let is_unit = |(key, value): &(String, String)| {
                key == "OU" && value.eq_ignore_ascii_case(role.unit())
            };
            self.subject.iter().any(is_unit)
        })
    }

    /// Checks that the certificate is acceptable for the agent `partner`. The error continues a
    /// sentence that begins "the certificate".
    pub fn check_agent(&self, partner: &str, accepted: &[CertName]) -> Result<(), String> {
        if self.role() == Some(CertRole::User) {
            return Err(format!(
                "was issued to the user [{}] rather than to an agent",
                self.names.join(", ")
            ));
        }
        self.check_name(partner, accepted)
    }

    /// Checks that the certificate matches one of `accepted`, or has exactly the name `partner` if
    /// that list is empty. The error says which names it has.
    pub fn check_name(&self, partner: &str, accepted: &[CertName]) -> Result<(), String> {
        match accepted {
            [] if self.names.iter().any(|name| name == partner) => Ok(()),
            [] => Err(format!("has the name [{}]", self.names.join(", "))),
            _ if accepted.iter().any(|name| name.matches(self)) => Ok(()),
            _ => Err(format!(
                "has the host name [{}] and the subject {}",
                self.hosts.join(", "),
                format_subject(&self.subject)
            )),
        }
    }
}

/// One entry of `partner_cert_name`. Letter case does not matter, and `*` matches any run of
/// characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CertName {
    Host(String),
    /// The subject must have all of these attributes, and may have more.
    Subject(Vec<(String, String)>),
}

impl CertName {
    fn matches(&self, certificate: &CertSubject) -> bool {
        let matches =
            |pattern: &str, text: &str| matches_glob(&pattern.to_lowercase(), &text.to_lowercase());
        match self {
            Self::Host(host) => certificate.hosts.iter().any(|name| matches(host, name)),
            Self::Subject(attributes) => attributes.iter().all(|(key, pattern)| {
                certificate
                    .subject
                    .iter()
                    .any(|(known, value)| known == key && matches(pattern, value))
            }),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected a host name, or a subject such as 'CN=paris, O=Acme\\, Inc.'; the supported \
     attributes are {}",
    ATTRIBUTES.join(", ")
)]
pub struct BadCertName;

impl FromStr for CertName {
    type Err = BadCertName;

    fn from_str(text: &str) -> Result<Self, BadCertName> {
        if !text.contains('=') {
            let host = Some(text.trim()).filter(|host| !host.is_empty());
            return host.map(|host| Self::Host(host.into())).ok_or(BadCertName);
        }
        let attribute = |part: &str| {
            let (key, value) = part.split_once('=')?;
            let key = ATTRIBUTES.iter().find(|known| known.eq_ignore_ascii_case(key.trim()))?;
            Some((key.to_string(), value.trim().replace('\0', ",")))
        };
        // A comma within a value is escaped, or in quotes as OpenSSL prints it. Such commas are
        // replaced by NUL characters while the text is split.
        let mut masked = String::new();
        for (index, part) in text.split('"').enumerate() {
            let is_quoted = index % 2 == 1;
            masked += &part.replace(if is_quoted { "," } else { "\\," }, "\0");
        }
        let attributes: Option<_> = masked.split(',').map(attribute).collect();
        attributes.map(Self::Subject).ok_or(BadCertName)
    }
}

impl fmt::Display for CertName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(host) => f.write_str(host),
            Self::Subject(attributes) => f.write_str(&format_subject(attributes)),
        }
    }
}

fn format_subject(attributes: &[(String, String)]) -> String {
    joined(
        attributes.iter().map(|(key, value)| format!("{key}={}", value.replace(',', "\\,"))),
        ", ",
    )
}

/// Describes the subject, issuer and dates of a refused certificate. The peer chooses those names,
/// so they are cut short.
pub fn describe_certificate(der: &[u8]) -> String {
    let Ok((_, certificate)) = X509Certificate::from_der(der) else { return "unreadable".into() };
    let date = |time: ASN1Time| timestamp(u64::try_from(time.timestamp()).unwrap_or(0) * 1000);
    format!(
        "{:.150}, issued by {:.150}, valid from {} to {}",
        certificate.subject().to_string(),
        certificate.issuer().to_string(),
        date(certificate.validity().not_before),
        date(certificate.validity().not_after)
    )
}
