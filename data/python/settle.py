"""Makes what pip has installed the same with every release of pip, and compiles it.

Usage: settle.py FOLDER PYTHON TIME
FOLDER has wheels.txt and compile.py. PYTHON compiles, and every module gets TIME, by which its bytecode is checked.
"""

import base64
import csv
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Dict, List

LAUNCHER = '#!{python}\nimport sys\n\nfrom {module} import {first}\n\nif __name__ == "__main__":\n    sys.exit({function}())\n'


def launchers(info: Path) -> Dict[str, bytes]:
    """The text of each program that the package's entry points name."""
    found, section = {}, ""
    listed = info / "entry_points.txt"
    for line in map(str.strip, listed.read_text("utf-8").splitlines() if listed.exists() else []):
        entry = re.fullmatch(r"([^#=][^=]*?)\s*=\s*([\w.]+)\s*:\s*([\w.]+)\s*(\[.*)?", line)
        if line.startswith("["):
            section = line
        elif entry and section in ("[console_scripts]", "[gui_scripts]"):
            text = LAUNCHER.format(python=sys.executable, module=entry[2], first=entry[3].split(".")[0], function=entry[3])
            found[entry[1]] = text.encode()
    # No kernel reads such a first line, and pip has written one that starts a shell.
    return {} if " " in sys.executable or len(sys.executable) > 120 else found


def settle(info: Path) -> List[Path]:
    """Rewrites a package's programs and their rows of RECORD. Returns its modules."""
    texts, programs = launchers(info), os.path.realpath(sysconfig.get_path("scripts"))
    with open(info / "RECORD", newline="", encoding="utf-8") as record:
        rows = list(csv.reader(record))
    for row in rows:
        path = Path(os.path.normpath(info.parent / row[0]))
        if path.name in texts and os.path.realpath(path.parent) == programs:
            text = texts[path.name]
            path.write_bytes(text)
            row[1:] = "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(text).digest()).decode().rstrip("="), str(len(text))
    with open(info / "RECORD", "w", newline="", encoding="utf-8") as record:
        csv.writer(record).writerows(sorted(rows))
    modules = (info.parent / row[0] for row in rows if row[0].endswith(".py") and not row[0].startswith("../"))
    return [module for module in modules if module.is_file() and module.stat().st_size]


def compile_all(command: List[str], modules: List[Path], time: int) -> None:
    variables = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONOPTIMIZE": "", "PYTHONPYCACHEPREFIX": ""}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/", env=variables) as compiler:
        for module in modules:
            os.utime(module, (time, time))
            path, source = os.fsencode(module), module.read_bytes()
            compiler.stdin.write(b"%d %d\n" % (len(path), len(source)) + path + source)
            compiler.stdin.flush()
            name, bytecode = (compiler.stdout.read(int(length)) for length in compiler.stdout.readline().split())
            if name:
                os.makedirs(os.path.dirname(name), exist_ok=True)
                Path(os.fsdecode(name)).write_bytes(bytecode)


def main(folder: str, python: str, time: str) -> None:
    infos = [info for key in ("purelib", "platlib") for info in Path(sysconfig.get_path(key)).glob("*.dist-info")]
    # Beside an older copy that pip did not own, the newest is the one that was just installed.
    infos = sorted((info for info in infos if (info / "RECORD").exists()), key=lambda info: (info / "RECORD").stat().st_mtime)
    by_name = {re.sub(r"[-_.]+", "-", info.stem.rsplit("-", 1)[0]).lower(): info for info in infos}
    names = [line.split("==")[0] for line in Path(folder, "wheels.txt").read_text().splitlines()]
    # In pip's own order, in which the last to write a program keeps it.
    modules = sorted({module for name in sorted(names, reverse=True) for module in settle(by_name[name])})
    command, cores = [python, "-S", "-B", "-X", "utf8", "-c", Path(folder, "compile.py").read_text(), time], os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda core: compile_all(command, modules[core::cores], int(time)), range(cores)))


main(*sys.argv[1:])
