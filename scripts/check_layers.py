"""Fails if an include points the wrong way between the folders of `src`, or if modules of the
Python package import each other."""

import ast
import graphlib
import importlib.util
import re
import sys
from collections.abc import Container, Iterator
from pathlib import Path

FRONT_ENDS = ("cli", "bindings", "bindings/graph")
MAY_INCLUDE = {
    "format": [],
    "machine": [],
    "record": ["format", "machine"],
    "sampling": ["format", "record"],
    "adapters/cpython": ["format", "record", "sampling"],
    "adapters/torch": ["format", "record"],
    "adapters/libtorch": ["adapters/cupti", "adapters/torch", "format", "opscope", "record"],
    "adapters/cuda_memory": ["record"],
    "adapters/cupti": ["format", "record"],
    "io": [],
    "model": [],
    "import/native": ["format", "io", "model"],
    "import/kineto": ["io", "model"],
    "import": ["format", "import/kineto", "import/native", "io", "model"],
    "attribution": ["model"],
    "analysis": ["attribution", "machine", "model"],
    "findings": ["analysis", "model"],
    "views": ["analysis", "findings", "model"],
    "render": ["io", "model", "views"],
    "render/page": ["analysis", "io", "model", "render", "views"],
    "export": ["attribution", "io", "model"],
    "query": [
        *("analysis", "attribution", "export", "findings", "import", "import/kineto"),
        *("import/native", "io", "model", "render", "render/page", "views"),
    ],
    "graph": [],
    "graph/passes": ["graph"],
    "graph/onnx": ["graph", "graph/passes"],
    "replay": ["format", "graph", "graph/passes", "opscope", "record", "replay/kernel"],
    "replay/kernel": ["graph"],
    "replay/libtorch": ["format", "graph", "graph/passes", "opscope", "record", "replay"],
    "replay/python": ["format", "graph", "graph/passes", "record", "replay"],
    "opscope": [],
}
# Foreign headers, and the only folders that see them.
SEAMS = {
    r"(ATen|c10|torch)/": (
        "adapters/torch",
        "adapters/libtorch",
        "adapters/cuda_memory",
        "replay",
        "opscope",
    ),
    r"Python\.h|frameobject\.h|internal/|nanobind/|pybind11/": (
        "adapters/cpython",
        "bindings",
        "replay/python",
    ),
    r"cupti|cuda": ("adapters/cuda_memory",),
    r"isa-l|zlib|zstd": ("io",),
    r"cereal/": ("query",),
    r"CLI/": ("cli",),
    # What is compiled on the user's machine may need nothing but torch.
    r"(fmt|nlohmann)/": (
        *("io", "model", "import", "attribution", "analysis", "findings", "views", "render"),
        *("export", "query", "cli"),
    ),
}
# What the includes cannot show: a pattern, the folders that may not hold it, and why.
FORBIDDEN = [
    (
        r"\b(Observer|EventHandler|AnalysisOf)\b",
        ("findings", "views", "render"),
        "only an analysis or an exporter watches events",
    ),
    (r'"model/units\.h"', ("analysis",), "a result holds numbers, which a view puts into words"),
    (r"\bcolumn_index\(", ("render", "query", "cli", "bindings"), "read the typed result instead"),
]


def violations(source: Path, layer: str) -> list[str]:
    if layer not in MAY_INCLUDE and layer not in FRONT_ENDS:
        return [f"{source}: add the folder {layer} to {Path(__file__).name}"]
    text = source.read_text()
    found = [
        f"{source}: {layer} may not use {match[0]}: {reason}"
        for pattern, layers, reason in FORBIDDEN
        if layer.startswith(layers) and (match := re.search(pattern, text))
    ]
    for bracket, header in re.findall(r'^#include ([<"])(.*)[>"]', text, re.M):
        if bracket == "<":
            allowed = all(
                layer.startswith(seen) for of, seen in SEAMS.items() if re.match(of, header)
            )
        else:
            allowed = layer in FRONT_ENDS or str(Path(header).parent) in [
                layer,
                *MAY_INCLUDE[layer],
            ]
        if not allowed:
            found.append(f"{source}: {layer} may not include {header}")
    return found


def imported_modules(source: Path, package: str, modules: Container[str]) -> Iterator[str]:
    """Those among `modules` that the file imports anywhere, inside functions too."""
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in modules)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if f"{base}.{alias.name}" in modules:
                    yield f"{base}.{alias.name}"
                elif base in modules:
                    yield base


def import_cycles(root: Path) -> list[str]:
    """The first that is found, if any. An extension is known by its stub."""
    sources = {
        ".".join(source.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): source
        for source in [*root.rglob("*.py"), *root.rglob("*.pyi")]
    }
    imports = {
        name: set(imported_modules(source, ".".join(source.relative_to(root).parts[:-1]), sources))
        for name, source in sources.items()
    }
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return [f"{root}: an import cycle: {' -> '.join(reversed(error.args[1]))}"]
    return []


def main() -> int:
    found = import_cycles(Path(__file__).parents[1] / "python")
    for top in (Path(__file__).parents[1] / name for name in ("src", "include")):
        for source in [*top.rglob("*.h"), *top.rglob("*.cpp")]:
            found += violations(source, str(source.parent.relative_to(top)))
    print("\n".join(found) or "The include layers hold, and Python's imports have no cycle.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
