"""What the benchmarks share: timing a process, a base image, and a registry."""

import contextlib
import functools
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("PINFORGE", str(TOP / "target/release/pinforge"))
LIST = (TOP / "packages/devel.packages.txt").read_text()
NAMES = [line.split(">")[0] for line in LIST.splitlines() if line and not line.startswith("#")]
BOOTSTRAP = "{bootstrap: debian/bookworm}"
LABEL = f"pinforge.bench={os.getpid()}"
IMAGE = f"pinforge-bench-{os.getpid()}"
SMALL = ["bc", "ed", "tree", "time", "pv", "hello"]

Command = list[str]


@dataclass
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def run(command: Command) -> Cost:
    """GNU time reports the peak, since a child of this process would start with this one's."""
    with tempfile.NamedTemporaryFile("r") as peak:
        started = time.perf_counter()
        done = subprocess.run(["time", "-f", "%M", "-o", peak.name, *command], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return Cost(seconds, int(peak.read()) / 1000)


def compare(work: str, rounds: int, ours: Callable[[int], Cost], theirs: Callable[[int], Cost]) -> None:
    """The two take turns, so that both meet the same load. Times are medians, and memory is the highest peak."""
    compare_all({work: ours}, rounds, theirs)


def compare_all(ours: dict[str, Callable[[int], Cost]], rounds: int, theirs: Callable[[int], Cost]) -> None:
    """Several kinds of work against one baseline."""
    turns = range(min(rounds, int(os.environ.get("ROUNDS", rounds))))
    costs = [[side(turn) for side in [*ours.values(), theirs]] for turn in turns]
    *own, baseline = (Cost(statistics.median(c.seconds for c in side), max(c.megabytes for c in side)) for side in zip(*costs))
    for work, cost in zip(ours, own):
        print(f"| {work} | {cost} | {baseline} | {cost.seconds / baseline.seconds:.2f}x |", flush=True)


def size_of(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def pinforge(*arguments: str) -> Cost:
    return run([BINARY, *arguments])


def spec(base: str, keys: str = "") -> None:
    Path("pinforge.yaml").write_text(f"version: 1\nenvironments:\n  dev: {{base: {base}, tag: {IMAGE}, {keys}}}\n")


def forget(*paths: str) -> None:
    for path in paths:
        subprocess.run(["rm", "-rf", path], check=True)


@functools.cache
def base() -> str:
    spec(BOOTSTRAP, f"labels: {{{LABEL.replace('=', ': ')}}}")
    pinforge("build", "--tag", f"{IMAGE}-base")
    return f"{IMAGE}-base"


@contextlib.contextmanager
def registry() -> Iterator[str]:
    """Its address. Its files are in the folder `registry`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    Path("registry.yaml").write_text(f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: registry}}}}\nhttp: {{addr: '{address}'}}\n")
    process = subprocess.Popen(["docker-registry", "serve", "registry.yaml"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield address
    finally:
        process.terminate()
        process.wait()
        forget("registry")
