"""`pinforge build` beside hand-written Dockerfiles."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import ssl
import subprocess
import tarfile
import threading
from pathlib import Path

from harness import IMAGE, NAMES, SMALL, Cost, base, compare, forget, pinforge, registry, run, size_of, spec

HAND = f"{IMAGE}-hand"
STACK = ["nvidia-cudnn-cu12==9.10.2.21", "nvidia-cublas-cu12==12.8.4.1", "numpy==2.2.6"]
SMALL_WHEELS = ["idna==3.10", "six==1.17.0", "iniconfig==2.1.0", "mdurl==0.1.2"]
CONDA = ["python=3.12", "numpy", "scipy", "pandas", "cmake"]


@functools.cache
def docker() -> str:
    has_buildkit = lambda client: "--secret" in subprocess.run([client, "build", "--help"], capture_output=True, text=True).stdout
    return next(filter(has_buildkit, ["docker", "/usr/bin/docker"]))


def by_hand(lines: list[str], *flags: str, tag: str = HAND) -> Cost:
    Path("hand").mkdir(exist_ok=True)
    Path("hand/Dockerfile").write_text("\n".join(lines))
    return run([docker(), "build", "--network", "host", "--tag", tag, *flags, "hand"])


def apt_line(names: list[str]) -> str:
    install = f"DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {' '.join(names)}"
    return f"RUN apt-get update && {install} && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin"


def from_nothing(below: str, keys: str, *flags: str) -> Cost:
    """A build with no lock, no cached file, and none of its layers in the engine."""
    subprocess.run(["docker", "rmi", IMAGE], capture_output=True)
    pinforge("cache", "prune", "--all")
    forget("pinforge.lock")
    spec(below, keys)
    run(["sync"])
    return pinforge("build", *flags)


def first_by_hand(lines: list[str], *flags: str, tag: str = HAND) -> Cost:
    run(["sync"])
    return by_hand(lines, "--no-cache", *flags, tag=tag)


@functools.cache
def base_with_installers() -> str:
    """Both sides start from Python and uv. The baseline also finds micromamba, pixi and this machine's authorities in its base."""
    folder = Path("hand").resolve()
    run(["python3", "-m", "pip", "install", "--target", f"{folder}/uv", "uv"])
    for program in ("micromamba", "pixi"):
        shutil.copy(shutil.which(program) or program, folder / program)
    shutil.copy(ssl.get_default_verify_paths().cafile, folder / "authorities")
    lines = [f"FROM {base()}", apt_line(["python3-venv"]), "COPY uv/bin/uv micromamba pixi /usr/local/bin/", "COPY authorities /etc/"]
    by_hand([*lines, "ENV SSL_CERT_FILE=/etc/authorities MAMBA_SSL_VERIFY=/etc/authorities"], tag=f"{IMAGE}-python")
    os.environ["PATH"] = f"{shutil.move(folder / 'uv/bin', folder.parent / 'programs')}:{os.environ['PATH']}"
    forget("hand")
    return f"{IMAGE}-python"


def build() -> None:
    def hand(more: list[str]) -> list[str]:
        return [f"FROM {base()}", apt_line(NAMES + more)]

    def keys(more: list[str]) -> str:
        return f"apt: {{manifests: [devel.txt], packages: {more}}}"

    def ours(more: list[str]) -> Cost:
        spec(base(), keys(more))
        return pinforge("build")

    compare("A first build of `devel`", 3, lambda _: from_nothing(base(), keys([])), lambda _: first_by_hand(hand([])))
    compare("`build` with nothing changed", 20, lambda _: ours([]), lambda _: by_hand(hand([])))
    compare("`run dev -- true`", 10, lambda _: pinforge("run", "dev", "--", "true"), lambda _: run([docker(), "run", "--rm", IMAGE, "true"]))
    compare("`devel` with one small package added", 1, lambda turn: ours([SMALL[turn]]), lambda turn: by_hand(hand([SMALL[turn]])))


