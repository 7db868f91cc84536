// Turns a log into a LoggedCurve, whatever its format.
#pragma once

#include "agent/sources/curves/curve.h"

namespace oomcast::curves {

using Reader = std::function<Result<>(Table&)>;

// `survey` is what a first call of `read` found.
Result<LoggedCurve> convert(const Table& survey, const Reader& read, const Options& options,
                            Limit limit);

}  // namespace oomcast::curves
