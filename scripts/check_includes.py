"""Compiles each file under `src` on its own, since a unity build hides a missing include.

Usage: check_includes.py COMPILER_FLAGS...

No code is generated, and most of the time would go into parsing the same headers again and again.
So files share precompiled headers. A file is given one only if it includes all of its
contents anyway, which supplies nothing that the file lacks.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
ROOTS = (REPOSITORY / "src", REPOSITORY / "include")
FEWEST_SHARERS = 6

Headers = frozenset[str]


@functools.cache
def headers_of(file: Path) -> Headers:
    """Those that it includes whatever the macros are, itself or through the project's headers."""
    unconditional = re.split(r"^#(?:if|define)", file.read_text(), maxsplit=1, flags=re.M)[0]
    found = set(re.findall(r"^#include (<.*>)", unconditional, re.M))
    for name in re.findall(r'^#include "(.*)"', unconditional, re.M):
        for header in (root / name for root in ROOTS if (root / name).exists()):
            found |= {f'"{name}"', *headers_of(header)}
    return frozenset(found)


def size(headers: Headers) -> int:
    """Roughly. A library's header is far larger than one of the standard's or our own."""
    return sum(10 if re.match("<.*/", header) else 1 for header in headers)


def group_by_headers(sources: list[Path]) -> Iterator[tuple[Headers, list[Path]]]:
    """Gives each file the largest set of headers that it shares with a few others."""
    candidates = {headers_of(file) for file in [*sources, *ROOTS[0].rglob("*.h")]}
    for headers in sorted(candidates, key=lambda it: (-size(it), sorted(it))):
        group = [source for source in sources if headers <= headers_of(source)]
        if len(group) >= FEWEST_SHARERS:
            yield headers, group
            sources = [source for source in sources if source not in group]
    yield frozenset(), sources


def parses(file: Path, *options: str | Path) -> bool:
    """As a header, so that clang does not instantiate templates, which would double its time."""
    command: list[str | Path] = ["clang++", *sys.argv[1:], "-w", "-xc++-header", file, *options]
    return subprocess.run(command).returncode == 0


def check_group(headers: Headers, sources: list[Path]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        text, shared, unused = (Path(folder, name) for name in ("shared.h", "shared.pch", "unused"))
        text.write_text("".join(f"#include {header}\n" for header in sorted(headers)))
        if not parses(text, "-o", shared):
            return False
        failed = [it for it in sources if not parses(it, "-include-pch", shared, "-o", unused)]
        return not failed


def main() -> int:
    sources = sorted(ROOTS[0].rglob("*.cpp"))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = [pool.submit(check_group, *group) for group in group_by_headers(sources)]
    if not all(result.result() for result in results):
        return 1
    print(f"Each of {len(sources)} files compiles on its own.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
