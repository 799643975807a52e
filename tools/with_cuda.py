"""Run a command on a GPU if there is one, and otherwise on the stand-in in tests/cuda/stand_in, which this builds."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path

import arrayx

ROOT = Path(__file__).resolve().parents[1]
SOURCES, BUILD = ROOT / "tests" / "cuda" / "stand_in", ROOT / "build" / "stand_in"
# It is built for the machine at hand, and its arithmetic rounds and wraps as a GPU's does.
FLAGS = "-std=c++20 -O2 -march=native -fwrapv -ffp-contract=off -fno-math-errno -fPIC -Wall -Werror".split()  # noqa: SIM905


def is_stale(made: Path, *sources: Path) -> bool:
    return not made.exists() or made.stat().st_mtime < max(source.stat().st_mtime for source in sources)


def compiled(source: Path) -> Path:
    made, headers = BUILD / f"{source.stem}.o", distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/include")
    if is_stale(made, source, *SOURCES.glob("*.hpp")):
        subprocess.run(["g++", *FLAGS, "-isystem", str(headers), "-c", source, "-o", made], check=True)
    return made


def build() -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compiled, SOURCES.glob("*.cpp")))
    if is_stale(library := BUILD / "libcuda.so.1", *objects):
        subprocess.run(["g++", "-shared", "-Wl,-soname,libcuda.so.1", *objects, "-o", library], check=True)


def main() -> None:
    if not arrayx.device_available("cuda"):
        print("There is no GPU, so this runs on the stand-in.", file=sys.stderr, flush=True)
        build()
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, (str(BUILD), os.environ.get("LD_LIBRARY_PATH"))))
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
