#include "agent/sources/python/interpreter.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "agent/base/file.h"
#include "agent/sources/procfs/maps.h"
#include "agent/sources/python/python_layouts.h"

namespace oomcast {
namespace {

constexpr size_t kMostFiles = 256;
constexpr size_t kMapsLimit = size_t{32} << 20;
constexpr const char* kSupported = "oomcast reads CPython 3.10 to 3.14, in the default build";

// The Python symbols that a 64-bit executable or library exports.
class Exports {
 public:
  explicit Exports(int file) : file_(file) {
    elf_version(EV_CURRENT);
    const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file, ELF_C_READ, nullptr),
                                                       elf_end);
    if (!elf || gelf_getclass(elf.get()) != ELFCLASS64) return;
    GElf_Phdr segment{};
    for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
      if (segment.p_type == PT_LOAD) segments_.push_back(segment);
    }
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
      Elf_Data* table = elf_getdata(section, nullptr);
      GElf_Sym symbol{};
      for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr && !segments_.empty(); ++i) {
        const char* text = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
        const std::string_view name = text != nullptr ? text : "";
        if (symbol.st_shndx != SHN_UNDEF && (name.starts_with("Py") || name.starts_with("_Py")))
          symbols_.emplace(name, symbol.st_value);
      }
    }
  }

  [[nodiscard]] bool has(const std::string& name) const { return symbols_.contains(name); }

  // The symbol's offset from the address at which the file's start is mapped.
  [[nodiscard]] uint64_t offset_of(const std::string& name) const {
    return symbols_.at(name) - (segments_[0].p_vaddr - segments_[0].p_offset);
  }

  // The initial value of a word within a variable.
  [[nodiscard]] uint64_t word(const std::string& name, uint64_t at = 0) const {
    const uint64_t address = symbols_.at(name) + at;
    uint64_t value = 0;
    for (const GElf_Phdr& segment : segments_) {
      const uint64_t within = address - segment.p_vaddr;
      if (within < segment.p_filesz &&
          pread(file_, &value, sizeof(value), static_cast<off_t>(segment.p_offset + within)) < 0)
        return 0;
    }
    return value;
  }

 private:
  int file_;
  std::vector<GElf_Phdr> segments_;
  std::map<std::string, uint64_t> symbols_;
};

// The probes read a frame and a code object in one piece each, up to a field that must come last.
bool fits_the_probes(const bl_layout& at) {
  return at.instruction < BL_FRAME_BYTES && std::max(at.previous_frame, at.code) < at.instruction &&
         at.line_table < BL_CODE_BYTES &&
         std::max({at.file, at.name, at.first_line, at.type}) < at.line_table;
}

Result<bl_layout> layout_of(const Exports& exports, const PythonLayout& known) {
  using Numbers = std::array<uint32_t, sizeof(bl_layout) / sizeof(uint32_t)>;
  if (known.published.interpreters == 0) return known.fixed;
  // Every version's _Py_DebugOffsets starts with a cookie, the version and this flag.
  constexpr uint64_t kFreeThreadedAt = 16;
  if (exports.word("_PyRuntime") !=
      std::bit_cast<uint64_t>(std::array{'x', 'd', 'e', 'b', 'u', 'g', 'p', 'y'}))
    return fail("that does not publish its offsets");
  if (exports.word("_PyRuntime", kFreeThreadedAt) != 0) return fail("in a free-threaded build");
  auto numbers = std::bit_cast<Numbers>(known.fixed);
  const auto places = std::bit_cast<Numbers>(known.published);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (places.at(i) != 0)
      numbers.at(i) += static_cast<uint32_t>(exports.word("_PyRuntime", places.at(i)));
  }
  const auto layout = std::bit_cast<bl_layout>(numbers);
  if (!fits_the_probes(layout)) return fail("with an unfamiliar layout");
  return layout;
}

