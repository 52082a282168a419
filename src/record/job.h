// Which job a process belongs to, as far as launchers and schedulers say.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace opscope::record {

/// Names the job, for a launcher that opscope does not know.
inline constexpr const char* kJobVariable = "OPSCOPE_JOB";

struct Job {
  std::string name;     // The same on every node. Empty if nothing says that there are several.
  std::string address;  // Of the rendezvous. Empty if unknown, or if it only means "this host".
  std::string member;   // Differs between the nodes or ranks.
  bool is_rank = false;

  [[nodiscard]] bool is_same_as(const Job& other) const {
    return name == other.name &&
           (address == other.address || address.empty() || other.address.empty());
  }
};

/// From the environment, and from the launcher's options in `command`, such as torchrun's.
Job identify_job(std::span<const std::string> command);

/// As the names of this host's traces start.
std::string host_name();
bool is_from_this_host(const std::filesystem::path& trace);

}  // namespace opscope::record
