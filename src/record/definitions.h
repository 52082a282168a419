// The names and modules that records refer to by number. Overlapping sessions share them, and a
// session that starts later is told what is known already.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "record/session.h"

namespace opscope::record {

using Sessions = std::span<const std::shared_ptr<Session>>;

/// Use under the recorder's lock. A definition reaches each file before any record that uses it.
class Definitions {
 public:
  NameId intern(std::string_view text, Sessions sessions);
  ModuleId new_module();
  void define_module(const ModuleDefinition& module, Sessions sessions);
  void replay(Session& session) const;

 private:
  std::deque<std::string> names_;
  size_t name_bytes_ = 0;
  std::unordered_map<std::string_view, NameId> ids_;
  std::vector<ModuleDefinition> modules_;
};

}  // namespace opscope::record
