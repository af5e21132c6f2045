import functools

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings

from tests.programs import runner
from tests.programs.generator import programs
from tests.programs.plain_data import read_back
from tf2jax_ctrl import explain, tf, use_backend


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("batch", range(4))
def test_compiled_eager_and_numpy_agree_and_gradients_match_finite_differences(batch):
    @seed(batch)
    @settings(
        max_examples=6,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def check(source):
        note(source)
        program, breaks = runner.load(source), []
        run = functools.partial(runner.outcome, tf, program)

        def explained(fn):
            fn = runner.function(tf, program)(fn)

            def call(*args):
                result = fn(*args)
                breaks.extend(() if program.__globals__["CUTS"] else explain(fn, *args).fallbacks)
                return result

            return call

        with use_backend("jax"):
            with runner.compiling_at_once():
                compiled = run(explained, gradients=True)
            assert breaks == [] and len(set(compiled["traced"][0])) == len(compiled["traced"][0])
            runner.assert_agree(compiled, run(runner.function(tf, program), gradients=True), both_graphs=True)
            runner.assert_agree(compiled, run(gradients=True))
            runner.assert_agree(compiled, run(read_back(runner.function(tf, program)), gradients=True))
        with use_backend("numpy"):
            runner.assert_agree(compiled, run(tf.function))
            direction = {"s": 0.7, "v": np.array([-0.3, 0.5, 1.1]), "w": -0.9}
            ends = [{k: x + step * direction[k] for k, x in runner.START.items()} for step in (1e-6, -1e-6)]
            above, below = (run(start=end)["loss"] for end in ends)
        slope = sum(np.sum(g * d) for g, d in zip(compiled["gradients"], direction.values()))
        np.testing.assert_allclose(slope, (above - below) / 2e-6, rtol=1e-5, atol=1e-6)

    check()
