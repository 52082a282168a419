// Follows the calls of one graph of Dynamo's. Use it under the GIL.
//
// Equal modules share compiled code, so the modules that a call is for are looked up in its frame.
// While something records, the functions that run the graph have other code, in which each call
// site says that it begins. That code is never written to a file, so no cache sees it.
#pragma once

#include <Python.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "adapters/cpython/interpreter_frames.h"
#include "adapters/cpython/reference.h"
#include "record/regions.h"

namespace opscope::cpython {

/// An attribute, a child module or an item, found without running any Python. Null if there is
/// none.
Reference follow(PyObject* object, PyObject* key);

/// A callable that takes a call site's number, from one. Null with an exception.
Reference make_site_marker(std::vector<record::CallSite> sites);

class CompiledRegion {
 public:
  /// The first module on the way to some layers. The first of its keys names a variable.
  struct Root {
    bool is_global;
    Reference keys;  // A tuple.
  };

  /// A call of a module, which its keys lead to from its root.
  struct Layer {
    uint32_t caller;  // The layers count from one.
    size_t root;
    Reference keys;
  };

  CompiledRegion(std::vector<Root> roots, std::vector<Layer> layers, std::string resumes,
                 std::string ends_with);
  CompiledRegion(const CompiledRegion&) = delete;
  CompiledRegion& operator=(const CompiledRegion&) = delete;

  /// Holds the function weakly.
  void add_function(PyObject* function, PyObject* marked_code);
  /// Says why the call sites of its forward or of its backward are not known.
  void add_obstacle(std::string notice, bool is_backward);

  /// What to record for a call from the innermost frame, whose globals are those of the region.
  /// Null if nothing records this step. `first_root` is set to a module or to null.
  const record::Region* prepare_call(PyObject* caller, Reference& first_root);

 private:
  struct Function {
    Reference weak_reference;
    Reference plain_code;
    Reference marked_code;
  };

  void install_code(const Function& function) const;
  record::Region describe(PythonFrame& frame, const std::vector<Reference>& roots) const;

  std::vector<Root> roots_;
  std::vector<Layer> layers_;
  std::string resumes_;
  std::string ends_with_;
  std::vector<Function> functions_;
  std::vector<std::string> notices_;
  bool has_forward_obstacle_ = false;
  bool is_marked_ = false;
  uint64_t epoch_ = 0;
  std::map<std::vector<record::ModuleId>, record::Region> regions_;  // By roots, in this epoch.
};

}  // namespace opscope::cpython
