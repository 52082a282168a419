#include "import/kineto/name_classifier.h"

#include <algorithm>

#include "import/kineto/event_parser.h"

namespace opscope::kineto {
namespace {

constexpr std::string_view kNodeRangePrefix = "autograd::engine::evaluate_function: ";

NameClass class_of(std::string_view name) {
  if (name.starts_with(kNodeRangePrefix)) return NameClass::kNodeRange;
  if (name == "torch::autograd::AccumulateGrad") return NameClass::kAccumulate;
  if (name.starts_with("Optimizer.step#")) return NameClass::kOptimizerStep;
  if (name.starts_with("Optimizer.zero_grad#")) return NameClass::kZeroGrad;
  if (name.starts_with("enumerate(DataLoader)#")) return NameClass::kDataLoader;
  return name.ends_with(" (dynamo_timed)") ? NameClass::kCompile : NameClass::kPlain;
}

}  // namespace

std::string source_of(std::string_view frame) {
  const size_t close = frame.find("): ");
  const size_t open = frame.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return {};
  return std::string(frame.substr(0, open)) + ":" +
         std::string(frame.substr(open + 1, close - open - 1));
}

NameClassifier::NameClassifier(EventSorter& sorter) : by_name_(sorter.process.names.size()) {
  for (NameIndex index = 0; index < by_name_.size(); ++index) {
    const std::string_view name = sorter.process.names[index];
    ClassifiedName& classified = by_name_[index] = {class_of(name), index};
    if (classified.role == NameClass::kNodeRange) {
      classified.alias = sorter.name(name.substr(kNodeRangePrefix.size()));
    }
  }
  std::vector<const EventList*> lists;
  std::vector<bool> is_frame(by_name_.size());
  for (const EventTrack& track : sorter.tracks) {
    if (!track[Category::kModule].empty()) lists.push_back(&track[Category::kModule]);
    for (const CompactEvent& frame : track[Category::kFrame]) {
      if (is_frame[frame.name]) continue;
      is_frame[frame.name] = true;
      by_name_[frame.name].alias = sorter.name(source_of(sorter.process.names[frame.name]));
    }
  }
  // Forward's thread comes first: checkpointing runs modules again, without their parents.
  std::stable_sort(lists.begin(), lists.end(), [](const EventList* a, const EventList* b) {
    return a->front().start_ns < b->front().start_ns;
  });
  for (const EventList* list : lists) add_modules(sorter, *list);
}

void NameClassifier::add_modules(EventSorter& sorter, const EventList& list) {
  std::vector<Module>& modules = sorter.process.modules;
  std::vector<const CompactEvent*> callers;
  for (const CompactEvent& call : list) {
    while (!callers.empty() && callers.back()->end_ns() <= call.start_ns) callers.pop_back();
    if (ModuleIndex& index = by_name_[call.name].module; index == kNoModule) {
      index = static_cast<ModuleIndex>(modules.size());
      // Such as "Conv2d_3": its type, and a count of the modules of that type.
      const std::string label = sorter.process.names[call.name].substr(kModulePrefix.size());
      const size_t last = label.find_last_not_of("0123456789");
      const bool has_count = last < label.size() - 1 && label[last] == '_';
      const std::string type = has_count ? label.substr(0, last) : label;
      const ModuleIndex parent = callers.empty() ? kNoModule : (*this)[*callers.back()].module;
      modules.push_back({sorter.name(type), parent, sorter.name(label)});
      const std::string& outer = sorter.process.names[modules[parent].type];
      if (outer == "DistributedDataParallel" && modules[parent].wraps == kNoModule) {
        modules[parent].wraps = index;
      }
    }
    callers.push_back(&call);
  }
}

}  // namespace opscope::kineto
