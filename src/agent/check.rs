//! Finding what would keep an agent or a channel from running, without starting one.

use super::tls::Tls;
use crate::config::{Config, ConfigError};
use crate::exit::{Plan, Site};

#[derive(Default)]
pub struct Findings {
    /// A line for each exit that loads.
    pub exits: Vec<String>,
    pub errors: Vec<ConfigError>,
}

pub fn check(config: &Config) -> Findings {
    let mut findings = Findings::default();
    if let Some(files) = &config.tls {
        findings.errors.extend(Tls::load(files).map_or_else(Some, |tls| tls.flaw(&config.name)));
    }
    for def in &config.channels {
        let _span = super::log::channel_span(&def.name).entered();
        match Plan::load(def, &config.exits_dir) {
            Ok(plan) => {
                let site = Site::new(config.name.clone(), def.clone(), def.connect.is_some(), None);
                findings.errors.extend(plan.rehearse(&site));
                findings.exits.extend(plan.describe().map(|exit| format!("{}: {exit}", def.name)));
            }
            Err(errors) => findings.errors.extend(errors),
        }
    }
    findings
}
