"""A context that new threads enter. Each test has a process of its own, as the hook stays."""

import subprocess
import sys

import pytest

SETUP = """
import contextlib, os, sys, threading
from softwave.integrations.torch.threads import enter_in_new_threads

events = []

@contextlib.contextmanager
def context():
    events.append(("enter", threading.get_ident()))
    yield
    events.append(("exit", threading.get_ident()))
"""


def run(script):
    subprocess.run([sys.executable, "-c", SETUP + script], check=True, timeout=60)


def test_a_thread_runs_within_the_context_and_keeps_an_earlier_profiler():
    run("""
called = set()
threading.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
enter_in_new_threads(context)
def work():
    events.append(("work", threading.get_ident()))
thread = threading.Thread(target=work)
thread.start()
thread.join()
assert events == [(name, thread.ident) for name in ("enter", "work", "exit")], events
assert "work" in called
""")


def test_a_forked_child_does_not_leave_the_contexts_of_other_threads():
    run("""
enter_in_new_threads(context)
running = threading.Event()
threading.Thread(target=lambda: (running.set(), threading.Event().wait()), daemon=True).start()
running.wait()
if not os.fork():
    os._exit(len(events) != 1)
assert os.wait()[1] == 0
""")


@pytest.mark.parametrize("replace", ["setprofile", "settrace"])
def test_a_later_profiler_or_debugger_takes_nothing_away(replace):
    run(f"""
enter_in_new_threads(context)
threading.{replace}(None)
thread = threading.Thread(target=lambda: events.append((sys.getprofile(), sys.gettrace())))
thread.start()
thread.join()
assert events == [("enter", thread.ident), (None, None), ("exit", thread.ident)], events
""")
