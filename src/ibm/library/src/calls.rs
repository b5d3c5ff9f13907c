//! The entry points of the calls that take a connection handle.

use crate::handles::with_connection;
use crate::memory::{Borrowed, borrow_number, bytes, write};
use crate::report::run;
use std::ffi::c_void;
use xmitq_ibm_structures::*;
use xmitq_mqi_calls::{Connection, Outcome, VariableStrings, failed, warning};

const MAX_SELECTORS: i32 = 256;

/// A PMQLONG, through which a call returns a number.
type OutLong = *mut i32;
/// A PMQVOID, which points to a structure or a buffer.
type VoidPtr = *mut c_void;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQOPEN(
    hconn: i32,
    od: VoidPtr,
    options: i32,
    hobj: OutLong,
    code: OutLong,
    reason: OutLong,
) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        run("MQOPEN", code, reason, || {
            let hobj = borrow_number(hobj, MQRC_HOBJ_ERROR)?;
            hobj.set(MQHO_UNUSABLE_HOBJ);
            let handle = with_object(od, |od, strings| {
                with_connection(hconn, |connection| connection.open(od, strings, options))
            })?;
            hobj.set(handle);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQCLOSE(
    hconn: i32,
    hobj: OutLong,
    options: i32,
    code: OutLong,
    reason: OutLong,
) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        run("MQCLOSE", code, reason, || {
            let hobj = borrow_number(hobj, MQRC_HOBJ_ERROR)?;
            with_connection(hconn, |connection| connection.close(hobj.get(), options))?;
            hobj.set(MQHO_UNUSABLE_HOBJ);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQPUT(
    hconn: i32,
    hobj: i32,
    md: VoidPtr,
    pmo: VoidPtr,
    len: i32,
    buffer: VoidPtr,
    code: OutLong,
    reason: OutLong,
) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        run("MQPUT", code, reason, || {
            let mut md = read_descriptor(md)?;
            let mut pmo = Borrowed::read(pmo)?;
            let body = read_body(buffer, len)?;
            with_connection(hconn, |connection| {
                connection.put(hobj, &mut md.value, &mut pmo.value, body)
            })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQPUT1(
    hconn: i32,
    od: VoidPtr,
    md: VoidPtr,
    pmo: VoidPtr,
    len: i32,
    buffer: VoidPtr,
    code: OutLong,
    reason: OutLong,
) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        run("MQPUT1", code, reason, || {
            let mut md = read_descriptor(md)?;
            let mut pmo = Borrowed::read(pmo)?;
            let body = read_body(buffer, len)?;
            with_object(od, |od, strings| {
                with_connection(hconn, |connection| {
                    connection.put_one(od, strings, &mut md.value, &mut pmo.value, body)
                })
            })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQGET(
    hconn: i32,
    hobj: i32,
    md: VoidPtr,
    gmo: VoidPtr,
    capacity: i32,
    buffer: VoidPtr,
    len: OutLong,
    code: OutLong,
    reason: OutLong,
) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        run("MQGET", code, reason, || {
            let mut md = read_descriptor(md)?;
            let mut gmo = Borrowed::read(gmo)?;
            let size = check_buffer(buffer, capacity)?;
            let len = borrow_number(len, MQRC_DATA_LENGTH_ERROR)?;
            let deliver = |part: &[u8], full_len| {
                write(buffer, part, capacity);
                len.set(full_len);
            };
            with_connection(hconn, |connection| {
                connection.get(hobj, &mut md.value, &mut gmo.value, size, deliver)
            })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQINQ(
    hconn: i32,
    hobj: i32,
    count: i32,
    selectors: VoidPtr,
    number_capacity: i32,
    numbers: VoidPtr,
    text_capacity: i32,
    text: VoidPtr,
    code: OutLong,
    reason: OutLong,
) {
    let inquire = || {
        let checks = [
            (count < 0, MQRC_SELECTOR_COUNT_ERROR),
            (count > MAX_SELECTORS, MQRC_SELECTOR_LIMIT_EXCEEDED),
            (number_capacity < 0, MQRC_INT_ATTR_COUNT_ERROR),
            (number_capacity > 0 && numbers.is_null(), MQRC_INT_ATTRS_ARRAY_ERROR),
            (text_capacity < 0, MQRC_CHAR_ATTR_LENGTH_ERROR),
            (text_capacity > 0 && text.is_null(), MQRC_CHAR_ATTRS_ERROR),
        ];
        if let Some((_, reason)) = checks.into_iter().find(|&(applies, _)| applies) {
            return Err(failed(
                reason,
                "an argument is not valid; check for a negative count or length, a NULL attribute \
                 array, or too many selectors",
            ));
        }
        // SAFETY: the program's pointers are null or valid, by the crate's contract.
        let selectors = unsafe { bytes(selectors, count * 4, MQRC_SELECTOR_ERROR) }?;
        let selectors: Vec<_> =
            selectors.as_chunks().0.iter().map(|&bytes| i32::from_ne_bytes(bytes)).collect();
        let (all_numbers, all_text, outcome) =
            with_connection(hconn, |connection| connection.inquire(hobj, &selectors))?;
        // SAFETY: the program's pointers are null or valid, by the crate's contract.
        unsafe {
            write(numbers, &all_numbers, number_capacity);
            write(text, &all_text, text_capacity);
        }
        outcome?;
        let too_small = |reason| {
            Err(warning(
                reason,
                "IntAttrCount or CharAttrLength is too small for all of the requested attributes",
            ))
        };
        if all_numbers.len() > number_capacity as usize {
            return too_small(MQRC_INT_ATTR_COUNT_TOO_SMALL);
        }
        if all_text.len() > text_capacity as usize {
            return too_small(MQRC_CHAR_ATTRS_TOO_SHORT);
        }
        Ok(())
    };
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe { run("MQINQ", code, reason, inquire) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQSUB(
    hconn: i32,
    sd: VoidPtr,
    hobj: OutLong,
    hsub: OutLong,
    code: OutLong,
    reason: OutLong,
) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        run("MQSUB", code, reason, || {
            let hobj = borrow_number(hobj, MQRC_HOBJ_ERROR)?;
            let hsub = borrow_number(hsub, MQRC_HOBJ_ERROR)?;
            let mut sd = Borrowed::<MQSD>::read(sd)?;
            let mut queue = hobj.get();
            let mut strings = VariableStrings {
                object: sd.string(&sd.value.ObjectString, MQRC_OBJECT_STRING_ERROR)?,
                selection: sd.string(&sd.value.SelectionString, MQRC_SELECTION_STRING_ERROR)?,
                subscription: sd.string(&sd.value.SubName, MQRC_SUB_NAME_ERROR)?,
                resolved: None,
            };
            hsub.set(with_connection(hconn, |connection| {
                connection.subscribe(&mut sd.value, &mut strings, &mut queue)
            })?);
            hobj.set(queue);
            sd.value.ResObjectString =
                sd.write_string(sd.value.ResObjectString, strings.resolved.as_deref());
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQCMIT(hconn: i32, code: OutLong, reason: OutLong) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe { run("MQCMIT", code, reason, || with_connection(hconn, Connection::commit)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQBACK(hconn: i32, code: OutLong, reason: OutLong) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe { run("MQBACK", code, reason, || with_connection(hconn, Connection::back_out)) }
}

unsafe fn read_descriptor(address: VoidPtr) -> Outcome<Borrowed<MQMD>> {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    let mut md = unsafe { Borrowed::<MQMD>::read(address) }?;
    if md.value.Version == 1 {
        md.value.clear_extension();
    }
    Ok(md)
}

/// Checks a buffer's pointer and length, and returns the length.
fn check_buffer(buffer: VoidPtr, len: i32) -> Outcome<usize> {
    match usize::try_from(len) {
        Ok(1..) if buffer.is_null() => Err(failed(
            MQRC_BUFFER_ERROR,
            "the Buffer argument is NULL, but BufferLength is greater than 0",
        )),
        len => {
            len.map_err(|_| failed(MQRC_BUFFER_LENGTH_ERROR, "BufferLength must not be negative"))
        }
    }
}

unsafe fn read_body<'a>(buffer: VoidPtr, len: i32) -> Outcome<&'a [u8]> {
    check_buffer(buffer, len)?;
    // SAFETY: the program's buffer is valid for `len` bytes, by the crate's contract.
    unsafe { bytes(buffer, len, MQRC_BUFFER_ERROR) }
}

/// Passes the program's MQOD and its strings to `call`, and then writes the resolved topic back.
unsafe fn with_object<T>(
    address: VoidPtr,
    call: impl FnOnce(&mut MQOD, &mut VariableStrings) -> Outcome<T>,
) -> Outcome<T> {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        let mut od = Borrowed::<MQOD>::read(address)?;
        let mut strings = VariableStrings {
            object: od.string(&od.value.ObjectString, MQRC_OBJECT_STRING_ERROR)?,
            selection: od.string(&od.value.SelectionString, MQRC_SELECTION_STRING_ERROR)?,
            ..VariableStrings::default()
        };
        let outcome = call(&mut od.value, &mut strings);
        od.value.ResObjectString =
            od.write_string(od.value.ResObjectString, strings.resolved.as_deref());
        outcome
    }
}
