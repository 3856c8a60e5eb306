"""Runs cells for Tiffin's guest, on Python 3.8 or later. repl.go has the protocol."""

from __future__ import annotations

import sys

# A file in the working directory must not stand in for a module imported here.
USER_PATH = sys.path[:]
sys.path[:] = [entry for entry in sys.path if entry]

import _thread
import ast
import binascii  # noqa: F401 (for tiffin_forms, which is imported with the user's path)
import builtins
import contextlib
import io
import json
import linecache
import os
import signal
import types

sys.path[:] = USER_PATH

TYPE_CHECKING = False  # importing typing would slow the first cell
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

    from tiffin_loop import EventLoop

# The guest fills in the text of each tiffin_*.py, by the name of its module.
MODULES: dict[str, str] = {}
OWN_FILES = (sys._getframe().f_code.co_filename, "<tiffin>")
IS_FOR_E2B = os.environ.pop("TIFFIN_NOTEBOOK", "") == "e2b"
CO_COROUTINE = 0x80
STARTS_A_PROGRAM = frozenset(("os.system", "os.posix_spawn", "subprocess.Popen"))  # audit events


class Channel:
    """The pipes to the guest. An interrupt never cuts a line short."""

    def __init__(self) -> None:
        # The copies are not inherited by the programs that a cell starts.
        self.cells = os.fdopen(os.dup(3), "rb")
        self.answers = os.dup(4)
        os.closerange(3, 5)
        self.pid = os.getpid()
        self.lock = _thread.allocate_lock()
        self.running = False  # the cell's own code, which an interrupt may stop
        self.writer: int | None = None  # the thread that is amid a line
        self.deferred = False

    def on_sigint(self, _signal: int, _frame: object) -> None:
        if not self.running:
            return
        if self.writer != _thread.get_ident():
            raise KeyboardInterrupt
        self.deferred = True

    def write(self, line: str) -> None:
        if os.getpid() != self.pid:
            return
        rest = memoryview(f"{line}\n".encode())
        with self.lock:
            self.writer = _thread.get_ident()
            try:
                while rest:
                    rest = rest[os.write(self.answers, rest) :]
            finally:
                self.writer = None
            if self.deferred:
                self.deferred = False
                raise KeyboardInterrupt

    def send(self, kind: str, content: dict[str, Any]) -> None:
        flush_output()  # What was printed before a result comes before it.
        self.write(f"{kind} {json.dumps(content)}")


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):  # which a cell may have replaced
        with contextlib.suppress(Exception):
            stream.flush()


def flush_before_programs(event: str, _details: object) -> None:
    """Keeps an unfinished line ahead of the output of a program that the cell starts next."""
    if event in STARTS_A_PROGRAM:
        flush_output()


def send_value(kind: str, value: Any, raw: bool = False) -> None:
    """Sends a value as a result of some kind. With `raw`, the value is its forms by media type."""
    import tiffin_forms

    if raw:
        forms = {media_type: tiffin_forms.encodable(media_type, form) for media_type, form in value.items()}
    else:
        forms = tiffin_forms.bundle_of(value, with_chart=IS_FOR_E2B)
    channel.send(kind, {"data": forms})


def pyplot_figures() -> Any:
    """Returns pyplot's register of open figures, or None if no cell has imported that."""
    return getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)


def display(*values: Any, raw: bool = False, **_options: object) -> None:
    """Adds values to the results of the running cell. With `raw`, each is its forms by media type."""
    for value in values:
        if channel.running:
            send_value("display_data", value, raw)


def show_figures(*_args: object, **_options: object) -> None:
    """Displays and closes pyplot's figures."""
    if figures := pyplot_figures():
        for manager in sorted(figures.get_all_fig_managers(), key=lambda manager: manager.num):
            if manager.canvas.figure.get_children()[1:]:  # more than its background
                display(manager.canvas.figure)
        figures.destroy_all()


def connect_pillow(module: types.ModuleType) -> None:
    """Has an image's show() display it. On E2B, so does its save() to a path."""
    save = module.Image.save

    def save_and_display(image: object, fp: object, *args: object, **options: object) -> None:
        save(image, fp, *args, **options)
        if isinstance(fp, str):
            display(image)

    module.Image.show = lambda image, *_args, **_options: display(image)
    if IS_FOR_E2B:
        module.Image.save = save_and_display


class ImportHook:
    """Supplies the program's own modules, and connects libraries to display() as they are imported."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, _target: object = None) -> ModuleSpec | None:
        if name in MODULES:
            from importlib.machinery import ModuleSpec

            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if name == "PIL.Image":
            return self.after_import(name, path, connect_pillow)
        if name == "matplotlib.pyplot":
            self.set_backend()
        elif name == "IPython.display":  # whose own display() only prints, outside IPython
            vars(__import__("IPython.core.display", fromlist=["*"]))["display"] = display
            if functions := sys.modules.get("IPython.core.display_functions"):
                vars(functions)["display"] = display
        return None

    def create_module(self, _spec: ModuleSpec) -> None:
        """Asks for an ordinary module."""

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(MODULES[module.__name__], OWN_FILES[1], "exec", dont_inherit=True), vars(module))

    def after_import(
        self, name: str, path: Sequence[str] | None, action: Callable[[types.ModuleType], None]
    ) -> ModuleSpec | None:
        """Finds a module, and has it passed to `action` once it has been run."""
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        run = spec.loader.exec_module

        def run_and_act(module: types.ModuleType) -> None:
            run(module)
            action(module)

        spec.loader.exec_module = run_and_act
        return spec  # type: ignore[no-any-return]

    def set_backend(self) -> None:
        """Does what MPLBACKEND would, without breaking the scripts that a cell starts."""
        agg = __import__("matplotlib.backends.backend_agg", fromlist=["*"])
        backend = sys.modules["tiffin_figures"] = types.ModuleType("tiffin_figures")
        vars(backend).update({key: value for key, value in vars(agg).items() if key[0] != "_"})
        vars(backend)["show"] = show_figures
        sys.modules["matplotlib"].rcParams["backend"] = "module://tiffin_figures"


def dedent(source: str) -> str:
    """Takes the indentation of a cell's first line off every line, as IPython does."""
    first = next((line for line in source.split("\n") if line.strip() and line.strip()[0] != "#"), "")
    indent = first[: len(first) - len(first.lstrip())]
    if not indent:
        return source
    return "\n".join(line[len(indent) :] if line.startswith(indent) else line for line in source.split("\n"))


