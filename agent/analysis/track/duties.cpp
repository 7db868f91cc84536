#include "agent/analysis/track/duties.h"

#include <algorithm>
#include <map>

namespace oomcast {
namespace {

struct Family {
  Family* parent = nullptr;
  int32_t forks = 0;
  bool above_trainer = false;
  bool only_wrappers = false;  // it and all above it only start other programs
};

bool is_wrapper(const ProcessSample& process) {
  constexpr int64_t kLargest = int64_t{32} << 20;
  return process.facts.command == Command::other && process.memory.anon < kLargest;
}

Duty duty_below(const Family& parent, const ProcessFacts& facts) {
  if (facts.command == Command::spawned || facts.command == Command::fork_server)
    return Duty::worker;
  if (facts.forked) {
    const bool is_lone_python = parent.forks == 1 && facts.command == Command::python;
    return is_lone_python ? Duty::helper : Duty::worker;
  }
  for (const Family* above = &parent; above != nullptr; above = above->parent) {
    if (above->above_trainer) return Duty::helper;
  }
  return parent.only_wrappers ? Duty::main : Duty::helper;
}

bool has_no_role(const Member& member) {
  return !member.is_main && member.state->identity.role == Role::other;
}

}  // namespace

void assign_duties(std::span<Member> members) {
  for (Member& member : members) {
    const bool is_worker = member.state->identity.role == Role::worker;
    member.duty = member.is_main ? Duty::main : is_worker ? Duty::worker : Duty::helper;
  }
  if (std::ranges::none_of(members, has_no_role)) return;

  std::map<ProcessKey, Family> families;
  for (const Member& member : members) {
    const ProcessSample& sample = member.state->sample;
    const auto found = families.find(sample.parent);
    Family* parent = found == families.end() ? nullptr : &found->second;
    const bool only_wrappers = is_wrapper(sample) && (parent == nullptr || parent->only_wrappers);
    families.try_emplace(sample.key, Family{parent, 0, false, only_wrappers});
    if (parent == nullptr) continue;
    parent->forks += sample.facts.forked ? 1 : 0;
    if (!member.is_main) continue;
    for (Family* above = parent; above != nullptr; above = above->parent)
      above->above_trainer = true;
  }
  for (Member& member : members) {
    const ProcessSample& sample = member.state->sample;
    const Family* parent = families[sample.key].parent;
    if (has_no_role(member) && parent != nullptr) member.duty = duty_below(*parent, sample.facts);
  }
}

}  // namespace oomcast
