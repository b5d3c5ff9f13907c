//! The calls that take a connection.

use crate::handles::with;
use crate::memory::{Borrowed, bytes, number, write};
use crate::report::run;
use std::ffi::c_void;
use xmitq_mqi_calls::*;

const MAX_SELECTORS: i32 = 256;

type Out = *mut i32;
type Any = *mut c_void;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQOPEN(
    hconn: i32,
    od: Any,
    options: i32,
    hobj: Out,
    code: Out,
    reason: Out,
) {
    // SAFETY: the crate's contract.
    unsafe {
        run("MQOPEN", code, reason, || {
            let hobj = number(hobj, MQRC_HOBJ_ERROR)?;
            hobj.set(MQHO_UNUSABLE_HOBJ);
            let opened =
                with_object(od, |od, strings| with(hconn, |it| it.open(od, strings, options)));
            opened.map(|handle| hobj.set(handle))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQCLOSE(hconn: i32, hobj: Out, options: i32, code: Out, reason: Out) {
    // SAFETY: the crate's contract.
    unsafe {
        run("MQCLOSE", code, reason, || {
            let hobj = number(hobj, MQRC_HOBJ_ERROR)?;
            with(hconn, |it| it.close(hobj.get(), options)).map(|()| hobj.set(MQHO_UNUSABLE_HOBJ))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQPUT(
    hconn: i32,
    hobj: i32,
    md: Any,
    pmo: Any,
    len: i32,
    buffer: Any,
    code: Out,
    reason: Out,
) {
    // SAFETY: the crate's contract.
    unsafe {
        run("MQPUT", code, reason, || {
            let (mut md, mut pmo, body) =
                (descriptor(md)?, Borrowed::read(pmo)?, body(buffer, len)?);
            with(hconn, |it| it.put(hobj, &mut md.value, &mut pmo.value, body))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQPUT1(
    hconn: i32,
    od: Any,
    md: Any,
    pmo: Any,
    len: i32,
    buffer: Any,
    code: Out,
    reason: Out,
) {
    // SAFETY: the crate's contract.
    unsafe {
        run("MQPUT1", code, reason, || {
            let (mut md, mut pmo, body) =
                (descriptor(md)?, Borrowed::read(pmo)?, body(buffer, len)?);
            with_object(od, |od, strings| {
                with(hconn, |it| it.put_one(od, strings, &mut md.value, &mut pmo.value, body))
            })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQGET(
    hconn: i32,
    hobj: i32,
    md: Any,
    gmo: Any,
    room: i32,
    buffer: Any,
    len: Out,
    code: Out,
    reason: Out,
) {
    // SAFETY: the crate's contract.
    unsafe {
        run("MQGET", code, reason, || {
            let (mut md, mut gmo) = (descriptor(md)?, Borrowed::read(gmo)?);
            let (size, len) = (check_buffer(buffer, room)?, number(len, MQRC_DATA_LENGTH_ERROR)?);
            let deliver = |part: &[u8], whole| {
                write(buffer, part, room);
                len.set(whole);
            };
            with(hconn, |it| it.get(hobj, (&mut md.value, &mut gmo.value), size, deliver))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQINQ(
    hconn: i32,
    hobj: i32,
    count: i32,
    selectors: Any,
    number_room: i32,
    numbers: Any,
    text_room: i32,
    text: Any,
    code: Out,
    reason: Out,
) {
    let inquire = || {
        let problems = [
            (count < 0, MQRC_SELECTOR_COUNT_ERROR),
            (count > MAX_SELECTORS, MQRC_SELECTOR_LIMIT_EXCEEDED),
            (number_room < 0, MQRC_INT_ATTR_COUNT_ERROR),
            (number_room > 0 && numbers.is_null(), MQRC_INT_ATTRS_ARRAY_ERROR),
            (text_room < 0, MQRC_CHAR_ATTR_LENGTH_ERROR),
            (text_room > 0 && text.is_null(), MQRC_CHAR_ATTRS_ERROR),
        ];
        if let Some((_, reason)) = problems.into_iter().find(|problem| problem.0) {
            return Err(failed(reason, "a count or an array is not valid"));
        }
        // SAFETY: the crate's contract.
        let selectors = unsafe { bytes(selectors, count * 4, MQRC_SELECTOR_ERROR) }?;
        let selectors: Vec<_> =
            selectors.as_chunks().0.iter().map(|&it| i32::from_ne_bytes(it)).collect();
        let (all_numbers, all_text, outcome) = with(hconn, |it| it.inquire(hobj, &selectors))?;
        // SAFETY: the crate's contract.
        unsafe { (write(numbers, &all_numbers, number_room), write(text, &all_text, text_room)) };
        let fits = |len: usize, room: i32, reason| match len <= room as usize {
            true => Ok(()),
            false => {
                Err(Failure { completion: MQCC_WARNING, ..failed(reason, "not all of it fits") })
            }
        };
        outcome?;
        fits(all_numbers.len(), number_room, MQRC_INT_ATTR_COUNT_TOO_SMALL)?;
        fits(all_text.len(), text_room, MQRC_CHAR_ATTRS_TOO_SHORT)
    };
    // SAFETY: the crate's contract.
    unsafe { run("MQINQ", code, reason, inquire) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQSUB(hconn: i32, sd: Any, hobj: Out, hsub: Out, code: Out, reason: Out) {
    // SAFETY: the crate's contract.
    unsafe {
        run("MQSUB", code, reason, || {
            let (hobj, hsub) = (number(hobj, MQRC_HOBJ_ERROR)?, number(hsub, MQRC_HOBJ_ERROR)?);
            let (mut sd, mut queue) = (Borrowed::<MQSD>::read(sd)?, hobj.get());
            let mut strings = Strings {
                object: sd.string(&sd.value.ObjectString, MQRC_OBJECT_STRING_ERROR)?,
                selection: sd.string(&sd.value.SelectionString, MQRC_SELECTION_STRING_ERROR)?,
                subscription: sd.string(&sd.value.SubName, MQRC_SUB_NAME_ERROR)?,
                resolved: None,
            };
            hsub.set(with(hconn, |it| it.subscribe(&mut sd.value, &mut strings, &mut queue))?);
            hobj.set(queue);
            sd.value.ResObjectString =
                sd.write_string(sd.value.ResObjectString, strings.resolved.as_deref());
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQCMIT(hconn: i32, code: Out, reason: Out) {
    // SAFETY: the crate's contract.
    unsafe { run("MQCMIT", code, reason, || with(hconn, Connection::commit)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQBACK(hconn: i32, code: Out, reason: Out) {
    // SAFETY: the crate's contract.
    unsafe { run("MQBACK", code, reason, || with(hconn, Connection::back_out)) }
}

unsafe fn descriptor(address: Any) -> Outcome<Borrowed<MQMD>> {
    // SAFETY: the crate's contract.
    let mut md = unsafe { Borrowed::<MQMD>::read(address) }?;
    if md.value.Version == 1 {
        md.value.clear_extension();
    }
    Ok(md)
}

/// Returns its length.
fn check_buffer(buffer: Any, len: i32) -> Outcome<usize> {
    match usize::try_from(len) {
        Ok(1..) if buffer.is_null() => Err(failed(MQRC_BUFFER_ERROR, "the buffer is NULL")),
        len => len.map_err(|_| failed(MQRC_BUFFER_LENGTH_ERROR, "the buffer's length is negative")),
    }
}

unsafe fn body<'a>(buffer: Any, len: i32) -> Outcome<&'a [u8]> {
    // SAFETY: the crate's contract.
    check_buffer(buffer, len).and_then(|_| unsafe { bytes(buffer, len, MQRC_BUFFER_ERROR) })
}

unsafe fn with_object<T>(
    address: Any,
    call: impl FnOnce(&mut MQOD, &mut Strings) -> Outcome<T>,
) -> Outcome<T> {
    // SAFETY: the crate's contract.
    unsafe {
        let mut od = Borrowed::<MQOD>::read(address)?;
        let mut strings = Strings {
            object: od.string(&od.value.ObjectString, MQRC_OBJECT_STRING_ERROR)?,
            selection: od.string(&od.value.SelectionString, MQRC_SELECTION_STRING_ERROR)?,
            ..Strings::default()
        };
        let outcome = call(&mut od.value, &mut strings);
        od.value.ResObjectString =
            od.write_string(od.value.ResObjectString, strings.resolved.as_deref());
        outcome
    }
}
