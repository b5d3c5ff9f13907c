//! Accounts, owners and access lists.

use super::bool_result;
use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Pipes::ImpersonateNamedPipeClient;
use windows_sys::Win32::System::Threading::*;

/// A security identifier, in a buffer that is aligned as Windows requires and can hold the longest
/// one.
#[derive(Clone, Default, PartialEq)]
pub struct Sid([u32; SECURITY_MAX_SID_SIZE as usize / 4]);

/// A block that Windows has allocated, such as a security descriptor.
pub struct Allocated(pub *mut c_void);

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or came from a call whose result LocalFree must free.
        unsafe { LocalFree(self.0) };
    }
}

fn to_wide_c_string(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

impl Sid {
    /// # Safety
    /// `sid` is valid.
    unsafe fn copy(sid: PSID) -> io::Result<Self> {
        let mut copy = Self::default();
        // SAFETY: the copy has the stated size.
        bool_result(unsafe { CopySid(SECURITY_MAX_SID_SIZE, copy.0.as_mut_ptr().cast(), sid) })?;
        Ok(copy)
    }

    /// Returns a pointer that may be passed only to calls that read it.
    fn raw(&self) -> PSID {
        self.0.as_ptr().cast_mut().cast()
    }

    fn from_token(token: &OwnedHandle) -> io::Result<Self> {
        let mut user = [0usize; 32];
        let mut len = 0;
        let to = user.as_mut_ptr().cast::<c_void>();
        let capacity = size_of_val(&user) as u32;
        // SAFETY: the buffer has that capacity, and then starts with a TOKEN_USER that points into it.
        unsafe {
            bool_result(GetTokenInformation(
                token.as_raw_handle(),
                TokenUser,
                to,
                capacity,
                &mut len,
            ))?;
            Self::copy((*to.cast::<TOKEN_USER>()).User.Sid)
        }
    }

    /// Returns the SID of this process's user.
    pub fn own() -> io::Result<Self> {
        let mut token = null_mut();
        // SAFETY: on success, the token is a new handle.
        Self::from_token(&unsafe {
            bool_result(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
            OwnedHandle::from_raw_handle(token)
        })
    }

    pub fn owner_of(object: impl AsHandle) -> io::Result<Self> {
        let object = object.as_handle().as_raw_handle();
        let requested_info = OWNER_SECURITY_INFORMATION;
        let mut owner = null_mut();
        let mut owner_descriptor = Allocated(null_mut());
        let none = null_mut();
        // SAFETY: the handle is open, and the owner points into `owner_descriptor`, which outlives
        // the copying.
        unsafe {
            match GetSecurityInfo(
                object,
                SE_FILE_OBJECT,
                requested_info,
                &mut owner,
                null_mut(),
                none,
                none,
                &mut owner_descriptor.0,
            ) {
                0 if !owner.is_null() => Self::copy(owner),
                0 => Ok(Self::default()),
                code => Err(io::Error::from_raw_os_error(code as i32)),
            }
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes: Vec<_> = self.0.iter().flat_map(|part| part.to_le_bytes()).collect();
        bytes.truncate(8 + 4 * usize::from(bytes[1]));
        bytes
    }

    /// Returns the usual text form, such as S-1-5-18.
    pub fn text(&self) -> String {
        let [revision, count, ..] = self.0[0].to_le_bytes();
        let authority = self.0[1].swap_bytes();
        let parts = self.0[2..].iter().take(count.into());
        parts.fold(format!("S-{revision}-{authority}"), |text, part| format!("{text}-{part}"))
    }

    /// Looks up the account's name, as DOMAIN\user. This may wait for a domain controller.
    pub fn name(&self) -> Option<String> {
        const CAPACITY: usize = 257;
        let mut user = [0; CAPACITY];
        let mut domain = [0; CAPACITY];
        let mut kind = 0;
        let mut user_len = CAPACITY as u32;
        let mut domain_len = CAPACITY as u32;
        // SAFETY: the SID is valid, and each buffer has the stated size.
        let found = unsafe {
            LookupAccountSidW(
                null(),
                self.raw(),
                user.as_mut_ptr(),
                &mut user_len,
                domain.as_mut_ptr(),
                &mut domain_len,
                &mut kind,
            )
        };
        bool_result(found).ok()?;
        let text = |part: &[u16], len: u32| String::from_utf16(part.get(..len as usize)?).ok();
        Some(format!("{}\\{}", text(&domain, domain_len)?, text(&user, user_len)?))
    }
}

/// Returns the user who wrote what was last read from the pipe, and whether that user is an
/// administrator.
pub fn client_of(pipe: impl AsHandle) -> io::Result<(Sid, bool)> {
    let mut token = null_mut();
    // SAFETY: the pipe is open, and on success the token is a new handle.
    let token = unsafe {
        bool_result(ImpersonateNamedPipeClient(pipe.as_handle().as_raw_handle()))?;
        let opened = bool_result(OpenThreadToken(GetCurrentThread(), TOKEN_QUERY, 1, &mut token));
        // A thread that stayed another user would do the agent's work as that user.
        if RevertToSelf() == 0 {
            std::process::abort();
        }
        opened.map(|()| OwnedHandle::from_raw_handle(token))?
    };
    let mut group = Sid::default();
    let mut len = SECURITY_MAX_SID_SIZE;
    let mut is_member = 0;
    // SAFETY: the group has the stated size, and is valid once the first call has succeeded.
    unsafe {
        let to = group.0.as_mut_ptr().cast();
        bool_result(CreateWellKnownSid(WinBuiltinAdministratorsSid, null_mut(), to, &mut len))?;
        bool_result(CheckTokenMembership(token.as_raw_handle(), group.raw(), &mut is_member))?;
    }
    Ok((Sid::from_token(&token)?, is_member != 0))
}

/// Builds a security descriptor that gives all rights to the system, administrators and this user.
/// `more` has any further entries, in SDDL.
pub fn descriptor(owner: Option<&Sid>, more: &str) -> io::Result<Allocated> {
    let own = Sid::own()?.text();
    let owner = owner.map(|sid| format!("O:{}", sid.text())).unwrap_or_default();
    let text = to_wide_c_string(format!(
        "{owner}D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;{own}){more}"
    ));
    let mut allocated = Allocated(null_mut());
    // SAFETY: the text ends with a zero.
    bool_result(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut allocated.0,
            null_mut(),
        )
    })?;
    Ok(allocated)
}

/// Gives a new file or folder the rights of [`descriptor`], in place of those that it has
/// inherited.
pub fn restrict(path: &Path, more: &str) -> io::Result<()> {
    let path = to_wide_c_string(path);
    let descriptor = descriptor(None, more)?;
    // SAFETY: the path ends with a zero, and the descriptor is valid.
    bool_result(unsafe { SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, descriptor.0) })
}
