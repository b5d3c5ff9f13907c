//! `xmitq client new|password` sets up a user on another host.

use super::cert;
use crate::agent_spec::{AgentSpec, file_stem, parse_agent_name};
use crate::certificates::{AGENT_DAYS, Subject};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{PUBLIC, create, exists};
use crate::lines::Lines;
use crate::terminal::{print_line, print_note};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use xmitq_core::config::PasswordHash;
use xmitq_core::message::Name;

const MAX_PASSWORD: usize = 1024;

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Write a folder with which a user on another host reaches an agent: a file and a certificate
    New {
        #[arg(value_parser = parse_agent_name)]
        user: Name,
        /// The agent
        #[arg(value_name = "NAME=HOST:PORT")]
        agent: AgentSpec,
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

pub fn run(command: ClientCommand) -> Outcome {
    match command {
        ClientCommand::New { user, agent, ca, out } => {
            new(&user, &agent, &ca, &out.unwrap_or_else(|| ca.join(file_stem(&user))))
        }
        ClientCommand::Password => {
            let hash = PasswordHash::new(&read_password()?).map_err(cannot("hash the password"))?;
            print_line(format_args!("password_hash = \"{}\"", hash.to_text()))
        }
    }
}

fn new(user: &Name, AgentSpec { name, address }: &AgentSpec, ca: &Path, out: &Path) -> Outcome {
    let address = address
        .as_ref()
        .ok_or_else(|| ExitStatus::Usage.because(format_args!("write {name}=HOST:PORT")))?;
    if exists(out) {
        let why = format!(
            "{} exists, and is not overwritten; give another folder with --out",
            out.display()
        );
        return Err(ExitStatus::Usage.because(why));
    }
    cert::write(&cert::read_ca(ca)?, Subject::user(user), AGENT_DAYS, &out.join("certs"))?;
    let stem = file_stem(user);
    let channel = Name::client_channel();
    let text = format!(
        "# How {user} reaches {name}. Commands in this folder use it, and so can a program.\n\
         connect = \"{address}\"\npartner = \"{name}\"\nchannel = \"{channel}\"\n\n\
         [tls]\ncert = \"certs/{stem}.pem\"\nkey = \"certs/{stem}.key\"\nca = \"certs/ca.pem\"\n"
    );
    create(&out.join("xmitq.toml"), &text, PUBLIC)?;
    print_note(format_args!(
        "wrote {}; copy it to the user's host. The file of {name} needs these, and a reload:",
        out.display()
    ));
    let tables = format!(
        "\n[[channel]]  # once, for all users\nname = \"{channel}\"\ntype = \"client\"\n\n\
         [[access]]\nuser = \"{user}\"\nput = [\"INBOX\"]\nget = [\"INBOX\"]"
    );
    for line in tables.lines() {
        print_note(line);
    }
    Ok(())
}

/// Reads a password and trims it, just as a client trims one that it reads from a file.
fn read_password() -> Outcome<String> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password("password: ").map_err(cannot("read the password"))?
    } else {
        let mut lines = Lines::new(io::stdin());
        let line = lines.next().map_err(cannot("read the password"))?.unwrap_or_default();
        String::from_utf8(line.into())
            .map_err(|_| ExitStatus::Usage.because("the password is not UTF-8"))?
    };
    match typed.trim() {
        password if (1..=MAX_PASSWORD).contains(&password.len()) => Ok(password.into()),
        _ => Err(ExitStatus::Usage
            .because(format_args!("a password has 1 to {MAX_PASSWORD} bytes, on the first line"))),
    }
}
