//! Calls an exit's function with IBM's seven arguments, and keeps its state between calls.

use crate::definition::Definition;
use crate::entry_points;
use crate::lent::{Lent, LentText};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use xmitq_exit_base::library::LoadedLibrary;
use xmitq_exit_base::{Answer, ExitResult, Halt, Hook};
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::*;

/// This many zeros follow the agent's buffer, for exits that print it as a string or write a
/// little too far.
const PADDING: usize = 1024;

type Entry = unsafe extern "C" fn(
    parameters: *mut MQCXP,
    definition: *mut MQCD,
    data_length: *mut i32,
    agent_buffer_length: *mut i32,
    agent_buffer: *mut c_void,
    exit_buffer_length: *mut i32,
    exit_buffer_address: *mut *mut c_void,
);

/// The function that a definition names, in a loaded library.
#[derive(Clone, Copy)]
pub struct Function {
    entry: Entry,
    /// If the exit is linked with xmitq's MQI, this makes the MQI refuse this thread's calls.
    forbid_mqi: Option<unsafe extern "C" fn()>,
}

impl Function {
    pub fn find(library: &LoadedLibrary, name: &str) -> Option<Self> {
        // SAFETY: the configuration promises that the symbol is a channel exit. The library stays
        // loaded.
        let entry = unsafe { library.handle.get(name.as_bytes()) }.ok()?;
        // SAFETY: xmitq's MQI defines the symbol with this type. The library stays loaded.
        let forbid_mqi = unsafe { library.handle.get(b"xmitq_mqi_forbid") }.ok();
        Some(Self { entry: *entry, forbid_mqi: forbid_mqi.map(|symbol| *symbol) })
    }
}

/// The state of an exit for one hook. IBM's interface treats each hook as a separate exit, with its
/// own parameters and buffers.
pub struct HookState {
    pub hook: Hook,
    pub has_been_called: bool,
    /// Whether the exit asked, when it started, not to be called again.
    pub is_suppressed: bool,
    function: Function,
    /// Each call starts from these parameters, whatever the exit changed in the last call.
    template: MQCXP,
    /// The exit's copy never moves, because exits keep pointers into its user area.
    parameters: Lent<MQCXP>,
    agent_buffer: Vec<u8>,
    /// The exit may allocate a buffer of its own, and finds it here again in each call.
    exit_buffer: *mut c_void,
    exit_buffer_len: i32,
}

impl HookState {
    /// `number` is the exit's place in its list, and `data` is its `data` setting.
    pub fn new(function: Function, hook: Hook, number: i32, data: &str, partner: &str) -> Self {
        let template = MQCXP {
            Version: MQCXP_CURRENT_VERSION,
            ExitId: match hook {
                Hook::Security => MQXT_CHANNEL_SEC_EXIT,
                Hook::Message => MQXT_CHANNEL_MSG_EXIT,
                Hook::Send => MQXT_CHANNEL_SEND_EXIT,
                Hook::Receive => MQXT_CHANNEL_RCV_EXIT,
                Hook::Retry => MQXT_CHANNEL_MSG_RETRY_EXIT,
            },
            ExitData: Text::new(data),
            PartnerName: Text::new(partner),
            ExitNumber: number,
            SSLCertUserid: Text::BLANK,
            Hconn: MQHC_UNUSABLE_HCONN,
            MCAUserSource: MQUSRC_CHANNEL,
            pEntryPoints: entry_points::address(),
            RemoteProduct: Text::BLANK,
            RemoteVersion: Text::BLANK,
            ..MQCXP::from_prefix(b"CXP ")
        };
        Self {
            hook,
            has_been_called: false,
            is_suppressed: false,
            function,
            template,
            parameters: Lent::new(template),
            agent_buffer: Vec::new(),
            exit_buffer: null_mut(),
            exit_buffer_len: 0,
        }
    }

    /// Records what the handshake has negotiated. `issuer` is the issuer of the partner's
    /// certificate.
    pub fn connected(&mut self, max_segment: usize, issuer: LentText) {
        self.template.MaxSegmentLength = clamped(max_segment);
        (self.template.SSLRemCertIssNamePtr, self.template.SSLRemCertIssNameLength) = issuer;
    }

    /// Calls the exit with the parts of `data` joined in the agent's buffer, which has room for at
    /// least `min_capacity` bytes. `adjust` sets the parameters that belong to this `reason`.
    pub fn call(
        &mut self,
        reason: i32,
        definition: &mut Definition,
        data: &[&[u8]],
        min_capacity: usize,
        adjust: impl FnOnce(&mut MQCXP),
    ) -> CallResult {
        let len: usize = data.iter().map(|part| part.len()).sum();
        let capacity = min_capacity.max(len);
        self.fill_buffer(data, capacity);
        let user_area = self.parameters.read().ExitUserArea;
        let mut parameters = MQCXP { ExitReason: reason, ExitUserArea: user_area, ..self.template };
        adjust(&mut parameters);
        self.parameters.write(parameters);

        let process = std::process::id();
        let mut data_len = clamped(len);
        if let Some(forbid_mqi) = self.function.forbid_mqi {
            // SAFETY: the function is xmitq's own, and has no preconditions.
            unsafe { forbid_mqi() };
        }
        // SAFETY: the arguments are as `cmqxc.h` declares them, and each outlives the call.
        unsafe {
            (self.function.entry)(
                self.parameters.as_ptr(),
                definition.as_ptr(),
                &mut data_len,
                &mut clamped(capacity),
                self.agent_buffer.as_mut_ptr().cast(),
                &mut self.exit_buffer_len,
                &mut self.exit_buffer,
            );
        }
        end_if_forked(process);
        self.has_been_called = true;
        CallResult { parameters: self.parameters.read(), reason, data_len, capacity }
    }

