// What is done inside a job under `oomcast run` to keep it, or its work, from the kill.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/enum_names.h"

namespace oomcast {

// The exit status by which a job asks to be started again: EX_TEMPFAIL.
inline constexpr int kRestartStatus = 75;

// One rescue, or in a snapshot one report of how far it has got.
struct Rescue {
  enum class Kind : uint8_t { save, workers, restart, last = restart };
  enum class State : uint8_t {
    unanswered,  // oomcast has asked for it
    told,        // the job has taken the request; of a restart, it has stopped
    begun,       // the save is being written, the old workers exit, or the command runs again
    done,        // the checkpoint is whole, or the training goes on
    failed,      // or was not begun
    last = failed
  };

  Kind kind = Kind::save;
  State state = State::unanswered;
  double seconds = 0;           // since the job began
  std::optional<int64_t> step;  // that was saved, or at which a restart took the training up
  std::string path;
  std::string detail;          // how the job was told, why it failed, or who else made a checkpoint
  std::optional<double> cost;  // the seconds for which the training stood still

  // A job need not say that it has resumed, so a restart counts once the command runs again.
  [[nodiscard]] bool is_done() const {
    return state == State::done || (kind == Kind::restart && state == State::begun);
  }
  [[nodiscard]] bool is_checkpoint() const { return kind == Kind::save && state == State::done; }
  // One that the trainer has made by its own schedule, and that is newer than oomcast's.
  [[nodiscard]] bool is_trainers_own() const { return is_checkpoint() && !detail.empty(); }
};
constexpr std::string_view name_of(Rescue::Kind kind) {
  return nth(kind, "save", "workers", "restart");
}
constexpr std::string_view name_of(Rescue::State state) {
  return nth(state, "unanswered", "told", "begun", "done", "failed");
}

struct Rescues {
  struct Total {
    int64_t count = 0;  // of those that were done
    double cost = 0;
  };

  std::vector<Rescue> latest;  // oldest first
  std::array<Total, 3> totals;

  [[nodiscard]] const Total& of(Rescue::Kind kind) const {
    return totals.at(static_cast<size_t>(kind));
  }
};

// A rescue that has just been done, or has failed.
struct RescueNews {
  Rescue rescue;
  int64_t count = 0;  // of its kind that have been done
};

}  // namespace oomcast
