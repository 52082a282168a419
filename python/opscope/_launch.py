"""The commands that the native `opscope` program hands to Python."""

from __future__ import annotations

import os
import signal
import sys

from opscope import _core, _sessions
from opscope._messages import print_message


def _run(recording: str, default_signals: str, program: list[str]) -> int:
    """Replaces this process by the program, which then sees what it would under `python`."""
    outer = os.environ.get(_core.RECORDING_VARIABLE, "")
    _sessions.export_to_children(os.fsencode(outer + recording))
    os.environ["OPSCOPE_MAIN_PID"] = str(os.getpid())
    command = program[1:] if program[0] == "--" else [sys.executable, *program]
    for ignored_by_python in default_signals.split():
        signal.signal(int(ignored_by_python), signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print_message(f"cannot run {command[0]}: {error.strerror}")
        return 126


def main() -> int:
    match sys.argv[1:]:
        case ["run", recording, default_signals, *program] if program:
            return _run(recording, default_signals, program)
        case ["doctor"]:
            from opscope import _doctor

            return _doctor.main()
        case ["export" | "sql" | "ray" as command, *words] if words:
            from opscope import _commands

            return _commands.main(command, words)
    print("opscope-python is a helper of `opscope`: run that instead", file=sys.stderr)
    return 2
