//! The call with seven arguments, and what an exit keeps from one call to the next.

use super::definition::Definition;
use super::entry_points;
use super::lent::Lent;
use crate::{Answer, Answered, Halt, Hook};
use std::ffi::c_void;
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::*;

/// Zeros after the agent's buffer, for exits that print it as a string or write a little too far.
const SLACK: usize = 1024;

type Entry = unsafe extern "C" fn(
    *mut MQCXP,
    *mut MQCD,
    *mut i32,
    *mut i32,
    *mut c_void,
    *mut i32,
    *mut *mut c_void,
);

#[derive(Clone, Copy)]
pub struct Function {
    entry: Entry,
    /// If the exit is linked with xmitq's MQI: has that refuse this thread's calls.
    forbid_mqi: Option<unsafe extern "C" fn()>,
}

impl Function {
    pub fn find(library: &'static libloading::Library, name: &str) -> Option<Self> {
        // SAFETY: the configuration vouches that the first is a channel exit, the second is
        // xmitq's own, and the library stays loaded.
        unsafe {
            let entry = *library.get(name.as_bytes()).ok()?;
            Some(Self { entry, forbid_mqi: library.get(b"xmitq_mqi_forbid").ok().map(|it| *it) })
        }
    }
}

/// An exit in one of its roles.
pub struct Slot {
    pub hook: Hook,
    pub has_been_called: bool,
    pub is_suppressed: bool,
    function: Function,
    /// What each call begins with, whatever the last has left in the exit's copy.
    fresh: MQCXP,
    /// That copy. It never moves, since exits keep pointers into the user area.
    parameters: Lent<MQCXP>,
    buffer: Vec<u8>,
    /// The length and the address of the exit's own buffer.
    own: (i32, *mut c_void),
}

/// How a call has come back.
pub struct Said {
    pub parameters: MQCXP,
    reason: i32,
    len: i32,
    capacity: usize,
}

impl Slot {
    pub fn new(function: Function, hook: Hook, number: i32, data: &str, partner: &str) -> Self {
        let fresh = MQCXP {
            Version: MQCXP_CURRENT_VERSION,
            ExitId: match hook {
                Hook::Security => MQXT_CHANNEL_SEC_EXIT,
                Hook::Message => MQXT_CHANNEL_MSG_EXIT,
                Hook::Send => MQXT_CHANNEL_SEND_EXIT,
                Hook::Receive => MQXT_CHANNEL_RCV_EXIT,
                Hook::Retry => MQXT_CHANNEL_MSG_RETRY_EXIT,
            },
            ExitData: Text::of(data),
            PartnerName: Text::of(partner),
            ExitNumber: number,
            SSLCertUserid: Text::BLANK,
            Hconn: MQHC_UNUSABLE_HCONN,
            MCAUserSource: MQUSRC_CHANNEL,
            pEntryPoints: entry_points::address(),
            RemoteProduct: Text::BLANK,
            RemoteVersion: Text::BLANK,
            ..MQCXP::from_prefix(b"CXP ")
        };
        let (has_been_called, is_suppressed, buffer, own) = Default::default();
        let parameters = Lent::new(fresh);
        Self { hook, has_been_called, is_suppressed, function, fresh, parameters, buffer, own }
    }

    /// `issuer` is the address and the length of that name in the partner's certificate.
    pub fn meet(&mut self, max_segment: usize, issuer: (Pointer, i32)) {
        self.fresh.MaxSegmentLength = clamped(max_segment);
        (self.fresh.SSLRemCertIssNamePtr, self.fresh.SSLRemCertIssNameLength) = issuer;
    }

