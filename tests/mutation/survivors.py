"""The mutants that no test can catch, each with the reason that it computes the same function."""

SAME_LENGTH = "the other array has the same length"

EQUIVALENT = {
    "tail = np.exp(-abs(-x))": "abs is even",
    "return (1 if x > 0 else tail) / (1 + tail)": "at x = 0 the tail is 1, so the branches agree",
    "n, h = (len(m), len(y_h))": SAME_LENGTH,
    "n, h = (len(phi), len(y_h))": SAME_LENGTH,
    "n, h = (len(-y), len(y_h))": SAME_LENGTH,
    "n, h = (len(y), len(phi_h))": SAME_LENGTH,
    "n, h = (len(y), len(-y_h))": SAME_LENGTH,
    "r_h = y_h - g * (phi_h @ q)": "the held-out residual is only ever squared",
    "if t >= steps:": "t never passes steps",
    "for t in range(steps + 2):": "the loop breaks at t = steps",
}
