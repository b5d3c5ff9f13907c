//! SQLite's own file layer, but each page is sealed as it is written and checked as it is read.

use super::seal::{self, Health, PAGE, Page, SEAL};
use rusqlite::ffi::*;
use rusqlite::{Connection, OpenFlags};
use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Once;

const NAME: &CStr = c"xmitq";
/// A frame of the log is a header and a page.
const FRAME: usize = 24 + PAGE;
/// Where the first page says how many bytes each page keeps free at its end.
const RESERVED_AT: usize = 20;

thread_local! {
    static FINDINGS: RefCell<Vec<Health>> = const { RefCell::new(Vec::new()) };
}

/// The kinds of damage that this thread's reads have met and got past since the last call.
pub fn take_findings() -> Vec<Health> {
    FINDINGS.take()
}

pub fn open(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(register);
    Connection::open_with_flags_and_vfs(path, flags, NAME)
}

/// Call it before a new database is first written.
pub fn make_room_for_seals(db: &Connection) {
    let mut bytes = SEAL as c_int;
    // SAFETY: the connection is open, and this operation takes a pointer to an int.
    unsafe {
        sqlite3_file_control(
            db.handle(),
            c"main".as_ptr(),
            SQLITE_FCNTL_RESERVE_BYTES,
            (&raw mut bytes).cast(),
        );
    }
}

/// Lies behind the system layer's own state in each file. The file's methods point to it.
#[repr(C)]
struct Layer {
    methods: sqlite3_io_methods,
    system: sqlite3_io_methods,
}

fn layer_offset(system: &sqlite3_vfs) -> usize {
    (system.szOsFile as usize).next_multiple_of(align_of::<Layer>())
}

/// If it fails, opening says that there is no such layer.
fn register() {
    // SAFETY: the default layer is a static of SQLite's, and the copy is leaked, so both last for ever.
    // The system layer's methods do not use `pAppData`, except `xOpen`, which is given its own.
    unsafe {
        let default = sqlite3_vfs_find(std::ptr::null());
        let Some(&system) = default.as_ref() else { return };
        let ours = sqlite3_vfs {
            szOsFile: (layer_offset(&system) + size_of::<Layer>()) as c_int,
            pNext: null_mut(),
            zName: NAME.as_ptr(),
            pAppData: default.cast(),
            xOpen: Some(open_file),
            ..system
        };
        sqlite3_vfs_register(Box::into_raw(Box::new(ours)), 0);
    }
}

unsafe extern "C" fn open_file(
    vfs: *mut sqlite3_vfs,
    name: sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: `vfs` is the one from `register`, so `file` has room for a `Layer` at its offset. SQLite
    // aligns a file to 8 bytes, and does not move it while it is open. One that opened has methods.
    unsafe {
        let system = (*vfs).pAppData.cast::<sqlite3_vfs>();
        let code = (*system)
            .xOpen
            .map_or(SQLITE_CANTOPEN, |open| open(system, name, file, flags, granted));
        if code == SQLITE_OK && flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL) != 0 {
            let (layer, system) =
                (file.byte_add(layer_offset(&*system)).cast::<Layer>(), *(*file).pMethods);
            let methods = sqlite3_io_methods {
                xRead: Some(read),
                xWrite: Some(write),
                xDeviceCharacteristics: Some(characteristics),
                ..system
            };
            layer.write(Layer { methods, system });
            (*file).pMethods = layer.cast();
        }
        code
    }
}

/// # Safety
/// `open_file` must have given `file` its methods, and it must be open for as long as the result is used.
unsafe fn system<'a>(file: *mut sqlite3_file) -> &'a sqlite3_io_methods {
    // SAFETY: those methods are the first field of a `Layer`.
    unsafe { &(*(*file).pMethods.cast::<Layer>()).system }
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    len: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: SQLite calls this on an open file that has our methods, with `len` bytes of room, all of
    // which a read that succeeds has filled.
    let bytes = unsafe {
        match system(file).xRead.map_or(SQLITE_IOERR, |read| read(file, buffer, len, offset)) {
            SQLITE_OK => std::slice::from_raw_parts_mut(buffer.cast::<u8>(), len as usize),
            // SQLite would call the database malformed, though the disk may only be away for a moment.
            SQLITE_IOERR_CORRUPTFS => return SQLITE_IOERR_READ,
            code => return code,
        }
    };
    if is_usable(bytes, offset) { SQLITE_OK } else { SQLITE_IOERR_DATA }
}

fn is_usable(bytes: &mut [u8], offset: i64) -> bool {
    let len = bytes.len();
    let Some(page) = bytes.last_chunk_mut().filter(|_| matches!(len, PAGE | FRAME)) else {
        return true;
    };
    match seal::check(page) {
        Health::Sound => {}
        // The log is being recovered, and its end may be torn. SQLite's checksum decides.
        Health::Damaged | Health::ContentDamaged if len == FRAME => {}
        // It is no database of this format, as its header will show.
        Health::Damaged if offset == 0 && usize::from(page[RESERVED_AT]) != SEAL => {}
        Health::Damaged => return false,
        found => FINDINGS
            .with_borrow_mut(|all| all.extend(Some(found).filter(|found| !all.contains(found)))),
    }
    true
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    buffer: *const c_void,
    len: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: SQLite calls this on an open file that has our methods, with `len` bytes to read. The
    // sealed copy is as long, and outlives the call.
    unsafe {
        let mut page = (len as usize == PAGE).then(|| buffer.cast::<Page>().read());
        page.iter_mut().for_each(seal::seal);
        let buffer = page.as_ref().map_or(buffer, |page| page.as_ptr().cast());
        system(file).xWrite.map_or(SQLITE_IOERR, |write| write(file, buffer, len, offset))
    }
}

/// SQLite would otherwise read parts of pages, which cannot be checked.
unsafe extern "C" fn characteristics(file: *mut sqlite3_file) -> c_int {
    // SAFETY: SQLite calls this on an open file that has our methods.
    unsafe {
        system(file).xDeviceCharacteristics.map_or(0, |ask| ask(file)) & !SQLITE_IOCAP_SUBPAGE_READ
    }
}
