#include "agent/sources/python/probes.h"

#include <bpf/bpf.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <unordered_set>

#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/sources/ebpf/loading.h"
#include "blame.skel.h"

namespace oomcast {
namespace {

constexpr int64_t kMillisecond = 1'000'000;
constexpr size_t kMostStacks = 8192;  // beyond those that hold a page
constexpr size_t kMostNotes = 8;
constexpr int64_t kFreedSamplesBurst = 100;  // samples, beyond one a millisecond

template <typename Record>
Record copy_of(std::string_view bytes) {
  Record record{};
  std::memcpy(&record, bytes.data(), std::min(bytes.size(), sizeof(record)));
  return record;
}

std::string text_of(const bl_text& text) {
  return to_utf8({reinterpret_cast<const char*>(text.data), text.size}, text.width);
}

Result<> set_target(const blame_bpf& skeleton, int32_t pid, const bl_target& target,
                    uint64_t flags) {
  const Fd process = open_process(pid);
  const int key = process.get();
  if (!process ||
      bpf_map_update_elem(bpf_map__fd(skeleton.maps.targets), &key, &target, flags) != 0)
    return fail_errno(fmt::format("cannot follow pid {}", pid), errno);
  return {};
}

// Appends the children of the process's main thread, if this kernel lists them.
void add_children(int32_t pid, std::vector<int32_t>& pids) {
  const std::string listed = read_or_empty(fmt::format("/proc/{0}/task/{0}/children", pid));
  for (const std::string_view word : split(listed, ' ')) {
    if (const auto child = parse_number<int32_t>(word)) pids.push_back(*child);
  }
}

}  // namespace

Result<std::unique_ptr<StackProbes>> StackProbes::attach(std::span<const int32_t> pids) {
  auto probes = std::make_unique<StackProbes>();
  if (const auto loaded = probes->load(); !loaded) {
    return fail_in(
        "the kernel refused the stack probes", loaded.error(),
        "they need a kernel with BTF, such as 6.1 or later, and a policy that allows bpf()");
  }
  probes->began_ns_ = monotonic_ns();
  Result<> last;
  // Loading takes a while, in which they may have started others.
  for (std::vector<int32_t> left(pids.begin(), pids.end()); !left.empty();) {
    const int32_t pid = left.back();
    left.pop_back();
    if (pid == getpid() || probes->processes_.contains(pid)) continue;
    last = probes->follow(pid);
    add_children(pid, left);
  }
  if (probes->processes_.empty() && !last) return tl::unexpected(last.error());
  return probes;
}

Result<> StackProbes::load() {
  const Btf types = start_libbpf();
  if (!types) return fail("it publishes no BTF");
  const auto how = open_options();
  skeleton_ = {blame_bpf__open_opts(&how), blame_bpf__destroy};
  if (!skeleton_) return fail_errno("open", errno);
  const GfpFlags gfp = gfp_flags(*types);
  skeleton_->rodata->gfp_user_page = gfp.highmem | gfp.movable;
  skeleton_->rodata->gfp_zero = gfp.zero;
  skeleton_->rodata->gfp_reclaim = gfp.direct_reclaim;
  // A huge page has as many pages as one page table has entries: 512 MiB with 64 KiB pages.
  constexpr int64_t kLargestOrdinaryPages = 2048;
  const int64_t huge_pages = page_size() / static_cast<int64_t>(sizeof(uint64_t));
  skeleton_->rodata->most_blocks =
      static_cast<uint32_t>(std::max(huge_pages, kLargestOrdinaryPages) / BL_BLOCK_PAGES + 1);
  if (const int code = blame_bpf__load(skeleton_.get())) return fail_errno("load", -code);
  if (const int code = blame_bpf__attach(skeleton_.get())) return fail_errno("attach", -code);
  const auto on_record = [](void* self, void* data, size_t size) {
    static_cast<StackProbes*>(self)->handle_record({static_cast<const char*>(data), size});
    return 0;
  };
  ring_ = {ring_buffer__new(bpf_map__fd(skeleton_->maps.records), on_record, this, nullptr),
           ring_buffer__free};
  if (!ring_) return fail_errno("ring buffer", errno);
  return {};
}

// Finds the interpreter first, so that even the first sampled page has a stack.
Result<> StackProbes::follow(int32_t pid) {
  Process process{.began_ns = monotonic_ns()};
  find_interpreter(pid, process);
  auto followed = set_target(*skeleton_, pid, {}, BPF_NOEXIST);
  if (!followed && followed.error().code != EEXIST) return followed;
  processes_[pid] = process;
  return {};
}

// A shared libpython is mapped a moment after exec, and an embedded one at any time.
void StackProbes::find_interpreter(int32_t pid, Process& process) {
  const int64_t now = monotonic_ns();
  process.next_search_ns =
      now + std::clamp(now - process.began_ns, 4 * kMillisecond, 5000 * kMillisecond);
  auto found = finder_.find(pid);
  if (!found) {
    if (notes_.size() < kMostNotes) {
      notes_.try_emplace(found.error().cause, fmt::format("No lines for pid {}: it runs {}.", pid,
                                                          found.error().line()));
    }
  } else if (auto& target = *found) {
    target->image = ++images_;
    std::ignore = set_target(*skeleton_, pid, *target, BPF_ANY);  // fails if it has ended
  } else {
    return;
  }
  process.python = process.search_done = true;
}

void StackProbes::handle_record(std::string_view record) {
  const auto header = copy_of<bl_process>(record);
  if (header.record == BL_STACK) return handle_stack(copy_of<bl_stack>(record));
  if (header.record == BL_CODE) {
    const auto code = copy_of<bl_code>(record);
    codes_[code.id] = std::make_shared<Code>(
        Code{text_of(code.file), text_of(code.name), code.minor, code.first_line,
             std::string(record.substr(sizeof(code), code.table_size))});
    return;
  }
  // Most programs that a job starts exit at once, so the first search is delayed.
  const int64_t now = monotonic_ns();
  Process process{.began_ns = now, .next_search_ns = now + 2 * kMillisecond};
  if (header.record == BL_FORK) {
    const auto parent = processes_.find(static_cast<int32_t>(header.parent));
    process.python = parent != processes_.end() && parent->second.python;
    process.search_done = header.has_interpreter != 0;
  }
  processes_[static_cast<int32_t>(header.pid)] = process;
}

void StackProbes::handle_stack(const bl_stack& record) {
  const int sent = bpf_map__fd(skeleton_->maps.sent);
  std::vector<Stack::Call> calls;
  for (const bl_frame& frame : std::span(record.frames).first(record.depth)) {
    if (const auto code = codes_.find(frame.code); code != codes_.end()) {
      calls.push_back({code->second, code->second->line_at(frame.instruction)});
    } else {
      bpf_map_delete_elem(sent, &frame.code);  // makes the probes send it again
    }
  }
  if (calls.size() < record.depth) {
    bpf_map_delete_elem(sent, &record.id);
    return;
  }
  std::ranges::reverse(calls);
  stacks_[record.id] = std::make_shared<Stack>(std::move(calls));
}

bool StackProbes::poll_records(int milliseconds) {
  int64_t now = monotonic_ns();
  int64_t until = now + milliseconds * kMillisecond;
  const bool check_all = now - liveness_checked_ns_ > 500 * kMillisecond;
  if (check_all) liveness_checked_ns_ = now;
  bool any = false;
  for (auto& [pid, process] : processes_) {
    if (process.ended) continue;
    if ((check_all || (!process.search_done && process.next_search_ns <= now)) &&
        kill(pid, 0) != 0 && errno == ESRCH) {
      process.ended = true;
      continue;
    }
    any = true;
    if (!process.search_done && process.next_search_ns <= now) find_interpreter(pid, process);
    if (!process.search_done) until = std::min(until, process.next_search_ns);
  }
  now = monotonic_ns();
  const int64_t wait =
      any ? std::max<int64_t>(until - now + kMillisecond - 1, 0) / kMillisecond : 0;
  return ring_buffer__poll(ring_.get(), static_cast<int>(wait)) > 0 || any;
}

std::vector<bl_page> StackProbes::sweep() {
  bpf_test_run_opts run{.sz = sizeof(run)};
  if (bpf_prog_test_run_opts(bpf_program__fd(skeleton_->progs.blame_sweep), &run) != 0)
    notes_["sweep"] =
        fail_errno("The kernel does not let the sampled pages be read", errno).value().cause + ".";
  constexpr uint32_t kBatch = 1024;
  std::vector<bl_page> pages;
  std::vector<uint64_t> keys(kBatch);
  uint64_t position = 0;
  for (bool more = true, first = true; more; first = false) {
    const size_t before = pages.size();
    uint32_t count = kBatch;
    pages.resize(before + count);
    const int code =
        bpf_map_lookup_batch(bpf_map__fd(skeleton_->maps.pages), first ? nullptr : &position,
                             &position, keys.data(), &pages[before], &count, nullptr);
    more = code == 0;
    pages.resize(before + (more || code == -ENOENT ? count : 0));
  }
  return pages;
}

void StackProbes::forget_unused(std::span<const bl_page> pages) {
  std::unordered_set<uint64_t> stacks;
  std::unordered_set<int32_t> pids;
  for (const bl_page& page : pages) {
    stacks.insert({page.made_by, page.held_by});
    pids.insert(static_cast<int32_t>(page.pid));
  }
  std::erase_if(processes_,
                [&](auto& entry) { return entry.second.ended && !pids.contains(entry.first); });
  if (stacks_.size() < stacks.size() + kMostStacks) return;
  codes_.clear();
  std::erase_if(stacks_, [&](const auto& entry) {
    if (stacks.contains(entry.first)) return false;
    bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.sent), &entry.first);
    return true;
  });
}

