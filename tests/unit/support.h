// Scratch folders, and simulated jobs for the analysis.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <regex>
#include <stdexcept>
#include <string>

#include "agent/analysis/analyzer.h"
#include "agent/base/error.h"
#include "agent/base/units.h"
#include "agent/storage/history_payload.h"

namespace oomcast::test {

class Scratch {
 public:
  explicit Scratch(const std::map<std::string, std::string>& files = {}) {
    std::string name = std::filesystem::temp_directory_path() / "oomcast-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("mkdtemp");
    path = name;
    for (const auto& [file, text] : files) write(file, text);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((path / file).parent_path());
    std::ofstream(path / file, std::ios::binary) << text;
  }

  std::filesystem::path path;
};

// The value, or an exception that fails the test.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().line());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <typename T>
T must(std::optional<T> value) {
  if (!value) throw std::runtime_error("expected a value");
  return std::move(*value);
}

inline Analyzer after_restart(const Analyzer& analyzer) {
  return Analyzer(must(decode_history(encode_history(analyzer.history()))));
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A summary with each of its rows on one line.
inline std::string unwrapped(const std::string& text) {
  return std::regex_replace(text, std::regex("\n {17}"), " ");
}

inline int64_t mib(double count) {
  return static_cast<int64_t>(count * kMiB);
}

inline int64_t ns(double seconds) {
  return static_cast<int64_t>(seconds * 1e9);
}

// MiB on top of a 200 MiB trainer. `workers` and `cow` are shared out among the workers.
struct Usage {
  double main = 0;
  double workers = 0;
  double cow = 0;
  double shmem = 0;
  double neighbour = 0;
  int32_t epoch = 0;  // each has workers of its own
  double epoch_seconds = 0;

  [[nodiscard]] double total() const { return 200 + main + workers + cow + shmem + neighbour; }
};

// A simulated trainer with four forked workers, alone with one neighbour in cgroup /job.
struct Job {
  std::function<Usage(double t)> usage;
  double limit = 1000;
  double inherited = 200;  // by each worker

  [[nodiscard]] Snapshot at(double t) const {
    const Usage now = usage(t);
    Snapshot snapshot{.time_ns = ns(1000 + t), .unix_ns = ns(1.7e9 + t)};
    ProcessSample trainer{.key = {100, ns(990)}, .cgroup = "/job"};
    trainer.facts = {
        .comm = "python", .program = "train.py", .command = Command::python, .torch = true};
    trainer.memory.anon = trainer.memory.max_rss = mib(200 + now.main);
    snapshot.processes.push_back(trainer);
    for (int32_t i = 1; i <= 4; ++i) {
      ProcessSample& worker = snapshot.processes.emplace_back(trainer);
      worker.key = {100 + 4 * now.epoch + i, ns(999 + now.epoch * now.epoch_seconds) + i};
      worker.parent = trainer.key;
      worker.facts.forked = worker.facts.worker_handlers = worker.counted_from_start = true;
      worker.inherited = mib(inherited);
      worker.cow_copied = mib(now.cow / 4);
      worker.memory.anon = worker.memory.max_rss = mib(inherited + now.workers / 4);
    }
    snapshot.neighbours.push_back({.key = {50, 1},
                                   .facts = {.comm = "logger"},
                                   .cgroup = "/job",
                                   .memory = {.anon = mib(now.neighbour)}});
    snapshot.domains.push_back({.cgroup = "/job",
                                .id = 1,
                                .limit = mib(limit),
                                .anon = mib(now.total() - now.shmem),
                                .shmem = mib(now.shmem)});
    return snapshot;
  }

  // The job's domain at each sample before `until`.
  [[nodiscard]] std::map<double, DomainState> run(double until, double interval = 1) const {
    Analyzer analyzer;
    std::map<double, DomainState> states;
    for (int i = 0; i * interval < until; ++i) {
      states[i * interval] = analyzer.add(at(i * interval)).domains.front();
    }
    return states;
  }
};

inline const Job kLeak{[](double t) { return Usage{.main = 10 * t}; }};

}  // namespace oomcast::test
