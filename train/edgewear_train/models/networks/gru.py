"""nn.GRU's last step, with its gradient written out: the same weights and numbers, in under half the time.

torch has no fused GRU for the CPU, and records a dozen small operations a step. Here a step is one matrix
product and one kernel. Shapes: T steps, B batch, H units. The gates are r (reset), z (update) and n (new).
"""

from typing import Any

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor, nn

from edgewear.features.compiling import kernel

Array = np.ndarray
ONE, HALF, SATURATED = np.float32(1), np.float32(0.5), np.float32(9)
ABOVE, BELOW = Polynomial([1]), Polynomial([23])
for odd in range(
    25, 0, -2
):  # Lambert: tanh x = x / (1 + x^2 / (3 + x^2 / (5 + ...))), as one fraction in x^2
    ABOVE, BELOW = BELOW, odd * BELOW + Polynomial([0, 1]) * ABOVE
TERMS = (np.array([[*ABOVE.coef, 0], BELOW.coef]) / BELOW.coef[0]).T[::-1].astype(np.float32)


def last_step(gru: nn.GRU, x: Tensor) -> Tensor:
    """`gru(x)[0][:, -1]` for a bidirectional stack, batch first."""

    def sweep(x: Tensor, layer: str, backwards: bool) -> Tensor:
        parts = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
        weights = (getattr(gru, f"{part}_{layer}{'_reverse' * backwards}") for part in parts)
        return Sweep.apply(x, *weights, backwards)

    x = x.transpose(0, 1).contiguous()  # T B inputs
    *lower, top = (f"l{layer}" for layer in range(gru.num_layers))
    for layer in lower:
        x = torch.cat([sweep(x, layer, False), sweep(x, layer, True)], 2)
        if gru.training:
            x = x * _dropout_mask(x.shape, gru.dropout)
    # Going backwards, the last step comes first, so the top layer needs no other.
    return torch.cat([sweep(x, top, False)[-1], sweep(x[-1:], top, True)[0]], 1)


def _dropout_mask(shape: torch.Size, share: float) -> Tensor:
    """NumPy draws these several times as fast as torch, whose state still decides them."""
    draws = np.random.default_rng(int(torch.randint(2**62, ()))).integers(2**16, size=shape, dtype=np.uint16)
    return torch.from_numpy((draws >= round(share * 2**16)) / np.float32(1 - share))


class Sweep(torch.autograd.Function):
    """One direction of one layer: from inputs (T B inputs) to states (T B H)."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w_in: Tensor, b_in: Tensor, w: Tensor, b: Tensor, backwards: bool
    ) -> Tensor:
        steps, batch, units = len(x), x.shape[1], w.shape[1]
        gates = x @ w_in.T  # T B 3H: the inputs' share of the gates, until each step puts the gates there
        own, own_n = x.new_empty(batch, 3 * units), x.new_empty(steps, batch, units)  # the state's share
        states = x.new_zeros(steps + 1, batch, units)
        before, after = (states[1:], states[:-1]) if backwards else (states[:-1], states[1:])
        arrays, turned = _arrays(b_in, b, own, before, gates, own_n, after), w.T.contiguous()
        for t in range(steps)[:: -1 if backwards else 1]:
            torch.mm(before[t], turned, out=own)
            _step(t, *arrays)
        ctx.save_for_backward(x, w_in, w, before, gates, own_n)
        ctx.backwards = backwards
        return after

    @staticmethod
    def backward(ctx: Any, d_after: Tensor) -> tuple[Tensor | None, ...]:
        x, w_in, w, before, gates, own_n = ctx.saved_tensors
        d_h, d_new, d_gates = torch.zeros_like(own_n[0]), torch.empty_like(own_n), torch.empty_like(gates)
        arrays = _arrays(before, gates, own_n, d_after.contiguous(), d_h, d_new, d_gates)
        for t in range(len(x))[:: 1 if ctx.backwards else -1]:
            _step_back(t, *arrays)
            d_h.addmm_(d_gates[t], w)
        d = d_gates.flatten(0, 1)
        d_w, d_b = d.T @ before.flatten(0, 1), d.sum(0)
        d_gates[..., -w.shape[1] :] = d_new  # the inputs' share of n, unlike the state's, is not scaled by r
        # With few inputs, these products are several times as fast this way round.
        d_x, d_w_in = d @ w_in.T.contiguous().T, (x.flatten(0, 1).T @ d).T.contiguous()
        return d_x.view_as(x), d_w_in, d.sum(0), d_w, d_b, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().numpy() for tensor in tensors]


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Within 1e-6. Unlike the C library's, it lets the compiler work on eight numbers at once."""
    x = SATURATED if x > SATURATED else -SATURATED if x < -SATURATED else x
    above = below = np.float32(0)
    for term in range(len(TERMS)):
        above, below = above * (x * x) + TERMS[term, 0], below * (x * x) + TERMS[term, 1]
    return x * above / below


# The loops below touch few arrays each, or the compiler would not vectorise them for fear of overlap.


@kernel
def _step(
    t: int, b_in: Array, b: Array, own: Array, before: Array, gates: Array, own_n: Array, after: Array
) -> None:
    units = before.shape[2]
    two = 2 * units
    for row in range(len(own)):
        gate, mine, mine_n = gates[t, row], own[row], own_n[t, row]
        for i in range(two):  # r and z, by sigmoid(x) = (1 + tanh(x / 2)) / 2
            gate[i] = HALF + HALF * _tanh(HALF * (gate[i] + b_in[i] + mine[i] + b[i]))
        r, z, n, h, next_h = gate[:units], gate[units:], gate[two:], before[t, row], after[t, row]
        mine, bias, bias_in = mine[two:], b[two:], b_in[two:]
        for i in range(units):
            mine_n[i] = mine[i] + bias[i]
        for i in range(units):
            n[i] = _tanh(n[i] + bias_in[i] + r[i] * mine_n[i])
        for i in range(units):
            next_h[i] = n[i] + z[i] * (h[i] - n[i])


@kernel
def _step_back(
    t: int, before: Array, gates: Array, own_n: Array, d_after: Array, d_h: Array, d_new: Array, d_own: Array
) -> None:
    """`d_h` arrives from the later step, and leaves with what bypasses the gates."""
    units = before.shape[2]
    two = 2 * units
    for row in range(len(d_h)):
        r, z, n = gates[t, row], gates[t, row, units:], gates[t, row, two:]
        d_r, d_z, d_own_n = d_own[t, row], d_own[t, row, units:], d_own[t, row, two:]
        d, d_n, d_out, h, mine_n = d_h[row], d_new[t, row], d_after[t, row], before[t, row], own_n[t, row]
        for i in range(units):
            d[i] += d_out[i]
        for i in range(units):
            d_n[i] = d[i] * (ONE - z[i]) * (ONE - n[i] * n[i])
        for i in range(units):
            d_r[i] = d_n[i] * mine_n[i] * r[i] * (ONE - r[i])
        for i in range(units):
            d_z[i] = d[i] * (h[i] - n[i]) * z[i] * (ONE - z[i])
        for i in range(units):
            d_own_n[i] = d_n[i] * r[i]
        for i in range(units):
            d[i] *= z[i]
