//! The delivery rules of `docs/design.md`. The simulator breaks each in turn, to show that its
//! checker would notice. Outside the unit tests, none can be broken.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    SendOnlySynced,
    PassOverNothing,
    SettleWithMark,
    KeepUntilConfirmed,
    ShutOutOld,
    HoldInDoubt,
    CommitAsOne,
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
