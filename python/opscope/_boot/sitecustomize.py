"""Starts sampling Python at once, and the rest of the recording when the program imports torch.

`opscope run` puts this folder on PYTHONPATH, so every Python that the program starts runs this
file, whatever its version and whether or not it has opscope. It leaves sys.path as it would have
been, and runs the sitecustomize that it hides.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every Python's start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_HERE = os.path.dirname(os.path.abspath(__file__))
_RECORDINGS = os.environb.get(b"OPSCOPE_RECORDING")
_IS_MAIN = os.environ.pop("OPSCOPE_MAIN_PID", None) == str(os.getpid())


def _import_opscope() -> None:
    """Falls back on the copy that this file belongs to, for a Python in another environment."""
    from importlib import util

    if "t" in sys.abiflags:
        raise ImportError("opscope does not support free-threaded Python")
    found = util.find_spec("opscope")
    if found is not None and found.origin is not None:
        return
    spec = util.spec_from_file_location("opscope", os.path.join(_HERE, os.pardir, "__init__.py"))
    if spec is not None and spec.loader is not None:
        sys.modules["opscope"] = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules["opscope"])
        except Exception as error:
            del sys.modules["opscope"]
            raise ImportError(f"install opscope for {sys.executable}") from error


def _start_sampling(recordings: bytes) -> bool:
    """Loads the extension alone, since the package's imports could hide the program's modules."""
    from importlib import _bootstrap, machinery

    package = machinery.PathFinder.find_spec("opscope")
    folder = os.path.dirname(package.origin if package and package.origin else _HERE)
    spec = machinery.PathFinder.find_spec("opscope._core", [folder])
    if spec is None or "t" in sys.abiflags:
        return False
    try:
        core = _bootstrap._load(spec)  # type: ignore[attr-defined]
        if not core.join_before_torch(recordings, _IS_MAIN):
            return False
    except Exception:
        return False  # If the program imports torch, it is tried again, with a warning.
    import atexit

    atexit.register(core.stop_all)
    if _IS_MAIN:
        os.environb[b"OPSCOPE_RECORDING"] = core.recordings_for_children()
    return True


def _start(recordings: bytes) -> None:
    try:
        _import_opscope()
        from opscope import _sessions

        _sessions.join_parent(recordings)
    except Exception as error:
        if sys.stderr is not None:  # print() would take None for stdout.
            message = f"opscope: warning: process {os.getpid()} is not recorded: {error}"
            print(message, file=sys.stderr)


class _TorchImportHook:
    """An import finder that finds nothing itself, and notices when torch has been loaded."""

    def __init__(self, recordings: bytes) -> None:
        self._recordings = recordings
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        from importlib import util

        self._searching = True
        try:
            spec = util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        loader, execute = spec.loader, spec.loader.exec_module

        # Finding torch is not yet importing it: libraries look for it to see whether it is there.
        def execute_then_start(module: object) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)  # type: ignore[arg-type]
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                _start(self._recordings)

        vars(loader)["exec_module"] = execute_then_start
        return spec


def _run_hidden_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
try:
    _run_hidden_sitecustomize()
finally:
    if _RECORDINGS and "torch" in sys.modules:
        _start(_RECORDINGS)
    elif _RECORDINGS:
        sys.meta_path.insert(
            0, _TorchImportHook(b"" if _start_sampling(_RECORDINGS) else _RECORDINGS)
        )