Result<std::optional<bl_target>> recognise(const Exports& exports) {
  // An executable can hold copies of a library's variables, but not of its functions.
  if (!exports.has("Py_Initialize") && !exports.has("PyPy_GetVersion")) return std::nullopt;
  // Py_Version came with 3.11, and Py_NewRef with 3.10.
  constexpr uint64_t kFinal310 = 0x030a00f0;
  if (!exports.has("_PyRuntime") || !exports.has("PyCode_Type") || !exports.has("Py_NewRef"))
    return fail("a Python that is older than 3.10, or is not CPython", kSupported);
  const uint64_t version = exports.has("Py_Version") ? exports.word("Py_Version") : kFinal310;
  const auto minor = static_cast<unsigned>(version >> 16 & 0xff);
  const std::string name = fmt::format("Python {}.{}", version >> 24 & 0xff, minor);
  const auto* known = std::ranges::find(kPythonLayouts, minor, &PythonLayout::minor);
  if (known == kPythonLayouts.end() || version >> 24 != 3) return fail(name, kSupported);
  // The layout of a release is fixed from its first candidate on.
  constexpr uint64_t kReleaseCandidate = 0xc0;
  if ((version & 0xf0) < kReleaseCandidate) return fail("a pre-release of " + name, kSupported);
  if (exports.has("_Py_NegativeRefcount")) return fail(name + " in a debug build", kSupported);
  const auto layout = layout_of(exports, *known);
  if (!layout) return fail(name + " " + layout.error().cause, kSupported);
  return bl_target{.runtime = exports.offset_of("_PyRuntime"),
                   .code_type = exports.offset_of("PyCode_Type"),
                   .minor = minor,
                   .layout = *layout};
}

// The watched process controls the path, so a device or FIFO there must not be opened.
Fd open_regular(const std::string& path) {
  const Fd handle(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat node {};
  if (!handle || fstat(handle.get(), &node) != 0 || !S_ISREG(node.st_mode)) return Fd();
  return Fd(open(fmt::format("/proc/self/fd/{}", handle.get()).c_str(),
                 O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

const InterpreterFinder::Found& InterpreterFinder::examine(int file) {
  struct stat node {};
  fstat(file, &node);
  if (files_.size() >= kMostFiles) files_.clear();
  const auto [entry, added] = files_.try_emplace({node.st_dev, node.st_ino, node.st_ctime});
  if (added) entry->second = recognise(Exports(file));
  return entry->second;
}

Result<std::optional<bl_target>> InterpreterFinder::find(int32_t pid) {
  const std::string folder = fmt::format("/proc/{}/", pid);
  const auto maps = read_file(folder + "maps", kMapsLimit);
  if (!maps && (maps.error().code == EACCES || maps.error().code == EPERM))
    return fail("a program that oomcast may not look into",
                "run as its user, or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
  if (!maps) return std::nullopt;
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink(folder + "exe", ignored);

  // An executable that links libpython has the live copy of any variable that it uses itself.
  std::optional<uint64_t> own_code_type;
  std::optional<uint64_t> own_runtime;
  Found found;  // in the library that was loaded first, which has the highest address
  std::string_view last;
  for (const MapsEntry& entry : parse_maps(*maps)) {
    const std::string_view path = entry.path;
    const std::string_view name = entry.file_name();
    const bool is_library = name.starts_with("libpython") || name.starts_with("libpypy");
    if (path.empty() || (path != program && !is_library) || path == last || entry.offset != 0)
      continue;
    last = path;
    const uint64_t start = entry.begin;

    // exe and map_files work even if the file has been replaced since it was mapped.
    Fd file = open_regular(
        folder + (path == program ? "exe" : fmt::format("map_files/{:x}-{:x}", start, entry.end)));
    if (!file) file = open_regular(folder + "root" + std::string(path));
    if (!file && is_library) found = fail(fmt::format("{}, which cannot be opened", name));
    if (!file) continue;
    Found in_file = examine(file.get()).map([&](std::optional<bl_target> target) {
      if (target) target->runtime += start;
      if (target) target->code_type += start;
      return target;
    });
    if (!in_file || *in_file) {
      // An extension module can bring a libpython into a program that is itself the interpreter.
      if (path == program) return in_file;
      found = std::move(in_file);
    } else if (path == program) {
      const Exports exports(file.get());
      if (exports.has("PyCode_Type")) own_code_type = start + exports.offset_of("PyCode_Type");
      if (exports.has("_PyRuntime")) own_runtime = start + exports.offset_of("_PyRuntime");
    }
  }
  if (!found) return found;
  if (auto& target = *found) {
    target->code_type = own_code_type.value_or(target->code_type);
    target->runtime = own_runtime.value_or(target->runtime);
  }
  return found;
}

}  // namespace oomcast
