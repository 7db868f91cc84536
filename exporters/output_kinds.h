// How each kind of file that oomcast writes for a user is told from any other file.
#pragma once

#include "agent/base/output_file.h"

namespace oomcast {

extern const OutputKind kSummaryFile;
extern const OutputKind kFoldedFile;
extern const OutputKind kPageFile;

}  // namespace oomcast
