"""Imports modules. A failure is excused only by a fact that shows a need for a GPU or a screen.

Usage: imports.py DRIVER_LIBRARIES PACKAGE [MODULE...]
DRIVER_LIBRARIES are the starts of the names of NVIDIA's driver libraries, parted by commas.
Without a module, the one that is named after the package is imported, if there is one.

After a failure the import runs again in a new process, with the loader's trace on and with DISPLAY naming a socket of
this probe. It needs a GPU if the failed statement sought a driver library in vain. It needs a screen if that statement
connected to the socket, or if the socket changes how the import ends. What an earlier statement tried, and survived,
excuses nothing.
"""

from __future__ import annotations

import ast
import importlib
import importlib.util
import linecache
import os
import re
import select
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

CANNOT_RUN = 77
X11_FIRST_PORT = 6000
SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Assert, ast.Return, ast.Raise)
SCREEN = "a screen"
# The probe adds this line to the loader's trace for each connection to its display.
CONNECTED = "pinforge: a client has connected to the display\n"


class Attempt(NamedTuple):
    """A request for a GPU or a screen, and the line that each frame on the stack had reached."""

    need: str
    lines: dict[FrameType, int]


class Rerun(NamedTuple):
    """How a watched import has ended."""

    # What the failed statement has asked for in vain, if anything.
    need: str
    # The description of its error. Empty if the import has worked.
    failure: str
    has_connected: bool


class Watcher:
    """A trace function that ties what appears in the loader's trace to the statements that were running."""

    def __init__(self, trace_file: str, display: int, driver_libraries: tuple[str, ...]) -> None:
        self.trace_file = os.open(trace_file, os.O_RDONLY)
        os.lseek(self.trace_file, 0, os.SEEK_END)
        self.display = select.poll()
        self.display.register(display, select.POLLIN)
        self.driver_libraries = driver_libraries
        self.attempts: list[Attempt] = []
        self.frame: FrameType | None = None
        self.line = 0

    def __call__(self, frame: FrameType, event: str, value: Any) -> Watcher:
        # The probe writes CONNECTED before it accepts, so the line is there once no connection waits.
        while self.display.poll(0):
            time.sleep(0.001)
        text = b""
        while chunk := os.read(self.trace_file, 1 << 16):
            text += chunk
        if text and self.frame:
            lines = {**dict(traceback.walk_stack(self.frame)), self.frame: self.line}
            self.attempts += [Attempt(need, lines) for need in self.needs(text.decode(errors="replace"))]
        if event == "return" and value is not None and frame.f_code.co_name == "_find_and_load":
            # This module has been imported, so it can do without what it has asked for.
            self.attempts = [attempt for attempt in self.attempts if frame not in attempt.lines]
        self.frame = frame.f_back if event == "return" else frame
        self.line = self.frame.f_lineno if self.frame else 0
        return self

    def needs(self, text: str) -> Iterator[str]:
        loaded = re.findall(r"file=(\S+) \[\d+\];\s+generating link map", text)
        for path in re.findall(r"file=(\S+) \[\d+\];\s+(?:needed|dynamically loaded) by", text):
            if path not in loaded and os.path.basename(path).startswith(self.driver_libraries):
                yield f"a GPU, whose driver has {os.path.basename(path)}"
        if CONNECTED in text:
            yield SCREEN


def is_same_statement(frame: FrameType, attempted: int, failed: int) -> bool:
    """Whether two lines belong to one statement. A `raise` counts as one with the `if` or assignment that decides on it."""
    if attempted == failed:
        return True
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))))
    except (SyntaxError, ValueError):
        return False

    def holds(node: ast.stmt | ast.expr, line: int) -> bool:
        return node.lineno <= line <= (node.end_lineno or node.lineno)

    def variables(node: ast.AST) -> set[str]:
        return {own.id if isinstance(own, ast.Name) else own.attr for own in ast.walk(node) if isinstance(own, (ast.Name, ast.Attribute))}

    statements = [node for node in nodes if isinstance(node, SIMPLE_STATEMENTS) and holds(node, attempted)]
    targets = [target for node in statements if isinstance(node, ast.Assign) for target in node.targets]
    assigned = {own.id if isinstance(own, ast.Name) else own.attr for own in targets if isinstance(own, (ast.Name, ast.Attribute))}
    for node in nodes:
        if isinstance(node, ast.If) and any(isinstance(own, ast.Raise) and holds(own, failed) for own in node.body + node.orelse):
            return holds(node.test, attempted) or bool(assigned & variables(node.test))
    return any(holds(node, failed) for node in statements)


