#include "agent/sources/python/heap/types.h"

#include <algorithm>

namespace oomcast::heap {
namespace {

// In PyTypeObject, from 3.10 to 3.14.
constexpr Address kBasicSizeAt = 32;
constexpr Address kDeallocAt = 48;
constexpr Address kMembersAt = 240;
constexpr Address kBaseAt = 256;
constexpr Address kDictOffsetAt = 288;
constexpr Address kNewAt = 312;
constexpr Address kBasesAt = 336;

constexpr uint64_t kHeapType = 1 << 9;
constexpr uint64_t kReady = 1 << 12;
constexpr uint64_t kCollected = 1 << 14;
constexpr uint64_t kException = 1 << 30;
constexpr uint64_t kMetaclass = uint64_t{1} << 31;

constexpr size_t kMostTypes = 40'000;
constexpr int kDeepestBase = 40;
constexpr uint64_t kLargestInstance = 1 << 16;

struct Known {
  std::string_view name;
  Form form;
  Keeping keeping = Keeping::container;
};

// A subtype of one of these has its form.
constexpr std::array kKnown{
    Known{"type", Form::type},
    Known{"cell", Form::cell},
    Known{"function", Form::function},
    Known{"generator", Form::generator},
    Known{"coroutine", Form::generator},
    Known{"async_generator", Form::generator},
    Known{"frame", Form::frame},
    Known{"functools._lru_cache_wrapper", Form::lru_cache, Keeping::lru_cache},
    Known{"functools._lru_list_elem", Form::lru_entry},
    Known{"itertools.cycle", Form::native, Keeping::cycle},
    Known{"_queue.SimpleQueue", Form::ring_queue, Keeping::queue},
    Known{"list", Form::list},
    Known{"tuple", Form::tuple},
    Known{"dict", Form::dict},
    Known{"set", Form::set},
    Known{"frozenset", Form::set},
    Known{"collections.deque", Form::deque},
    Known{"str", Form::string},
    Known{"bytes", Form::bytes},
    Known{"bytearray", Form::byte_array},
    Known{"array.array", Form::typed_array},
    Known{"_io.StringIO", Form::string_io},
    Known{"numpy.ndarray", Form::ndarray},
    Known{"torch._C.TensorBase", Form::tensor},
    Known{"torch._C._TensorBase", Form::tensor},
    Known{"jaxlib._jax.ArrayImpl", Form::jax_array},
    Known{"tensorflow.python.framework.ops.EagerTensor", Form::eager_tensor}};

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// Modules are read from sys.modules, and a weak reference keeps nothing.
bool leads_nowhere(std::string_view name) {
  return name == "module" || name == "code" || name == "property" || name == "mappingproxy" ||
         name.ends_with("_descriptor") ||
         starts_with_any(name, {"weakref", "weakproxy", "weakcallableproxy", "builtin_function",
                                "builtin_method", "instancemethod", "_abc.", "re.Pattern"});
}

// The file whose code frees or makes the type's instances. Null for the standard library's types,
// but for those that wrap a C library.
const Region* extension_of(std::string_view name, Address address, Memory& memory) {
  if (starts_with_any(name, {"numpy.", "torch.Size", "torch.dtype", "torch.device", "builtin_",
                             "cython_function", "pybind11_builtins.pybind11_detail"}))
    return nullptr;
  const bool wraps = starts_with_any(name, {"zlib.", "_ssl.", "sqlite3.", "_lzma.", "_bz2."});
  for (const Address slot : {kDeallocAt, kNewAt}) {
    const Region* region = memory.region_at(memory.get(address + slot));
    if (region != nullptr && (wraps || region->kind == Region::Kind::extension)) return region;
  }
  return nullptr;
}

void describe_native(Type& type, std::string_view name, Reader& reader) {
  type.native_size = type.size;
  const Region* extension = extension_of(name, type.address, reader.memory);
  if (extension != nullptr) type.library = extension->file;
  if (const auto* known = std::ranges::find(kKnown, name, &Known::name); known != kKnown.end()) {
    const bool has_list = known->form == Form::ring_queue && reader.target.minor < 13;
    type.form = has_list ? Form::native : known->form;
    type.keeping = known->keeping;
    type.unsized = false;
    if (type.form == Form::lru_cache) type.name = "lru_cache";
  } else if (leads_nowhere(name)) {
    type.form = Form::plain;
  } else if (type.form <= Form::native) {
    type.unsized =
        type.unsized || extension != nullptr || starts_with_any(name, {"mmap.", "_io.Buff"});
    type.form = (type.flags & kCollected) != 0 ? Form::native : Form::plain;
  }
}

void add_slots(Type& type, Memory& memory) {
  constexpr uint64_t kMemberBytes = 40;  // PyMemberDef: a name, a kind, an offset, and more
  constexpr uint32_t kHoldsObject = 16;
  constexpr size_t kMostSlots = 64;
  const Slots members{memory.get(type.address + kMembersAt), kMemberBytes,
                      std::min<uint64_t>(memory.get(type.address + kSizeAt), kMostSlots)};
  for (uint64_t i = 0; i < members.count && type.slots.size() < kMostSlots; ++i) {
    const uint64_t offset = memory.get(members.at(i) + 16);
    if (memory.get<uint32_t>(members.at(i) + 8) == kHoldsObject && offset < type.size)
      type.slots.push_back({offset, memory.get(members.at(i))});
  }
}

// Libraries make subclasses of a job's classes as it runs, as Ray does of an actor's and FSDP of a
// model's. Their attributes are still the job's own.
bool has_own_base(Address type, Reader& reader, const Modules& modules) {
  constexpr uint64_t kMostBases = 4;
  const Slots bases = reader.tuple_items(reader.memory.get(type + kBasesAt));
  for (uint64_t i = 0; i < std::min(bases.count, kMostBases); ++i) {
    const Address base = reader.memory.get(bases.at(i));
    if ((reader.memory.get(base + kTypeFlagsAt) & kHeapType) != 0 &&
        modules.is_own_name(module_of(base, reader)))
      return true;
  }
  return false;
}

void describe_class(Type& type, Reader& reader, const Modules& modules) {
  const std::string module = module_of(type.address, reader);
  type.own = type.own || modules.is_own_name(module) || has_own_base(type.address, reader, modules);
  if (type.form == Form::plain) type.form = Form::object;
  if (type.name == "Queue" && starts_with_any(module, {"queue", "asyncio.", "multiprocessing."}))
    type.keeping = Keeping::queue;
  if (type.name == "IMapIterator" && module == "multiprocessing.pool")
    type.keeping = Keeping::queue;
  if (module == "torch.nn.modules.module" && type.name == "Module") type.is_torch_module = true;
  add_slots(type, reader.memory);
}

}  // namespace

const std::string& module_of(Address type, Reader& reader) {
  return reader.text(reader.find_early(reader.memory.get(type + kTypeDictAt), "__module__"));
}

const Type* Types::at(Address address, Reader& reader, const Modules& modules, int depth) {
  if (const auto found = known_.find(address); found != known_.end()) return &found->second;
  Memory& memory = reader.memory;
  const uint64_t flags = memory.get(address + kTypeFlagsAt);
  const uint64_t size = memory.get(address + kBasicSizeAt);
  if ((flags & kReady) == 0 || size < kHeaderBytes || size > kLargestInstance ||
      (memory.get(memory.get(address + kTypeAt) + kTypeFlagsAt) & kMetaclass) == 0 ||
      depth > kDeepestBase || known_.size() >= kMostTypes)
    return nullptr;
  const std::string name = memory.c_string(memory.get(address + kTypeNameAt));
  const Address base_address = memory.get(address + kBaseAt);
  const Type* base = base_address == 0 ? nullptr : at(base_address, reader, modules, depth + 1);
  if (base == nullptr && name != "object") return nullptr;

  Type type = base != nullptr ? *base : Type();
  const size_t dot = name.rfind('.');
  const uint64_t dict_offset = memory.get(address + kDictOffsetAt);
  type.address = address;
  type.name = name.substr(dot + 1);
  type.size = size;
  type.flags = flags;
  type.dict_offset = dict_offset < size ? dict_offset : 0;
  type.is_exception = (flags & kException) != 0;
  type.is_class = (flags & kHeapType) != 0 && dot == std::string::npos &&
                  memory.kind_at(memory.get(address + kDeallocAt)) != Region::Kind::extension;
  type.is_class ? describe_class(type, reader, modules) : describe_native(type, name, reader);
  if (memory.is_exhausted()) return nullptr;
  return &known_.emplace(address, std::move(type)).first->second;
}

}  // namespace oomcast::heap
