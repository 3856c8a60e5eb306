"""The values of the code interpreter."""

from dataclasses import dataclass, field

from ._types import Refusal


@dataclass(frozen=True)
class Display:
    """One value that a cell showed, in each of the forms that it has. The others are empty."""

    main: bool
    """Marks the value of the cell's last expression."""
    text: str
    html: str
    markdown: str
    latex: str
    svg: str
    javascript: str
    png: bytes = field(repr=False)
    jpeg: bytes = field(repr=False)
    pdf: bytes = field(repr=False)
    json: str
    table: str
    """JSON text of the first rows of a data frame: columns, index, rows and total_rows."""
    extra: dict[str, str]
    """JSON text of any other form, by media type."""


@dataclass(frozen=True)
class CellError:
    """What a cell raised."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Execution:
    """What came of a cell. `error` is None if it succeeded."""

    stdout: str
    stderr: str
    results: list[Display]
    error: CellError | None
    context: str
    count: int
    exit_code: int
    interrupted: bool
    timed_out: bool
    out_of_memory: bool
    state_lost: bool
    """The interpreter ended during the cell."""
    restarted: bool
    """The interpreter had died since the last cell."""
    duration: float
    refusals: list[Refusal]
    """What the network policy has refused since the sandbox's last result."""

    @property
    def text(self) -> str:
        """The value of the cell's last expression as text, or ""."""
        return next((result.text for result in self.results if result.main), "")


@dataclass(frozen=True)
class ContextInfo:
    """Describes an interpreter and the state that it keeps."""

    name: str
    language: str
    dir: str
    count: int
    busy: bool
