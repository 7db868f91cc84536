#include "agent/sources/python/heap/memory.h"

#include <algorithm>
#include <set>

#include "agent/base/text.h"
#include "agent/sources/procfs/maps.h"

namespace oomcast::heap {
namespace {

Region::Kind kind_of(const MapsEntry& mapping, const std::set<std::string_view>& code_files) {
  using enum Region::Kind;
  const std::string_view path = mapping.path;
  if (mapping.shared) {
    const bool in_memory = path.starts_with("/dev/shm/") || path.starts_with("/dev/zero") ||
                           path.starts_with("/memfd:") || path.starts_with("/SYSV");
    return in_memory ? shared : other;
  }
  if (!mapping.readable) return other;
  if (path.empty() || path == "[heap]" || path == "[stack]" || path.starts_with("[anon:"))
    return anonymous;
  if (!code_files.contains(path) || path.starts_with("/dev/")) return other;
  const bool is_library = has_substring(path, ".so") && !has_substring(path, "/lib-dynload/") &&
                          !has_substring(path, "/libpython");
  return is_library ? extension : interpreter;
}

std::string short_name_of(const MapsEntry& mapping) {
  constexpr std::string_view kPackages = "-packages/";
  const size_t at = mapping.path.rfind(kPackages);
  return std::string(at == std::string_view::npos ? mapping.file_name()
                                                  : mapping.path.substr(at + kPackages.size()));
}

}  // namespace

std::vector<Region> parse_regions(std::string_view maps) {
  const std::vector<MapsEntry> mappings = parse_maps(maps);
  std::set<std::string_view> code_files;
  for (const MapsEntry& mapping : mappings) {
    if (mapping.executable && mapping.path.starts_with('/')) code_files.insert(mapping.path);
  }
  std::vector<Region> regions;
  regions.reserve(mappings.size());
  for (const MapsEntry& mapping : mappings) {
    const Region::Kind kind = kind_of(mapping, code_files);
    regions.push_back({mapping.begin, mapping.end, kind, mapping.writable, mapping.executable,
                       kind <= Region::Kind::extension ? short_name_of(mapping) : ""});
  }
  return regions;
}

// The pages are left uninitialised, so that only those in use take memory.
Memory::Memory(MemoryAccess access, size_t most_reads)
    : access_(std::move(access)),
      reads_left_(most_reads),
      slots_(kCachedPages),
      pages_(std::make_unique_for_overwrite<std::array<Page, kCachedPages>>()) {}

void Memory::load(Address page, size_t index) {
  const Address begin = page * kPageBytes;
  const bool allowed = reads_left_ > 0 && kind_at(begin) <= Region::Kind::extension;
  reads_left_ -= allowed ? 1 : 0;
  slots_[index] = {page, allowed && access_.read_page(begin, (*pages_)[index])};
}

std::string Memory::bytes(Address address, size_t count) {
  std::string text;
  while (text.size() < count) {
    const Address at = address + text.size();
    const char* page = page_of(at);
    if (page == nullptr) break;
    text.append(page + at % kPageBytes,
                std::min(count - text.size(), kPageBytes - at % kPageBytes));
  }
  return text;
}

std::string Memory::c_string(Address address, size_t longest) {
  std::string text;
  for (char c = 0; text.size() < longest && (c = get<char>(address + text.size())) != 0;) text += c;
  return text;
}

PageWords Memory::words_of(Address page) {
  PageWords words{};
  if (const char* bytes = page_of(page)) std::memcpy(words.data(), bytes, kPageBytes);
  return words;
}

const Region* Memory::region_at(Address address) const {
  const std::vector<Region>& all = access_.regions;
  if (all.empty() || address < all.front().begin || address >= all.back().end) return nullptr;
  const auto found = std::ranges::upper_bound(all, address, {}, &Region::end);
  return found->begin <= address ? &*found : nullptr;
}

double Memory::resident_share(Address begin, uint64_t size) {
  constexpr uint64_t kProbes = 256;
  if (reads_left_ < 2 * kProbes) return 1;
  reads_left_ -= kProbes;
  double resident = 0;
  for (uint64_t i = 0; i < kProbes; ++i)
    resident += is_resident(begin + size / kProbes * i + size / kProbes / 2) ? 1 : 0;
  return resident / kProbes;
}

}  // namespace oomcast::heap
