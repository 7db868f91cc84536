#include "agent/analysis/findings/native_holders.h"

#include <algorithm>

#include "agent/base/units.h"

namespace oomcast {
namespace {

// Shares of a sample's growth. A holder needs the first in both samples, and is sure with the
// second.
constexpr double kLeastNativeShare = 0.2;
constexpr double kSureShare = 0.5;
// A row with classes also gets the rest of its library, if it has this share of that rest.
constexpr double kLeastClassShare = 0.1;

// The owners of one row of the table, or of one file that has no row.
struct Finding {
  const KnownHolder* known = nullptr;
  NativeOwner largest;
  std::string type;  // of the largest that has one
  double bytes = 0;
  double unmarked = 0;  // of those: they show no owner, but the row's recorder is on

  [[nodiscard]] bool is_for_classes() const { return known != nullptr && *known->classes != 0; }
  [[nodiscard]] bool is_same(const Finding& other) const {
    return known != nullptr && other.known != nullptr
               ? std::string_view(known->what) == other.known->what
               : largest.file == other.largest.file;
  }
};

bool is_part_of(const Finding& rest, const Finding& classes) {
  return !rest.is_for_classes() && classes.is_for_classes() &&
         classes.bytes >= kLeastClassShare * rest.bytes &&
         (rest.known == nullptr || rest.known->is_guess || *rest.known->handle == 0) &&
         (rest.largest.file == classes.largest.file ||
          library_of(rest.largest.file) == classes.known->library);
}

std::vector<Finding> findings_in(const NativeSample& sample, std::span<const Handle> handles) {
  std::vector<NativeOwner> owners = sample.owners;
  if (!sample.pool.empty() && !replaces_malloc(sample.pool))
    owners.push_back({sample.pool, "", sample.in_pool, true});
  std::ranges::stable_sort(owners, std::greater(), &NativeOwner::bytes);
  std::vector<Finding> findings;
  for (const NativeOwner& owner : owners) {
    const Finding next{known_holder(owner, handles), owner};
    auto found = std::ranges::find_if(findings, [&](const Finding& one) {
      return (one.known == nullptr) == (next.known == nullptr) && one.is_same(next);
    });
    if (found == findings.end()) found = findings.insert(found, next);
    found->bytes += static_cast<double>(owner.bytes);
    if (found->type.empty() && !owner.type.starts_with("std::")) found->type = owner.type;
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  for (Finding& rest : findings) {
    const auto whole =
        std::ranges::find_if(findings, [&](auto& one) { return is_part_of(rest, one); });
    if (whole != findings.end()) whole->bytes += std::exchange(rest.bytes, 0);
  }
  for (const Handle& handle : handles) {
    const KnownHolder* known = row_of_handle(handle.type);
    if (known == nullptr || *known->none_while_on == 0) continue;
    auto found = std::ranges::find(findings, known, &Finding::known);
    if (found == findings.end()) found = findings.insert(found, {known});
    found->bytes += found->unmarked = static_cast<double>(sample.plain);
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

// Pages that only took the place of others are no growth. A share is sure to be growth only as far
// as it exceeds them.
double lasting_share(double bytes, const NativeSample& sample) {
  const auto gained = static_cast<double>(std::max<int64_t>(sample.gained, 1));
  const double growth = std::clamp(static_cast<double>(sample.growth), 1.0, gained);
  return std::min((bytes - (gained - growth)) / growth, 1.0);
}

// Free memory grows only where new requests are larger than its chunks, or come to another arena.
MallocChange change_for(const FreeMemory& free, const std::vector<std::string>& settings) {
  constexpr int32_t kFewArenas = 2;
  const auto has_most = [&](int64_t part) { return part > free.bytes / 2; };
  const auto is_set = [&](std::string_view name) { return std::ranges::count(settings, name) > 0; };
  if (has_most(free.in_large_chunks) && !is_set(kMmapThreshold))
    return MallocChange::mmap_threshold;
  if (has_most(free.in_thread_arenas) && free.arenas > kFewArenas && !is_set(kArenaMax))
    return MallocChange::arena_max;
  return has_most(free.in_whole_pages) ? MallocChange::trim : MallocChange::none;
}

Holder holder_for(const Finding& found, std::span<const Handle> handles) {
  const std::string& file = found.largest.file;
  const Handle* handle = found.known != nullptr ? handle_of(*found.known, handles) : nullptr;
  const NativeSign sign = found.unmarked > found.bytes / 4 ? NativeSign::recorder
                          : found.largest.of_buffers       ? NativeSign::buffers
                          : found.type.empty()             ? NativeSign::pointers
                                                           : NativeSign::classes;
  return {
      .objects = {.name = found.known != nullptr ? found.known->what : file,
                  .type = found.type,
                  .keeping = Keeping::native,
                  .scope = Scope::none,
                  .library = file},
      .native = NativeBasis{
          .sign = sign, .known = found.known, .variable = handle != nullptr ? handle->name : ""}};
}

}  // namespace

std::vector<Holder> native_holders(const Census& census, const ProcessRef& process, double rate) {
  if (census.native.size() < 2) return {};
  const NativeSample& earlier = census.native.end()[-2];
  const NativeSample& last = census.native.back();
  const auto gained = static_cast<double>(std::max<int64_t>(last.gained, 1));
  if (rate <= 0)
    rate =
        static_cast<double>(last.growth) / std::max(to_seconds(last.time_ns - last.from_ns), 1.0);
  std::vector<Holder> holders;
  const auto add = [&](Holder holder, double bytes_before, double bytes) {
    const double least = std::min(lasting_share(bytes_before, earlier), lasting_share(bytes, last));
    if (least < kLeastNativeShare || !holder.native) return;
    holder.process = process;
    holder.bytes_per_second = std::min(bytes / gained, 1.0) * rate;
    holder.native->gained = gained;
    holder.native->bytes = std::min(bytes, gained);
    holder.native->is_sure = least >= kSureShare && holder.native->sign != NativeSign::recorder;
    holders.push_back(std::move(holder));
  };
  // Memory is also free just after a collection, so every sample must show it. No setting ends
  // growth of which most is in use.
  const auto is_much_free = [](const NativeSample& sample) {
    return sample.free &&
           lasting_share(static_cast<double>(sample.free->bytes), sample) >= kLeastNativeShare;
  };
  if (earlier.free && last.free && 2 * last.free->bytes > last.gained &&
      std::ranges::all_of(census.native, is_much_free)) {
    add({.objects = {.name = "glibc's malloc",
                     .keeping = Keeping::allocator,
                     .scope = Scope::none,
                     .library = "libc.so.6"},
         .native = NativeBasis{.sign = NativeSign::free_chunks,
                               .change = change_for(*last.free, census.malloc_settings)}},
        static_cast<double>(earlier.free->bytes), static_cast<double>(last.free->bytes));
  }
  const std::vector<Finding> before = findings_in(earlier, census.handles);
  for (const Finding& found : findings_in(last, census.handles)) {
    const auto same = std::ranges::find_if(before, [&](auto& one) { return one.is_same(found); });
    if (same != before.end()) add(holder_for(found, census.handles), same->bytes, found.bytes);
  }
  std::ranges::stable_sort(holders, std::greater(), &Holder::bytes_per_second);
  return holders;
}

UnownedMemory unowned_memory(const Census& census) {
  if (census.native.empty()) return {};
  const NativeSample& last = census.native.back();
  UnownedMemory memory{.gained = static_cast<double>(last.gained)};
  if (replaces_malloc(last.pool)) memory.allocator = last.pool;
  if (last.free && last.free->is_complete) memory.free = static_cast<double>(last.free->bytes);
  return memory;
}

}  // namespace oomcast
