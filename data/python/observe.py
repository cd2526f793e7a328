"""Runs a command, and notes every path that it or its children look for, whether or not it is there.

A seccomp filter stops the processes at the system calls that take a path, and ptrace reads those. That needs Linux 5.3
and no privilege. Under an emulator or in some sandboxes it is not possible, and the command then runs unobserved.
"""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import signal
import struct
import subprocess
import sys
from collections import Counter
from typing import NamedTuple, NoReturn

from observe_imports import REPORTS
from seen import Seen, path_state

LOOK, OPEN, OPEN_HOW, RUN, WRITE, LIST, UNSEEN = range(7)


class Call(NamedTuple):
    kind: int
    # For each path, the places among the arguments of its folder's descriptor, or None, and of the path itself.
    paths: tuple[tuple[int | None, int], ...] = ((None, 0),)


AT = ((0, 1),)
SAME_EVERYWHERE = {425: Call(UNSEEN, ()), 437: Call(OPEN_HOW, AT), 439: Call(LOOK, AT)}
# For each machine, its number in Linux's audit.h and its calls.
MACHINES = {
    "x86_64": (
        0xC000003E,
        {
            **dict.fromkeys([4, 6, 21, 80, 89], Call(LOOK)),
            **dict.fromkeys([262, 267, 269, 332], Call(LOOK, AT)),
            **dict.fromkeys([76, 83, 84, 85, 87, 90, 92, 94, 133], Call(WRITE)),
            **dict.fromkeys([258, 259, 260, 263, 268], Call(WRITE, AT)),
            **dict.fromkeys([82, 86], Call(WRITE, ((None, 0), (None, 1)))),
            **dict.fromkeys([264, 265, 316], Call(WRITE, ((0, 1), (2, 3)))),
            **dict.fromkeys([78, 217], Call(LIST, ())),
            2: Call(OPEN),
            257: Call(OPEN, AT),
            59: Call(RUN),
            322: Call(RUN, AT),
            88: Call(WRITE, ((None, 1),)),
            266: Call(WRITE, ((1, 2),)),
            **SAME_EVERYWHERE,
        },
    ),
    "aarch64": (
        0xC00000B7,
        {
            **dict.fromkeys([48, 78, 79, 291], Call(LOOK, AT)),
            **dict.fromkeys([33, 34, 35, 53, 54], Call(WRITE, AT)),
            **dict.fromkeys([37, 38, 276], Call(WRITE, ((0, 1), (2, 3)))),
            49: Call(LOOK),
            45: Call(WRITE),
            36: Call(WRITE, ((1, 2),)),
            61: Call(LIST, ()),
            56: Call(OPEN, AT),
            221: Call(RUN),
            281: Call(RUN, AT),
            **SAME_EVERYWHERE,
        },
    ),
}
PTRACE_CONT, PTRACE_SEIZE, PTRACE_GET_SYSCALL_INFO = 7, 0x4206, 0x420E
# Follow forks, threads, execs and the filter, and end every process that outlives the observer.
PTRACE_OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
EVENT_EXEC, EVENT_SECCOMP = 4, 7
ALL_CHILDREN = 0x40000000
CURRENT_FOLDER = -100
# The kernel's own views of processes and devices.
NO_FILES = ("/proc/", "/sys/", "/dev/")
LIBC = ctypes.CDLL(None, use_errno=True)


def ptrace(request: int, process: int, address: int = 0, data: int = 0) -> int:
    return int(LIBC.ptrace(*map(ctypes.c_long, (request, process, address, data))))


def stop_at(architecture: int, numbers: list[int]) -> bool:
    """Has this process and its children stop at these calls, and at every call of another architecture."""
    load, jump_if_equal, give, allow, trace = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FF00000
    program = [(load, 0, 0, 4), (jump_if_equal, 0, len(numbers) + 2, architecture), (load, 0, 0, 0)]
    program += [(jump_if_equal, len(numbers) - place, 0, number) for place, number in enumerate(numbers)]
    program += [(give, 0, 0, allow), (give, 0, 0, trace)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    no_new_privileges, set_filter = (38, 1, 0, 0, 0), (22, 2, ctypes.addressof(header), 0, 0)
    return all(LIBC.prctl(*map(ctypes.c_ulong, call)) == 0 for call in (no_new_privileges, set_filter))


def memory(process: int, address: int, length: int) -> bytes:
    descriptor = os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, length, address)
    finally:
        os.close(descriptor)


