//! Finding what would keep an agent or a channel from running, without starting one.

use super::tls::Certificates;
use crate::config::{Config, ConfigError, Template};
use crate::exit::{self, Plan};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Findings {
    /// A line for each exit that loads.
    pub exits: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<ConfigError>,
}

pub fn check(config: &Config) -> Findings {
    let mut findings = Findings::default();
    match Certificates::load(config) {
        Ok(certificates) => {
            let flaws = certificates.flaws(config, &Certificates::default());
            findings.errors.extend(flaws.into_iter().map(|(flaw, _)| flaw));
            findings.warnings.extend(certificates.doubts(&config.name));
            findings.warnings.extend(certificates.expiries());
        }
        Err(error) => findings.errors.push(error),
    }
    findings.warnings.extend(config.channels.one_of_each().iter().flat_map(exit::warnings));
    let samples: Vec<_> = config.channels.open.iter().map(Template::sample).collect();
    let mut listed = BTreeSet::new();
    for def in config.channels.known.iter().map(Arc::as_ref).chain(&samples) {
        let _span = super::log::channel_span(&def.key()).entered();
        let (exits, errors) = Plan::check(&config.name, def, &config.exits_dir);
        let lines = exits.iter().map(|exit| format!("{}: {exit}", def.name));
        findings.exits.extend(lines.filter(|line| listed.insert(line.clone())));
        findings.errors.extend(errors);
    }
    drop_repeats(&mut findings.errors);
    findings
}

/// A mistake in one table is met again for each of its partners.
pub fn drop_repeats(errors: &mut Vec<ConfigError>) {
    let mut seen = BTreeSet::new();
    errors.retain(|error| seen.insert(error.to_string()));
}
