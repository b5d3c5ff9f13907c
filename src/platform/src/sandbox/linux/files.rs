//! Builds and enforces the Landlock rules.

use crate::sandbox::Policy;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use std::io;

/// The newest version whose rights are used. An older kernel enforces the ones that it knows, and
/// the seccomp filter makes up for the others.
const VERSION: ABI = ABI::V6;

pub fn has_landlock() -> bool {
    strict().handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok()
}

/// Returns whether Landlock can keep signals inside the sandbox, which it can since Linux 6.12.
pub fn can_scope_signals() -> bool {
    strict().scope(Scope::Signal).is_ok()
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub fn ruleset(policy: &Policy) -> Result<RulesetCreated, RulesetError> {
    let all = AccessFs::from_all(VERSION);
    let devices = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    // A symbolic link could redirect a path that a later sandbox is granted.
    let write = all & !devices & !AccessFs::MakeSym;
    Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(VERSION))?
        .create()?
        .add_rules(path_beneath_rules(&policy.read, AccessFs::from_read(VERSION)))?
        .add_rules(path_beneath_rules(&policy.write, write))
}

/// Confines this process. Runtimes read their own entry in `/proc`, which exists only now.
pub fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    let own_entry = path_beneath_rules(["/proc/self"], AccessFs::from_read(VERSION));
    match ruleset.add_rules(own_entry).and_then(RulesetCreated::restrict_self) {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
