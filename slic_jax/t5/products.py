"""Matrix products with operands in a chosen precision and float32 results."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from slic_jax.partitioning import on_cpu


def product(spec: str, left: Array, right: Array, dtype: jax.typing.DTypeLike) -> Array:
    """`jnp.einsum(spec, left, right)`, multiplied in `dtype` and accumulated in float32."""
    left, right = left.astype(jnp.float32), right.astype(jnp.float32)
    if dtype == jnp.dtype("float32"):
        # Without this, GPUs and TPUs round float32 operands to fewer bits.
        return jnp.einsum(spec, left, right, precision="highest")
    return _bfloat16_product(spec, left, right)


def _multiply(spec: str, left: Array, right: Array) -> Array:
    left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    einsum = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
    left_axes, right_axes, out_axes = _axes(spec)
    if not on_cpu() or len(left_axes.removeprefix("...")) != 2:
        return einsum(spec, left, right)

    # XLA's bfloat16 kernels for CPUs take one batch axis, and a left operand that is summed over
    # its last. Any other product is converted to float32, which takes twice as long.
    if left_axes[-1] in out_axes:
        rows, columns, others = *left.shape[-2:], right.shape[-1]
        if others * (rows + columns) < rows * columns:  # The other two are less to transpose.
            other_way = f"{right_axes},{left_axes}->{_swapped(out_axes)}"
            return _transposed(_multiply(other_way, right, left))
        left, left_axes = _transposed(left), _swapped(left_axes)
    batch = left.shape[:-2]
    if len(batch) > 1:
        left, right = (jax.lax.collapse(operand, 0, -2) for operand in (left, right))
    result = einsum(f"{left_axes},{right_axes}->{out_axes}", left, right)
    return result.reshape(*batch, *result.shape[-2:])


def _transposed(x: Array) -> Array:
    """`x.mT`, by way of one more axis, so that XLA does not fold it back into the product."""
    *batch, rows, columns = x.shape
    halves = x.reshape(*batch, -1, 2 - rows % 2, columns)
    return jnp.moveaxis(halves, -1, -3).reshape(*batch, columns, rows)


def _swapped(axes: str) -> str:
    return axes[:-2] + axes[-1] + axes[-2]


def _axes(spec: str) -> list[str]:
    return spec.replace("->", ",").split(",")


# JAX's own rule would multiply the float32 cotangent as it is, at float32's speed.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _bfloat16_product(spec: str, left: Array, right: Array) -> Array:
    return _multiply(spec, left, right)


def _forward(spec: str, left: Array, right: Array) -> tuple[Array, tuple[Array, Array]]:
    operands = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return _multiply(spec, *operands), operands


def _backward(spec: str, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    left_axes, right_axes, out_axes = _axes(spec)
    left, right = operands
    to_left = _multiply(f"{out_axes},{right_axes}->{left_axes}", cotangent, right)
    if right_axes[-1] in out_axes:
        return to_left, _multiply(f"{left_axes},{out_axes}->{right_axes}", left, cotangent)
    return to_left, _multiply(f"{out_axes},{left_axes}->{right_axes}", cotangent, left)


_bfloat16_product.defvjp(_forward, _backward)
