"""Runs cells of code in interpreters that keep their state."""

import builtins
from collections.abc import Callable, Mapping

from .._code_types import ContextInfo, Display, Execution
from .._gen import code_pb as pb
from .._twins import aclosing_stream
from .._types import OnText
from .._wire import decode, duration
from .handle import AsyncHandle


class AsyncCode:
    """Runs cells as a notebook does. Each context is an interpreter with its own variables."""

    def __init__(self, sandbox: AsyncHandle) -> None:
        self._sandbox, self._id, self._rpc = sandbox, sandbox.id, sandbox.api.code

    async def run(
        self,
        code: str,
        *,
        language: str = "",
        context: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_result: Callable[[Display], object] | None = None,
    ) -> Execution:
        """Runs a cell. One that raises is a result, and no error. Leaving the call interrupts it.

        `language` is "python", "javascript", "shell" or a Jupyter kernel's; the default is
        the context's, or else Python. The default context is named after the language.
        """
        request = pb.RunCodeRequest(
            sandbox_id=self._id,
            code=code,
            language=language,
            context=context,
            env=dict(env or {}),
            timeout=duration("timeout", timeout),
        )
        text: dict[str, builtins.list[str]] = {"stdout": [], "stderr": []}
        results, end = [], None
        async with aclosing_stream(self._rpc.run_code(request)) as replies:
            async for reply in replies:
                if (event := reply.event) is None:
                    continue
                if event.field == "end":
                    end = event.value
                elif event.field == "result":
                    results.append(decode(Display, event.value))
                    if on_result:
                        on_result(results[-1])
                else:
                    text[event.field].append(event.value)
                    if on_text := on_stdout if event.field == "stdout" else on_stderr:
                        on_text(event.value)
        return decode(Execution, end, stdout="".join(text["stdout"]), stderr="".join(text["stderr"]), results=results)

    async def create(
        self, name: str = "", *, language: str = "", dir: str = "", env: Mapping[str, str] | None = None, user: str = ""
    ) -> ContextInfo:
        """Makes a context. The default name is random."""
        request = pb.CreateContextRequest(
            sandbox_id=self._id, name=name, language=language, dir=dir, env=dict(env or {}), user=user
        )
        reply = await self._rpc.create_context(request)
        return decode(ContextInfo, reply.context)

    async def list(self) -> builtins.list[ContextInfo]:
        """Returns the contexts."""
        reply = await self._rpc.list_contexts(pb.ListContextsRequest(sandbox_id=self._id))
        return [decode(ContextInfo, context) for context in reply.contexts]

    async def interrupt(self, name: str) -> None:
        """Interrupts the cell that a context is running."""
        await self._rpc.interrupt_context(pb.InterruptContextRequest(sandbox_id=self._id, name=name))

    async def restart(self, name: str) -> None:
        """Gives a context a new interpreter, and so forgets its variables."""
        await self._rpc.restart_context(pb.RestartContextRequest(sandbox_id=self._id, name=name))

    async def remove(self, name: str) -> None:
        """Ends a context."""
        await self._rpc.remove_context(pb.RemoveContextRequest(sandbox_id=self._id, name=name))
