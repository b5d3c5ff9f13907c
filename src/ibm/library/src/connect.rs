//! MQCONN, MQCONNX and MQDISC.

use crate::memory::{Borrowed, bytes, length_of, number, text};
use crate::{handles, report};
use std::ffi::{c_char, c_void};
use xmitq_mqi_calls::*;

const DEFINITION_LENGTHS: [i32; 12] = [
    MQCD_LENGTH_1,
    MQCD_LENGTH_2,
    MQCD_LENGTH_3,
    MQCD_LENGTH_4,
    MQCD_LENGTH_5,
    MQCD_LENGTH_6,
    MQCD_LENGTH_7,
    MQCD_LENGTH_8,
    MQCD_LENGTH_9,
    MQCD_LENGTH_10,
    MQCD_LENGTH_11,
    MQCD_LENGTH_12,
];

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQCONN(
    name: *const c_char,
    handle: *mut i32,
    code: *mut i32,
    reason: *mut i32,
) {
    // SAFETY: the crate's contract.
    unsafe {
        report::run("MQCONN", code, reason, || connect(name, handle, || Ok(Request::default())))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQCONNX(
    name: *const c_char,
    cno: *mut c_void,
    handle: *mut i32,
    code: *mut i32,
    reason: *mut i32,
) {
    // SAFETY: the crate's contract.
    unsafe { report::run("MQCONNX", code, reason, || connect(name, handle, || request(cno))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQDISC(handle: *mut i32, code: *mut i32, reason: *mut i32) {
    // SAFETY: the crate's contract.
    unsafe {
        report::run("MQDISC", code, reason, || {
            let handle = number(handle, MQRC_HCONN_ERROR)?;
            let connection = handles::remove(handle.get())?;
            handle.set(MQHC_UNUSABLE_HCONN);
            connection.disconnect()
        })
    }
}

unsafe fn connect(
    name: *const c_char,
    handle: *mut i32,
    request: impl FnOnce() -> Outcome<Request>,
) -> Outcome {
    // SAFETY: the crate's contract.
    let (handle, manager) = unsafe { (number(handle, MQRC_HCONN_ERROR)?, manager(name)) };
    handle.set(MQHC_UNUSABLE_HCONN);
    let request = Request { manager, ..request()? };
    if let Some(existing) = handles::existing(&request) {
        handle.set(existing);
        let already = failed(MQRC_ALREADY_CONNECTED, "this thread has that connection already");
        return Err(Failure { completion: MQCC_WARNING, ..already });
    }
    Connection::connect(&request).map(|connection| handle.set(handles::add(&request, connection)))
}

/// It has 48 characters, unless a NUL ends it sooner.
unsafe fn manager(name: *const c_char) -> String {
    let places = if name.is_null() { 0..0 } else { 0..48 };
    // SAFETY: the crate's contract, and nothing is read past a NUL.
    let all =
        places.map(|at| unsafe { name.cast::<u8>().add(at).read() }).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&all.collect::<Vec<_>>()).trim_end().into()
}

unsafe fn request(address: *mut c_void) -> Outcome<Request> {
    // SAFETY: the crate's contract.
    let borrowed = unsafe { Borrowed::<MQCNO>::read(address) }?;
    let (cno, at) = (&borrowed.value, |pointer, offset| {
        Some(borrowed.locate(pointer, offset)).filter(|it| !it.is_null())
    });
    if cno.CCDTUrlLength != 0 || at(cno.BalanceParmsPtr, cno.BalanceParmsOffset).is_some() {
        return Err(failed(MQRC_CNO_ERROR, "a channel table and balancing are not supported"));
    }
    // SAFETY: the crate's contract.
    unsafe {
        Ok(Request {
            manager: String::new(),
            options: cno.Options,
            channel: at(cno.ClientConnPtr, cno.ClientConnOffset)
                .map(|it| definition(it))
                .transpose()?,
            tls: at(cno.SSLConfigPtr, cno.SSLConfigOffset)
                .map(|it| Borrowed::read(it).map(|it| it.value))
                .transpose()?,
            credentials: at(cno.SecurityParmsPtr, cno.SecurityParmsOffset)
                .map_or(Ok(None), |it| credentials(it))?,
            application: cno.ApplName.unless_blank(),
        })
    }
}

/// It has no id, and its version comes after its name.
unsafe fn definition(address: *mut c_void) -> Outcome<MQCD> {
    // SAFETY: the crate's contract.
    let read = |len| unsafe { bytes(address, len, MQRC_CD_ERROR) }.map(MQCD::from_prefix);
    let len = length_of(&DEFINITION_LENGTHS, read(MQCD_LENGTH_1)?.Version);
    read(len.ok_or_else(|| failed(MQRC_CD_ERROR, "its Version is not valid"))?)
}

unsafe fn credentials(address: *mut c_void) -> Outcome<Option<(String, String)>> {
    // SAFETY: the crate's contract.
    let borrowed = unsafe { Borrowed::<MQCSP>::read(address) }?;
    // SAFETY: the crate's contract.
    let read = |pointer, offset, len| unsafe {
        text(borrowed.locate(pointer, offset), len, MQRC_CSP_ERROR)
    };
    match borrowed.value {
        MQCSP { AuthenticationType: MQCSP_AUTH_NONE, .. } => Ok(None),
        csp @ MQCSP { AuthenticationType: MQCSP_AUTH_USER_ID_AND_PWD, .. } => {
            let user = read(csp.CSPUserIdPtr, csp.CSPUserIdOffset, csp.CSPUserIdLength)?;
            let password = read(csp.CSPPasswordPtr, csp.CSPPasswordOffset, csp.CSPPasswordLength)?;
            Ok((!user.is_empty()).then_some((user, password)))
        }
        _ => Err(failed(MQRC_CSP_ERROR, "only a user and a password are supported")),
    }
}
