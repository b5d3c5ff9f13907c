//! `init`.

use super::Outcome;
use super::certificates::Authority;
use super::failure::{Code, cannot};
use super::files::{HEADER, PRIVATE, PUBLIC, create, exists};
use super::terminal::note;
use crate::config::Endpoint;
use crate::message::Name;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write a folder for each agent, and the key of their CA
    dir: PathBuf,
    /// An agent's name, and the address at which the other reaches it
    #[arg(value_name = "NAME=HOST:PORT")]
    first: Site,
    /// The other agent
    #[arg(value_name = "NAME=HOST:PORT")]
    second: Site,
}

#[derive(Clone)]
pub struct Site {
    pub name: Name,
    pub address: Endpoint,
}

impl FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, address) = text
            .split_once('=')
            .ok_or("write NAME=HOST:PORT, such as LONDON=london.example:1414")?;
        let name = name.parse::<Name>().map_err(|why| why.to_string())?;
        let address = address.parse::<Endpoint>().map_err(|why| why.to_string())?;
        if name.as_str().contains('/') || name.as_str().starts_with('.') {
            return Err(
                "the name is also that of a folder, so it cannot contain / or start with a dot"
                    .into(),
            );
        }
        if matches!(name.as_str(), "INBOX" | "DLQ") || name.as_str().eq_ignore_ascii_case("ca") {
            return Err(format!("{name} would clash with the name of a queue or of the CA"));
        }
        if address.port == 0 || address.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            return Err(
                "give the address and port at which the other agent reaches this one".into()
            );
        }
        Ok(Self { name, address })
    }
}

impl Site {
    pub fn folder(&self) -> String {
        self.name.as_str().to_lowercase()
    }

    /// All of the host's addresses, since the one that partners call may belong to a router.
    fn listen(&self) -> Endpoint {
        let host = match self.address.host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => &self.address.host,
            Ok(IpAddr::V6(_)) => "::",
            _ if self.address.host == "localhost" => "localhost",
            _ => "0.0.0.0",
        };
        Endpoint { host: host.into(), port: self.address.port }
    }
}

pub fn run(Args { dir, first, second }: &Args) -> Outcome {
    write(dir, first, second)?;
    for site in [first, second] {
        let folder = dir.join(site.folder());
        note(format_args!(
            "wrote {}: copy it to {}, and there run `xmitq run` in it",
            folder.display(),
            site.address.host
        ));
    }
    note(format_args!(
        "wrote {}: keep it private; no agent needs it",
        dir.join("ca.key").display()
    ));
    Ok(())
}

/// Overwrites nothing.
pub fn write(dir: &Path, first: &Site, second: &Site) -> Outcome {
    check(dir, first, second)?;
    let authority = Authority::new().map_err(cannot("make the CA"))?;
    let ca = authority.credentials();
    create(&dir.join("ca.key"), &ca.key, PRIVATE)?;
    create(&dir.join("ca.pem"), &ca.certificate, PUBLIC)?;
    for (site, partner) in [(first, second), (second, first)] {
        let (stem, own) =
            (site.folder(), authority.issue(&site.name).map_err(cannot("make a certificate"))?);
        let files = [
            ("xmitq.toml".into(), &*configuration(site, partner), PUBLIC),
            ("certs/ca.pem".into(), &ca.certificate, PUBLIC),
            (format!("certs/{stem}.pem"), &own.certificate, PUBLIC),
            (format!("certs/{stem}.key"), &own.key, PRIVATE),
            ("exits/xmitq_exit.h".into(), HEADER, PUBLIC),
        ];
        files
            .iter()
            .try_for_each(|(path, text, mode)| create(&dir.join(&stem).join(path), text, *mode))?;
    }
    Ok(())
}

fn check(dir: &Path, first: &Site, second: &Site) -> Outcome {
    let taken = [first.folder(), second.folder(), "ca.key".into(), "ca.pem".into()]
        .map(|name| dir.join(name));
    let problem = if first.folder() == second.folder() {
        "the two agents need names that differ by more than letter case".into()
    } else if first.address == second.address {
        format!("both agents would listen at {}; give one another port", first.address)
    } else if format!("{}.TO.{}", first.name, second.name).parse::<Name>().is_err() {
        "the names are too long together: NAME.TO.NAME names a channel, and may have 48 characters"
            .into()
    } else if let Some(path) = taken.iter().find(|path| exists(path)) {
        format!("{} exists, and init overwrites nothing; choose another folder", path.display())
    } else {
        return Ok(());
    };
    Err(Code::Usage.because(problem))
}

fn configuration(site: &Site, partner: &Site) -> String {
    let (name, stem, listen) = (&site.name, site.folder(), site.listen());
    let Site { name: partner, address } = partner;
    format!(
        r#"# Paths are relative to this file. `xmitq check` validates it.
name = "{name}"
listen = "{listen}"

[tls]
cert = "certs/{stem}.pem"
key = "certs/{stem}.key"
ca = "certs/ca.pem"

# {partner} puts to it as INBOX@{name}.
[[queue]]
name = "INBOX"

# Messages for any QUEUE@{partner} wait here until {partner} has them.
[[queue]]
name = "{partner}"
type = "transmission"

[[channel]]
name = "{name}.TO.{partner}"
type = "sender"
partner = "{partner}"
connect = "{address}"
# max_message_size = "100MiB"    # default 4MiB; raise it on {partner}'s receiver and queue too
# message_exits = ["audit"]      # `xmitq exit list` shows what can be named

[[channel]]
name = "{partner}.TO.{name}"
type = "receiver"
partner = "{partner}"
"#
    )
}