def parse(source: str, name: str) -> ast.Module:
    """Parses a cell. Only one that is not Python needs the code for IPython's syntax."""
    try:
        return ast.parse(source, name)
    except SyntaxError:
        pass
    import tiffin_syntax

    return tiffin_syntax.parse(source, name)


class Interpreter:
    """The state that cells share."""

    def __init__(self) -> None:
        # pickle and multiprocessing look for a cell's classes in __main__.
        self.program, self.main = sys.modules["__main__"], types.ModuleType("__main__")
        sys.modules["__main__"] = self.main
        self.namespace = vars(self.main)
        self.loop: EventLoop | None = None
        site: Any = sys.modules.get("site")
        sites = [*site.getsitepackages(), *[site.USER_SITE] * bool(site.ENABLE_USER_SITE)] if site else []
        self.missing_sites = [folder for folder in sites if folder not in sys.path]

    def find_new_packages(self) -> None:
        """Puts on the path the folders that an installer has made since Python started."""
        for folder in [folder for folder in self.missing_sites if os.path.isdir(folder)]:
            self.missing_sites.remove(folder)
            sys.modules["site"].addsitedir(folder)

    def start_loop(self) -> EventLoop:
        if self.loop is None:
            import tiffin_loop  # whose asyncio takes longer than all the rest of the start

            self.loop = tiffin_loop.EventLoop()
        return self.loop

    def evaluate(self, tree: Any, name: str, mode: str) -> Any:
        code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        if code.co_flags & CO_COROUTINE:
            return self.start_loop().run(eval(code, self.namespace))
        with self.loop.seem_to_run() if self.loop else contextlib.nullcontext():
            return eval(code, self.namespace)

    def value_of(self, source: str, name: str) -> Any:
        """Runs code, and returns the value of its last expression."""
        source = dedent(source.replace("\r\n", "\n"))
        linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
        if "asyncio" in source:
            self.start_loop()
        tree = parse(source, name)
        last = tree.body[-1] if tree.body and not source.rstrip().endswith(";") else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
        if tree.body:
            self.evaluate(tree, name, "exec")
        return self.evaluate(ast.Expression(last.value), name, "eval") if isinstance(last, ast.Expr) else None

    def execute(self, source: str, name: str) -> None:
        self.find_new_packages()
        value = self.value_of(source, name)
        if value is not None:
            self.namespace["_"] = value
            send_value("execute_result", value)
        show_figures()

    def run(self, cell: dict[str, Any]) -> int:
        """Runs a cell and returns its status."""
        env = dict(entry.split("=", 1) for entry in cell.get("env", ()))
        before = {name: os.environ.get(name) for name in env}
        os.environ.update(env)
        signal.signal(signal.SIGINT, channel.on_sigint)  # an earlier cell may have replaced it
        status = 0
        try:
            try:
                channel.running = True
                channel.write("started")
                self.execute(cell["code"], f"<cell {cell['count']}>")
            finally:
                channel.running = False
        except BaseException as error:
            status = report(error)
        flush_output()
        if os.getpid() != channel.pid:  # the cell forked
            os._exit(status)
        if figures := pyplot_figures():
            figures.destroy_all()  # those of a cell that failed
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        return status


def report(error: BaseException) -> int:
    """Sends an error with a traceback that starts in the cell, and returns a status."""
    if isinstance(error, SystemExit) and not error.code:
        return 0
    import traceback

    trace = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in trace.stack if frame.filename not in OWN_FILES]
    while frames and not frames[0].filename.startswith("<cell "):
        del frames[0]
    trace.stack[:] = frames
    text = "".join(trace.format()).rstrip("\n")
    channel.send("error", {"ename": type(error).__name__, "evalue": str(trace), "traceback": [text]})
    return 1


def serve() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A whole line is one write, however many pieces print() makes of it.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=False)
    os.register_at_fork(before=flush_output)
    sys.addaudithook(flush_before_programs)
    sys.argv = [""]
    sys.meta_path.insert(0, ImportHook())
    vars(builtins)["display"] = display
    interpreter = Interpreter()
    vars(builtins)["_tiffin"] = interpreter  # for the magics
    for line in channel.cells:
        channel.write(f"done {interpreter.run(json.loads(line))}")
        if interpreter.loop:
            interpreter.loop.run_until_readable(channel.cells.fileno())


channel = Channel()
serve()
