// Reads a process's memory and fault counters.
#pragma once

#include "state.bpf.h"

enum { MAX_THREADS = 2048 };

// From 6.2 each CPU holds back part of every RSS counter, up to hundreds of MiB in all on a large
// machine. Adding those parts needs the per-CPU offsets, which a one-element per-CPU map reveals
// with no help from kallsyms.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} cpu_anchor SEC(".maps");

__u64 cpu_offsets[OC_MAX_CPUS];
__u32 cpu_offsets_known;

static __always_inline int rss_is_per_cpu(void) {
  return !bpf_core_type_exists(struct mm_rss_stat);
}

// Global functions are verified once, whatever calls them; that keeps the loops cheap to load.
__noinline int learn_cpu_offsets(void) {
  if (!rss_is_per_cpu()) return 0;
  struct bpf_array* array = (void*)address_of(&cpu_anchor);
  __u64 base = (__u64)BPF_CORE_READ(array, pptrs[0]);
  __u32 zero = 0;
  for (__u32 cpu = 0; cpu < OC_MAX_CPUS && cpu < possible_cpus; cpu++) {
    cpu_offsets[cpu] = address_of(bpf_map_lookup_percpu_elem(&cpu_anchor, &zero, cpu)) - base;
  }
  cpu_offsets_known = 1;
  return 0;
}

__noinline long sum_cpu_parts(__u64 counters) {
  long sum = 0;
  for (__u32 cpu = 0; cpu < OC_MAX_CPUS && cpu < possible_cpus; cpu++) {
    __s32 part = 0;
    bpf_probe_read_kernel(&part, sizeof(part), (void*)(counters + cpu_offsets[cpu]));
    sum += part;
  }
  return sum;
}

static __always_inline __u64 read_rss_counter(struct mm_struct* mm, int member, int exact) {
  long pages = 0;
  if (rss_is_per_cpu()) {
    struct percpu_counter* counter =
        (void*)&mm->rss_stat[0] + (__u64)member * bpf_core_type_size(struct percpu_counter);
    pages = BPF_CORE_READ(counter, count);
    if (exact && cpu_offsets_known) pages += sum_cpu_parts((__u64)BPF_CORE_READ(counter, counters));
  } else {
    struct mm_struct___atomic_rss* old = (void*)mm;
    bpf_probe_read_kernel(&pages, sizeof(pages), (void*)&old->rss_stat + member * sizeof(long));
  }
  return pages < 0 ? 0 : pages;
}

__noinline int read_memory(__u64 mm_address, int exact, struct oc_memory* out) {
  struct mm_struct* mm = (void*)mm_address;
  if (!out || !mm) return 0;
  out->file_pages = read_rss_counter(mm, MM_FILEPAGES, exact);
  out->anon_pages = read_rss_counter(mm, MM_ANONPAGES, exact);
  out->swap_pages = read_rss_counter(mm, MM_SWAPENTS, exact);
  out->shmem_pages = read_rss_counter(mm, MM_SHMEMPAGES, exact);
  out->code_pages = BPF_CORE_READ(mm, exec_vm);
  out->page_table_bytes = BPF_CORE_READ(mm, pgtables_bytes.counter);
  // The kernel raises its high-water mark only when RSS is about to fall.
  __u64 rss = out->file_pages + out->anon_pages + out->shmem_pages;
  __u64 mark = BPF_CORE_READ(mm, hiwater_rss);
  out->max_rss_pages = rss > mark ? rss : mark;
  return 0;
}

// Exited threads are read first, so one that exits meanwhile is missed once, never counted twice.
__noinline int read_faults(__u64 signal_address, struct oc_faults* out) {
  struct signal_struct* signal = (void*)signal_address;
  if (!out) return 0;
  out->minor_count = BPF_CORE_READ(signal, min_flt);
  out->major_count = BPF_CORE_READ(signal, maj_flt);
  struct list_head* head = &signal->thread_head;
  struct list_head* node = BPF_CORE_READ(head, next);
  for (int i = 0; i < MAX_THREADS && node != head; i++) {
    struct task_struct* thread =
        (void*)node - bpf_core_field_offset(struct task_struct, thread_node);
    out->minor_count += BPF_CORE_READ(thread, min_flt);
    out->major_count += BPF_CORE_READ(thread, maj_flt);
    node = BPF_CORE_READ(node, next);
  }
  return 0;
}
