//! Builds and enforces the seccomp filters.
//!
//! One filter lists the calls that exist inside the sandbox. Any other fails with ENOSYS, so a new
//! kernel adds nothing unexamined, and a library falls back as it would on an old kernel. A second
//! filter refuses some of the listed calls, or some of their arguments, with EPERM.

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use std::collections::BTreeMap;
use std::io;

/// The rules for each call. A call matches if any rule does, or if it has no rules.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;
/// The index of an argument, a comparison, and the value to compare the argument with.
type Test = (u8, SeccompCmpOp, u64);

macro_rules! calls {
    ($($name:ident)*) => { &[$(libc::$name),*] };
}

/// The calls that affect only the caller, or that Landlock checks.
const HARMLESS: &[i64] = calls! {
    SYS_brk SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_msync SYS_mincore SYS_mlock
    SYS_mlock2 SYS_munlock SYS_membarrier SYS_get_mempolicy SYS_set_mempolicy SYS_mbind

    SYS_openat SYS_close SYS_close_range SYS_dup SYS_dup3 SYS_pipe2 SYS_read SYS_readv SYS_pread64
    SYS_preadv SYS_preadv2 SYS_write SYS_writev SYS_pwrite64 SYS_pwritev SYS_pwritev2 SYS_lseek
    SYS_copy_file_range SYS_fsync SYS_fdatasync SYS_ftruncate SYS_fallocate SYS_flock SYS_fstat
    SYS_newfstatat SYS_statx SYS_statfs SYS_fstatfs SYS_faccessat SYS_faccessat2 SYS_readlinkat
    SYS_getdents64 SYS_getcwd SYS_chdir SYS_fchdir SYS_mkdirat SYS_mknodat SYS_unlinkat
    SYS_renameat2 SYS_linkat SYS_symlinkat SYS_umask SYS_fgetxattr SYS_flistxattr

    SYS_ppoll SYS_pselect6 SYS_epoll_create1 SYS_epoll_ctl SYS_epoll_pwait SYS_epoll_pwait2
    SYS_eventfd2 SYS_signalfd4 SYS_timerfd_create SYS_timerfd_settime SYS_timerfd_gettime

    SYS_sendto SYS_sendmsg SYS_sendmmsg SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_shutdown
    SYS_getsockname SYS_getpeername SYS_getsockopt SYS_setsockopt

    SYS_execve SYS_exit SYS_exit_group SYS_wait4 SYS_waitid SYS_futex SYS_set_robust_list
    SYS_set_tid_address SYS_rseq SYS_sched_yield SYS_restart_syscall SYS_seccomp

    SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_rt_sigpending SYS_rt_sigsuspend
    SYS_rt_sigtimedwait SYS_sigaltstack

    SYS_clock_gettime SYS_clock_getres SYS_clock_nanosleep SYS_nanosleep SYS_gettimeofday SYS_times
    SYS_getitimer SYS_setitimer SYS_timer_create SYS_timer_settime SYS_timer_gettime
    SYS_timer_delete

    SYS_getpid SYS_getppid SYS_gettid SYS_getuid SYS_geteuid SYS_getresuid SYS_getgid SYS_getegid
    SYS_getresgid SYS_getgroups SYS_getpgid SYS_getsid SYS_getpriority SYS_getrusage SYS_getcpu
    SYS_capget SYS_uname SYS_sysinfo SYS_getrandom SYS_sched_getaffinity SYS_sched_getparam
    SYS_sched_getscheduler SYS_sched_get_priority_min SYS_sched_get_priority_max
};

