"""Lets a build's own venv see packages of the Python that runs this.

Usage: share.py VENV [NAME...]
With names, the venv sees those packages and all that they need. With none, it sees every package. Its own come first.
"""

from __future__ import annotations

import re
import site
import sys
from importlib import metadata
from pathlib import Path


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def link(name: str, folder: Path, seen: set[str]) -> None:
    if normal(name) in seen:
        return
    seen.add(normal(name))
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return  # It is needed only on another platform.
    tops = {file.parts[0] for file in distribution.files or []} | set((distribution.read_text("top_level.txt") or "").split())
    for top in sorted(tops - {"..", "__pycache__"}):
        source = Path(str(distribution.locate_file(top)))
        if source.exists() and not (folder / top).exists():
            (folder / top).symlink_to(source)
    for line in distribution.requires or []:
        if "extra" not in line.partition(";")[2]:
            link(re.split(r"[^\w.-]", line)[0], folder, seen)


def main(venv: str, *names: str) -> None:
    (folder,) = Path(venv).glob("lib/python*/site-packages")
    if not names:
        (folder / "pinforge-image.pth").write_text("".join(f"import site; site.addsitedir({own!r})\n" for own in site.getsitepackages()))
    seen = {normal(own.name.split("-")[0]) for own in folder.glob("*.dist-info")}
    for name in names:
        link(name, folder, seen)


if __name__ == "__main__":
    main(*sys.argv[1:])
