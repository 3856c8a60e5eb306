"""The one event loop of a Python interpreter's cells.

In a notebook every line runs inside the loop. Here only a cell that awaits does. In any other the
loop merely seems to run, so that asyncio.run() and run_until_complete() still work.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any


class EventLoop:
    """A loop that is the same in every cell, and whose tasks go on between cells."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.seems_to_run = False
        # These refuse to start while a loop runs. Runner came with Python 3.11.
        starters = [(asyncio, "run"), (asyncio.BaseEventLoop, "run_until_complete")]
        starters += [(asyncio.BaseEventLoop, "run_forever"), (getattr(asyncio, "Runner", None), "run")]
        for owner, name in starters:
            if owner:
                setattr(owner, name, self.outside(getattr(owner, name)))

    def current(self) -> asyncio.AbstractEventLoop:
        if self.loop.is_closed():  # A cell may do that.
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        return self.loop

    def set_seeming(self, seems_to_run: bool) -> None:
        self.seems_to_run = seems_to_run
        asyncio._set_running_loop(self.current() if seems_to_run else None)

    @contextlib.contextmanager
    def seem_to_run(self) -> Iterator[None]:
        """Has get_running_loop() and create_task() work in code that does not await."""
        if asyncio._get_running_loop():  # A magic is running code inside a cell.
            yield
            return
        self.set_seeming(True)
        try:
            yield
        finally:
            self.set_seeming(False)

    def outside(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a function that does not see a loop that only seems to run."""

        @functools.wraps(function)
        def wrapper(*args: Any, **options: Any) -> Any:
            # No loop runs in another thread, or in a child process.
            if not self.seems_to_run or asyncio._get_running_loop() is not self.loop:
                return function(*args, **options)
            self.set_seeming(False)
            try:
                return function(*args, **options)
            finally:
                self.set_seeming(True)

        return wrapper

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Runs a cell that awaits, and returns its value."""
        loop = self.current()
        task = loop.create_task(coroutine)
        try:
            return loop.run_until_complete(task)
        finally:
            if task.cancel():  # It was interrupted, and must not go on during a later cell.
                loop.run_until_complete(asyncio.wait([task]))

    def run_until_readable(self, fd: int) -> None:
        """Lets the tasks of earlier cells go on until the next cell comes."""
        loop = self.current()
        loop.add_reader(fd, loop.stop)
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # A task must not end the interpreter.
            loop.run_forever()
        loop.remove_reader(fd)
