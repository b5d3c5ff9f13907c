//! Chooses among certificate revocation lists, for TLS and for the exit `pki` alike.

use rustls::pki_types::CertificateRevocationListDer;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use x509_parser::num_bigint::BigUint;
use x509_parser::oid_registry::{
    OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT,
};
use x509_parser::prelude::{CertificateRevocationList, FromDer};

/// What a revocation list covers, and how new it is.
struct ListSummary {
    /// The issuer, and the extensions that narrow down which of its certificates are covered.
    scope: Vec<Vec<u8>>,
    number: Option<BigUint>,
    issued_at: i64,
}

impl ListSummary {
    fn read(der: &[u8]) -> Option<Self> {
        let (_, list) = CertificateRevocationList::from_der(der).ok()?;
        let scope_oids =
            [OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT];
        let mut scope = Vec::new();
        for extension in list.extensions() {
            if scope_oids.contains(&extension.oid) {
                scope.push(extension.value.to_vec());
            }
        }
        scope.push(list.issuer().as_raw().to_vec());
        let number = list.crl_number().cloned();
        Some(Self { scope, number, issued_at: list.last_update().timestamp() })
    }
}

/// Keeps only the newest list for each scope. The verifier consults only one list for each CA, so
/// an older list would hide later revocations. A list that cannot be read is kept.
pub fn newest_lists(
    lists: Vec<CertificateRevocationListDer<'static>>,
) -> Vec<CertificateRevocationListDer<'static>> {
    let mut kept = Vec::new();
    let mut readable = Vec::new();
    for list in lists {
        match ListSummary::read(&list) {
            Some(summary) => readable.push((summary, list)),
            None => kept.push(list),
        }
    }
    readable.sort_by_key(|(summary, _)| Reverse((summary.number.clone(), summary.issued_at)));
    let mut seen = BTreeSet::new();
    for (summary, list) in readable {
        if seen.insert(summary.scope) {
            kept.push(list);
        }
    }
    kept
}
