// The words for memory that native code or the allocator keeps. They may hold text from watched
// processes.
#pragma once

#include <string>

#include "agent/model/holder.h"

namespace oomcast {

// "XLA's compiled programs (libjax_common.so)".
std::string native_name(const HeldObjects& held, const NativeBasis& basis);

// How that is known, and how surely, in brackets.
std::string native_proof(const Holder& holder, const NativeBasis& basis);

// Whole sentences.
std::string native_remedy(const Holder& holder, const NativeBasis& basis, bool in_worker);
std::string unowned_sentence(const UnownedMemory& memory);
std::string unowned_remedy(bool in_worker);
std::string known_remedy(const KnownHolder& known, const std::string& name,
                         const std::string& matching);

// A library's file as it is shown: "libarrow.so", "PIL/_imaging.so".
std::string library_name(const std::string& file);

}  // namespace oomcast
