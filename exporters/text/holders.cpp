#include "exporters/text/holders.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "agent/base/text.h"
#include "agent/model/advice_kinds.h"
#include "exporters/text/blame.h"
#include "exporters/text/names.h"
#include "exporters/text/native.h"

namespace oomcast {
namespace {

// "1,240".
std::string grouped(int64_t number) {
  std::string text = std::to_string(number);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(static_cast<size_t>(at), ",");
  return text;
}

// "11 a second", "4 a minute".
std::string pace(double per_second) {
  if (per_second >= 1) return grouped(std::llround(per_second)) + " a second";
  if (per_second * 60 >= 1) return fmt::format("{:.0f} a minute", per_second * 60);
  return fmt::format("{:.0f} an hour", std::max(per_second * 3600, 1.0));
}

// "1,240 Tensors", "12 bytes objects".
std::string counted(int64_t count, const std::string& type) {
  const char* ending = count == 1 ? "" : "s";
  if (type.empty()) return fmt::format("{} item{}", grouped(count), ending);
  const bool takes_an_s = !has_substring("sxh", type.substr(type.size() - 1)) && type != "str";
  return fmt::format("{} {}{}{}", grouped(count), type, takes_an_s ? "" : " object", ending);
}

std::string size_clause(const Holder& holder) {
  if (!holder.bytes_per_second)
    return "; their size cannot be read, but their number follows the growth";
  return ", about " + format_rate(*holder.bytes_per_second) +
         (holder.objects.shared ? " of shared memory" : "");
}

bool is_open_file(const std::string& type) {
  return type.ends_with("File") || type.ends_with("Reader") || type == "TextIOWrapper" ||
         type == "mmap";
}

std::string container_remedy(const HeldObjects& held) {
  const std::string& name = held.name;
  if (held.graphs) {
    return "The tensors in " + name +
           " keep their autograd graphs: unless backward() is still to run through them, store "
           "loss.item() or tensor.detach(). Clear it once they have been used.";
  }
  if (held.scope == Scope::none)
    return "No variable was found that leads to " + name + ", so no remedy is known.";
  if (!held.own) {
    return "A library keeps these objects in " + name +
           ". If they are results that wait for you, ask for more only as you take them. "
           "Otherwise look for its call that closes or resets them, once they have been used.";
  }
  if (held.slices) {
    return name +
           " has slices, and each keeps all of the larger array that it was cut from: store a "
           "clone() or copy() of the slice.";
  }
  if (is_open_file(held.item_type))
    return "Close each file in " + name + " once it has been read, and then remove it from there.";
  // From outside, a history, a backlog and a job's results look the same.
  return "Bound " + name +
         ": clear it, or remove old entries, once they have been used. If they wait to be "
         "processed, make what adds them wait, as "
         "queue.Queue(maxsize=N) does between threads. If they are needed at the end, write them "
         "to a file as they come. Drop them only if they are never read, or can be made again." +
         (held.shared ? " Cloning its tensors would only move them out of shared memory." : "");
}

// " in 2 ranks", or nothing for one process.
std::string processes_clause(const Holder& holder) {
  if (holder.processes <= 1) return "";
  const Role role = holder.process.identity.role;
  const char* noun = role == Role::trainer  ? "ranks"
                     : role == Role::worker ? "workers"
                                            : "processes";
  return fmt::format(" in {} {}", grouped(holder.processes), noun);
}

// The figures are those of one process.
std::string figures_phrase(const Holder& holder) {
  const HeldObjects& held = holder.objects;
  const std::string where = processes_clause(holder);
  const std::string what = holder_name(holder) + where;
  if (holder.native) return what + ": " + format_rate(holder.bytes_per_second.value_or(0));
  const std::string gain = pace(holder.items_per_second);
  switch (held.keeping) {
    case Keeping::array:
      return fmt::format("{} holds {}{} and gains {}", what, format_bytes(holder.bytes.value_or(0)),
                         held.capacity > 0 ? " of its " + bytes_text(held.capacity) : "",
                         format_rate(holder.bytes_per_second.value_or(0)));
    case Keeping::graph:
      return fmt::format("{} keeps an autograd graph that is {} operations deep and gains {}", what,
                         grouped(holder.items), gain);
    case Keeping::garbage:
    case Keeping::native:
      return fmt::format("{}{} are {}, and their number rises by {}{}",
                         counted(holder.items, held.type), where,
                         held.keeping == Keeping::garbage ? "in uncollected reference cycles"
                                                          : "kept by no Python variable",
                         gain, size_clause(holder));
    default:
      break;
  }
  const std::string has =
      what + " has " + counted(holder.items, held.item_type) +
      (held.capacity > 0 ? " of at most " + grouped(held.capacity) : std::string());
  if (holder.items_per_second <= 0)
    return has + ", about " + format_bytes(holder.bytes.value_or(0));
  return has + " and gains " + gain + size_clause(holder);
}

}  // namespace

std::string holder_name(const Holder& holder) {
  const HeldObjects& held = holder.objects;
  if (holder.native) return native_name(held, *holder.native);
  const bool hides_module = held.scope == Scope::attribute && !held.module.empty();
  return fmt::format("{} ({}{}{})", held.name, held.scope == Scope::local ? "a local " : "",
                     held.type, hides_module ? ", in " + held.module : "");
}

std::string holder_phrase(const Holder& holder) {
  std::string text = figures_phrase(holder);
  const bool is_sized = holder.bytes || holder.bytes_per_second;
  if (holder.processes > 1 && is_sized) text += " in each";
  if (holder.share) {
    text += fmt::format(", {}{:.0f}% of the growth", holder.processes > 1 ? "together " : "",
                        100 * std::clamp(*holder.share, 0.0, 1.0));
  }
  return holder.native ? text + " " + native_proof(holder, *holder.native) : text;
}

std::string holder_sentence(const Holder& holder) {
  return (holder.processes > 1 ? "" : role_name(holder.process) + ": ") + holder_phrase(holder);
}

std::string holder_remedy(const Holder& holder, bool in_worker, bool gc_enabled) {
  const HeldObjects& held = holder.objects;
  const std::string& name = held.name;
  if (holder.native) return native_remedy(holder, *holder.native, in_worker);
  if (held.capacity > 0 && held.keeping != Keeping::queue && held.keeping != Keeping::lru_cache) {
    return name +
           " has a fixed size and is filling: ask for the memory that it needs, or make it smaller "
           "if the job can do without its oldest contents.";
  }
  if (const KnownHolder* known = known_holder(held))
    return known_remedy(*known, name, matching_name(*known, held));
  switch (held.keeping) {
    case Keeping::container:
    case Keeping::lru_cache:
    case Keeping::cycle:
    case Keeping::allocator:
      break;
    case Keeping::queue:  // nothing that waits to be consumed may be dropped
      return name +
             " is filled faster than it is emptied: make its producer wait, with Queue(maxsize=N) "
             "and a put() that blocks, or speed up its consumer. If one thread does both, take "
             "items out before putting more in.";
    case Keeping::array:
      return name +
             " gets ever larger: write it to a file in pieces, and drop each piece that has been "
             "written or used.";
    case Keeping::graph:
      return name +
             " keeps the graph of every step: add loss.item() to a running total, and "
             "detach() a carried state after the backward() that needs it.";
    case Keeping::garbage:
      if (!gc_enabled) return enable_gc_sentence(in_worker);
      return "The collector runs too rarely for objects of this size: call gc.collect() every few "
             "steps, or break the cycle in " +
             held.type + ".";
    case Keeping::native:
      return "Native code keeps these objects: look for the library call that registers each " +
             held.type + ". No more exact remedy is known.";
  }
  return container_remedy(held);
}

std::string holders_text(const HolderFindings& found) {
  std::string text;
  for (const Holder& holder : found.holders) text += printable(holder_sentence(holder)) + "\n";
  if (!found.holders.empty()) {
    const Holder& first = found.holders.front();
    const bool in_worker = first.process.identity.role == Role::worker;
    return text + "Remedy: " + printable(holder_remedy(first, in_worker, found.gc_enabled)) + "\n";
  }
  const std::string within = " in " + format_duration(found.seconds) + ". ";
  if (!found.has_grown())
    return "Memory did not grow" + within + "For slow growth, give a longer --duration.\n";
  const std::string grew = "Memory grew by " + format_bytes(found.growth) + within;
  if (found.unowned) return grew + printable(unowned_sentence(*found.unowned)) + "\n";
  return grew + (found.read ? "No holder was found in that time; give a longer --duration.\n"
                            : "No Python heap was seen to grow, so no holder is known.\n");
}

std::string progress_text(const HolderFindings& found) {
  if (!found.has_grown()) return "memory has not grown yet";
  return "memory has grown by " + format_bytes(found.growth) + ", and its holder is not clear yet";
}

std::string census_sentence(const Evidence& evidence, const Diagnosis& diagnosis) {
  switch (evidence.kind) {
    case Evidence::Kind::holder:
      return diagnosis.holders.empty() ? "" : holder_sentence(diagnosis.holders.front()) + ".";
    case Evidence::Kind::no_holder:
      return unowned_sentence(diagnosis.unowned.value_or(UnownedMemory()));
    case Evidence::Kind::heap_gc_disabled:
      return "Its garbage collector is disabled.";
    default:
      return "Its Python heap cannot be read: " + evidence.text + ".";
  }
}

std::string census_remedy(const Remedy& remedy, const Diagnosis& diagnosis) {
  if (remedy.kind == Remedy::Kind::find_native || diagnosis.holders.empty())
    return unowned_remedy(diagnosis.cause == Cause::worker_growth);
  const Holder& holder = diagnosis.holders.front();
  const bool gc_enabled = std::ranges::count(diagnosis.evidence, Evidence::Kind::heap_gc_disabled,
                                             &Evidence::kind) == 0;
  return holder_remedy(holder, holder.process.identity.role == Role::worker, gc_enabled);
}

}  // namespace oomcast
