"""Refuses a Python that the extensions are not safe in, before they are loaded."""

import sys

# Loading them would switch the GIL back on, and so change the program that is to be measured.
if "t" in sys.abiflags:
    raise ImportError(
        f"opscope does not support free-threaded Python ({sys.executable}): its probes rely on "
        "the GIL. Install it for a Python that has one"
    )
