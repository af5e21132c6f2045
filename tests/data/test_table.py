import builtins

import pytest

from tests.data import table

ANSWERS = {row: answer for family in table.FAMILIES for row, answer in table.answers(family).items()}


@pytest.mark.parametrize("row", ANSWERS)
def test_a_row_gives_what_tensorflow_gave(tf, row, tmp_path):
    answer = ANSWERS[row]
    if answer.startswith("!"):
        with pytest.raises(getattr(tf.errors, answer[1:], None) or getattr(builtins, answer[1:])):
            table.outcome(tf, row, tmp_path)
    else:
        assert table.outcome(tf, row, tmp_path) == answer
