"""Has dnf judge pinforge's choice of rpm packages on real metadata, and races their warm checks.

Usage: /usr/bin/python3 benches/rpms.py [--requests N] [--database rpmdb.sqlite] KEY FOLDER...
Each FOLDER holds a `repodata`. KEY is any OpenPGP key. PINFORGE names the program. It needs Debian's dnf and an engine.
"""

from __future__ import annotations

import argparse
import atexit
import importlib
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PINFORGE = os.environ.get("PINFORGE", "pinforge")
IMAGE = f"localhost/pinforge-bench-rpm:{os.getpid()}"
# Only the system's Python has it.
dnf: Any = importlib.import_module("dnf")


def serve(folder: Path) -> str:
    """In a process of its own, since dnf lets no other thread run while it downloads."""
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", str(folder)]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    atexit.register(server.terminate)
    return str(re.findall(r"http://[0-9.:]+", server.stdout.readline() if server.stdout else "")[0])


def make_root(root: Path, urls: list[str], key: Path, database: Path | None) -> None:
    """The files of an image, which dnf takes as its root too."""
    sources = "".join(f"[r{n}]\nname=r\nbaseurl={url}\ngpgkey=file:///etc/pki/rpm-gpg/key\n" for n, url in enumerate(urls))
    files = {
        "etc/os-release": "ID=centos\nVERSION_ID=9\nPLATFORM_ID=platform:el9\n",
        "etc/yum.repos.d/all.repo": sources,
        "etc/pki/rpm-gpg/key": key.read_text(),
        "usr/bin/rpm": "",
        "var/lib/rpm/.keep": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    if database:
        shutil.copy(database, root / "var/lib/rpm/rpmdb.sqlite")
    subprocess.run(["rpm", "--dbpath", root / "var/lib/rpm", "--initdb"], check=True)
    archive = subprocess.run(["tar", "-C", root, "-c", "."], check=True, capture_output=True).stdout
    subprocess.run(["docker", "import", "-c", "CMD true", "-", IMAGE], input=archive, check=True, capture_output=True)


def judge(root: Path) -> Any:
    importlib.import_module("rpm").addMacro("_dbpath", "/var/lib/rpm")
    base = dnf.Base()
    base.conf.installroot, base.conf.cachedir = str(root), str(root.parent / "dnf")
    base.conf.reposdir, base.conf.module_platform_id = [str(root / "etc/yum.repos.d")], "platform:el9"
    base.conf.substitutions["releasever"] = "9"
    base.conf.best = False
    base.read_all_repos()
    base.fill_sack()
    return base


def solved(base: Any, entries: list[str], *, takes_weak: bool) -> set[str] | None:
    base.reset(goal=True)
    base.conf.install_weak_deps = takes_weak
    try:
        for entry in entries:
            base.install(entry)
        base.resolve()
    except dnf.exceptions.Error:
        return None
    return {str(package) for package in base.transaction.install_set}


def chosen(folder: Path, requests: list[list[str]]) -> dict[str, set[str]]:
    """pinforge's set for each request that it solves. Each is a stage of one Dockerfile."""
    stages = "".join(f"FROM {IMAGE}\nRUN dnf install -y {' '.join(own)}\n" for own in requests)
    (folder / "Dockerfile").write_text(stages)
    said = subprocess.run([PINFORGE, "check", "-v", "Dockerfile"], cwd=folder, capture_output=True, text=True, check=False)
    return {asked: set(taken.split()) for asked, taken in re.findall(r"for `(.*)`, dnf takes: ?(.*)", said.stderr)}


def measured(command: list[str], folder: Path) -> tuple[float, float]:
    """The median seconds and megabytes of five warm runs."""
    runs: list[tuple[float, float]] = []
    for _ in range(6):
        start = time.monotonic()
        timed = ["/usr/bin/time", "-f", "%M", *command]
        said = subprocess.run(timed, cwd=folder, capture_output=True, text=True, check=False).stderr
        runs.append((time.monotonic() - start, int(said.split()[-1]) / 1024))
    return statistics.median(own[0] for own in runs[1:]), statistics.median(own[1] for own in runs[1:])


def compare(top: Path, count: int) -> bool:
    base, dice = judge(top / "root"), random.Random(1)
    offered = sorted(base.sack.query().available(), key=str)
    names = sorted({own.name for own in offered})
    # Most requests should have a solution, even where the sources do not fit each other.
    usable = [name for name in dice.sample(names, min(len(names), count)) if solved(base, [name], takes_weak=False)]
    is_usable = set(usable).__contains__
    pins = [f"{own.name}-{own.version}-{own.release}" for own in offered if is_usable(own.name)]
    pools = [usable] * 6 + [pins] * 3 + [names]
    requests = [[dice.choice(dice.choice(pools)) for _ in range(dice.randint(1, 4))] for _ in range(count)]
    ours = chosen(top, requests)
    tally = dict.fromkeys(["same", "other, and accepted", "both refuse", "NOT ACCEPTED", "REFUSED"], 0)
    for request in requests:
        own, theirs = ours.get(" ".join(request)), solved(base, request, takes_weak=True)
        if own is None:
            verdict = "both refuse" if theirs is None else "REFUSED"
        elif own == theirs:
            verdict = "same"
        else:
            verdict = "other, and accepted" if solved(base, sorted(own), takes_weak=False) == own else "NOT ACCEPTED"
        tally[verdict] += 1
        if verdict not in ("same", "both refuse"):
            print(verdict, request, sorted((own or set()) - (theirs or set()))[:4], sorted((theirs or set()) - (own or set()))[:4])
    print(tally)
    chosen(top, [usable[:5]])
    settings = [f"--installroot={top / 'root'}", "--releasever=9", "--setopt=module_platform_id=platform:el9"]
    for command in [PINFORGE, "check", "Dockerfile"], ["dnf", *settings, "--assumeno", "install", *usable[:5]]:
        print("{}: {:.3f} s, {:.0f} MB".format(command[0], *measured(command, top)))
    return tally["NOT ACCEPTED"] == tally["REFUSED"] == 0


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--database", type=Path)
    parser.add_argument("key", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        make_root(Path(name) / "root", [serve(own) for own in given.folders], given.key, given.database)
        try:
            raise SystemExit(0 if compare(Path(name), given.requests) else 1)
        finally:
            subprocess.run(["docker", "rmi", IMAGE], check=True, capture_output=True)


if __name__ == "__main__":
    main()
