"""Compiles Python sources to bytecode, so that the same source gives the same bytes wherever and whenever.

Usage: compile.py TIME
TIME is the sources' time in the image. A request is a line with two lengths, and then a path and a source of those
lengths. Its answer is the same for the bytecode's file, and empty for what is no valid Python. An empty line ends it.
"""

import marshal
import os
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source


def answer(path: str, source: bytes) -> bytes:
    code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
    header = b"".join((number & 0xFFFFFFFF).to_bytes(4, "little") for number in (0, int(sys.argv[1]), len(source)))
    name, bytecode = os.fsencode(cache_from_source(path)), MAGIC_NUMBER + header + code
    return b"%d %d\n" % (len(name), len(bytecode)) + name + bytecode


def main() -> None:
    warnings.simplefilter("ignore")
    # The compiler sets itself up on its first use, which need not happen for every file.
    compile("pass", "", "exec")
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    for line in iter(lambda: requests.readline().strip(), b""):
        path, source = (requests.read(int(length)) for length in line.split())
        # The bytes depend on what a process has compiled before, so each file gets its own.
        child = os.fork()
        if child == 0:
            try:
                answers.write(answer(os.fsdecode(path), source))
                answers.flush()
            except Exception:
                os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            answers.write(b"0 0\n")
            answers.flush()


main()
