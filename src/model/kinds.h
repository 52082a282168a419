// Kinds of work: train, eval, prefill and decode, and otherwise the name of what ran.
#pragma once

#include <span>
#include <vector>

#include "model/process.h"

namespace opscope {

/// What some root calls have in common.
struct CallClass {
  ModuleIndex module = kNoModule;
  NameIndex method = 0;
  bool with_gradients = false;
  bool in_training_mode = false;
  bool continues = false;          // It takes one token after a call that took tokens.
  bool starts_generation = false;  // Calls that continue have followed one.
  bool is_auxiliary = false;
};

/// Adds the kind to the process's if it is new.
KindIndex kind_named(Process& process, std::string_view name);

/// For each class a kRootCall event without its times. `trains` says whether a backward pass or an
/// optimizer ever ran. `contexts` may be empty; they give roots of one type their numbers.
std::vector<Event> assign_kinds(Process& process, std::span<const CallClass> classes, bool trains,
                                std::span<const Context> contexts);

struct KindTime {
  uint32_t thread = 0;
  KindIndex kind = kNoKind;
  uint64_t calls = 0;  // Without the auxiliary ones.
  int64_t ns = 0;      // With what lies between calls that follow each other.
};

/// Adds an attributed root call to those of its step.
void add_root_call(std::vector<KindTime>& times, const Event& call);

}  // namespace opscope
