"""`run`: a program that imports tensorflow, started as Python would start it."""

import builtins
import contextlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import runpy
import sys
import types
import zipfile
from typing import Any

import tf2jax_ctrl
from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.tracebacks import hide_own_frames
from tf2jax_ctrl._tools.cli import workers


def run(
    script: str | None, module: str | None, args: list[str], *, backend: str | None, progress: bool
) -> int:
    """Runs `script` or `module` as `__main__`. Its SystemExit passes through."""
    if backend is not None:
        _config.start_on(backend)
        tf2jax_ctrl.JAX_MODE = _config.JAX_MODE
    workers.install_everywhere()
    sys.argv = [script or "-m", *args]
    try:
        with tf2jax_ctrl.ProgressBar() if progress else contextlib.nullcontext():
            if module is not None:
                _search_first(os.getcwd())
                runpy.run_module(module, run_name="__main__", alter_sys=True)
            elif script is not None and (command := console_script(script)):
                _search_first()
                sys.exit(command.load()())
            elif script is not None:
                _run_path(script)
    except Exception as error:
        _report(error)
        return 1
    return 0


def console_script(name: str) -> importlib.metadata.EntryPoint | None:
    """The command of this name that an installed package declares, unless a program here has the name."""
    if os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py")):
        return None
    return next(iter(importlib.metadata.entry_points(group="console_scripts", name=name)), None)


def _search_first(*folders: str) -> None:
    """Replaces the entry that Python put on the path for this command."""
    if not sys.flags.safe_path:
        sys.path[:1] = folders


def _run_path(script: str) -> None:
    file = os.path.join(os.getcwd(), script)
    if os.path.isdir(file) or zipfile.is_zipfile(file):
        _search_first()
        sys.path.insert(0, file)
        spec: Any = importlib.machinery.PathFinder.find_spec("__main__", [file])
        if spec is None:
            raise SystemExit(f"tf2jax-ctrl run: can't find '__main__' module in {file!r}")
        main = sys.modules["__main__"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(main)
        return
    _search_first(os.path.dirname(os.path.realpath(file)))
    # Not `runpy`, which takes `__main__` away again before threads and exit handlers are done with it.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", file)
    vars(main).update(__file__=file, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(file), file, "exec", dont_inherit=True), vars(main))


def _report(error: Exception) -> None:
    """Prints the traceback from the program's first frame on."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        trace = trace.tb_next
    hide_own_frames(error.with_traceback(trace))
    sys.excepthook(type(error), error, error.__traceback__)
