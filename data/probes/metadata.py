"""Asks a package's build for its metadata. Usage: metadata.py FOLDER SUBDIRECTORY

FOLDER holds the package's source, or one archive of it. reply.json beside it gets the metadata, and the files that the build has used.
"""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

from observe import observed


def main(folder: str, subdirectory: str) -> None:
    source = Path(folder)
    if not (source / "setup.py").exists() and not (source / "pyproject.toml").exists():
        archive = next(source.iterdir())
        shutil.unpack_archive(archive, source.with_name("unpacked"), "zip" if zipfile.is_zipfile(archive) else "tar")
        source = next(source.with_name("unpacked").iterdir()) / subdirectory
    # The files have come with no time, and a zip file can hold none before 1980.
    for path in source.rglob("*"):
        os.utime(path, follow_symlinks=False)
    report = Path(folder).with_name("report.json")
    flags = "--dry-run --no-deps --no-index --no-build-isolation --ignore-installed --report".split()
    variables = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]),
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "SETUPTOOLS_SCM_PRETEND_VERSION": "0",
        "PDM_BUILD_SCM_VERSION": "0",
    }
    # The lock decides the versions, whatever constraints the base has given pip.
    os.environ["PIP_CONSTRAINT"] = os.devnull
    command = [sys.executable, "-m", "pip", "install", *flags, str(report), str(source)]
    code, observer = observed(command, {**os.environ, **variables}, os.path.dirname(folder), str(source))
    if code:
        sys.exit(code)
    use = observer.source
    used = {"read": sorted(use.opened), "looked_up": sorted(use.looked_up), "listed": sorted(use.listed)}
    reply = {"metadata": json.loads(report.read_text())["install"][0]["metadata"], "used": used}
    Path(folder).with_name("reply.json").write_text(json.dumps(reply))


main(*sys.argv[1:])
