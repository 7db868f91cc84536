// Lists a struct's stored fields, for the codec.
#pragma once

#include <tuple>

#define OOMCAST_FIELDS(...)           \
  auto fields() {                     \
    return std::tie(__VA_ARGS__);     \
  }                                   \
  [[nodiscard]] auto fields() const { \
    return std::tie(__VA_ARGS__);     \
  }
