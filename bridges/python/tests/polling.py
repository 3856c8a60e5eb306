import time
from collections.abc import Callable


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true in two minutes"
        time.sleep(0.02)
