"""Makes numpy allocate, on three lines and in three ways, and keeps many small objects."""

import numpy

kept = []


def grid():
    return numpy.ones((1000, 1000))


def doubled(array):
    return array * 2


def history(array):
    kept.append(array[:100].copy())


def records():
    return [(number, float(number)) for number in range(1_000_000)]


for turn in range(50):
    history(doubled(doubled(grid())))
kept.append(records())
print(len(kept))
