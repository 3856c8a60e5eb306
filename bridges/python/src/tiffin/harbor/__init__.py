"""An environment for Harbor. It needs the package's `harbor` extra.

harbor run --path TASKS --agent oracle --env tiffin.harbor:TiffinEnvironment
"""

from ._environment import TiffinEnvironment

__all__ = ["TiffinEnvironment"]
