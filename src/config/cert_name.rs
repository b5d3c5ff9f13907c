//! Whom a certificate names, and `partner_cert_name`.

use crate::message::fits;
use crate::message::text::joined;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

const ATTRIBUTES: [&str; 9] = ["CN", "O", "OU", "C", "ST", "L", "DC", "Email", "serialNumber"];

#[derive(Clone, Debug, Default)]
pub struct Bearer {
    /// Its common names and DNS names.
    pub names: Vec<String>,
    pub subject: Vec<(String, String)>,
}

impl Bearer {
    /// Empty if it cannot be read.
    pub fn of(der: &[u8]) -> Self {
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
        let mut names: Vec<_> = common.chain(dns).map(str::to_owned).collect();
        names.dedup();
        Self { names, subject }
    }

    /// With no `accepted`, it must bear `partner` exactly. The error says what it bears.
    pub fn check(&self, partner: &str, accepted: &[CertName]) -> Result<(), String> {
        let shown = || format!("bears the name [{}]", self.names.join(", "));
        match accepted {
            [] if self.names.iter().any(|name| name == partner) => Ok(()),
            [] => Err(shown()),
            _ if accepted.iter().any(|name| name.matches(self)) => Ok(()),
            _ => Err(format!("{} and the subject {}", shown(), attributes(&self.subject))),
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
    fn matches(&self, bearer: &Bearer) -> bool {
        let like = |wanted: &str, text: &str| fits(&wanted.to_lowercase(), &text.to_lowercase());
        match self {
            Self::Host(host) => bearer.names.iter().any(|name| like(host, name)),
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
