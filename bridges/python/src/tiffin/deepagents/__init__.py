"""A backend for deepagents. It needs the package's `deepagents` extra.

with TiffinBackend.create() as backend:
    agent = create_deep_agent(model, backend=backend)
"""

from ._backend import TiffinBackend

__all__ = ["TiffinBackend"]
