"""Every exported function has a row in the op table, and TensorFlow's parameters."""

import ast
import re

from tests.ops import exports, table
from tf2jax_ctrl import tf

# What a row cannot express, by the tests that cover it. A name stands for its v1 form too.
TESTED_ELSEWHERE = {}
# Functions, and keyword-only options, that TensorFlow lacks.
OUR_FUNCTIONS = {"tf.pfor", "tf.compat.v1.pfor"}
OUR_OPTIONS = {"progress"}


def used_in_rows():
    found = set()
    for row in (row for family in table.FAMILIES for row in table.rows(family)):
        for node in ast.walk(ast.parse(row.text)):
            if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", path := ast.unparse(node)):
                if (module := table.modules(tf).get(path.partition(".")[0])) is not None:
                    found.add(id(exports.resolve(module, path)))
    return found


def test_every_function_has_a_row_or_a_test_of_its_own():
    patterns = [
        re.compile(rf"tf\.(compat\.v1\.)?({p})") for names in TESTED_ELSEWHERE.values() for p in names.split()
    ]
    functions = exports.functions()
    covered = used_in_rows() | {
        id(fn) for name, fn in functions.items() if any(p.fullmatch(name) for p in patterns)
    }

    assert [name for name, fn in functions.items() if id(fn) not in covered] == []
    assert [p.pattern for p in patterns if not any(map(p.fullmatch, functions))] == []


def test_parameters_are_tensorflows():
    recorded = dict(line.split("\t") for line in exports.SIGNATURES.read_text().splitlines())
    ours = {name: exports.parameters(fn, OUR_OPTIONS) for name, fn in exports.functions().items()}

    wrong = {name: (found, recorded.get(name)) for name, found in ours.items() if found != recorded.get(name)}
    assert {name: pair for name, pair in wrong.items() if name not in OUR_FUNCTIONS} == {}
