// The names and modules that records refer to by number. Overlapping sessions and forked children
// share them. Of those that are older than a session, its file gets only the ones that it uses.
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
  /// Defines the name in the sessions that lack it.
  NameId intern(std::string_view text, Sessions sessions);
  ModuleId new_module();
  [[nodiscard]] ModuleId last_module() const { return static_cast<ModuleId>(modules_.size()); }
  void define_module(const ModuleDefinition& module, Sessions sessions);
  /// Defines the module in a session that lacks it, with all that its name depends on.
  void require_module(ModuleId module, Session& session) const;

 private:
  struct Module {
    ModuleDefinition definition;
    ModuleId wrapper = ModuleId::kNone;
  };

  [[nodiscard]] bool knows(ModuleId module) const {
    return module != ModuleId::kNone && module <= last_module();
  }
  void require_name(NameId name, Session& session) const;
  void write_module(ModuleId module, Session& session) const;

  std::deque<std::string> names_;
  size_t name_bytes_ = 0;
  std::unordered_map<std::string_view, NameId> ids_;
  std::vector<Module> modules_;
};

}  // namespace opscope::record
