"""Keeps a built wheel with all that its build looked for, and hands it out again where the image has the same there.

Usage: keep_wheel.py take KEPT OUT
       keep_wheel.py build KEPT OUT WORK SOURCE COMMAND...
KEPT is the folder that outlasts the image. OUT gets the wheel, and in used.json what the build has used of SOURCE.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from observe import observed
from seen import Seen, file_hash

NOT_KEPT = 3


def variables_hash() -> str:
    return hashlib.sha256(json.dumps(sorted(os.environ.items())).encode()).hexdigest()


def take(kept: Path, out: Path) -> int:
    try:
        record = json.loads((kept / "seen.json").read_text())
        if record["variables"] != variables_hash() or Seen(record["seen"]).state() != record["state"]:
            return NOT_KEPT
        shutil.copytree(kept / "out", out)
        if {file.name: file_hash(str(file)) for file in out.iterdir()} == record["files"]:
            return 0
    except FileNotFoundError:
        pass  # Nothing is kept, or another build is putting its own wheel there.
    shutil.rmtree(out, ignore_errors=True)
    return NOT_KEPT


def build(kept: Path, out: Path, work: str, source: str, *command: str) -> int:
    code, observer = observed(list(command), dict(os.environ), work, source)
    if code:
        return code
    (out / "used.json").write_text(json.dumps(observer.source.summary()))
    if not observer.is_complete or observer.has_left_changes():
        why = "has changed the image" if observer.is_complete else "could not be observed here"
        print(f"The wheel is not kept for other images, since its build {why}.")
        return 0
    kept.parent.mkdir(parents=True, exist_ok=True)
    new = Path(tempfile.mkdtemp(dir=kept.parent))
    shutil.copytree(out, new / "out")
    files = {file.name: file_hash(str(file)) for file in out.iterdir()}
    record = {"variables": variables_hash(), "seen": observer.seen.to_json(), "state": observer.seen.state(), "files": files}
    (new / "seen.json").write_text(json.dumps(record))
    shutil.rmtree(kept, ignore_errors=True)
    try:
        new.rename(kept)
    except OSError:
        shutil.rmtree(new)  # Another build was quicker.
    return 0


if __name__ == "__main__":
    verb, kept_folder, out_folder, *rest = sys.argv[1:]
    sys.exit(take(Path(kept_folder), Path(out_folder)) if verb == "take" else build(Path(kept_folder), Path(out_folder), *rest))