StackReading StackProbes::read() {
  const std::vector<bl_page> pages = sweep();
  ring_buffer__consume(ring_.get());  // a stack is sent before its page is kept
  const int64_t block_bytes = BL_BLOCK_PAGES * page_size();
  std::vector<SampledPage> sampled;
  for (const bl_page& page : pages) {
    if (page.first_page != 0) continue;
    const auto pid = static_cast<int32_t>(page.pid);
    const auto stack = stacks_.find(page.held_by);
    const bool native =
        page.held_by == BL_NO_FRAME || (page.held_by == BL_NO_INTERPRETER &&
                                        !(processes_.contains(pid) && processes_[pid].python));
    sampled.push_back(
        {.stack = stack != stacks_.end() ? stack->second
                  : native               ? native_
                                         : unread_,
         .kind = page.kind == BL_NEW      ? &StackBytes::fresh
                 : page.kind == BL_COPIED ? &StackBytes::copied
                                          : &StackBytes::shared,
         .pid = pid,
         .time_ns = static_cast<int64_t>(page.time_ns),
         .maker = page.made_by,
         .ever_made = static_cast<int64_t>(page.ever_made) * block_bytes,
         .gc = page.gc == BL_GC_UNKNOWN ? std::nullopt : std::optional(page.gc == BL_GC_ON)});
  }
  auto& counters = *skeleton_->bss;
  StackReading reading = rank(sampled, block_bytes << counters.thinning, monotonic_ns());
  const bool filling = pages.size() > bpf_map__max_entries(skeleton_->maps.pages) / 2;
  // Each sample costs the job a walk of its stack, which is wasted on a page that it frees again.
  const bool churning = static_cast<int64_t>(counters.freed_samples) >
                        (monotonic_ns() - began_ns_) / kMillisecond + kFreedSamplesBurst;
  if (filling || (churning && counters.thinning == 0)) ++counters.thinning;
  if (counters.lost_samples > 0)
    notes_["lost"] =
        fmt::format("{} samples were lost, so the figures are too low.", counters.lost_samples);

  reading.blame.began_ns = began_ns_;
  for (const auto& [pid, process] : processes_) reading.blame.pids.push_back(pid);
  for (const auto& [cause, note] : notes_) reading.blame.notes.push_back(note);
  forget_unused(pages);
  return reading;
}

}  // namespace oomcast
