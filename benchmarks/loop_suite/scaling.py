"""Whether cost follows the work, and what the compile cache saves. Each function yields rows of a table."""

import gc
import tracemalloc

import jax
import jax.numpy as jnp

from loop_suite import contenders, workloads
from tf2jax_ctrl import backend


def warm(work):
    runner = contenders.ours(work)
    runner.call()
    return runner


def loose_bound(watch):
    runners = {bound: warm(workloads.recurrence("", 0, 100, bound)) for bound in (200, 10**6)}
    times = watch.best({bound: runner.call for bound, runner in runners.items()})
    name = "Gradient of R at 100 steps, bound 1,000,000"
    yield f"{name}: memory", f"{runners[10**6].memory() / 1e6:.1f} MB", "25 MB"
    yield f"{name}: time over that with bound 200", f"{times[10**6] / times[200]:.2f}x", "2x"


def more_steps(watch, scale, wanted):
    for short, long in zip(workloads.table(scale), workloads.table(10 * scale)):
        if wanted(short):
            runners = [warm(short), warm(long), *(contenders.on_jax(w.floor, w) for w in (short, long))]
            times = watch.best({k: runner.call for k, runner in enumerate(runners)})
            growth = f"{times[1] / times[0]:.1f}x (the floor: {times[3] / times[2]:.1f}x)"
            yield f"Ten times the work: {short.name}", growth, "15x"


def compile_time(watch):
    def seconds(length):
        fn = jax.jit(jax.grad(lambda xs: backend.scan(lambda a, x: jnp.sin(a + x), xs, 0.0).sum()))
        return watch.once(lambda: fn.lower(jax.ShapeDtypeStruct((length,), "float32")).compile())[0]

    short, long = (min(seconds(length + k) for k in range(3)) for length in (100, 10**6))
    yield (
        "Compiling the gradient of a scan of 1,000,000 steps, over one of 100",
        f"{long / short:.2f}x",
        "flat",
    )


def fresh_lambdas(watch, calls):
    xs, zero = jnp.ones((100, 8), "float32"), jnp.zeros(8, "float32")

    def ours():
        return backend.scan(lambda a, x: jnp.tanh(a + x), xs, zero).block_until_ready()

    def plain():
        return jax.lax.scan(lambda a, x: (jnp.tanh(a + x),) * 2, zero, xs)[1].block_until_ready()

    def held_after(calls):
        for _ in range(calls):
            ours()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    times = watch.best({"ours": ours, "plain": plain})
    gain = f"{times['plain'] / times['ours']:.0f}x ({times['ours'] * 1e3:.2f} ms a call)"
    yield "backend.scan with a fresh lambda: speed over lax.scan's", gain, "at least 10x"
    tracemalloc.start()
    before = held_after(calls // 10)
    growth = held_after(calls) - before
    tracemalloc.stop()
    yield f"Python memory gained over {calls:,} such calls", f"{growth / 1e3:.0f} kB", "flat"
