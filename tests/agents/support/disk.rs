//! A file system of its own for one of an agent's folders. It needs root.

use super::agent::Agent;
use super::checks::{assert_root, until};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

const EXT4_IOC_SHUTDOWN: Opcode = opcode::read::<u32>(b'X', 125);
const NO_LOG_FLUSH: u32 = 2;

pub struct Disk {
    image: PathBuf,
    mount_point: PathBuf,
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Disk {
    /// Mounts a new ext4 image on the agent's data directory.
    pub fn new(agent: &Agent, mebibytes: u64) -> Self {
        Self::at(agent, "data", mebibytes)
    }

    /// Mounts a new ext4 image on a folder in the agent's folder.
    pub fn at(agent: &Agent, folder: &str, mebibytes: u64) -> Self {
        assert_root("to mount a disk");
        let image = agent.dir.join(format!("{folder}.disk"));
        let disk = Self { image, mount_point: agent.dir.join(folder) };
        File::create(&disk.image).unwrap().set_len(mebibytes << 20).unwrap();
        // Root would otherwise have blocks that the free space does not count.
        run(Command::new("mkfs.ext4").args(["-q", "-b4096", "-m0"]).arg(&disk.image));
        fs::create_dir_all(&disk.mount_point).unwrap();
        disk.mount();
        disk
    }

    /// With this commit interval no timer writes the journal, so only a sync makes data durable.
    fn mount(&self) {
        run(Command::new("mount")
            .args(["-o", "loop,commit=600"])
            .args([&self.image, &self.mount_point]));
    }

    /// Loses everything that was not synced, and kills the agent. The disk is then mounted again.
    pub fn cut_power(&self, agent: &mut Agent) {
        Self::cut_power_of_all(std::slice::from_ref(self), agent);
    }

    /// Does as [`Disk::cut_power`] for an agent that has several disks.
    #[allow(unsafe_code)]
    pub fn cut_power_of_all(disks: &[Self], agent: &mut Agent) {
        for disk in disks {
            let root = File::open(&disk.mount_point).unwrap();
            // SAFETY: `EXT4_IOC_SHUTDOWN` only reads one `u32` of flags, and the setter passes one.
            unsafe { ioctl(root, Setter::<EXT4_IOC_SHUTDOWN, _>::new(NO_LOG_FLUSH)) }.unwrap();
        }
        agent.kill();
        for disk in disks {
            let unmount =
                || Command::new("umount").arg(&disk.mount_point).output().unwrap().status.success();
            until("no client has the disk open", unmount);
            disk.mount();
        }
    }

    /// Allocates every free block to a filler file.
    pub fn fill(&self) {
        let filler = File::options()
            .create(true)
            .append(true)
            .open(self.mount_point.join("filler"))
            .unwrap();
        for step in [1 << 20, 4096] {
            let end = || filler.metadata().unwrap().len();
            while fallocate(&filler, FallocateFlags::empty(), end(), step).is_ok() {}
        }
    }

    /// Frees what [`Disk::fill`] has allocated.
    pub fn make_room(&self) {
        fs::remove_file(self.mount_point.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.mount_point).status().ok();
    }
}
