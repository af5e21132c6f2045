"""What a progress bar adds to a compiled loop of about a quarter of a second. The target is 5% at most."""

import argparse
import io
import time

import jax
import jax.numpy as jnp
from loop_suite import measure, report

from tf2jax_ctrl import ProgressBar, backend


def cases(width):
    """Loops of `x = tanh(x @ w)`, each a function of `(n, bar, x)`."""
    w = jax.random.orthogonal(jax.random.key(0), width, dtype="float32") * 1.05

    def step(x):
        return jnp.tanh(x @ w)

    def until(n, bar, x, bound=None):
        # The exit depends on the data, so the loop stays a while loop.
        going, body = (lambda i, x: (i < n) & (x[0, 0] < 2)), (lambda i, x: (i + 1, step(x)))
        return backend.while_loop(going, body, (0, x), maximum_iterations=bound, progress=bar)[1].sum()

    def bounded(n, bar, x):
        return until(n, bar, x, n)

    def scan(n, bar, x):
        rows = jnp.zeros(n, "float32")
        return backend.scan(lambda s, _: (step(s[0]), s[0][0, 0]), rows, (x, 0.0), progress=bar)[1]

    def fold(n, bar, x):
        return backend.foldl(lambda x, _: step(x), jnp.zeros(n, "float32"), x, progress=bar)

    return {
        "while_loop, bounded": bounded,
        "while_loop, no bound": until,
        "foldl": fold,
        "scan": scan,
        "vmap of while_loop": lambda n, bar, x: jax.vmap(lambda x: bounded(n, bar, x))(x[:, None]),
        "grad of while_loop": lambda n, bar, x: jax.grad(lambda x: bounded(n, bar, x))(x),
    }


def compiled(loop, n, bar, x):
    function = jax.jit(lambda x: loop(n, bar, x))

    def call():
        result = jax.block_until_ready(function(x))
        jax.effects_barrier()
        return result

    call()
    return call


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="short loops of one size: checks the results")
    parser.add_argument("--cpu-time", action="store_true", help="time the process's CPU, on a busy machine")
    options = parser.parse_args()
    seconds, sizes, rounds = (0.01, [(32, 64)], 1) if options.quick else (0.25, [(32, 64), (2, 8)], 9)
    watch = measure.Stopwatch(time.process_time if options.cpu_time else time.perf_counter, rounds)
    table = []
    for rows, width in sizes:
        x = jnp.full((rows, width), 0.1, "float32")
        for name, loop in cases(width).items():
            n = int(2000 * seconds / watch.best({name: compiled(loop, 2000, None, x)})[name])
            calls = {bar: compiled(loop, n, bar, x) for bar in (None, ProgressBar(file=io.StringIO()))}
            assert jnp.allclose(*(call() for call in calls.values()), atol=1e-5)
            off, on = watch.best(calls).values()
            table.append(
                [name, f"{rows} by {width}", f"{n:,}", f"{off:.3f}", f"{on:.3f}", f"{on / off - 1:+.1%}"]
            )
    print(report.markdown(["Loop", "State", "Steps", "No bar, s", "Bar, s", "Cost"], table))


if __name__ == "__main__":
    main()
