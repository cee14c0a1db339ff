"""Correct engines that share no step with the plain trainer."""

import numpy as np

from gateclock import State, Trace


def settings(problem):
    return problem.p, problem.beta, problem.eta, problem.lambda_q, problem.lambda_m, problem.lambda_z


@np.errstate(all="ignore")
def gram(problem, steps, dtype=np.float64):
    """B m in the basis (Phi, y, B m0), and both risks as quadratic forms, which can come out negative."""
    p, beta, eta, lambda_q, lambda_m, lambda_z = settings(problem)
    k, b = problem.k, (problem.mu * problem.n) ** 0.5
    basis = np.column_stack([problem.phi_train, problem.y_train, b * problem.start.m]).astype(dtype)
    basis_h = np.column_stack([problem.phi_heldout, problem.y_heldout]).astype(dtype)
    inner, inner_h = basis.T @ basis / problem.n, basis_h.T @ basis_h / problem.h
    q, a, target = np.zeros((3, k + 2), dtype)
    q[:k], target[k], a[k + 1], z = problem.start.q, 1, 1, dtype(problem.start.z)
    risks = np.empty((2, steps + 1))
    for t in range(steps + 1):
        s = 1 / (1 + np.exp(-beta * z))
        g = s**p
        e_h = g * q - target
        e = e_h + (1 - g) * a
        pull = inner @ e
        risks[:, t] = e @ pull, e_h[:-1] @ inner_h @ e_h[:-1]
        if t < steps:
            z = z - eta * (p * beta * g * (1 - s) * ((q - a) @ pull) + lambda_z * z)
            q[:k] -= eta * (g * pull[:k] + lambda_q * q[:k])
            a -= eta * (problem.mu * (1 - g) * e + lambda_m * a)
    return Trace(train_risk=risks[0], heldout_risk=risks[1], final=State(q=q[:k], m=basis @ a / b, z=z))


@np.errstate(all="ignore")
def singular(problem, steps):
    """Phi is diagonal between its singular vectors. What lies outside them is carried beside the modes."""
    p, beta, eta, lambda_q, lambda_m, lambda_z = settings(problem)
    n, b = problem.n, (problem.mu * problem.n) ** 0.5
    u, sigma, vt = np.linalg.svd(problem.phi_train, full_matrices=n < problem.k)
    modes = len(sigma)

    def rotated(vector):
        return np.concatenate([u.T @ vector, vector - u @ (u.T @ vector)])

    q, m, z = vt @ problem.start.q, rotated(problem.start.m), problem.start.z
    y, phi_h, rule = rotated(problem.y_train), problem.phi_heldout @ vt.T, np.zeros(modes + n)
    risks = np.empty((2, steps + 1))
    for t in range(steps + 1):
        s = 1 / (1 + np.exp(-beta * z))
        g = s**p
        rule[:modes] = sigma * q[:modes]
        r, r_h = (1 - g) * b * m + g * rule - y, phi_h @ (g * q) - problem.y_heldout
        risks[:, t] = r @ r / n, r_h @ r_h / problem.h
        if t < steps:
            z -= eta * (p * beta * g * (1 - s) * ((rule - b * m) @ r) / n + lambda_z * z)
            q *= 1 - eta * lambda_q
            q[:modes] -= eta * g / n * sigma * r[:modes]
            m = (1 - eta * lambda_m) * m - eta * (1 - g) * b / n * r
    final = State(q=vt.T @ q, m=u @ m[:modes] + m[modes:], z=z)
    return Trace(train_risk=risks[0], heldout_risk=risks[1], final=final)


@np.errstate(all="ignore")
def eigen(problem, steps):
    """In span only: q - theta in the eigenbasis of G, with the memory as Phi a + c B m0."""
    p, beta, eta, lambda_q, lambda_m, lambda_z = settings(problem)
    phi, n, b = problem.phi_train, problem.n, (problem.mu * problem.n) ** 0.5
    spectrum, v = np.linalg.eigh(phi.T @ phi / n)
    seed = b * problem.start.m
    overlap, power = v.T @ (phi.T @ seed) / n, seed @ seed / n
    q, theta, phi_h = v.T @ problem.start.q, v.T @ problem.theta, problem.phi_heldout @ v
    a, c, z = np.zeros(problem.k), np.float64(1), problem.start.z
    risks = np.empty((2, steps + 1))
    for t in range(steps + 1):
        s = 1 / (1 + np.exp(-beta * z))
        g = s**p
        e, e_c, r_h = (1 - g) * a + g * q - theta, (1 - g) * c, g * (phi_h @ q) - problem.y_heldout
        pull, pull_c = spectrum * e + e_c * overlap, overlap @ e + e_c * power
        risks[:, t] = e @ pull + e_c * pull_c, r_h @ r_h / problem.h
        if t < steps:
            z -= eta * (p * beta * g * (1 - s) * ((q - a) @ pull - c * pull_c) + lambda_z * z)
            q = (1 - eta * lambda_q) * q - eta * g * pull
            a = (1 - eta * lambda_m) * a - eta * problem.mu * (1 - g) * e
            c = (1 - eta * lambda_m) * c - eta * problem.mu * (1 - g) * e_c
    final = State(q=v @ q, m=(phi @ (v @ a) + c * seed) / b, z=z)
    return Trace(train_risk=risks[0], heldout_risk=risks[1], final=final)


@np.errstate(all="ignore")
def lanes(problems, steps):
    """Many problems of one shape at once, a row each, with both ablations."""

    def rows(read):
        return np.array([read(problem) for problem in problems])

    p, beta, eta, lambda_q, lambda_m, lambda_z = rows(settings).T[:, :, None]
    phi, y = rows(lambda c: c.phi_train), rows(lambda c: c.y_train)
    phi_h, y_h = rows(lambda c: c.phi_heldout), rows(lambda c: c.y_heldout)
    q, m, z = rows(lambda c: c.start.q), rows(lambda c: c.start.m), rows(lambda c: [c.start.z])
    n, b, mode = y.shape[1], rows(lambda c: [(c.mu * c.n) ** 0.5]), rows(lambda c: [c.gate])
    learned, frozen = mode == "learned", mode == "frozen"
    risks = np.empty((2, len(problems), steps + 1))
    for t in range(steps + 1):
        s = 1 / (1 + np.exp(-beta * z))
        g = s**p
        rule = (phi @ q[:, :, None])[:, :, 0]
        r, r_h = (1 - g) * b * m + g * rule - y, g * (phi_h @ q[:, :, None])[:, :, 0] - y_h
        risks[:, :, t] = np.vecdot(r, r) / n, np.vecdot(r_h, r_h) / y_h.shape[1]
        if t < steps:
            dz = np.where(learned, p * beta * g * (1 - s) * np.vecdot(rule - b * m, r)[:, None] / n, 0)
            z = np.where(frozen, z, z - eta * (dz + lambda_z * z))
            q = q - eta * (g * (r[:, None] @ phi)[:, 0] / n + lambda_q * q)
            m = m - eta * ((1 - g) * b * r / n + lambda_m * m)
    return [
        Trace(train_risk=risks[0, i], heldout_risk=risks[1, i], final=State(q=q[i], m=m[i], z=z[i, 0]))
        for i in range(len(problems))
    ]
