//! The named pipe through which commands reach the agent. Its name is new at each start, so that
//! nobody can take it first, and stands in a file in the data directory.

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
/// For a free instance of the pipe, and for the first byte on it.
const PATIENCE: Duration = Duration::from_secs(8);

pub type Accepted = NamedPipeServer;

pub struct Listener {
    name: String,
    /// Of the file, and so of the pipe.
    owner: Sid,
    waiting: NamedPipeServer,
}

pub fn path(data_dir: &Path) -> PathBuf {
    data_dir.join("xmitq.pipe")
}

fn pipe_name(id: &str) -> String {
    format!(r"\\.\pipe\xmitq-{id}")
}

/// Any user may read and write. None may add an instance, and so pass for the agent.
fn instance(name: &str, owner: &Sid, is_first: bool) -> io::Result<NamedPipeServer> {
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
        let (id, path) = (uuid::Uuid::new_v4().to_string(), path(data_dir));
        let _ = fs::remove_file(&path);
        let mut file = File::create_new(&path)?;
        let (name, owner) = (pipe_name(&id), Sid::owner_of(&file)?);
        let waiting = instance(&name, &owner, true)?;
        security::restrict(&path, "(A;;FR;;;AU)")?;
        file.write_all(id.as_bytes()).map(|()| Self { name, owner, waiting })
    }

    pub async fn accept(&mut self) -> io::Result<Accepted> {
        let connected = self.waiting.connect().await;
        let taken = std::mem::replace(&mut self.waiting, instance(&self.name, &self.owner, false)?);
        connected.map(|()| taken)
    }
}

/// Windows lets users pass through folders that they cannot read.
pub fn let_users_in(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Windows names a caller only once something of it has been read, so each sends a byte first.
pub async fn identify(pipe: &mut Accepted) -> io::Result<Account> {
    tokio::time::timeout(PATIENCE, pipe.read_u8()).await??;
    let (sid, is_administrator) = security::client_of(&*pipe)?;
    let (id, is_privileged) = (sid.bytes(), is_administrator || sid == Sid::own()?);
    let name = tokio::task::spawn_blocking(move || sid.name().unwrap_or(sid.text())).await?;
    Ok(Account { name, id, is_privileged })
}

/// For the `id` of an account. That does not tell an administrator.
pub fn is_privileged(id: &[u8]) -> bool {
    Sid::own().is_ok_and(|own| own.bytes() == id)
}

pub async fn connect(data_dir: &Path) -> io::Result<NamedPipeClient> {
    let (mut file, mut id, started) = (File::open(path(data_dir))?, String::new(), Instant::now());
    file.read_to_string(&mut id)?;
    let mut pipe = loop {
        match open(&pipe_name(&id)) {
            Err(error)
                if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32)
                    && started.elapsed() < PATIENCE =>
            {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            opened => break opened?,
        }
    };
    // Anyone can make a pipe of the name that a dead agent has left.
    if Sid::owner_of(&pipe)? != Sid::owner_of(&file)? {
        return Err(io::Error::other("the pipe that it names is not the agent's"));
    }
    pipe.write_u8(0).await.map(|()| pipe)
}

/// The usual right to write includes that to add an instance, which callers do not have.
fn open(name: &str) -> io::Result<NamedPipeClient> {
    let pipe = File::options()
        .access_mode(GENERIC_READ | FILE_WRITE_DATA)
        .custom_flags(FILE_FLAG_OVERLAPPED)
        .security_qos_flags(SECURITY_IDENTIFICATION)
        .open(name)?;
    // SAFETY: the handle is an overlapped pipe, and nothing else owns it.
    unsafe { NamedPipeClient::from_raw_handle(pipe.into_raw_handle()) }
}
