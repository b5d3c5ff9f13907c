//! `client new|password`.

use super::certificates::{AGENT_DAYS, Subject};
use super::failure::{Code, cannot};
use super::files::{PUBLIC, create, exists};
use super::init::{Site, agent_name};
use super::lines::Lines;
use super::terminal::{note, say};
use super::{Outcome, cert};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use xmitq_core::config::PasswordHash;
use xmitq_core::message::Name;

const MAX_PASSWORD: usize = 1024;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a folder with which a user on another host reaches an agent: a file and a certificate
    New {
        #[arg(value_parser = agent_name)]
        user: Name,
        /// The agent
        #[arg(value_name = "NAME=HOST:PORT")]
        agent: Site,
        /// The folder with ca.pem and ca.key, as `init` wrote it
        #[arg(long, value_name = "DIR", default_value = ".")]
        ca: PathBuf,
        /// Where to write [default: a folder named after the user, beside the CA]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Read a password, and print the line for its user's [[access]] entry
    Password,
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::New { user, agent, ca, out } => {
            new(&user, &agent, &ca, &out.unwrap_or_else(|| ca.join(cert::stem(&user))))
        }
        Command::Password => {
            let hash = PasswordHash::new(&read_password()?).map_err(cannot("hash the password"))?;
            say(format_args!("password_hash = \"{}\"", hash.to_text()))
        }
    }
}

fn new(user: &Name, Site { name, address }: &Site, ca: &Path, out: &Path) -> Outcome {
    let address = address
        .as_ref()
        .ok_or_else(|| Code::Usage.because(format_args!("write {name}=HOST:PORT")))?;
    if exists(out) {
        let why = format!(
            "{} exists, and is not overwritten; give another folder with --out",
            out.display()
        );
        return Err(Code::Usage.because(why));
    }
    cert::write(&cert::authority(ca)?, Subject::user(user), AGENT_DAYS, &out.join("certs"))?;
    let (stem, channel) = (cert::stem(user), Name::client_channel());
    let text = format!(
        "# How {user} reaches {name}. Commands in this folder use it, and so can a program.\n\
         connect = \"{address}\"\npartner = \"{name}\"\nchannel = \"{channel}\"\n\n\
         [tls]\ncert = \"certs/{stem}.pem\"\nkey = \"certs/{stem}.key\"\nca = \"certs/ca.pem\"\n"
    );
    create(&out.join("xmitq.toml"), &text, PUBLIC)?;
    note(format_args!(
        "wrote {}; copy it to the user's host. The file of {name} needs these, and a reload:",
        out.display()
    ));
    let tables = format!(
        "\n[[channel]]  # once, for all users\nname = \"{channel}\"\ntype = \"client\"\n\n\
         [[access]]\nuser = \"{user}\"\nput = [\"INBOX\"]\nget = [\"INBOX\"]"
    );
    tables.lines().for_each(note);
    Ok(())
}

/// Without the blanks around it, just as a client reads it from a file.
fn read_password() -> Outcome<String> {
    let typed = match io::stdin().is_terminal() {
        true => rpassword::prompt_password("password: ").map_err(cannot("read the password"))?,
        false => {
            let mut lines = Lines::new(io::stdin());
            let line = lines.next().map_err(cannot("read the password"))?.unwrap_or_default();
            String::from_utf8(line.into())
                .map_err(|_| Code::Usage.because("the password is not UTF-8"))?
        }
    };
    match typed.trim() {
        password if (1..=MAX_PASSWORD).contains(&password.len()) => Ok(password.into()),
        _ => Err(Code::Usage
            .because(format_args!("a password has 1 to {MAX_PASSWORD} bytes, on the first line"))),
    }
}
