// A domain's outcome in words.
#pragma once

#include <string>

#include "agent/model/recording_summary.h"

namespace oomcast::report {

// All of it may hold text from watched processes.
struct Verdict {
  std::string place;  // the domain
  std::string headline;
  std::string summary;
  std::string evidence;
  std::string remedy;
  std::string rescues;
};

Verdict verdict_on(const DomainSummary& summary);

// The verdict on the domain with the worst outcome, or why there is none.
Verdict verdict_on(const RecordingSummary& recording);

}  // namespace oomcast::report
