"""Tells the recorder of process groups, and has it observe their collectives once there is one."""

from __future__ import annotations

import functools
from typing import Any

import torch

from opscope import _core, _settings


@functools.cache
def _observe_collectives() -> None:
    if not _core.observe_collectives():
        _core.add_notice("Collectives are not recorded, since the torch adapter cannot see them.")
        return
    work = torch.distributed.Work
    work.wait = _core.as_method(functools.partial(_core.call_wait, work.wait))


def _note_group(group: Any, ranks: dict[int, int]) -> None:
    """`ranks` maps the job's ranks to the group's."""
    if not isinstance(group, torch.distributed.ProcessGroup):
        return
    try:
        _observe_collectives()
        members = sorted(ranks, key=ranks.__getitem__)
        _settings.write("group", name=group.group_name, ranks=",".join(map(str, members)))
    except Exception as error:
        _core.add_notice(f"A process group's collectives are not recorded: {error!r}.")


class _GroupRanks(dict[Any, dict[int, int]]):
    """Stands in for the table that torch enters every new group into."""

    def __setitem__(self, group: Any, ranks: dict[int, int]) -> None:
        super().__setitem__(group, ranks)
        _note_group(group, ranks)


def note_groups() -> None:
    """Call when a recording starts."""
    if torch.distributed.is_available():
        for group, ranks in list(
            getattr(torch.distributed.distributed_c10d, "_pg_group_ranks", {}).items()
        ):
            _note_group(group, ranks)


def install() -> None:
    if not torch.distributed.is_available():
        return
    groups = torch.distributed.distributed_c10d
    update = groups._update_default_pg

    # For ranks that were not started with RANK set, as those of multiprocessing.spawn are not.
    def record_rank(group: Any) -> None:
        if isinstance(group, torch.distributed.ProcessGroup):
            _core.set_rank(group.rank())

    @functools.wraps(update)
    def update_and_record_rank(group: Any) -> None:
        update(group)
        record_rank(group)

    groups._update_default_pg = update_and_record_rank
    record_rank(groups.GroupMember.WORLD)
    groups._pg_group_ranks = _GroupRanks(groups._pg_group_ranks)
