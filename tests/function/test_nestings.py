import pytest

from tests.function.nestings import fault_of, nestings


@pytest.mark.parametrize("names", [*nestings(2, 24), *nestings(3, 8)], ids=".".join)
def test_a_sample_of_nestings_agrees_with_numpy(names):
    assert fault_of(names) is None
