//! The options of `xmitq exit test`, and the channel's keys and sample messages that they give.

use super::trial::Sample;
use crate::certificates::{Authority, Subject};
use crate::commands::messaging::put;
use crate::failure::{ExitStatus, Outcome, cannot};
use bytes::Bytes;
use rustls::pki_types::CertificateDer;
use std::path::PathBuf;
use std::time::Duration;
use toml::{Table, Value};
use xmitq_core::config::{PEM_REMEDY, parse_pem, read_bytes};
use xmitq_core::message::user_input;
use xmitq_core::message::{self, Charset, Headers, Name};
use xmitq_exit_host::{Hook, Language, Module};

#[derive(clap::Args)]
pub struct TestArgs {
    /// The exit to test: the path of a library or a program, the name of a built-in exit, or the
    /// name of an exit in the agent's `exits_dir`
    pub exit: PathBuf,
    /// An exit setting for both ends; repeat the same key to give a list of values
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    /// An exit setting for the sending end only
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub sender: Vec<(String, String)>,
    /// An exit setting for the receiving end only
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub receiver: Vec<(String, String)>,
    /// The kind of exit to test [default: every kind that the exit implements]
    #[arg(long, value_enum, ignore_case = true)]
    kind: Option<ExitKind>,
    /// For an exit that was written for IBM MQ: the name of the function to call. Pass the exit's
    /// data with --set data=TEXT
    #[arg(long, value_name = "NAME", requires = "kind")]
    pub function: Option<String>,
    /// The body of the sample message [default: four samples: a line of text, an empty body, 100 KB
    /// of text, and 100 KB of random bytes]
    #[arg(long)]
    text: Option<String>,
    /// Read the body of the sample message from this file
    #[arg(long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// Set a property on the sample message, as for `xmitq put`; may be repeated
    #[arg(long, value_name = "KEY=TEXT", value_parser = user_input::property)]
    property: Vec<(String, message::Value)>,
    /// Label the sample message with this character set
    #[arg(long)]
    charset: Option<Charset>,
    /// Run the exit only at the sending end, and show the result; use this for an exit that is
    /// meant to change messages
    #[arg(long)]
    pub one_way: bool,
    /// Run a library inside the `xmitq` process, or a program without a sandbox, as
    /// `isolate = false` does; useful with a debugger
    #[arg(long)]
    pub no_isolate: bool,
    /// Confine the exit with these grants, as in --isolate '{ read = ["rates"], network = true }'
    #[arg(long, value_name = "TABLE", conflicts_with = "no_isolate", value_parser = inline_table)]
    pub isolate: Option<Value>,
    /// The command that runs a program; repeat it for each argument of the command
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub host: Vec<String>,
    /// Also check that the program's host follows the exit protocol, with made-up calls [default:
    /// only for a language that has no SDK]
    #[arg(long)]
    check_host: bool,
    /// The time limit for each call to the exit [default: 20s]
    #[arg(long, value_parser = user_input::duration)]
    timeout: Option<Duration>,
    /// A PEM file with a certificate. At both ends, the exit sees this certificate as the partner's
    /// certificate [default: generate new certificates]
    #[arg(long, value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// The name of the sending agent
    #[arg(long, value_name = "NAME", default_value = "LONDON")]
    pub from: Name,
    /// The name of the receiving agent
    #[arg(long, value_name = "NAME", default_value = "PARIS")]
    pub to: Name,
}

/// A place in a channel's definition.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ExitKind {
    /// A security exit
    Security,
    /// A send exit, a receive exit, or both
    Segment,
    /// A message exit
    Message,
    /// A retry exit
    Retry,
}

impl ExitKind {
    fn from_hook(hook: Hook) -> Self {
        match hook {
            Hook::Security => Self::Security,
            Hook::Send | Hook::Receive => Self::Segment,
            Hook::Message => Self::Message,
            Hook::Retry => Self::Retry,
        }
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').ok_or("expected KEY=VALUE")? {
        ("name" | "isolate" | "timeout" | "host" | "abi" | "function", _) => {
            Err("this key is reserved for the agent, and is not a setting of the exit; see \
                 `--isolate`, `--timeout`, `--host` and `--function`")
        }
        (key, value) => Ok((key.into(), value.into())),
    }
}

fn inline_table(text: &str) -> Result<Value, &'static str> {
    let table = text.parse::<Value>().ok().filter(Value::is_table);
    table.ok_or("expected a table as in the configuration, such as '{ network = true }'")
}

impl TestArgs {
    pub fn checks_host(&self, name: &str, module: &Module) -> Outcome<bool> {
        let program = module.file().filter(|_| module.is_program());
        if self.check_host && program.is_none() {
            let why = format!("exit {name} is not a program, so `--check-host` has no effect");
            return Err(ExitStatus::Usage.because(why));
        }
        Ok(self.check_host || program.is_some_and(|(path, _)| Language::of(path).is_none()))
    }

