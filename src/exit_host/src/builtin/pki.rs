//! `pki`: both ends show a certificate, and prove that they have its key.

use super::challenge::{Credentials, dialogues};
use super::*;
use rustls::SignatureScheme::{self, *};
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

pub const EXIT: Builtin = Builtin {
    name: Certificates::NAME,
    hooks: &[Hook::Security],
    settings: &["cert_file", "key_file", "ca_file", "crl_file"],
    read,
};

const SCHEMES: [SignatureScheme; 4] =
    [ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ED25519, RSA_PSS_SHA256];
/// Leaves room in a token for the rest.
const MAX_CHAIN: usize = MAX_TOKEN - 4096;

struct Certificates {
    own: CertifiedKey,
    roots: Vec<TrustAnchor<'static>>,
    revocations: Vec<CertRevocationList<'static>>,
    provider: CryptoProvider,
}

fn read(options: &mut Options) -> Configured {
    let chain: Vec<CertificateDer> = pem(options, "cert_file", "certificate")?;
    let mut keys: Vec<PrivateKeyDer> = pem(options, "key_file", "private key")?;
    let roots: Vec<CertificateDer> = pem(options, "ca_file", "certificate")?;
    if keys.len() > 1 || chain.iter().map(|der| der.len()).sum::<usize>() > MAX_CHAIN {
        let remedy = "give one key and its chain; to rotate, list both CAs in `ca_file`";
        return Err(options.error("key_file", "it has too many keys or certificates", remedy));
    }
    let provider = xmitq_core::config::crypto_provider();
    let own = CertifiedKey::from_der(chain, keys.swap_remove(0), &provider).map_err(|error| {
        let problem = format!("`key_file` and `cert_file` do not make a pair: {error}");
        options.error(
            "key_file",
            problem,
            "name an X.509 version 3 certificate, and the key that it was made for",
        )
    })?;
    let anchor = |root| Ok(webpki::anchor_from_trusted_cert(root)?.to_owned());
    let roots =
        roots.iter().map(anchor).collect::<Result<_, webpki::Error>>().map_err(|error| {
            options.error(
                "ca_file",
                format!("`ca_file` cannot be used: {error}"),
                "it must hold X.509 certificates",
            )
        })?;
    options.hold_secrets("key_file", |_| true);
    dialogues(Certificates { own, roots, revocations: revocations(options)?, provider })
}

/// The configuration adds the lists of `[tls]` to `crl_file`.
fn revocations(options: &mut Options) -> Configured<Vec<CertRevocationList<'static>>> {
    const KEY: &str = "crl_file";
    if !options.is_given(KEY) {
        return Ok(Vec::new());
    }
    let lists: Vec<CertificateRevocationListDer> = pem(options, KEY, "revocation list")?;
    let read = |der: CertificateRevocationListDer| {
        OwnedCertRevocationList::from_der(&der).map(Into::into).map_err(|error| {
            let remedy = "it must be a complete list of version 2, with a number and a next update";
            options.error(KEY, format!("a revocation list cannot be used: {error}"), remedy)
        })
    };
    newest_lists(lists).into_iter().map(read).collect()
}

/// At least one.
fn pem<T: PemObject>(options: &mut Options, key: &'static str, what: &str) -> Configured<Vec<T>> {
    let mut all = Vec::new();
    for file in options.files(key)? {
        let problem = format!("{} holds no readable {what}", file.shown);
        all.extend(parse_pem(&file.bytes).ok_or_else(|| options.error(key, problem, PEM_REMEDY))?);
    }
    if all.is_empty() {
        let remedy = "it takes `cert_file`, `key_file` and `ca_file`; those of [tls] will do";
        return Err(options.error(key, format!("`{key}` is missing"), remedy));
    }
    Ok(all)
}

impl Credentials for Certificates {
    const NAME: &str = "pki";

