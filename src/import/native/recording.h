// An opscope trace file with its definitions read: what every reading of its events starts from.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "format/file_reader.h"
#include "format/records.h"
#include "import/native/detail_filter.h"
#include "import/native/devices.h"
#include "import/native/id_index.h"
#include "import/native/tick_converter.h"
#include "model/process.h"

namespace opscope::native {

struct Recording {
  /// Throws io::ReadError if nothing in the file can be read.
  explicit Recording(const std::filesystem::path& path);

  /// The latest time that is known to lie in this step or before it. Zero if there is none.
  [[nodiscard]] uint64_t ticks_before(uint64_t step) const;
  /// False if a later source of steps has replaced the record's, or it was provisional and
  /// withdrawn.
  [[nodiscard]] bool counts(const format::StepRecord& record) const;
  /// Whether provisional steps in this definite one count, so that a chunk's header may lag behind.
  [[nodiscard]] bool confirms(uint64_t definite_step) const;
  /// Adds the damage that the file's reader has found.
  void count(const format::DamageCounts& damage, Losses& lost) const;

  format::FileReader file;
  TickConverter clock;
  DetailFilter detail;
  Process process;
  Level first_level = Level::kOps;  // That of the process may have been raised since.
  IdIndex names;
  IdIndex modules;
  IdIndex regions;
  IdIndex call_sites;
  /// Every context of the forward passes, with one more in front. A file without them must be read
  /// from its start to its end for its modules to get their names.
  std::vector<Context> contexts;
  std::vector<DeviceChunk> device_chunks;
  int64_t start_ns;
  std::map<uint64_t, Event> root_calls;       // By their class. They lack times and a thread.
  std::map<uint64_t, KindIndex> named_kinds;  // By the name's id.
  std::set<uint64_t> confirmed_steps;
};

/// Throws io::ReadError if the file's headers show that it cannot be read.
format::FileReader open_file(const std::filesystem::path& path);

}  // namespace opscope::native