/// The calls that are always refused.
const FORBIDDEN: &[i64] = calls! {
    // Landlock does not protect a file's mode, owner, times or attributes. Before Linux 6.2, it
    // does not check `truncate` either.
    SYS_fchmod SYS_fchmodat SYS_fchown SYS_fchownat SYS_utimensat SYS_setxattr SYS_lsetxattr
    SYS_fsetxattr SYS_removexattr SYS_lremovexattr SYS_fremovexattr SYS_truncate
    // The agent ends an exit by killing its process group, so no process may leave that group.
    SYS_setsid SYS_setpgid
    // These act on other processes, which belong to the same user.
    SYS_ptrace SYS_process_vm_readv SYS_process_vm_writev SYS_tkill SYS_rt_sigqueueinfo
    SYS_rt_tgsigqueueinfo SYS_setpriority SYS_sched_setscheduler SYS_sched_setparam
};

/// The calls that are refused without the network, as is `socket`.
const NETWORK: &[i64] = calls! { SYS_connect SYS_bind SYS_listen SYS_accept SYS_accept4 };

// x86-64 also has older forms of some calls.
cfg_select! {
    target_arch = "x86_64" => {
        const HARMLESS_HERE: &[i64] = calls! {
            SYS_arch_prctl SYS_creat SYS_dup2 SYS_pipe SYS_stat SYS_lstat SYS_access SYS_readlink
            SYS_getdents SYS_mkdir SYS_rmdir SYS_unlink SYS_rename SYS_renameat SYS_link SYS_symlink
            SYS_sendfile SYS_fadvise64 SYS_poll SYS_select SYS_epoll_create SYS_epoll_wait SYS_fork
            SYS_vfork SYS_pause SYS_alarm SYS_time SYS_getpgrp SYS_getrlimit SYS_setrlimit
        };
        const FORBIDDEN_HERE: &[i64] = calls! { SYS_chmod SYS_chown SYS_lchown SYS_utimes };
        /// The calls that open a file, each with the index of its flags.
        const OPENS: &[(i64, u8)] = &[(libc::SYS_openat, 2), (libc::SYS_open, 1)];
    }
    _ => {
        /// `renameat`, `sendfile` and `fadvise64`, which `libc` does not name for AArch64.
        const HARMLESS_HERE: &[i64] = &[38, 71, 223];
        const FORBIDDEN_HERE: &[i64] = &[];
        const OPENS: &[(i64, u8)] = &[(libc::SYS_openat, 2)];
    }
}

/// The requests that `ioctl` may make. They set a descriptor's mode, or ask about a terminal or a
/// network interface.
const IOCTL_REQUESTS: &[u64] = &[
    libc::FIONBIO as _,
    libc::FIONREAD as _,
    libc::FIOCLEX as _,
    libc::FIONCLEX as _,
    libc::TCGETS as _,
    libc::TCGETS2 as _,
    libc::TIOCGWINSZ as _,
    libc::SIOCGIFCONF,
    libc::SIOCGIFFLAGS,
    libc::SIOCGIFADDR,
    libc::SIOCGIFBRDADDR,
    libc::SIOCGIFNETMASK,
    libc::SIOCGIFHWADDR,
    libc::SIOCGIFINDEX,
];
const F_SETOWN_EX: i32 = 15;
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

pub fn has_seccomp() -> bool {
    let action = libc::SECCOMP_RET_ERRNO;
    // SAFETY: this operation only reads the number that the last argument points to.
    unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &raw const action) == 0
    }
}

/// Confines this process. `scopes_signals` says that Landlock keeps its signals inside the sandbox.
pub fn enforce(has_network: bool, scopes_signals: bool) -> io::Result<()> {
    let filters = filters(has_network, scopes_signals).map_err(io::Error::other)?;
    for filter in filters {
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())?;
    }
    Ok(())
}

fn filters(has_network: bool, scopes_signals: bool) -> Result<[BpfProgram; 2], BackendError> {
    let refused = refusals(has_network, scopes_signals)?;
    let others = [HARMLESS, HARMLESS_HERE, NETWORK, &[libc::SYS_kill, libc::SYS_tgkill]].concat();
    let known = refused.keys().chain(&others).map(|&call| (call, Vec::new())).collect();
    let compile = |rules: Rules, otherwise, on_match| {
        let processor = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, otherwise, on_match, processor)?.try_into()
    };
    let error = |number: i32| SeccompAction::Errno(number.cast_unsigned());
    Ok([
        compile(known, error(libc::ENOSYS), SeccompAction::Allow)?,
        compile(refused, SeccompAction::Allow, error(libc::EPERM))?,
    ])
}

