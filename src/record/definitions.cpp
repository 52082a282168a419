#include "record/definitions.h"

#include "record/name_cache.h"

namespace opscope::record {
namespace {

// A job that puts a counter into its scope names must not grow without bound. Past this budget,
// new names all become name 0, and reports count them.
constexpr size_t kNameBudgetBytes = size_t{16} << 20U;
constexpr size_t kBytesPerEntry = 96;
static_assert(kNameBudgetBytes / kBytesPerEntry + 1 < size_t{1} << NameCache::kIdBits);

}  // namespace

NameId Definitions::intern(std::string_view text, Sessions sessions) {
  auto found = ids_.find(text);
  if (found == ids_.end()) {
    if (name_bytes_ + text.size() > kNameBudgetBytes) return {};
    name_bytes_ += text.size() + kBytesPerEntry;
    names_.emplace_back(text);
    found = ids_.emplace(names_.back(), static_cast<NameId>(names_.size())).first;
    for (const auto& session : sessions) session->define_name(found->second, text);
  }
  return found->second;
}

ModuleId Definitions::new_module() {
  modules_.emplace_back();
  return static_cast<ModuleId>(modules_.size());
}

void Definitions::define_module(const ModuleDefinition& module, Sessions sessions) {
  const size_t index = static_cast<size_t>(module.id) - 1;
  if (index >= modules_.size()) return;  // Numbered before the last session stopped.
  modules_[index] = module;
  for (const auto& session : sessions) session->define_module(module);
}

void Definitions::replay(Session& session) const {
  uint32_t id = 0;
  for (const std::string& name : names_) session.define_name(static_cast<NameId>(++id), name);
  for (const ModuleDefinition& module : modules_) {
    if (module.id != ModuleId::kNone) session.define_module(module);
  }
}

}  // namespace opscope::record
