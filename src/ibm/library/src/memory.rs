//! Reading and writing what a program's pointers lead to.

use std::ffi::{CStr, c_void};
use std::ptr::with_exposed_provenance_mut;
use xmitq_mqi_calls::*;

/// IBM's limit on a topic, a selector or a name, and more than any of ours.
const MAX_STRING: usize = 10_240;

/// A structure that begins with its id and its version.
pub trait Versioned: Structure {
    const ID: &[u8; 4];
    /// Of each version, from the first.
    const LENGTHS: &[i32];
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

/// A copy of a program's structure. Dropping it writes back what has changed, as far as its version goes.
pub struct Borrowed<T: Structure> {
    pub value: T,
    address: *mut u8,
    len: usize,
}

impl<T: Versioned> Borrowed<T> {
    pub unsafe fn read(address: *mut c_void) -> Outcome<Self> {
        let wrong = || {
            failed(T::REASON, "the structure is missing, or its StrucId or Version is not valid")
        };
        // SAFETY: the crate's contract. Every version has these two fields.
        let start = unsafe { bytes(address, 8, T::REASON) }?;
        let version =
            start.strip_prefix(T::ID).and_then(|it| it.try_into().ok()).map(i32::from_ne_bytes);
        let len = version.and_then(|it| length_of(T::LENGTHS, it)).ok_or_else(wrong)?;
        // SAFETY: the crate's contract.
        let whole = unsafe { bytes(address, len, T::REASON) }?;
        Ok(Self { value: T::from_prefix(whole), address: address.cast(), len: whole.len() })
    }
}

impl<T: Structure> Borrowed<T> {
    /// For a field that is given as a pointer, or else as an offset from this structure. Null if neither.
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
                // SAFETY: the crate's contract, and the pointer is not null.
                descriptor::clamped(unsafe { CStr::from_ptr(address.cast()) }.count_bytes())
            }
            len => len,
        };
        if len != 0 && ![MQCCSI_APPL, MQCCSI_Q_MGR, descriptor::UTF_8].contains(&field.VSCCSID) {
            return Err(failed(reason, "only UTF-8 is supported as VSCCSID"));
        }
        // SAFETY: the crate's contract.
        unsafe { text(address, len, reason) }
    }

    /// Returns the field as it is to be.
    pub unsafe fn write_string(&self, field: MQCHARV, text: Option<&str>) -> MQCHARV {
        let (address, Some(text)) = (self.locate(field.VSPtr, field.VSOffset), text) else {
            return field;
        };
        if !address.is_null() {
            // SAFETY: the crate's contract.
            unsafe { write(address, text.as_bytes(), field.VSBufSize) };
        }
        MQCHARV { VSLength: descriptor::clamped(text.len()), ..field }
    }
}

impl<T: Structure> Drop for Borrowed<T> {
    fn drop(&mut self) {
        let own = &self.value.as_bytes()[..self.len];
        // SAFETY: so many bytes have been read from there.
        unsafe {
            if std::slice::from_raw_parts(self.address, self.len) != own {
                self.address.copy_from_nonoverlapping(own.as_ptr(), self.len);
            }
        }
    }
}

pub fn length_of(lengths: &[i32], version: i32) -> Option<i32> {
    lengths.get(usize::try_from(version).ok()?.checked_sub(1)?).copied()
}

pub unsafe fn bytes<'a>(address: *const c_void, len: i32, reason: i32) -> Outcome<&'a [u8]> {
    match usize::try_from(len) {
        Ok(0) => Ok(&[]),
        Ok(len) if !address.is_null() => {
            // SAFETY: the crate's contract, and the pointer is not null.
            Ok(unsafe { std::slice::from_raw_parts(address.cast(), len) })
        }
        _ => Err(failed(reason, "a pointer is NULL, or a length is negative")),
    }
}

/// A last NUL is no part of it.
pub unsafe fn text(address: *const c_void, len: i32, reason: i32) -> Outcome<String> {
    // SAFETY: the crate's contract.
    let bytes = unsafe { bytes(address, len, reason) }?;
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_STRING);
    let text = text.ok_or_else(|| failed(reason, "a string is too long, or is not UTF-8"))?;
    Ok(text.trim_end_matches('\0').into())
}

/// As much as there is `room` for.
pub unsafe fn write<T: Copy>(address: *mut c_void, items: &[T], room: i32) {
    let len = items.len().min(room.try_into().unwrap_or(0));
    if len > 0 {
        // SAFETY: the crate's contract.
        unsafe {
            address
                .cast::<u8>()
                .copy_from_nonoverlapping(items.as_ptr().cast(), len * size_of::<T>())
        };
    }
}

/// For a number that a call reads or sets.
pub unsafe fn number<'a>(address: *mut i32, reason: i32) -> Outcome<&'a Cell> {
    // SAFETY: the crate's contract. A cell, since a program may pass one variable twice.
    unsafe { address.cast::<Cell>().as_ref() }.ok_or_else(|| failed(reason, "a pointer is NULL"))
}

pub type Cell = std::cell::Cell<i32>;