fn refusals(has_network: bool, scopes_signals: bool) -> Result<Rules, BackendError> {
    let mut rules = Rules::new();
    // A call is refused if all the tests hold.
    let mut refuse = |call: i64, tests: &[Test]| -> Result<(), BackendError> {
        let for_call = rules.entry(call).or_default();
        if !tests.is_empty() {
            for_call.push(rule(tests)?);
        }
        Ok(())
    };
    for &call in FORBIDDEN.iter().chain(FORBIDDEN_HERE) {
        refuse(call, &[])?;
    }

    // A Unix socket is never allowed, because the agent takes commands on one from any process of
    // its own user. One of a pair of datagram sockets could also send to any address.
    if has_network {
        refuse(libc::SYS_socket, &[is_not(0, libc::AF_INET), is_not(0, libc::AF_INET6)])?;
    } else {
        for &call in NETWORK.iter().chain(&[libc::SYS_socket]) {
            refuse(call, &[])?;
        }
    }
    refuse(libc::SYS_socketpair, &[is_not(0, libc::AF_UNIX)])?;
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        refuse(libc::SYS_socketpair, &[(1, MaskedEq(SOCKET_TYPE_MASK), kind as u64)])?;
    }

    if !scopes_signals {
        let own_id = std::process::id().cast_signed();
        refuse(libc::SYS_kill, &[is_not(0, own_id)])?;
        refuse(libc::SYS_tgkill, &[is_not(0, own_id)])?;
    }
    // The first two make the kernel signal another process, and a lease would block one.
    for command in [libc::F_SETOWN, F_SETOWN_EX, libc::F_SETLEASE] {
        refuse(libc::SYS_fcntl, &[(1, Eq, command as u64)])?;
    }
    let unlisted: Vec<_> = IOCTL_REQUESTS.iter().map(|&request| (1, Ne, request)).collect();
    refuse(libc::SYS_ioctl, &unlisted)?;
    refuse(libc::SYS_prlimit64, &[is_not(0, 0)])?;
    refuse(libc::SYS_sched_setaffinity, &[is_not(0, 0)])?;
    // Neither limit on memory would see shared memory that the process has let go of for a while.
    refuse(libc::SYS_mmap, &[has_flag(3, libc::MAP_SHARED | libc::MAP_ANONYMOUS)])?;
    // A user namespace would open much more of the kernel to attack.
    refuse(libc::SYS_clone, &[has_flag(0, libc::CLONE_NEWUSER)])?;
    // A process that cannot be dumped may be hidden from the process that measures its memory.
    refuse(libc::SYS_prctl, &[(0, Eq, libc::PR_SET_DUMPABLE as u64)])?;
    // Before Linux 6.2, Landlock lets a process empty a file that it opens without write access.
    for &(call, flags) in OPENS {
        let mask = MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            refuse(call, &[(flags, mask.clone(), (mode | libc::O_TRUNC) as u64)])?;
        }
    }
    Ok(rules)
}

fn is_not(argument: u8, value: i32) -> Test {
    (argument, Ne, value as u64)
}

fn has_flag(argument: u8, flag: i32) -> Test {
    (argument, MaskedEq(flag as u64), flag as u64)
}

/// Every argument that is tested is an `int`, of which the kernel ignores the upper half.
fn rule(tests: &[Test]) -> Result<SeccompRule, BackendError> {
    let condition = |(index, comparison, value): &Test| {
        SeccompCondition::new(*index, SeccompCmpArgLen::Dword, comparison.clone(), *value)
    };
    SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)
}
