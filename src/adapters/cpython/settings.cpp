#include "adapters/cpython/settings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "adapters/cpython/probes.h"
#include "record/recorder.h"

namespace opscope::cpython {
namespace {

/// Addresses alone: a program may make a model anew in every step.
struct DescribedObjects {
  uint64_t sessions_opened = 0;
  std::array<const void*, 16> addresses = {};
};

PyObject* g_describe_settings = nullptr;
PyObject* g_note_construction = nullptr;
std::array<DescribedObjects, 3> g_described;  // By SettingsOf.

bool call_observer(PyObject* observer, PyObject* object) {
  if (observer == nullptr || object == nullptr || is_evaluated_by_compiler()) return true;
  PyObject* result = PyObject_CallOneArg(observer, object);
  Py_XDECREF(result);
  return result != nullptr;
}

}  // namespace

void set_settings_observers(PyObject* describe, PyObject* note_construction) {
  g_describe_settings = describe;
  g_note_construction = note_construction;
}

bool describe_once(SettingsOf kind, PyObject* object) {
  if (!record::Recorder::is_active()) return true;
  DescribedObjects& known = g_described.at(static_cast<size_t>(kind));
  if (const uint64_t opened = record::Recorder::sessions_opened();
      opened != known.sessions_opened) {
    known = {opened};
  }
  auto* const place = std::ranges::find_if(
      known.addresses, [object](const void* it) { return it == object || it == nullptr; });
  if (place == known.addresses.end() || *place == object) return true;
  *place = object;
  return call_observer(g_describe_settings, object);
}

bool note_construction(PyObject* object) { return call_observer(g_note_construction, object); }

void note_graph_call() {
  using namespace std::string_literals;
  static uint64_t noted_sessions = 0;
  const uint64_t opened = record::Recorder::sessions_opened();
  if (std::exchange(noted_sessions, opened) != opened)
    record::Recorder::get().add_settings("subject\0graph\0"s);
}

}  // namespace opscope::cpython
