// The few kernel fields that the probes read. Offsets come from the running kernel's BTF (CO-RE),
// so only names and kinds matter here, and the build needs no vmlinux.h.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
// libbpf's headers need the two above.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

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

typedef struct {
  __s64 counter;
} atomic64_t;

typedef struct {
  atomic64_t tlb_gen;  // x86 only
} mm_context_t;

struct mm_struct {
  mm_context_t context;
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

struct super_block {
  unsigned long s_magic;
};

struct inode {
  struct super_block* i_sb;
};

struct address_space {
  struct inode* host;
};

struct page {
  struct address_space* mapping;
};

struct file {
  struct address_space* f_mapping;
};

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};

struct files_struct {
  struct fdtable* fdt;
};

struct thread_struct {
#if defined(__TARGET_ARCH_x86)
  unsigned long fsbase;
#else
  struct {
    unsigned long tp_value;
  } uw;
#endif
};

struct cred {
  struct {
    __u32 val;
  } uid;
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
  const struct cred* real_cred;
  char comm[16];
  struct signal_struct* signal;
  struct sighand_struct* sighand;
  __u64 self_exec_id;
  struct css_set* cgroups;
  struct files_struct* files;
  struct thread_struct thread;
};

struct pt_regs {
#if defined(__TARGET_ARCH_x86)
  unsigned long si;
  unsigned long dx;
  unsigned long r10;
  unsigned long r8;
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

#if defined(__TARGET_ARCH_x86)
enum { NR_MMAP = 9, NR_MUNMAP = 11, NR_BRK = 12, NR_MREMAP = 25 };
#define SYSCALL_NUMBER(regs) ((regs)->orig_ax)
#define SECOND_ARGUMENT(regs) ((regs)->si)
#define THIRD_ARGUMENT(regs) ((regs)->dx)
#define FOURTH_ARGUMENT(regs) ((regs)->r10)
#define FIFTH_ARGUMENT(regs) ((regs)->r8)
#define WRAPPER(call) "fexit/__x64_sys_" call
#define IN_32_BIT_CALL(task) ((task)->thread_info.status & 0x2)  // TS_COMPAT
#else
enum { NR_MMAP = 222, NR_MUNMAP = 215, NR_BRK = 214, NR_MREMAP = 216 };
#define SYSCALL_NUMBER(r) ((r)->syscallno)
#define SECOND_ARGUMENT(r) ((r)->regs[1])
#define THIRD_ARGUMENT(r) ((r)->regs[2])
#define FOURTH_ARGUMENT(r) ((r)->regs[3])
#define FIFTH_ARGUMENT(r) ((r)->regs[4])
#define WRAPPER(call) "fexit/__arm64_sys_" call
#define IN_32_BIT_CALL(task) ((task)->thread_info.flags & (1 << 22))  // TIF_32BIT
#endif

enum cgroup_subsys_id { memory_cgrp_id };

enum { MM_FILEPAGES, MM_ANONPAGES, MM_SWAPENTS, MM_SHMEMPAGES, MM_COUNTERS };
enum { PF_FORKNOEXEC = 0x40, PF_KTHREAD = 0x200000 };
enum { MAP_SHARED = 1, PAGE_MAPPING_ANON = 1, PAGE_MAPPING_FLAGS = 3, TMPFS_MAGIC = 0x01021994 };
enum { SIGINT = 2, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9, SIGTERM = 15 };
