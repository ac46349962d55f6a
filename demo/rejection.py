"""A rejected minion really exits."""

import time

from demo.narration import command, heading, say
from lab.waiting import until


def show(site):
    heading("A minion whose key is rejected exits, where stock Salt would hang on its engine")
    minion = site.minion("web2", engines=["test"]).start()
    command(site.master, "salt-key", "--yes", "--include-accepted", "--reject", minion.id)
    minion.send_event()
    until(lambda: "will now exit" in minion.log(), "the minion to notice")
    began = time.monotonic()
    say("The minion has noticed. Salt now pauses for 10 to 20 s.")
    code = minion.process.wait(30)
    left = len(minion.processes())
    say(f"Exit code {code} after {time.monotonic() - began:.0f} s, with {left} processes left.")
    say(minion.local("minion_lifecycle.status")["summary"])