class SourceUse:
    """What a build has done with the files of its source, by their paths below it."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files: set[str] = set()
        # For an sdist or a wheel, `folder` is one file, and stands for itself.
        self.folders: set[str] = {""}
        for above, inner, names in os.walk(folder):
            prefix = os.path.relpath(above, folder)
            self.folders.add("" if prefix == "." else prefix)
            links = [name for name in inner if os.path.islink(os.path.join(above, name))]
            self.files.update(os.path.normpath(os.path.join(prefix, name)) for name in names + links)
        self.opened: Counter[str] = Counter()
        self.looked_up: set[str] = set()
        self.listed: set[str] = set()
        self.made: set[str] = set()

    def note(self, kind: int, real: str) -> None:
        if real != self.folder and not real.startswith(self.folder + "/"):
            return
        path = real[len(self.folder) + 1 :]
        if path in self.files and kind != LOOK:
            self.opened[path] += 1
        if kind == LIST and path in self.folders:
            self.listed.add(path)
        # Below what the source lacks, there is only what the build itself has made.
        while path not in self.files and os.path.dirname(path) not in self.folders:
            path = os.path.dirname(path)
        if kind == WRITE and path not in self.looked_up and path not in self.files and path not in self.folders:
            self.made.add(path)
        if path not in self.made:
            self.looked_up.add(path)

    def assume_everything(self) -> None:
        self.opened, self.listed = Counter(self.files), self.folders

    def summary(self) -> dict[str, object]:
        return {"opened": dict(sorted(self.opened.items())), "looked_up": sorted(self.looked_up), "listed": sorted(self.listed)}


class Observer:
    def __init__(self, work: str, source: SourceUse) -> None:
        """`work` is the build's own folder, of which nothing stays."""
        self.work, self.source = work + "/", source
        self.seen = Seen()
        self.is_complete = True
        self.first_process = 0
        # Outside `work`: the state of each path before the build first wrote to it.
        self.written: dict[str, str] = {}
        # The folders that each process has listed, until it says that Python did so only to start.
        self.listings: dict[int, set[str]] = {}
        # The folder in which each thread has said that it only looks for a module or a distribution.
        self.searching: dict[int, str] = {}
        self.reporting: set[int] = set()

    def has_left_changes(self) -> bool:
        return any(path_state(path, True) != before for path, before in self.written.items())

    def run(self, command: list[str], variables: dict[str, str]) -> int:
        """Returns the command's exit code."""
        release = tuple(int(part) for part in platform.release().split(".")[:2] if part.isdigit())
        architecture, calls = MACHINES.get(platform.machine(), (0, {}))
        code = self.run_traced(command, variables, architecture, calls) if calls and release >= (5, 3) else None
        if code is None:
            self.is_complete = False
            code = subprocess.call(command, env=variables)
        if not self.is_complete:
            self.source.assume_everything()
        for folders in self.listings.values():
            self.seen.listed |= folders
        return code

    def run_traced(self, command: list[str], variables: dict[str, str], architecture: int, calls: dict[int, Call]) -> int | None:
        """None if the command has not started, since it cannot be traced here."""
        hook = os.path.join(self.work, "_hook")
        os.makedirs(hook, exist_ok=True)
        shutil.copy(os.path.join(os.path.dirname(__file__), "observe_imports.py"), os.path.join(hook, "sitecustomize.py"))
        variables = {**variables, "PYTHONPATH": os.pathsep.join(filter(None, [hook, variables.get("PYTHONPATH")]))}
        (wait, go), (refusals, refuse) = os.pipe(), os.pipe()

        def start() -> NoReturn:
            os.close(go)
            if os.read(wait, 1) and stop_at(architecture, sorted(calls)):
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                os.execvpe(command[0], command, variables)
            os.write(refuse, b"!")
            os._exit(1)

        sys.stdout.flush()
        self.first_process = os.fork() or start()
        os.close(refuse)
        if ptrace(PTRACE_SEIZE, self.first_process, 0, PTRACE_OPTIONS) == 0:
            os.write(go, b"!")
        os.close(go)
        code = self.follow(architecture, calls)
        return None if os.read(refusals, 1) else code

    def follow(self, architecture: int, calls: dict[int, Call]) -> int:
        info = ctypes.create_string_buffer(88)
        while True:
            process, status = os.waitpid(-1, ALL_CHILDREN)
            event = status >> 16
            if not os.WIFSTOPPED(status) or event == EVENT_EXEC:
                self.seen.listed |= self.listings.pop(process, set())
                self.reporting.discard(process)
                self.searching.pop(process, None)
            if not os.WIFSTOPPED(status):
                if process == self.first_process:
                    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
                continue
            try:
                if event == EVENT_EXEC:
                    self.note(process, RUN, os.readlink(f"/proc/{process}/exe"))
                elif event == EVENT_SECCOMP and ptrace(PTRACE_GET_SYSCALL_INFO, process, len(info), ctypes.addressof(info)) > 0:
                    own, number, *arguments = struct.unpack_from("4xI16xQ6Q", info)
                    self.note_call(process, calls[number] if own == architecture else Call(UNSEEN), arguments)
            except PermissionError:
                self.is_complete = False
            except (OSError, OverflowError):
                pass  # The process has been killed, or has passed a bad address or descriptor, and its call finds nothing.
            ptrace(PTRACE_CONT, process, 0, 0 if event else os.WSTOPSIG(status))

    def note_call(self, process: int, call: Call, arguments: list[int]) -> None:
        def folder(place: int | None) -> str:
            descriptor = CURRENT_FOLDER if place is None else ctypes.c_int(arguments[place]).value
            return os.readlink(f"/proc/{process}/cwd" if descriptor == CURRENT_FOLDER else f"/proc/{process}/fd/{descriptor}")

        if call.kind == UNSEEN:
            # Most engines forbid io_uring, and a program that asks for it then does without.
            self.is_complete &= not call.paths and LIBC.syscall(425, 0, 0) < 0 and ctypes.get_errno() in (1, 38)
            return
        if call.kind == LIST:
            self.note(process, LIST, folder(0))
        for folder_place, place in call.paths:
            path, kind = os.fsdecode(memory(process, arguments[place], 4096).split(b"\0")[0]), call.kind
            if kind in (OPEN, OPEN_HOW):
                flags = arguments[place + 1] if kind == OPEN else struct.unpack("Q", memory(process, arguments[2], 8))[0]
                is_unnamed = flags & os.O_TMPFILE == os.O_TMPFILE
                kind = LOOK if is_unnamed else WRITE if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else OPEN
            if path.startswith(REPORTS):
                self.note_report(process, *path[len(REPORTS) :].split("/", 1))
            elif path:
                self.note(process, kind, path if path.startswith("/") else os.path.join(folder(folder_place), path))

    def note_report(self, process: int, kind: str, value: str = "") -> None:
        """Takes what observe_imports.py tells."""
        if kind == "started":
            self.reporting.add(process)
            self.seen.searched |= self.listings.pop(process, set())
        elif kind == "search":
            self.searching[process] = value
        elif process != self.first_process:
            self.seen.asked.setdefault(kind, set()).add(value)

    def note(self, process: int, kind: int, path: str) -> None:
        if path.startswith(NO_FILES):
            return
        # A path of the build's own may lead out through a link that will be gone afterwards.
        if path.startswith(self.work) or path + "/" == self.work:
            path = os.path.realpath(path)
            if (path + "/").startswith(self.work):
                return self.source.note(kind, path)
        if kind == WRITE and path not in self.written:
            self.written[path] = path_state(path, True)
        # pip goes through every distribution and all of /etc, and leaves the wheel to its children. Those that only seek
        # entry points have said which.
        is_metadata = ".dist-info" in path or ".egg-info" in path
        is_for_entry_points = process in self.reporting and path.endswith(("-info", "-info/entry_points.txt"))
        if process == self.first_process and (kind in (LOOK, LIST) or is_metadata) or is_metadata and is_for_entry_points:
            return
        if kind == LIST and self.searching.get(process) == path:
            self.seen.searched.add(path)
        elif kind == LIST:
            self.listings.setdefault(process, set()).add(path)
        else:
            (self.seen.looked_up if kind == LOOK else self.seen.read).add(path)


def observed(command: list[str], variables: dict[str, str], work: str, source: str) -> tuple[int, Observer]:
    """Runs pip's `command` on the folder `source`, which is in `work`. Its temporary files and caches go there too."""
    own = {"TMPDIR": os.path.join(work, "_tmp"), "XDG_CACHE_HOME": os.path.join(work, "_caches")}
    for folder in own.values():
        os.makedirs(folder, exist_ok=True)
    observer = Observer(os.path.realpath(work), SourceUse(os.path.realpath(source)))
    return observer.run(command, {**variables, **own, "PYTHONDONTWRITEBYTECODE": "1"}), observer
