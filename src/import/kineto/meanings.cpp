#include "import/kineto/meanings.h"

#include <algorithm>

#include "import/kineto/event_parser.h"

namespace opscope::kineto {
namespace {

constexpr std::string_view kNodeRangePrefix = "autograd::engine::evaluate_function: ";

Role role_of(std::string_view name) {
  if (name.starts_with(kNodeRangePrefix)) return Role::kNodeRange;
  if (name == "torch::autograd::AccumulateGrad") return Role::kAccumulate;
  if (name.starts_with("Optimizer.step#")) return Role::kOptimizerStep;
  if (name.starts_with("Optimizer.zero_grad#")) return Role::kZeroGrad;
  if (name.starts_with("enumerate(DataLoader)#")) return Role::kDataLoader;
  return name.ends_with(" (dynamo_timed)") ? Role::kCompile : Role::kPlain;
}

}  // namespace

std::string source_of(std::string_view frame) {
  const size_t close = frame.find("): ");
  const size_t open = frame.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return {};
  return std::string(frame.substr(0, open)) + ":" +
         std::string(frame.substr(open + 1, close - open - 1));
}

Meanings::Meanings(Timeline& timeline) : by_name_(timeline.process.names.size()) {
  for (NameIndex index = 0; index < by_name_.size(); ++index) {
    const std::string_view name = timeline.process.names[index];
    Meaning& meaning = by_name_[index] = {role_of(name), index};
    if (meaning.role == Role::kNodeRange) {
      meaning.alias = timeline.name(name.substr(kNodeRangePrefix.size()));
    }
  }
  std::vector<const Lane*> lanes;
  std::vector<bool> is_frame(by_name_.size());
  for (const Track& track : timeline.tracks) {
    if (!track[Kind::kModule].empty()) lanes.push_back(&track[Kind::kModule]);
    for (const CompactEvent& frame : track[Kind::kFrame]) {
      if (is_frame[frame.name]) continue;
      is_frame[frame.name] = true;
      by_name_[frame.name].alias = timeline.name(source_of(timeline.process.names[frame.name]));
    }
  }
  // Forward's thread comes first: checkpointing runs modules again, without their parents.
  std::stable_sort(lanes.begin(), lanes.end(), [](const Lane* a, const Lane* b) {
    return a->front().start_ns < b->front().start_ns;
  });
  for (const Lane* lane : lanes) add_modules(timeline, *lane);
}

void Meanings::add_modules(Timeline& timeline, const Lane& lane) {
  std::vector<Module>& modules = timeline.process.modules;
  std::vector<const CompactEvent*> callers;
  for (const CompactEvent& call : lane) {
    while (!callers.empty() && callers.back()->end_ns() <= call.start_ns) callers.pop_back();
    if (ModuleIndex& index = by_name_[call.name].module; index == kNoModule) {
      index = static_cast<ModuleIndex>(modules.size());
      // Such as "Conv2d_3": its type, and a count of the modules of that type.
      const std::string label = timeline.process.names[call.name].substr(kModulePrefix.size());
      const size_t last = label.find_last_not_of("0123456789");
      const bool has_count = last < label.size() - 1 && label[last] == '_';
      const std::string type = has_count ? label.substr(0, last) : label;
      const ModuleIndex parent = callers.empty() ? kNoModule : (*this)[*callers.back()].module;
      modules.push_back({timeline.name(type), parent, timeline.name(label)});
      const std::string& outer = timeline.process.names[modules[parent].type];
      if (outer == "DistributedDataParallel" && modules[parent].wraps == kNoModule) {
        modules[parent].wraps = index;
      }
    }
    callers.push_back(&call);
  }
}

}  // namespace opscope::kineto
