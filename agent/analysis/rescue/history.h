// Joins the reports of oomcast and of every rank into one entry for each rescue.
#pragma once

#include "agent/model/rescue.h"

namespace oomcast {

class RescueHistory {
 public:
  std::vector<RescueNews> add(const std::vector<Rescue>& reports);

  [[nodiscard]] const Rescues& rescues() const { return rescues_; }
  // Whether oomcast has asked for a save or for new workers. A job can do either by itself.
  [[nodiscard]] bool has_asked() const { return has_asked_; }

 private:
  Rescue* entry_for(const Rescue& report);
  void count(const Rescue& rescue, int sign);

  Rescues rescues_;
  bool has_asked_ = false;
};

// Whether the report says that processes exit, or have been replaced, to give their memory back.
bool frees_memory(const Rescue& report);

}  // namespace oomcast
