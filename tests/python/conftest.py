import gc
import itertools
import os
import runpy
from pathlib import Path

import opscope
import pytest
import torch
from opscope import _adapter
from support import REPOSITORY, Timer, check, mlp, train

# test_virtual_time.py runs these.
collect_ignore = [] if "virtual_clock" in os.environ.get("LD_PRELOAD", "") else ["virtual_time"]

torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="module")
def _short_collections():
    """Spares each test's collection the million objects that the imported libraries hold."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _fresh_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    torch.manual_seed(0)
    gc.collect()  # An optimizer left by another test would change what ends a step.
    yield
    torch.set_num_threads(1)


@pytest.fixture
def record(tmp_path):
    """opscope.profile into a new folder."""
    numbers = itertools.count()
    return lambda **options: opscope.profile(tmp_path / f"trace{next(numbers)}", **options)


@pytest.fixture(params=["modules", "ops"])
def level(request):
    return request.param


@pytest.fixture(scope="session")
def timed(tmp_path_factory):
    """Makes a Timer. A first recording and a first optimizer import for seconds, which would
    loosen its bounds, so they come before."""
    with opscope.profile(tmp_path_factory.mktemp("first") / "trace"):
        train(mlp(), 1)
    gc.collect()
    return Timer


def build_library(library, *arguments):
    check(*_adapter.find_compiler(), "-std=c++20", "-shared", "-fPIC", *arguments, "-o", library)
    return str(library)


@pytest.fixture(scope="session")
def virtual_clock(tmp_path_factory):
    """The environment for a process that records on the clock of virtual_time/clock.cpp."""
    here = Path(__file__).parent
    library = tmp_path_factory.mktemp("clock") / "virtual_clock.so"
    return {
        "LD_PRELOAD": build_library(library, here / "virtual_time/clock.cpp"),
        "PYTHONPATH": os.pathsep.join([str(here), str(REPOSITORY / "tests/cupti")]),
    }


@pytest.fixture(scope="session")
def cupti_stand_in(tmp_path_factory):
    """The environment for a process whose CUPTI is the stand-in."""
    library = tmp_path_factory.mktemp("cupti") / "stand_in.so"
    runpy.run_path(str(REPOSITORY / "tests/cupti/stand_in_library.py"))["build"](library)
    return {"OPSCOPE_CUPTI": str(library)}
