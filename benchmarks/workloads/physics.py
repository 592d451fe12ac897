"""Fluids and particles."""

import numpy as np
from numpy.random import Generator

from benchmarks.inputs import blocks, doubles, floats, integers, sample, zeros
from benchmarks.problem import Problem, workload


@workload(tiny=300, cpu=1_500_000, gpu=12_000_000)
def particle_push(random: Generator, n: int) -> Problem:
    fields = [("phase", "6f4"), ("mass", "f4"), ("charge", "i2"), ("species", "u1"), ("alive", "?")]
    particles, some = np.zeros(n, fields), sample(n)
    particles["phase"], particles["mass"] = floats(random, n, 6), floats(random, n) + 2
    particles["charge"] = integers(random, -2, 3, n)
    particles["alive"] = floats(random, n) < 0.95
    electric, magnetic, dt = np.float32([0.5, 2, 0.1])

    def reference() -> np.ndarray:
        p = particles[some]
        kick, (vx, vy, vz) = dt * p["charge"] / p["mass"], p["phase"][:, 3:].T
        turned = (vx + 1j * vy) * np.exp(-2j * np.arctan(kick * magnetic / 2))
        velocity = np.stack([turned.real, turned.imag, vz + kick * electric], 1)
        return np.hstack([p["phase"][:, :3] + dt * velocity, velocity]) * p["alive"][:, None]

    arguments = [zeros(n, 6), particles, electric, magnetic, dt, np.int32(n)]
    return Problem(blocks(n, 256), (256,), arguments, reference, 1e-5, some)


@workload(tiny=300, cpu=200_000, gpu=5_000_000)
def euler_flux(random: Generator, n: int) -> Problem:
    states, some = floats(random, n, 5) + np.float32([2, 0, 0, 0, 5]), sample(n)
    faces = np.zeros((n, 4), [("normal", "3f4"), ("neighbour", "i4")])
    faces["normal"] = floats(random, n, 4, 3)
    offsets = integers(random, -200, 200, n, 4)
    faces["neighbour"] = np.where(offsets > 190, -1, (np.arange(n)[:, None] + offsets) % n)

    def flux(state: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        density, momentum, energy = np.split(np.float64(state), [1, 4], -1)
        pressure = 0.4 * (energy - (momentum**2).sum(-1, keepdims=True) / density / 2)
        speed = (momentum * normal).sum(-1, keepdims=True) / density
        push = pressure * np.concatenate([0 * speed, normal, speed], -1)
        return speed * state + push, np.abs(speed) + np.sqrt(1.4 * pressure / density)

    def reference() -> np.ndarray:
        neighbours, own = faces["neighbour"][some], states[some, None]
        other = states[np.where(neighbours < 0, some[:, None], neighbours)]
        (a, fast_a), (b, fast_b) = (flux(each, faces["normal"][some]) for each in (own, other))
        return (a + b + np.maximum(fast_a, fast_b) * (own - other)).sum(1) / 2

    arguments = [zeros(n, 5), states, faces, np.int32(n)]
    return Problem(blocks(n, 192), (192,), arguments, reference, 1e-5, some)


@workload(tiny=300, cpu=700_000, gpu=16_000_000)
def shallow_water(random: Generator, n: int) -> Problem:
    state, dt, dx, some = doubles(random, 2, n), 0.01, 0.5, sample(n)
    state[0] += 1.2
    state[1] *= 4

    def flux(*places: np.ndarray) -> np.ndarray:
        h, q = sides = state[:, np.clip(places, 0, n - 1)]
        slow = np.minimum((q / h - np.sqrt(9.81 * h)).min(0), 0)
        fast = np.maximum((q / h + np.sqrt(9.81 * h)).max(0), 0)
        left, right = np.stack([q, q * q / h + 4.905 * h * h], 1)
        jump = sides[:, 1] - sides[:, 0]
        return (fast * left - slow * right + slow * fast * jump) / (fast - slow)

    def reference() -> np.ndarray:
        return state[:, some] - dt / dx * (flux(some, some + 1) - flux(some - 1, some))

    arguments = [zeros(2, n, dtype=np.float64), *state, *np.float64([dt, dx]), np.int32(n)]
    return Problem(blocks(n, 256), (256,), arguments, reference, 1e-12, np.s_[:, some])


@workload(tiny=64, cpu=128, gpu=320)
def heat_change(random: Generator, n: int) -> Problem:
    u, alpha, some = floats(random, n, n, n), np.float32(0.1), sample(n**3 + 1)

    def reference() -> np.ndarray:
        flows = (np.diff(u, 2, k, u.take([0], k), u.take([-1], k)) for k in range(3))
        change = alpha * sum(flows)
        return np.append(u + change, np.abs(change).max())[some]

    arguments = [zeros(n, n, n), zeros(1), u, alpha, np.int32(n)]
    return Problem((n // 64, n // 4, n), (64, 4, 1), arguments, reference, 1e-5, some, outputs=2)
