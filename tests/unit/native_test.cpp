// What is concluded from samples of a process's gained pages, and the parts that take them.
#include <fmt/core.h>

#include <random>

#include "agent/analysis/findings/holders.h"
#include "agent/sources/python/native/cpp_classes.h"
#include "agent/sources/python/native/resident_pages.h"
#include "agent/storage/layout.h"
#include "exporters/text/holders.h"
#include "support.h"

namespace oomcast::test {
namespace {

// Of 100 MiB, gained in 10 s.
NativeSample sample_of(std::vector<NativeOwner> owners, double growth_mib = 100) {
  return {ns(10), ns(20), mib(100), mib(growth_mib), FreeMemory(), std::move(owners)};
}

std::vector<Holder> native_holders_in(const Census& census) {
  return likeliest_holders(rank_holders(must(decode<Census>(encode(census))), {}, 0, 0));
}

std::vector<Holder> twice(const NativeSample& sample, std::vector<Handle> handles = {}) {
  return native_holders_in({.native = {sample, sample}, .handles = std::move(handles)});
}

}  // namespace

TEST_CASE("a library is named only for growth that lasts, in two samples") {
  const NativeSample arrow = sample_of({{"libarrow.so.2300", "arrow::PoolBuffer", mib(90), true}});
  CHECK(holder_phrase(twice(arrow).at(0)) ==
        "Arrow's buffers (libarrow.so): 9.0 MiB/s (90 MiB of the last 100 MiB are buffers of "
        "objects such as arrow::PoolBuffer)");
  CHECK(native_holders_in({.native = {arrow}}).empty());
  CHECK(native_holders_in({.native = {sample_of({}), arrow}}).empty());
  CHECK(twice(sample_of({{"libfoo.so", "", mib(15)}})).empty());
  CHECK(twice(sample_of({{"libfoo.so", "", mib(60)}}, 45)).empty());
  CHECK(mentions(holder_phrase(twice(sample_of({{"libfoo.so", "", mib(30)}})).at(0)), "not sure"));
}

TEST_CASE("the allocator is named only if most of the growth is free, and was in every sample") {
  const auto with_free = [](double free_mib) {
    NativeSample sample = sample_of({});
    sample.free = FreeMemory{.bytes = mib(free_mib), .in_large_chunks = mib(free_mib)};
    return sample;
  };
  const NativeSample mostly = with_free(80);
  CHECK(mentions(holder_remedy(twice(mostly).at(0), false, true), "MALLOC_MMAP_THRESHOLD_="));
  CHECK(twice(with_free(40)).empty());
  NativeSample beside_a_leak = with_free(65);
  beside_a_leak.owners = {{"libfoo.so", "", mib(30)}};
  CHECK(twice(beside_a_leak).at(0).objects.name == "libfoo.so");
  CHECK(native_holders_in({.native = {with_free(5), mostly, mostly}}).empty());
}

TEST_CASE("a library is still named when the growth has stopped at the limit") {
  const NativeSample sample = sample_of({{"libfoo.so", "", mib(90)}});
  CHECK(rank_holders({.native = {sample, sample}}, {}, ns(500), 1000).size() == 1);
}

TEST_CASE("a library's own objects get its remedy by their module") {
  Holder holder{.objects = {.name = "FakeTensorMode.cache",
                            .type = "dict",
                            .scope = Scope::attribute,
                            .module = "torch._subclasses.fake_tensor"}};
  CHECK(mentions(holder_phrase(holder), "(dict, in torch._subclasses.fake_tensor)"));
  CHECK(mentions(holder_remedy(holder, false, true), "torch.compiler.reset()"));
  holder.objects.module = "torch.optim";
  CHECK(mentions(holder_remedy(holder, false, true), "A library keeps"));
}

TEST_CASE("classes and handles choose the row of a library that keeps several things") {
  const auto name_for = [](const char* file, const char* type, std::vector<Handle> handles = {}) {
    const NativeSample sample = sample_of({{file, "", mib(50)}, {file, type, mib(30)}});
    const std::vector<Holder> holders = twice(sample, std::move(handles));
    CHECK(holders.size() == 1);
    return holders.at(0).objects.name;
  };
  const char* torch = "torch/lib/libtorch_cpu.so";
  const char* flow = "tensorflow/libtensorflow_framework.so.2";
  CHECK(name_for(torch, "dnnl::impl::primitive_t") == "oneDNN's kernels for each shape");
  CHECK(name_for(torch, "torch::autograd::MulBackward0") == "PyTorch's autograd graphs");
  CHECK(name_for(torch, "", {{"prof", "profile"}}) == "the PyTorch profiler's events");
  CHECK(name_for("jaxlib/libjax_common.so", "xla::AlignedMemory") == "JAX's arrays");
  CHECK(name_for(flow, "tensorflow::Buffer") == "TensorFlow's tensors");
  CHECK(name_for(flow, "tensorflow::Buffer", {{"", "OwnedIterator"}}) == "tf.data's buffers");
  CHECK(name_for(flow, "tensorflow::NodeDef") == "TensorFlow's graphs");
}

TEST_CASE("class names are demangled, and those that are malformed or explode are not") {
  using heap::readable_class;
  CHECK(readable_class("N10tensorflow12_GLOBAL__N_16BufferIfEE") == "tensorflow::Buffer");
  CHECK(readable_class("St23_Sp_counted_ptr_inplaceIN3xla9HloModuleESaIvELN9__gnu_cxx12_Lock_"
                       "policyE2EE") == "xla::HloModule");
  CHECK(readable_class("N3xla99Cut").empty());
  std::string doubling = "1aI1bIiiE";
  for (const char level : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    doubling += fmt::format("S0_IS{0}_S{0}_E", level);
  CHECK(readable_class(doubling + "E").empty());
}

TEST_CASE("the gained pages are estimated with the same work at any size") {
  std::mt19937_64 random(3);  // NOLINT(cert-msc51-cpp,cert-msc32-c)
  for (int round = 0; round < 20; ++round) {
    const heap::Address begin = (random() >> 30) * heap::kPageBytes;
    const heap::Address before = (random() % (uint64_t{1} << (17 + round % 8))) * heap::kPageBytes;
    const heap::Address gain = (before / 3 / heap::kPageBytes + 1) * heap::kPageBytes;
    size_t reads = 0;
    const auto resident = [&](heap::Address size) {
      const auto all = [&](heap::Address) { return ++reads, ~uint64_t{0}; };
      const heap::Region region{begin, begin + size, heap::Region::Kind::anonymous};
      return heap::ResidentPages(heap::Memory({{region}, {}, all}, 0));
    };
    const auto gained = resident(before + gain).gained_since(resident(before));
    CHECK(static_cast<double>(gained.count() * heap::kPageBytes) * gained.weight() ==
          doctest::Approx(gain).epsilon(0.03));
    CHECK(reads <= 16'400);
    for (const heap::Address page : gained.sample(50)) CHECK(page - begin - before < gain);
    CHECK(gained.contains(begin + before + gain / 2));
    CHECK(!gained.contains(begin + before / 2));
  }
}

}  // namespace oomcast::test
