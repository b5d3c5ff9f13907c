//! Finding what would keep an agent or a channel from running, without starting one.

use super::tls::Tls;
use crate::config::{Config, ConfigError};
use crate::exit::{self, Plan};

#[derive(Default)]
pub struct Findings {
    /// A line for each exit that loads.
    pub exits: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<ConfigError>,
}

pub fn check(config: &Config) -> Findings {
    let mut findings = Findings::default();
    if let Some(files) = &config.tls {
        let tls = Tls::load(files);
        if tls.as_ref().is_ok_and(|tls| !tls.is_from_own_ca) {
            let (cert, ca) = (files.cert.path.display(), files.ca.path.display());
            findings.warnings.push(format!("{cert} is not from a CA in {ca}; that is right only if the partners' certificates are from another CA than this agent's"));
        }
        findings.errors.extend(tls.map_or_else(Some, |tls| tls.flaw(config)));
    }
    for def in &config.channels {
        let _span = super::log::channel_span(&def.name).entered();
        findings.warnings.extend(exit::warnings(def));
        let (exits, errors) = Plan::check(&config.name, def, &config.exits_dir);
        findings.exits.extend(exits.iter().map(|exit| format!("{}: {exit}", def.name)));
        findings.errors.extend(errors);
    }
    findings
}
