"""Keras's text layers and TensorBoard callback give what they give on TensorFlow."""

import json

import pytest

from tests.models.text_scenarios import ANSWERS, SCENARIOS


@pytest.mark.filterwarnings("error:.*(op by op|AutoGraph|for each size)")
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_program_gives_tensorflows_answers(tf, name):
    assert SCENARIOS[name](tf) == pytest.approx(json.loads(ANSWERS.read_text())[name], abs=2e-5)
