# Generated from _async/handle.py by generate.py. DO NOT EDIT.
"""What the parts of a sandbox share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .api import Api

if TYPE_CHECKING:
    from .._lease import Lease


@dataclass(frozen=True)
class Handle:
    """Names a sandbox. Whatever refers to it, a lone process for one, keeps the sandbox alive."""

    api: Api
    id: str
    lease: Lease
