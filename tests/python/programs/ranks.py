"""Jobs on Gloo, most with a planted fault: ranks.py SCENARIO [RANKS]. Without RANKS it is one rank
of torchrun's. Forking them here spares each the import of torch."""

import datetime
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


def stuck_in_validation():
    Path("stuck").touch()
    time.sleep(600)


def tokenise():
    time.sleep(0.03)


def work_of_second_pair():
    time.sleep(0.05)


def steps(work, count=6):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for step in range(count):
        work(step)
        model(torch.ones(2)).sum().backward()
        optimizer.step()


def with_fault(fault):
    def scenario(rank):
        def work(step):
            if (rank, step) == (1, 3):
                fault()
            dist.all_reduce(torch.ones(8))

        steps(work)

    return scenario


never_arrives = times_out = with_fault(stuck_in_validation)
dies = with_fault(lambda: os.kill(os.getpid(), signal.SIGKILL))
exits = with_fault(sys.exit)
fills_memory = with_fault(lambda: nn.ConstantPad1d((0, 2**29), 1.0)(torch.ones(1, 1)))
other_kind = with_fault(lambda: dist.broadcast(torch.ones(8), 0))


def other_size(rank):
    steps(lambda step: dist.all_reduce(torch.ones(800 if (rank, step) == (1, 3) else 8)))


def other_order(rank):
    groups = [dist.new_group(), dist.new_group()]
    Path("stuck").touch()
    dist.barrier(groups[rank])
    dist.barrier(groups[1 - rank])


def chain(rank):
    """Rank 0 waits for 1 in one group, which waits to receive from 2, which is stuck."""
    pair = dist.new_group([0, 1])
    if rank == 2:
        stuck_in_validation()
    if rank == 1:
        dist.recv(torch.ones(4), 2)
    dist.all_reduce(torch.ones(8), group=pair)


def every_kind(rank):
    from torch.distributed import _functional_collectives as functional

    def work(_):
        x = torch.full((10,), rank + 1.0)
        dist.all_reduce(x)
        assert x[0] == 3
        assert functional.all_reduce(x, "sum", dist.group.WORLD).sum() == 60
        dist.broadcast(torch.ones(3, dtype=torch.int64), 0)
        dist.all_gather([torch.empty(5), torch.empty(5)], torch.ones(5))
        dist.all_to_all_single(torch.empty(4), torch.ones(4))
        with torch.inference_mode():
            dist.barrier()
        dist.send(torch.ones(7), 1) if rank == 0 else dist.irecv(torch.ones(7), 0).wait()

    steps(work, 4)


def late_in_one_pair(rank):
    pair = [dist.new_group([0, 1]), dist.new_group([2, 3])][rank // 2]

    def work(_):
        if rank >= 2:
            work_of_second_pair()
        if rank == 3:
            tokenise()
        dist.all_reduce(torch.ones(8), group=pair)

    steps(work, 20)


def overlapped(rank):
    """Rank 1 is late for both, but rank 0 does not wait for the broadcast until it has finished."""

    def work(_):
        time.sleep(0.03 * rank)
        pending = dist.broadcast(torch.ones(8), 1, async_op=True)
        time.sleep(0.1 - 0.03 * rank)
        pending.wait()
        time.sleep(0.03 * rank)
        dist.all_reduce(torch.ones(8))

    steps(work)


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(6):
        model(torch.ones(4, 64)).sum().backward()
        optimizer.step()


def blocks():
    return nn.Sequential(*(nn.Sequential(nn.Linear(64, 64)) for _ in range(3)), nn.Linear(64, 1))


def ddp(rank):
    model = blocks()
    model[0].register_full_backward_pre_hook(lambda *_: time.sleep(0.03 * rank))
    train(nn.parallel.DistributedDataParallel(model))


def fsdp(_):
    from torch.distributed.fsdp import fully_shard

    model = blocks()
    for module in (*model[:3], model):
        fully_shard(module, mesh=dist.init_device_mesh("cpu", (2,)))
    train(model)


def tensor_parallel(_):
    from torch.distributed.tensor import parallel

    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64))
    plan = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
    train(parallel.parallelize_module(model, dist.init_device_mesh("cpu", (2,)), plan))


def pipeline(rank):
    from torch.distributed import pipelining

    model = nn.Linear(64, 64)
    stage = pipelining.PipelineStage(model, rank, 2, torch.device("cpu"))
    schedule = pipelining.ScheduleGPipe(stage, 2, nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(6):
        schedule.step(torch.ones(4, 64)) if rank == 0 else schedule.step(target=torch.ones(4, 64))
        optimizer.step()


def until_told(_):
    def work(_):
        time.sleep(0.005)
        stop = torch.tensor(float(Path("stop").exists()))
        dist.all_reduce(stop)
        if stop:
            sys.exit()

    steps(work, 10**6)


def run(scenario, **options):
    seconds = 3 if scenario == "times_out" else 300
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=300), **options)
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=seconds))
    globals()[scenario](dist.get_rank())
    dist.barrier()
    dist.destroy_process_group()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.optim.SGD([torch.ones(1)])
if len(sys.argv) == 2:
    run(sys.argv[1])
else:
    options = {"init_method": f"file://{Path('store').absolute()}", "world_size": int(sys.argv[2])}
    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=run, args=sys.argv[1:2], kwargs={**options, "rank": rank})
        for rank in range(options["world_size"])
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
