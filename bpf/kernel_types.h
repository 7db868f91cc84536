// The few kernel fields that the probes read. Offsets come from the running kernel's BTF (CO-RE),
// so only names and kinds matter here, and the build needs no vmlinux.h.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
  int counter;
} atomic_t;

typedef struct {
  long counter;
} atomic_long_t;

struct list_head {
  struct list_head* next;
};

struct percpu_counter {
  __s64 count;
  __s32* counters;
};

struct mm_struct {
  atomic_long_t pgtables_bytes;
  unsigned long hiwater_rss;
  unsigned long total_vm;
  unsigned long exec_vm;
  unsigned long brk;
  struct percpu_counter rss_stat[4];
};

// Before 6.2 the RSS counters were plain atomics.
struct mm_rss_stat {
  atomic_long_t count[4];
};

struct mm_struct___atomic_rss {
  struct mm_rss_stat rss_stat;
};

struct signal_struct {
  atomic_t live;
  int nr_threads;
  struct list_head thread_head;
  unsigned long min_flt;
  unsigned long maj_flt;
  unsigned long maxrss;
  short oom_score_adj;
};

struct sigaction {
  void* sa_handler;
};

struct k_sigaction {
  struct sigaction sa;
};

struct sighand_struct {
  struct k_sigaction action[64];
};

struct kernfs_node {
  const char* name;
  __u64 id;
};

struct cgroup;

struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};

struct cgroup {
  struct cgroup_subsys_state self;
  int level;
  struct kernfs_node* kn;
};

struct css_set {
  struct cgroup_subsys_state* subsys[1];
  struct cgroup* dfl_cgrp;
};

struct page_counter {
  atomic_long_t usage;
  unsigned long max;
};

struct mem_cgroup {
  struct cgroup_subsys_state css;
  struct page_counter memory;
  struct page_counter memsw;
  _Bool oom_group;
};

struct thread_info {
  unsigned long flags;
  __u32 status;
};

struct task_struct {
  struct thread_info thread_info;
  unsigned int flags;
  struct mm_struct* mm;
  int pdeath_signal;
  int pid;
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct list_head thread_node;
  __u64 start_time;
  unsigned long min_flt;
  unsigned long maj_flt;
  char comm[16];
  struct signal_struct* signal;
  struct sighand_struct* sighand;
  __u64 self_exec_id;
  struct css_set* cgroups;
};

struct pt_regs {
#if defined(__TARGET_ARCH_x86)
  unsigned long si;
  unsigned long dx;
  unsigned long r10;
  unsigned long orig_ax;
#else
  __u64 regs[31];
  __s32 syscallno;
#endif
};

struct bpf_array {
  void* pptrs[1];
};

struct seq_file;

struct bpf_iter_meta {
  struct seq_file* seq;
};

struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};

#pragma clang attribute pop

enum cgroup_subsys_id { memory_cgrp_id };

enum { MM_FILEPAGES, MM_ANONPAGES, MM_SWAPENTS, MM_SHMEMPAGES, MM_COUNTERS };
enum { PF_FORKNOEXEC = 0x40, PF_KTHREAD = 0x200000 };
enum { SIGINT = 2, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9, SIGSEGV = 11, SIGTERM = 15 };
