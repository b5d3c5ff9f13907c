//! The delivery rules of `docs/internals/delivery.md`. The simulator breaks each in turn, to show
//! that its checker would notice. Outside the tests, none can be broken.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// A persistent message is sent only once it is synced.
    SendOnlySynced,
    /// A lane is sent in order, and a message that stays behind blocks those after it.
    PassOverNothing,
    /// A message and its mark are stored in one commit.
    SettleWithMark,
    /// A message stays on its transmission queue until the partner confirms it.
    KeepUntilConfirmed,
    /// A new connection replaces the old one before the marks are read.
    ShutOutOld,
    /// A message that may have been sent goes nowhere else.
    HoldInDoubt,
    /// A transaction's puts and removals are all made, or none is.
    CommitAsOne,
    /// A message continues on a new connection only if the bytes that have arrived are still its
    /// start.
    ResumeOnlyIfSame,
}

#[cfg(any(test, feature = "testing"))]
thread_local! {
    pub static BROKEN: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

impl Rule {
    #[cfg(any(test, feature = "testing"))]
    pub fn is_broken(self) -> bool {
        BROKEN.get() == Some(self)
    }

    #[cfg(not(any(test, feature = "testing")))]
    pub const fn is_broken(self) -> bool {
        false
    }
}
