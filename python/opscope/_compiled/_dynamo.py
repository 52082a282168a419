"""Makes a region of each graph that Dynamo hands to a backend."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from opscope import _core, _imports
from opscope._compiled import _fx
from opscope._compiled._layers import LayerFinder, inlined_nodes, module_stack, own_nodes
from opscope._compiled._region import Region, calling_line, regions, users_line

_RESUME_FUNCTION = re.compile(r"torch_dynamo_resume_in_.*_at_(\d+)")
_REST_IS_EAGER = "Dynamo cannot resume here, so the rest of the function runs eagerly"
_OTHER_BACKEND = (
    "its backend makes code that opscope cannot follow. Compile with inductor, aot_eager or eager."
)

_breaks: dict[tuple[str, int], str] = {}  # By the file and line at which their frames resume.
#: By compile id, the line at which that compilation broke its graph, a newline and the reason.
compilation_breaks: dict[str, str] = {}


def _describe_break(reason: Any) -> str:
    if reason is None or not reason.graph_break:
        return ""
    line = users_line((it.filename, it.lineno) for it in reason.user_stack[::-1]) or calling_line()
    summary = reason.reason.strip().splitlines()[0]
    return f"{line}\n{_REST_IS_EAGER if summary == 'step_unsupported' else summary}"


def _make_region(output: Any, nodes: Iterable[Any]) -> Region:
    finder = LayerFinder(output.local_scope, output.global_scope)
    for node in nodes:
        finder.add(module_stack(node))
    code = output.root_tx.f_code
    resumes = ""
    if resumed := _RESUME_FUNCTION.fullmatch(code.co_name):
        resumes = _breaks.get((code.co_filename, int(resumed[1])), "")
    region = Region(finder, resumes, _describe_break(output.compile_subgraph_reason))
    regions[output.tracing_context] = region
    return region


def _hook_output_graph(output_graph: Any) -> None:
    compile_subgraph = output_graph.compile_subgraph
    call_backend = output_graph.call_user_compiler
    install_global = output_graph.install_global_unsafe

    # A break before any operator has no graph, so only the function that resumes can tell of it.
    @functools.wraps(compile_subgraph)
    def compile_and_note_break(output: Any, *args: Any, **kwargs: Any) -> Any:
        result = compile_subgraph(output, *args, **kwargs)
        try:
            place = (output.root_tx.f_code.co_filename, output.root_tx.lineno)
            if text := _describe_break(output.compile_subgraph_reason):
                _breaks[place] = compilation_breaks[str(output.dynamo_compile_id)] = text
            else:  # Ids start again when the compiler is reset.
                compilation_breaks.pop(str(output.dynamo_compile_id), None)
        except Exception as error:
            _core.add_notice(f"Graph breaks are not all timed with this torch: {error!r}.")
        return result

    @functools.wraps(call_backend)
    def call_backend_in_region(output: Any, graph_module: Any, *args: Any, **kwargs: Any) -> Any:
        region = None
        try:
            if not output.export:
                region = _make_region(output, inlined_nodes(graph_module))
        except Exception as error:
            _core.add_notice(f"A compiled graph is not recorded with this torch: {error!r}.")
        compiled = call_backend(output, graph_module, *args, **kwargs)
        if region and getattr(compiled, "__self__", compiled) is graph_module:
            with region.giving_up_on_error():
                region = _make_region(output, own_nodes(graph_module))  # Nothing was inlined.
            with region.giving_up_on_error():
                _fx.mark(region, graph_module)
        if region and not region.has_forward:
            region.give_up(_OTHER_BACKEND)
        return compiled

    @functools.wraps(install_global)
    def install_in_region(output: Any, name: str, value: object) -> Any:
        if name.startswith("__compiled_fn") and (region := regions.get(output.tracing_context)):
            value = region.native.wrap(value)
        return install_global(output, name, value)

    output_graph.compile_subgraph = compile_and_note_break
    output_graph.call_user_compiler = call_backend_in_region
    output_graph.install_global_unsafe = install_in_region


def _hook_compiled_calls(eval_frame: Any) -> None:
    initialize = eval_frame.OptimizeContext.__init__

    @functools.wraps(initialize)
    def initialize_with_hook(context: Any, *args: Any, **kwargs: Any) -> None:
        initialize(context, *args, **kwargs)
        vars(context).get("enter_exit_hooks", []).append(_core.begin_compiled_call)

    # These may run inside a compiled function, where Dynamo would try to compile them.
    function: Any
    for function in (initialize_with_hook, _imports.SubmoduleWatcher.find_spec):
        eval_frame.skip_code(function.__code__)
    eval_frame.OptimizeContext.__init__ = initialize_with_hook


def install(dynamo: ModuleType) -> None:
    _hook_output_graph(dynamo.output_graph.OutputGraph)
    _hook_compiled_calls(dynamo.eval_frame)
