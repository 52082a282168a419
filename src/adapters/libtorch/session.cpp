// Sessions and scopes of the public C++ API.
#include "adapters/cupti/adapter.h"
#include "adapters/torch/adapter.h"
#include "opscope/opscope.h"
#include "record/events.h"
#include "record/recorder.h"
#include "record/standard_error.h"

namespace opscope {

using record::Recorder;

Session::Session(const Options& options) {
  record::Options parsed;
  parsed.level = record::parse_level(options.level);
  parsed.memory = options.memory;
  parsed.steps = record::parse_steps(options.steps);
  parsed.every = options.every;
  parsed.keep_bytes = record::parse_size(options.keep);
  if (!options.budget.empty()) parsed.budget_ppm = record::parse_budget(options.budget);
  record::validate(parsed);
  parsed.folder = options.output;
  Recorder& recorder = Recorder::get();
  recorder.connect(opscope_connect_torch);
  id_ = static_cast<uint64_t>(
      recorder.claim_and_start(parsed, options.force, record::identify_job({})));
  if (options.output.empty()) record::warn("recording into " + parsed.folder.string());
  path_ = std::filesystem::absolute(parsed.folder);
  cupti::enable_if_cuda_is_initialized();
}

void Session::step(uint64_t samples) const { step(samples, {}); }

void Session::step(uint64_t samples, std::string_view kind) const {
  Recorder::get().end_step(static_cast<record::SessionId>(id_), samples, kind);
  cupti::enable_if_cuda_is_initialized();
}

void Session::stop() const { Recorder::get().stop(static_cast<record::SessionId>(id_)); }

Scope::Scope(std::string_view name) { record::begin_scope(this, name); }

Scope::~Scope() { record::end_scope(this); }

}  // namespace opscope
