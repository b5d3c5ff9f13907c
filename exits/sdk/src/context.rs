//! What an exit may know and ask during a call.
//!
//! # Safety
//! A [`Context`] exists only within a hook, on its thread, and holds the instance that the agent
//! gave that hook. Every `unsafe` block below rests on that, and on the header's promises.

use crate::abi;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::str::FromStr;

/// The connection, the exit's settings, and the agent's log.
pub struct Context {
    instance: *mut abi::Instance,
    /// The flags that are added to the answer of this call.
    flags: Cell<u32>,
}

/// Converts text for C. A NUL is escaped, because it would end the string.
pub(crate) fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `text` is null, or a C string that outlives the result.
pub(crate) unsafe fn text<'a>(text: *const c_char) -> Option<&'a str> {
    // SAFETY: the pointer is not null, and the caller promises the rest.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?.to_str().ok()
}

/// # Safety
/// Unless `len` is 0, `data` points to that many bytes, which outlive the result.
pub(crate) unsafe fn bytes<'a>(data: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller promises that the bytes are there.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}

impl Context {
    /// # Safety
    /// `instance` is that of the running hook, and the result does not outlive the hook.
    pub(crate) unsafe fn new(instance: *mut abi::Instance) -> Self {
        Self { instance, flags: Cell::new(0) }
    }

    pub(crate) fn instance(&self) -> &abi::Instance {
        // SAFETY: the instance outlives the hook, and so outlives `self`.
        unsafe { &*self.instance }
    }

