// A library that keeps memory in several ways. Each function keeps about `bytes` more.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

namespace keeper {

constexpr std::array<char, 13> kSecret{"patient_4711"};

struct Kept {
  Kept() = default;
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;
  virtual ~Kept() = default;
};

template <typename T>
struct Entry : Kept {
  std::array<char, kSecret.size()> text = kSecret;
  std::array<T, 25> values{};
};

struct Picture : Kept {
  explicit Picture(size_t bytes) : pixels(bytes, 1) {}
  std::vector<char> pixels;
};

// Only an array of pointers leads to its buffers.
struct Volume : Kept {
  explicit Volume(size_t bytes) : planes(2, std::vector<char>(bytes / 2, 1)) {}
  std::vector<std::vector<char>> planes;
};

struct Callback {
  void (*call)(size_t);
  std::array<char, 232> arguments{};
};

std::vector<std::shared_ptr<void>>& kept() {
  static std::vector<std::shared_ptr<void>> all;
  return all;
}

}  // namespace keeper

extern "C" {

[[gnu::visibility("default")]] void keep_objects(size_t bytes) {
  for (size_t i = 0; i < bytes / 256; ++i)
    keeper::kept().push_back(std::make_shared<keeper::Entry<double>>());
}

// The small objects are made at the start, so they are not among the gained pages.
[[gnu::visibility("default")]] void keep_buffers(size_t bytes) {
  static auto& pictures = []() -> auto& {
    static std::array<std::unique_ptr<keeper::Picture>, 1000> all;
    std::ranges::generate(all, [] { return std::make_unique<keeper::Picture>(0); });
    return all;
  }
  ();
  static size_t next = 0;
  pictures.at(next++)->pixels.assign(bytes, 1);
}

[[gnu::visibility("default")]] void keep_planes(size_t bytes) {
  keeper::kept().push_back(std::make_shared<keeper::Volume>(bytes));
}

[[gnu::visibility("default")]] void keep_callbacks(size_t bytes) {
  static std::vector<std::unique_ptr<keeper::Callback>> callbacks;
  for (size_t i = 0; i < bytes / 256; ++i)
    callbacks.push_back(std::make_unique<keeper::Callback>(keeper::Callback{keep_callbacks}));
}

[[gnu::visibility("default")]] void keep_nothing(size_t bytes) {
  keep_objects(bytes);
  keeper::kept().clear();
}
}
