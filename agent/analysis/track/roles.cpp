#include "agent/analysis/track/roles.h"

#include <algorithm>
#include <memory_resource>

#include "agent/analysis/track/placement.h"
#include "agent/analysis/track/slots.h"
#include "agent/base/map_cursor.h"
#include "agent/base/text.h"

namespace oomcast {
namespace {

// How long a multiprocessing child may take to show itself as a DataLoader worker. A spawned one
// first imports torch and unpickles the dataset.
constexpr int64_t kForkedStartNs = 250'000'000;
constexpr int64_t kSpawnedStartNs = 120'000'000'000;
constexpr int64_t kOvertakenStartNs = 20'000'000'000;  // if a younger worker is ready already

// The names that live workloads have, each with the user of its first process.
using TakenNames = std::map<Workload, std::optional<uint32_t>>;

struct Node {
  const ProcessSample* sample = nullptr;
  IdentityTracker::Member* before = nullptr;
  Node* parent = nullptr;
  Node* owner = nullptr;  // the nearest launcher, trainer or worker above it
  bool has_workers = false;
  bool has_ranks = false;
  int64_t newest_worker_ns = 0;  // when it started
  int32_t ranks_seen = 0;
  IdentityTracker::Member member;

  [[nodiscard]] const ProcessFacts& facts() const { return sample->facts; }
  [[nodiscard]] Role role() const { return member.identity.role; }
};

bool is_service(const ProcessFacts& facts) {
  return facts.command == Command::helper ||
         (facts.command == Command::fork_server && !facts.forked);
}

bool is_multiprocessing_child(const ProcessFacts& facts) {
  return facts.forked || facts.command == Command::spawned;
}

bool looks_like_worker(const ProcessFacts& facts) {
  return facts.worker_handlers || facts.comm == "pt_data_worker";
}

// Workers are daemonic and cannot have workers, so a child that has some is a rank.
bool looks_like_rank(const Node& node) {
  const bool was_trainer = node.before != nullptr && node.before->identity.role == Role::trainer;
  return is_multiprocessing_child(node.facts()) && !looks_like_worker(node.facts()) &&
         (node.facts().spawned_rank || node.has_workers || was_trainer);
}

// The process that asked for this one: a fork server only acts for its parent.
Node* requester(const Node& node) {
  Node* parent = node.parent;
  return parent != nullptr && is_service(parent->facts()) ? parent->parent : parent;
}

bool may_become_worker(const Node& node, int64_t now_ns) {
  const ProcessSample& sample = *node.sample;
  const ProcessFacts& facts = sample.facts;
  const int64_t age = now_ns - sample.key.start_ns;
  const bool starts_afresh = !facts.forked || node.parent != requester(node);
  if (!starts_afresh) return facts.has_framework() && !sample.end_ns && age < kForkedStartNs;
  const Node* above = requester(node);
  if (above == nullptr) return age < kSpawnedStartNs;
  // A copy of the dataset cannot make a worker much larger than the trainer that holds the dataset.
  const int64_t trainer = above->sample->memory.anon;
  if (trainer > 0 && sample.memory.anon > 2 * trainer) return false;
  return age <
         (above->newest_worker_ns > sample.key.start_ns ? kOvertakenStartNs : kSpawnedStartNs);
}

Role role_below(const Node& node, const Node& owner, int64_t now_ns) {
  const ProcessFacts& facts = node.facts();
  if (owner.role() == Role::worker) return Role::helper;
  if (looks_like_worker(facts)) return Role::worker;
  if (is_multiprocessing_child(facts)) {
    if (looks_like_rank(node)) return Role::trainer;
    const bool starting = owner.role() == Role::trainer && may_become_worker(node, now_ns);
    return starting ? Role::worker : Role::helper;
  }
  const bool launched = owner.role() == Role::launcher && facts.command == Command::python;
  return facts.has_framework() || launched ? Role::trainer : Role::helper;
}

Role role_of(const Node& node, int64_t now_ns) {
  const ProcessFacts& facts = node.facts();
  if (is_service(facts)) return Role::helper;
  if (facts.command == Command::task_runner) return Role::worker;
  if (facts.command == Command::launcher && !facts.forked) return Role::launcher;
  if (node.owner != nullptr) return role_below(node, *node.owner, now_ns);
  if (!facts.has_framework()) return Role::other;
  if (looks_like_worker(facts) && is_multiprocessing_child(facts)) return Role::worker;
  const bool was_launcher = node.before != nullptr && node.before->identity.role == Role::launcher;
  return (node.has_ranks || was_launcher) && !node.has_workers ? Role::launcher : Role::trainer;
}

std::optional<int32_t> rank_of(Node& node) {
  if (node.role() == Role::launcher) return std::nullopt;
  if (node.role() != Role::trainer) {
    return node.owner != nullptr ? node.owner->member.identity.rank : std::nullopt;
  }
  if (node.owner == nullptr || !is_multiprocessing_child(node.facts())) {
    return node.facts().rank.value_or(0);
  }
  // These ranks learn their number after exec, out of sight, but they start in order. The number
  // never falls, so that the death of one does not renumber the rest.
  const bool had_rank = node.before != nullptr && node.before->identity.role == Role::trainer;
  return std::max(node.owner->ranks_seen++, had_rank ? node.before->identity.rank.value_or(0) : 0);
}

// A notebook or a test runner that has torch loaded can start jobs of its own.
bool founds_workload(const Node& node) {
  if (node.parent == nullptr) return true;
  if (node.role() != Role::launcher && node.role() != Role::trainer) return false;
  if (node.owner == nullptr) return true;
  if (node.owner->role() == Role::launcher || is_multiprocessing_child(node.facts())) return false;
  return node.role() == Role::launcher || !node.facts().rank;
}

// Names arrive from the API server a little late, and are kept if it goes away.
bool is_news(const Container& now, const Container& known) {
  return (!now.pod.empty() && now.pod != known.pod) ||
         (!now.container.empty() && now.container != known.container);
}

// A container runtime or slurmstepd may be watched itself; what it starts is a job of its own.
bool has_moved_out(const Node& node, const Snapshot& snapshot) {
  if (node.sample->cgroup == node.parent->sample->cgroup) return false;
  return placement_of(*node.sample, snapshot) != placement_of(*node.parent->sample, snapshot);
}

void found_workload(Node& node, const Workload& place, TakenNames& taken) {
  const ProcessFacts& facts = node.facts();
  const std::string program = printable(facts.program.empty() ? facts.comm : facts.program);
  node.member.founded_as = program.empty() ? "unnamed" : program;
  Workload& workload = node.member.identity.workload;
  if (node.before != nullptr && node.before->founded_as == node.member.founded_as) {
    workload = node.before->identity.workload;
    if (!is_news(place.in, workload.in) && place.hpc_job == workload.hpc_job &&
        place.hpc_step == workload.hpc_step)
      return;
  }
  workload = place;
  workload.name = node.member.founded_as;
  // The tasks of a step, or of mpirun, are one workload. Another user's are not.
  const bool is_task = (!place.hpc_job.empty() || facts.mpi) && facts.rank;
  for (int copy = 2;; ++copy) {
    const auto [holder, is_free] = taken.emplace(workload, node.sample->uid);
    if (is_free || (is_task && holder->second == node.sample->uid)) return;
    workload.name = node.member.founded_as + "#" + std::to_string(copy);
  }
}

std::vector<Node> link(const Snapshot& snapshot,
                       std::map<ProcessKey, IdentityTracker::Member>& before) {
  std::vector<Node> nodes(snapshot.processes.size());
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::map<ProcessKey, Node*> by_key(&arena);
  MapCursor earlier(before);
  MapCursor parents(by_key);
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    node.sample = &snapshot.processes[i];
    node.before = earlier.find(node.sample->key);
    if (Node** parent = parents.find(node.sample->parent)) node.parent = *parent;
    by_key.emplace_hint(by_key.end(), node.sample->key, &node);
  }
  std::for_each(nodes.rbegin(), nodes.rend(), [](const Node& node) {  // children before parents
    if (Node* above = requester(node)) {
      above->has_workers |= looks_like_worker(node.facts());
      if (looks_like_worker(node.facts()))
        above->newest_worker_ns = std::max(above->newest_worker_ns, node.sample->key.start_ns);
      above->has_ranks |= looks_like_rank(node);
    }
  });
  return nodes;
}

void place(Node& node, const Snapshot& snapshot, TakenNames& taken) {
  if (node.parent == nullptr && node.before != nullptr && node.before->founded_as.empty()) {
    node.member = *node.before;  // an orphan stays what it was
    return;
  }
  if (node.parent != nullptr) {
    const Role above = node.parent->role();
    node.owner = above == Role::helper || above == Role::other ? node.parent->owner : node.parent;
    node.member.identity.workload = node.parent->member.identity.workload;
  }
  node.member.identity.role = role_of(node, snapshot.time_ns);
  node.member.identity.rank = rank_of(node);
  if (founds_workload(node) || has_moved_out(node, snapshot)) {
    found_workload(node, placement_of(*node.sample, snapshot), taken);
  }
}

// A worker whose trainer died before the worker was first seen has lost its parent. It belongs to
// the job that runs the same program in the same cgroup.
void adopt_orphans(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    if (node.parent != nullptr || node.before != nullptr || !node.facts().forked ||
        !looks_like_worker(node.facts()))
      continue;
    for (Node* older = nodes.data(); older != &node; ++older) {
      if (older->before != nullptr && older->before->identity.role == Role::trainer &&
          older->facts().program == node.facts().program &&
          older->sample->cgroup == node.sample->cgroup)
        node.parent = older;
    }
  }
}

}  // namespace

