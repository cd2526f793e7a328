"""Prints, as JSON, the packages that this Python sees and what each requires. It needs neither pip nor packaging."""

from __future__ import annotations

import glob
import importlib.metadata
import json
import os
import pathlib
import platform
import re
import site
import sys

METADATA_FOLDERS = (".dist-info", ".egg-info")


def listed_by_conda() -> set[str]:
    """The paths of the metadata that conda's packages have installed, whether or not it is still there."""
    paths = set()
    for record in glob.glob(f"{glob.escape(sys.base_prefix)}/conda-meta/*.json"):
        with open(record, encoding="utf-8") as file:
            for path in json.load(file).get("files", []):
                if found := re.match(r"lib/python[^/]+/site-packages/[^/]+\.(dist|egg)-info(?=/|$)", path):
                    paths.add(os.path.realpath(f"{sys.base_prefix}/{found[0]}"))
    return paths


def distributions(of_conda: set[str]) -> list[dict[str, object]]:
    """A package hides those of its name that come later on the search path."""
    found: list[dict[str, object]] = []
    homes: dict[str, str] = {}
    site_folders = [os.path.realpath(folder) for folder in site.getsitepackages()]
    for home in dict.fromkeys(os.path.realpath(folder) for folder in sys.path if os.path.isdir(folder)):
        for folder in sorted(name for name in os.listdir(home) if name.endswith(METADATA_FOLDERS) or name == "EGG-INFO"):
            path = os.path.join(home, folder)
            try:
                distribution = importlib.metadata.PathDistribution(pathlib.Path(path))
                name, version, requires = distribution.metadata["Name"], distribution.version, distribution.requires
            except (OSError, ValueError, KeyError, TypeError):
                # pip passes over metadata that it cannot read too.
                continue
            if name and version and homes.setdefault(re.sub(r"[-_.]+", "-", name).lower(), home) == home:
                # pip never installs into the distribution's own folders.
                is_systems = home.startswith(("/usr/lib/", "/usr/lib64/", "/usr/share/"))
                found.append(
                    {
                        "name": name,
                        "version": version,
                        "requires": requires or [],
                        "folder": folder,
                        "is_condas": path in of_conda,
                        "is_systems": is_systems,
                        "is_in_site_packages": home in site_folders,
                    }
                )
    return found


def main() -> None:
    of_conda = listed_by_conda()
    markers = {
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": "",
        "platform_system": platform.system(),
        "platform_version": "",
        "python_full_version": platform.python_version().rstrip("+"),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
    }
    conda_folders = sorted(os.path.basename(path) for path in of_conda)
    print(json.dumps({"markers": markers, "distributions": distributions(of_conda), "conda_folders": conda_folders}))


main()
