#include "record/definitions.h"

#include "record/name_cache.h"

namespace opscope::record {
namespace {

// A job that puts a counter into its scope names must not grow without bound. Past this budget,
// new names all become name 0, and reports count them.
constexpr size_t kNameBudgetBytes = size_t{16} << 20U;
constexpr size_t kBytesPerEntry = 96;
static_assert(kNameBudgetBytes / kBytesPerEntry + 1 < size_t{1} << NameCache::kIdBits);

/// Numbers start at 1.
template <class Id>
size_t index_of(Id id) {
  return static_cast<size_t>(id) - 1;
}

}  // namespace

NameId Definitions::intern(std::string_view text, Sessions sessions) {
  auto found = ids_.find(text);
  if (found == ids_.end()) {
    if (name_bytes_ + text.size() > kNameBudgetBytes) return {};
    name_bytes_ += text.size() + kBytesPerEntry;
    names_.emplace_back(text);
    found = ids_.emplace(names_.back(), static_cast<NameId>(names_.size())).first;
  }
  for (const auto& session : sessions) require_name(found->second, *session);
  return found->second;
}

ModuleId Definitions::new_module() {
  modules_.emplace_back();
  return last_module();
}

void Definitions::define_module(const ModuleDefinition& module, Sessions sessions) {
  if (!knows(module.id)) return;  // Numbered before the last session stopped.
  modules_[index_of(module.id)].definition = module;
  if (knows(module.wraps)) modules_[index_of(module.wraps)].wrapper = module.id;
  for (const auto& session : sessions) {
    const IdSet<ModuleId>& used = session->used_modules();
    if (module.id > session->last_older_module() || used.contains(module.id) ||
        used.contains(module.wraps)) {
      write_module(module.id, *session);
    }
  }
}

void Definitions::require_name(NameId name, Session& session) const {
  if (index_of(name) < names_.size() && session.used_names().insert(name)) {
    session.define_name(name, names_[index_of(name)]);
  }
}

void Definitions::require_module(ModuleId module, Session& session) const {
  if (knows(module) && !session.used_modules().contains(module)) write_module(module, session);
}

void Definitions::write_module(ModuleId module, Session& session) const {
  session.used_modules().insert(module);
  const auto& [definition, wrapper] = modules_[index_of(module)];
  if (definition.id == ModuleId::kNone) return;  // A parent is defined after its children.
  for (const NameId name : {definition.type, definition.attribute}) require_name(name, session);
  session.define_module(definition);
  for (const ModuleId other : {definition.parent, definition.wraps, wrapper}) {
    require_module(other, session);
  }
}

}  // namespace opscope::record
