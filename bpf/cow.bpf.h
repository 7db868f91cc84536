// Counts copy-on-write breaks that really copy a page.
//
// No hook marks the copy itself on every kernel, and most write-protect faults only reuse their
// page. So a write-protect fault notes the thread's fault count, which the kernel raises when the
// fault ends. A user page allocated while the count is unchanged belongs to that fault: it is the
// copy, unless it has __GFP_ZERO, which only replaces the shared zero page.
//
// Copies of private file pages count. The tracepoints miss those of pages that were swapped out.
#pragma once

#include "lifecycle.bpf.h"

// Set by the loader.
const volatile __u32 gfp_user_page = 0;
const volatile __u32 gfp_zero = 0;

static __always_inline __u64 fault_stamp(struct task_struct* task) {
  return task->min_flt + task->maj_flt + 1;
}

// The agent detaches the hooks when they have used up their budget on any CPU.
static __always_inline void count_cow_run(void) {
  struct oc_cpu_runs* runs = runs_on_this_cpu();
  if (++runs->cow < runs->wake_at || !runs->wake_at) return;
  runs->wake_at = 0;
  __u64 no_event = 0;
  bpf_ringbuf_output(&lifecycle_events, &no_event, sizeof(no_event), BPF_RB_FORCE_WAKEUP);
}

static __always_inline int open_fault(void) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct oc_task_state* state = ensure_state(task);
  if (state) state->open_fault = fault_stamp(task);
  return 0;
}

static __always_inline int open_if_write_protected(__u64 error_code) {
  const __u64 present_and_write = 0x3;
  count_cow_run();
  return (error_code & present_and_write) == present_and_write ? open_fault() : 0;
}

SEC("tp_btf/page_fault_user")
int on_user_fault(__u64* args) {
  return open_if_write_protected(args[2]);
}

// read() into an inherited buffer breaks COW from kernel mode.
SEC("tp_btf/page_fault_kernel")
int on_kernel_fault(__u64* args) {
  return open_if_write_protected(args[2]);
}

// Only x86 has the two tracepoints above.
SEC("fentry/do_wp_page")
int on_wp_fentry(void* ctx) {
  count_cow_run();
  return open_fault();
}

SEC("kprobe/do_wp_page")
int on_wp_kprobe(void* ctx) {
  count_cow_run();
  return open_fault();
}

SEC("tp_btf/mm_page_alloc")
int on_page_alloc(__u64* args) {
  __u32 order = args[1];
  __u32 gfp = args[2];
  count_cow_run();
  // A write to a shared huge page splits it and copies one base page.
  if (order != 0 || (gfp & (gfp_user_page | gfp_zero)) != gfp_user_page || !args[0]) return 0;

  struct task_struct* task = bpf_get_current_task_btf();
  struct oc_task_state* state = find_state(task);
  if (!state || state->open_fault != fault_stamp(task)) return 0;
  state->open_fault = 0;
  if (task->pid != task->tgid) state = ensure_state(task->group_leader);
  if (state) __sync_fetch_and_add(&state->counters.cow_pages, 1);
  return 0;
}
