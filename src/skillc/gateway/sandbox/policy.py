"""What a sandboxed process may do.

Landlock and seccomp enforce the policy, for the process and all that it forks. An audit hook adds
reports of violations, but code can evade it, so it is not a security boundary.
"""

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
import tempfile
import zoneinfo
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import skillc
from skillc.gateway.sandbox import frames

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
# For skills with a temporary folder. Landlock confines these to it, from its first version on.
_ALLOWED_WITH_TEMP = """
    unlink unlinkat rmdir rename renameat renameat2 ftruncate pwrite64 fsync fdatasync sendfile
    landlock_create_ruleset landlock_add_rule landlock_restrict_self
""".split()  # noqa: SIM905
# The gateway decides on these. It allows only the forks that it asked for, and reports the rest.
_SUPERVISED = ("fork", "vfork", "execve", "execveat", "kill", "ptrace")

_CLONE_THREAD = 0x10000
_CLONE_ESCAPES = 0x7E028000  # CLONE_PARENT and the flags for new namespaces.
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_CAPABILITY_VERSION = 0x20080522
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_OPEN_FILES = 256
_SYSTEM_PATHS = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /etc/localtime /etc/mime.types
    /dev/null /dev/urandom
""".split()  # noqa: SIM905

_libc = ctypes.CDLL(None, use_errno=True)

_EVENTS = {
    "network": "socket.__new__ socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr "
    "socket.getnameinfo socket.connect socket.bind socket.sendto",
    "subprocess": "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn "
    "os.kill os.killpg",
    "files": "open os.listdir os.scandir os.mkdir os.remove os.rename os.rmdir os.link os.symlink "
    "os.truncate os.chmod os.chown os.utime os.setxattr os.removexattr",
    "eval": "exec compile",
}
_RULES = {event: rule for rule, events in _EVENTS.items() for event in events.split()}
_READS = ("open", "os.listdir", "os.scandir")
_WRITE_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC


@cache
def library_paths() -> tuple[str, ...]:
    """The folders that imports may come from, which exclude those of editable installs."""
    standard = sysconfig.get_path("stdlib")
    installed = (*site.getsitepackages(), site.getusersitepackages())
    return tuple(
        entry for entry in sys.path if entry in installed or Path(entry).is_relative_to(standard)
    )


@cache
def readable_paths() -> tuple[Path, ...]:
    shared_objects = str(Path(sys.base_prefix, "lib"))
    paths = (*library_paths(), *skillc.__path__, *zoneinfo.TZPATH, shared_objects, *_SYSTEM_PATHS)
    return tuple(dict.fromkeys(Path(path).resolve() for path in paths if Path(path).exists()))


def prepare() -> None:
    """Does the slow part of `enforce` once, before any fork."""
    import py_landlock  # noqa: F401

    readable_paths()
    _seccomp_filter(False)
    _seccomp_filter(True)


def die_with_parent(parent_pid: int) -> None:
    if sys.platform == "linux":
        _check_errno(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0))
    if os.getppid() != parent_pid:
        os._exit(1)


def set_limits(memory_bytes: int, temp_bytes: int = 0) -> None:
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: _OPEN_FILES}
    if temp_bytes:
        limits[resource.RLIMIT_FSIZE] = temp_bytes
    if sys.platform == "linux":  # macOS does not enforce this one.
        limits[resource.RLIMIT_AS] = memory_bytes
    for name, value in limits.items():
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(name, (value, value))
    with suppress(AttributeError, OSError):
        # With this policy, a worker that wakes does not take the core from the gateway.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def enforce(bundle: Path, temp_root: Path | None = None) -> int:
    """Applies the policy to this process. Returns the seccomp listener's file descriptor."""
    import pyseccomp

    _check_errno(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))
    compiled = _seccomp_filter(temp_root is not None)
    restrict_files(bundle, temp_root)

    # Loaded by hand, since pyseccomp does not give out the listener.
    code = ctypes.create_string_buffer(compiled)
    program = struct.pack("HP", len(compiled) // 8, ctypes.addressof(code))
    seccomp = pyseccomp.resolve_syscall(pyseccomp.system_arch(), "seccomp")
    return _check_errno(_libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER, program))


