"""The results as Markdown tables and as a plot."""

import math
import os
import platform
import re
import statistics
from importlib import metadata
from pathlib import Path

import jax

from loop_suite import FLOOR, OURS

DOCS = Path(__file__).parents[2] / "docs"
_PACKAGES = ("jax", "tensorflow", "tensorflow-cpu", "tensorflow-probability", "tf2jax", "equinox")


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processor = f"{cores} cores of {models[0] if models else platform.machine()}"
    return processor if jax.default_backend() == "cpu" else f"{jax.devices()[0].device_kind}, {processor}"


def versions():
    found = {name: dist.version for name in _PACKAGES for dist in metadata.distributions(name=name)}
    return ", ".join(
        f"{name} {version}" for name, version in {"Python": platform.python_version(), **found}.items()
    )


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _multiple(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2f}"


def _ratio(results, name):
    return results[name].steady / results[FLOOR].steady


def steady(runs):
    """`runs` pairs each workload with its results."""
    names = list(runs[0][1])[1:]
    rows = [
        [work.name, f"{results[FLOOR].steady * 1e3:.3g}", f"{work.target:g}"]
        + [results[name].problem or _multiple(_ratio(results, name)) for name in names]
        for work, results in runs
    ]
    means = []
    for name in names:
        ratios = [_ratio(results, name) for _, results in runs if not results[name].problem]
        part = "" if len(ratios) == len(runs) else f" ({len(ratios)} rows)"
        means.append(_multiple(statistics.geometric_mean(ratios)) + part if ratios else "")
    rows.append(["**Geometric mean**", "", "1.2", *means])
    return markdown(["Workload", "Floor, ms", "Target", *names], rows) + _against_tensorflow(runs)


def _against_tensorflow(runs):
    modes = [name for name in runs[0][1] if name.startswith("TF ")]
    times = [[results[name].steady for name in modes if not results[name].problem] for _, results in runs]
    if not all(times):
        return ""
    mean = statistics.geometric_mean(
        min(each) / results[OURS].steady for each, (_, results) in zip(times, runs)
    )
    return f"\n\nThe better of TensorFlow's two modes on each row takes {mean:.1f} times this package's time."


def first_calls(runs):
    names = list(runs[0][1])
    rows = [
        [work.name, f"{results[FLOOR].first:.2f}"]
        + [
            results[name].problem or _multiple(results[name].first / results[FLOOR].first)
            for name in names[1:]
        ]
        for work, results in runs
    ]
    return markdown(["Workload", "Floor, s", *names[1:]], rows)


def memory(runs):
    names = [name for name in runs[0][1] if any(results[name].memory for _, results in runs)]

    def cell(result):
        return result.problem if result.memory is None else f"{result.memory / 1e6:,.2f}"

    rows = [[work.name, *(cell(results[name]) for name in names)] for work, results in runs if work.gradient]
    return markdown(["Workload", *names], rows)


def plot(runs, path):
    """One line for each workload, with a mark for each contender that ran it."""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.2 + 0.36 * len(runs)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="0.3", linewidth=1)
    for name, marker in zip(list(runs[0][1])[1:], "os^vDP"):
        ratios = [math.nan if results[name].problem else _ratio(results, name) for _, results in runs]
        style = {"color": "black", "zorder": 3} if name == OURS else {"alpha": 0.75}
        axes.plot(ratios, range(len(runs)), marker, label=name, markersize=7, **style)
    axes.set(xscale="log", xlabel="Time, as a multiple of plain JAX that is told the trip count")
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%gx"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.set_yticks(range(len(runs)), [work.name for work, _ in runs])
    axes.invert_yaxis()
    axes.grid(color="0.9")
    figure.legend(loc="outside upper right", ncols=6, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def publish(table, page, name, write):
    """Prints a table under the machine's name, and with `write` puts both in a section of the docs."""
    text = f"On {machine()}, with jax {jax.__version__}:\n\n{table}"
    print(text)
    if write:
        rewrite(DOCS / page, {name: text})


def rewrite(page, sections):
    """Puts each section between its `<!-- name -->` and `<!-- end -->` in the page."""
    text = page.read_text(encoding="utf-8")
    for name, body in sections.items():
        text = re.sub(
            f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)",
            lambda m, body=body: f"{m[1]}\n{body}\n\n{m[2]}",
            text,
        )
    page.write_text(text, encoding="utf-8")
