import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.errors import InputError
from slic_jax.partitioning import MeshShape, Partitioner

SIZES = {"embed": 512, "heads": 6, "joined_kv": 384, "mlp": 1024, "vocab": 32128}


def test_the_devices_left_over_share_the_batch():
    assert Partitioner(fsdp=4, model=2).shape(64, SIZES | {"batch": 32}) == MeshShape(8, 4, 2)


def test_a_refusal_names_the_axis_and_the_nearest_mesh():
    with pytest.raises(InputError, match=r"heads axis \(6 by 4\).*fsdp=2 and .*model=2 would"):
        Partitioner(fsdp=2, model=4).shape(8, SIZES)


@given(*(st.integers(1, limit) for limit in (96, 16, 16, 200)))
def test_a_mesh_divides_or_the_one_that_is_offered_does(devices, fsdp, model, batch):
    try:
        shape = Partitioner(fsdp=fsdp, model=model).shape(devices, SIZES | {"batch": batch})
    except InputError as error:
        advice = r"\.fsdp=(\d+) and \S+model=(\d+)(?:, with a batch size of (\d+),)? would"
        *axes, other_batch = re.search(advice, str(error)).groups()
        (fsdp, model), batch = map(int, axes), int(other_batch or batch)
        shape = Partitioner(fsdp=fsdp, model=model).shape(devices, SIZES | {"batch": batch})
    assert shape.data * fsdp * model == devices
    assert [batch % (shape.data * fsdp), SIZES["embed"] % fsdp, SIZES["heads"] % model] == [0] * 3
