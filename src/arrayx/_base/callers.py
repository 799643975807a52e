"""Finding the user's line among the frames that lead here."""

import sys
from collections.abc import Callable
from types import FrameType

Origin = tuple[str, int]  # a file and a line


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_ours(frame: FrameType) -> bool:
    return package_of(frame) == "arrayx"


def walk_out(is_passed: Callable[[FrameType], bool] = is_ours, frame: FrameType | None = None) -> list[FrameType]:
    """Return the frames from the caller's, or the given one, outwards, up to the first that is not passed."""
    frames = [frame := frame or sys._getframe(1)]
    while is_passed(frame) and (frame := frame.f_back):
        frames.append(frame)
    return frames


def origin_of(frame: FrameType) -> Origin:
    return frame.f_code.co_filename, frame.f_lineno


def caller() -> Origin:
    """Return the innermost line outside arrayx."""
    return origin_of(walk_out()[-1])


def quoted(origin: Origin) -> str:
    """Return words that place a line, and its text."""
    import linecache  # slow to import

    return f'in file "{origin[0]}", line {origin[1]}:\n    {linecache.getline(*origin).strip()}'
