// The kernel fields that the stack probes read. Offsets come from the running kernel's BTF.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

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

#if defined(__TARGET_ARCH_x86)
struct thread_struct {
  unsigned long fsbase;
};

struct pt_regs {
  unsigned long r10;
  unsigned long r8;
  unsigned long orig_ax;
};
#else
struct thread_struct {
  struct {
    unsigned long tp_value;
  } uw;
};

struct pt_regs {
  __u64 regs[31];
  __s32 syscallno;
};
#endif

struct task_struct {
  int pid;
  int tgid;
  struct task_struct* group_leader;
  struct files_struct* files;
  struct thread_struct thread;
};

#pragma clang attribute pop

enum { MAP_SHARED = 1, PAGE_MAPPING_ANON = 1, PAGE_MAPPING_FLAGS = 3, TMPFS_MAGIC = 0x01021994 };
