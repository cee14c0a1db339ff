"""Every single change to the plain trainer's operators, constants and names."""

import ast
import warnings
from dataclasses import dataclass, replace

import numpy as np
from catalogue.edits import PLAIN, compiled

from gateclock.models.gated.problem import read_trace

from .rules import random_problem

ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
FIELDS = (
    ("phi_train", "phi_heldout"),
    ("y_train", "y_heldout"),
    ("p", "beta", "mu", "eta", "lambda_q", "lambda_m", "lambda_z"),
    ("q", "m", "z"),
)


@dataclass(frozen=True)
class Mutant:
    """Named by its changed line. Calling it gives a fresh engine."""

    name: str
    source: str

    def __call__(self):
        return compiled(self.source)


def alternatives(node, names):
    """What may stand where this node does."""
    match node:
        case ast.BinOp(left, op, right):
            yield from (ast.BinOp(left, other(), right) for other in ARITHMETIC)
            yield from (left, right)
            if isinstance(op, ast.Sub | ast.Div | ast.Pow):
                yield ast.BinOp(right, op, left)
        case ast.UnaryOp(_, operand) | ast.Call(_, [operand], []):
            yield operand
        case ast.Compare(left, _, comparators):
            yield from (ast.Compare(left, [other()], comparators) for other in COMPARISONS)
        case ast.Constant(int(value) | float(value)):
            for other in (0, value + 1, value - 1, -value, value + 1e-6, value + 1e-11):
                yield ast.Constant(other)
        case ast.Name(name, ast.Load()) if name in names:
            yield from (ast.Name(other) for other in names)
            yield ast.UnaryOp(ast.USub(), node)
        case ast.Attribute(owner, field, ast.Load()):
            yield from (ast.Attribute(owner, other) for kin in FIELDS if field in kin for other in kin)
            if field == "T":
                yield owner


def changed_sources():
    """Each changed source, respelt by `ast.unparse` so that equal changes look equal."""
    lines = PLAIN.splitlines()
    for function in (node for node in ast.parse(PLAIN).body if isinstance(node, ast.FunctionDef)):
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        names = sorted(stored | {argument.arg for argument in function.args.args})
        for node in nodes:
            for other in alternatives(node, names):
                row, line = node.lineno - 1, lines[node.lineno - 1]
                line = f"{line[: node.col_offset]}({ast.unparse(other)}){line[node.end_col_offset :]}"
                yield ast.unparse(ast.parse("\n".join([*lines[:row], line, *lines[row + 1 :]])))


def runs(mutant, problem):
    """A mutant that raises, warns or gives wrong shapes on an ordinary problem would flatter any test."""
    try:
        with warnings.catch_warnings(action="error"):
            read_trace(mutant()(replace(problem), 3), problem, 3)
    except Exception:
        return False
    return True


def mutants():
    """The distinct mutants that run, by name."""
    problem = random_problem(np.random.default_rng(0))
    original = ast.unparse(ast.parse(PLAIN)).splitlines()
    found = {}
    for source in changed_sources():
        for old, new in zip(original, source.splitlines(), strict=True):
            if old != new:
                found[new.strip()] = Mutant(new.strip(), source)
    return {name: mutant for name, mutant in found.items() if runs(mutant, problem)}
