//! `[tls]`, and a channel's own `tls` table.

use super::table::{Item, Table};
use super::{ConfigError, Place};
use std::path::PathBuf;

pub(super) const KEYS: &[&str] = &["cert", "key", "ca", "crl"];

#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub cert: NamedFile,
    pub key: NamedFile,
    /// At least one.
    pub ca: Vec<NamedFile>,
    pub crl: Vec<NamedFile>,
}

/// A program's, which need not have a certificate.
#[derive(Clone, Debug)]
pub struct ClientTls {
    /// The certificate and its key.
    pub own: Option<[NamedFile; 2]>,
    pub ca: Vec<NamedFile>,
    pub crl: Vec<NamedFile>,
}

/// A file, and the line that names it.
#[derive(Clone, Debug)]
pub struct NamedFile {
    pub path: PathBuf,
    pub place: Place,
}

impl NamedFile {
    fn read(item: &Item) -> Result<Self, ConfigError> {
        Ok(Self { path: item.path()?, place: item.place() })
    }
}

impl TlsFiles {
    /// What the table leaves out is taken from `base`. A certificate and its key go together.
    pub(super) fn read(item: &Item, base: Option<&Self>) -> Result<Self, ConfigError> {
        let table = item.table(KEYS)?;
        let lacks = |key| table.get(key).is_none();
        let (cert, key) = match base.filter(|_| lacks("cert") && lacks("key")) {
            Some(base) => (base.cert.clone(), base.key.clone()),
            None => (
                NamedFile::read(table.need("cert", "cert = \"certs/london.pem\"")?)?,
                NamedFile::read(table.need("key", "key = \"certs/london.key\"")?)?,
            ),
        };
        let ca = match base.filter(|_| lacks("ca")) {
            Some(base) => base.ca.clone(),
            None => authorities(&table)?,
        };
        let crl = match base.filter(|_| lacks("crl")) {
            Some(base) => base.crl.clone(),
            None => table.each("crl", NamedFile::read)?,
        };
        Ok(Self { cert, key, ca, crl })
    }
}

impl ClientTls {
    pub(super) fn read(item: &Item) -> Result<Self, ConfigError> {
        let table = item.table(KEYS)?;
        if table.get("cert").or(table.get("key")).is_some() {
            return TlsFiles::read(item, None).map(Self::from);
        }
        Ok(Self { own: None, ca: authorities(&table)?, crl: table.each("crl", NamedFile::read)? })
    }
}

impl From<TlsFiles> for ClientTls {
    fn from(TlsFiles { cert, key, ca, crl }: TlsFiles) -> Self {
        Self { own: Some([cert, key]), ca, crl }
    }
}

fn authorities(table: &Table) -> Result<Vec<NamedFile>, ConfigError> {
    table.need("ca", "ca = \"certs/ca.pem\"")?.some(NamedFile::read)
}
