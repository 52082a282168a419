// `opscope run`. The program runs as a child, so that the closing report is printed however it
// ends.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/supervisor.h"
#include "format/folder_listing.h"
#include "format/header_mapping.h"
#include "model/shell.h"
#include "query/report.h"
#include "record/folder.h"
#include "record/standard_error.h"
#include "render/text.h"
#include "sampling/scheduler.h"

namespace opscope::cli {
namespace {

namespace fs = std::filesystem;

bool is_on_path(const std::string& command) {
  if (command.find('/') != std::string::npos) return access(command.c_str(), X_OK) == 0;
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((fs::path(folder) / command).c_str(), X_OK) == 0) return true;
  }
  return false;
}

// Before the folder is touched, so that a mistyped name with --force costs no trace.
void check_program(std::vector<std::string>& program) {
  const bool has_prefix = !program.empty() && (program[0] == "--" || program[0] == "-m");
  if (program.size() < (has_prefix ? 2U : 1U)) {
    throw std::invalid_argument("nothing to run: give a SCRIPT, -m MODULE or -- COMMAND");
  }
  std::error_code error;
  if (!has_prefix && !fs::exists(program[0], error)) {
    throw std::invalid_argument("cannot open script " + program[0] + ": it does not exist" +
                                (is_on_path(program[0]) ? ". Put -- before a command" : ""));
  }
  if (program[0] != "--" || is_on_path(program[1])) return;
  // As with `.venv/bin/opscope run -- torchrun`, where the environment is not activated.
  const fs::path beside = fs::path(python_command({}).front()).parent_path() / program[1];
  if (!is_on_path(beside)) {
    throw std::invalid_argument("cannot run " + program[1] +
                                ": no such command, or not executable");
  }
  program[1] = beside;
}

/// The Python that starts the program ignores these two, and must put them back as they were.
std::string default_signals() {
  std::string numbers;
  for (const int signal : {SIGPIPE, SIGXFSZ}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_DFL) numbers += std::to_string(signal) + " ";
  }
  return numbers;
}

/// A process that the kernel kills cannot say so itself.
void note_oom_kills(const fs::path& folder, uint64_t kills) {
  try {
    for (const format::ListedFile& file : format::list_folder(folder)) {
      if (file.state == format::ListedFile::State::kRunning || file.bytes < format::kBlockBytes ||
          file.header.stop_info.ending != format::Ending::kNone ||
          !record::is_from_this_host(file.path)) {
        continue;
      }
      const format::HeaderMapping header(file.path, true);
      if (header.is_intact()) header.get()->oom_kills = kills;
    }
  } catch (const fs::filesystem_error& failure) {
    say(failure.what());
  }
}

void print_closing_report(const fs::path& shown, const fs::path& folder, bool is_default) {
  std::error_code error;
  if (fs::is_empty(folder, error)) {
    if (is_default) fs::remove(folder, error);
    say("nothing was recorded: no Python process imported torch or was sampled (or Python ran with "
        "-I, -E or -S)");
    return;
  }
  try {
    const views::Report report = query::make_report({&folder, 1}, {});
    std::fprintf(stderr, "\n%s\n",
                 render::to_text(report, render::Terminal::detect(STDERR_FILENO)).c_str());
    const bool lacks_modules =
        std::ranges::count(report.excerpts, "functions", &views::Table::key) != 0;
    say("see more with: opscope report " + shell_word(shown.string()) + " --view " +
        (lacks_modules ? "python" : "modules"));
  } catch (const std::exception& failure) {
    say(failure.what());
  }
}

}  // namespace

void run(RunArguments arguments) {
  record::Options& options = arguments.options;
  record::validate(options);
  check_program(arguments.program);
  const bool is_default = options.folder.empty();
  record::FolderClaim claim(options.folder, arguments.force,
                            record::identify_job(arguments.program));
  options.folder = fs::absolute(claim.folder());
  options.ends_followers = false;
  record::warn("recording into " + render::printable(claim.folder().string()));

  arguments.program.insert(arguments.program.begin(),
                           {"run", record::serialize({options}), default_signals()});
  const int64_t earlier_kills = sampling::read_oom_kills();
  const int status = supervise(python_command(arguments.program), arguments.own_words);
  if (const int64_t kills = sampling::read_oom_kills() - earlier_kills; kills > 0) {
    note_oom_kills(options.folder, kills);
  }
  claim.release();
  print_closing_report(claim.folder(), options.folder, is_default);
  exit_with_wait_status(status);
}

}  // namespace opscope::cli
