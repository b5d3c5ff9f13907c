//! Memory that an exit points into, and may write to.

use std::cell::UnsafeCell;
use std::ptr::with_exposed_provenance;
use std::rc::Rc;
use xmitq_exit_base::{ExitResult, Halt};
use xmitq_ibm_structures::Pointer;
use xmitq_ibm_structures::descriptor::clamped;

/// The longest user or password that is read from an exit.
const MAX_TEXT: usize = 1024;

/// A value that C may point to and write to for as long as this lives.
pub struct Lent<T>(Rc<UnsafeCell<Padded<T>>>);

/// The zeros after the value end a field that is printed as a string, and absorb a write that goes
/// a little too far.
#[repr(C)]
struct Padded<T>(T, [u8; 1024]);

impl<T: zerocopy::FromBytes> Lent<T> {
    pub fn new(value: T) -> Self {
        Self(Rc::new(Padded(value, [0; 1024]).into()))
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0.get().cast()
    }

    pub fn read(&self) -> T {
        // SAFETY: no call of the exit is running, and any bytes make a `T`.
        unsafe { self.as_ptr().read() }
    }

    pub fn write(&mut self, value: T) {
        // SAFETY: no call of the exit is running.
        unsafe { self.as_ptr().write(value) }
    }
}

/// The address and the length of a text, as IBM's structures hold them.
pub type LentText = (Pointer, i32);

/// Texts that keep their addresses for as long as this lives.
#[derive(Default)]
pub struct LentTexts(Vec<Vec<u8>>);

impl LentTexts {
    /// Keeps a text, with enough room after it for the exit to write the longest user.
    pub fn lend(&mut self, mut text: Vec<u8>) -> LentText {
        let len = text.len();
        text.resize(len + MAX_TEXT, 0);
        let address = self.0.push_mut(text).as_mut_ptr().expose_provenance();
        (address as Pointer, clamped(len))
    }
}

/// Copies a text from the exit, up to its first NUL. `field` names the text in an error.
///
/// # Safety
/// `address` is null, or points to `len` bytes.
pub unsafe fn text_at(address: Pointer, len: i32, field: &str) -> ExitResult<String> {
    if address == 0 {
        return Ok(String::new());
    }
    let Ok(len @ ..=MAX_TEXT) = usize::try_from(len) else {
        return Err(Halt::Close(format!(
            "the exit set the length of the {field} to {len}, but the length must be from 0 to \
             {MAX_TEXT}"
        )));
    };
    // SAFETY: the address is not null, and the caller promises the rest.
    let bytes: &[u8] =
        unsafe { std::slice::from_raw_parts(with_exposed_provenance(address as usize), len) };
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(len);
    Ok(String::from_utf8_lossy(&bytes[..end]).into())
}
