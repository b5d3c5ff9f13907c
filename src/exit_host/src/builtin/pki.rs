//! The exit `pki`, with which both ends present a certificate and prove that they have its key.

use super::challenge::{Authenticator, dialogue_factory};
use super::declaration::BuiltIn;
use super::options::{Configured, Options};
use bytes::Bytes;
use rustls::SignatureScheme;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, TrustAnchor, UnixTime,
};
use rustls::sign::CertifiedKey;
use webpki::{
    CertRevocationList, EndEntityCert, KeyUsage, OwnedCertRevocationList, RevocationOptionsBuilder,
    UnknownStatusPolicy,
};
use xmitq_core::config::{CertSubject, PEM_REMEDY, describe_certificate, newest_lists, parse_pem};
use xmitq_core::message::fields::{self, Record, WriteFields};
use xmitq_core::message::text::joined;
use xmitq_exit_base::{Capability, ExitContext, ExitFactory, Hook, MAX_TOKEN};

pub const EXIT: BuiltIn = BuiltIn {
    name: Certificates::NAME,
    hooks: &[Hook::Security],
    settings: &["cert_file", "key_file", "ca_file", "crl_file"],
    capabilities: &[Capability::VerifiesCertificate],
    configure,
};

const SCHEMES: [SignatureScheme; 4] = [
    SignatureScheme::ECDSA_NISTP256_SHA256,
    SignatureScheme::ECDSA_NISTP384_SHA384,
    SignatureScheme::ED25519,
    SignatureScheme::RSA_PSS_SHA256,
];
/// The most bytes in a chain of certificates, which leaves room in a token for the signature.
const MAX_CHAIN: usize = MAX_TOKEN - 4096;

// The tags of the fields in a proof.
const CERTIFICATE_TAG: u64 = 1;
const SCHEME_TAG: u64 = 2;
const SIGNATURE_TAG: u64 = 3;

struct Certificates {
    own: CertifiedKey,
    roots: Vec<TrustAnchor<'static>>,
    revocations: Vec<CertRevocationList<'static>>,
    provider: CryptoProvider,
}

fn configure(options: &mut Options) -> Configured<ExitFactory> {
    let chain: Vec<CertificateDer> = read_pem(options, "cert_file", "certificate")?;
    let mut keys: Vec<PrivateKeyDer> = read_pem(options, "key_file", "private key")?;
    let roots: Vec<CertificateDer> = read_pem(options, "ca_file", "certificate")?;
    if keys.len() > 1 || chain.iter().map(|der| der.len()).sum::<usize>() > MAX_CHAIN {
        let remedy = "use one key and its certificate chain; to change to a new CA, list both CAs \
            in `ca_file`";
        return Err(options.error(
            "key_file",
            "`key_file` has more than one key, or the certificate chain in `cert_file` is too long",
            remedy,
        ));
    }
    let provider = xmitq_core::config::crypto_provider();
    let own = CertifiedKey::from_der(chain, keys.swap_remove(0), &provider).map_err(|error| {
        let problem = format!(
            "cannot use the key in `key_file` with the certificate in `cert_file`: {error}"
        );
        let remedy = "use an X.509 version 3 certificate, and the key that it was issued for";
        options.error("key_file", problem, remedy)
    })?;
    let trust_anchor = |root| -> Configured<_> {
        let anchor = webpki::anchor_from_trusted_cert(root).map_err(|error| {
            let problem = format!("`ca_file` cannot be used: {error}");
            options.error("ca_file", problem, "`ca_file` must contain X.509 certificates")
        })?;
        Ok(anchor.to_owned())
    };
    let roots = roots.iter().map(trust_anchor).collect::<Configured<_>>()?;
    options.note_secret_files("key_file", |_| true);
    let revocations = read_revocations(options)?;
    Ok(dialogue_factory(Certificates { own, roots, revocations, provider }))
}

/// Reads `crl_file`, to which the configuration has already added the lists of `[tls]`.
fn read_revocations(options: &mut Options) -> Configured<Vec<CertRevocationList<'static>>> {
    const KEY: &str = "crl_file";
    if !options.is_given(KEY) {
        return Ok(Vec::new());
    }
    let lists: Vec<CertificateRevocationListDer> = read_pem(options, KEY, "revocation list")?;
    let parse = |der: CertificateRevocationListDer| {
        OwnedCertRevocationList::from_der(&der).map(Into::into).map_err(|error| {
            let remedy = "a revocation list must be a complete version 2 CRL, with a CRL number \
                and a next update time";
            options.error(KEY, format!("a revocation list cannot be used: {error}"), remedy)
        })
    };
    newest_lists(lists).into_iter().map(parse).collect()
}

/// Returns the objects in the files of a setting, and fails if there are none. `noun` is the word
/// for such an object in error messages.
fn read_pem<T: PemObject>(
    options: &mut Options,
    key: &'static str,
    noun: &str,
) -> Configured<Vec<T>> {
    let mut objects = Vec::new();
    for file in options.read_files(key)? {
        let Some(parsed) = parse_pem(&file.bytes) else {
            let problem = format!("{} does not contain a valid {noun}", file.label);
            return Err(options.error(key, problem, PEM_REMEDY));
        };
        objects.extend(parsed);
    }
    if objects.is_empty() {
        let remedy =
            "set `cert_file`, `key_file` and `ca_file`; they can name the same files as [tls]";
        return Err(options.error(key, format!("`{key}` is missing"), remedy));
    }
    Ok(objects)
}

