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
    /// Create a folder with a configuration and a certificate, so that a user on another host can
    /// connect to an agent
    New {
        /// The name of the user
        #[arg(value_parser = parse_agent_name)]
        user: Name,
        /// The name and address of the agent that the user connects to
        #[arg(value_name = "NAME=HOST:PORT")]
        agent: AgentSpec,
        /// The folder that contains ca.pem and ca.key, as created by `xmitq init`
        #[arg(long, value_name = "DIR", default_value = ".")]
        ca: PathBuf,
        /// The folder to create [default: a folder named after the user, in the CA's folder]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Read a password, and print the `password_hash` line for the user's `[[access]]` entry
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
    let address = address.as_ref().ok_or_else(|| {
        ExitStatus::Usage
            .because(format_args!("the address of agent {name} is missing; use {name}=HOST:PORT"))
    })?;
    if exists(out) {
        let why = format!(
            "{} already exists and will not be overwritten; choose another folder with `--out`",
            out.display()
        );
        return Err(ExitStatus::Usage.because(why));
    }
    cert::write(&cert::read_ca(ca)?, Subject::user(user), AGENT_DAYS, &out.join("certs"))?;
    let stem = file_stem(user);
    let channel = Name::client_channel();
    let text = format!(
        "# Connects user {user} to agent {name}. Programs can load this file, and xmitq \
         commands run in this folder use it.\n\
         connect = \"{address}\"\npartner = \"{name}\"\nchannel = \"{channel}\"\n\n\
         [tls]\ncert = \"certs/{stem}.pem\"\nkey = \"certs/{stem}.key\"\nca = \"certs/ca.pem\"\n"
    );
    create(&out.join("xmitq.toml"), &text, PUBLIC)?;
    print_note(format_args!(
        "wrote {}; copy this folder to the user's host. Then add the following to the \
         configuration of agent {name}, and run `xmitq reload` there:",
        out.display()
    ));
    let tables = format!(
        "\n[[channel]]  # add this only once; all users share it\n\
         name = \"{channel}\"\ntype = \"client\"\n\n\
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
            .map_err(|_| ExitStatus::Usage.because("the password is not valid UTF-8"))?
    };
    match typed.trim() {
        password if (1..=MAX_PASSWORD).contains(&password.len()) => Ok(password.into()),
        _ => Err(ExitStatus::Usage.because(format_args!(
            "the password must be 1 to {MAX_PASSWORD} bytes long, and on the first line of the \
             input"
        ))),
    }
}
