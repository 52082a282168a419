#include "adapters/cpython/compiled_region.h"

#include <stdexcept>
#include <string_view>
#include <utility>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/module_registry.h"
#include "adapters/cpython/module_structure.h"
#include "record/events.h"
#include "record/recorder.h"

namespace opscope::cpython {
namespace {

uint64_t g_next_id = 1;  // Of regions and call sites.

Reference new_reference(PyObject* object) { return Reference(Py_XNewRef(object)); }

Reference follow_all(Reference object, PyObject* keys, Py_ssize_t first) {
  for (Py_ssize_t i = first; object && i < PyTuple_GET_SIZE(keys); ++i) {
    object = follow(object.get(), PyTuple_GET_ITEM(keys, i));
  }
  return new_reference(ModuleRegistry::get().as_module(object.get()));
}

const record::CallSites& sites_in(PyObject* capsule) {
  return *static_cast<record::CallSites*>(PyCapsule_GetPointer(capsule, nullptr));
}

[[gnu::hot]] PyObject* mark_site(PyObject* capsule, PyObject* site) {
  record::enter_call_site(sites_in(capsule), PyLong_AsUnsignedLong(site));
  Py_RETURN_NONE;
}

/// Whether the frame is a module's forward or a compiled function, as torch calls them.
bool is_called_by_torch(PythonFrame& frame) {
  PythonFrame* caller = caller_of(frame);
  while (caller != nullptr && code_of(*caller) == nullptr) caller = caller_of(*caller);
  if (caller == nullptr) return false;
  const std::string_view file = utf8_of(code_of(*caller)->co_filename);
  return file.ends_with("torch/nn/modules/module.py") ||
         file.ends_with("torch/_dynamo/eval_frame.py");
}

}  // namespace

Reference follow(PyObject* object, PyObject* key) {
  if (PyDict_Check(object)) return new_reference(PyDict_GetItem(object, key));
  if (PyLong_Check(key)) {
    if (!PyList_Check(object) && !PyTuple_Check(object)) return nullptr;
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(object);
    const Py_ssize_t index = PyLong_AsSsize_t(key);
    if (index < -size || index >= size) return nullptr;
    return new_reference(PySequence_Fast_GET_ITEM(object, index < 0 ? index + size : index));
  }
  if (PyObject* children = own_attribute(object, "_modules");
      children != nullptr && PyDict_Check(children)) {
    if (PyObject* child = PyDict_GetItem(children, key)) return new_reference(child);
  }
  const PyObject* descriptor = _PyType_Lookup(Py_TYPE(object), key);
  if (descriptor != nullptr && !Py_IS_TYPE(descriptor, &PyMemberDescr_Type) &&
      !Py_IS_TYPE(descriptor, &PyGetSetDescr_Type)) {
    return new_reference(own_attribute(object, utf8_of(key)));
  }
  Reference value(PyObject_GenericGetAttr(object, key));
  if (!value) PyErr_Clear();
  return value;
}

Reference make_site_marker(std::vector<record::CallSite> sites) {
  static PyMethodDef definition = {"opscope_call_site", mark_site, METH_O, nullptr};
  const uint64_t first_id = std::exchange(g_next_id, g_next_id + sites.size() + 1);
  const Reference capsule(PyCapsule_New(new record::CallSites{first_id, std::move(sites)}, nullptr,
                                        [](PyObject* it) { delete &sites_in(it); }));
  return Reference(capsule ? PyCFunction_New(&definition, capsule.get()) : nullptr);
}

CompiledRegion::CompiledRegion(std::vector<Root> roots, std::vector<Layer> layers,
                               std::string resumes, std::string ends_with)
    : roots_(std::move(roots)),
      layers_(std::move(layers)),
      resumes_(std::move(resumes)),
      ends_with_(std::move(ends_with)) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (layers_[i].caller > i || layers_[i].root >= roots_.size()) {
      throw std::invalid_argument("layers are out of order");
    }
  }
}

void CompiledRegion::add_function(PyObject* function, PyObject* marked_code) {
  if (!PyFunction_Check(function)) throw std::invalid_argument("it is no plain Python function");
  Reference weak_reference(PyWeakref_NewRef(function, nullptr));
  if (!weak_reference) throw std::bad_alloc();
  functions_.push_back({std::move(weak_reference), new_reference(PyFunction_GET_CODE(function)),
                        new_reference(marked_code)});
  if (is_marked_) install_code(functions_.back());
}

void CompiledRegion::add_obstacle(std::string notice, bool is_backward) {
  has_forward_obstacle_ |= !is_backward;
  if (layers_.empty()) return;
  if (record::Recorder::is_active()) record::Recorder::get().add_passing_notice(notice);
  notices_.push_back(std::move(notice));
}

void CompiledRegion::install_code(const Function& function) const {
  const Reference target(PyObject_CallNoArgs(function.weak_reference.get()));
  PyObject* code = (is_marked_ ? function.marked_code : function.plain_code).get();
  if (!target || PyObject_SetAttrString(target.get(), "__code__", code) != 0) PyErr_Clear();
}

record::Region CompiledRegion::describe(PythonFrame& frame,
                                        const std::vector<Reference>& roots) const {
  record::Region region{g_next_id++, {}, is_called_by_torch(frame), resumes_, ends_with_, {}};
  if (has_forward_obstacle_) return region;
  ModuleRegistry& registry = ModuleRegistry::get();
  region.wrappers = registry.id_of_layer({}, "", "guards and wrappers");
  for (const Layer& layer : layers_) {
    PyObject* root = roots[layer.root].get();
    const Reference module = follow_all(new_reference(root), layer.keys.get(), 0);
    region.layers.push_back({layer.caller, {}, {}});
    if (!module) continue;
    region.layers.back().module = registry.id_of(module.get(), root);
    region.layers.back().parameters = parameter_addresses(module.get());
  }
  return region;
}

const record::Region* CompiledRegion::prepare_call(PyObject* caller, Reference& first_root) {
  using record::Recorder;
  const bool is_wanted = Recorder::is_active() && record::wants_modules();
  if (std::exchange(is_marked_, is_wanted) != is_wanted) {
    for (const Function& function : functions_) install_code(function);
  }
  PythonFrame* frame = current_frame();
  if (!Recorder::is_active() || frame == nullptr) return nullptr;
  if (std::exchange(epoch_, Recorder::epoch()) != Recorder::epoch()) {
    regions_.clear();
    for (const std::string& notice : notices_) Recorder::get().add_passing_notice(notice);
  }
  std::vector<Reference> roots;
  std::vector<record::ModuleId> ids;
  for (const auto& [is_global, keys] : roots_) {
    PyObject* name = PyTuple_GET_ITEM(keys.get(), 0);
    PyObject* variable =
        is_global ? PyDict_GetItem(PyEval_GetGlobals(), name) : local_named(*frame, name);
    PyObject* root = roots.emplace_back(follow_all(new_reference(variable), keys.get(), 1)).get();
    ids.push_back(root != nullptr ? ModuleRegistry::get().id_of(root, caller)
                                  : record::ModuleId::kNone);
  }
  if (!roots.empty()) first_root = new_reference(roots.front().get());
  if (!is_wanted) return nullptr;
  auto found = regions_.find(ids);
  if (found == regions_.end()) found = regions_.emplace(ids, describe(*frame, roots)).first;
  return &found->second;
}

}  // namespace opscope::cpython
