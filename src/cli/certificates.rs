//! The certificates that `init` makes.

use crate::message::Name;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, Error,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

const CA_YEARS: i64 = 20;
const AGENT_YEARS: i64 = 10;

/// Both in PEM.
pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Result<Self, Error> {
        // Two CAs of one name would be mistaken for each other.
        let mut params = params(&format!("xmitq CA {:08x}", fastrand::u32(..)), CA_YEARS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        CertifiedIssuer::self_signed(params, KeyPair::generate()?).map(Self)
    }

    pub fn credentials(&self) -> Credentials {
        Credentials { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    /// An agent both dials and answers, so its certificate is for both.
    pub fn issue(&self, name: &Name) -> Result<Credentials, Error> {
        let (mut params, key) = (params(name.as_str(), AGENT_YEARS), KeyPair::generate()?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Ok(Credentials {
            certificate: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn params(common_name: &str, years: i64) -> CertificateParams {
    let (mut params, now) = (CertificateParams::default(), OffsetDateTime::now_utc());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // Valid from yesterday, for a host whose clock is behind.
    (params.not_before, params.not_after) =
        (now - Duration::DAY, now + Duration::days(365 * years));
    params
}
