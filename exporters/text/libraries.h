// What is known of the libraries that keep memory: how each is recognised, and what to do about it.
#pragma once

#include <optional>
#include <string>

#include "agent/model/census.h"

namespace oomcast {

// Whole sentences. Empty unless a known library keeps the objects.
std::optional<std::string> library_remedy(const HeldObjects& held);

}  // namespace oomcast
