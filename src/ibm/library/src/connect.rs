//! The entry points of MQCONN, MQCONNX and MQDISC.

use crate::memory::{Borrowed, borrow_number, bytes, text, version_length};
use crate::{handles, report};
use std::ffi::{c_char, c_void};
use xmitq_ibm_structures::*;
use xmitq_mqi_calls::{ConnectRequest, Connection, Outcome, failed, warning};

const MQCD_LENGTHS: [i32; 12] = [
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
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        report::run("MQCONN", code, reason, || {
            connect(name, handle, || Ok(ConnectRequest::default()))
        })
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
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe { report::run("MQCONNX", code, reason, || connect(name, handle, || read_request(cno))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn MQDISC(handle: *mut i32, code: *mut i32, reason: *mut i32) {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    unsafe {
        report::run("MQDISC", code, reason, || {
            let handle = borrow_number(handle, MQRC_HCONN_ERROR)?;
            let connection = handles::remove(handle.get())?;
            handle.set(MQHC_UNUSABLE_HCONN);
            connection.disconnect()
        })
    }
}

unsafe fn connect(
    name: *const c_char,
    handle: *mut i32,
    request: impl FnOnce() -> Outcome<ConnectRequest>,
) -> Outcome {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    let (handle, manager) =
        unsafe { (borrow_number(handle, MQRC_HCONN_ERROR)?, read_manager_name(name)) };
    handle.set(MQHC_UNUSABLE_HCONN);
    let request = ConnectRequest { manager, ..request()? };
    if let Some(existing) = handles::existing(&request) {
        handle.set(existing);
        return Err(warning(
            MQRC_ALREADY_CONNECTED,
            "this thread is already connected to the queue manager, so the existing handle is \
             returned",
        ));
    }
    let connection = Connection::connect(&request)?;
    handle.set(handles::add(&request, connection));
    Ok(())
}

/// Reads a queue manager's name, which has 48 characters unless a NUL ends it sooner.
unsafe fn read_manager_name(name: *const c_char) -> String {
    if name.is_null() {
        return String::new();
    }
    // SAFETY: the name is valid for 48 bytes or up to a NUL, and nothing past a NUL is read.
    let bytes = (0..48).map(|index| unsafe { name.cast::<u8>().add(index).read() });
    let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).trim_end().into()
}

unsafe fn read_request(address: *mut c_void) -> Outcome<ConnectRequest> {
    // SAFETY: `address` is the program's MQCNO, which the crate's contract makes valid or null.
    let borrowed = unsafe { Borrowed::<MQCNO>::read(address) }?;
    let cno = &borrowed.value;
    let locate = |pointer, offset| {
        Some(borrowed.locate(pointer, offset)).filter(|address| !address.is_null())
    };
    if cno.CCDTUrlLength != 0 || locate(cno.BalanceParmsPtr, cno.BalanceParmsOffset).is_some() {
        return Err(failed(
            MQRC_CNO_ERROR,
            "channel tables (CCDTUrl) and balancing options (BalanceParms) in MQCNO are not \
             supported",
        ));
    }
    let mut request = ConnectRequest {
        options: cno.Options,
        application: cno.ApplName.unless_blank(),
        ..ConnectRequest::default()
    };
    // SAFETY: the crate's contract covers the structures that the MQCNO points to.
    unsafe {
        if let Some(address) = locate(cno.ClientConnPtr, cno.ClientConnOffset) {
            request.channel = Some(read_channel_definition(address)?);
        }
        if let Some(address) = locate(cno.SSLConfigPtr, cno.SSLConfigOffset) {
            request.tls = Some(Borrowed::read(address)?.value);
        }
        if let Some(address) = locate(cno.SecurityParmsPtr, cno.SecurityParmsOffset) {
            request.credentials = read_credentials(address)?;
        }
    }
    Ok(request)
}

/// Reads an MQCD. Unlike the other structures it has no StrucId, and its Version follows its name.
unsafe fn read_channel_definition(address: *mut c_void) -> Outcome<MQCD> {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    let read = |len| unsafe { bytes(address, len, MQRC_CD_ERROR) }.map(MQCD::from_prefix);
    let len = version_length(&MQCD_LENGTHS, read(MQCD_LENGTH_1)?.Version);
    read(len.ok_or_else(|| failed(MQRC_CD_ERROR, "Version in MQCD is not valid"))?)
}

/// Returns the user and the password in an MQCSP, or `None` if it names no user.
unsafe fn read_credentials(address: *mut c_void) -> Outcome<Option<(String, String)>> {
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
    let borrowed = unsafe { Borrowed::<MQCSP>::read(address) }?;
    // SAFETY: the program's pointers are null or valid, by the crate's contract.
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
        _ => Err(failed(
            MQRC_CSP_ERROR,
            "AuthenticationType in MQCSP must be MQCSP_AUTH_USER_ID_AND_PWD or MQCSP_AUTH_NONE",
        )),
    }
}
