"""Where a program's time, memory and arithmetic go, op by op."""

from arrayx._base.naming import publish
from arrayx.profiler._flops import count_flops
from arrayx.profiler._profile import count, profile, span
from arrayx.profiler._reports import Event, Totals

__all__ = ["Event", "Totals", "count", "count_flops", "profile", "span"]


publish(globals())
