#include "exporters/text/native.h"

#include <fmt/core.h>

#include "agent/base/text.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

std::string allocator_remedy(MallocChange change) {
  switch (change) {
    case MallocChange::mmap_threshold:
      return fmt::format(
          "Small objects lie between large freed ones, so malloc cannot reuse the gaps: run with "
          "{}=65536 in the environment.",
          kMmapThreshold);
    case MallocChange::arena_max:
      return fmt::format(
          "Each thread has a heap of its own, whose free memory the others cannot use: run with "
          "{}=1 in the environment.",
          kArenaMax);
    case MallocChange::trim:
      return "malloc gives these free pages back only when it is asked to: call "
             "ctypes.CDLL(\"libc.so.6\").malloc_trim(0) every few steps.";
    case MallocChange::none:
      break;
  }
  return "The free pieces are too small to be given back, so no setting helps: keep fewer small "
         "objects, or do the work in a process that is replaced now and then.";
}

std::string last_resort(bool in_worker) {
  return in_worker ? "Or let oomcast.data.DataLoader replace the workers in time."
                   : "If you need nothing that is kept, do the work in a process that is replaced "
                     "now and then, as with multiprocessing.Pool(maxtasksperchild=N).";
}

}  // namespace

std::string library_name(const std::string& file) {
  if (file.empty()) return file;
  const size_t base = file.rfind('/') + 1;
  const std::string stem = file.substr(0, file.find('.', base));
  return (stem.compare(base, 3, "lib") == 0 && stem.size() > base + 3 ? stem.substr(base) : stem) +
         ".so";
}

std::string native_name(const HeldObjects& held, const NativeBasis& basis) {
  if (held.keeping == Keeping::allocator)
    return fmt::format("free memory that {} has not given back", held.name);
  const std::string file = library_name(held.library);
  return fmt::format("{}{}",
                     basis.known == nullptr ? "native memory of " + file
                     : file.empty()         ? held.name
                                            : fmt::format("{} ({})", held.name, file),
                     basis.variable.empty() ? "" : " for " + basis.variable);
}

std::string native_proof(const Holder& holder, const NativeBasis& basis) {
  const std::string part =
      fmt::format("{} of the last {}", format_bytes(basis.bytes), format_bytes(basis.gained));
  const std::string& type = holder.objects.type;
  const std::string objects = type.empty() ? "its objects" : "objects such as " + type;
  const char* lead = basis.is_sure ? "" : "likely, not sure: ";
  switch (basis.sign) {
    case NativeSign::free_chunks:
      return fmt::format("({}{} are free, and the rest is in use)", lead, part);
    case NativeSign::buffers:
      return fmt::format("({}{} are buffers of {})", lead, part, objects);
    case NativeSign::classes:
      return fmt::format("({}{} have {})", lead, part, objects);
    case NativeSign::recorder:
      return fmt::format("({}it is recording, and {} show no other owner)", lead, part);
    case NativeSign::pointers:
      break;
  }
  return fmt::format("({}{} point into it)", lead, part);
}

std::string known_remedy(const KnownHolder& known, const std::string& name,
                         const std::string& matching) {
  return fmt::format(fmt::runtime(known.remedy), fmt::arg("name", name),
                     fmt::arg("owner", matching.substr(0, matching.rfind('.'))));
}

std::string native_remedy(const Holder& holder, const NativeBasis& basis, bool in_worker) {
  if (holder.objects.keeping == Keeping::allocator) {
    const bool much_is_used = basis.bytes < 0.75 * basis.gained;
    return allocator_remedy(basis.change) +
           (much_is_used ? " The part that is in use may go on growing." : "");
  }
  if (basis.known != nullptr)
    return known_remedy(*basis.known, basis.variable.empty() ? "A function" : basis.variable, "");
  return fmt::format(
      "No remedy is known for {}: look for its call that closes, clears or frees what you have "
      "used. {}",
      library_name(holder.objects.library), last_resort(in_worker));
}

std::string unowned_sentence(const UnownedMemory& memory) {
  const std::string lead = "No Python object grows with it";
  if (!memory.allocator.empty()) {
    return fmt::format(
        "{}. It is in the mappings of {}, where free memory cannot be told from used.", lead,
        library_name(memory.allocator));
  }
  if (!memory.free) return lead + ", so it is native memory or the allocator.";
  return fmt::format("{}, and nothing shows which library keeps it. Of the last {}, {} are free.",
                     lead, format_bytes(memory.gained), format_bytes(*memory.free));
}

std::string unowned_remedy(bool in_worker) {
  return "No exact remedy is known. Free each buffer that a C library returns, as through ctypes, "
         "and close what you open; `oomcast run --stacks` names the line that takes the memory. " +
         last_resort(in_worker);
}

}  // namespace oomcast
