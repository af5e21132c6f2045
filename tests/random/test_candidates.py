"""Candidate samplers draw by their weights, and report how often each class is expected."""

import numpy as np
import pytest

SAMPLERS = [
    ("log_uniform_candidate_sampler", {}, np.log([2, 3 / 2, 4 / 3, 5 / 4]) / np.log(5)),
    ("uniform_candidate_sampler", {}, np.full(4, 0.25)),
    (
        "fixed_unigram_candidate_sampler",
        {"unigrams": [1, 4, 25], "distortion": 0.5, "num_reserved_ids": 1},
        np.array([0, 1, 2, 5]) / 8,
    ),
]


@pytest.mark.parametrize(("name", "options", "shares"), SAMPLERS)
def test_draws_and_expected_counts_follow_the_weights(tf, name, options, shares):
    sampled, true_count, sampled_count = getattr(tf.random, name)(
        [[1, 3]], 2, 4000, False, 4, seed=1, **options
    )

    assert sampled.dtype == tf.int64
    np.testing.assert_allclose(np.bincount(sampled) / 4000, shares, atol=0.03)
    np.testing.assert_allclose(true_count, [4000 * shares[[1, 3]]], rtol=1e-5)
    np.testing.assert_allclose(sampled_count, 4000 * shares[sampled.numpy()], rtol=1e-5)


@pytest.mark.parametrize(("name", "options", "shares"), SAMPLERS)
def test_unique_draws_never_repeat_and_cannot_outnumber_the_classes(tf, name, options, shares):
    sampler, possible = getattr(tf.random, name), np.flatnonzero(shares).tolist()

    assert sorted(sampler([[1]], 1, len(possible), True, 4, **options)[0].numpy()) == possible
    with pytest.raises(tf.errors.InvalidArgumentError, match="num_sampled"):
        sampler([[1]], 1, len(possible) + 1, True, 4, **options)
