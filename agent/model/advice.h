// The evidence for a diagnosis and its remedies, as values. exporters/text/advice.h words them.
// The kinds are in advice_kinds.h, so that a new one rebuilds only what chooses and words it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace oomcast {

// One observation.
struct Evidence {
  enum class Kind : uint8_t;

  Kind kind{};
  double bytes = 0;
  double limit = 0;
  double total = 0;
  std::optional<double> period;  // seconds
  int32_t count_before = 0;
  int32_t count = 0;
  std::string text;
};

// What a job is known to use. Advice names nothing else.
struct Software {
  bool python = false;
  bool torch = false;
  bool loader = false;  // a DataLoader with workers
};

// One thing to change. The number of workers that fit is the diagnosis's.
struct Remedy {
  enum class Kind : uint8_t;

  Kind kind{};
  double bytes = 0;
  bool per_rank = false;  // several ranks have workers, so a number of workers is for each rank
  std::string text;
  std::optional<double> period;  // seconds
  Software uses;
};

}  // namespace oomcast
