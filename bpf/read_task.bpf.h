// Fills the record that describes a process, and its cgroup path.
#pragma once

#include "read_memory.bpf.h"

enum { MAX_CGROUP_DEPTH = 32 };

static __always_inline struct mem_cgroup* memcg_of(struct task_struct* task) {
  if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id)) return 0;
  struct css_set* set = BPF_CORE_READ(task, cgroups);
  __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id);
  struct mem_cgroup* memcg = 0;
  bpf_probe_read_kernel(&memcg, sizeof(void*), (void*)&set->subsys[0] + index * sizeof(void*));
  return memcg;
}

// The cgroup that /proc/PID/cgroup shows for the hierarchy that holds the memory controller.
static __always_inline struct cgroup* cgroup_of(struct task_struct* task) {
  if (memory_on_v2) return BPF_CORE_READ(task, cgroups, dfl_cgrp);
  struct mem_cgroup* memcg = memcg_of(task);
  return BPF_CORE_READ(memcg, css.cgroup);
}

static __always_inline __u64 cgroup_id_of(struct task_struct* task, int typed) {
  if (!typed || !bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id)) {
    struct cgroup* cgroup = cgroup_of(task);
    return BPF_CORE_READ(cgroup, kn, id);
  }
  if (memory_on_v2) return task->cgroups->dfl_cgrp->kn->id;
  __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id);
  struct cgroup_subsys_state** all = task->cgroups->subsys;
  return all[index]->cgroup->kn->id;
}

__noinline int append_cgroup_name(__u64 cgroup_address, struct oc_path* out) {
  struct cgroup* cgroup = (void*)cgroup_address;
  if (!out) return 0;
  __u64 used = out->length;
  if (used >= OC_PATH_LEN) return 0;
  const char* name = BPF_CORE_READ(cgroup, kn, name);
  asm volatile("" : "+r"(used));  // keeps the mask below, which bounds the write for the verifier
  long size = bpf_probe_read_kernel_str(&out->names[used & (OC_PATH_LEN - 1)], OC_NAME_LEN, name);
  if (size > 0) out->length = used + size;
  return 0;
}

// Reading the path here, and not from procfs, makes it independent of the agent's cgroup
// namespace, and keeps it when the cgroup is removed right after a kill.
static __always_inline void read_cgroup_path(struct task_struct* task, struct oc_path* out) {
  struct cgroup* cgroup = cgroup_of(task);
  out->length = 0;
  for (int depth = 0; depth < MAX_CGROUP_DEPTH; depth++) {
    struct cgroup* parent = BPF_CORE_READ(cgroup, self.parent, cgroup);
    if (!parent) break;
    append_cgroup_name((__u64)cgroup, out);
    cgroup = parent;
  }
}

// A DataLoader worker installs four different handlers, in every PyTorch release. Crash reporters
// such as faulthandler catch the same signals, but with one function.
static __always_inline int has_worker_handlers(struct task_struct* task, int typed) {
  struct sighand_struct* table = FIELD(task, sighand);
  if (!table) return 0;  // the verifier requires this test where BTF marks the pointer as RCU
  __u64 bus = (__u64)FIELD(table, action[SIGBUS - 1].sa.sa_handler);
  if (bus <= 1) return 0;  // SIG_DFL or SIG_IGN
  __u64 fpe = (__u64)FIELD(table, action[SIGFPE - 1].sa.sa_handler);
  __u64 term = (__u64)FIELD(table, action[SIGTERM - 1].sa.sa_handler);
  return fpe > 1 && term > 1 && bus != fpe && bus != term;
}

// `task` is any thread of the process. Without `exact`, RSS is approximate.
static __always_inline void fill_task(struct task_struct* task, int typed, int exact,
                                      struct oc_task* out) {
  struct task_struct* leader = FIELD(task, group_leader);
  struct task_struct* parent = FIELD(leader, real_parent);
  parent = FIELD(parent, group_leader);
  struct signal_struct* signal = FIELD(task, signal);
  struct mm_struct* mm = FIELD(task, mm);
  const struct cred* cred = FIELD(task, real_cred);

  __builtin_memset(out, 0, sizeof(*out));
  out->pid = FIELD(task, tgid);
  out->start_ns = FIELD(leader, start_time);
  out->parent_pid = FIELD(parent, tgid);
  out->parent_start_ns = FIELD(parent, start_time);
  out->cgroup_id = cgroup_id_of(task, typed);
  out->exec_id = FIELD(leader, self_exec_id);
  out->oom_score_adj = FIELD(signal, oom_score_adj);
  out->uid = cred ? FIELD(cred, uid.val) : -1;
  out->threads = FIELD(signal, nr_threads);
  bpf_core_read(out->comm, sizeof(out->comm), &leader->comm);
  if (FIELD(leader, flags) & PF_FORKNOEXEC) out->flags |= OC_FORKED;
  if (FIELD(leader, pdeath_signal) == SIGINT) out->flags |= OC_SPAWNED_RANK;
  if (has_worker_handlers(task, typed)) out->flags |= OC_WORKER_HANDLERS;
  if (mm) fill_memory(mm, typed, exact, &out->memory);
  if (mm && bpf_core_field_exists(mm->context.tlb_gen)) {
    out->faults.tlb_flushes = FIELD(mm, context.tlb_gen.counter);
    out->flags |= OC_FLUSHES_COUNTED;
  }
  if (out->threads == 1) {
    out->faults.minor_count = FIELD(signal, min_flt) + FIELD(task, min_flt);
    out->faults.major_count = FIELD(signal, maj_flt) + FIELD(task, maj_flt);
  } else {
    read_faults((__u64)BPF_CORE_READ(task, signal), &out->faults);
  }
}

__noinline int read_task(__u64 task_address, int exact, struct oc_task* out) {
  if (out) fill_task((void*)task_address, 0, exact, out);
  return 0;
}

static __always_inline void add_counters(const struct oc_task_state* state, struct oc_task* out) {
  if (!state) return;
  out->counters = state->counters;
  if (state->counted_from_fork) out->flags |= OC_COUNTED_FROM_FORK;
}
