"""What a build has looked for in an image, and a hash of what an image has there."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
import subprocess
from typing import Any

LOADER_CACHE = "/etc/ld.so.cache"


def file_hash(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest()


def path_state(path: str, is_read: bool) -> str:
    """All that a program learns of a path by looking it up or by reading it, but for its times."""
    link = os.readlink(path) if os.path.islink(path) else ""
    try:
        own = os.stat(path)
        size = own.st_size if stat.S_ISREG(own.st_mode) else None
        return f"{link} {os.path.realpath(path)} {own.st_mode} {size} {file_hash(path) if is_read and size else ''}"
    except OSError as error:
        return f"{link} error {error.errno}"


def names_in(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


class Seen:
    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {}
        self.looked_up: set[str] = set(saved.get("looked_up", []))
        self.read: set[str] = set(saved.get("read", []))
        self.listed: set[str] = set(saved.get("listed", []))
        # The folders that Python has listed only to find what is in `asked`.
        self.searched: set[str] = set(saved.get("searched", []))
        # The names of each kind: module, distribution, and group of entry points. `*` stands for all.
        self.asked: dict[str, set[str]] = {kind: set(names) for kind, names in saved.get("asked", {}).items()}

    def to_json(self) -> dict[str, Any]:
        paths = {name: sorted(getattr(self, name)) for name in ("looked_up", "read", "listed", "searched")}
        return {**paths, "asked": {kind: sorted(names) for kind, names in self.asked.items()}}

    def found_in(self, folder: str) -> list[str]:
        """Those entries of a searched folder that answer something that was asked."""
        modules, groups = self.asked.get("module", set()), self.asked.get("group", set())
        distributions, found = {normal(name) for name in self.asked.get("distribution", [])}, []
        for name in names_in(folder):
            points = os.path.join(folder, name, "entry_points.txt")
            if not name.endswith((".dist-info", ".egg-info")):
                found += [name] if name.split(".")[0] in modules or name.endswith((".pth", ".egg", ".egg-link")) else []
            elif distributions & {"*", normal(os.path.splitext(name)[0].split("-")[0])}:
                found += [name, path_state(points, True)]
            elif groups and os.path.isfile(points):
                with open(points, encoding="utf-8", errors="replace") as file:
                    text = file.read()
                found += [name, text] if "*" in groups or any(f"[{group}]" in text for group in groups) else []
        return found

    def loader_state(self) -> str:
        """The loader's cache changes with every new library, so only the lines for names that were sought count."""
        program = shutil.which("ldconfig", path="/sbin:/usr/sbin")
        if program is None or any(os.path.basename(path).startswith("ldconfig") for path in self.read):
            return path_state(LOADER_CACHE, True)
        sought = {os.path.basename(path) for path in self.read}
        lines = subprocess.run([program, "-p"], stdout=subprocess.PIPE, check=True).stdout.decode(errors="replace").splitlines()
        return "\n".join(line for line in lines[1:] if line.strip().split(" ")[0] in sought)

    def state(self) -> str:
        """Two images with one state look the same to the build."""
        parts = [
            [path_state(path, path in self.read) for path in sorted((self.looked_up | self.read) - {LOADER_CACHE})],
            [names_in(folder) for folder in sorted(self.listed)],
            [self.found_in(folder) for folder in sorted(self.searched - self.listed)],
            self.loader_state(),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
