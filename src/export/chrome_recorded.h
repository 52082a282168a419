// Writes a recording's events in Kineto's schema, each with its statement (kineto/statement.h).
#pragma once

#include <span>

#include "export/chrome_document.h"
#include "export/handlers.h"
#include "import/kineto/statement.h"

namespace opscope::exporter {

class RecordedChromeWriter : public Handlers {
 public:
  /// Observes one file. Of its `processes`, it passes over those that are imported.
  RecordedChromeWriter(std::span<const ChromeProcess> processes, ChromeDocument& document)
      : processes_(processes), document_(document) {}

  void begin_process(const Process& process) override;
  void on_span(const opscope::Event& span) override;
  void on_slice(const opscope::Event& slice) override;
  void on_step(const opscope::Event& step) override;
  void on_work(const opscope::Event& work) override;
  void on_memory(const opscope::Event& change) override;
  void on_compilation(const kineto::Compilation& compilation) override;
  void on_inputs(const opscope::Event& call) override;
  void end_process(const Process& process) override;

 private:
  using Statement = kineto::Statement;

  struct Track {
    const std::string& pid;
    uint64_t tid;
  };

  /// Starts text_ on an event, and leaves its args open.
  void open_span(std::string_view category, std::string_view name, Track track, int64_t start_ns,
                 int64_t end_ns);
  void add_text(std::string_view key, std::string_view text);
  void close(Statement statement, uint64_t step, int64_t start_ns);
  /// Of something that viewers do not show.
  void state(Statement statement, uint64_t step = 0, int64_t start_ns = 0);
  void define();
  void describe();
  void add_signature(const Signature& signature);
  void write_flow(const opscope::Event& work, Track track);
  void name_tracks();

  Track own_track(uint64_t tid);
  uint64_t track_of(const opscope::Event& span);
  [[nodiscard]] std::string_view module_label(ContextIndex context) const;
  [[nodiscard]] uint64_t step_at(int64_t time_ns) const;

  struct Written {
    size_t names = 1;
    size_t modules = 1;
    size_t contexts = 1;
    size_t steps = 0;
    std::vector<uint64_t> signatures = std::vector<uint64_t>(kineto::kSignatureSlots);
    std::vector<int64_t> asynchronous_ends_ns;  // Of each such track.
    std::set<uint64_t> tracks;
    std::set<std::pair<uint32_t, uint64_t>> streams;
    uint64_t flows = 0;
    std::string pid;
  };

  std::span<const ChromeProcess> processes_;  // From the current one on.
  ChromeDocument& document_;
  const Process* process_ = nullptr;  // Null while one is passed over.
  Written written_;
  std::string text_;
};

}  // namespace opscope::exporter