    /// The agent's buffer holds `data`, and has at least `capacity`.
    pub fn call(
        &mut self,
        reason: i32,
        definition: &mut Definition,
        data: &[&[u8]],
        capacity: usize,
        adjust: impl FnOnce(&mut MQCXP),
    ) -> Said {
        let (mut len, capacity) = self.fill(data, capacity);
        let kept = self.parameters.read().ExitUserArea;
        let mut parameters = MQCXP { ExitReason: reason, ExitUserArea: kept, ..self.fresh };
        adjust(&mut parameters);
        self.parameters.write(parameters);
        let (Function { entry, forbid_mqi }, process) = (self.function, std::process::id());
        let (buffer, (own_len, own)) = (self.buffer.as_mut_ptr().cast(), &mut self.own);
        // SAFETY: the arguments are as `cmqxc.h` declares them, and each outlives the call.
        unsafe {
            forbid_mqi.into_iter().for_each(|forbid| forbid());
            let (parameters, definition) = (self.parameters.as_ptr(), definition.as_ptr());
            entry(parameters, definition, &mut len, &mut clamped(capacity), buffer, own_len, own);
        }
        end_if_forked(process);
        self.has_been_called = true;
        Said { parameters: self.parameters.read(), reason, len, capacity }
    }

    /// Returns the length of the data, and the capacity.
    fn fill(&mut self, data: &[&[u8]], capacity: usize) -> (i32, usize) {
        let capacity = capacity.max(data.iter().map(|part| part.len()).sum());
        // A security exit may send its whole buffer. New zeros take no memory until they are touched.
        if self.buffer.len() < capacity + SLACK || self.hook == Hook::Security {
            self.buffer = vec![0; capacity + SLACK];
        }
        let mut len = 0;
        for part in data {
            self.buffer[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        }
        self.buffer[len] = 0;
        (clamped(len), capacity)
    }

    /// From whichever buffer the exit has chosen.
    pub fn output(&self, said: &Said, max: usize) -> Answered<&[u8]> {
        let is_own = said.has(MQXR2_USE_EXIT_BUFFER);
        let max = if is_own { max } else { max.min(said.capacity) };
        let Some(len) = usize::try_from(said.len).ok().filter(|&len| len <= max) else {
            let limit = clamped(max);
            return Err(Halt::Close(format!(
                "its DataLength, {}, is not from 0 to {limit}",
                said.len
            )));
        };
        match self.own.1 {
            _ if !is_own => Ok(&self.buffer[..len]),
            own if own.is_null() => {
                Err(Halt::Close("it chose its own buffer, and ExitBufferAddr is NULL".into()))
            }
            // SAFETY: the exit has said that so many bytes are there, and they stay until its next call.
            own => Ok(unsafe { std::slice::from_raw_parts(own.cast(), len) }),
        }
    }
}

/// A child that returns from the exit would answer the agent a second time.
fn end_if_forked(parent: u32) {
    unsafe extern "C" {
        safe fn _exit(status: std::ffi::c_int) -> !;
    }
    if std::process::id() != parent {
        _exit(0);
    }
}

impl Said {
    pub fn response(&self) -> i32 {
        self.parameters.ExitResponse
    }

    pub fn has(&self, flag: i32) -> bool {
        self.parameters.ExitResponse2 & flag != 0
    }

    /// Returns the response, if the channel goes on after it.
    pub fn check(&self, allowed: &[i32]) -> Answered<i32> {
        Some(self.response()).filter(|it| allowed.contains(it)).ok_or_else(|| self.closes())
    }

    pub fn explanation(&self) -> String {
        let (response, reason) =
            (reasons::name("MQXCC_", self.response()), reasons::name("MQXR_", self.reason));
        format!("it answered {response} to {reason}")
    }

    pub fn closes(&self) -> Halt {
        let remark = match self.response() {
            MQXCC_CLOSE_CHANNEL | MQXCC_FAILED => "",
            MQXCC_SUPPRESS_FUNCTION if self.reason == MQXR_INIT => "",
            MQXCC_SKIP_FUNCTION | MQXCC_REQUEST_ACK => ", which is not supported",
            _ => ", which is not valid there",
        };
        Halt::Close(self.explanation() + remark)
    }

    pub fn with_flags<T>(&self, value: T) -> Answer<T> {
        Answer {
            value,
            skip_rest: self.has(MQXR2_SUPPRESS_CHAIN),
            show_rest: self.has(MQXR2_CONTINUE_CHAIN),
            last_call: self.response() == MQXCC_SUPPRESS_EXIT,
        }
    }
}
