"""The command line: its arguments, and which command they go to."""

import argparse
import os
import sys
from collections.abc import Sequence

from tf2jax_ctrl._base import _config

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command in `argv`, by default the process's own, and returns its exit code."""
    parser = argparse.ArgumentParser(
        prog="tf2jax-ctrl", description="Run TensorFlow code on JAX or NumPy, without TensorFlow."
    )
    parser.add_argument("--version", action="version", version=f"tf2jax_ctrl {_config.VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    run_parser, check_parser = _add_run(commands), _add_check(commands)
    ours, theirs = _split(list(sys.argv[1:] if argv is None else argv))
    args = parser.parse_args(ours)

    if args.command == "check":
        from tf2jax_ctrl._tools.cli.check import check

        for path in args.paths:
            if not os.path.exists(path):
                check_parser.error(f"no such file or folder: {path}")
        from tf2jax_ctrl._tools.cli import models

        if any(map(models.is_model, args.paths)):
            if not all(map(models.is_model, args.paths)):
                check_parser.error("give either SavedModels or code, not both")
            return models.check(args.paths, as_json=args.json)
        return check(args.paths, as_json=args.json)

    from tf2jax_ctrl._tools.cli.run import console_script, run

    if args.script is None and args.module is None:
        run_parser.error("give a SCRIPT, or -m MODULE")
    if args.script is not None and not (os.path.exists(args.script) or console_script(args.script)):
        run_parser.error(f"no such file, nor a command of an installed package: {args.script}")
    return run(args.script, args.module, theirs, backend=args.backend, progress=args.progress)


def _add_run(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "run",
        usage="%(prog)s [-h] [--backend {jax,numpy}] [--progress] (SCRIPT | -m MODULE) [ARGS ...]",
        help="run a script that imports tensorflow",
        description="Run unchanged code as Python would, with `import tensorflow` giving tf2jax_ctrl.tf. "
        "Everything after SCRIPT or MODULE goes to the program.",
        allow_abbrev=False,
    )
    parser.add_argument("--backend", choices=["jax", "numpy"], help="default: what JAX_MODE says, else jax")
    parser.add_argument("--progress", action="store_true", help="show a bar for each outermost loop")
    parser.add_argument("-m", dest="module", metavar="MODULE", help="run a module, as `python -m` does")
    parser.add_argument(
        "script",
        nargs="?",
        metavar="SCRIPT",
        help="a file, a folder with a __main__.py, or a command such as pytest",
    )
    return parser


def _add_check(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "check",
        help="list the TensorFlow symbols that some code uses and this package lacks",
        description="Read code without running it, and list each use of an unsupported TensorFlow symbol. "
        "Exits with 0 if every file was read and every use is covered, and with 1 otherwise.",
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a Python file, a notebook, a folder or a SavedModel"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser


def _split(argv: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments and the program's, which argparse would not leave as they are."""
    if argv[:1] != ["run"]:
        return argv, []
    end = 1
    while end < len(argv):
        word = argv[end]
        end += 2 if word in ("--backend", "-m", "--") else 1
        if word == "--" or word.startswith("-m") or not word.startswith("-"):
            break
    return argv[:end], argv[end:]
