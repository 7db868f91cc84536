// Stands in for libfmt.a, which Debian lacks: compiled with -fkeep-inline-functions, the
// header-only form yields every function that the shared library has.
#define FMT_HEADER_ONLY
#include <fmt/format.h>
