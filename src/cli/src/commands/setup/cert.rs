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
    /// Write a certificate and a key for an agent
    Issue {
        /// The agent
        #[arg(value_parser = parse_agent_name)]
        name: Name,
        /// The folder with ca.pem and ca.key, as `init` wrote it
        #[arg(long, value_name = "DIR", default_value = ".")]
        ca: PathBuf,
        /// Where to write [default: the agent's folder beside the CA, under certs]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// A name or address at which AMQP clients call the agent; may be repeated
        #[arg(long, value_parser = host)]
        host: Vec<String>,
        /// How long it is valid
        #[arg(long, default_value_t = AGENT_DAYS, value_parser = clap::value_parser!(u32).range(1..=36500))]
        days: u32,
    },
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_host =
        text.parse::<std::net::IpAddr>().is_ok() || format!("{text}:1").parse::<Endpoint>().is_ok();
    is_host.then(|| text.trim().into()).ok_or("write a host's name or IP address, with no port")
}

pub fn run(CertCommand::Issue { name, ca, out, host, days }: CertCommand) -> Outcome {
    let credentials = read_ca(&ca)?;
    let out = out.unwrap_or_else(|| ca.join(file_stem(&name)).join("certs"));
    let [cert, key] =
        ["pem", "key"].map(|extension| out.join(format!("{}.{extension}", file_stem(&name))));
    if let Some(existing) = [&cert, &key].into_iter().find(|path| exists(path)) {
        let existing = existing.display();
        return Err(ExitStatus::Usage.because(format_args!(
            "{existing} exists, and is not overwritten; to renew it, give another folder with --out"
        )));
    }
    write(&credentials, Subject::agent(&name, &host), days, &out)?;
    print_note(format_args!(
        "wrote {} and {}; name them and ca.pem in the [tls] of {name}{}",
        cert.display(),
        key.display(),
        if host.is_empty() { "" } else { ", or the two in `tls` of its [amqp]" }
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
    let issued = authority.issue(subject, days).map_err(cannot("make a certificate"))?;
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
            "cannot read {path}: {error}; give --ca the folder that `xmitq init` wrote"
        ))
    })
}
