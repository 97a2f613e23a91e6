"""Nothing is lost, mixed or brought back, in any order of events. tests/bench/walk.py walks real Gateways."""

import pytest

from tests.lab.profiles import two_profiles
from tests.lab.walk import walk


@pytest.mark.soak
@pytest.mark.parametrize("seed", [1, 2])
async def test_a_random_walk_over_two_gateways(lab, second_lab, model, tmp_path, seed):
    async with two_profiles(lab, second_lab, model, tmp_path) as scenes:
        tally = await walk(scenes, seed, steps=60)
    assert min(tally["rollover: rollover"], tally["killed"], tally["new"]) > 0
