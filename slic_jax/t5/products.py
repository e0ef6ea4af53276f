"""Matrix products with operands in a chosen precision and float32 results."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from slic_jax.t5.config import DType


def product(spec: str, left: Array, right: Array, dtype: DType) -> Array:
    """`jnp.einsum(spec, left, right)`, multiplied in `dtype` and accumulated in float32."""
    if dtype == "float32":
        # Without this, GPUs and TPUs round float32 operands to fewer bits.
        return jnp.einsum(spec, left, right, precision="highest")
    return _bfloat16_product(spec, left.astype(jnp.float32), right.astype(jnp.float32))


def _multiply(spec: str, left: Array, right: Array) -> Array:
    left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return jnp.einsum(spec, left, right, preferred_element_type=jnp.float32)


# JAX's own rule would multiply the float32 cotangent as it is, at float32's speed.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _bfloat16_product(spec: str, left: Array, right: Array) -> Array:
    return _multiply(spec, left, right)


def _forward(spec: str, left: Array, right: Array) -> tuple[Array, tuple[Array, Array]]:
    operands = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return _multiply(spec, *operands), operands


def _backward(spec: str, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    left_axes, right_axes, out_axes = spec.replace("->", ",").split(",")
    left, right = operands
    return (
        _multiply(f"{out_axes},{right_axes}->{left_axes}", cotangent, right),
        _multiply(f"{left_axes},{out_axes}->{right_axes}", left, cotangent),
    )


_bfloat16_product.defvjp(_forward, _backward)
