"""The installed stub describes the installed extension."""

import ast
import inspect
import re
from importlib.resources import files

from neurocensus import _core


def declared(body, prefix=""):
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from declared(node.body, f"{node.name}.")
        elif isinstance(node, ast.FunctionDef) and ".setter" not in ast.unparse(node):
            yield prefix + node.name, [a.arg for a in node.args.args if a.arg != "self"]
        elif isinstance(node, ast.Assign):
            yield prefix + node.targets[0].id, []
        elif isinstance(node, ast.AnnAssign):
            yield prefix + node.target.id, []


def bound(owner, prefix=""):
    for name in vars(owner):
        member = getattr(owner, name)
        # pybind11 starts each function's docstring with its signature.
        signature = re.match(rf"{name}\((.*)\) -> ", member.__doc__ or "")
        if signature:
            arguments = re.findall(r"(\w+): ", signature[1])
            yield prefix + name, [a for a in arguments if a != "self"]
        elif name.startswith("_"):
            continue
        elif inspect.isclass(member):
            yield from bound(member, f"{name}.")
        else:
            yield prefix + name, []


def test_the_stub_names_every_function_and_argument():
    stub = ast.parse(files("neurocensus").joinpath("_core.pyi").read_text(encoding="utf-8"))
    assert dict(declared(stub.body)) == dict(bound(_core)), "run cpp/bindings/write_stub.py"


def test_the_package_is_marked_as_typed():
    assert files("neurocensus").joinpath("py.typed").is_file()
