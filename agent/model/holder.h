// A Python object, a library or the allocator that keeps the memory by which a process grows.
#pragma once

#include <optional>

#include "agent/model/identity.h"
#include "agent/model/known_libraries.h"

namespace oomcast {

// What shows whose the memory is.
enum class NativeSign : uint8_t {
  pointers,     // in it, into the library
  classes,      // the library's C++ objects are in it
  buffers,      // the library's objects point to it
  recorder,     // nothing in it, but a recorder of the library is on
  free_chunks,  // of malloc
};

// What makes glibc's malloc reuse its free memory or give it back.
enum class MallocChange : uint8_t { none, mmap_threshold, arena_max, trim };

// Why a library or the allocator is named.
struct NativeBasis {
  NativeSign sign = NativeSign::pointers;
  const KnownHolder* known = nullptr;
  std::string variable;  // through which the job uses the library
  MallocChange change = MallocChange::none;
  double gained = 0;  // by the process, in the last sample
  double bytes = 0;   // of that
  bool is_sure = false;
};

// What is known of growth that no Python object and no library accounts for.
struct UnownedMemory {
  double gained = 0;           // in the last sample
  std::optional<double> free;  // of that, in glibc's malloc
  std::string allocator;       // the file of another, whose mappings have it
};

struct Holder {
  ProcessRef process;
  HeldObjects objects;
  int64_t items = 0;
  double items_per_second = 0;
  // Empty where the sizes cannot be read. The holder is then named because its count follows the
  // growth.
  std::optional<double> bytes;
  std::optional<double> bytes_per_second;
  // How many processes of this role grow alike, such as all ranks. The figures above are of one.
  int32_t processes = 1;
  std::optional<double> share;        // of the diagnosed growth, in all of those processes together
  std::optional<NativeBasis> native;  // empty for Python objects

  // Whether the remedy can only say where to look.
  [[nodiscard]] bool is_vague() const {
    return native && objects.keeping == Keeping::native &&
           (native->known == nullptr || native->known->is_guess);
  }
  // Whether it is the user's variable, or something for which the remedy is known.
  [[nodiscard]] bool has_own_remedy() const {
    if (native) return !is_vague();
    return objects.scope != Scope::none && (objects.own || known_holder(objects) != nullptr);
  }
};

inline bool first_has_own_remedy(const std::vector<Holder>& holders) {
  return !holders.empty() && holders.front().has_own_remedy();
}

// What the censuses of one `oomcast blame` found.
struct HolderFindings {
  std::vector<Holder> holders;           // likeliest first
  double growth = 0;                     // of the processes meanwhile, in bytes
  double seconds = 0;                    // for which they were sampled
  bool runs_python = false;              // by a command line
  bool read = false;                     // a heap has been read
  std::optional<UnownedMemory> unowned;  // set once its libraries have been searched too
  bool gc_enabled = true;
  std::string problem;  // why a heap could not be read

  [[nodiscard]] bool has_grown() const { return growth >= 2 << 20; }
  // Growth can come in steps, and some holders show only after several censuses.
  [[nodiscard]] bool may_learn_more() const {
    if (holders.empty()) return read || (problem.empty() && runs_python);
    const Holder& first = holders.front();
    return first.is_vague() ||
           (first.objects.keeping == Keeping::container && first.objects.scope == Scope::none);
  }
};

}  // namespace oomcast
