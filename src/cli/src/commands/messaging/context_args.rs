//! The options of `put` that choose a message's context.

use crate::failure::{ExitStatus, Outcome};
use xmitq_core::message::Context;
use xmitq_core::wire::command::{ContextChoice, ContextPart};

/// `get --exec` sets these environment variables to the lease and the id of the message that it
/// holds.
pub const LEASE_VARIABLE: &str = "XMITQ_LEASE";
pub const ID_VARIABLE: &str = "XMITQ_ID";

const IDENTITY_FIELDS: [&str; 3] = ["user", "accounting_token", "identity_data"];

#[derive(clap::Args)]

pub struct ContextArgs {
    /// How to fill in the message context (who put the message, and from where); every choice
    /// except `default` needs the `context` permission
    #[arg(long, value_enum, ignore_case = true, default_value = "default")]
    context: ContextMode,
    /// Set a context field, using the field name that `xmitq get --json` shows. Needs --context
    /// set-identity or --context set-all; may be repeated
    #[arg(long, value_name = "FIELD=TEXT")]
    set: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ContextMode {
    /// The agent fills in the context
    Default,
    /// Leave the context empty
    None,
    /// Take the identity fields (who put the message) from --set
    SetIdentity,
    /// Take all context fields from --set
    SetAll,
    /// Copy the identity fields (who put the message) from the message that `xmitq get --exec` is
    /// handling
    PassIdentity,
    /// Copy all context fields from the message that `xmitq get --exec` is handling
    PassAll,
}

impl ContextArgs {
    pub fn choice(&self) -> Outcome<ContextChoice> {
        Ok(match self.context {
            ContextMode::Default => ContextChoice::Default,
            ContextMode::None => ContextChoice::None,
            ContextMode::SetIdentity => ContextChoice::Set(ContextPart::Identity),
            ContextMode::SetAll => ContextChoice::Set(ContextPart::All),
            ContextMode::PassIdentity => pass(ContextPart::Identity)?,
            ContextMode::PassAll => pass(ContextPart::All)?,
        })
    }

    /// Returns the fields that `--set` gives.
    pub fn fields(&self) -> Outcome<Context> {
        let mut context = Context::default();
        for text in &self.set {
            let invalid = |why: &str| {
                ExitStatus::Usage.because(format_args!("cannot use `--set {text}`: {why}"))
            };
            let (field, value) =
                text.split_once('=').ok_or_else(|| invalid("expected FIELD=TEXT"))?;
            set(&mut context, field, value).map_err(invalid)?;
            match (self.context, IDENTITY_FIELDS.contains(&field)) {
                (ContextMode::SetAll, _) | (ContextMode::SetIdentity, true) => {}
                (_, true) => {
                    return Err(invalid(
                        "this field needs `--context set-identity` or `--context set-all`",
                    ));
                }
                (_, false) => {
                    return Err(invalid(
                        "this field describes the message's origin, so it needs `--context \
                         set-all`",
                    ));
                }
            }
        }
        Ok(context)
    }
}

pub fn set(context: &mut Context, field: &str, value: &str) -> Result<(), &'static str> {
    match field {
        "user" => context.user = Some(value.into()),
        "accounting_token" => {
            context.accounting_token =
                Some(hex::decode(value).map_err(|_| "the value must be hexadecimal")?.into())
        }
        "identity_data" => context.identity_data = Some(value.into()),
        "put_application_type" => context.application_type = Some(value.into()),
        "put_application" => context.application = Some(value.into()),
        "put_time" => {
            let time = humantime::parse_rfc3339(value)
                .ok()
                .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            context.put_time = Some(
                time.ok_or("the value must be a time in UTC, such as 2030-01-31T12:00:00Z")?
                    .as_millis() as u64,
            );
        }
        "origin_data" => context.origin_data = Some(value.into()),
        _ => {
            return Err("unknown field; expected user, accounting_token, identity_data, \
                        put_application_type, put_application, put_time or origin_data");
        }
    }
    Ok(())
}

/// Returns the lease of the message that `get --exec` is running this command for.
pub fn held_lease() -> Option<u64> {
    std::env::var(LEASE_VARIABLE).ok()?.parse().ok()
}

fn pass(part: ContextPart) -> Outcome<ContextChoice> {
    let lease = held_lease().ok_or_else(|| {
        ExitStatus::Usage.because(
            "there is no message to copy the context from; use `--context pass-identity` or \
             `--context pass-all` only in a command that `xmitq get --exec` runs",
        )
    })?;
    Ok(ContextChoice::Pass { part, lease, id: std::env::var(ID_VARIABLE).unwrap_or_default() })
}
