// Counts successful mmap, munmap, mremap and brk calls and their bytes.
//
// Three sets of hooks can do it. sys_exit is the last choice: it slows every system call.
// The mmap lock's hooks count a MAP_FIXED call that fails, and miss a munmap of nothing.
#pragma once

#include "read_memory.bpf.h"

static __always_inline __u64 whole_pages(__u64 bytes) {
  return (bytes + page_size - 1) & ~(page_size - 1);
}

static __always_inline __u64 growth(__u64 from, __u64 to) {
  return to > from ? to - from : 0;
}

static __always_inline int count_call(struct oc_task_state* state, enum oc_mapping_call call,
                                      __u64 bytes) {
  __sync_fetch_and_add(&state->counters.calls[call], 1);
  __sync_fetch_and_add(&state->counters.bytes[call], bytes);
  return 0;
}

static __always_inline int is_mapping_call(long number) {
  return number == NR_MMAP || number == NR_MUNMAP || number == NR_BRK || number == NR_MREMAP;
}

static __always_inline struct oc_task_state* state_for_counting(struct task_struct* task) {
  struct oc_task_state* state = ensure_state(task->group_leader);
  if (state && state->max_rss_before_exec) {  // see on_exit
    struct oc_memory memory = {};
    read_memory(address_of(task->mm), 0, &memory);
    state->max_rss_seen = memory.max_rss_pages;
  }
  return state;
}

// Arguments are still in their registers at exit, so one hook sees both them and the result.
static __always_inline int count_result(const struct pt_regs* regs, long number, __u64 result) {
  struct task_struct* task = bpf_get_current_task_btf();
  ++runs_on_this_cpu()->mappings;
  if (result >= (__u64)-4095 || IN_32_BIT_CALL(task)) return 0;
  struct oc_task_state* state = state_for_counting(task);
  if (!state) return 0;
  __u64 length = whole_pages(SECOND_ARGUMENT(regs));
  if (number == NR_MMAP) return count_call(state, OC_MMAP, length);
  if (number == NR_MUNMAP) return count_call(state, OC_MUNMAP, length);
  if (number == NR_MREMAP) {
    return count_call(state, OC_MREMAP, growth(length, whole_pages(THIRD_ARGUMENT(regs))));
  }
  __u64 previous = state->brk;
  state->brk = result;
  return count_call(state, OC_BRK, previous ? growth(previous, result) : 0);
}

// Each of the four calls takes the mmap lock for writing, once. Its result is not known at the
// unlock, so success is inferred from the change in the size of the address space.
SEC("tp_btf/mmap_lock_acquire_returned")
int on_mmap_lock(__u64* args) {
  ++runs_on_this_cpu()->mappings;
  if (!(__u8)args[1] || !(__u8)args[2]) return 0;  // for writing, and taken
  struct task_struct* task = bpf_get_current_task_btf();
  struct mm_struct* mm = (void*)args[0];
  long number = SYSCALL_NUMBER((struct pt_regs*)bpf_task_pt_regs(task));
  if (!is_mapping_call(number) || mm != task->mm || IN_32_BIT_CALL(task)) return 0;
  struct oc_task_state* thread = ensure_state(task);
  if (thread) thread->open_mapping = 1 + (number == NR_BRK ? mm->brk : mm->total_vm * page_size);
  return 0;
}

SEC("tp_btf/mmap_lock_released")
int on_mmap_unlock(__u64* args) {
  const __u64 map_fixed = 0x10;
  ++runs_on_this_cpu()->mappings;
  struct task_struct* task = bpf_get_current_task_btf();
  struct pt_regs* regs = (void*)bpf_task_pt_regs(task);
  long number = SYSCALL_NUMBER(regs);
  if (!is_mapping_call(number)) return 0;
  struct oc_task_state* thread = find_state(task);
  if (!thread || !thread->open_mapping) return 0;
  __u64 before = thread->open_mapping - 1;
  thread->open_mapping = 0;
  struct oc_task_state* state = state_for_counting(task);
  if (!state) return 0;

  struct mm_struct* mm = (void*)args[0];
  if (number == NR_BRK) return count_call(state, OC_BRK, growth(before, mm->brk));
  __u64 after = mm->total_vm * page_size;
  __u64 length = whole_pages(SECOND_ARGUMENT(regs));
  if (number == NR_MUNMAP) return after < before ? count_call(state, OC_MUNMAP, length) : 0;
  if (number == NR_MMAP) {
    int mapped = after > before || (FOURTH_ARGUMENT(regs) & map_fixed);
    return mapped ? count_call(state, OC_MMAP, length) : 0;
  }
  __u64 wanted = growth(length, whole_pages(THIRD_ARGUMENT(regs)));
  return wanted == 0 || after != before ? count_call(state, OC_MREMAP, wanted) : 0;
}

SEC(WRAPPER("mmap"))
int on_mmap(__u64* args) {
  return count_result((void*)args[0], NR_MMAP, args[1]);
}

SEC(WRAPPER("munmap"))
int on_munmap(__u64* args) {
  return count_result((void*)args[0], NR_MUNMAP, args[1]);
}

SEC(WRAPPER("mremap"))
int on_mremap(__u64* args) {
  return count_result((void*)args[0], NR_MREMAP, args[1]);
}

SEC(WRAPPER("brk"))
int on_brk(__u64* args) {
  return count_result((void*)args[0], NR_BRK, args[1]);
}

SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64* args) {
  struct pt_regs* regs = (void*)args[0];
  long number = SYSCALL_NUMBER(regs);
  if (is_mapping_call(number)) return count_result(regs, number, args[1]);
  ++runs_on_this_cpu()->mappings;
  return 0;
}
