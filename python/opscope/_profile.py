"""Recording from inside a program."""

from __future__ import annotations

import os
from pathlib import Path

from opscope import _core, _sessions
from opscope._messages import print_message
from opscope._recording import Recording, Steps, StrPath, sample_count, steps_text


class Run(Recording):
    """A recording that this process makes. `opscope.profile` makes one."""

    def __init__(self, output: StrPath | None, options: _core.Options, force: bool) -> None:
        super().__init__()
        self._output = output
        self._options = options
        self._force = force
        self._session: int | None = None

    def __enter__(self) -> Run:
        if self._paths:
            raise RuntimeError("a Run records once: call opscope.profile() again for another")
        self._session, folder = _sessions.start(self._options, self._output or "", self._force)
        if not self._output:
            print_message(f"recording into {folder}")
        self._paths = [Path(os.path.abspath(folder))]
        return self

    def __exit__(self, *exception: object) -> None:
        if self._session is not None:
            _sessions.stop(self._session)
            self._session = None

    def step(self, samples: int | None = None, *, kind: str | None = None) -> None:
        """Ends a step. From the first call on, optimizers and root modules no longer end steps.

        `samples` is how many the step processed; reports then show the time a sample. `kind` names
        its kind of work, such as "rollout", in place of what opscope would call it.
        """
        count = sample_count(samples)
        if kind is not None and not (isinstance(kind, str) and kind):
            raise ValueError(f"a step's kind must be a name such as 'eval', not {kind!r}")
        if self._session is not None:
            _core.end_step(self._session, count, kind or "")


def profile(
    output: StrPath | None = None,
    level: str = "ops",
    memory: bool = False,
    steps: Steps | None = None,
    every: int = 1,
    keep: int | str | None = None,
    *,
    force: bool = False,
    gpu: bool = True,
    python_rate: int | None = None,
    budget: float | None = None,
) -> Run:
    """Records every thread and child process for the length of a `with` block.

        with opscope.profile("trace") as run:
            train()
        print(run.report("modules"))

    Args:
        output: The folder to record into. By default a new one, whose name is printed.
        level: "modules", "ops", or "shapes" for operators' arguments and source lines too.
        memory: Record allocations too, for the "memory" view.
        steps: Record only these, as "10:20" or (10, 20). The end is left out.
        every: Record operators in one step of this many, and modules in all.
        keep: Keep only the newest data, in bytes or as "500M": of each process, and of its
            workers together. By default 2 GiB; 0 keeps all.
        force: Replace the traces in a folder that exists, which otherwise is a FileExistsError.
            One that another job is recording into is always a FileExistsError.
        gpu: Record the GPU's work too, if the program uses CUDA.
        python_rate: How many times a second Python's stacks are sampled, for the "python" view.
            By default it adapts between 25 and 100. With 0, no samples are taken.
        budget: The percentage of time that recording may add. Every step then keeps its time and
            phases, and as many as the budget allows have their modules and operators.
    """
    size = None if keep is None else str(keep)
    rate = None if python_rate is None else str(python_rate).removesuffix(".0")
    percent = None if budget is None else str(budget)
    options = _core.Options(
        level,
        steps_text(steps),
        every,
        size,
        memory=memory,
        gpu=gpu,
        python_rate=rate,
        budget=percent,
    )
    return Run(output, options, force)
