"""Weights in orbax's format, in which both this package and t5x store them."""

import dataclasses

import orbax.checkpoint as ocp

from slic_jax.paths import AnyPath, resolved
from slic_jax.t5.network import Params


def read_orbax(folder: AnyPath, layout: Params) -> Params:
    """Those arrays that the layout names. Each host reads only its own devices' parts."""
    placement = ocp.checkpoint_utils.construct_restore_args(layout)
    wanted = ocp.args.PyTreeRestore(layout, restore_args=placement, partial_restore=True)
    with ocp.PyTreeCheckpointer() as checkpointer:
        return checkpointer.restore(resolved(folder), wanted)


@dataclasses.dataclass(frozen=True)
class StoredWeights:
    """The parameters that a stage kept."""

    folder: AnyPath

    def read_params(self, layout: Params) -> Params:
        """The parameters, on whatever mesh the layout has."""
        return read_orbax(self.folder, layout)

    def write_params(self, params: Params) -> None:
        """Each host writes its own parts."""
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False)) as checkpointer:
            checkpointer.save(self.folder, params)