    fn fill_buffer(&mut self, data: &[&[u8]], capacity: usize) {
        // A security exit may send its whole buffer, so that buffer must hold no data from an
        // earlier call. A new zeroed buffer takes no memory until it is touched.
        if self.agent_buffer.len() < capacity + PADDING || self.hook == Hook::Security {
            self.agent_buffer = vec![0; capacity + PADDING];
        }
        let mut len = 0;
        for part in data {
            self.agent_buffer[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        }
        self.agent_buffer[len] = 0;
    }

    /// Returns the data that the last call left, from whichever buffer the exit chose.
    pub fn output(&self, result: &CallResult, max_len: usize) -> ExitResult<&[u8]> {
        let uses_exit_buffer = result.has_flag(MQXR2_USE_EXIT_BUFFER);
        let max_len = if uses_exit_buffer { max_len } else { max_len.min(result.capacity) };
        let Some(len) = usize::try_from(result.data_len).ok().filter(|&len| len <= max_len) else {
            let limit = clamped(max_len);
            let problem = format!(
                "the exit returned DataLength {}, but DataLength must be from 0 to {limit}",
                result.data_len
            );
            return Err(Halt::Close(problem));
        };
        if !uses_exit_buffer {
            return Ok(&self.agent_buffer[..len]);
        }
        if self.exit_buffer.is_null() {
            return Err(Halt::Close(
                "the exit set MQXR2_USE_EXIT_BUFFER, but ExitBufferAddr is NULL".into(),
            ));
        }
        // SAFETY: the exit has promised that its buffer holds `len` bytes. They stay valid until
        // the next call of the exit.
        Ok(unsafe { std::slice::from_raw_parts(self.exit_buffer.cast(), len) })
    }
}

/// Ends this process if it is a child that the exit has forked. Otherwise both the parent and the
/// child would reply to the call.
fn end_if_forked(parent: u32) {
    unsafe extern "C" {
        safe fn _exit(status: c_int) -> !;
    }
    if std::process::id() != parent {
        _exit(0);
    }
}

/// The values that the exit has left in the arguments of one call.
pub struct CallResult {
    pub parameters: MQCXP,
    /// The `ExitReason` of the call.
    reason: i32,
    data_len: i32,
    /// The size of the agent's buffer.
    capacity: usize,
}

impl CallResult {
    pub fn response(&self) -> i32 {
        self.parameters.ExitResponse
    }

    /// Returns whether a flag is set in `ExitResponse2`.
    pub fn has_flag(&self, flag: i32) -> bool {
        self.parameters.ExitResponse2 & flag != 0
    }

    /// Returns the response if it is one of `allowed`. Any other response closes the channel.
    pub fn check(&self, allowed: &[i32]) -> ExitResult<i32> {
        if allowed.contains(&self.response()) {
            Ok(self.response())
        } else {
            Err(self.to_close_halt())
        }
    }

    /// Returns the halt for a security exit that does not accept the partner.
    pub fn to_refuse_halt(&self) -> Halt {
        Halt::Refuse(self.explanation())
    }

    /// Returns the halt for a response that closes the channel, on purpose or by mistake.
    pub fn to_close_halt(&self) -> Halt {
        let remark = match self.response() {
            MQXCC_CLOSE_CHANNEL | MQXCC_FAILED => "",
            MQXCC_SUPPRESS_FUNCTION if self.reason == MQXR_INIT => "",
            MQXCC_SKIP_FUNCTION | MQXCC_REQUEST_ACK => ", but xmitq does not support that response",
            _ => ", but that response is not valid for that ExitReason",
        };
        Halt::Close(self.explanation() + remark)
    }

    /// Returns an answer with the flags that the exit has set.
    pub fn to_answer<T>(&self, value: T) -> Answer<T> {
        Answer {
            value,
            skip_rest: self.has_flag(MQXR2_SUPPRESS_CHAIN),
            continue_chain: self.has_flag(MQXR2_CONTINUE_CHAIN),
            last_call: self.response() == MQXCC_SUPPRESS_EXIT,
        }
    }

    fn explanation(&self) -> String {
        let response = reasons::name("MQXCC_", self.response());
        let reason = reasons::name("MQXR_", self.reason);
        format!("the exit returned {response} when called with {reason}")
    }
}
