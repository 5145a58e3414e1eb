"""Recurrent layers and multi-head attention."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pippin._array import Array, ArrayLike, choice, lift, lift_optional, whole, wrap
from pippin._core import Error, ops
from pippin._function import array_function
from pippin._training import Seed, dropout_options

Weights: TypeAlias = Mapping[str, ArrayLike]
"""As in the `state_dict` of PyTorch's layer: `weight_ih_l0`, `bias_hh_l1_reverse` and so on."""


def _recurrence(
    name: str, input: ArrayLike, weights: Weights, state: Sequence[ArrayLike], batch_first: bool
) -> tuple[Array, list[Array]]:
    if not isinstance(weights, Mapping):
        raise Error(f"{name}: expected the weights in a dict, under PyTorch's names")
    unread = dict(weights)
    directions = ["", "_reverse"] if "weight_ih_l0_reverse" in weights else [""]
    cells: list[object] = []
    while not cells or f"weight_ih_l{len(cells) // len(directions)}" in weights:
        for suffix in [f"_l{len(cells) // len(directions)}{way}" for way in directions]:
            kinds = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "peepholes"
            for kind in kinds[:2]:
                if unread.get(kind + suffix) is None:
                    raise Error(f"{name}: the weights lack {kind}{suffix}")
            cells.append(
                ops.CellWeights(*(lift_optional(unread.pop(k + suffix, None)) for k in kinds))
            )
    if unread:
        raise Error(f"{name}: there is no use for the weights {', '.join(map(str, unread))}")
    options = [lift(part) for part in state], len(directions) == 2, bool(batch_first)
    output, last = getattr(ops, name)(lift(input), cells, *options)
    return wrap(output), [wrap(part) for part in last]


@array_function
def rnn(
    input: ArrayLike,
    weights: Weights,
    hx: ArrayLike | None = None,
    *,
    nonlinearity: str = "tanh",
    batch_first: bool = False,
) -> tuple[Array, Array]:
    """`torch.nn.RNN`. The names of the weights say how many layers and directions it has."""
    choice("rnn: nonlinearity", nonlinearity, ("tanh", "relu"))
    state = [] if hx is None else [hx]
    output, (h,) = _recurrence(f"rnn_{nonlinearity}", input, weights, state, batch_first)
    return output, h


@array_function
def gru(
    input: ArrayLike, weights: Weights, hx: ArrayLike | None = None, *, batch_first: bool = False
) -> tuple[Array, Array]:
    """`torch.nn.GRU`. The names of the weights say how many layers and directions it has."""
    output, (h,) = _recurrence("gru", input, weights, [] if hx is None else [hx], batch_first)
    return output, h


@array_function
def lstm(
    input: ArrayLike,
    weights: Weights,
    hx: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    batch_first: bool = False,
) -> tuple[Array, tuple[Array, Array]]:
    """`torch.nn.LSTM`. The names of the weights say how many layers and directions it has.

    `peepholes_l0` and its like are [3 * units], for the input, forget and output gates.
    """
    state = [] if hx is None else hx if isinstance(hx, tuple | list) else [hx]
    output, (h, c) = _recurrence("lstm", input, weights, state, batch_first)
    return output, (h, c)


def _cut(packed: ArrayLike | None, sizes: Sequence[int]) -> list[Any]:
    """The query's, the key's and the value's parts."""
    if packed is None:
        return [None] * 3
    whole_array = wrap(lift(packed))
    first, second = sizes[0], sizes[0] + sizes[1]
    return [whole_array[:first], whole_array[first:second], whole_array[second:]]


@array_function
def multi_head_attention_forward(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: ArrayLike | None,
    in_proj_bias: ArrayLike | None,
    bias_k: ArrayLike | None,
    bias_v: ArrayLike | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: ArrayLike,
    out_proj_bias: ArrayLike | None,
    training: bool = True,
    key_padding_mask: ArrayLike | None = None,
    need_weights: bool = True,
    attn_mask: ArrayLike | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: ArrayLike | None = None,
    k_proj_weight: ArrayLike | None = None,
    v_proj_weight: ArrayLike | None = None,
    *,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    seed: Seed = None,
) -> tuple[Array, Array | None]:
    """Over [positions, batch, features]. A bool mask is true where a key is *not* attended to.

    If the keys and the values are projected to fewer heads than the queries, each of theirs serves
    several consecutive heads. `need_weights=False` is faster, as no scores are then stored.
    """
    width = whole(embed_dim_to_check)
    if wrap(lift(query)).shape[-1:] != (width,):
        raise Error(f"multi_head_attention: the query does not have {width} features")
    matrices = [q_proj_weight, k_proj_weight, v_proj_weight]
    if not use_separate_proj_weight and in_proj_weight is not None:
        matrices = _cut(in_proj_weight, [width, (len(in_proj_weight) - width) // 2])
    elif not use_separate_proj_weight or any(matrix is None for matrix in matrices):
        raise Error("multi_head_attention: a weight of the input projections is missing")
    biases = _cut(in_proj_bias, [len(wrap(lift(matrix))) for matrix in matrices])
    projections = [
        ops.Projection(lift(matrix), lift_optional(bias))
        for matrix, bias in zip([*matrices, out_proj_weight], [*biases, out_proj_bias], strict=True)
    ]
    weights = ops.MultiHeadWeights(*projections, lift_optional(bias_k), lift_optional(bias_v))
    flags = map(bool, (is_causal, add_zero_attn, need_weights, average_attn_weights))
    dropout = dropout_options(dropout_p if training else 0.0, seed)
    options = ops.MultiHeadOptions(
        lift_optional(key_padding_mask), lift_optional(attn_mask), *flags, dropout
    )
    operands = lift(query), lift(key), lift(value)
    output, shares = ops.multi_head_attention(*operands, whole(num_heads), weights, options)
    return wrap(output), None if shares is None else wrap(shares)
