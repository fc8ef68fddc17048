import ast
import importlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = {path.parent.name for path in ROOT.glob("components/strop/*/__init__.pyi")}


def test_a_package_is_used_only_through_its_export_list():
    strays = []
    for path in [*ROOT.glob("components/**/*.py"), *ROOT.glob("flows/**/*.py")]:
        own = path.relative_to(ROOT).parts[2]
        for node in ast.walk(ast.parse(path.read_text())):
            top, package, *deeper = f"{getattr(node, 'module', '')}.".split(".")
            if top == "strop" and package in PACKAGES - {own}:
                exported = [] if any(deeper) else importlib.import_module(node.module).__all__
                strays += [f"{path.name}: {name.name}" for name in node.names if name.name not in exported]
    assert len(PACKAGES) > 10
    assert strays == []
