// A fixture with a folder to record into, and ways to read the result.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "query/report.h"
#include "record/events.h"
#include "record/recorder.h"

namespace opscope {

class Scratch : public testing::Test {
 protected:
  Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "opscope-test-XXXXXX";
    folder = mkdtemp(pattern.data());
  }
  ~Scratch() override {
    record::Recorder::get().stop_all();
    std::filesystem::remove_all(folder);
  }

  [[nodiscard]] record::SessionId start(record::Options options = {}) const {
    options.folder = folder;
    return record::Recorder::get().start(options);
  }

  static void stop(record::SessionId session) { record::Recorder::get().stop(session); }

  static std::shared_ptr<record::Session> only_session() {
    return record::Recorder::get().sampled_sessions().sessions.at(0);
  }

  static void run_operator(std::string_view name) {
    const int key = 0;
    record::engine_events().begin_operator(&key, {name.data(), name.size()});
    record::end_span(&key);
  }

  [[nodiscard]] views::Report report(const std::string& view = "ops") const {
    return query::make_report({&folder, 1}, {.view = view});
  }

  static std::map<std::string, int64_t> calls(const views::Report& ops) {
    std::map<std::string, int64_t> counts;
    for (const views::Row& row : ops.table.rows) {
      counts[std::get<std::string>(row.cells[0].base())] =
          std::get<int64_t>(row.cells[ops.table.column_index("calls")].base());
    }
    return counts;
  }

  [[nodiscard]] std::filesystem::path file() const {
    return std::filesystem::directory_iterator(folder)->path();
  }

  std::filesystem::path folder;
};

}  // namespace opscope
