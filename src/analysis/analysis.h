// An analysis answers one question. It watches the events of one process and fills in a result:
// plain data that names things by text, since a process's indices mean nothing to another. A result
// has these members, and is listed in analysis/results.h:
//
//   void merge(Result&& later);               // Adds the result of further processes.
//   void serialize(auto& archive);            // Lists what merges, for the way from a Ray worker.
//   void finalize(const ReportOptions&);      // Optional: runs once, when all has been merged.
#pragma once

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>

#include "analysis/report_options.h"
#include "model/module_tree.h"
#include "model/observer.h"
#include "model/windows.h"

namespace opscope::analysis {

class Analysis : public Observer {
 public:
  void begin_process(const Process& process) override { process_ = &process; }
  /// Completes the result, after the process's last event.
  virtual void finish(const ModuleTree& tree) = 0;

 protected:
  [[nodiscard]] const Process& process() const { return *process_; }
  [[nodiscard]] const std::string& name(NameIndex index) const { return process_->names[index]; }
  [[nodiscard]] std::string name_or_empty(NameIndex index) const {
    return index == 0 ? "" : name(index);
  }

 private:
  const Process* process_ = nullptr;
};

/// `Derived` has the handlers of EventHandler that it needs.
template <class Derived, class Result>
class AnalysisOf : public EventHandler<Derived, Analysis> {
 public:
  AnalysisOf(Result& result, const ReportOptions& options) : result_(result), options_(options) {}

 protected:
  Result& result_;
  const ReportOptions& options_;
};

template <class Key, class Sum>
void add_by_key(std::map<Key, Sum>& sums, const std::map<Key, Sum>& more) {
  for (const auto& [key, sum] : more) sums[key] += sum;
}

template <class Item>
void append(std::vector<Item>& items, std::vector<Item>& more) {
  if (items.empty()) return items.swap(more);
  std::ranges::move(more, std::back_inserter(items));
}

/// Makes one item of those that are windows of one process. `join` takes them in their order.
template <class Item>
void join_windows(std::vector<Item>& items, auto window_of, auto join) {
  std::vector<ProcessWindow> windows(items.size());
  std::ranges::transform(items, windows.begin(), window_of);
  std::vector<Item> joined;
  for (const std::vector<size_t>& group : group_windows(windows)) {
    Item& first = joined.emplace_back(std::move(items[group.front()]));
    for (const size_t later : std::span(group).subspan(1)) join(first, items[later]);
  }
  items = std::move(joined);
}

/// The element at `index`, which the vector grows to hold.
template <class Item>
[[gnu::always_inline]] inline Item& grown_to(std::vector<Item>& items, size_t index) {
  if (index >= items.size()) [[unlikely]] {
    [&]() __attribute__((noinline)) { items.resize(index + 1); }
    ();
  }
  return items[index];
}

/// Looks at each of a process's names only once.
template <class Class>
class NameClassifier {
 public:
  explicit NameClassifier(Class (*classify)(std::string_view)) : classify_(classify) {}

  [[gnu::always_inline]] Class of(const Process& process, NameIndex name) {
    std::optional<Class>& known = grown_to(known_, name);
    return known ? *known : known.emplace(classify_(process.names[name]));
  }

 private:
  Class (*classify_)(std::string_view);
  std::vector<std::optional<Class>> known_;
};

}  // namespace opscope::analysis
