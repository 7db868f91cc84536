// A diagnosis's evidence and remedies as sentences. They may hold text from watched processes.
#pragma once

#include <string>

#include "agent/model/diagnosis.h"

namespace oomcast {

std::string evidence_text(const Diagnosis& diagnosis);
// The same without the holder, for where that gets a line of its own.
std::string observations_text(const Diagnosis& diagnosis);
std::string remedy_text(const Diagnosis& diagnosis);

}  // namespace oomcast
