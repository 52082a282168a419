"""The options of a Profiler."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from typing import Any

STATES = ("CPU", "GPU", "All")
SORTED_KEYS = ("default", "calls", "total", "max", "min", "ave")
TRACER_LEVELS = ("Default", "OpDetail", "AllOpDetail")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


class ProfilerOptions:
    """What a Profiler records and where it writes. Read an option with `options["state"]`.

    state: "CPU", "GPU" or "All". The last two add columns for CPU and GPU time.
    sorted_key: "default" (order of first completion), "calls", "total", "max", "min" or "ave".
    tracer_level: "Default" (outermost operators), "OpDetail" (with the nested ones) or
        "AllOpDetail" (those for each module as well).
    batch_range: The batches to record, leaving out the end.
    output_thread_detail: Whether to add a table for each thread.
    profile_path, timeline_path, op_summary_path: Where the trace, a timeline and the table go.
    """

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self._values: dict[str, Any] = {
            "state": "All",
            "sorted_key": "default",
            "tracer_level": "Default",
            "batch_range": [0, sys.maxsize],
            "output_thread_detail": False,
            "profile_path": "none",
            "timeline_path": "none",
            "op_summary_path": "none",
        }
        for name, value in (options or {}).items():
            if name not in self._values:
                warnings.warn(f"{self._unknown(name)}; it is skipped", stacklevel=2)
            elif value is not None:
                self._values[name] = value

    def _unknown(self, name: str) -> str:
        return f"{name!r} is not a profiler option ({', '.join(self._values)})"

    def with_state(self, state: str) -> ProfilerOptions:
        """Sets the state, and returns these options."""
        self._values["state"] = state
        return self

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise ValueError(self._unknown(name))
        value = self._values[name]
        return None if isinstance(value, str) and value == "none" else value
