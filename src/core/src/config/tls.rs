//! Reads `[tls]`, and the `tls` table of a channel, a listener or a client.

use super::key;
use super::table::{Item, Table};
use super::{ConfigError, Place};
use std::path::PathBuf;

/// The TLS files of an agent.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub cert: NamedFile,
    pub key: NamedFile,
    /// The files of the trusted CAs. The list is never empty.
    pub ca: Vec<NamedFile>,
    pub crl: Vec<NamedFile>,
}

/// The TLS files of a client, which need not have a certificate.
#[derive(Clone, Debug)]
pub struct ClientTls {
    /// The client's certificate and its key.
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
    /// Takes what the table omits from `base`. A certificate and its key are taken together or
    /// not at all.
    pub(super) fn read(item: &Item, base: Option<&Self>) -> Result<Self, ConfigError> {
        let table = item.table(key::TLS_KEYS)?;
        let lacks = |key| !table.has(key);
        let (cert, key) = match base.filter(|_| lacks(key::CERT) && lacks(key::KEY)) {
            Some(base) => (base.cert.clone(), base.key.clone()),
            None => (
                NamedFile::read(table.required(key::CERT, "`cert = \"certs/london.pem\"`")?)?,
                NamedFile::read(table.required(key::KEY, "`key = \"certs/london.key\"`")?)?,
            ),
        };
        let ca = match base.filter(|_| lacks(key::CA)) {
            Some(base) => base.ca.clone(),
            None => read_ca_files(&table)?,
        };
        let crl = match base.filter(|_| lacks(key::CRL)) {
            Some(base) => base.crl.clone(),
            None => table.list(key::CRL, NamedFile::read)?,
        };
        Ok(Self { cert, key, ca, crl })
    }
}

impl ClientTls {
    pub(super) fn read(item: &Item) -> Result<Self, ConfigError> {
        let table = item.table(key::TLS_KEYS)?;
        if table.has(key::CERT) || table.has(key::KEY) {
            return TlsFiles::read(item, None).map(Self::from);
        }
        Ok(Self {
            own: None,
            ca: read_ca_files(&table)?,
            crl: table.list(key::CRL, NamedFile::read)?,
        })
    }
}

impl From<TlsFiles> for ClientTls {
    fn from(TlsFiles { cert, key, ca, crl }: TlsFiles) -> Self {
        Self { own: Some([cert, key]), ca, crl }
    }
}

fn read_ca_files(table: &Table) -> Result<Vec<NamedFile>, ConfigError> {
    table.required(key::CA, "`ca = \"certs/ca.pem\"`")?.non_empty_list(NamedFile::read)
}
