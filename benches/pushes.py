"""Getting an image into a registry, and taking a step's layer from a team's cache."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from builds import STACK, apt_line, base_with_installers, by_hand, docker, first_by_hand, from_nothing
from harness import IMAGE, Cost, base, compare, compare_all, forget, pinforge, registry, run, size_of, spec

SOURCE = """#include <map>
#include <regex>
#include <string>
bool match{0}(const std::string& text) {{ return std::regex_search(text, std::regex("a{{{0}}}")); }}
"""


def push() -> None:
    """Before each run, the registry has only the base."""
    with registry() as address:
        below, name, sent = f"{address}/stack:base", f"{address}/stack:1", dict[str, int]()
        run(["docker", "tag", base_with_installers(), below])
        run(["docker", "push", below])
        shutil.copytree("registry", "only-base")

        def anew(side: str, work: Callable[[], Cost]) -> Cost:
            forget("registry")
            shutil.copytree("only-base", "registry")
            cost = work()
            sent[side] = size_of("registry") - size_of("only-base")
            subprocess.run(["docker", "rmi", name], capture_output=True, check=False)
            return cost

        def ours(*flags: str) -> Cost:
            keys = f"python: {{packages: {STACK}, from: base, venv: /opt/venv}}"
            return anew("ours", lambda: from_nothing(below, keys, "--push", "--tag", name, *flags))

        install = f"uv venv /opt/venv && uv pip install --python /opt/venv --compile-bytecode --no-cache {' '.join(STACK)}"
        compare_all(
            {
                "The wheel stack into a registry, with `--no-engine`": lambda _: ours("--no-engine"),
                "The same, built and tested in the engine": lambda _: ours(),
            },
            3,
            lambda _: anew("theirs", lambda: first_by_hand([f"FROM {below}", f"RUN {install}"], "--push", tag=name)),
        )
        mine, theirs = sent["ours"], sent["theirs"]
        print(f"| Its bytes | {mine / 1e6:.0f} MB | {theirs / 1e6:.0f} MB | {mine / theirs:.2f}x |", flush=True)
        forget("only-base")


def team() -> None:
    """A step compiles FILES C++ files. A new machine has the base in its engine, and nothing else."""
    Path("hand/src").mkdir(parents=True)
    for number in range(int(os.environ.get("FILES", "160"))):
        Path(f"hand/src/{number}.cc").write_text(SOURCE.format(number))
    script = "cd /src && ls *.cc | xargs -P 2 -n 1 g++ -O2 -fPIC -c && g++ -shared -o /usr/local/lib/libmatch.so *.o && rm *.o"
    below = base()
    keys = f"apt: {{packages: [g++]}}, steps: [{{copy: {{src: hand/src, dest: /src}}}}, {{run: '{script}'}}]"
    lines = [f"FROM {below}", apt_line(["g++"]), "COPY src /src", f"RUN {script}"]
    with registry() as address:
        cold = from_nothing(below, keys, "--cache-to", f"{address}/ours")
        by_hand(lines, "--cache-to", f"type=registry,ref={address}/theirs,mode=max")
        shutil.copy("pinforge.lock", "committed.lock")

        def ours(_: int) -> Cost:
            subprocess.run(["docker", "rmi", IMAGE], capture_output=True, check=False)
            pinforge("cache", "prune", "--all")
            spec(below, keys)
            shutil.copy("committed.lock", "pinforge.lock")
            return pinforge("build", "--cache-from", f"{address}/ours")

        def theirs(_: int) -> Cost:
            run(["docker", "rmi", f"{IMAGE}-hand"])
            run([docker(), "builder", "prune", "--all", "--force"])
            return by_hand(lines, "--cache-from", f"type=registry,ref={address}/theirs")

        compare("On a new machine with `--cache-from`, against its cold build", 1, ours, lambda _: cold)
        compare("The same, against buildx's registry cache", 3, ours, theirs)
    forget("hand", "committed.lock")
