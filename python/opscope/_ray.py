"""Reduces each file of a recording on a Ray cluster, and merges the results here."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope import _core
from opscope._extras import require


def _reducer(options: dict[str, Any], version: str) -> Any:
    # Ray sends a nested function by value, so it runs even where opscope is missing.
    def reduce_trace(folder: Path, file: Path, is_named: bool) -> bytes:
        node = f"the Ray node {socket.gethostname()}"
        try:
            from opscope import _core
        except ImportError as error:
            raise RuntimeError(f"{node} needs opscope: pip install opscope=={version}") from error
        if _core.version != version:
            raise RuntimeError(f"{node} has opscope {_core.version}, and this machine {version}")
        if not os.path.lexists(whole := folder / file):
            raise RuntimeError(f"{node} cannot see {whole}: use a folder that every node shares")
        before = Path.cwd()
        os.chdir(folder)  # So that messages name the file as the user did.
        try:
            return _core.reduce_trace(file, is_named, _core.ReportOptions(**options))
        finally:
            os.chdir(before)

    return reduce_trace


def report_on_ray(address: str, traces: Sequence[Path], options: dict[str, Any]) -> _core.Report:
    """Uses the program's own connection to Ray if it has one, and otherwise leaves none open."""
    checked = _core.ReportOptions(**options)
    files = _core.find_traces(traces)
    if address in ("", "local"):  # Ray would start a cluster, with its usage reporting.
        raise ValueError("Ray's address must be that of a running cluster: HOST:PORT, or auto")
    ray = require("ray", "ray", "--ray")
    is_ours = not ray.is_initialized()
    try:
        if is_ours:
            _connect(ray, address)
        reduce_trace = ray.remote(_reducer(options, _core.version))
        tasks = [
            reduce_trace.remote(Path(file.anchor or Path.cwd()), file, file in traces)
            for file in files
        ]
        return _core.merge_reductions(ray.get(tasks), checked)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise RuntimeError(f"Ray failed: {error}") from error
    finally:
        if is_ours:
            ray.shutdown()


def _connect(ray: Any, address: str) -> None:
    try:
        # Ray itself keeps trying a dead address for many minutes.
        host, _, port = address.rpartition("://")[2].rpartition(":")
        if port.isdigit() and host:
            socket.create_connection((host.strip("[]"), int(port)), timeout=20).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError) as error:
        raise ConnectionError(f"cannot reach a Ray cluster at {address}: {error}") from error
