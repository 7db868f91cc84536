// Why a domain's memory grows, and what to change.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/model/advice.h"
#include "agent/model/holder.h"

namespace oomcast {

enum class Cause : uint8_t {
  none,
  cow,
  worker_growth,
  main_growth,
  shared_memory,
  process_count,
  kernel_memory,
  page_cache,
  neighbour,
  unknown,
  buffer_filling,
  helper_growth,
  thread_count,
  tmpfs_files,
  pinned_memory,
  last = pinned_memory
};
constexpr std::string_view name_of(Cause cause) {
  return nth(cause, "none", "cow", "worker_growth", "main_growth", "shared_memory", "process_count",
             "kernel_memory", "page_cache", "neighbour", "unknown", "buffer_filling",
             "helper_growth", "thread_count", "tmpfs_files", "pinned_memory");
}

// Whether the cause lies in the watched jobs themselves.
constexpr bool is_within_jobs(Cause cause) {
  return cause != Cause::none && cause != Cause::page_cache && cause != Cause::neighbour &&
         cause != Cause::kernel_memory && cause != Cause::unknown;
}

// A domain's used memory, or its growth, by who holds it. The parts add up to the whole.
struct Parts {
  double cow = 0;      // pages that watched processes copied
  double workers = 0;  // new anonymous memory of workers and other children
  double main = 0;     // the same of trainers and launchers
  double shmem = 0;
  double kernel = 0;
  double neighbours = 0;
  double other = 0;
};

inline constexpr std::array<std::pair<std::string_view, double Parts::*>, 7> kPartNames{
    {{"cow", &Parts::cow},
     {"workers", &Parts::workers},
     {"main", &Parts::main},
     {"shmem", &Parts::shmem},
     {"kernel", &Parts::kernel},
     {"neighbours", &Parts::neighbours},
     {"other", &Parts::other}}};

// Growth that is seen for less time than this is one allocation.
inline constexpr double kShortestGrowthSeconds = 3;

struct ProcessGrowth {
  ProcessRef process;
  double bytes = 0;
};

struct Diagnosis {
  Cause cause = Cause::none;
  std::vector<Evidence> evidence;
  std::vector<Remedy> remedies;
  bool guessed = false;  // what keeps the memory is not known, so the remedies say where to look
  std::optional<ProcessRef> culprit;
  double window_seconds = 0;  // over which `growth` and `top_growers` were measured
  Parts growth;
  std::vector<ProcessGrowth> top_growers;
  std::optional<int32_t> workers_that_fit;  // for each rank
  std::optional<double> limit_needed;
  std::optional<double> limit_until_end;  // that lasts until the job's time limit
  bool over_node = false;                 // either of those would be more than the node has
  std::vector<Holder> holders;            // likeliest first
  std::optional<UnownedMemory> unowned;   // where a complete census found none
  std::optional<Blame> blame;             // where stacks were captured
};

}  // namespace oomcast
