// What the tests of logged curves share. Most samples spell one curve: 1000, 1500.5 and 2000 MiB,
// 30 s apart.
#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "agent/base/units.h"
#include "agent/sources/curves/curve.h"

namespace oomcast::curves {

using Points = std::vector<std::pair<double, double>>;  // seconds and MiB

inline const Points kCurve{{0, 1000}, {30, 1500.5}, {60, 2000}};
inline constexpr Limit kLimit{4096 * kMiB};

inline Result<LoggedCurve> parse(std::string_view text, Options options,
                                 std::string_view name = "log") {
  options.limit = options.limit.value_or(kLimit);
  std::istringstream log{std::string(text)};
  return parse_curve(log, name, options);
}

inline LoggedCurve curve_of(std::string_view text, const Options& options = {},
                            std::string_view name = "log") {
  auto curve = parse(text, options, name);
  INFO(std::string(text), "\n", curve ? "" : curve.error().line());
  REQUIRE(curve);
  return std::move(*curve);
}

inline Points points_of(std::string_view text, const Options& options = {},
                        std::string_view name = "log") {
  Points points;
  for (const auto& [seconds, bytes] : curve_of(text, options, name).points)
    points.emplace_back(seconds, bytes / kMiB);
  return points;
}

inline void check_refused(std::string_view text, const std::vector<std::string>& parts,
                          const Options& options = {}) {
  const auto curve = parse(text, options);
  INFO(std::string(text));
  REQUIRE_FALSE(curve);
  for (const std::string& part : parts)
    CHECK_MESSAGE(curve.error().line().find(part) != std::string::npos, curve.error().line());
}

inline bool has_note(const LoggedCurve& curve, std::string_view part) {
  return std::ranges::any_of(curve.origin.notes,
                             [&](auto& note) { return note.find(part) != std::string::npos; });
}

}  // namespace oomcast::curves
