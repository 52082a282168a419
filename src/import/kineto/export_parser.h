// Streams a process that opscope exported from a recording, by its events' payloads (see
// model/chrome_format.h). They come in the recording's own order, so nothing is stored or
// attributed anew.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/chrome_format.h"
#include "model/observer.h"

namespace opscope::kineto {

class ExportParser {
 public:
  /// The process has only its file and its offset so far.
  ExportParser(Process& process, BatchSink& sink) : process_(process), sink_(sink) {}

  /// Takes valid, padded JSON, and its event's time. A payload that makes no sense is skipped.
  void add(std::string_view payload, int64_t origin_ns);
  /// Counts an event that has lost its payload, or was added.
  void skip() { ++skipped_; }
  void finish();

 private:
  // Each returns false if the payload is not valid.
  bool parse(chrome::PayloadType type);
  bool read(auto&& fields);
  bool parse_definitions();
  bool parse_process();
  bool parse_signature();
  [[nodiscard]] const Signature* find_signature(uint64_t serial) const;
  bool parse_span();
  bool parse_slice();
  bool parse_step();
  bool parse_work();
  bool parse_memory();
  bool parse_compilation();
  bool parse_inputs();
  bool parse_root_call();
  bool parse_sample();
  bool parse_cpu_usage();
  bool parse_collective();
  bool parse_out_of_memory();
  bool send(const Event& event);

  NameIndex add_name(std::string text);
  /// Turns the export's indices into the process's. False if one is not defined.
  [[nodiscard]] bool translate(auto&... names) const;
  [[nodiscard]] bool has_valid_context(const auto& event_or_thread) const;

  Process& process_;
  BatchSink& sink_;
  Batch out_;

  // Of the payload at hand.
  std::string_view fields_json_;
  int64_t origin_ns_ = 0;
  uint64_t step_ = 0;
  Coverage coverage_ = Coverage::kOwnStep;

  std::vector<NameIndex> names_ = {0};  // The process's, by the export's. Compilations add more.
  std::array<std::shared_ptr<const Signature>, chrome::kSignatureSlots> signatures_;
  std::map<std::string, uint64_t> lost_;  // By the recording itself.
  std::vector<std::string> notices_;
  uint64_t skipped_ = 0;
  int64_t wall_ns_ = 0;
  int64_t last_step_end_ns_ = INT64_MIN;
  bool is_reordered_ = false;
  bool has_begun_ = false;
};

}  // namespace opscope::kineto
