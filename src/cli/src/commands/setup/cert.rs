//! `xmitq cert issue` writes a certificate for an agent.

use crate::agent_spec::{file_stem, parse_agent_name};
use crate::certificates::{AGENT_DAYS, Authority, Credentials, Subject};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{PRIVATE, PUBLIC, create, exists};
use crate::terminal::print_note;
use std::path::{Path, PathBuf};
use xmitq_core::config::Endpoint;
use xmitq_core::message::Name;

#[derive(clap::Subcommand)]
pub enum CertCommand {
    /// Create a certificate and a private key for an agent
    Issue {
        /// The name of the agent
        #[arg(value_parser = parse_agent_name)]
        name: Name,
        /// The folder that contains ca.pem and ca.key, as created by `xmitq init`
        #[arg(long, value_name = "DIR", default_value = ".")]
        ca: PathBuf,
        /// The folder to write the files to [default: AGENT/certs in the CA's folder, where AGENT
        /// is the agent's name in lower case]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// A host name or IP address at which AMQP or HTTP clients connect to the agent; may be
        /// repeated
        #[arg(long, value_parser = host)]
        host: Vec<String>,
        /// The number of days for which the certificate is valid
        #[arg(long, default_value_t = AGENT_DAYS, value_parser = clap::value_parser!(u32).range(1..=36500))]
        days: u32,
    },
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_host =
        text.parse::<std::net::IpAddr>().is_ok() || format!("{text}:1").parse::<Endpoint>().is_ok();
    is_host.then(|| text.trim().into()).ok_or("expected a host name or an IP address, with no port")
}

pub fn run(CertCommand::Issue { name, ca, out, host, days }: CertCommand) -> Outcome {
    let credentials = read_ca(&ca)?;
    let out = out.unwrap_or_else(|| ca.join(file_stem(&name)).join("certs"));
    let [cert, key] =
        ["pem", "key"].map(|extension| out.join(format!("{}.{extension}", file_stem(&name))));
    if let Some(existing) = [&cert, &key].into_iter().find(|path| exists(path)) {
        let existing = existing.display();
        return Err(ExitStatus::Usage.because(format_args!(
            "{existing} already exists and will not be overwritten; to renew the certificate, \
             choose another folder with `--out`"
        )));
    }
    write(&credentials, Subject::agent(&name, &host), days, &out)?;
    print_note(format_args!(
        "wrote {} and {}; in the configuration of agent {name}, under [tls], set `cert` and `key` \
         to these two files, and set `ca` to ca.pem{}",
        cert.display(),
        key.display(),
        if host.is_empty() {
            ""
        } else {
            ". To use the certificate for a listener only, set `cert` and `key` in `tls` under \
             [amqp] or [http] instead"
        }
    ));
    Ok(())
}

pub fn read_ca(dir: &Path) -> Outcome<Credentials> {
    Ok(Credentials { certificate: read(&dir.join("ca.pem"))?, key: read(&dir.join("ca.key"))? })
}

/// Issues a certificate, and writes it with its key. The CA's certificate is added unless the
/// folder has one.
pub fn write(ca: &Credentials, subject: Subject, days: u32, out: &Path) -> Outcome {
    let authority = Authority::open(ca).map_err(cannot("use the CA"))?;
    let issued = authority.issue(subject, days).map_err(cannot("create a certificate"))?;
    let stem = file_stem(subject.name);
    create(&out.join(format!("{stem}.key")), &issued.key, PRIVATE)?;
    create(&out.join(format!("{stem}.pem")), &issued.certificate, PUBLIC)?;
    if exists(&out.join("ca.pem")) {
        Ok(())
    } else {
        create(&out.join("ca.pem"), &ca.certificate, PUBLIC)
    }
}

fn read(path: &Path) -> Outcome<String> {
    xmitq_core::config::read_text(path).map_err(|error| {
        let path = path.display();
        ExitStatus::Usage.because(format_args!(
            "cannot read {path}: {error}; set `--ca` to the folder that `xmitq init` created"
        ))
    })
}
