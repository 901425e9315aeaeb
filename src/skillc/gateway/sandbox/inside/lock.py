"""The boundary: what the kernel is told to refuse a process and all that it forks."""

import ctypes
import errno
import os
import resource
import signal
import site
import socket
import struct
import sys
import sysconfig
import zoneinfo
from contextlib import suppress
from functools import cache
from pathlib import Path

import skillc

_ALLOWED = """
    read readv pread64 write writev lseek close getdents64 getcwd readlink readlinkat
    fstat stat lstat newfstatat statx access faccessat faccessat2
    mmap munmap mremap mprotect madvise brk futex set_robust_list rseq
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd2 pipe2 dup dup2 dup3 recvfrom recvmsg sendto sendmsg shutdown
    getsockname getpeername getsockopt
    clock_gettime clock_getres gettimeofday time times nanosleep clock_nanosleep getrusage
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall
    getpid getppid gettid getuid geteuid getgid getegid getrandom uname sysinfo
    sched_yield sched_getaffinity exit exit_group
""".split()  # noqa: SIM905
# These wait for the gateway, which reports and refuses all but the forks that it asked for.
_SUPERVISED = ("fork", "vfork", "execve", "execveat", "kill", "ptrace")

_CLONE_THREAD = 0x10000
_CLONE_APART = 0x7E028000  # Into a new namespace, or under another parent.
_PR_SET_PDEATHSIG = 1
_CAPABILITY_VERSION = 0x20080522
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_OPEN_FILES = 256
_SYSTEM_PATHS = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /etc/localtime /etc/mime.types
    /dev/null /dev/urandom
""".split()  # noqa: SIM905

_libc = ctypes.CDLL(None, use_errno=True)


@cache
def libraries() -> tuple[str, ...]:
    """Where imports may come from. The folders of editable installs are not among them."""
    standard = sysconfig.get_path("stdlib")
    installed = (*site.getsitepackages(), site.getusersitepackages())
    return tuple(
        entry for entry in sys.path if entry in installed or Path(entry).is_relative_to(standard)
    )


@cache
def readable() -> tuple[Path, ...]:
    shared_objects = str(Path(sys.base_prefix, "lib"))
    paths = (*libraries(), *skillc.__path__, *zoneinfo.TZPATH, shared_objects, *_SYSTEM_PATHS)
    return tuple(dict.fromkeys(Path(path).resolve() for path in paths if Path(path).exists()))


def prepare() -> None:
    """Does once, before any fork, what every lock needs."""
    import py_landlock  # noqa: F401

    readable()
    _filter()


def die_with_parent(parent: int) -> None:
    if sys.platform == "linux":
        _check(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0))
    if os.getppid() != parent:
        os._exit(1)


def limit(memory_bytes: int) -> None:
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: _OPEN_FILES}
    if sys.platform == "linux":  # macOS does not enforce this one.
        limits[resource.RLIMIT_AS] = memory_bytes
    for name, value in limits.items():
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(name, (value, value))
    with suppress(AttributeError, OSError):
        # A worker that is woken then waits for a free core, and does not interrupt the gateway.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def lock(bundle: Path) -> int:
    """Returns the descriptor on which supervised system calls wait."""
    import pyseccomp
    from py_landlock import AccessFs, Landlock

    _check(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))
    rules = Landlock(strict=False)
    for path in (*readable(), bundle):
        listing = AccessFs.READ_DIR if path.is_dir() else AccessFs(0)
        rules.add_path_rule(path, access=AccessFs.READ_FILE | listing)
    rules.apply()

    # Loaded by hand, since pyseccomp does not give out the listener.
    code = ctypes.create_string_buffer(_filter())
    program = struct.pack("HP", len(_filter()) // 8, ctypes.addressof(code))
    seccomp = pyseccomp.resolve_syscall(pyseccomp.system_arch(), "seccomp")
    return _check(_libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER, program))


@cache
def _filter() -> bytes:
    """An allow-list. What is not named here fails with EPERM."""
    import fcntl
    import termios

    from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NOTIFY, Arg, SyscallFilter

    rules = SyscallFilter(ERRNO(errno.EPERM))
    for name in _ALLOWED:
        rules.add_rule(ALLOW, name)
    for name in _SUPERVISED:
        rules.add_rule(NOTIFY, name)
    # A filter cannot read clone3's flags. On ENOSYS the C library falls back to clone.
    rules.add_rule(ERRNO(errno.ENOSYS), "clone3")
    rules.add_rule(ALLOW, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD | _CLONE_APART, _CLONE_THREAD))
    rules.add_rule(NOTIFY, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD | _CLONE_APART, 0))
    for family in (socket.AF_INET, socket.AF_INET6):
        rules.add_rule(NOTIFY, "socket", Arg(0, EQ, family))
    # The event loop needs a pair. One of datagrams could send to any address.
    stream = Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM)
    rules.add_rule(ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), stream)
    # Landlock before Linux 6.2 does not stop truncation.
    changing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    rules.add_rule(ALLOW, "open", Arg(1, MASKED_EQ, changing, 0))
    rules.add_rule(ALLOW, "openat", Arg(2, MASKED_EQ, changing, 0))
    # Other commands lock files or signal other processes.
    for command in ("GETFD", "SETFD", "GETFL", "SETFL", "DUPFD", "DUPFD_CLOEXEC"):
        rules.add_rule(ALLOW, "fcntl", Arg(1, EQ, getattr(fcntl, f"F_{command}")))
    for request in (termios.FIONBIO, termios.FIONREAD, termios.FIOCLEX, termios.FIONCLEX):
        rules.add_rule(ALLOW, "ioctl", Arg(1, EQ, request))
    rules.add_rule(ALLOW, "prlimit64", Arg(0, EQ, 0), Arg(2, EQ, 0))
    rules.add_rule(ALLOW, "prctl", Arg(0, EQ, _PR_SET_PDEATHSIG), Arg(1, EQ, signal.SIGKILL))
    with os.fdopen(os.memfd_create("filter"), "w+b") as compiled:
        rules.export_bpf(compiled)
        compiled.seek(0)
        return compiled.read()


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
