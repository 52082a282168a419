"""Fails if an include points the wrong way between the folders of `src`."""

import re
import sys
from pathlib import Path

FRONT_ENDS = ("cli", "bindings", "bindings/graph")
MAY_INCLUDE = {
    "format": [],
    "record": ["format"],
    "adapters/cpython": ["format", "record"],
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
    "analysis": ["attribution", "model"],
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
    r"cereal/": ("analysis", "query"),
    r"CLI/": ("cli",),
    # What is compiled on the user's machine may need nothing but torch.
    r"(fmt|nlohmann)/": (
        *("io", "model", "import", "attribution", "analysis", "findings", "views", "render"),
        *("export", "query", "cli"),
    ),
}


def violations(source: Path, layer: str) -> list[str]:
    if layer not in MAY_INCLUDE and layer not in FRONT_ENDS:
        return [f"{source}: add the folder {layer} to {Path(__file__).name}"]
    found = []
    for bracket, header in re.findall(r'^#include ([<"])(.*)[>"]', source.read_text(), re.M):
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


def main() -> int:
    found = []
    for top in (Path(__file__).parents[1] / name for name in ("src", "include")):
        for source in [*top.rglob("*.h"), *top.rglob("*.cpp")]:
            found += violations(source, str(source.parent.relative_to(top)))
    print("\n".join(found) or "The include layers hold.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
