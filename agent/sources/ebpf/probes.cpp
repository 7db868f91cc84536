#include "agent/sources/ebpf/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "agent/base/file.h"
#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/procfs/task_files.h"
#include "bpf/shared.h"
#include "oomcast.skel.h"

namespace oomcast {
namespace {

// Past this many waiting events a reading is taken early, which bounds memory in a fork storm.
constexpr size_t kEventsPerReading = 16384;
constexpr size_t kRowHeader = offsetof(oc_table_row, path.names);

// `names` run from the leaf up. Keeps the `depth` levels nearest the root.
std::string join_path(std::string_view names, size_t depth = SIZE_MAX) {
  const auto parts = split(names, '\0');
  std::string path;
  for (size_t i = 0; i < std::min(depth, parts.size()); ++i) {
    path += '/';
    path += parts[parts.size() - 1 - i];
  }
  return path.empty() ? "/" : path;
}

bool ran_out_in_cgroup(const oc_kill& kill) {
  if (kill.level == 0) return false;
  if (kill.last_reclaim != OC_RECLAIM_UNKNOWN) return kill.last_reclaim == OC_RECLAIM_CGROUP;
  return kill.usage_pages >= kill.limit_pages - kill.limit_pages / 10;
}

}  // namespace

Result<std::unique_ptr<Probes>> Probes::open(const HookOptions& options) {
  const double run_seconds = measure_hook_run_seconds();
  auto hooks = attach_hooks(options);
  if (!hooks) return tl::unexpected(hooks.error());
  auto probes = std::make_unique<Probes>(std::move(*hooks), options.fault_budget, run_seconds);
  const auto& maps = probes->hooks_.skeleton->maps;
  probes->rings_ = ring_buffer__new(bpf_map__fd(maps.kill_events), on_kill, probes.get(), nullptr);
  if (probes->rings_ == nullptr ||
      ring_buffer__add(probes->rings_, bpf_map__fd(maps.lifecycle_events), on_lifecycle,
                       probes.get()) != 0) {
    return fail_errno("cannot map the event rings", errno);
  }
  return probes;
}

Probes::Probes(AttachedHooks hooks, size_t fault_budget, double run_seconds)
    : hooks_(std::move(hooks)),
      counts_cow_(attached("cow")),
      counts_mappings_(attached("mappings")),
      budget_({hooks_.skeleton->bss->cpu_runs,
               static_cast<size_t>(std::clamp<int>(libbpf_num_possible_cpus(), 1, OC_MAX_CPUS))},
              run_seconds, fault_budget, monotonic_seconds()),
      copies_(page_size()) {
  if (attached("process_table")) return;
  ProbeStatus& table = *std::ranges::find(hooks_.probes, "process_table", &ProbeStatus::name);
  polled_.emplace(bpf_map__fd(hooks_.skeleton->maps.task_states));
  table = {table.name, true, "/proc; " + table.detail};
}

Probes::~Probes() {
  ring_buffer__free(rings_);
}

bool Probes::attached(std::string_view probe) const {
  return std::ranges::any_of(hooks_.probes, [&](auto& p) { return p.name == probe && p.attached; });
}

int Probes::event_fd() const {
  return ring_buffer__epoll_fd(rings_);
}

TaskReading Probes::convert(const oc_task& task) const {
  const auto bytes = [page = page_size()](uint64_t n) { return static_cast<int64_t>(n) * page; };
  TaskReading reading;
  reading.exec_id = task.exec_id;
  reading.code_bytes = bytes(task.memory.code_pages);

  ProcessSample& sample = reading.sample;
  sample.key = {task.pid, static_cast<int64_t>(task.start_ns)};
  sample.parent = {task.parent_pid, static_cast<int64_t>(task.parent_start_ns)};
  sample.facts.comm.assign(task.comm, strnlen(task.comm, sizeof(task.comm)));
  sample.facts.forked = (task.flags & OC_FORKED) != 0;
  sample.facts.worker_handlers = (task.flags & OC_WORKER_HANDLERS) != 0;
  sample.facts.spawned_rank = (task.flags & OC_SPAWNED_RANK) != 0;
  if (const auto path = cgroup_paths_.find(task.cgroup_id); path != cgroup_paths_.end()) {
    sample.cgroup = path->second;
  }
  sample.memory = {.anon = bytes(task.memory.anon_pages),
                   .file = bytes(task.memory.file_pages),
                   .shmem = bytes(task.memory.shmem_pages),
                   .swap = bytes(task.memory.swap_pages),
                   .page_tables = static_cast<int64_t>(task.memory.page_table_bytes),
                   .max_rss = bytes(task.memory.max_rss_pages)};
  sample.uid = task.uid;
  sample.threads = task.threads;
  sample.oom_score_adj = task.oom_score_adj;
  sample.minor_faults = static_cast<int64_t>(task.faults.minor_count);
  sample.major_faults = static_cast<int64_t>(task.faults.major_count);
  if ((task.flags & OC_FLUSHES_COUNTED) != 0) reading.tlb_flushes = task.faults.tlb_flushes;
  add_counters(task.counters, (task.flags & OC_COUNTED_FROM_FORK) != 0, sample);
  return reading;
}

void Probes::add_counters(const oc_counters& counters, bool from_fork,
                          ProcessSample& sample) const {
  sample.counted_from_start = from_fork;
  if (from_fork) sample.inherited = static_cast<int64_t>(counters.inherited_pages) * page_size();
  // A process older than the probes may have copied before them, so its 0 is left unknown.
  if (counts_cow_ && (from_fork || counters.cow_pages > 0))
    sample.cow_copied = static_cast<int64_t>(counters.cow_pages) * page_size();
  if (counts_mappings_) {
    sample.mappings.emplace();
    std::ranges::copy(counters.calls, sample.mappings->calls.begin());
    std::ranges::copy(counters.bytes, sample.mappings->bytes.begin());
  }
}

TaskReading Probes::convert_event(const oc_task& task, uint64_t time_ns, bool is_exit) {
  TaskReading reading = convert(task);
  if (is_exit) reading.sample.end_ns = static_cast<int64_t>(time_ns);
  if (polled_) polled_->match(reading);
  if (counts_cow_) {
    const double t = to_seconds(static_cast<int64_t>(time_ns));
    copies_.add_to(reading, budget_.is_attached() && t > counting_since_);
  }
  return reading;
}

int Probes::on_lifecycle(void* self, void* data, size_t size) {
  if (size < sizeof(oc_event)) return 0;  // only wakes the agent, to look at the budget
  auto& probes = *static_cast<Probes*>(self);
  const auto& event = *static_cast<const oc_event*>(data);
  probes.pending_.events.push_back(
      probes.convert_event(event.task, event.time_ns, event.type == OC_EXIT));
  // A fork storm can fill the ring as fast as it is drained; a negative result ends this round.
  return probes.pending_.events.size() % kEventsPerReading == 0 ? -EAGAIN : 0;
}

int Probes::on_kill(void* self, void* data, size_t /*size*/) {
  auto& probes = *static_cast<Probes*>(self);
  const auto& kill = *static_cast<const oc_kill*>(data);
  const std::string_view names(kill.victim.path.names, kill.victim.path.length);
  KillEvent& event = probes.pending_.kills.emplace_back();
  event.time_ns = static_cast<int64_t>(kill.time_ns);
  event.victim = probes.convert_event(kill.victim.task, kill.time_ns, false).sample;
  event.victim.cgroup = join_path(names);
  event.trigger_pid = kill.trigger_pid;
  event.trigger_tid = kill.trigger_tid;
  if (kill.signal != 0) {
    event.signal = static_cast<int32_t>(kill.signal);
    event.sender.assign(kill.sender, strnlen(kill.sender, sizeof(kill.sender)));
    return 0;
  }
  // The kernel heeds memory.oom.group only up to the level that ran out.
  event.group = kill.group_level >= (ran_out_in_cgroup(kill) ? kill.level : 1);
  if (ran_out_in_cgroup(kill)) {
    event.domain = DomainKind::cgroup;
    event.cgroup = join_path(names, static_cast<size_t>(kill.level));
    event.limit = static_cast<int64_t>(kill.limit_pages) * page_size();
  }
  return 0;
}

bool Probes::drain() {
  ring_buffer__consume(rings_);
  if (counts_cow_ && budget_.is_spent(monotonic_seconds())) {
    std::ignore = read_table();  // pairs the copies that were counted with their faults
    detached_ = detach_fault_hooks(*hooks_.skeleton);
    budget_.set_attached(false, monotonic_seconds());
  }
  return !pending_.kills.empty() || pending_.events.size() >= kEventsPerReading;
}

const std::vector<TaskReading>* Probes::waiting_events() const {
  const bool sees_all =
      attached("fork") && attached("exec") && attached("exit") && attached("oom_kill");
  return sees_all ? &pending_.events : nullptr;
}

Result<std::vector<TaskReading>> Probes::iterate_tasks() {
  hooks_.skeleton->bss->last_cgroup_id = 0;
  const Fd pass(bpf_iter_create(bpf_link__fd(hooks_.skeleton->links.list_processes)));
  if (!pass) return fail_errno("cannot start the task iterator", errno);
  cgroup_paths_.clear();
  std::vector<TaskReading> table;
  table.reserve(rows_ + rows_ / 8);
  std::set<int32_t> listed;
  // The kernel gives whole rows if there is room for its own buffer, which is 8 pages.
  buffer_.resize(8 * static_cast<size_t>(page_size()));
  oc_table_row row;
  for (ssize_t size = 0; (size = ::read(pass.get(), buffer_.data(), buffer_.size())) != 0;) {
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return fail_errno("task iterator: cannot read", errno);
    for (std::string_view rest(buffer_.data(), static_cast<size_t>(size));
         rest.size() >= kRowHeader;) {
      std::memcpy(&row, rest.data(), kRowHeader);
      const std::string_view names = rest.substr(kRowHeader, row.path.length);
      rest.remove_prefix(kRowHeader + names.size());
      if (!cgroup_paths_.contains(row.task.cgroup_id))
        cgroup_paths_.emplace(row.task.cgroup_id, join_path(names));
      if ((row.task.flags & OC_MAY_REPEAT) == 0 || listed.insert(row.task.pid).second)
        table.push_back(convert(row.task));
    }
  }
  rows_ = table.size();
  return table;
}

Result<std::vector<TaskReading>> Probes::list_tasks() {
  if (!polled_) return iterate_tasks();
  return polled_->read([&](const oc_task_state& state, ProcessSample& sample) {
    add_counters(state.counters, state.counted_from_fork != 0, sample);
  });
}

Result<std::vector<TaskReading>> Probes::read_table() {
  auto table = list_tasks();
  if (!table || !counts_cow_) return table;
  for (TaskReading& task : *table) copies_.add_to(task, budget_.is_attached());
  const double now = monotonic_seconds();
  copies_.correct(*table, watched_, now, [&](const ProcessSample& fork) {
    return smaps_budget_.allows(now)
               ? smaps_budget_.spend_on(now, [&] { return shared_anon_of(fork); })
               : std::nullopt;
  });
  budget_.add(copies_.end_table(watched_), monotonic_seconds());
  return table;
}

Result<KernelReading> Probes::read() {
  drain();
  if (detached_.valid() &&
      detached_.wait_for(std::chrono::seconds(0)) != std::future_status::timeout)
    detached_.get();
  const bool counting = counts_cow_ && !detached_.valid() && budget_.allows_attaching() &&
                        attach_fault_hooks(*hooks_.skeleton);
  auto table = read_table();
  if (counting) {
    counting_since_ = monotonic_seconds();
    budget_.set_attached(true, counting_since_);
  }
  if (!table) return tl::unexpected(table.error());
  pending_.table = std::move(*table);
  return std::exchange(pending_, {});
}

void Probes::watch(const std::vector<int32_t>& pids) {
  if (pids == watched_) return;
  if (polled_) polled_->watch(pids);
  std::vector<int32_t> changed;
  std::ranges::set_symmetric_difference(pids, watched_, std::back_inserter(changed));
  for (const int32_t pid : changed)
    hooks_.skeleton->bss->watched[pid % OC_MAX_PIDS / 64] ^= uint64_t{1} << (pid % 64);
  watched_ = pids;
}

int64_t Probes::map_bytes() const {
  int64_t bytes = 0;
  const bpf_map* map = nullptr;
  bpf_object__for_each_map(map, hooks_.skeleton->obj) {
    const std::string info = read_or_empty("/proc/self/fdinfo/" + std::to_string(bpf_map__fd(map)));
    bytes += parse_number<int64_t>(field_of(info, "memlock")).value_or(0);
  }
  return bytes;
}

Result<> Probes::try_privileged_calls() {
  const auto read = polled_ ? polled_->try_lookup() : iterate_tasks().map([](const auto&) {});
  return read.and_then([&] {
    detach_fault_hooks(*hooks_.skeleton).wait();
    return attach_fault_hooks(*hooks_.skeleton);
  });
}

SourceHealth Probes::health() const {
  const auto lost = [&](oc_loss what) {
    return static_cast<int64_t>(hooks_.skeleton->bss->losses[what]);
  };
  std::vector<ProbeStatus> probes = hooks_.probes;
  for (ProbeStatus& probe : probes) {
    if (probe.name == "cow" && budget_.is_sampling())
      probe.detail += "; sampled, as a process faults too often";
  }
  return {.source = "ebpf",
          .probes = std::move(probes),
          .lost_lifecycle_events = lost(OC_LOST_LIFECYCLE),
          .lost_kill_events = lost(OC_LOST_KILL),
          .map_failures = lost(OC_LOST_STORAGE)};
}

}  // namespace oomcast
