//! Reads and writes the memory that a program's pointers lead to.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::with_exposed_provenance_mut;
use xmitq_ibm_structures::*;
use xmitq_mqi_calls::{Outcome, failed};

/// IBM's limit on a topic, a selector or a name. All of xmitq's own limits are lower.
const MAX_STRING: usize = 10_240;

/// A structure that begins with its id and its version.
pub trait Versioned: Structure {
    const ID: &[u8; 4];
    /// The length of each version, starting with version 1.
    const LENGTHS: &[i32];
    /// The reason code for a structure that is missing or not valid.
    const REASON: i32;
}

macro_rules! versioned {
    ($($name:ident $id:literal $reason:ident $lengths:expr,)*) => {
        $(impl Versioned for $name {
            const ID: &[u8; 4] = $id;
            const LENGTHS: &[i32] = &$lengths;
            const REASON: i32 = $reason;
        })*
    };
}

versioned! {
    MQMD b"MD  " MQRC_MD_ERROR [MQMD_LENGTH_1, MQMD_LENGTH_2],
    MQOD b"OD  " MQRC_OD_ERROR [MQOD_LENGTH_1, MQOD_LENGTH_2, MQOD_LENGTH_3, MQOD_LENGTH_4],
    MQPMO b"PMO " MQRC_PMO_ERROR [MQPMO_LENGTH_1, MQPMO_LENGTH_2, MQPMO_LENGTH_3],
    MQGMO b"GMO " MQRC_GMO_ERROR [MQGMO_LENGTH_1, MQGMO_LENGTH_2, MQGMO_LENGTH_3, MQGMO_LENGTH_4],
    MQSD b"SD  " MQRC_SD_ERROR [MQSD_LENGTH_1],
    MQCSP b"CSP " MQRC_CSP_ERROR [MQCSP_LENGTH_1, MQCSP_LENGTH_2, MQCSP_LENGTH_3],
    MQSCO b"SCO " MQRC_SCO_ERROR [
        MQSCO_LENGTH_1, MQSCO_LENGTH_2, MQSCO_LENGTH_3, MQSCO_LENGTH_4, MQSCO_LENGTH_5, MQSCO_LENGTH_6
    ],
    MQCNO b"CNO " MQRC_CNO_ERROR [
        MQCNO_LENGTH_1, MQCNO_LENGTH_2, MQCNO_LENGTH_3, MQCNO_LENGTH_4, MQCNO_LENGTH_5, MQCNO_LENGTH_6,
        MQCNO_LENGTH_7, MQCNO_LENGTH_8
    ],
}

/// A copy of a program's structure. Dropping it writes any changes back, but never beyond the
/// length of the program's version.
pub struct Borrowed<T: Structure> {
    pub value: T,
    address: *mut u8,
    len: usize,
}

impl<T: Versioned> Borrowed<T> {
    pub unsafe fn read(address: *mut c_void) -> Outcome<Self> {
        let invalid = || {
            let id = String::from_utf8_lossy(T::ID);
            failed(T::REASON, format!("StrucId or Version in MQ{} is not valid", id.trim_end()))
        };
        // SAFETY: every version of the structure has these eight bytes, StrucId and Version.
        let start = unsafe { bytes(address, 8, T::REASON) }?;
        let version = start
            .strip_prefix(T::ID)
            .and_then(|bytes| bytes.try_into().ok())
            .map(i32::from_ne_bytes);
        let len =
            version.and_then(|version| version_length(T::LENGTHS, version)).ok_or_else(invalid)?;
        // SAFETY: the structure is as long as its own Version says.
        let whole = unsafe { bytes(address, len, T::REASON) }?;
        Ok(Self { value: T::from_prefix(whole), address: address.cast(), len: whole.len() })
    }
}

impl<T: Structure> Borrowed<T> {
    /// Resolves a field that is given as a pointer, or else as an offset from this structure.
    /// Returns null if neither is set.
    pub fn locate(&self, pointer: Pointer, offset: i32) -> *mut c_void {
        match (pointer, offset) {
            (0, 0) => std::ptr::null_mut(),
            (0, offset) => self.address.wrapping_offset(offset as isize).cast(),
            _ => with_exposed_provenance_mut(pointer as usize),
        }
    }

