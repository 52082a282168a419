#include "record/job.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <sstream>
#include <utility>

namespace opscope::record {
namespace {

/// Environment variables and long options, the latter spelled with dashes.
class LaunchSettings {
 public:
  explicit LaunchSettings(std::span<const std::string> command) {
    std::string option;
    for (const std::string& argument : command) {
      std::istringstream words(argument);  // It may be a whole line, for `sh -c`.
      for (std::string word; words >> word;) {
        if (word.starts_with("--")) {
          const size_t equals = word.find('=');
          option = word.substr(0, equals);
          std::replace(option.begin(), option.end(), '_', '-');
          if (equals == std::string::npos) continue;
          word.erase(0, equals + 1);
        }
        options_.emplace(std::exchange(option, {}), word);
      }
    }
  }

  /// The value of the first that is set.
  [[nodiscard]] std::string first(std::initializer_list<const char*> keys) const {
    for (const char* key : keys) {
      if (const auto option = options_.find(key); option != options_.end()) return option->second;
      if (const char* value = std::getenv(key)) return value;  // NOLINT(concurrency-mt-unsafe)
    }
    return {};
  }

 private:
  std::map<std::string, std::string> options_;
};

std::string labelled(const char* label, const std::string& value) {
  return value.empty() ? "" : label + ("=" + value) + " ";
}

bool is_several(const std::string& count) { return !count.empty() && count != "1"; }

}  // namespace

std::string host_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::string name = host.data();
  std::replace(name.begin(), name.end(), '/', '_');
  return name;
}

bool is_from_this_host(const std::filesystem::path& trace) {
  return trace.filename().string().starts_with(host_name() + "-");
}

Job identify_job(std::span<const std::string> command) {
  const LaunchSettings settings(command);
  const std::string process = host_name() + " " + std::to_string(getpid());
  if (const std::string name = settings.first({kJobVariable}); !name.empty()) {
    return {name, {}, process, true};
  }

  std::string address = settings.first({"--rdzv-endpoint", "--master-addr", "--main-process-ip",
                                        "--dist-url", "--init-method", "MASTER_ADDR"});
  std::string port = settings.first({"--master-port", "--main-process-port", "MASTER_PORT"});
  if (address.starts_with("tcp://")) address.erase(0, address.find("//") + 2);
  if (const size_t colon = address.rfind(':');
      colon != std::string::npos && (address.find(':') == colon || address.starts_with('['))) {
    port = address.substr(colon + 1);
    address.erase(colon);
  }
  // The first node is often told so, while the others are told its name.
  if (address == "localhost" || address.starts_with("127.") || address == "0.0.0.0") address = {};

  const std::string nodes =
      settings.first({"--nnodes", "--num-nodes", "--num-machines", "PET_NNODES"});
  const std::string size = settings.first({"--world-size", "WORLD_SIZE"});
  const std::string name =
      labelled("job",
               settings.first({"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PMIX_NAMESPACE"})) +
      labelled("run", settings.first({"--rdzv-id", "TORCHELASTIC_RUN_ID"})) +
      labelled("port", port) + labelled("nodes", nodes) + labelled("size", size);

  // Without a world size, --rank is more likely that of a matrix.
  const std::string rank =
      labelled("node", settings.first({"--node-rank", "--machine-rank", "NODE_RANK"})) +
      labelled("rank",
               size.empty() ? settings.first({"RANK"}) : settings.first({"--rank", "RANK"}));
  if (!rank.empty()) return {name, address, rank + settings.first({"LOCAL_RANK"}), true};
  if (is_several(nodes)) return {name, address, process};  // The rendezvous will number them.
  return {name, address,
          host_name() + " " + settings.first({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"})};
}

}  // namespace opscope::record
