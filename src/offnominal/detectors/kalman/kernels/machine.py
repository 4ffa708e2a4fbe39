"""Two operations that numba cannot express well, written as LLVM instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 4


def _call(typing: Any, address: Any, point: Any, table: Any) -> Any:
    """Call compiled equations by address. A kernel that was passed a function could not be cached."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = [context.make_array(signature.args[at])(context, builder, args[at]).data for at in (1, 2)]
        function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in data])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), data)

    return types.void(address, point, table), generate


def _add_row(typing: Any, target: Any, i: Any, source: Any, k: Any, factor: Any, count: Any) -> Any:
    """target[i, :count] += factor * source[k, :count], with `count` rounded up to four. Rows must have that room.

    The compiler's own vectorised loops only pay off on rows much longer than a filter's.
    """

    def add(builder: Any, out: Any, other: Any, by: Any) -> None:
        scaled = builder.fmul(by, builder.load(other, align=8))
        builder.store(builder.fadd(builder.load(out, align=8), scaled), out, align=8)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, zero = ir.VectorType(ir.DoubleType(), _LANES), cgutils.intp_t(0)
        rows = []
        for at in (0, 2):
            array = context.make_array(signature.args[at])(context, builder, args[at])
            rows.append(cgutils.get_item_pointer(context, builder, signature.args[at], array, [args[at + 1], zero]))
        # A vector load must wait for a number that was just stored on its own, which would double one state's time.
        with builder.if_else(builder.icmp_signed("==", args[5], cgutils.intp_t(1))) as (single, many):
            with single:
                add(builder, rows[0], rows[1], args[4])
            with many:
                factors = vector(None)
                for lane in range(_LANES):
                    factors = builder.insert_element(factors, args[4], cgutils.int32_t(lane))
                with cgutils.for_range_slice(builder, zero, args[5], cgutils.intp_t(_LANES)) as (column, _):
                    pointers = [builder.bitcast(builder.gep(row, [column]), vector.as_pointer()) for row in rows]
                    add(builder, pointers[0], pointers[1], factors)

    return types.void(target, types.intp, source, types.intp, types.float64, types.intp), generate


call: Any = intrinsic(_call)
add_row: Any = intrinsic(_add_row)
