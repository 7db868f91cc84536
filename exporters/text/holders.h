// The words for what a census of the Python heap found. They may hold text from watched processes.
#pragma once

#include <string>

#include "agent/model/diagnosis.h"

namespace oomcast {

// "Model.kept (list)", with no figure.
std::string holder_name(const Holder& holder);

// "Model.kept (list) has 1,240 Tensors and gains 11 a second, about 11 MiB/s". For several
// processes: "Model.kept (list) in 2 ranks has ... 11 MiB/s in each, together 95% of the growth".
std::string holder_phrase(const Holder& holder);

// The same after "rank 1 trainer: ", unless it is of several processes.
std::string holder_sentence(const Holder& holder);

// What to change in the code, as whole sentences.
std::string holder_remedy(const Holder& holder, bool in_worker, bool gc_enabled);

// What `oomcast blame` prints about the heap, while it still looks and at the end.
std::string progress_text(const HolderFindings& found);
std::string holders_text(const HolderFindings& found);

// For the kinds of evidence and of remedy that come from a census.
std::string census_sentence(const Evidence& evidence, const Diagnosis& diagnosis);
std::string census_remedy(const Remedy& remedy, const Diagnosis& diagnosis);

}  // namespace oomcast