    pub(crate) fn host(&self) -> &'static abi::Host {
        // SAFETY: the agent's table of functions lasts as long as the process.
        unsafe { &*self.instance().host }
    }

    fn text_member(&self, member: impl FnOnce(&abi::Instance) -> *const c_char) -> &str {
        // SAFETY: the instance's texts last as long as the instance.
        unsafe { text(member(self.instance())) }.unwrap_or_default()
    }

    /// This agent's name.
    pub fn manager(&self) -> &str {
        self.text_member(|instance| instance.manager)
    }

    /// The partner's name. The name is authenticated only if the channel uses TLS or a security
    /// exit.
    pub fn partner(&self) -> &str {
        self.text_member(|instance| instance.partner)
    }

    /// The channel's name.
    pub fn channel(&self) -> &str {
        self.text_member(|instance| instance.channel)
    }

    /// The channel's type at this end, such as `sender`.
    pub fn channel_type(&self) -> &str {
        self.text_member(|instance| instance.channel_type)
    }

    /// The configuration's folder, to which paths in settings are relative.
    pub fn directory(&self) -> &Path {
        Path::new(self.text_member(|instance| instance.directory))
    }

    /// Whether messages leave this end.
    pub fn sends(&self) -> bool {
        self.instance().sends != 0
    }

    /// Whether this end opened the connection.
    pub fn dialled(&self) -> bool {
        self.instance().dialled != 0
    }

    /// Whether this is `xmitq check` or `xmitq reload`, with no connection.
    pub fn checking(&self) -> bool {
        self.instance().checking != 0
    }

    /// The partner's address. It is `None` during `xmitq check` and `xmitq reload`.
    pub fn address(&self) -> Option<SocketAddr> {
        let ip: IpAddr = self.text_member(|instance| instance.address).parse().ok()?;
        Some(SocketAddr::new(ip, self.instance().port.try_into().ok()?))
    }

    /// The partner's certificate in DER. It is `None` before [`connected`](crate::Exit::connected),
    /// and without TLS.
    pub fn certificate(&self) -> Option<&[u8]> {
        let abi::Instance { certificate, certificate_len, .. } = *self.instance();
        // SAFETY: the certificate has that length, and lasts as long as the instance.
        (!certificate.is_null()).then(|| unsafe { bytes(certificate, certificate_len) })
    }

    /// A value that is the same at both ends and different for each connection. It is set just
    /// before [`connected`](crate::Exit::connected) is called.
    pub fn binding(&self) -> &[u8; 32] {
        &self.instance().binding
    }

    /// The most bytes that a segment exit may return. It is set just before
    /// [`connected`](crate::Exit::connected) is called.
    pub fn segment_size(&self) -> usize {
        self.instance().segment_size
    }

    /// The user that the security exit has set, or else the channel's `user`.
    pub fn user(&self) -> Option<&str> {
        // SAFETY: the instance is the running hook's, and the text lasts until the hook returns.
        unsafe { text((self.host().user)(self.instance)) }
    }

    /// Returns each value of a setting that is a list. A single value counts as a list of one.
    pub fn settings(&self, key: &str) -> impl Iterator<Item = &str> {
        let key = c_string(key);
        (0..).map_while(move |index| {
            // SAFETY: the instance is the running hook's, and its settings outlive the hook.
            unsafe { text((self.host().setting)(self.instance, key.as_ptr(), index)) }
        })
    }

    /// Parses a setting. The error names the key and not the value, which may be a secret.
    pub fn setting<T: FromStr>(&self, key: &str) -> crate::Result<Option<T>> {
        let mut values = self.settings(key);
        let parsed =
            values.next().map(str::parse).transpose().ok().filter(|_| values.next().is_none());
        let expected = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        parsed.ok_or_else(|| {
            format!("the setting `{key}` must be a single value of type {expected}").into()
        })
    }

    /// Fills the buffer with random bytes that are suitable for keys.
    pub fn random(&self, buffer: &mut [u8]) -> crate::Result {
        let (data, len) = (buffer.as_mut_ptr().cast(), buffer.len());
        // SAFETY: the instance is the running hook's, and the buffer has `len` bytes.
        match unsafe { (self.host().random)(self.instance, data, len) } {
            0 => Ok(()),
            _ => Err("cannot get random bytes from the system".into()),
        }
    }

    /// Writes a line to the agent's log.
    pub fn info(&self, line: impl Display) {
        self.log(abi::INFO, line);
    }

    /// Writes a warning to the agent's log.
    pub fn warn(&self, line: impl Display) {
        self.log(abi::WARN, line);
    }

    /// Writes an error to the agent's log.
    pub fn error(&self, line: impl Display) {
        self.log(abi::ERROR, line);
    }

    /// Skips the remaining library exits at this end for this segment or message. Built-in exits
    /// are never skipped.
    pub fn skip_rest(&self) {
        self.flags.set(self.flags.get() | abi::SKIP_REST);
    }

    /// Asks that the running segment, message or retry method is not called again on this
    /// connection.
    pub fn last_call(&self) {
        self.flags.set(self.flags.get() | abi::LAST_CALL);
    }

    fn log(&self, level: u32, line: impl Display) {
        // SAFETY: the instance is the running hook's, and the agent copies the text.
        unsafe { (self.host().log)(self.instance, level, c_string(line).as_ptr()) }
    }

    pub(crate) fn flags(&self) -> u32 {
        self.flags.get()
    }

    // The agent notes a failure of any of the following, and closes the channel for it.

    /// Gives the agent the reason for an answer, and returns that answer.
    pub(crate) fn with_reason(&self, answer: u32, reason: impl Display) -> u32 {
        // SAFETY: the instance is the running hook's, and the agent copies the text.
        unsafe { (self.host().explain)(self.instance, c_string(reason).as_ptr()) };
        answer
    }

    /// Gives the agent the output that goes with an answer, and returns that answer.
    pub(crate) fn with_output(&self, answer: u32, output: &[u8]) -> u32 {
        // SAFETY: the instance is the running hook's, and the agent copies the bytes.
        unsafe { (self.host().output)(self.instance, output.as_ptr().cast(), output.len()) };
        answer
    }

    pub(crate) fn reserve(&self, bytes: usize) {
        // SAFETY: the instance is the running hook's.
        unsafe { (self.host().reserve)(self.instance, bytes) };
    }

    pub(crate) fn set_user(&self, user: &str) {
        // SAFETY: the instance is the running hook's, and the agent copies the text.
        unsafe { (self.host().set_user)(self.instance, c_string(user).as_ptr()) };
    }

    pub(crate) fn set_delay(&self, delay: std::time::Duration) {
        let milliseconds = delay.as_millis().try_into().unwrap_or(u64::MAX);
        // SAFETY: the instance is the running hook's.
        unsafe { (self.host().set_delay)(self.instance, milliseconds) };
    }
}