    fn prove(&self, transcript: &[u8]) -> Result<Vec<u8>, String> {
        let signer = self.own.key.choose_scheme(&SCHEMES).ok_or("its key is of an unknown kind")?;
        let mut proof = Vec::new();
        self.own.cert.iter().for_each(|certificate| proof.field(1, certificate));
        proof.number(2, u16::from(signer.scheme()));
        proof.field(3, signer.sign(transcript).map_err(|error| error.to_string())?);
        Ok(proof)
    }

    fn verify(&self, transcript: &[u8], proof: &Bytes, site: &ExitContext) -> Result<(), String> {
        let partner = &site.partner;
        let unreadable = || format!("the proof of {partner} cannot be read");
        let proof = Record::new(fields::read(proof)).map_err(|_| unreadable())?;
        let chain: Vec<_> = proof.all(1).map(|field| CertificateDer::from(field.data)).collect();
        let (first, intermediates) = chain.split_first().ok_or_else(unreadable)?;
        let certificate = EndEntityCert::try_from(first).map_err(|_| unreadable())?;
        self.trace(&certificate, intermediates, site).map_err(|flaw| {
            format!("the certificate of {partner} {flaw}; it is {}", describe_certificate(first))
        })?;
        let bearer = CertSubject::of_chain(&chain);
        let user = bearer.names.first().filter(|_| site.answers_clients());
        user.map_or_else(|| bearer.check_agent(partner, &site.partner_cert_name), |_| Ok(()))
            .map_err(|bears| {
                let expected = joined(&site.partner_cert_name, " or ");
                let expected = if expected.is_empty() { partner } else { &expected };
                format!("the certificate {bears}, and not {expected}")
            })?;
        let scheme = SignatureScheme::from(proof.number::<u16>(2).map_err(|_| unreadable())?);
        let signature = proof.get(3).ok_or_else(unreadable)?.data;
        let mapping = self.provider.signature_verification_algorithms.mapping.iter();
        let mut algorithms = mapping
            .filter(|(known, _)| *known == scheme && SCHEMES.contains(known))
            .flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|&algorithm| {
            certificate.verify_signature(algorithm, transcript, signature).is_ok()
        }) {
            user.into_iter().for_each(|user| site.set_user(user.clone()));
            site.bearer.get_or_init(|| bearer.clone());
            return Ok(());
        }
        Err(format!(
            "the proof of {partner} is wrong: it lacks its certificate's key, or something on the way has changed the handshake"
        ))
    }
}

impl Certificates {
    /// The error reads on from "the certificate".
    fn trace(
        &self,
        certificate: &EndEntityCert,
        intermediates: &[CertificateDer],
        site: &ExitContext,
    ) -> Result<(), String> {
        use webpki::Error::*;
        let usage = if site.dialled { KeyUsage::server_auth() } else { KeyUsage::client_auth() };
        let (algorithms, now) =
            (self.provider.signature_verification_algorithms.all, UnixTime::now());
        let lists: Vec<_> = self.revocations.iter().collect();
        // A CA that has no list has revoked nothing. There are no options without any list.
        let revocation = RevocationOptionsBuilder::new(&lists)
            .map(|builder| builder.with_status_policy(UnknownStatusPolicy::Allow).build());
        let traced = certificate.verify_for_usage(
            algorithms,
            &self.roots,
            intermediates,
            now,
            usage,
            revocation.ok(),
            None,
        );
        Err(match traced {
            Ok(_) => return Ok(()),
            Err(UnknownIssuer | InvalidSignatureForPublicKey) => {
                "is not from a CA in `ca_file`".into()
            }
            Err(CertExpired { .. } | CertNotValidYet { .. }) => {
                "has expired or is not yet valid; renew it, or compare the two clocks".into()
            }
            Err(CertRevoked) => "is revoked, so it needs a new one".into(),
            Err(error) => format!("is not acceptable: {error}"),
        })
    }
}
