// What the analysis hands to storage, and starts from after a restart: measurements, identities,
// counters, and what people were told. Nothing fitted is here, so the analysis can change freely.
// These types exist for storage alone; agent/storage/layout.h gives the rules for changing them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/state.h"

namespace oomcast {

struct SavedIdentity {
  Identity identity;
  std::string founded_as;  // the program name, on the process that began its workload
};

struct SavedProcess {
  ProcessSample sample;
  Identity identity;
};

struct SavedProcessPoint {
  double t = 0;
  uint8_t level = 0;
  float rss = 0, own = 0, cow = 0, shmem = 0, page_tables = 0;
  float threads = 0, open_files = 0;
};

// The counters of a process at its last sample, in bytes.
struct SavedProcessHistory {
  std::vector<SavedProcessPoint> points;
  int64_t inherited = 0, cow_counted = 0, cow_copied = 0, max_rss = 0;
  int64_t major_faults = 0, minor_faults = 0;
};

struct SavedDomainPoint {
  double t = 0;
  uint8_t level = 0;
  double used = 0, low = 0, high = 0, high_t = 0, capacity = 0;
  Parts parts;
  int32_t children = 0;
  double refaulted = 0;
  std::optional<Countdown> published;
  double mean_t = 0, mean_used = 0, workers = 0, copies = 0, loaded = 0;  // averages
  double generation = 0;
  float surveyed = 0, tensors = 0, pinned = 0, files = 0;  // from ShmemSurvey
};

struct SavedDomainHistory {
  DomainSample sample;  // the last one
  std::vector<SavedDomainPoint> points;
  double job_began = 0;  // at the last kill, or where the newest job ended its imports
  std::optional<double> alarm_since;
  Cause cause = Cause::none;  // as it was last given
  bool loader = false;        // the job has had DataLoader workers
  std::optional<NewsTold> told;
};

struct SavedCapture {
  Blame blame;
  std::optional<int64_t> first_worker_ns;
  int64_t growing_since_ns = 0;  // towards a kill
  std::vector<int32_t> workers;  // as of the last snapshot
};

struct SavedHistory {
  int64_t time_ns = 0;
  int64_t keep_ended_ns = 30'000'000'000;
  std::map<ProcessKey, SavedIdentity> identities;
  std::vector<SavedProcess> live, ended;
  std::map<ProcessKey, SavedProcessHistory> processes;
  std::vector<SavedDomainHistory> domains;
  std::map<Workload, WorkloadState> workloads;
  std::map<ProcessKey, int64_t> recent_victims;  // with the time of each kill
  std::vector<SavedCapture> captures;
  std::map<ProcessKey, Census> censuses;  // the latest of each process
};

}  // namespace oomcast