    pub fn kinds(&self, name: &str, hooks: &[Hook]) -> Outcome<Vec<ExitKind>> {
        let mut kinds: Vec<_> = hooks.iter().map(|&hook| ExitKind::from_hook(hook)).collect();
        kinds.dedup();
        kinds.retain(|&kind| self.kind.is_none_or(|chosen| chosen == kind));
        let has = |chosen: &[ExitKind]| kinds.iter().any(|kind| chosen.contains(kind));
        let problem = if kinds.is_empty() {
            "does not implement that kind of exit; `xmitq exit list` shows the kinds that it \
             implements"
        } else if self.one_way && !has(&[ExitKind::Message]) {
            "is not being tested as a message exit, so `--one-way` has no effect"
        } else if !self.sender.is_empty() && kinds == [ExitKind::Retry] {
            "runs only at the receiving end, so `--sender` has no effect"
        } else if (self.text.is_some() || self.file.is_some()) && kinds == [ExitKind::Security] {
            "is being tested as a security exit, which sees no messages, so `--text` and `--file` \
             have no effect"
        } else if (self.charset.is_some() || !self.property.is_empty())
            && !has(&[ExitKind::Message, ExitKind::Retry])
        {
            "is not being tested as a message exit or a retry exit, so `--property` and \
             `--charset` have no effect"
        } else {
            return Ok(kinds);
        };
        Err(ExitStatus::Usage.because(format_args!("exit {name} {problem}")))
    }

    /// Returns the settings of one end, whose `own` settings override the shared ones.
    pub fn settings<'a>(
        &'a self,
        own: &'a [(String, String)],
    ) -> impl Iterator<Item = &'a (String, String)> {
        self.set.iter().filter(|(key, _)| own.iter().all(|(own, _)| own != key)).chain(own)
    }

    /// Returns the line of one end's channel definition that names the exit.
    pub fn config_line(&self, name: &str, kind: ExitKind, sends: bool, hooks: &[Hook]) -> String {
        let key = match kind {
            ExitKind::Security => "security_exit",
            ExitKind::Segment if !hooks.contains(&Hook::Receive) => "send_exits",
            ExitKind::Segment if !hooks.contains(&Hook::Send) => "receive_exits",
            ExitKind::Segment => "send_receive_exits",
            ExitKind::Message if sends || !self.one_way => "message_exits",
            ExitKind::Retry if !sends => "retry_exit",
            ExitKind::Message | ExitKind::Retry => return String::new(),
        };
        let own = if sends { &self.sender } else { &self.receiver };
        let mut table = self.agents_keys(name);
        for (key, value) in self.settings(own) {
            // The rules of `route` are tables, and every other setting is text.
            if let (("route", "rules"), Ok(rules @ Value::Array(_))) =
                ((name, &**key), value.parse())
            {
                table.insert(key.clone(), rules);
            } else if let Value::Array(values) =
                table.entry(key).or_insert(Value::Array(Vec::new()))
            {
                values.push(value.as_str().into());
            }
        }
        format!("{key} = {}", Value::Table(table))
    }

    /// Returns the exit's table without its settings.
    pub fn agents_keys(&self, name: &str) -> Table {
        let mut table = Table::from_iter([("name".into(), name.into())]);
        if let Some(function) = self.function.as_deref() {
            table.extend([("abi".into(), "ibm".into()), ("function".into(), function.into())]);
        }
        if let Some(isolate) = self.isolate.clone().or(self.no_isolate.then_some(false.into())) {
            table.insert("isolate".into(), isolate);
        }
        if !self.host.is_empty() {
            table.insert("host".into(), self.host.clone().into());
        }
        if let Some(limit) = self.timeout {
            table.insert("timeout".into(), humantime::format_duration(limit).to_string().into());
        }
        table
    }

    pub fn certificate_of(&self, name: &Name) -> Outcome<Bytes> {
        let text = match &self.certificate {
            Some(path) => {
                read_bytes(path).map_err(cannot(format_args!("read {}", path.display())))?
            }
            None => {
                let ca = Authority::create().map_err(cannot("create a CA"))?;
                let issued = Authority::open(&ca)
                    .map_err(cannot("use the CA"))?
                    .issue(Subject::agent(name, &[]), 1);
                issued.map_err(cannot("create a certificate"))?.certificate.into_bytes()
            }
        };
        let chain: Vec<CertificateDer> = parse_pem(&text).ok_or_else(|| {
            ExitStatus::Usage.because(format_args!(
                "the `--certificate` file contains no readable certificate; {PEM_REMEDY}"
            ))
        })?;
        Ok(Bytes::copy_from_slice(&chain[0]))
    }

    pub fn samples(&self) -> Outcome<Vec<Sample>> {
        let headers = Headers {
            charset: self.charset.map(|charset| charset.to_string()),
            properties: user_input::distinct(&self.property)
                .map_err(|why| ExitStatus::Usage.because(why))?,
            ..Headers::default()
        };
        let sample = |label: &str, body: &[u8]| Sample::new(label, &headers, &self.to, body);
        if let Some(text) = &self.text {
            return Ok(vec![sample("the text", text.as_bytes())?]);
        }
        if let Some(path) = &self.file {
            let file = std::fs::File::open(path)
                .map_err(cannot(format_args!("read {}", path.display())))?;
            return Ok(vec![sample("the file", &put::read_body(file)?)?]);
        }
        let line = "Order 1042: 3 crates of pears.\n";
        let mut noise = vec![0; 100_000];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let text = line.repeat(noise.len().div_ceil(line.len()));
        let bodies = [
            ("short text", line.as_bytes()),
            ("empty body", b""),
            ("long text", text.as_bytes()),
            ("random bytes", &noise),
        ];
        bodies.into_iter().map(|(label, body)| sample(label, body)).collect()
    }
}
