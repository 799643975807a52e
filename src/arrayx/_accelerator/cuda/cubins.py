"""Source built into a GPU's machine code by NVRTC, and the cache of that on disk."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from cuda.bindings import nvrtc

from arrayx._base.environment import flag_from
from arrayx._base.errors import error

# A product and a sum round apart, as they do in separate kernels. Lines are for profilers and sanitizers. NVRTC's own
# cache would call the driver.
OPTIONS = "--fmad=false", "-lineinfo", "--no-cache", "-w", "--std=c++17"
_DIGEST_BYTES = hashlib.sha256().digest_size
_MOST_BYTES = 1 << 30


def compiled(source: str, *options: str) -> tuple[bytes, str]:
    """Return a cubin, or PTX for a virtual architecture, and the compiler's log."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"arrayx.cu", 0, [], [])
    try:
        (result,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        nvrtc.nvrtcGetProgramLog(program, log := bytes(nvrtc.nvrtcGetProgramLogSize(program)[1]))
        said = log.rstrip(b"\0").decode(errors="replace")
        if result:
            raise error(RuntimeError, f"NVRTC failed with {result.name}: {said}")
        if size := nvrtc.nvrtcGetCUBINSize(program)[1]:
            nvrtc.nvrtcGetCUBIN(program, image := bytes(size))
        else:
            nvrtc.nvrtcGetPTX(program, image := bytes(nvrtc.nvrtcGetPTXSize(program)[1]))
        return image, said
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@cache
def architecture(capability: int) -> str:
    """Return NVRTC's option for a GPU. One that is newer than NVRTC gets PTX, which its driver finishes."""
    known = [each for each in nvrtc.nvrtcGetSupportedArchs()[1] if each <= capability]
    if not known:
        raise error(RuntimeError, f"NVRTC does not build for a GPU as old as compute capability {capability / 10}")
    return f"--gpu-architecture={'sm' if capability in known else 'compute'}_{max(known)}"


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "arrayx", "cuda")


@cache
def _prune(folder: Path) -> None:
    """Delete the files that were used longest ago, once in a process that adds any."""
    total = 0
    for status, path in sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda pair: -pair[0].st_mtime):
        if (total := total + status.st_size) > _MOST_BYTES:
            path.unlink()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)
    _prune(path.parent)


def image_of(source: str, capability: int) -> bytes:
    """A file that is damaged, or a folder that cannot be written, only costs a build."""
    options = *OPTIONS, architecture(capability)
    if not flag_from("ARRAYX_CUDA_CACHE"):
        return compiled(source, *options)[0]
    name = hashlib.sha256(repr((nvrtc.nvrtcVersion()[1:], options, source)).encode()).hexdigest()
    path = _folder() / name
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(image := content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            with suppress(OSError):
                os.utime(path)
            return image
    image = compiled(source, *options)[0]
    with suppress(OSError):
        _store(path, hashlib.sha256(image).digest() + image)
    return image