// The rules depend on a process's age and size only while it may still turn out to be a worker.
bool IdentityTracker::still_hold(const Snapshot& snapshot,
                                 std::span<const ProcessState> last) const {
  const auto is_unchanged = [&](const ProcessSample& now, const ProcessState& old) {
    const bool is_starting = old.identity.role != Role::other &&
                             old.identity.role != Role::trainer &&
                             is_multiprocessing_child(now.facts) && !looks_like_worker(now.facts) &&
                             identified_ns_ - now.key.start_ns < kSpawnedStartNs;
    return now.key == old.sample.key && !now.end_ns && !is_starting &&
           now.facts == old.sample.facts && now.cgroup == old.sample.cgroup;
  };
  return snapshot.containers == containers_ && identities_.size() == last.size() &&
         std::ranges::equal(snapshot.processes, last, is_unchanged);
}

const std::vector<Identity>& IdentityTracker::identify(const Snapshot& snapshot,
                                                       std::span<const ProcessState> last) {
  const bool unchanged = still_hold(snapshot, last);
  if (unchanged && settled_) return identities_;
  // The rules also read their own last result, so it must have repeated before it is reused.
  std::vector<Identity> found = apply_rules(snapshot);
  settled_ = unchanged && found == identities_;
  identities_ = std::move(found);
  containers_ = snapshot.containers;
  identified_ns_ = snapshot.time_ns;
  return identities_;
}