def causes(error: BaseException | None) -> list[BaseException]:
    """The error, and those that were being handled when it was raised."""
    chain: list[BaseException] = []
    while error is not None and all(error is not known for known in chain):
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def is_by_failed_statement(attempt: Attempt, error: BaseException) -> bool:
    """The innermost frame that the attempt and the error share decides."""
    shared = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if frame in attempt.lines]
    if not shared:
        return False
    frame, line = shared[-1]
    return is_same_statement(frame, attempt.lines[frame], line)


def watch(folder: str, display: str, driver_libraries: str, module: str) -> None:
    """Imports under a Watcher. Writes the need and the failure, as in Rerun, into the folder's file `ending`."""
    watcher = Watcher(f"{folder}/trace.{os.getpid()}", int(display), tuple(driver_libraries.split(",")))
    need = failure = ""
    sys.settrace(watcher)
    try:
        importlib.import_module(module)
    except BaseException as error:  # noqa: BLE001 (even SystemExit is a failed import)
        sys.settrace(None)
        needs = (own.need for own in watcher.attempts if any(is_by_failed_statement(own, cause) for cause in causes(error)))
        need, failure = next(needs, ""), describe(error)
    with open(f"{folder}/ending", "w", encoding="utf-8", errors="replace") as file:
        file.write(f"{need}\n{failure}")
    os._exit(0)


def run_again(driver_libraries: str, module: str, variables: dict[str, str], with_display: bool) -> Rerun:
    has_connected = False
    with tempfile.TemporaryDirectory(dir=WORKDIR) as folder, socket.create_server(("127.0.0.1", 0)) as display:
        variables = {**variables, "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{folder}/trace"}
        if with_display:
            variables["DISPLAY"] = f"127.0.0.1:{display.getsockname()[1] - X11_FIRST_PORT}"
        command = [sys.executable, "-B", "-W", "ignore", __file__, "--watch", folder, str(display.fileno()), driver_libraries, module]
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(command, cwd=WORKDIR, env=variables, pass_fds=[display.fileno()], stdin=quiet, stdout=quiet, stderr=quiet)
        while child.poll() is None:
            if select.select([display], [], [], 0.02)[0]:
                # glibc opens the trace for appending too.
                with open(f"{folder}/trace.{child.pid}", "a") as trace:
                    trace.write(CONNECTED)
                display.accept()[0].close()
                has_connected = True
        if not os.path.exists(f"{folder}/ending"):
            return Rerun("", f"it ended with exit code {child.returncode}", has_connected)
        with open(f"{folder}/ending", encoding="utf-8") as ending:
            need, _, failure = ending.read().partition("\n")
        return Rerun(need, failure, has_connected)


def need_of(driver_libraries: str, module: str, variables: dict[str, str], failure: str) -> str:
    """What the import, which has ended in `failure`, needs that only a machine can give. Empty for nothing."""
    offered = run_again(driver_libraries, module, variables, with_display=True)
    if offered.need:
        return offered.need
    is_changed = not offered.failure or (offered.has_connected and offered.failure != failure)
    # An import that ends differently each time shows nothing.
    if is_changed and run_again(driver_libraries, module, variables, with_display=False).failure == failure:
        return SCREEN
    return ""


def describe(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in frame.filename]
    lines = [line for line in "".join(traceback.format_exception_only(type(error), error)).splitlines() if line.strip()]
    earlier = [f"caused by: {str(cause).strip().splitlines()[0]}" for cause in causes(error)[1:2] if str(cause).strip()]
    return "\n".join([*"".join(traceback.format_list(frames[-2:])).splitlines(), *lines[:5], *lines[5:][-2:], *earlier])


def main(driver_libraries: str, package: str, *named: str) -> None:
    modules, variables = list(named) or [package.replace("-", "_")], dict(os.environ)
    if not named and importlib.util.find_spec(modules[0]) is None:
        print(f"it has no module {modules[0]}; name one under `python.imports`")
        sys.exit(CANNOT_RUN)
    excuses = []
    for module in modules:
        try:
            importlib.import_module(module)
        except BaseException as error:  # noqa: BLE001 (even SystemExit is a failed import)
            print(describe(error), file=sys.__stderr__, flush=True)
            need = need_of(driver_libraries, module, variables, describe(error))
            if not need:
                sys.exit(1)
            excuses.append(f"`import {module}` needs {need}")
    if excuses:
        print("\n".join(excuses), file=sys.__stdout__)
        sys.exit(CANNOT_RUN)


WORKDIR = os.getcwd()
# Modules get the search path and the arguments that `python -c` would give them.
sys.path[0] = ""
arguments, sys.argv = sys.argv[1:], ["-c"]
if arguments[0] == "--watch":
    watch(*arguments[1:])
else:
    main(*arguments)
