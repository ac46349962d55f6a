import collections
import itertools
import random

import pytest

from lab.sandbox import why_no_systemd
from tests.idle_faults import IDLE_FAULTS
from tests.soak.faults import FAULTS
from tests.soak.lane import SHAPES, TWINS, Lane, TwinLane


def pytest_addoption(parser):
    parser.addoption("--rounds", type=int, default=500)
    parser.addoption("--seed", type=int, default=1)


def _rounds(count, seed):
    """The lanes take turns. Each meets every fault at every step before it meets one again."""
    pairs = [(fault, step) for fault, steps in FAULTS.items() for step in steps]
    cards = {**dict.fromkeys(SHAPES, pairs), TWINS: [(fault, "idle") for fault in IDLE_FAULTS]}
    decks = {
        shape: itertools.cycle(random.Random(f"{seed}{shape}").sample(each, len(each)))
        for shape, each in cards.items()
    }
    for number, shape in zip(range(count), itertools.cycle(decks)):
        fault, step = next(decks[shape])
        name, group = f"{number}-{fault.__name__}-{step}", pytest.mark.xdist_group(shape)
        yield pytest.param(shape, fault, step, random.Random(f"{seed}{name}"), id=name, marks=group)


def pytest_generate_tests(metafunc):
    options, is_twins = metafunc.config.option, "twin" in metafunc.function.__name__
    rounds = _rounds(options.rounds, options.seed)
    chosen = [each for each in rounds if (each.values[0] == TWINS) == is_twins]
    metafunc.parametrize("shape,fault,step,dice", chosen)


@pytest.fixture(scope="session")
def lanes(lab_root):
    if reason := why_no_systemd():
        pytest.fail(reason)
    running = {}
    yield running
    for lane in running.values():
        lane.close()


@pytest.fixture
def lane(lanes, lab_root, stock_bin, shape):
    """Rounds build on each other, until one fails."""
    if shape not in lanes:
        lanes[shape] = TwinLane(lab_root, stock_bin) if shape == TWINS else Lane(lab_root, shape)
    lane = lanes[shape]
    lane.is_sound = False
    yield lane
    if not lane.is_sound:
        print(lane.describe())
        lanes.pop(shape).close()


def pytest_terminal_summary(terminalreporter):
    """A step can pass before the fault lands, so this counts where each really did."""
    facts = [dict(report.user_properties) for report in terminalreporter.stats.get("passed", [])]
    for name in ("struck while", "outcome"):
        counts = collections.Counter(each[name] for each in facts if name in each)
        terminalreporter.line(f"{name}: " + ", ".join(f"{k} {n}" for k, n in counts.most_common()))
