//! Choosing among revocation lists, for TLS and for the exit `pki` alike.

use rustls::pki_types::CertificateRevocationListDer;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use x509_parser::oid_registry::{
    OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT,
};
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Extension};

/// Only one list of a CA is consulted, so an older one beside it would hide what has been revoked since.
pub fn newest_lists(
    lists: Vec<CertificateRevocationListDer<'static>>,
) -> Vec<CertificateRevocationListDer<'static>> {
    let describe = |der: &[u8]| {
        let (_, list) = CertificateRevocationList::from_der(der).ok()?;
        let is_scope = |extension: &&X509Extension| {
            [OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT]
                .contains(&extension.oid)
        };
        let scope = list.extensions().iter().filter(is_scope).map(|extension| extension.value);
        let scope: Vec<_> = scope.chain([list.issuer().as_raw()]).map(<[u8]>::to_vec).collect();
        Some((scope, Reverse((list.crl_number().cloned(), list.last_update().timestamp()))))
    };
    let mut lists: Vec<_> = lists.into_iter().map(|list| (describe(&list), list)).collect();
    lists.sort_by(|(a, _), (b, _)| {
        a.as_ref().map(|(_, age)| age).cmp(&b.as_ref().map(|(_, age)| age))
    });
    let mut seen = BTreeSet::new();
    lists.retain(|(about, _)| about.as_ref().is_none_or(|(scope, _)| seen.insert(scope.clone())));
    lists.into_iter().map(|(_, list)| list).collect()
}
