//! Memory that an exit points into, and may write to.

use crate::{Answered, Halt};
use std::cell::UnsafeCell;
use std::ptr::with_exposed_provenance;
use std::rc::Rc;
use xmitq_ibm_structures::Pointer;
use xmitq_ibm_structures::descriptor::clamped;

/// Of a user or a password.
const MAX_TEXT: usize = 1024;

/// A value that C may point to and write to for as long as this lives. Zeros follow it, which
/// end a field that is printed as a string, and take a write that goes too far.
pub struct Lent<T>(Rc<UnsafeCell<Padded<T>>>);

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

/// None of them moves.
#[derive(Default)]
pub struct Texts(Vec<Vec<u8>>);

impl Texts {
    /// Returns its address and its length. There is room after it for the longest user.
    pub fn lend(&mut self, mut text: Vec<u8>) -> (Pointer, i32) {
        let len = text.len();
        text.resize(len + MAX_TEXT, 0);
        (self.0.push_mut(text).as_mut_ptr().expose_provenance() as Pointer, clamped(len))
    }
}

/// A copy, as far as its first NUL.
///
/// # Safety
/// `address` is null, or has `len` bytes.
pub unsafe fn text_at(address: Pointer, len: i32, what: &str) -> Answered<String> {
    let bytes: &[u8] = match (address, usize::try_from(len)) {
        (0, _) => &[],
        // SAFETY: the caller answers for that.
        (_, Ok(len @ ..=MAX_TEXT)) => unsafe {
            std::slice::from_raw_parts(with_exposed_provenance(address as usize), len)
        },
        _ => {
            return Err(Halt::Close(format!(
                "the length of its {what} is not from 0 to {MAX_TEXT}"
            )));
        }
    };
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into())
}
