// What is known of the libraries that keep memory: how each is recognised, and what to do about it.
#pragma once

#include <span>
#include <string>

#include "agent/model/census.h"

namespace oomcast {

// A row is for native memory if it has `files` or `classes`, and for Python objects if it has a
// `name`. The patterns are those of the shell, with "|" between alternatives.
struct KnownHolder {
  const char* library = "";  // the same in all of its rows
  const char* what = "";     // the name of a native holder

  const char* files = "";    // any if empty
  const char* classes = "";  // C++ classes; if empty, the row is for all else in those files
  const char* handle = "";   // the type of a Python object that must exist too
  // An attribute of that object which is None just while it records. Memory that shows no owner is
  // then likely to be its records.
  const char* none_while_on = "";

  const char* name = "";
  const char* module = "*";
  const char* type = "*";
  Keeping keeping = Keeping::container;
  // Other code has such names too. So only an attribute is recognised, and only if its tensors keep
  // no graphs, which is the surer finding.
  bool is_common_name = false;

  // What keeps this memory in its turn is not known, so the remedy says where to look.
  bool is_guess = false;
  // {name} is the holder's name or the handle's, and {owner} the part of the matching name before
  // its last dot.
  const char* remedy = "";
};

// These three return null if no row matches.
const KnownHolder* known_holder(const NativeOwner& owner, std::span<const Handle> handles);
const KnownHolder* known_holder(const HeldObjects& held);
const Handle* handle_of(const KnownHolder& known, std::span<const Handle> handles);

// Of a sum of siblings, the name that the row matches; empty if there is none.
std::string matching_name(const KnownHolder& known, const HeldObjects& held);

// Null unless objects of the type are handles.
const KnownHolder* row_of_handle(const std::string& type);
// The library that a file is part of; empty if it is not known.
std::string_view library_of(const std::string& file);

// Pointers into such a file, as into the C++ runtime, do not show whose memory they are in.
bool serves_other_libraries(const std::string& file);
bool replaces_malloc(const std::string& file);
bool has_own_pool(const std::string& file);

}  // namespace oomcast
