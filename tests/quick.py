"""`pytest --quick`: the core's tests that need nothing outside the repository, less the slowest.

Tests are in unless slow.txt lists them, so a new test or package is covered from the start.
`pytest --retime` runs the quick tests, and lists more of them until the rest fit the budget.
"""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[1]
SLOW = ROOT / "tests/slow.txt"
# In CPU seconds. Imports and the tests marked `quick` come on top.
BUDGET = 55


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the core's quick tests")
    parser.addoption("--retime", action="store_true", help="also add to tests/slow.txt")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: among the quick tests, however long it takes")
    if config.option.retime:
        if config.option.file_or_dir or config.option.keyword or config.getoption("-n", None):
            raise pytest.UsageError("--retime times every quick test: give no path, -k or -n.")
        config.pluginmanager.register(Timer())
    if config.option.quick or config.option.retime:
        os.environ["CONSERVAI_QUICK"] = "1"  # For tests.support.require.
        config.pluginmanager.register(Selection())


def function_of(item):
    """Name a test without its parameters."""
    return item.nodeid.partition("[")[0]


def listed():
    return set(SLOW.read_text("utf-8").split())


def too_slow(seconds, budget):
    """Take the slowest test from the slowest folder, until the others fit the budget."""
    folders = {}
    for name in sorted(seconds, key=seconds.get):
        folders.setdefault(name.rpartition("/")[0], []).append(name)
    totals = Counter({folder: sum(map(seconds.get, names)) for folder, names in folders.items()})
    while totals.total() > budget:
        ((folder, _),) = totals.most_common(1)
        name = folders[folder].pop()
        totals[folder] -= seconds[name]
        yield name


class Selection:
    def pytest_ignore_collect(self, collection_path):
        for package in (ROOT / "plugins").glob("conservai_*"):
            tests = ROOT / "tests" / package.name.removeprefix("conservai_")
            if collection_path.is_relative_to(package) or collection_path.is_relative_to(tests):
                return True
        return None

    def pytest_collection_modifyitems(self, config, items):
        slow, kept, left_out = listed(), [], []
        for item in items:
            is_slow = function_of(item) in slow and not item.get_closest_marker("quick")
            (left_out if is_slow else kept).append(item)
        items[:] = kept
        config.hook.pytest_deselected(items=left_out)


class Timer:
    def __init__(self):
        self.seconds, self.collected = Counter(), set()

    def pytest_itemcollected(self, item):
        self.collected.add(function_of(item))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        # These go first, so that what they share with the others is counted for none.
        items.sort(key=lambda item: not item.get_closest_marker("quick"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        before = _cpu_seconds()
        result = yield
        if not item.get_closest_marker("quick"):
            self.seconds[function_of(item)] += _cpu_seconds() - before
        return result

    def pytest_sessionfinish(self, exitstatus):
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            slow = (listed() & self.collected) | set(too_slow(self.seconds, BUDGET))
            SLOW.write_text("".join(f"{name}\n" for name in sorted(slow)), "utf-8")


def _cpu_seconds():
    total, own = 0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
