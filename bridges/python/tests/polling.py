import time
from collections.abc import Callable


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true in a minute"
        time.sleep(0.02)