def restrict_files(bundle: Path, writable: Path | None) -> None:
    """Allows reading the libraries and the bundle. Calling it again can only remove rights."""
    from py_landlock import AccessFs, Landlock

    rules = Landlock(strict=False)
    for path in (*readable_paths(), bundle):
        listing = AccessFs.READ_DIR if path.is_dir() else AccessFs(0)
        rules.add_path_rule(path, access=AccessFs.READ_FILE | listing)
    if writable:
        files = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.REFER
        entries = AccessFs.MAKE_REG | AccessFs.MAKE_DIR | AccessFs.REMOVE_FILE | AccessFs.REMOVE_DIR
        rules.add_path_rule(writable, access=files | entries | AccessFs.READ_DIR)
    rules.apply()


@cache
def _seccomp_filter(has_temp: bool = False) -> bytes:
    """The compiled allow-list of system calls. Any other call fails with EPERM."""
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
    rules.add_rule(ALLOW, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD | _CLONE_ESCAPES, _CLONE_THREAD))
    rules.add_rule(NOTIFY, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD | _CLONE_ESCAPES, 0))
    for family in (socket.AF_INET, socket.AF_INET6):
        rules.add_rule(NOTIFY, "socket", Arg(0, EQ, family))
    # The event loop needs a socket pair. A datagram pair could send to any address.
    stream = Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM)
    rules.add_rule(ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), stream)
    # Landlock before Linux 6.2 does not stop truncation.
    rules.add_rule(ALLOW, "open", Arg(1, MASKED_EQ, _WRITE_FLAGS, 0))
    rules.add_rule(ALLOW, "openat", Arg(2, MASKED_EQ, _WRITE_FLAGS, 0))
    if has_temp:
        for name in _ALLOWED_WITH_TEMP:
            rules.add_rule(ALLOW, name)
        for name, position in (("open", 1), ("openat", 2)):
            for mode in (os.O_WRONLY, os.O_RDWR):
                rules.add_rule(ALLOW, name, Arg(position, MASKED_EQ, os.O_ACCMODE, mode))
        # The gateway must be able to measure and empty every folder.
        for name, position in (("mkdir", 1), ("mkdirat", 2)):
            rules.add_rule(ALLOW, name, Arg(position, MASKED_EQ, 0o700, 0o700))
        rules.add_rule(ALLOW, "prctl", Arg(0, EQ, _PR_SET_NO_NEW_PRIVS))
    # Other commands lock files or signal other processes.
    for command in ("GETFD", "SETFD", "GETFL", "SETFL", "DUPFD", "DUPFD_CLOEXEC"):
        rules.add_rule(ALLOW, "fcntl", Arg(1, EQ, getattr(fcntl, f"F_{command}")))
    for request in (termios.FIONBIO, termios.FIONREAD, termios.FIOCLEX, termios.FIONCLEX):
        rules.add_rule(ALLOW, "ioctl", Arg(1, EQ, request))
    rules.add_rule(ALLOW, "prlimit64", Arg(0, EQ, 0), Arg(2, EQ, 0))
    rules.add_rule(ALLOW, "prctl", Arg(0, EQ, _PR_SET_PDEATHSIG), Arg(1, EQ, signal.SIGKILL))
    with tempfile.TemporaryFile() as compiled:  # Some builds of Python lack os.memfd_create.
        rules.export_bpf(compiled)
        compiled.seek(0)
        return compiled.read()


