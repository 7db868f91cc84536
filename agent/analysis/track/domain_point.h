// One point in a domain's history. An old point stands for several samples.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "agent/model/state.h"

namespace oomcast {

// The figures that are averaged over the samples of a point. Sizes are bytes.
struct Averages {
  double t = 0;
  double used = 0;
  double workers = 0;  // what all workers hold, which is given back when they exit
  double copies = 0;   // copy-on-write in the oldest generation of workers
  double loaded =
      0;  // cumulative: what trainers took while they started, less what exited ones held
};

// The sizes in a ShmemSurvey. `total` is 0 before the first survey.
struct ShmemKinds {
  float total = 0;
  float tensors = 0;
  float pinned = 0;
  float files = 0;
};

struct DomainPoint {
  double t = 0;       // of its last sample, as are the other figures unless they say otherwise
  uint8_t level = 0;  // it stands for 2 to the power of this many samples
  double used = 0;
  // The extremes since the point before, so that spikes and drops survive coarsening.
  double low = 0;
  double high = 0;
  double high_t = 0;
  double capacity = 0;
  Parts parts;
  int32_t children = 0;  // live workers and helpers
  double refaulted = 0;
  std::optional<Countdown> forecast;  // as it was published
  Averages mean;
  double generation = 0;  // when the oldest live worker started; 0 if there is none
  ShmemKinds shmem_kinds;

  void absorb(const DomainPoint& earlier) {
    low = std::min(low, earlier.low);
    if (earlier.high > high) {
      high = earlier.high;
      high_t = earlier.high_t;
    }
    for (const auto figure : {&Averages::t, &Averages::used, &Averages::workers, &Averages::copies,
                              &Averages::loaded}) {
      mean.*figure = (mean.*figure + earlier.mean.*figure) / 2;
    }
  }
};

using DomainPoints = std::span<const DomainPoint>;

inline size_t samples_in(DomainPoints points) {
  size_t count = 0;
  for (const DomainPoint& point : points) count += size_t{1} << point.level;
  return count;
}

}  // namespace oomcast
