import gc
import itertools

import opscope
import pytest
import torch

torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("wall_clock"):
            item.add_marker(
                pytest.mark.flaky(reruns=2, reruns_delay=2, only_rerun="AssertionError")
            )


@pytest.fixture(autouse=True)
def _fresh_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    torch.manual_seed(0)
    gc.collect()  # An optimizer left by another test would change what ends a step.
    gc.freeze()  # A full collection during a test would outlast its planted delays.
    yield
    gc.unfreeze()


@pytest.fixture
def record(tmp_path):
    """opscope.profile into a new folder."""
    numbers = itertools.count()
    return lambda **options: opscope.profile(tmp_path / f"trace{next(numbers)}", **options)


@pytest.fixture(params=["modules", "ops"])
def level(request):
    return request.param
