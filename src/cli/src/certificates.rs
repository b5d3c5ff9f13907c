//! Creates a certificate authority, and issues certificates from it.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, Error, ExtendedKeyUsagePurpose,
    IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};
use xmitq_core::config::CertRole;
use xmitq_core::message::Name;

const CA_DAYS: u32 = 20 * 365;
pub const AGENT_DAYS: u32 = 10 * 365;

/// A certificate and its private key, both in PEM.
pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

/// The agent or user that a certificate is for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a Name,
    role: CertRole,
    /// Only AMQP and HTTP clients check these host names.
    hosts: &'a [String],
}

impl<'a> Subject<'a> {
    pub fn agent(name: &'a Name, hosts: &'a [String]) -> Self {
        Self { name, role: CertRole::Agent, hosts }
    }

    pub fn user(name: &'a Name) -> Self {
        Self { name, role: CertRole::User, hosts: &[] }
    }
}

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    /// Generates the credentials of a new CA.
    pub fn create() -> Result<Credentials, Error> {
        // Two CAs with the same name would be mistaken for each other.
        let mut params = params(&format!("xmitq CA {:08x}", fastrand::u32(..)), CA_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        Ok(Credentials { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn open(Credentials { certificate, key }: &Credentials) -> Result<Self, String> {
        let key = KeyPair::from_pem(key)
            .map_err(|_| "ca.key must be a PKCS#8 key in PEM format, with no password")?;
        let unreadable = "ca.pem is not an X.509 certificate in PEM format";
        let der = pem::parse(certificate).map_err(|_| unreadable)?.into_contents();
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).map_err(|_| unreadable)?;
        if !parsed.is_ca() || *parsed.public_key().subject_public_key.data != *key.public_key_raw()
        {
            return Err(
                "ca.pem is not a CA certificate, or does not match the key in ca.key".into()
            );
        }
        Issuer::from_ca_cert_der(&der[..].into(), key).map(Self).map_err(|error| error.to_string())
    }

    /// An agent both opens and accepts connections, so its certificate is valid for a client and a
    /// server. A user's is valid only for a client.
    pub fn issue(
        &self,
        Subject { name, role, hosts }: Subject,
        days: u32,
    ) -> Result<Credentials, Error> {
        let mut params = params(name.as_str(), days);
        let key = KeyPair::generate()?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationalUnitName, role.unit());
        params.distinguished_name.push(DnType::CommonName, name.as_str());
        params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        if role == CertRole::Agent {
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        Ok(Credentials {
            certificate: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn params(common_name: &str, days: u32) -> CertificateParams {
    let mut params = CertificateParams::default();
    let now = OffsetDateTime::now_utc();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // Validity starts yesterday, in case a host's clock is behind.
    params.not_before = now - Duration::DAY;
    params.not_after = now + Duration::days(days.into());
    params
}
