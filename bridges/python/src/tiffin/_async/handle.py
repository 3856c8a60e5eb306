"""What the parts of a sandbox share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .api import AsyncApi

if TYPE_CHECKING:
    from .._lease import Lease


@dataclass(frozen=True)
class AsyncHandle:
    """Names a sandbox. Whatever refers to it, a lone process for one, keeps the sandbox alive."""

    api: AsyncApi
    id: str
    lease: Lease