    pub unsafe fn string(&self, field: &MQCHARV, reason: i32) -> Outcome<String> {
        let address = self.locate(field.VSPtr, field.VSOffset);
        let len = match field.VSLength {
            MQVS_NULL_TERMINATED if address.is_null() => 0,
            MQVS_NULL_TERMINATED => {
                // SAFETY: the pointer is not null, and the program says that a NUL ends it.
                descriptor::clamped(unsafe { CStr::from_ptr(address.cast()) }.count_bytes())
            }
            len => len,
        };
        if len != 0 && ![MQCCSI_APPL, MQCCSI_Q_MGR, descriptor::UTF_8].contains(&field.VSCCSID) {
            return Err(failed(
                reason,
                "a variable-length string (MQCHARV) is not labelled as UTF-8; use UTF-8, and set \
                 VSCCSID to 1208 or MQCCSI_APPL",
            ));
        }
        // SAFETY: the program gives VSLength as the length of the string at this address.
        unsafe { text(address, len, reason) }
    }

    /// Writes `text` into the field's buffer, and returns the field with its new length.
    pub unsafe fn write_string(&self, field: MQCHARV, text: Option<&str>) -> MQCHARV {
        let Some(text) = text else { return field };
        let address = self.locate(field.VSPtr, field.VSOffset);
        if !address.is_null() {
            // SAFETY: the program gives VSBufSize as the size of the buffer at this address.
            unsafe { write(address, text.as_bytes(), field.VSBufSize) };
        }
        MQCHARV { VSLength: descriptor::clamped(text.len()), ..field }
    }
}

impl<T: Structure> Drop for Borrowed<T> {
    fn drop(&mut self) {
        let own = &self.value.as_bytes()[..self.len];
        // SAFETY: `read` has read this many bytes at this address, and the call has not returned
        // yet.
        unsafe {
            if std::slice::from_raw_parts(self.address, self.len) != own {
                self.address.copy_from_nonoverlapping(own.as_ptr(), self.len);
            }
        }
    }
}

pub fn version_length(lengths: &[i32], version: i32) -> Option<i32> {
    lengths.get(usize::try_from(version).ok()?.checked_sub(1)?).copied()
}

pub unsafe fn bytes<'a>(address: *const c_void, len: i32, reason: i32) -> Outcome<&'a [u8]> {
    match usize::try_from(len) {
        Ok(0) => Ok(&[]),
        Ok(len) if !address.is_null() => {
            // SAFETY: the pointer is not null, so it is valid for `len` bytes.
            Ok(unsafe { std::slice::from_raw_parts(address.cast(), len) })
        }
        _ => Err(failed(reason, "a required pointer is NULL, or a length is negative")),
    }
}

/// Reads UTF-8 text, without any NULs at its end.
pub unsafe fn text(address: *const c_void, len: i32, reason: i32) -> Outcome<String> {
    // SAFETY: the caller promises that `address` is null or valid for `len` bytes.
    let bytes = unsafe { bytes(address, len, reason) }?;
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_STRING);
    let text = text.ok_or_else(|| {
        failed(reason, format!("a string is longer than {MAX_STRING} bytes, or is not valid UTF-8"))
    })?;
    Ok(text.trim_end_matches('\0').into())
}

/// Writes as many items as `capacity` allows.
pub unsafe fn write<T: Copy>(address: *mut c_void, items: &[T], capacity: i32) {
    let len = items.len().min(capacity.try_into().unwrap_or(0));
    if len > 0 {
        // SAFETY: `address` has room for `capacity` items, and `len` is no more than that.
        unsafe {
            address
                .cast::<u8>()
                .copy_from_nonoverlapping(items.as_ptr().cast(), len * size_of::<T>())
        };
    }
}

/// Borrows a number that a call reads or sets. The result is a `Cell` because a program may pass
/// the same variable for two arguments.
pub unsafe fn borrow_number<'a>(address: *mut i32, reason: i32) -> Outcome<&'a Cell<i32>> {
    // SAFETY: the pointer is null or valid, and `Cell<i32>` has the layout of `i32`.
    unsafe { address.cast::<Cell<i32>>().as_ref() }
        .ok_or_else(|| failed(reason, "a required pointer argument is NULL"))
}
