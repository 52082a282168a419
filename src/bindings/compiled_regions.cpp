// Binds what follows torch.compile's graphs.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "adapters/cpython/compiled_region.h"
#include "adapters/cpython/probes.h"
#include "bindings/bindings.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;
using cpython::CompiledRegion;

using Shares = std::vector<std::pair<uint32_t, uint32_t>>;

cpython::Reference owned(nb::tuple keys) { return cpython::Reference(keys.release().ptr()); }

std::string text_of(const nb::str& text) {
  return with_utf8(text, [](std::string_view utf8) { return std::string(utf8); });
}

void make_region(CompiledRegion* place, const std::vector<std::pair<bool, nb::tuple>>& roots,
                 const std::vector<std::tuple<uint32_t, size_t, nb::tuple>>& layers,
                 const nb::str& resumes, const nb::str& ends_with) {
  std::vector<CompiledRegion::Root> own_roots;
  own_roots.reserve(roots.size());
  for (const auto& [is_global, keys] : roots) own_roots.push_back({is_global, owned(keys)});
  std::vector<CompiledRegion::Layer> own_layers;
  own_layers.reserve(layers.size());
  for (const auto& [caller, root, keys] : layers) own_layers.push_back({caller, root, owned(keys)});
  new (place) CompiledRegion(std::move(own_roots), std::move(own_layers), text_of(resumes),
                             text_of(ends_with));
}

/// No Python runs between Dynamo's frame and the function, since Dynamo would compile it.
nb::object wrap_in_region(nb::handle region, nb::handle function) {
  constexpr auto kCall = +[](PyObject* pair, PyObject* const* args, Py_ssize_t count) {
    return cpython::call_region(*nb::inst_ptr<CompiledRegion>(PyTuple_GET_ITEM(pair, 0)),
                                PyTuple_GET_ITEM(pair, 1), args, static_cast<size_t>(count));
  };
  static PyMethodDef definition = {
      "compiled_region", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kCall)),
      METH_FASTCALL, nullptr};
  return nb::steal(PyCFunction_New(&definition, nb::make_tuple(region, function).ptr()));
}

nb::object site_marker(const std::vector<std::tuple<nb::str, nb::str, nb::str, Shares>>& sites) {
  std::vector<record::CallSite> own;
  own.reserve(sites.size());
  for (const auto& [sources, kernel, operators, shares] : sites) {
    own.push_back({text_of(sources), text_of(kernel), text_of(operators), shares});
  }
  return nb::steal(cpython::make_site_marker(std::move(own)).release());
}

}  // namespace

void bind_compiled_regions(nb::module_& module) {
  nb::class_<CompiledRegion>(module, "CompiledRegion")
      .def("__init__", make_region)
      .def("add_function", [](CompiledRegion& region, nb::handle function,
                              nb::handle code) { region.add_function(function.ptr(), code.ptr()); })
      .def("add_obstacle",
           [](CompiledRegion& region, const nb::str& notice, bool is_backward) {
             region.add_obstacle(text_of(notice), is_backward);
           })
      .def("wrap", wrap_in_region);
  module.def("site_marker", site_marker);
  module.def("follow", [](nb::handle object, nb::handle key) {
    cpython::Reference found = cpython::follow(object.ptr(), key.ptr());
    return found ? nb::steal(found.release()) : nb::none();
  });
  const nb::handle end = nb::cpp_function(cpython::end_compiled_call).release();
  module.def("begin_compiled_call", [end] {
    cpython::begin_compiled_call();
    return end;
  });
}

}  // namespace opscope::bindings
