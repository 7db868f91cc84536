// The binary form of stored values.
//
// Integers are zigzag varints, floats are IEEE little-endian, and strings, lists and structs start
// with their length. Because a struct states how many fields it has, a file from before a field was
// added still opens.
//
// Protocol Buffers and its like would also let fields be removed. But files of version 1 need this
// codec for good, and a library would add a code generator and a copy of each snapshot.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "agent/base/error.h"

namespace oomcast {

static_assert(std::endian::native == std::endian::little);

// Gives a struct's stored fields as a tuple of references. A tuple is stored like a struct.
template <typename T>
inline constexpr auto kFields = nullptr;
template <typename... T>
inline constexpr auto kFields<std::tuple<T...>> = [](auto& v) -> auto& {
  return v;
};

#define OOMCAST_STORED(Type, ...) \
  template <>                     \
  inline constexpr auto kFields<Type> = [](auto& v) { return std::tie(__VA_ARGS__); };

template <typename T>
concept HasFields = std::invocable<decltype(kFields<T>), T&>;

template <typename T>
constexpr size_t kFieldCount =
    std::tuple_size_v<std::remove_cvref_t<std::invoke_result_t<decltype(kFields<T>), T&>>>;

class Encoder {
 public:
  std::string bytes;

  template <typename T>
  void put(const T& value) {
    if constexpr (std::floating_point<T>) {
      const auto raw = std::bit_cast<std::array<char, sizeof(T)>>(value);
      bytes.append(raw.data(), raw.size());
    } else if constexpr (HasFields<T>) {
      put(kFieldCount<T>);
      std::apply([&](const auto&... field) { (put(field), ...); }, kFields<T>(value));
    } else if constexpr (std::integral<T> || std::is_enum_v<T>) {
      const auto number = static_cast<int64_t>(value);
      uint64_t rest = static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63);
      for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
      bytes += static_cast<char>(rest);
    } else {
      put(value.size());
      for (const auto& item : value) put(item);
    }
  }

  void put(const std::string& text) {
    put(text.size());
    bytes += text;
  }

  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  template <typename K, typename V>
  void put(const std::pair<K, V>& entry) {
    put(entry.first);
    put(entry.second);
  }
};

// After the first problem every read gives a default, so callers check once, at the end.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] Result<> finish() const {
    if (problem_ != nullptr) return fail(problem_);
    if (!rest_.empty()) return fail("bytes are left over after the last field");
    return {};
  }

  template <typename T>
  void get(T& value) {
    if constexpr (std::floating_point<T>) {
      if (const auto raw = take(sizeof(T)); !raw.empty())
        std::memcpy(&value, raw.data(), sizeof(T));
    } else if constexpr (HasFields<T>) {
      const size_t stored = length(kFieldCount<T>);
      size_t index = 0;
      std::apply([&](auto&... field) { ((index++ < stored ? get(field) : void()), ...); },
                 kFields<T>(value));
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(length(static_cast<size_t>(T::last)));
    } else {
      value = static_cast<T>(integer());
    }
  }

  void get(std::string& text) { text = take(length(rest_.size())); }

  template <typename T>
  void get(std::optional<T>& value) {
    if (length(1) != 0) get(value.emplace(T{}));
  }

  template <typename T, size_t N>
  void get(std::array<T, N>& items) {
    const size_t stored = length(N);
    for (size_t i = 0; i < stored; ++i) get(items.at(i));
  }

  template <typename T>
  void get(std::vector<T>& items) {
    for (size_t left = length(rest_.size()); left > 0 && problem_ == nullptr; --left) {
      get(items.emplace_back());
    }
  }

  template <typename T>
  void get(std::set<T>& items) {
    std::vector<T> listed;
    get(listed);
    items = {listed.begin(), listed.end()};
  }

  template <typename K, typename V>
  void get(std::map<K, V>& entries) {
    for (size_t left = length(rest_.size()); left > 0 && problem_ == nullptr; --left) {
      K key{};
      get(key);
      get(entries[key]);
    }
  }

 private:
  static constexpr size_t kLongestInteger = 10;

  void set_problem(const char* problem) {
    if (problem_ == nullptr) problem_ = problem;
    rest_ = {};
  }

  std::string_view take(size_t count) {
    if (count > rest_.size()) set_problem("the data ends in the middle of a value");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  int64_t integer() {
    uint64_t zigzag = 0;
    for (size_t i = 0; i < rest_.size() && i < kLongestInteger; ++i) {
      const auto byte = static_cast<uint8_t>(rest_[i]);
      zigzag |= static_cast<uint64_t>(byte & 0x7f) << (7 * i);
      if (byte >= 0x80) continue;
      rest_.remove_prefix(i + 1);
      return static_cast<int64_t>(zigzag >> 1 ^ (0 - (zigzag & 1)));
    }
    set_problem(rest_.size() < kLongestInteger ? "the data ends in the middle of a value"
                                               : "a number is too long");
    return 0;
  }

  size_t length(size_t most) {
    const auto value = static_cast<size_t>(integer());
    if (value <= most) return value;
    set_problem("a length or a kind is out of range");
    return 0;
  }

  std::string_view rest_;
  const char* problem_ = nullptr;
};

template <typename T>
std::string encode(const T& value) {
  Encoder encoder;
  encoder.put(value);
  return std::move(encoder.bytes);
}

template <typename T>
Result<T> decode(std::string_view bytes) {
  T value{};
  Decoder decoder(bytes);
  decoder.get(value);
  if (auto done = decoder.finish(); !done) return tl::unexpected(done.error());
  return value;
}

}  // namespace oomcast
