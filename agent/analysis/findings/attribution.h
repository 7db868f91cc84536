// Splits a domain's growth among the causes.
#pragma once

#include "agent/analysis/findings/cause_hold.h"
#include "agent/analysis/findings/episode.h"
#include "agent/analysis/findings/findings.h"

namespace oomcast {

class Attribution {
 public:
  // `growth` is that of the domain over `window`.
  Attribution(const Scene& scene, DomainPoints window, const Parts& growth);

  // The cause that explains most.
  [[nodiscard]] Cause leader() const { return leader_; }
  [[nodiscard]] CauseStanding standing_of(Cause cause) const;

  // The growth that a cause stands for.
  [[nodiscard]] double bytes_of(Cause cause) const;

  // Whether the shared memory that grows is PyTorch's. True if it has not been surveyed.
  [[nodiscard]] bool shmem_is_tensors() const;

  // The threads of a process, if their number has risen enough to explain its growth.
  [[nodiscard]] std::optional<CountChange> piled_up_threads(const Member& member) const;

 private:
  // The memory that a cause is one explanation of.
  enum class Pool : uint8_t { workers, helpers, main, shmem, kernel, neighbours, other };

  [[nodiscard]] std::optional<Pool> pool_of(Cause cause) const;
  [[nodiscard]] double bytes_in(Pool pool) const;
  [[nodiscard]] Pool largest_of(std::initializer_list<Pool> pools) const;
  [[nodiscard]] Cause cause_in(Pool pool) const;
  [[nodiscard]] bool process_count_grows() const;
  [[nodiscard]] bool threads_pile_up(Pool pool) const;

  const Scene& scene_;
  DomainPoints window_;
  Parts growth_;
  double helpers_ = 0;  // these three split growth_.workers and growth_.main by duty
  double workers_ = 0;
  double main_ = 0;
  ShmemKinds shmem_;  // the growth of each kind
  Pool largest_ = Pool::other;
  Cause leader_ = Cause::unknown;
};

}  // namespace oomcast
