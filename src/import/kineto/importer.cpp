#include "import/kineto/importer.h"

#include <optional>

#include "import/kineto/event_emitter.h"
#include "import/kineto/event_sorter.h"
#include "import/kineto/export_parser.h"
#include "io/json.h"
#include "io/read_error.h"

namespace opscope::kineto {
namespace {

/// Sends a process to the export parser if its events have payloads, and otherwise to the sorter.
class JsonImporter : public JsonHandler {
 public:
  JsonImporter(JsonReader& reader, BatchSink& sink) : reader_(reader), sink_(sink) { reset(); }

  void on_event(const ParsedEvent& parsed, std::string_view json) override {
    if (parsed.category == Category::kPayload) {
      if (!export_parser_) export_parser_.emplace(sorter_->process, sink_);
      export_parser_->add(json, parsed.event.start_ns);
    } else if (export_parser_ && parsed.category < Category::kEnd) {
      export_parser_->skip();
    } else {
      sorter_->add(parsed);
    }
  }

  void on_member(std::string_view key, std::string_view json) override {
    if (key == chrome::kVersionKey && json::to_integer(json) > chrome::kExportVersion) {
      throw io::ReadError(reader_.path.string() +
                          " was exported by a newer opscope. Upgrade opscope");
    }
    sorter_->add_member(key, json);
  }

  void discard() override { reset(); }

  void end_process(const FaultLog& fault_log, const std::string& compression_error) override {
    Process& process = sorter_->process;
    if (!compression_error.empty()) {
      process.notices.push_back(process.file + " " + compression_error + ".");
      ++process.lost[Loss::kGzipErrors];
    }
    fault_log.report(process);
    if (export_parser_) {
      export_parser_->finish();
    } else {
      sorter_->sort();
      emit_events(*sorter_, sink_, reader_.progress);
    }
    reset();
  }

 private:
  void reset() {
    export_parser_.reset();
    sorter_ = std::make_unique<EventSorter>(reader_.strings);
    sorter_->process.file = reader_.path.string();
  }

  JsonReader& reader_;
  BatchSink& sink_;
  std::unique_ptr<EventSorter> sorter_;
  std::optional<ExportParser> export_parser_;
};

}  // namespace

void read_json(const std::filesystem::path& path, BatchSink& sink, const JsonOptions& options) {
  JsonReader reader(path, options);
  JsonImporter importer(reader, sink);
  reader.read(importer);
}

void check_json(const std::filesystem::path& path) {
  JsonHandler ignores_all;
  JsonReader(path, {.stops_at_first_event = true, .threads = 1}).read(ignores_all);
}

}  // namespace opscope::kineto
