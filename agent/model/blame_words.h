// The sentences about a Blame that diagnoses and views share. They may hold foreign text.
#pragma once

#include <string>

#include "agent/model/blame.h"

namespace oomcast {

std::string place_of(const StackFrame& frame);  // "/app/dataset.py:42 in __getitem__"
std::string place_of(const BlamedLine& line);   // "dataset.py:42 in __getitem__", "native code"

// "dataset.py:42 in __getitem__: 1.1 GiB copied, 93% of growth"
std::string blame_sentence(const Blame& blame, const BlamedLine& line);

// Empty unless a garbage collector is disabled.
std::string collector_fact(const Blame& blame);
std::string collector_remedy(bool in_workers);

}  // namespace oomcast
