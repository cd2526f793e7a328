"""The sitecustomize of an observed build. It tells observe.py which modules and distributions Python looks for.

Python lists a whole folder to find one name in it. With the names, a new wheel in that folder need not count as a change.
"""

from __future__ import annotations

import os
import sys

# A report is a look at a path that starts so, which the observer sees as it sees any other.
REPORTS = "/.pinforge-observed/"


def report(kind: str, value: str = "") -> None:
    os.access(f"{REPORTS}{kind}/{value}".replace("\0", ""), os.F_OK)


class Reporter:
    """A finder that finds nothing."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        report("module", name.rpartition(".")[2])

    @staticmethod
    def find_distributions(context: object = None) -> list[object]:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name != "entry_points":
            frame = frame.f_back
        name, selection = getattr(context, "name", None), frame.f_locals.get("params")
        if name:
            report("distribution", name)
        elif frame.f_code.co_name == "entry_points":
            report("group", selection.get("group", "*") if isinstance(selection, dict) else "*")
        else:
            report("distribution", "*")
        return []


def report_listing(event: str, arguments: tuple[object, ...]) -> None:
    if event in ("os.listdir", "os.scandir"):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_search = caller.endswith(("_bootstrap_external", "_frozen_importlib_external", "importlib.metadata", "importlib_metadata"))
        report("search", os.path.realpath(arguments[0]) if is_search and isinstance(arguments[0], str) else "")


def start() -> None:
    sys.meta_path.insert(0, Reporter)
    sys.addaudithook(report_listing)
    report("started")
    for name in list(sys.modules):
        Reporter.find_spec(name)
    # The image may have a sitecustomize of its own.
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as missing:
        sys.modules["sitecustomize"] = own
        if missing.name != "sitecustomize":
            raise


if __name__ == "sitecustomize" and hasattr(sys, "addaudithook"):
    start()
