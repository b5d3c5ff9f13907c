//! The named pipe through which commands reach the agent. It gets a new name at each start, so that
//! nobody can take the name first. A file in the data directory holds that name.

use super::security::{self, Sid};
use crate::Account;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::IntoRawHandle;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::windows::named_pipe::{NamedPipeClient, NamedPipeServer, ServerOptions};
use windows_sys::Win32::Foundation::{ERROR_PIPE_BUSY, GENERIC_READ};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::*;

pub const APPLICATION_TYPE: &str = "windows";
/// How long to wait for a free instance of the pipe, and for the first byte on it.
const PIPE_TIMEOUT: Duration = Duration::from_secs(8);

pub type Accepted = NamedPipeServer;

pub struct Listener {
    name: String,
    /// The owner of the file, who must also own the pipe.
    owner: Sid,
    /// The instance of the pipe that waits for the next client.
    waiting: NamedPipeServer,
}

pub fn path(data_dir: &Path) -> PathBuf {
    data_dir.join("xmitq.pipe")
}

fn pipe_name(id: &str) -> String {
    format!(r"\\.\pipe\xmitq-{id}")
}

/// Creates an instance of the pipe. Any user may read and write it. Other users may not add an
/// instance, because they could then pose as the agent.
fn create_instance(name: &str, owner: &Sid, is_first: bool) -> io::Result<NamedPipeServer> {
    let rights = FILE_GENERIC_READ | FILE_WRITE_DATA;
    let descriptor = security::descriptor(Some(owner), &format!("(A;;{rights:#x};;;AU)"))?;
    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    };
    let options = ServerOptions::new().first_pipe_instance(is_first).clone();
    // SAFETY: the attributes and their descriptor are valid throughout the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

impl Listener {
    pub fn bind(data_dir: &Path) -> io::Result<Self> {
        let id = uuid::Uuid::new_v4().to_string();
        let path = path(data_dir);
        let _ = fs::remove_file(&path);
        let mut file = File::create_new(&path)?;
        let name = pipe_name(&id);
        let owner = Sid::owner_of(&file)?;
        let waiting = create_instance(&name, &owner, true)?;
        // This SDDL entry lets every authenticated user read the file.
        security::restrict(&path, "(A;;FR;;;AU)")?;
        file.write_all(id.as_bytes()).map(|()| Self { name, owner, waiting })
    }

    pub async fn accept(&mut self) -> io::Result<Accepted> {
        let connected = self.waiting.connect().await;
        let taken =
            std::mem::replace(&mut self.waiting, create_instance(&self.name, &self.owner, false)?);
        connected.map(|()| taken)
    }
}

/// This does nothing, because Windows lets users pass through folders that they cannot read.
pub fn allow_other_users(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Returns the client's account. Windows identifies a client only once something has been read from
/// it, so each client sends a byte first.
pub async fn identify(pipe: &mut Accepted) -> io::Result<Account> {
    tokio::time::timeout(PIPE_TIMEOUT, pipe.read_u8()).await??;
    let (sid, is_administrator) = security::client_of(&*pipe)?;
    let id = sid.bytes();
    let is_privileged = is_administrator || sid == Sid::own()?;
    let name = tokio::task::spawn_blocking(move || sid.name().unwrap_or(sid.text())).await?;
    Ok(Account { name, id, is_privileged })
}

/// Whether this [`Account::id`] is the agent's own user's. The id does not show whether a user is
/// an administrator.
pub fn is_privileged(id: &[u8]) -> bool {
    Sid::own().is_ok_and(|own| own.bytes() == id)
}

pub async fn connect(data_dir: &Path) -> io::Result<NamedPipeClient> {
    let mut file = File::open(path(data_dir))?;
    let mut id = String::new();
    let started = Instant::now();
    file.read_to_string(&mut id)?;
    let mut pipe = loop {
        match open(&pipe_name(&id)) {
            Err(error)
                if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32)
                    && started.elapsed() < PIPE_TIMEOUT =>
            {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            opened => break opened?,
        }
    };
    // Anyone can create a pipe with the name that a dead agent has left behind.
    if Sid::owner_of(&pipe)? != Sid::owner_of(&file)? {
        return Err(io::Error::other(
            "this file names a pipe that is not the agent's pipe: the pipe and the file have \
             different owners",
        ));
    }
    pipe.write_u8(0).await.map(|()| pipe)
}

/// Opens the pipe with the least access needed. The usual write access includes the right to add an
/// instance, which clients do not have.
fn open(name: &str) -> io::Result<NamedPipeClient> {
    let pipe = File::options()
        .access_mode(GENERIC_READ | FILE_WRITE_DATA)
        .custom_flags(FILE_FLAG_OVERLAPPED)
        .security_qos_flags(SECURITY_IDENTIFICATION)
        .open(name)?;
    // SAFETY: the handle is an overlapped pipe, and nothing else owns it.
    unsafe { NamedPipeClient::from_raw_handle(pipe.into_raw_handle()) }
}