def _check_errno(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class PolicyNotEnforced(Exception):
    pass


def self_test(canary: Path) -> None:
    """Tries what the kernel must refuse. `canary` is a file made for this, outside the bundle."""
    attempts: dict[str, Callable[[], object]] = {
        "read a file": canary.read_bytes,
        "list a folder": lambda: list(canary.parent.iterdir()),
        "write a file": lambda: canary.write_bytes(b""),
        "change a file's mode": lambda: canary.chmod(0o600),
        "open a socket": socket.socket,
        "start a process": lambda: os.fork() or os._exit(0),
        "signal a process": lambda: os.kill(os.getppid(), 0),
        "change its limits": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    }
    possible = ["read the environment"] if os.environ else []
    for name, attempt in attempts.items():
        try:
            attempt()
        except (PermissionError, ValueError):  # setrlimit reports EPERM as a ValueError.
            continue
        possible.append(name)
    if possible:
        raise PolicyNotEnforced(f"a sandboxed process could still {', '.join(possible)}")


class AuditHook:
    """Reports calls that the kernel would block silently, and `eval`, which it cannot see."""

    def __init__(self, bundle: Path, descriptor: int) -> None:
        self.descriptor = descriptor
        """The socket to which any thread reports violations."""
        self._bundle = f"{bundle}{os.sep}"
        self._readable = (*readable_paths(), bundle)
        self.temp_folder: Path | None = None

    def install(self) -> None:
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _RULES and not self._is_allowed(event, arguments):
                self._report(event, sys._getframe().f_back)

        sys.addaudithook(hook)

    def _is_allowed(self, event: str, arguments: tuple[Any, ...]) -> bool:
        if event == "socket.__new__":  # This wraps a descriptor. seccomp allows no new ones.
            return arguments[1] in (socket.AF_UNIX, -1)
        if self.temp_folder and _RULES[event] == "files" and self._is_in_temp(event, arguments):
            return True
        if event not in _READS:
            return False
        if isinstance(arguments[0], int):
            return True
        if event == "open" and arguments[2] & _WRITE_FLAGS:
            return False
        path = Path(os.path.realpath(os.fsdecode(arguments[0] or ".")))
        # Libraries look for optional files, and expect to hear that they are not there.
        return any(map(path.is_relative_to, self._readable)) or not os.path.lexists(path)

    def _is_in_temp(self, event: str, arguments: tuple[Any, ...]) -> bool:
        """A path that is relative to a descriptor counts as inside. Landlock still checks it."""
        assert self.temp_folder
        if event in ("os.remove", "os.rmdir") and arguments[1] != -1:
            return True
        return all(
            isinstance(path, int)
            or Path(os.path.realpath(os.fsdecode(path or "."))).is_relative_to(self.temp_folder)
            for path in arguments[: 2 if event in ("os.rename", "os.link", "os.symlink") else 1]
        )

    def _report(self, event: str, caller: FrameType | None) -> None:
        rule = _RULES[event]
        if rule == "eval" and not self._is_in_bundle(caller):
            return  # Imports and dataclasses compile code.
        if event == "os.fork" and caller and caller.f_globals.get("__package__") == __package__:
            return  # The zygote is forking a worker.
        if rule == "files" and not self.temp_folder and any(map(_is_in_tempfile, _stack(caller))):
            rule = "temp"
        violation = {"rule": rule, "attempt": event}
        for frame in _stack(caller):
            if self._is_in_bundle(frame):
                file = frame.f_code.co_filename.removeprefix(self._bundle)
                violation["place"] = f"{file}:{frame.f_lineno}"
                break
            if frame.f_code.co_name == "<module>" and frame.f_back is not None:
                # A library that probes the machine as it is imported is denied but not reported.
                raise PermissionError(f"the sandbox refuses {event}")
        os.write(self.descriptor, frames.encode(["violation", violation]))
        raise PermissionError(f"the sandbox refuses {event}")

    def _is_in_bundle(self, frame: FrameType | None) -> bool:
        return frame is not None and frame.f_code.co_filename.startswith(self._bundle)


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_in_tempfile(frame: FrameType) -> bool:
    return frame.f_globals is vars(tempfile)
