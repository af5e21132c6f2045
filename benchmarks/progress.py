"""What a progress bar adds to a compiled loop of about a third of a second. The target is 5% at most."""

import argparse
import io
import statistics
import time

import jax
import jax.numpy as jnp

from tf2jax_ctrl import ProgressBar, backend

SECONDS = 0.3


def cases(width):
    """Loops of `x = tanh(x @ w)`, each a function of `(n, bar, x)`."""
    w = jax.random.orthogonal(jax.random.key(0), width) * 1.05

    def step(x):
        return jnp.tanh(x @ w)

    def until(n, bar, x, bound=None):
        # The exit depends on the data, so the loop stays a while loop.
        going, body = (lambda i, x: (i < n) & (x[0, 0] < 2)), (lambda i, x: (i + 1, step(x)))
        return backend.while_loop(going, body, (0, x), maximum_iterations=bound, progress=bar)[1].sum()

    def bounded(n, bar, x):
        return until(n, bar, x, n)

    def scan(n, bar, x):
        return backend.scan(lambda s, _: (step(s[0]), s[0].sum()), jnp.arange(n), (x, x.sum()), progress=bar)[
            1
        ]

    def fold(n, bar, x):
        return backend.foldl(lambda x, _: step(x), jnp.arange(n), x, progress=bar)

    return {
        "while_loop, bounded": bounded,
        "while_loop, no bound": until,
        "foldl": fold,
        "scan": scan,
        "vmap of while_loop": lambda n, bar, x: jax.vmap(lambda x: bounded(n, bar, x))(x[:, None]),
        "grad of while_loop": lambda n, bar, x: jax.grad(lambda x: bounded(n, bar, x))(x),
    }


def timer(loop, n, bar, x):
    compiled = jax.jit(lambda x: loop(n, bar, x))

    def seconds():
        start = time.perf_counter()
        jax.block_until_ready(compiled(x))
        jax.effects_barrier()
        return time.perf_counter() - start

    seconds()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9, help="timed pairs of runs for each row")
    repeats = parser.parse_args().repeats
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Loop | State | Steps | No bar, s | Bar, s | Cost |\n|---|---|---|---|---|---|")
    for rows, width in [(32, 64), (2, 8)]:
        x = jnp.full((rows, width), 0.1)
        for name, loop in cases(width).items():
            trial = timer(loop, 2000, None, x)
            n = int(2000 * SECONDS / min(trial() for _ in range(5)))
            plain, watched = timer(loop, n, None, x), timer(loop, n, ProgressBar(file=io.StringIO()), x)
            # Runs alternate, so that a change in the machine's load falls on both alike.
            pairs = [(plain(), watched()) for _ in range(repeats)]
            off, on = map(statistics.median, zip(*pairs))
            cost = statistics.median(b / a for a, b in pairs) - 1
            print(f"| {name} | {rows} by {width} | {n:,} | {off:.3f} | {on:.3f} | {cost:+.1%} |", flush=True)


if __name__ == "__main__":
    main()
