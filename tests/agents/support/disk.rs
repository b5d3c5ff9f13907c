//! A file system of its own for an agent's data directory. It needs root.

use super::*;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use std::fs::{self, File};
use std::path::PathBuf;

const EXT4_IOC_SHUTDOWN: Opcode = opcode::read::<u32>(b'X', 125);
const NO_LOG_FLUSH: u32 = 2;

pub struct Disk {
    image: PathBuf,
    at: PathBuf,
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Disk {
    pub fn new(agent: &Agent, mebibytes: u64) -> Self {
        assert_root("to mount a disk");
        let disk = Self { image: agent.dir.join("disk"), at: agent.dir.join("data") };
        File::create(&disk.image).unwrap().set_len(mebibytes << 20).unwrap();
        // Root would otherwise have blocks that the free space does not count.
        run(Command::new("mkfs.ext4").args(["-q", "-b4096", "-m0"]).arg(&disk.image));
        fs::create_dir_all(&disk.at).unwrap();
        disk.mount();
        disk
    }

    /// No timer writes the journal, so only a sync makes anything last.
    fn mount(&self) {
        run(Command::new("mount").args(["-o", "loop,commit=600"]).args([&self.image, &self.at]));
    }

    /// Loses all that was not synced, and the agent with it. The disk is then ready again.
    #[allow(unsafe_code)]
    pub fn cut_power(&self, agent: &mut Agent) {
        // SAFETY: this request reads one 32-bit flag.
        unsafe {
            ioctl(File::open(&self.at).unwrap(), Setter::<EXT4_IOC_SHUTDOWN, _>::new(NO_LOG_FLUSH))
        }
        .unwrap();
        agent.kill();
        let unmount = || Command::new("umount").arg(&self.at).output().unwrap().status.success();
        until("no client has the disk open", unmount);
        self.mount();
    }

    /// Takes every block that is free.
    pub fn fill(&self) {
        let filler =
            File::options().create(true).append(true).open(self.at.join("filler")).unwrap();
        for step in [1 << 20, 4096] {
            let end = || filler.metadata().unwrap().len();
            while fallocate(&filler, FallocateFlags::empty(), end(), step).is_ok() {}
        }
    }

    pub fn make_room(&self) {
        fs::remove_file(self.at.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.at).status().ok();
    }
}
