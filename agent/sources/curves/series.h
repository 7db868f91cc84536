// Makes one curve in time order from the rows of a log, which may be those of several processes.
#pragma once

#include <map>

#include "agent/base/error.h"
#include "agent/model/curve.h"

namespace oomcast::curves {

// The points of the rows that have the same labels, in the file's order.
struct Series {
  std::vector<CurvePoint> points;
  std::optional<size_t> first_step_back;  // the position of a row that is earlier than the last
  std::optional<size_t> second_run;       // where the time goes back and then runs on

  void add(CurvePoint point, size_t position);

 private:
  double latest_ = 0;
  int rising_ = 0;  // rows in a row that rise, below `latest_`
  size_t rising_from_ = 0;
};

// By their labels, such as "host=a,rank=0".
using SeriesMap = std::map<std::string, Series>;

// Series that follow each other, as when a process is replaced, are joined. Those that overlap are
// added up if `sum` is set, and are an error otherwise.
Result<std::vector<CurvePoint>> join_series(SeriesMap&& all, bool sum);

// The number of levels that the points take in turn, as with ranks that have no label, or 1.
size_t levels_in_turn(const std::vector<CurvePoint>& points);

// Whether so many levels are likelier to be ranks than the steps of a cycle: there are only two, or
// the rows of a turn come nearly at once.
bool look_like_ranks(const std::vector<CurvePoint>& points, size_t levels);

}  // namespace oomcast::curves
