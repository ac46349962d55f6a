"""A step of the clock on macOS or FreeBSD. Neither runs here, so their kernels are imitated."""

import pytest

from saltext_lifecycle import creation_time

BOOT, AGE = 1_800_000_000_250_000, 77_000_123  # In microseconds.


class Process:
    def __init__(self, create_time):
        self._proc, self.create_time = self, create_time


@pytest.mark.parametrize("step", [3600.5, -0.3])
def test_on_freebsd_the_boot_and_each_creation_move_together(monkeypatch, step):
    monkeypatch.setattr(creation_time.psutil, "FREEBSD", True)
    boots = iter([BOOT, BOOT, BOOT, *[BOOT + round(step * 1e6)] * 3])
    monkeypatch.setattr(creation_time, "_boot_microseconds", lambda: next(boots))
    before = creation_time.of(Process(lambda: (BOOT + AGE) / 1e6))

    # The step comes in the middle of this look.
    assert creation_time.of(Process(lambda: (BOOT + AGE) / 1e6 + step)) == before


def test_on_macos_psutil_s_correction_is_left_out(monkeypatch):
    monkeypatch.setattr(creation_time.psutil, "MACOS", True)

    def after_a_step_of(step):
        return creation_time.of(Process(lambda monotonic=False: 100.5 + step * (not monotonic)))

    assert after_a_step_of(3600) == after_a_step_of(0)
