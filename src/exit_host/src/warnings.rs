//! Finds choices of exits that are allowed, but are probably mistakes.

use crate::builtin::is_reserved_name;
use crate::catalog::has_capability;
use crate::plan::exits_with_hooks;
use crate::program::Language;
use xmitq_core::config::{ChannelDef, ExitPaths};
use xmitq_exit_base::Capability::{Compresses, Encrypts, OverridesPutRetries};
use xmitq_exit_base::Hook;

/// Returns a warning for each program that is not used, because a built-in has its name.
pub fn hidden_program_warnings(def: &ChannelDef, paths: &ExitPaths) -> Vec<String> {
    let mut warnings = Vec::new();
    for (exit, _) in exits_with_hooks(def).iter().filter(|(exit, _)| is_reserved_name(&exit.name)) {
        let files =
            Language::ALL.map(|each| paths.dir.join(&exit.name).with_extension(each.extension()));
        warnings.extend(files.iter().filter(|file| file.exists()).map(|file| {
            format!(
                "channel {} uses the built-in exit {}, and not {}; to use that program, rename it",
                def.name,
                exit.name,
                file.display()
            )
        }));
    }
    warnings
}

/// Returns the warnings about a channel's exits. It loads none of them.
pub fn warnings(def: &ChannelDef) -> Vec<String> {
    let exits = exits_with_hooks(def);
    let has = |capability, hook| {
        exits.iter().any(|(exit, hooks)| hooks.contains(&hook) && has_capability(exit, capability))
    };
    let encrypts_segments = has(Encrypts, Hook::Send) && has(Encrypts, Hook::Receive);
    let encrypts_messages = has(Encrypts, Hook::Message);
    let mut problems = Vec::new();
    if !def.tls && !encrypts_segments {
        problems.push(if encrypts_messages {
            "has `tls = false` and no `encrypt` exit in `send_receive_exits`, so anyone on the \
             network path can forge a confirmation; a forged confirmation makes the sender delete \
             messages that were not delivered"
        } else {
            "has `tls = false` and no `encrypt` exit in `send_receive_exits`, so anyone on the \
             network path can read and forge its messages"
        });
    }
    if encrypts_messages && (has(Compresses, Hook::Send) || has(Compresses, Hook::Receive)) {
        problems.push(
            "compresses segments whose messages are already encrypted, which saves little space; \
             list `compress` only in `message_exits`, before `encrypt`",
        );
    }
    if has(OverridesPutRetries, Hook::Retry) && def.put_retries.is_some() {
        problems.push(
            "has `put_retries`, but the `backoff` exit overrides that setting; set `attempts` on \
             the `backoff` exit instead",
        );
    }
    problems.iter().map(|problem| format!("channel {} {problem}", def.name)).collect()
}
