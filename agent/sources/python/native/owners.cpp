#include "agent/sources/python/native/owners.h"

#include <algorithm>
#include <unordered_set>

#include "agent/model/known_libraries.h"
#include "agent/sources/python/native/rust_values.h"

namespace oomcast::heap {
namespace {

constexpr size_t kMostSearchedPages = 16'384;
constexpr size_t kMostBuffers = 512;
constexpr uint64_t kSmallestBuffer = 512;
constexpr size_t kFewestBuffers = 3;  // of one owner, that can stand for those on unread pages
constexpr size_t kMostOwners = 24;

}  // namespace

std::optional<Owners::Lead> Owners::lead_of(Address pointer) {
  const Region* region = memory_.region_at(pointer);
  if (region == nullptr || region->kind != Region::Kind::extension) return std::nullopt;
  const auto [entry, added] = serves_others_.try_emplace(region->file);
  if (added) entry->second = serves_other_libraries(region->file);
  if (entry->second) return std::nullopt;
  return Lead(region->file, classes_.of_table(pointer).empty() ? 0 : pointer);
}

// The class of the object that it points to.
std::optional<Owners::Lead> Owners::lead_of_target(Address pointer) {
  if (memory_.kind_at(pointer) != Region::Kind::anonymous) return std::nullopt;
  const auto lead = lead_of(memory_.get(pointer));
  return lead && lead->second != 0 ? lead : std::nullopt;
}

// Classes say more than other pointers, and those more than what the page's pointers lead to.
bool Owners::add_page(const PageWords& words, double bytes) {
  constexpr size_t kMostFollowed = 4;
  std::vector<Lead> classes;
  std::vector<Lead> files;
  std::vector<Address> onward;
  size_t to_interpreter = 0;
  for (const Address word : words) {
    const Region::Kind kind = memory_.kind_at(word);
    if (kind == Region::Kind::anonymous && word % kWord == 0) onward.push_back(word);
    to_interpreter += kind == Region::Kind::interpreter ? 1 : 0;
    if (const auto lead = kind == Region::Kind::extension ? lead_of(word) : std::nullopt)
      (lead->second != 0 ? classes : files).push_back(*lead);
  }
  if (to_interpreter > 2 * (classes.size() + files.size())) return true;
  std::vector<Lead> leads = classes.empty() ? files : classes;
  if (leads.empty() && onward.size() >= kMostFollowed) {
    for (size_t i = 0; i < kMostFollowed; ++i) {
      if (const auto lead = lead_of_target(onward[i * onward.size() / kMostFollowed]))
        leads.push_back(*lead);
    }
  }
  for (const Lead& lead : leads) in_pages_[lead] += bytes / static_cast<double>(leads.size());
  return !leads.empty();
}

// Of the small object that has this word. Without malloc's headers, its start is known only by a
// virtual table.
std::optional<Owners::Lead> Owners::lead_of_holder(const PageWords& words, size_t index) {
  constexpr size_t kNearby = 8;
  const auto object = glibc_.is_in_use()
                          ? GlibcHeap::allocation_around(words, index)
                          : GlibcHeap::WordRange{index - std::min(index, kNearby), index};
  if (!object) return std::nullopt;
  std::optional<Lead> file;
  for (size_t i = object->end; i-- > object->first;) {
    const auto lead = lead_of(words[i]);
    if (lead && lead->second != 0 && i < index) return lead;
    if (lead && glibc_.is_in_use()) file = Lead(lead->first, 0);
  }
  for (size_t i = object->first; !file && glibc_.is_in_use() && i < object->first + 2; ++i) {
    if (i != index) file = lead_of_target(words[i]);
  }
  return file;
}

// A pool keeps no size in front of a buffer, but its owner mostly has its end or its length
// after the pointer.
uint64_t Owners::size_of_buffer(const PageWords& words, size_t index, Address table) {
  constexpr size_t kNearby = 3;
  constexpr Address kLargestAlignment = 64;  // which a library makes itself, within the allocation
  const Address buffer = words[index];
  for (Address start = buffer; start + kLargestAlignment >= buffer; start -= 16) {
    if (const uint64_t size = glibc_.size_at(start); size > buffer - start) return size;
  }
  if (glibc_.holds(buffer)) return 0;
  const Region* region = memory_.region_at(buffer);
  for (size_t i = index + 1; region != nullptr && i <= index + kNearby && i < kPageWords; ++i) {
    if (words[i] > buffer && words[i] <= region->end && i == index + 1) return words[i] - buffer;
    if (words[i] >= kSmallestBuffer && words[i] <= region->end - buffer &&
        memory_.region_at(words[i]) == nullptr)
      return words[i] * std::max<uint64_t>(element_bytes(classes_.of_table(table)), 1);
  }
  return 0;
}

// Visits the wanted pointers in use until `visit` returns false. Returns how many pages each one
// that was read stands for.
double Owners::search(const ResidentPages& searched, const auto& is_wanted, const auto& visit) {
  const std::vector<Address> pages = searched.sample(kMostSearchedPages);
  size_t read = 0;
  // The step is a prime, so that the pages read before the search ends are spread over all.
  for (bool goes_on = true; goes_on && read < pages.size() && !memory_.is_exhausted(); ++read) {
    const Address page = pages[read * 104'729 % pages.size()];
    const PageWords words = memory_.words_of(page);
    std::optional<GlibcHeap::FreeWords> free;
    for (size_t i = 0; i < kPageWords; ++i) {
      if (words[i] % 16 != 0 || !is_wanted(words[i])) continue;
      if (!free) free = glibc_.free_in(page, words);
      if (!free->words[i]) goes_on = visit(page, words, i);
    }
  }
  return searched.weight() * static_cast<double>(searched.count()) /
         std::max(static_cast<double>(read), 1.0);
}

// An object that shows no owner either, such as an array of pointers, is looked for in its turn.
double Owners::add_buffers(const ResidentPages& gained, const ResidentPages& searched,
                           double bytes) {
  std::unordered_set<Address> owned;
  std::unordered_map<Address, std::pair<Address, double>> unowned;  // with their object and size
  std::map<Lead, std::pair<size_t, double>> found;                  // buffers, and their bytes
  const auto add = [&](const Lead& lead, double size) {
    ++found[lead].first;
    found[lead].second += size;
  };
  const auto is_new = [&](Address at) { return gained.contains(at) && !owned.contains(at); };
  const double weight = search(searched, is_new, [&](Address page, const auto& words, size_t i) {
    if (words[i] - page < kPageBytes) return true;
    const auto lead = lead_of_holder(words, i);
    const auto object = GlibcHeap::allocation_around(words, i);
    if (!lead && (!object || !glibc_.is_in_use() || unowned.size() == kMostBuffers)) return true;
    const auto size = static_cast<double>(size_of_buffer(words, i, lead ? lead->second : 0));
    if (size < kSmallestBuffer) return true;
    if (lead) {
      owned.insert(words[i]);
      add(*lead, std::min(size, bytes));
    } else if (object && size >= kPageBytes) {
      unowned[words[i]] = {page + object->first * kWord, std::min(size, bytes)};
    }
    return owned.size() < kMostBuffers;
  });
  std::unordered_map<Address, double> objects;
  double open = 0;
  for (const auto& [buffer, kept] : unowned) {
    if (owned.contains(buffer)) continue;
    objects[kept.first] += kept.second;
    open += kept.second * weight;
  }
  if (open > bytes / 4) {
    const auto is_open = [&](Address at) { return objects.contains(at); };
    search(searched, is_open, [&](Address, const auto& words, size_t i) {
      if (const auto lead = lead_of_holder(words, i))
        add(*lead, objects.extract(words[i]).mapped());
      return !objects.empty();
    });
  }
  std::map<Lead, double> estimates;
  for (const auto& [lead, buffers] : found) {
    const auto [count, size] = buffers;
    estimates[lead] = size * (count < kFewestBuffers ? 1 : weight);
  }
  return add_at_most(estimates, bytes);
}

double Owners::add_rust_values(const ResidentPages& gained, std::vector<LibraryValue> objects,
                               double bytes) {
  std::ranges::copy(thread_variables(memory_, glibc_), std::back_inserter(objects));
  RustValues values(memory_, glibc_, gained);
  std::map<Lead, double> estimates;
  for (const auto& [file, address, size, weight] : objects) {
    const double owned = weight * values.owned_by(address, size);
    if (owned > 0) estimates[{file, 0}] += std::min(owned, bytes);
  }
  return add_at_most(estimates, bytes);
}

double Owners::add_at_most(const std::map<Lead, double>& estimates, double bytes) {
  double sum = 0;
  for (const auto& [lead, part] : estimates) sum += part;
  for (const auto& [lead, part] : estimates) in_buffers_[lead] += part * std::min(bytes / sum, 1.0);
  return std::min(sum, bytes);
}

// A library's zeroed variables are at the start of the anonymous mapping after its file.
std::string Owners::pool_of(const Region& region) {
  constexpr Address kMostVariables = 4 << 20;
  const std::vector<Region>& regions = memory_.regions();
  for (size_t i = 0; i + 1 < regions.size(); ++i) {
    const Region& data = regions[i];
    if (!data.writable || data.kind != Region::Kind::extension || !has_own_pool(data.file))
      continue;
    if (!glibc_.is_in_use() && replaces_malloc(data.file)) return data.file;
    const Region& next = regions[i + 1];
    const bool has_zeroed =
        next.begin == data.end && next.kind == Region::Kind::anonymous && &next != &region;
    const Address end = std::min(has_zeroed ? next.end : data.end, data.begin + kMostVariables);
    const auto is_inside = [&](Address word) { return word >= region.begin && word < region.end; };
    for (Address page = data.begin; page < end; page += kPageBytes) {
      if (memory_.is_resident(page) && std::ranges::any_of(memory_.words_of(page), is_inside))
        return data.file;
    }
  }
  return "";
}

std::vector<NativeOwner> Owners::largest() {
  std::map<std::tuple<std::string_view, std::string, bool>, double> sums;
  for (const auto* leads : {&in_pages_, &in_buffers_}) {
    for (const auto& [lead, bytes] : *leads) {
      const auto& [file, table] = lead;
      sums[{file, readable_class(classes_.of_table(table)), leads == &in_buffers_}] += bytes;
    }
  }
  std::vector<NativeOwner> owners;
  for (const auto& [key, bytes] : sums) {
    const auto& [file, type, of_buffers] = key;
    owners.push_back({std::string(file), type, static_cast<int64_t>(bytes), of_buffers});
  }
  std::ranges::stable_sort(owners, std::greater(), &NativeOwner::bytes);
  // A large library has hundreds of classes. The small ones count for their file alone.
  std::map<std::string, int64_t> rest;
  for (; owners.size() > kMostOwners; owners.pop_back())
    rest[owners.back().file] += owners.back().bytes;
  for (const auto& [file, bytes] : rest) {
    if (bytes >= owners[kMostOwners - 1].bytes && owners.size() < 2 * kMostOwners)
      owners.push_back({file, "", bytes});
  }
  return owners;
}

}  // namespace oomcast::heap
