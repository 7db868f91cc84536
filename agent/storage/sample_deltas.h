// A snapshot as its differences from the one before, which is how a recording stores it.
//
// A process is stored in full when it is new, or when anything but its figures has changed. After
// that each figure is a column with one number for each process: the change since the last sample,
// or the change of that change, whichever is smaller. Nothing is rounded.
//
// Up to version 2 a frame holds its snapshot whole. From version 3 it starts with a zero byte, and
// sample_deltas.cpp gives the rest. A new figure of a process needs no change here, but the process
// is then stored in full whenever that figure changes. A column for it needs a new version.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/error.h"
#include "agent/model/snapshot.h"

namespace oomcast {

inline constexpr size_t kFigures = 24;  // of a process

// One figure of every process. The arithmetic wraps around, so no stored number can overflow it.
struct FigureColumn {
  std::vector<uint64_t> offsets;  // from the value that was stored in full
  std::vector<uint64_t> steps;    // the last change
  bool moves = false;             // for the decoder: whether any of those may be other than 0
};

class SampleEncoder {
 public:
  std::string encode(const Snapshot& snapshot);

 private:
  struct Base {
    int32_t index = 0;
    std::string without_figures;
    std::array<uint64_t, kFigures> figures{};
  };

  std::map<ProcessKey, Base> bases_;
  std::array<FigureColumn, kFigures> columns_;
};

// Also reads the whole snapshots of earlier versions.
class SampleDecoder {
 public:
  // Without `with_processes`, the decoder is good for outline() and process_count() alone.
  explicit SampleDecoder(bool with_processes = true) : with_processes_(with_processes) {}

  Result<> advance(std::string_view payload);

  // The sample without its processes.
  [[nodiscard]] const Snapshot& outline() const { return outline_; }
  [[nodiscard]] size_t process_count() const { return count_; }
  [[nodiscard]] const std::vector<ProcessSample>& ended() const { return ended_; }

  [[nodiscard]] Snapshot snapshot() const;

 private:
  Result<> rearrange(const std::vector<int32_t>& origins, std::vector<ProcessSample> in_full);

  bool with_processes_;
  Snapshot outline_;
  size_t count_ = 0;
  std::vector<ProcessSample> bases_;
  std::vector<ProcessSample> ended_;
  std::array<FigureColumn, kFigures> columns_;
};

}  // namespace oomcast
