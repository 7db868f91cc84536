// Decides which signals and exits were kills for lack of memory, by whom, and what had run out.
#pragma once

#include "agent/model/snapshot.h"

namespace oomcast {

class Strikes {
 public:
  // `kills` are the kernel's, and the signals that the probes saw sent to watched processes. With
  // no probes, a kill by another killer is inferred from an exit. Call once a sample.
  std::vector<KillEvent> judge(std::vector<KillEvent> kills, const Snapshot& snapshot,
                               bool has_probes);

 private:
  // A domain at the sample before.
  struct Earlier {
    DomainSample sample;
    int64_t rise = 0;  // the most that it has lately gained from one sample to the next
    int age = 0;       // in samples; above 0 while a victim that is slow to exit is waited for

    [[nodiscard]] bool is_due() const;
  };

  [[nodiscard]] const Earlier* fullest(const ProcessSample& victim,
                                       std::optional<Killer> killer) const;
  [[nodiscard]] bool judge_signal(KillEvent& kill, const Snapshot& snapshot) const;
  void infer_from_exits(const Snapshot& snapshot, std::vector<KillEvent>& kills) const;
  void remember(const Snapshot& snapshot, bool found_kill);

  std::vector<Earlier> earlier_;
  std::vector<KillEvent> kernel_kills_;  // the latest ones
  std::optional<KillEvent> ray_kill_;    // the latest
};

}  // namespace oomcast
