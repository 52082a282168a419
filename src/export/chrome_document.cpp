#include "export/chrome_document.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "import/kineto/item.h"
#include "import/kineto/statement.h"

namespace opscope::exporter {
namespace {

constexpr std::string_view kBaseTimeKey = "baseTimeNanoseconds";
constexpr size_t kFirstSparePid = 10'000'000;  // Above any of Linux's.

}  // namespace

ChromeDocument::ChromeDocument(io::OutputFile& out, const std::vector<ChromeProcess>& processes)
    : out_(out), has_several_(processes.size() > 1) {
  for (const ChromeProcess& process : processes) {
    base_ns_ = std::min(base_ns_, process.unix_offset_ns);
  }
  out_.write("{\n");
  if (processes.size() == 1 && processes.front().is_imported) return;
  out_.write(fmt::format("\"{}\": {},\n\"displayTimeUnit\": \"ns\",\n\"{}\": {},\n",
                         kineto::kVersionKey, kineto::kStatementVersion, kBaseTimeKey, base_ns_));
}

void ChromeDocument::begin_process(const ChromeProcess& process) {
  ++processes_begun_;
  pids_.clear();
  shift_ns_ = static_cast<int64_t>(std::min<uint64_t>(
      static_cast<uint64_t>(process.unix_offset_ns) - static_cast<uint64_t>(base_ns_),
      kineto::kFarthestTimeNs));
  if (!has_several_) return;
  add_event(fmt::format(R"({{"ph":"M","name":"{}","args":{{"{}":{}}}}})", kineto::kProcessEvent,
                        kBaseTimeKey, base_ns_));
}

void ChromeDocument::add_member(std::string_view key, std::string_view json) {
  if (has_several_) {
    if (key == kBaseTimeKey) return;
    add_event(fmt::format(R"({{"ph":"M","name":"{}","args":{{"{}":{}}}}})", kineto::kMembersEvent,
                          key, json));
  } else if (key == "traceEvents") {
    return;
  } else if (has_events_) {
    late_members_ += fmt::format(",\n\"{}\": {}", key, json);
  } else {
    out_.write(fmt::format("\"{}\": {},\n", key, json));
  }
}

void ChromeDocument::add_event(std::string_view json) {
  out_.write(std::exchange(has_events_, true) ? ",\n" : "\"traceEvents\": [\n");
  out_.write(json);
}

void ChromeDocument::finish() {
  out_.write(has_events_ ? "\n]" : "\"traceEvents\": []");
  out_.write(late_members_);
  out_.write("\n}\n");
}

const std::string& ChromeDocument::pid(const std::string& own_json) {
  const auto [found, is_new] = pids_.try_emplace(own_json, own_json);
  for (size_t spare = kFirstSparePid + taken_pids_.size();
       is_new && !taken_pids_.insert(found->second).second; ++spare) {
    found->second = own_json.starts_with('"')
                        ? fmt::format("{} {}\"", own_json.substr(0, own_json.size() - 1), spare)
                        : std::to_string(spare);
  }
  return found->second;
}

std::string ChromeDocument::time(int64_t ns) const { return duration(ns + shift_ns_); }

std::string ChromeDocument::duration(int64_t ns) {
  return fmt::format("{}{}.{:03}", ns < 0 ? "-" : "", std::abs(ns / 1000), std::abs(ns % 1000));
}

}  // namespace opscope::exporter
