// Reads a JSON trace from its file, and passes on its parsed events in the file's order.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "import/kineto/fault_log.h"
#include "import/kineto/parsed_event.h"
#include "import/kineto/shared_string_pool.h"
#include "io/progress.h"

namespace opscope::kineto {

/// Called on the thread that called JsonReader::read. Its texts are valid, padded JSON.
class JsonHandler {
 public:
  virtual ~JsonHandler() = default;
  /// `json` is empty unless it is kept.
  virtual void on_event(const ParsedEvent& /*parsed*/, std::string_view /*json*/) {}
  /// A top-level member. The key is as it is written.
  virtual void on_member(std::string_view /*key*/, std::string_view /*json*/) {}
  /// What has come so far belongs to no process: it heads a file of several.
  virtual void discard() {}
  /// What has come so far is one process. `compression_error` is TextStream's message.
  virtual void end_process(const FaultLog& /*fault_log*/,
                           const std::string& /*compression_error*/) {}
};

struct JsonOptions {
  bool keeps_json = false;
  bool stops_at_first_event = false;
  size_t block_bytes = size_t{1} << 18U;  // With its events, it fits a core's own cache.
  size_t threads = 0;                     // Zero takes the cores that the process may use.
};

struct JsonReader {
  JsonReader(const std::filesystem::path& file, const JsonOptions& how)
      : path(file), options(how), progress(file.filename()) {}

  /// Throws io::ReadError if the file is no timeline or passes a limit.
  void read(JsonHandler& handler);

  std::filesystem::path path;
  JsonOptions options;
  SharedStringPool strings;  // What the events' ids stand for.
  io::Progress progress;
};

}  // namespace opscope::kineto
