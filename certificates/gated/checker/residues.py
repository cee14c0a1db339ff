"""The Gram matrix of large integers, from its remainders by the Chinese remainder theorem."""

from math import gcd

import numpy as np

from gateclock.certificates.gated.checker.inertia import Matrix


def inner_products(columns: Matrix) -> Matrix:
    """Of each column with each. Every sum is taken in int64, modulo a number too small to overflow it."""
    entries, (k, n) = np.array(columns, dtype=object), (len(columns), len(columns[0]))
    bound = n * max(entries.max(), -entries.min()) ** 2
    known, modulus = np.zeros((k, k), dtype=object), 1
    small = 2 ** ((63 - n.bit_length()) // 2)
    while modulus <= 2 * bound:
        while gcd(small, modulus) > 1:
            small -= 1
        rests, sums = (entries % small).astype(np.int64), np.zeros((k, k), dtype=np.int64)
        for i in range(k):
            sums[i, : i + 1] = sums[: i + 1, i] = rests[: i + 1] @ rests[i]
        known += (sums.astype(object) - known) * pow(modulus, -1, small) % small * modulus
        modulus *= small
    return [[entry - modulus * (entry > bound) for entry in row] for row in known.tolist()]
