"""Functions of float64 arrays, at points where they are smooth, which use every layer."""

from functools import partial

import numpy as np
import pippin
from pippin import losses, nn

rng = np.random.default_rng(0)
CASES = {}


def random(*shape):
    return rng.standard_normal(shape)


def between(low, high, *shape):
    return rng.uniform(low, high, shape)


def case(name, function, *arguments, **options):
    assert name not in CASES
    CASES[name] = partial(function, **options), arguments


def each(module, names, *arguments):
    for name in names.split():
        case(name, getattr(module, name), *arguments)


# Element by element.
each(pippin, "negative abs square exp expm1 sin cos atan sinh cosh tanh asinh erf", random(3, 4))
each(pippin, "sqrt rsqrt log log1p log2 log10 reciprocal acosh sigmoid", between(1.1, 3, 3, 4))
each(pippin, "asin acos atanh tan", between(-0.9, 0.9, 3, 4))
each(nn, "relu silu gelu", random(3, 4))
case("gelu_tanh", nn.gelu, random(3, 4), approximate="tanh")
BINARY = (
    "add subtract multiply divide remainder fmod minimum maximum atan2 hypot logaddexp copysign"
)
each(pippin, BINARY + " divide_no_nan multiply_no_nan", random(2, 1, 4), random(3, 1))
each(pippin, "pow", between(0.5, 2, 3, 4), random(4))
case("steps", lambda x: x + pippin.floor(x) + pippin.sign(x) + x // 0.3 * pippin.ceil(x), random(9))
case("where", lambda x, y: pippin.where(x > 0, x * y, y), random(3, 4), random(4))
case("clip", pippin.clip, random(3, 4), between(-1, 0, 4), between(0, 1, 3, 1))

# Reductions and products.
for name in ("sum", "prod", "min", "max", "mean", "var", "std"):
    case(name, getattr(pippin, name), random(3, 4, 2), axis=(0, 2))
case("prod with zeros", pippin.prod, np.array([[0.0, 2, 3], [0, 0, 5], [1, 2, 3]]), axis=1)
for shapes in [((4,), (4,)), ((2, 3, 4), (4, 5)), ((4,), (2, 4, 5)), ((2, 1, 3, 4), (3, 4, 2))]:
    case(f"matmul {shapes}", pippin.matmul, *(random(*shape) for shape in shapes))
case("matmul transposed", lambda a, b: a @ b.mT, random(2, 3, 4), random(2, 5, 4))
case("einsum", partial(pippin.einsum, "bij,jk,bk->ib"), random(2, 3, 4), random(4, 5), random(2, 5))
case("einsum diagonal", partial(pippin.einsum, "iij->j"), random(3, 3, 2))
case("addmm", pippin.addmm, random(5), random(3, 4), random(4, 5), beta=0.5, alpha=2)
case("linear", nn.linear, random(2, 3, 4), random(5, 4), random(5))

# Arranging.
case("views", lambda x: pippin.permute_dims(x, (2, 0, 1)).reshape(4, -1), random(2, 3, 4))
case("broadcast_to", lambda x: pippin.broadcast_to(x, (2, 3, 4)), random(3, 1))
case("slices", lambda x: (x[1:, ::2], x[::-1], x[-1, 3:0:-2], x[:, 1:3], x[2:2]), random(3, 5))
case("flip", pippin.flip, random(3, 4))
case("concat", lambda a, b: pippin.concat([a, b, a], axis=1), random(2, 3), random(2, 1))
case("unstack", lambda x: pippin.stack(pippin.unstack(x)[::-1], axis=1), random(3, 4))
case("take", lambda x: pippin.take(x, np.array([2, -1, 0, 2]), axis=1), random(2, 4, 3))
case("embedding", lambda w: (nn.embedding(np.array([[1, 1], [4, 0]]), w), w * w), random(5, 3))
for mode in ("constant", "reflect", "replicate", "circular"):
    case(f"pad {mode}", nn.pad, random(1, 2, 4, 5), pad=(2, -1, 1, 3), mode=mode)

# Norms and attention.
IMAGE, AFFINE = random(3, 4, 5, 6), (random(4), random(4))
case("softmax", nn.softmax, random(3, 4, 2), dim=1)
case("layer_norm", lambda x, w, b: nn.layer_norm(x, (5, 6), w, b), IMAGE, random(5, 6), random(6))
case("rms_norm", lambda x, w: nn.rms_norm(x, 6, w), IMAGE, random(6))
case("group_norm", lambda x, w, b: nn.group_norm(x, 2, w, b), IMAGE, *AFFINE)
case("instance_norm", lambda x, w, b: nn.instance_norm(x, weight=w, bias=b), IMAGE, *AFFINE)
case("batch_norm", nn.batch_norm, IMAGE, random(4), between(1, 2, 4), *AFFINE)
for x in (IMAGE, random(5, 4)):
    train = lambda x, w, b: nn.batch_norm(x, None, None, w, b, training=True)  # noqa: E731
    case(f"batch_norm training {x.ndim}", train, x, *AFFINE)
PLANES = random(2, 4, 5, 7)
case("batch_norm training by planes", lambda x, b: train(x, None, b), PLANES, random(4))
case("layer_norm of groups", lambda x: nn.layer_norm(x.reshape(3, 2, 2, 5, 6), (2, 5, 6)), IMAGE)
case("dropout", nn.dropout, IMAGE, p=0.3, seed=(1, 2), shared_axes=2)

attend = nn.scaled_dot_product_attention
Q, K, V = random(2, 4, 3, 5), random(2, 2, 6, 5), random(2, 2, 6, 2)
case("attention grouped", attend, Q, K, V, random(3, 6), enable_gqa=True)
case("attention causal", attend, Q, K[:1, :1], V[:, :1], is_causal=True, scale=0.7)
case("attention dropout", attend, Q[:, :2], K, V, dropout_p=0.2, seed=3)


def multi_head(x, memory, w, b, extra, out, **options):
    weights = w, b, extra, -extra, True, 0.25, out, None
    return nn.multi_head_attention_forward(x, memory, memory, 6, 2, *weights, seed=1, **options)


HEADS = random(3, 2, 6), random(4, 2, 6), random(18, 6) / 3, random(18), random(6), random(6, 6)
case("multi_head", multi_head, *HEADS, need_weights=False, training=False)
case("multi_head with weights", multi_head, *HEADS)

# Sliding windows.
for rank, options in [
    (1, {"stride": 3, "padding": 4, "dilation": 2}),
    (2, {"padding": 1}),
    (2, {"stride": (2, 1), "groups": 2}),
    (2, {"stride": 2, "padding": (0, 2), "dilation": (2, 3), "groups": 4}),
    (3, {"stride": (1, 2, 2), "padding": 1}),
]:
    x, window = random(2, 4, *(7, 6, 3)[:rank]), (3, 2, 1)[:rank]
    groups = options.get("groups", 1)
    for name, channels in (("conv", (8, 4 // groups)), ("conv_transpose", (4, 8 // groups))):
        layer = getattr(nn, f"{name}{rank}d")
        case(f"{name}{rank}d {options}", layer, x, random(*channels, *window), random(8), **options)
case("conv wide", nn.conv2d, random(2, 16, 6, 6), random(17, 16, 3, 3), stride=2, padding=1)
case("conv by tiles", nn.conv2d, random(1, 32, 3, 5), random(32, 32, 3, 3), padding=(2, 0))
case("conv depthwise", nn.conv2d, IMAGE, random(4, 1, 3, 3), padding="same", groups=4)
for name in ("max_pool2d", "avg_pool2d"):
    case(name, getattr(nn, name), IMAGE, kernel_size=2)
    overlapping = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
    case(f"{name} overlapping", getattr(nn, name), IMAGE, **overlapping)
case("max_pool1d dilated", nn.max_pool1d, random(2, 9), kernel_size=3, stride=1, dilation=2)
case("max_pool3d", nn.max_pool3d, IMAGE, kernel_size=(2, 1, 3))
case("avg_pool1d", nn.avg_pool1d, random(2, 9), kernel_size=4, padding=2, count_include_pad=False)
case("lp_pool2d", nn.lp_pool2d, abs(IMAGE), norm_type=3, kernel_size=2)
case("unpool", lambda x: nn.max_unpool2d(*nn.max_pool2d(x, 3, 1, return_indices=True), 3, 1), IMAGE)

# Images and signals.
for options in [
    {"mode": "nearest", "scale_factor": 2.0},
    {"mode": "nearest-exact", "size": (3, 8)},
    {"mode": "bilinear", "size": (8, 4), "align_corners": True},
    {"mode": "bilinear", "size": (2, 4), "antialias": True},
    {"mode": "bicubic", "size": (7, 4)},
]:
    case(f"interpolate {options}", nn.interpolate, IMAGE[:1], **options)
for mode, border in [("bilinear", "zeros"), ("bilinear", "reflection"), ("bicubic", "border")]:
    arguments = IMAGE[:2], random(2, 3, 3, 2)
    case(f"grid_sample {mode} {border}", nn.grid_sample, *arguments, mode=mode, padding_mode=border)
case("affine_grid", nn.affine_grid, random(2, 2, 3), size=(2, 1, 3, 4))
for n, norm in ((6, "backward"), (7, "ortho")):
    for name in ("fft", "ifft", "irfft"):
        case(f"{name} {n}", getattr(pippin.fft, name), random(2, 5, 2), n=n, norm=norm)
    case(f"rfft {n}", pippin.fft.rfft, random(2, 7), n=n, norm=norm)


def cell_weights(gates, suffixes, **more):
    shapes = {"weight_ih": (gates * 3, 3), "weight_hh": (gates * 3, 3), "bias_hh": (gates * 3,)}
    return {k + end: random(*shape) / 2 for end in suffixes for k, shape in (shapes | more).items()}


STEPS, STATE = random(4, 2, 3), random(2, 2, 3)
case("rnn", nn.rnn, STEPS, cell_weights(1, ["_l0", "_l1"]), STATE)
case("rnn relu", nn.rnn, STEPS[:, 0], cell_weights(1, ["_l0"]), nonlinearity="relu")
case("gru", nn.gru, STEPS, cell_weights(3, ["_l0", "_l0_reverse"], bias_ih=(9,)), STATE)
case("lstm", nn.lstm, STEPS, cell_weights(4, ["_l0", "_l1"]), (STATE, -STATE))
case("lstm peepholes", nn.lstm, STEPS, cell_weights(4, ["_l0"], peepholes=(9,)), batch_first=True)

# Losses.
SHARES = between(0.1, 0.9, 3, 4), between(0, 1, 3, 4)
each(losses, "mse_loss l1_loss huber_loss cosine_loss hinge_loss", random(3, 4), random(3, 4))
each(losses, "binary_cross_entropy binary_cross_entropy_with_logits", *SHARES)
each(losses, "cross_entropy categorical_cross_entropy", *SHARES)


def labelled(x, weight, sample_weight):
    options = {"label_smoothing": 0.1, "sample_weight": sample_weight, "reduction": "weighted_mean"}
    return losses.cross_entropy(x, np.array([[3, 0], [-100, 1], [1, 1]]), weight, **options)


case("cross_entropy with labels", labelled, random(3, 4, 2), between(1, 2, 4), between(1, 2, 3))
BOXES = between(0.1, 0.9, 2, 2, 3, 2, 8)
BOXES[..., 4] = BOXES[..., 4].round()
ANCHORS = between(0.5, 2, 2, 2)
case("yolo_loss", lambda x: losses.yolo_loss(x, BOXES, ANCHORS), random(*BOXES.shape))


def second_order(x, w):
    def energy(x):
        return pippin.tanh(nn.layer_norm(nn.avg_pool2d(nn.conv2d(x, w), 2, 1), 4)[:, 1:]).sum()

    return pippin.grad(energy)(x)


case("second order", second_order, IMAGE[:1], random(3, 4, 2, 2))


def twice(name, layer, *arguments):
    def energy(*arguments):
        return pippin.tanh(layer(*arguments)).sum()

    case(f"second order {name}", pippin.grad(energy, tuple(range(len(arguments)))), *arguments)


twice("attention", partial(attend, is_causal=True), Q[0, :2], K[0], V[0])
twice("group_norm", lambda x, w, b: nn.group_norm(x, 2, w, b), IMAGE[:1], *AFFINE)
twice("batch_norm", train, IMAGE[:, :, 0], *AFFINE)
twice("lstm", lambda x, w: nn.lstm(x, w)[0], STEPS[:2], cell_weights(4, ["_l0"]))
