"""Writes run in order, report their errors, and survive the interpreter's shutdown."""

import subprocess
import sys
from functools import partial

from hnet_viewer.gui.controllers.write_queue import WriteQueue

EXIT_SCRIPT = """
import atexit
from hnet_viewer.gui.controllers.write_queue import WriteQueue

queue = WriteQueue(print)
queue.submit_write(lambda: print("first"))
atexit.register(queue.wait_until_empty)
atexit.register(queue.submit_write, lambda: print("second"))
"""


def test_close_runs_the_queued_writes_in_order():
    written, queue = [], WriteQueue(print)
    for index in range(100):
        queue.submit_write(partial(written.append, index))
    queue.close()
    assert written == list(range(100))


def test_only_the_first_of_consecutive_failures_is_reported():
    errors = []
    queue = WriteQueue(errors.append)
    for text in ("a", "b", "1", "c"):
        queue.submit_write(partial(int, text))
    queue.close()
    assert [str(error)[-3:] for error in errors] == ["'a'", "'c'"]


def test_write_submitted_by_an_exit_handler_runs():
    output = subprocess.check_output([sys.executable, "-c", EXIT_SCRIPT], text=True)
    assert output.split() == ["first", "second"]