std::vector<Identity> IdentityTracker::apply_rules(const Snapshot& snapshot) {
  std::vector<Node> nodes = link(snapshot, members_);
  adopt_orphans(nodes);
  TakenNames taken;
  for (const Node& node : nodes) {
    if (node.before == nullptr || node.sample->end_ns) continue;
    const bool as_its_parent =
        node.parent != nullptr && !node.parent->sample->end_ns && node.before->founded_as.empty();
    if (!as_its_parent) taken.emplace(node.before->identity.workload, node.sample->uid);
  }

  std::vector<Identity> identities;
  identities.reserve(nodes.size());
  std::vector<bool> keeps_slot;
  for (Node& node : nodes) {
    place(node, snapshot, taken);
    Identity& identity = identities.emplace_back(node.member.identity);
    if (node.before != nullptr) identity.slot = node.before->identity.slot;
    keeps_slot.push_back(node.before != nullptr && identity == node.before->identity);
  }
  assign_slots(snapshot.processes, keeps_slot, identities);

  std::map<ProcessKey, Member> members;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ProcessKey& key = nodes[i].sample->key;
    if (nodes[i].sample->end_ns) continue;
    Member& member =
        (nodes[i].before != nullptr ? members.insert(members.end(), members_.extract(key))
                                    : members.try_emplace(members.end(), key))
            ->second;
    if (!keeps_slot[i]) member.identity = identities[i];
    member.founded_as = std::move(nodes[i].member.founded_as);
  }
  members_ = std::move(members);
  return identities;
}

}  // namespace oomcast
