"""Products of matrices as small as one attention head of a sentence, inside a compiled loop.

A library call for each would cost more than the product, and the compiler does not keep the sums
of a plain loop in registers. So one tile of the result is written out as vector instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mmtkit.models.kernels.loops import inlined

ROWS, COLUMNS = 4, 16  # of a tile: four registers of AVX-512, or eight of AVX2

_FLOATS = ir.VectorType(ir.FloatType(), COLUMNS)
_FUSED = ["contract"]
_intrinsic: Any = intrinsic


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), COLUMNS)(None))


@_intrinsic
def _tile(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    """Write the tile of `left @ right` that starts at `row` and `column` into `out`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, (*matrices, row, column) = signature.args[:3], arguments
        left, right, out = (
            (kind, context.make_array(kind)(context, builder, matrix))
            for kind, matrix in zip(kinds, matrices, strict=True)
        )

        def item(matrix: Any, *place: Any) -> Any:
            kind, array = matrix
            return cgutils.get_item_pointer(context, builder, kind, array, place)

        def vector(matrix: Any, row: Any) -> Any:
            return builder.bitcast(item(matrix, row, column), _FLOATS.as_pointer())

        rows = [builder.add(row, row.type(offset)) for offset in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(left[1].shape, 1)) as loop:
            values = builder.load(vector(right, loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                factor = _repeated(builder, builder.load(item(left, row, loop.index)))
                product = builder.fmul(factor, values, flags=_FUSED)
                builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), vector(out, row), align=4)

    return types.void(left, right, out, types.intp, types.intp), build


@inlined
def multiply(left: Any, right: Any, out: Any) -> None:
    """`out = left @ right`, in float32 and whole tiles. Only `left` may be transposed."""
    for row in range(0, out.shape[0], ROWS):
        for column in range(0, out.shape[1], COLUMNS):
            _tile(left, right, out, row, column)


@inlined
def rounded_up(count: int, step: int) -> int:
    return count + -count % step
