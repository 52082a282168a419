#include "export/chrome_imported.h"

#include <algorithm>
#include <utility>

#include "import/kineto/loader.h"
#include "io/json.h"

namespace opscope::exporter {
namespace {

class Copier : public kineto::Consumer {
  using Item = kineto::Item;
  using Kind = kineto::Kind;

 public:
  Copier(std::span<const ChromeProcess> processes, bool is_cut, ChromeDocument& document)
      : processes_(processes), is_cut_(is_cut), document_(document) {}

  void on_item(const Item& item, std::string_view json) override {
    if (!begin() || item.kind == Kind::kStated || (is_cut_ && !is_wanted(item))) return;
    document_.add_event(document_.has_several() || item.has_quoted_time ? rewritten(item, json)
                                                                        : json);
  }

  void on_member(std::string_view key, std::string_view json) override {
    has_begun_ ? document_.add_member(key, json) : void(members_.emplace_back(key, json));
  }

  void discard() override { members_.clear(); }

  void end_process(const kineto::Damage& /*damage*/, const std::string& /*complaint*/) override {
    begin();
    members_.clear();
    begun_.clear();
    has_begun_ = false;
    if (!processes_.empty()) processes_ = processes_.subspan(1);
  }

 private:
  /// False if the current process is not to be copied.
  bool begin() {
    if (processes_.empty() || !processes_.front().is_imported) return false;
    if (std::exchange(has_begun_, true)) return true;
    document_.begin_process(processes_.front());
    for (const auto& [key, json] : members_) document_.add_member(key, json);
    return true;
  }

  /// Calls go with the step that they begin in, and work with its launch.
  [[nodiscard]] bool is_inside(const Item& item) const {
    const ChromeProcess& process = processes_.front();
    const kineto::CompactEvent& event = item.event;
    if (!item.has_time || item.kind == Kind::kThreadName || item.kind == Kind::kMetadata)
      return true;
    if ((is_work(item.kind) || item.kind == Kind::kLaunchFlow) && event.id != 0) {
      return std::binary_search(process.correlations.begin(), process.correlations.end(), event.id);
    }
    const bool is_backdrop = item.kind == Kind::kFrame || item.kind == Kind::kOther;
    return event.start_ns < process.end_ns &&
           (is_backdrop ? event.end_ns() : event.start_ns) >= process.start_ns;
  }

  bool is_wanted(const Item& item) {
    if (!item.only_begins && item.kind != Kind::kEnd) return is_inside(item);
    std::vector<bool>& begun = begun_[{item.pid, item.tid}];
    if (item.only_begins) return begun.emplace_back(is_inside(item));
    if (begun.empty()) return false;
    const bool was_wanted = begun.back();
    begun.pop_back();
    return was_wanted;
  }

  /// In the viewers, every rank's process is "python".
  void append_process_name(std::string_view args) {
    text_ += R"({"name":)";
    json::append_string(
        text_, json::to_text(json::member(args, "name")) + ", " + processes_.front().label);
    text_ += '}';
  }

  std::string_view rewritten(const Item& item, std::string_view event) {
    const bool names_process =
        item.kind == Kind::kMetadata && json::member(event, "name") == R"("process_name")";
    text_.clear();
    for (const auto& [key, value] : json::members(event)) {
      ((text_ += text_.empty() ? "{\"" : ",\"") += key) += "\":";
      const std::optional<int64_t> id = key == "id" ? json::to_integer(value) : std::nullopt;
      if (key == "ts" && item.has_time) {
        text_ += document_.time(item.event.start_ns);
      } else if (key == "dur" && value.starts_with('"') && item.has_time) {
        text_ += ChromeDocument::duration(item.event.duration_ns);
      } else if (key == "pid") {
        text_ += document_.pid(std::string(value));
      } else if (id) {
        text_ += std::to_string(document_.id(static_cast<uint64_t>(*id)));
      } else if (key == "args" && names_process) {
        append_process_name(value);
      } else {
        text_ += value;
      }
    }
    return text_ += '}';
  }

  std::span<const ChromeProcess> processes_;  // From the current one on.
  bool is_cut_;
  ChromeDocument& document_;
  std::vector<std::pair<std::string, std::string>> members_;
  std::map<std::pair<int64_t, int64_t>, std::vector<bool>> begun_;
  std::string text_;
  bool has_begun_ = false;
};

}  // namespace

void copy_imported(std::span<const ChromeProcess> processes, bool is_cut,
                   ChromeDocument& document) {
  const std::filesystem::path file = processes.front().file;
  kineto::Texts texts;
  io::Progress progress(file.filename());
  Copier copier(processes, is_cut, document);
  load(file, {.keeps_json = true}, texts, progress, copier);
}

}  // namespace opscope::exporter
