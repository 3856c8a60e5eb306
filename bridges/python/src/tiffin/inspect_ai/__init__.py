"""A sandbox for Inspect AI. It needs the package's `inspect` extra, and Inspect finds it by itself.

inspect eval task.py --sandbox tiffin
"""

from ._provider import TiffinSandboxEnvironment

__all__ = ["TiffinSandboxEnvironment"]
