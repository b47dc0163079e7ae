//! Seccomp: the system calls that lead past the namespaces, or into parts of the kernel that no
//! ordinary program needs.

use std::{collections::BTreeMap, error::Error};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// Programs take these for missing from the kernel, and do without.
const ABSENT: [libc::c_long; 14] = [
    libc::SYS_add_key,
    libc::SYS_bpf,
    // Its flags are behind a pointer, where no filter can look.
    libc::SYS_clone3,
    libc::SYS_fanotify_init,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_quotactl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];
/// Typing into a terminal, pasting into a console, and the three ways to `fallocate` by `ioctl`.
const IOCTLS: [u64; 5] = [0x5412, 0x541c, 0x4030_5828, 0x4030_582a, 0x4030_5839];
/// Others, such as `AF_VSOCK`, pay no heed to a network namespace.
const FAMILIES: [libc::c_int; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// Installs the filters in this process and all that it starts. It also sets `no_new_privs`.
pub(super) fn install() -> Result<(), Box<dyn Error>> {
    let when = |argument, test, value| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)
    };
    let new_user = libc::CLONE_NEWUSER as u64;
    let nests = SeccompRule::new(vec![when(0, SeccompCmpOp::MaskedEq(new_user), new_user)?])?;
    let foreign = FAMILIES.iter().map(|&family| when(0, SeccompCmpOp::Ne, family as u64));
    let foreign = SeccompRule::new(foreign.collect::<Result<_, _>>()?)?;
    let ioctls =
        IOCTLS.iter().map(|&code| SeccompRule::new(vec![when(1, SeccompCmpOp::Eq, code)?]));
    let unsupported = Rules::from([
        (libc::SYS_clone, vec![nests.clone()]),
        (libc::SYS_unshare, vec![nests]),
        (libc::SYS_socket, vec![foreign]),
        // Any process of its user could otherwise take the init's files or time away.
        (libc::SYS_prlimit64, vec![SeccompRule::new(vec![when(0, SeccompCmpOp::Eq, 1)?])?]),
        (libc::SYS_ioctl, ioctls.collect::<Result<_, _>>()?),
        // It could fill a disk between two looks. The C library then writes zeros instead.
        (libc::SYS_fallocate, Vec::new()),
    ]);
    let absent = ABSENT.into_iter().map(|call| (call, Vec::new())).collect();
    let filters = [
        [without_x32().into(), compile(absent, libc::ENOSYS)?].concat(),
        compile(unsupported, libc::EOPNOTSUPP)?,
    ];
    Ok(filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter))?)
}

fn compile(rules: Rules, errno: libc::c_int) -> Result<BpfProgram, Box<dyn Error>> {
    let (refusal, machine) =
        (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine)?.try_into()?)
}

/// x86-64 has a second number for each call, with this bit set, which the rules would not match.
fn without_x32() -> [sock_filter; 3] {
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0x4000_0000),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}
