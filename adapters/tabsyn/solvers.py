"""Two ways to turn noise into TabSyn's latents: the original's sampler, and one with a sixth of the network passes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from rintaw_sampler.adapter import InputError

from .networks import DATA_SIGMA

HIGHEST_LEVEL = 80.0

# (latents divided by their spread, noise level) -> the network's output
Network = Callable[[Tensor, float], Tensor]


def denoise(network: Network, x: Tensor, sigma: float) -> Tensor:
    """The estimate of clean latents [rows, D] from ones that hold noise of this level."""
    spread = math.hypot(sigma, DATA_SIGMA)
    return (DATA_SIGMA / spread) ** 2 * x + sigma * DATA_SIGMA / spread * network(x / spread, sigma)


def _schedule(count: int, highest: float, lowest: float, power: float) -> list[float]:
    """Falling noise levels, evenly spaced in their `power`-th root."""
    return [float(root) ** power for root in np.linspace(highest ** (1 / power), lowest ** (1 / power), count)]


@dataclass(frozen=True)
class Original:
    """TabSyn's own sampler: the stochastic Heun method of Karras et al. (2022), in 50 steps and 99 passes."""

    STEPS: ClassVar[int] = 50
    CHURN: ClassVar[float] = 1 / STEPS  # Each step first raises the noise level by this share.
    draws: ClassVar[int] = STEPS + 1

    def levels(self) -> list[float]:
        """Every noise level at which the network is run."""
        return [level for step in self._steps() for level in (step, step * (1 + self.CHURN))]

    def solve(self, network: Network, noise: Tensor) -> Tensor:
        """Standard normal draws [51, rows, D] -> latents [rows, D]."""
        steps = self._steps()
        x = steps[0] * noise[0]
        for level, target, fresh in zip(steps, [*steps[1:], 0.0], noise[1:], strict=True):
            raised = level * (1 + self.CHURN)
            x = x + math.sqrt(raised**2 - level**2) * fresh
            slope = (x - denoise(network, x, raised)) / raised
            if target:
                guess = x + (target - raised) * slope
                slope = (slope + (guess - denoise(network, guess, target)) / target) / 2
            x = x + (target - raised) * slope
        return x

    def _steps(self) -> list[float]:
        return _schedule(self.STEPS, HIGHEST_LEVEL, 0.002, 7)


@dataclass(frozen=True)
class Multistep:
    """An Adams predictor-corrector on the probability-flow equation, at one network pass a step.

    It integrates y = x·cos θ over the angle θ = atan σ. That path is nearly straight, and it starts at infinite noise,
    where y is standard normal and its slope is zero, so the first slope costs no pass.
    """

    passes: int = 16

    ORDER: ClassVar[int] = 3  # Slopes in a prediction. Higher orders amplify the network's own error.
    draws: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if not isinstance(self.passes, int) or not 8 <= self.passes <= 1000:
            raise InputError(f"passes must be a whole number from 8 to 1000, not {self.passes!r}.")

    def levels(self) -> list[float]:
        """Every noise level at which the network is run."""
        # Tuned on the distance to the exact path. A higher start or a lower end leaves fewer steps where rows form.
        return _schedule(self.passes, min(self.passes / 2, HIGHEST_LEVEL), 0.004, 6)

    def solve(self, network: Network, noise: Tensor) -> Tensor:
        """Standard normal draws [1, rows, D] -> latents [rows, D]."""
        y = noise[0]
        angles, slopes = [math.pi / 2], [y * 0]  # Newest first.
        for sigma in self.levels():
            angle = math.atan(sigma)
            guess = _advance(y, angles[0], angle, angles, slopes)
            clean = denoise(network, guess / math.cos(angle), sigma)
            angles, slopes = [angle, *angles], [(guess * math.cos(angle) - clean) / math.sin(angle), *slopes]
            y = _advance(y, angles[1], angle, angles, slopes)
            del angles[self.ORDER :], slopes[self.ORDER :]
        return _advance(y, angles[0], 0.0, angles[:1], slopes[:1])


def _advance(y: Tensor, start: float, end: float, angles: Sequence[float], slopes: Sequence[Tensor]) -> Tensor:
    """y plus the integral, from start to end, of the polynomial through the slopes."""
    powers = np.arange(1, len(angles) + 1)
    nodes = (np.array(angles) - start) / (end - start)
    weights = np.linalg.solve(np.vander(nodes, increasing=True).T, 1 / powers) * (end - start)
    for weight, slope in zip(weights.tolist(), slopes, strict=True):
        y = y.add(slope, alpha=weight)
    return y


Solver = Original | Multistep
