"""What `pfor(mesh=...)` gains on two CPU devices, for lanes of very unequal length."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from loop_suite import measure, report

from tf2jax_ctrl import backend

LANES, WIDTH = 64, 64


def lanes(w, steps, mesh):
    def lane(i):
        body = lambda k, x: (k - 1, jnp.tanh(x @ w + 0.1))  # noqa: E731
        return backend.while_loop(lambda k, _: k > 0, body, (steps[i], w[i]))[1]

    return backend.pfor(lane, LANES, mesh=mesh)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    parser.add_argument("--quick", action="store_true", help="short loops: checks the results")
    options = parser.parse_args()
    longest, rounds = (50, 1) if options.quick else (5000, 25)
    watch = measure.Stopwatch(rounds=rounds)
    jax.config.update("jax_num_cpu_devices", 2)
    mesh = jax.make_mesh((2,), ("lanes",), devices=jax.devices("cpu"))
    w = np.float32(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)) / 10)
    lengths = {
        f"All take {longest:,} steps": [longest] * LANES,
        f"From 1 to {longest:,} steps, in order": np.linspace(1, longest, LANES),
        f"One takes {longest:,} steps, the others 10": [longest] + [10] * (LANES - 1),
    }
    functions = {"forward": lanes, "gradient": jax.grad(lambda *args: lanes(*args).sum())}
    rows = []
    for kind, fn in functions.items():
        compiled = jax.jit(fn, static_argnums=2)
        for name, steps in lengths.items():
            calls = {
                m: lambda m=m, f=compiled, n=steps: np.asarray(f(w, np.int32(n), m)) for m in (None, mesh)
            }
            assert measure.agree(calls[mesh](), calls[None]())
            one, two = watch.best(calls).values()
            rows.append([name, kind, f"{one * 1e3:.1f}", f"{two * 1e3:.1f}", f"{one / two:.2f}x"])
    report.publish(
        report.markdown([f"{LANES} lanes", "Pass", "One device, ms", "Two, ms", "Gain"], rows),
        "speed.md",
        "gain",
        options.write,
    )


if __name__ == "__main__":
    main()
