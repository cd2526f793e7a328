"""Sets up editable.py for a package that has just been installed from its wheel.

Usage: make_editable.py OUT SOURCE PATH
OUT has the wheel, and perhaps used.json. PATH is the place of SOURCE in the project.

The wheel tells the package's layout: which of its files are copies of which files of the source, and which were built.
"""

from __future__ import annotations

import importlib.metadata
import json
import os
import posixpath
import re
import sys
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any


def installed_files(wheel: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """What the wheel puts into site-packages, by its path there, without its metadata."""
    named = ((re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member.filename), member) for member in wheel.infolist())
    return {name: member for name, member in named if not member.is_dir() and not name.split("/")[0].endswith((".dist-info", ".data"))}


def shared_ending(one: str, other: str) -> int:
    return len(os.path.commonprefix([one.split("/")[::-1], other.split("/")[::-1]]))


def originals(wheel: zipfile.ZipFile, source: Path, opened: dict[str, int]) -> dict[str, list[str]]:
    """For each installed file, the files of the source with its name and bytes that the build has opened."""
    by_name = defaultdict(list)
    for path in opened:
        if (source / path).is_file():
            by_name[posixpath.basename(path), (source / path).stat().st_size].append(path)
    found = {}
    for name, member in installed_files(wheel).items():
        alike = by_name[posixpath.basename(name), member.file_size]
        content = wheel.read(member) if alike and member.file_size else b""
        found[name] = [path for path in alike if not member.file_size or (source / path).read_bytes() == content]
    return found


def source_folders(copies: dict[str, list[str]]) -> dict[str, str]:
    """For each installed folder, the folder of the source that has most of its files at the same places."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name, paths in copies.items():
        for path in paths:
            folder, original = name, path
            while "/" in folder and posixpath.basename(folder) == posixpath.basename(original):
                folder, original = posixpath.dirname(folder), posixpath.dirname(original)
                votes[folder][original] += 1
    chosen: dict[str, str] = {}
    for folder, counts in sorted(votes.items()):
        above = chosen.get(posixpath.dirname(folder))
        usual = None if above is None else posixpath.join(above, posixpath.basename(folder))
        chosen[folder] = max(sorted(counts), key=lambda own: (counts[own], own == usual, shared_ending(own, folder), -len(own)))
    return chosen


def describe(wheel: zipfile.ZipFile, source: Path, used: dict[str, Any]) -> dict[str, Any]:
    """The layout for editable.py, and beside it the files whose change needs a new build."""
    copies = originals(wheel, source, used["opened"])
    folders, served, modules = source_folders(copies), {}, {}
    for name, paths in copies.items():
        folder = folders.get(posixpath.dirname(name))
        usual = None if folder is None else posixpath.join(folder, posixpath.basename(name))
        if usual in paths:
            served[name] = usual
        elif paths and name.endswith(".py") and not name.endswith("/__init__.py"):
            served[name] = modules[name] = max(paths, key=lambda path: (shared_ending(path, name), -len(path)))
    built = sorted(set(copies) - set(served))
    # Where something was built, a module that was opened more than once may have gone into it.
    live = {path for path in served.values() if not built or path.endswith(".py") and used["opened"][path] == 1}
    read = set(used["opened"]) - live
    with_modules = {posixpath.dirname(os.path.relpath(path, source)) for path in source.rglob("*.py")} | set(folders.values())
    bound = {posixpath.dirname(path) for path in read if path.endswith(".py")} | {posixpath.dirname(path) for path in modules.values()}
    # Where nothing was built, the files that the checkout serves may come and go, and those that were not read are no concern.
    is_free = {path: path in live or posixpath.dirname(path) in folders.values() or (source / path).is_file() for path in used["looked_up"]}
    return {
        "folders": folders,
        "modules": modules,
        "built": built,
        "copies": sorted(served),
        "read": sorted(read),
        "looked_up": [path for path in used["looked_up"] if built or not is_free[path]],
        "listed": used["listed"],
        "module_folders": sorted(with_modules - bound),
        "only_copies": not built,
    }


def main(out: Path, source: Path, place: str) -> None:
    file = next(out.glob("*.whl"))
    if (out / "used.json").exists():
        used = json.loads((out / "used.json").read_text())
    else:
        used = {"opened": {os.path.relpath(path, source): 1 for path in source.rglob("*")}, "looked_up": [], "listed": []}
    # The build may have reached a file through a link, and it was noted by its real path.
    for link in [os.path.relpath(path, source) for path in source.rglob("*") if path.is_symlink() and path.is_file()]:
        used["opened"].setdefault(link, 1)
    package = re.sub(r"[-_.]+", "_", file.name.split("-")[0]).lower()
    distribution, module = importlib.metadata.distribution(package), f"_pinforge_editable_{package}"
    texts = {
        f"{module}.py": Path(__file__).with_name("editable.py").read_text(),
        f"{module}.json": json.dumps({"place": place, **describe(zipfile.ZipFile(file), source, used)}, sort_keys=True),
        f"{module}.pth": f"import os; os.environ.get('PINFORGE_PROJECT') and __import__('{module}').install()\n",
    }
    site = Path(str(distribution.locate_file("")))
    for name, text in texts.items():
        (site / name).write_text(text)
    # So that uninstalling the package removes them.
    record = next(path for path in distribution.files or [] if path.name == "RECORD")
    with open(site / record, "a") as lines:
        lines.writelines(f"{name},,\n" for name in texts)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
