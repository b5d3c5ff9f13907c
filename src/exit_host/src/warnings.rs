//! What a channel's exits allow, and is probably a mistake.

use super::Hook;
use super::plan::mentions;
use xmitq_core::config::ChannelDef;

pub fn warnings(def: &ChannelDef) -> Vec<String> {
    let mentions = mentions(def);
    let has = |name, hook| {
        mentions.iter().any(|(exit, hooks)| exit.name == name && hooks.contains(&hook))
    };
    let is_open = !(def.tls || (has("encrypt", Hook::Send) && has("encrypt", Hook::Receive)));
    let hides_messages = has("encrypt", Hook::Message);
    let doubts = [
        (
            is_open && !hides_messages,
            "has `tls = false` and no `encrypt` exit in `send_receive_exits`, so anyone on the path can read and forge its messages",
        ),
        (
            is_open && hides_messages,
            "has `tls = false` and no `encrypt` exit in `send_receive_exits`, so anyone on the path can forge a confirmation, which deletes messages",
        ),
        (
            hides_messages && (has("compress", Hook::Send) || has("compress", Hook::Receive)),
            "compresses segments whose messages are already encrypted, which gains little; have `compress` only in `message_exits`, before `encrypt`",
        ),
        (
            has("backoff", Hook::Retry) && def.put_retries.is_some(),
            "has `put_retries`, which `backoff` overrides; give that `attempts` instead",
        ),
    ];
    let found = doubts.into_iter().filter(|(holds, _)| *holds);
    found.map(|(_, doubt)| format!("{} {doubt}", def.name)).collect()
}
