"""What islpy's wrapper never frees. loopy calls it for every kernel. See README.md."""

import islpy as isl

from leakmatrix import scenario

TEXT = "[n] -> { [i] : 0 <= i < n }"
SET = isl.Set(TEXT)


@scenario(controls={"arguments only read": {"method": isl.Set.is_equal}})
def consumed_argument(method=isl.Set.intersect):
    return lambda: method(SET, SET)


@scenario
def returned_string():
    return lambda: str(SET)


@scenario(controls={"set by Id": {"by_id": True}})
def dimension_name(by_id=False):
    """A long name sets this leak apart from that of the consumed arguments."""
    space, kind, name = SET.get_space(), isl.dim_type.set, "i" * 1000
    if by_id:
        return lambda: space.set_dim_id(kind, 0, isl.Id(name))
    return lambda: space.set_dim_name(kind, 0, name)


@scenario(controls={"context dropped last": {"context_last": True}})
def own_context(context_last=False):
    def step():
        context = isl.Context()
        parsed = isl.Set(TEXT, context=context)
        if context_last:
            del parsed
        del context

    return step
