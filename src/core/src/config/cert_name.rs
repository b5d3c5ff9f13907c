//! Whom a certificate names, and `partner_cert_name`.

use crate::message::fits;
use crate::message::text::{joined, timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate};

const ATTRIBUTES: [&str; 9] = ["CN", "O", "OU", "C", "ST", "L", "DC", "Email", "serialNumber"];

/// What a certificate was issued for. It stands in the subject, as an organizational unit, so that
/// any CA can write it and any tool shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CertRole {
    Agent,
    User,
}

impl CertRole {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Agent => "xmitq agent",
            Self::User => "xmitq user",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct CertSubject {
    /// Its common names and DNS names. The first is its name as a user.
    pub names: Vec<String>,
    /// Its DNS names, or its common names if it has none.
    pub hosts: Vec<String>,
    pub subject: Vec<(String, String)>,
}

impl CertSubject {
    /// The bearer of the first certificate. A CA's name constraints bind only DNS names, so under
    /// such a CA a common name never stands for a host.
    pub fn of_chain(chain: &[impl AsRef<[u8]>]) -> Self {
        let Some((own, issuers)) = chain.split_first() else { return Self::default() };
        let is_constrained = issuers.iter().any(|der| {
            X509Certificate::from_der(der.as_ref())
                .is_ok_and(|(_, issuer)| !matches!(issuer.name_constraints(), Ok(None)))
        });
        Self::read(own.as_ref(), !is_constrained)
    }

    /// Empty if it cannot be read.
    pub fn of(der: &[u8]) -> Self {
        Self::read(der, true)
    }

    fn read(der: &[u8], may_common_name_be_host: bool) -> Self {
        let Ok((_, certificate)) = X509Certificate::from_der(der) else { return Self::default() };
        let attributes = certificate.subject().iter_attributes().filter_map(|attribute| {
            let key = oid2abbrev(attribute.attr_type(), oid_registry()).ok()?;
            Some((key.to_owned(), attribute.as_str().ok()?.to_owned()))
        });
        let subject: Vec<_> = attributes.collect();
        let common = subject.iter().filter(|(key, _)| key == "CN").map(|(_, name)| name.as_str());
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        let alternatives = alternatives.iter().flat_map(|found| &found.value.general_names);
        let dns = alternatives.filter_map(|name| match name {
            GeneralName::DNSName(name) => Some(*name),
            _ => None,
        });
        let common: Vec<_> = common.map(str::to_owned).collect();
        let dns: Vec<_> = dns.map(str::to_owned).collect();
        let mut names = [&common[..], &dns].concat();
        names.dedup();
        let hosts = if dns.is_empty() && may_common_name_be_host { common } else { dns };
        Self { names, hosts, subject }
    }

    /// None for a certificate that states no role. One that states both is a user's.
    pub fn role(&self) -> Option<CertRole> {
        [CertRole::User, CertRole::Agent].into_iter().find(|role| {
            let is_unit = |(key, value): &(String, String)| {
                key == "OU" && value.eq_ignore_ascii_case(role.unit())
            };
            self.subject.iter().any(is_unit)
        })
    }

    /// Whether this may be the agent `partner`. The error reads on from "the certificate".
    pub fn check_agent(&self, partner: &str, accepted: &[CertName]) -> Result<(), String> {
        if self.role() == Some(CertRole::User) {
            return Err(format!("is that of the user [{}], and no agent's", self.names.join(", ")));
        }
        self.check_name(partner, accepted)
    }

    /// With no `accepted`, it must bear `partner` exactly. The error says what it bears.
    pub fn check_name(&self, partner: &str, accepted: &[CertName]) -> Result<(), String> {
        match accepted {
            [] if self.names.iter().any(|name| name == partner) => Ok(()),
            [] => Err(format!("bears the name [{}]", self.names.join(", "))),
            _ if accepted.iter().any(|name| name.matches(self)) => Ok(()),
            _ => Err(format!(
                "bears the host name [{}] and the subject {}",
                self.hosts.join(", "),
                attributes(&self.subject)
            )),
        }
    }
}

/// Letter case does not matter in either, and `*` is any run of characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CertName {
    Host(String),
    /// The subject has all of these, and may have more.
    Subject(Vec<(String, String)>),
}

impl CertName {
    fn matches(&self, bearer: &CertSubject) -> bool {
        let like = |wanted: &str, text: &str| fits(&wanted.to_lowercase(), &text.to_lowercase());
        match self {
            Self::Host(host) => bearer.hosts.iter().any(|name| like(host, name)),
            Self::Subject(all) => all.iter().all(|(key, wanted)| {
                bearer.subject.iter().any(|(known, value)| known == key && like(wanted, value))
            }),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "write a host name, or a subject such as 'CN=paris, O=Acme\\, Inc.' with attributes among {}",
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
        // A comma within a value is escaped, or in quotes as OpenSSL prints it.
        let guard = |(index, part): (usize, &str)| {
            part.replace(if index % 2 == 1 { "," } else { "\\," }, "\0")
        };
        let all: Option<_> = text
            .split('"')
            .enumerate()
            .map(guard)
            .collect::<String>()
            .split(',')
            .map(attribute)
            .collect();
        all.map(Self::Subject).ok_or(BadCertName)
    }
}

impl fmt::Display for CertName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(host) => f.write_str(host),
            Self::Subject(all) => f.write_str(&attributes(all)),
        }
    }
}

fn attributes(all: &[(String, String)]) -> String {
    joined(all.iter().map(|(key, value)| format!("{key}={}", value.replace(',', "\\,"))), ", ")
}

/// The subject, issuer and dates of a certificate that is refused. Whoever shows one chooses its
/// names, so they are cut short.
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
