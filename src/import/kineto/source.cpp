#include "import/kineto/source.h"

#include "import/kineto/player.h"
#include "import/kineto/restater.h"
#include "io/json.h"
#include "io/read_error.h"

namespace opscope::kineto {
namespace {

class Importer : public Consumer {
 public:
  Importer(const std::filesystem::path& path, BatchSink& sink)
      : path_(path), sink_(sink), progress_(path.filename()) {}

  void run(const Loading& loading) {
    discard();
    load(path_, loading, texts_, progress_, *this);
  }

 private:
  void on_item(const Item& item, std::string_view json) override {
    if (item.kind != Kind::kStated) {
      restater_&& item.kind < Kind::kEnd ? restater_->skip() : timeline_->add(item);
      return;
    }
    if (!restater_) restater_.emplace(timeline_->process, sink_);
    restater_->add(item, json);
  }

  void on_member(std::string_view key, std::string_view json) override {
    if (key == kVersionKey && json::to_integer(json) > kStatementVersion) {
      throw io::ReadError(path_.string() + " was exported by a newer opscope. Upgrade opscope");
    }
    timeline_->add_member(key, json);
  }

  void discard() override {
    restater_.reset();
    timeline_ = std::make_unique<Timeline>(texts_);
    timeline_->process.file = path_.string();
  }

  void end_process(const Damage& damage, const std::string& complaint) override {
    Process& process = timeline_->process;
    if (!complaint.empty()) {
      process.notices.push_back(process.file + " " + complaint + ".");
      ++process.lost[Loss::kGzipErrors];
    }
    damage.report(process);
    if (restater_) {
      restater_->finish();
    } else {
      timeline_->seal();
      play(*timeline_, sink_, progress_);
    }
    discard();
  }

  const std::filesystem::path& path_;
  BatchSink& sink_;
  io::Progress progress_;
  Texts texts_;
  std::unique_ptr<Timeline> timeline_;
  std::optional<Restater> restater_;
};

class Bystander : public Consumer {
  void on_item(const Item& /*item*/, std::string_view /*json*/) override {}
  void on_member(std::string_view /*key*/, std::string_view /*json*/) override {}
  void discard() override {}
  void end_process(const Damage& /*damage*/, const std::string& /*complaint*/) override {}
};

}  // namespace

void read_json(const std::filesystem::path& path, BatchSink& sink, const Loading& loading) {
  Importer(path, sink).run(loading);
}

void check_json(const std::filesystem::path& path) {
  Texts texts;
  io::Progress progress(path.filename());
  Bystander bystander;
  load(path, {.stops_at_first_event = true}, texts, progress, bystander);
}

}  // namespace opscope::kineto
