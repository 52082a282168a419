"""A profiler that starts and stops by the count of batches."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

from opscope.control._capture import Capture
from opscope.control._options import ProfilerOptions


@contextlib.contextmanager
def _warning_on_failure(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"the profiler could not {action}: {error}", stacklevel=4)


class Profiler:
    """Records the batches in `options["batch_range"]`, and prints a table when it stops.

        with Profiler(options=ProfilerOptions({"batch_range": [10, 20]})) as profiler:
            for batch in loader:
                train(batch)
                profiler.record_step()

    A failure to start or stop is a warning. With `enabled=False` it does nothing at all.
    """

    def __init__(self, enabled: bool = True, options: ProfilerOptions | None = None) -> None:
        self.enabled = enabled
        self.options = options if isinstance(options, ProfilerOptions) else ProfilerOptions(options)
        #: How many times `record_step` has been called.
        self.batch_id = 0
        self._capture: Capture | None = None

    def __enter__(self) -> Profiler:
        _entered.append(self)
        if self.options["batch_range"][0] == 0:
            self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        del _entered[len(_entered) - 1 - _entered[::-1].index(self)]
        self.stop()

    def start(self) -> None:
        """Does nothing if it is running already."""
        if self.enabled and self._capture is None:
            with _warning_on_failure("start"):
                self._capture = Capture(self.options)

    def stop(self) -> None:
        """Prints the table and writes the files. Does nothing if it is not running."""
        capture, self._capture = self._capture, None
        if capture is not None:
            with _warning_on_failure("stop"):
                capture.finish()

    def reset(self) -> None:
        """Discards what has been recorded, and goes on."""
        if self._capture is not None:
            with _warning_on_failure("reset"):
                self._capture.reset()

    def record_step(self, change_profiler_status: bool = True) -> None:
        """Counts a batch and, unless told not to, starts or stops at the ends of the range."""
        if not self.enabled:
            return
        self.batch_id += 1
        if self._capture is not None:
            self._capture.run.step()
        if not change_profiler_status:
            return
        first, end = self.options["batch_range"]
        if self.batch_id == first:
            self.reset()
            self.start()
        if self.batch_id == end:
            self.stop()


_entered = [Profiler()]


def get_profiler() -> Profiler:
    """The Profiler of the innermost `with` block, or a default one."""
    return _entered[-1]