def wheels() -> None:
    below = base_with_installers()

    def hand(requirements: list[str], packages: list[str], cached: bool = True) -> list[str]:
        mount, flag = ("--mount=type=cache,target=/root/.cache/uv", "--link-mode copy") if cached else ("", "--no-cache")
        install = f"uv venv /opt/venv && uv pip install --python /opt/venv --compile-bytecode {flag} {' '.join(requirements)}"
        return [f"FROM {below}", *([apt_line(packages)] if packages else []), f"RUN {mount} {install}"]

    def keys(requirements: list[str], packages: list[str]) -> str:
        return f"python: {{packages: {requirements}}}, apt: {{packages: {packages}}}"

    def ours(requirements: list[str], packages: list[str], *flags: str) -> Cost:
        spec(below, keys(requirements, packages))
        return pinforge("build", *flags)

    compare("A first build of cuDNN, cuBLAS and NumPy", 3, lambda _: from_nothing(below, keys(STACK, [])), lambda _: first_by_hand(hand(STACK, [], False)))
    cache, downloads = size_of("cache"), size_of("cache/files")
    print(f"| The cache on disk, against its downloads | {cache / 1e6:.0f} MB | {downloads / 1e6:.0f} MB | {cache / downloads:.2f}x |", flush=True)
    by_hand(hand(STACK, []))
    more = lambda turn: [*STACK, SMALL_WHEELS[turn]]
    compare("One small requirement added", 3, lambda turn: ours(more(turn), []), lambda turn: by_hand(hand(more(turn), [])))
    compare("One apt package added beneath", 3, lambda turn: ours(more(2), [SMALL[turn]]), lambda turn: by_hand(hand(more(2), [SMALL[turn]])))

    with registry() as address:

        def pushed(name: str, requirements: list[str], packages: list[str]) -> str:
            stored = lambda: sum(file.stat().st_size for file in Path("registry").rglob("data"))
            before = stored()
            ours(requirements, packages, "--push", "--tag", f"{address}/{name}")
            return f"{(stored() - before) / 1e6:.1f} MB"

        print(f"| Pushed at first | {pushed('one', STACK, [])} | | |")
        print(f"| Pushed for one small requirement | {pushed('one', more(3), [])} | | |")
        print(f"| Pushed for one apt package | {pushed('one', more(3), [SMALL[3]])} | | |")
        print(f"| Pushed for a second environment with these large wheels | {pushed('two', [*STACK[:2], *SMALL_WHEELS], SMALL[4:])} | | |", flush=True)


def prefix() -> None:
    below = base_with_installers()
    create = f"micromamba create --yes --prefix /opt/conda --channel conda-forge {' '.join(CONDA)}"
    lines = [f"FROM {below}", f"RUN {create} && micromamba clean --all --force-pkgs-dirs --yes"]
    keys = f"conda: {{channels: [conda-forge], packages: {CONDA}}}"
    compare("A first build of a conda environment", 3, lambda _: from_nothing(below, keys), lambda _: first_by_hand(lines))
    add = f"pixi init /opt/conda && pixi add --manifest-path /opt/conda {' '.join(CONDA)} && pixi clean cache --yes"
    compare("The same, against pixi", 3, lambda _: from_nothing(below, keys), lambda _: first_by_hand([f"FROM {below}", f"RUN {add}"]))


def handover() -> None:
    """Two ways to get one finished layer of 1 GB into the engine. The pull is from a server that only sends the file."""
    with tarfile.open("layer.tar", "w") as layer:
        member = tarfile.TarInfo("large")
        member.size = 10**9
        layer.addfile(member, open("/dev/urandom", "rb"))

    def described(path: str, kind: str) -> dict[str, object]:
        with open(path, "rb") as file:
            digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        os.link(path, f"blobs/{digest}")
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": os.path.getsize(path)}

    os.mkdir("blobs")
    blob = described("layer.tar", "layer.v1.tar")
    Path("config.json").write_text(json.dumps({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [blob["digest"]]}}))
    kind = "application/vnd.oci.image.manifest.v1+json"
    Path("1").write_text(json.dumps({"schemaVersion": 2, "mediaType": kind, "config": described("config.json", "config.v1+json"), "layers": [blob]}))
    described("1", "manifest.v1+json")

    class Registry(http.server.SimpleHTTPRequestHandler):
        extensions_map = {"": kind}

        def translate_path(self, path: str) -> str:
            return f"blobs/{path.split('/')[-1]}" if "sha256:" in path else "1"

        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        name = f"127.0.0.1:{server.server_port}/{IMAGE}:1"
        Path("manifest.json").write_text(json.dumps([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]))

        def handed(script: str) -> Cost:
            run(["sync"])
            cost = run(["sh", "-ec", script])
            run(["docker", "rmi", name])
            return cost

        load = "tar -cf - manifest.json config.json layer.tar | docker load"
        compare("`docker load` of 1 GB, against a pull from loopback", 3, lambda _: handed(load), lambda _: handed(f"docker pull {name}"))
        server.shutdown()
    forget("blobs", "layer.tar")
