"""The start/stop interface that PaddlePaddle's users know, over opscope's recorder.

options = ProfilerOptions({"batch_range": [10, 20], "sorted_key": "total"})
with Profiler(options=options) as profiler:
    for batch in loader:
        train(batch)
        profiler.record_step()
"""

from opscope.control._functions import (
    cuda_profiler,
    profiler,
    reset_profiler,
    start_profiler,
    stop_profiler,
)
from opscope.control._options import ProfilerOptions
from opscope.control._profiler import Profiler, get_profiler

__all__ = [
    "Profiler",
    "ProfilerOptions",
    "cuda_profiler",
    "get_profiler",
    "profiler",
    "reset_profiler",
    "start_profiler",
    "stop_profiler",
]
