// Counts successful mmap, munmap, mremap and brk calls and their bytes.
#pragma once

#include "read_memory.bpf.h"

#if defined(__TARGET_ARCH_x86)
enum { NR_MMAP = 9, NR_MUNMAP = 11, NR_BRK = 12, NR_MREMAP = 25 };
#define SYSCALL_NUMBER(regs) ((regs)->orig_ax)
#define SECOND_ARGUMENT(regs) ((regs)->si)
#define THIRD_ARGUMENT(regs) ((regs)->dx)
#define IN_32_BIT_CALL(task) ((task)->thread_info.status & 0x2)  // TS_COMPAT
#else
enum { NR_MMAP = 222, NR_MUNMAP = 215, NR_BRK = 214, NR_MREMAP = 216 };
#define SYSCALL_NUMBER(r) ((r)->syscallno)
#define SECOND_ARGUMENT(r) ((r)->regs[1])
#define THIRD_ARGUMENT(r) ((r)->regs[2])
#define IN_32_BIT_CALL(task) ((task)->thread_info.flags & (1 << 22))  // TIF_32BIT
#endif

static __always_inline __u64 whole_pages(__u64 bytes) {
  return (bytes + page_size - 1) & ~(page_size - 1);
}

static __always_inline __u64 growth(__u64 from, __u64 to) {
  return to > from ? to - from : 0;
}

static __always_inline int count_call(struct task_state* state, enum oc_mapping_call call,
                                      __u64 bytes) {
  __sync_fetch_and_add(&state->counters.calls[call], 1);
  __sync_fetch_and_add(&state->counters.bytes[call], bytes);
  return 0;
}

// Arguments are still in their registers at exit, so one hook sees both them and the result.
SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64* args) {
  struct pt_regs* regs = (void*)args[0];
  long number = SYSCALL_NUMBER(regs);
  if (number != NR_MMAP && number != NR_MUNMAP && number != NR_BRK && number != NR_MREMAP) return 0;
  __u64 result = args[1];
  struct task_struct* task = bpf_get_current_task_btf();
  if (result >= (__u64)-4095 || IN_32_BIT_CALL(task)) return 0;
  struct task_state* state = ensure_state(task->group_leader);
  if (!state) return 0;

  if (state->max_rss_before_exec) {  // see on_exit
    struct oc_memory memory = {};
    read_memory(address_of(task->mm), 0, &memory);
    state->max_rss_seen = memory.max_rss_pages;
  }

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
