"""Makes an installed package come from the project's checkout, wherever PINFORGE_PROJECT says that one is mounted.

What the build has made, such as a compiled extension, still comes from the image. make_editable.py has written the
package's layout into a JSON file beside this one.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from importlib.util import spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

SITE = os.path.dirname(os.path.abspath(__file__))
# The entry of sys.path that stands for the checkout.
ENTRY = f"{__name__}.checkout"


class Mirror:
    """The project as `pip install -e` leaves it, with the built files among its own, as links in a temporary folder."""

    def __init__(self, project: str, built: dict[str, str]) -> None:
        """`built` has the installed file for each path that it would have in the project."""
        import atexit
        import shutil
        import tempfile

        self.project, self.top, maker = project, tempfile.mkdtemp(prefix="pinforge-editable-"), os.getpid()
        atexit.register(lambda: shutil.rmtree(self.top, ignore_errors=True) if os.getpid() == maker else None)
        self.fill("")
        for path, installed in built.items():
            os.symlink(installed, self.vacate(path))

    def fill(self, folder: str) -> None:
        original = os.path.join(self.project, folder)
        for name in os.listdir(original) if os.path.isdir(original) else []:
            os.symlink(os.path.join(original, name), os.path.join(self.top, folder, name))

    def vacate(self, path: str) -> str:
        """Makes real folders of all above a path of the project, and returns its place, where nothing is then."""
        parts = path.split("/")
        for folder in ("/".join(parts[:count]) for count in range(1, len(parts))):
            place = os.path.join(self.top, folder)
            if os.path.islink(place):
                os.unlink(place)
            if not os.path.isdir(place):
                os.mkdir(place)
                self.fill(folder)
        if os.path.lexists(os.path.join(self.top, path)):
            os.unlink(os.path.join(self.top, path))
        return os.path.join(self.top, path)

    def copy_of(self, file: str) -> str:
        """A link would lead a module that resolves its own path back to the checkout."""
        import shutil

        return shutil.copyfile(file, self.vacate(os.path.relpath(file, self.project)))


class LoaderBesideBuilt(SourceFileLoader):
    """Lets a module of the checkout find the built files through `__file__` and importlib.resources."""

    finder: CheckoutFinder

    def exec_module(self, module: ModuleType) -> None:
        if b"__file__" in self.get_data(self.path):
            module.__file__ = self.finder.mirror().copy_of(self.path)
        super().exec_module(module)

    def get_resource_reader(self, name: str | None = None) -> Any:
        return SourceFileLoader(self.name, self.finder.mirror().copy_of(self.path)).get_resource_reader(name)


class CheckoutFinder:
    def __init__(self, project: str, layout: dict[str, Any]) -> None:
        self.project = os.path.abspath(project)
        package = os.path.join(self.project, layout["place"])
        # By paths in site-packages: where in the checkout each folder is, and each module that is in none of those.
        self.folders: dict[str, str] = {name: os.path.normpath(os.path.join(package, own)) for name, own in layout["folders"].items()}
        self.modules: dict[str, str] = {name: os.path.normpath(os.path.join(package, own)) for name, own in layout["modules"].items()}
        self.built: set[str] = set(layout["built"])
        self.copies: set[str] = set(layout["copies"])
        self.tops = {name.split("/")[0].split(".")[0] for name in self.copies}
        self.tops_with_built_files = {name.split("/")[0] for name in self.built if not name.endswith(".py")}
        self.made_mirror: Mirror | None = None

    def in_checkout(self, path: str) -> str | None:
        """Where the checkout has, or would have, a path of site-packages."""
        folder, name = os.path.split(path)
        above = self.in_checkout(folder) if folder and path not in self.folders else None
        return self.folders.get(path) or self.modules.get(path) or (above and os.path.join(above, name))

    def mirror(self) -> Mirror:
        if self.made_mirror is None or not os.path.isdir(self.made_mirror.top):
            places = ((self.in_checkout(name), os.path.join(SITE, name)) for name in sorted(self.built))
            self.made_mirror = Mirror(self.project, {os.path.relpath(own, self.project): file for own, file in places if own})
        return self.made_mirror

    def own_spec(self, name: str) -> ModuleSpec | None:
        """In the order of Python's own search: a package, an extension, a module, a namespace."""
        path = name.replace(".", "/")
        folder = self.in_checkout(path) or os.path.join(SITE, path)
        for stem in (f"{path}/__init__", path):
            inner = None if stem == path else [folder]
            built = sorted((stem + ending for ending in all_suffixes() if stem + ending in self.built), key=lambda own: own.endswith(".py"))
            source = self.in_checkout(f"{stem}.py")
            file = os.path.join(SITE, built[0]) if built else source if source and os.path.isfile(source) else None
            if file:
                return spec_from_file_location(name, file, submodule_search_locations=inner)
        portions = [folder] if os.path.isdir(folder) and not folder.startswith(SITE) else []
        if not portions and any(own.startswith(f"{path}/") for own in self.built):
            portions = [os.path.join(SITE, path)]
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = portions
        return spec if portions else None

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top not in self.tops:
            return None
        usual, own = PathFinder.find_spec(name, path), self.own_spec(name)
        if usual and usual.origin and not usual.origin.startswith((self.project + "/", SITE + "/")):
            return usual  # PYTHONPATH or another package has it first.
        if top != name and path is not None and not any(folder.startswith((self.project, SITE)) for folder in path):
            return usual
        spec = own if own and (own.origin or usual is None) else usual
        if spec and spec.origin and os.path.relpath(spec.origin, SITE) in self.copies:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        is_source = spec and spec.origin and spec.origin.startswith(self.project + "/") and isinstance(spec.loader, SourceFileLoader)
        if spec and spec.origin and is_source and top in self.tops_with_built_files:
            spec.loader = loader = LoaderBesideBuilt(name, spec.origin)
            loader.finder = self
        return spec


class EntryFinder:
    """Stands in sys.path, for namespace packages and for whatever searches there itself, as pytest does."""

    def __init__(self, finder: CheckoutFinder) -> None:
        self.finder = finder

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return self.finder.own_spec(name) if name in self.finder.tops else None

    def for_entry(self, entry: str) -> EntryFinder:
        if entry != ENTRY:
            raise ImportError(entry)
        return self


def install() -> None:
    import json

    with open(os.path.join(SITE, f"{__name__}.json")) as file:
        layout = json.load(file)
    project = os.environ["PINFORGE_PROJECT"]
    finder = CheckoutFinder(project, layout)
    # `run --image` sets the variable for any project, and this package may be of another.
    if ENTRY in sys.path or not any(map(os.path.exists, [*finder.folders.values(), *finder.modules.values()])):
        return
    sys.meta_path.insert(0, finder)
    sys.path_hooks.insert(0, EntryFinder(finder).for_entry)
    sys.path.insert(sys.path.index(SITE) if SITE in sys.path else len(sys.path), ENTRY)
