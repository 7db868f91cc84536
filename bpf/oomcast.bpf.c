// All probes in one object, so that they share maps. The loader picks which programs to load.
#include "cow.bpf.h"
#include "lifecycle.bpf.h"
#include "mappings.bpf.h"
#include "oom.bpf.h"
#include "table.bpf.h"

// The kernel offers its tracing helpers to GPL-compatible programs only.
char LICENSE[] SEC("license") = "Dual BSD/GPL";
