"""A workspace for Pydantic AI. It needs the package's `pydantic-ai` extra.

agent = Agent(model, capabilities=[TiffinWorkspace(image="python:3.13-slim")])
"""

from ._backend import TiffinWorkspaceBackend
from ._capability import TiffinWorkspace

__all__ = ["TiffinWorkspace", "TiffinWorkspaceBackend"]