impl Authenticator for Certificates {
    const NAME: &str = "pki";

    fn prove(&self, transcript: &[u8]) -> Result<Vec<u8>, String> {
        let signer = self
            .own
            .key
            .choose_scheme(&SCHEMES)
            .ok_or("the key in `key_file` is of an unsupported type")?;
        let mut proof = Vec::new();
        for certificate in &self.own.cert {
            proof.field(CERTIFICATE_TAG, certificate);
        }
        proof.number(SCHEME_TAG, u16::from(signer.scheme()));
        proof.field(SIGNATURE_TAG, signer.sign(transcript).map_err(|error| error.to_string())?);
        Ok(proof)
    }

    fn verify(
        &self,
        transcript: &[u8],
        proof: &Bytes,
        context: &ExitContext,
    ) -> Result<(), String> {
        let partner = &context.partner;
        let unreadable = || format!("cannot read the authentication data from {partner}");
        let proof = Record::new(fields::read(proof)).map_err(|_| unreadable())?;
        let chain: Vec<_> =
            proof.all(CERTIFICATE_TAG).map(|field| CertificateDer::from(field.data)).collect();
        let (first, intermediates) = chain.split_first().ok_or_else(unreadable)?;
        let certificate = EndEntityCert::try_from(first).map_err(|_| unreadable())?;
        self.verify_chain(&certificate, intermediates, context).map_err(|flaw| {
            format!(
                "the certificate of {partner} {flaw}; the refused certificate is {}",
                describe_certificate(first)
            )
        })?;

        // A client's certificate names its user. An agent's certificate must name the partner.
        let subject = CertSubject::from_chain(&chain);
        let user = subject.names.first().filter(|_| context.accepts_clients());
        if user.is_none() {
            check_subject_is_partner(&subject, context)?;
        }

        let scheme = proof.number::<u16>(SCHEME_TAG).map_err(|_| unreadable())?.into();
        let signature = proof.get(SIGNATURE_TAG).ok_or_else(unreadable)?.data;
        if !self.is_signed_by(&certificate, scheme, transcript, signature) {
            return Err(format!(
                "{partner} failed authentication: either it does not have the private key of its \
                 certificate, or the handshake was changed in transit"
            ));
        }
        if let Some(user) = user {
            context.set_user(user.clone());
        }
        context.subject.get_or_init(|| subject);
        Ok(())
    }
}

fn check_subject_is_partner(subject: &CertSubject, context: &ExitContext) -> Result<(), String> {
    subject.check_agent(&context.partner, &context.partner_cert_name).map_err(|actual| {
        let cert_names = joined(&context.partner_cert_name, " or ");
        let expected = if cert_names.is_empty() { &context.partner } else { &cert_names };
        format!("the partner's certificate {actual}, but this end expects {expected}")
    })
}

impl Certificates {
    /// Checks that a trusted CA has issued the certificate. The error completes a sentence that
    /// begins with "the certificate".
    fn verify_chain(
        &self,
        certificate: &EndEntityCert,
        intermediates: &[CertificateDer],
        context: &ExitContext,
    ) -> Result<(), String> {
        use webpki::Error;
        let usage = if context.dialled { KeyUsage::server_auth() } else { KeyUsage::client_auth() };
        let lists: Vec<_> = self.revocations.iter().collect();
        // A CA that has no list has revoked nothing. The builder fails if there is no list at all.
        let revocation = RevocationOptionsBuilder::new(&lists)
            .map(|builder| builder.with_status_policy(UnknownStatusPolicy::Allow).build());
        let verified = certificate.verify_for_usage(
            self.provider.signature_verification_algorithms.all,
            &self.roots,
            intermediates,
            UnixTime::now(),
            usage,
            revocation.ok(),
            None,
        );
        match verified {
            Ok(_) => Ok(()),
            Err(Error::UnknownIssuer | Error::InvalidSignatureForPublicKey) => {
                Err("is not signed by a CA in `ca_file`".into())
            }
            Err(Error::CertExpired { .. } | Error::CertNotValidYet { .. }) => {
                Err("has expired or is not valid yet; renew it, or check the clocks on both hosts"
                    .into())
            }
            Err(Error::CertRevoked) => Err("is revoked; issue a new certificate".into()),
            Err(error) => Err(format!("is not valid: {error}")),
        }
    }

    fn is_signed_by(
        &self,
        certificate: &EndEntityCert,
        scheme: SignatureScheme,
        transcript: &[u8],
        signature: &[u8],
    ) -> bool {
        if !SCHEMES.contains(&scheme) {
            return false;
        }
        let mapping = self.provider.signature_verification_algorithms.mapping;
        mapping
            .iter()
            .filter(|(known, _)| *known == scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| {
                certificate.verify_signature(algorithm, transcript, signature).is_ok()
            })
    }
}
