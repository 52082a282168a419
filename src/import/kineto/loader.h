// Reads a JSON trace from its file, and hands on its items in the file's order.
#pragma once

#include <filesystem>

#include "import/kineto/damage.h"
#include "import/kineto/item.h"
#include "io/progress.h"

namespace opscope::kineto {

/// Called on the thread that called load(). Its texts are valid, padded JSON.
class Consumer {
 public:
  virtual ~Consumer() = default;
  /// `json` is empty unless it is kept.
  virtual void on_item(const Item& item, std::string_view json) = 0;
  /// A top-level member. The key is as it is written.
  virtual void on_member(std::string_view key, std::string_view json) = 0;
  /// What has come so far belongs to no process: it heads a file of several.
  virtual void discard() = 0;
  /// What has come so far is one process. `complaint` is TextStream's.
  virtual void end_process(const Damage& damage, const std::string& complaint) = 0;
};

struct Loading {
  bool keeps_json = false;
  bool stops_at_first_event = false;
  size_t block_bytes = size_t{1} << 18U;  // With its items, it fits a core's own cache.
  size_t threads = 0;  // Zero takes the cores that the process may use.
};

/// Throws io::ReadError if the file is no timeline or passes a limit.
void load(const std::filesystem::path& path, const Loading& loading, Texts& texts,
          io::Progress& progress, Consumer& consumer);

}  // namespace opscope::kineto
