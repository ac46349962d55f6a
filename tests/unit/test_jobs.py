"""Listing a process's jobs from one thread, while Salt tends them in another."""

import multiprocessing
import time

from saltext_lifecycle.stock import jobs


class ClosedWhenAsked(multiprocessing.Process):
    """Ends at the worst moment, and is closed as Salt closes each job that has ended."""

    @property
    def pid(self):
        self.kill()
        self.join()
        self.close()
        return super().pid


def test_a_job_that_is_closed_meanwhile_is_left_out():
    ending = ClosedWhenAsked(target=time.sleep, args=[60], name="ProcessPayload(jid=1)")
    running = multiprocessing.Process(target=time.sleep, args=[60], name="ProcessPayload(jid=2)")
    ending.start()
    running.start()
    try:
        found = jobs.of_this_process()
        assert [(job.jid, job.process.pid) for job in found] == [("2", running.pid)]
    finally:
        running.kill()
        running.join()
