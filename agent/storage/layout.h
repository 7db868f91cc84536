// Every stored type, with its fields in the order in which they are stored. Files hold fields and
// enumerators by position: add them at the end only, and never remove, reorder or retype one.
// A member that is not listed here is not stored.
//
// After an addition, raise the version of each format that holds the type, so that an older oomcast
// says "newer" and not "damaged", and add a sample of that version to tests/data/formats/.
#pragma once

#include "agent/model/job_record.h"
#include "agent/model/saved_history.h"
#include "agent/storage/codec.h"

namespace oomcast {

OOMCAST_STORED(StackFrame, v.file, v.line, v.function)
OOMCAST_STORED(StackBytes, v.fresh, v.copied, v.shared)
OOMCAST_STORED(BlamedLine, v.origin, v.at, v.held, v.stack, v.pids, v.newest_ns, v.startup)
OOMCAST_STORED(Collector, v.pid, v.enabled, v.in_worker)
OOMCAST_STORED(Blame, v.began_ns, v.time_ns, v.sample_bytes, v.all, v.lines, v.pids, v.collectors,
               v.notes)

OOMCAST_STORED(HeldObjects, v.name, v.type, v.item_type, v.keeping, v.scope, v.own, v.graphs,
               v.shared, v.capacity, v.used_in, v.library, v.slices, v.module)
OOMCAST_STORED(HeapCount, v.time_ns, v.items, v.bytes, v.unsized, v.process_bytes)
OOMCAST_STORED(HeapSeries, v.objects, v.counts)
OOMCAST_STORED(Handle, v.name, v.type)
OOMCAST_STORED(NativeOwner, v.file, v.type, v.bytes, v.of_buffers)
OOMCAST_STORED(FreeMemory, v.bytes, v.in_large_chunks, v.in_whole_pages, v.in_thread_arenas,
               v.arenas, v.is_complete)
OOMCAST_STORED(NativeSample, v.from_ns, v.time_ns, v.gained, v.growth, v.free, v.owners, v.plain,
               v.pool, v.in_pool)
OOMCAST_STORED(Census, v.pid, v.time_ns, v.problem, v.gc_enabled, v.complete_since_ns, v.growing,
               v.largest, v.native, v.handles, v.malloc_settings)

OOMCAST_STORED(ProcessKey, v.pid, v.start_ns)
OOMCAST_STORED(ProcessFacts, v.comm, v.program, v.command, v.torch, v.forked, v.worker_handlers,
               v.spawned_rank, v.rank, v.hpc_job, v.hpc_step, v.other_framework, v.mpi,
               v.by_placement)
OOMCAST_STORED(SlurmJob, v.end_unix, v.memory, v.user, v.account)
OOMCAST_STORED(ProcessMemory, v.anon, v.file, v.shmem, v.swap, v.page_tables, v.max_rss)
OOMCAST_STORED(Mappings, v.calls, v.bytes)
OOMCAST_STORED(Buffers, v.size, v.resident)
OOMCAST_STORED(CgroupLimit, v.cgroup, v.bytes)
OOMCAST_STORED(ProcessSample, v.key, v.parent, v.facts, v.cgroup, v.memory, v.oom_score_adj,
               v.minor_faults, v.major_faults, v.cow_copied, v.inherited, v.mappings,
               v.counted_from_start, v.shm_id, v.end_ns, v.cow_estimated, v.buffers, v.threads,
               v.open_files, v.pinned, v.limit, v.numa_nodes, v.pod_priority, v.cow_error, v.uid)
OOMCAST_STORED(ShmemSurvey, v.total, v.tensors, v.pinned, v.files, v.folder, v.gpu)
OOMCAST_STORED(DomainSample, v.kind, v.cgroup, v.id, v.limit, v.anon, v.shmem, v.kernel, v.locked,
               v.page_cache, v.swap, v.swap_limit, v.refaulted, v.high, v.kill_disabled, v.advisory,
               v.survey, v.unwatched, v.killer, v.killer_margin, v.active_cache, v.sums_rss,
               v.dirty, v.unitemised, v.highest_charge, v.huge_page_faults, v.kills_idle_first,
               v.unmapped)
OOMCAST_STORED(KillEvent, v.time_ns, v.victim, v.domain, v.cgroup, v.limit, v.trigger_pid,
               v.trigger_tid, v.group, v.victim_inferred, v.killer, v.signal, v.sender, v.domain_id)
OOMCAST_STORED(ProbeStatus, v.name, v.attached, v.detail)
OOMCAST_STORED(SourceHealth, v.source, v.probes, v.lost_lifecycle_events, v.lost_kill_events,
               v.map_failures, v.processes_over_cap)
OOMCAST_STORED(Container, v.name_space, v.pod, v.container)
OOMCAST_STORED(Rescue, v.kind, v.state, v.seconds, v.step, v.path, v.detail, v.cost)
OOMCAST_STORED(Snapshot, v.time_ns, v.unix_ns, v.processes, v.neighbours, v.domains, v.kills,
               v.health, v.containers, v.next_due_ns, v.blame, v.censuses, v.slurm_jobs,
               v.pod_owners, v.rescues, v.pod_labels, v.user_names, v.attached)

OOMCAST_STORED(Workload, v.name, v.hpc_job, v.hpc_step, v.in)
OOMCAST_STORED(Identity, v.workload, v.role, v.rank, v.slot)
OOMCAST_STORED(ProcessRef, v.pid, v.comm, v.identity)
OOMCAST_STORED(Owner, v.user, v.account, v.kind, v.name, v.labels)
OOMCAST_STORED(WorkloadState, v.seen_ns, v.oom_kills, v.last_kill_unix_ns, v.max_rss, v.last_victim,
               v.last_cause, v.last_kind, v.owner, v.uid, v.started_ns, v.killed_run_ns,
               v.kills_in_a_row)
OOMCAST_STORED(Countdown, v.seconds, v.earliest, v.latest)
OOMCAST_STORED(NewsTold, v.messages, v.time, v.kill, v.causes, v.at_risk, v.advice, v.stuck,
               v.moved, v.ended, v.rescued)
OOMCAST_STORED(Parts, v.cow, v.workers, v.main, v.shmem, v.kernel, v.neighbours, v.other)

OOMCAST_STORED(SavedIdentity, v.identity, v.founded_as)
OOMCAST_STORED(SavedProcess, v.sample, v.identity)
OOMCAST_STORED(SavedProcessPoint, v.t, v.level, v.rss, v.own, v.cow, v.shmem, v.page_tables,
               v.threads, v.open_files)
OOMCAST_STORED(SavedProcessHistory, v.points, v.inherited, v.cow_counted, v.cow_copied, v.max_rss,
               v.major_faults, v.minor_faults)
OOMCAST_STORED(SavedDomainPoint, v.t, v.level, v.used, v.low, v.high, v.high_t, v.capacity, v.parts,
               v.children, v.refaulted, v.published, v.mean_t, v.mean_used, v.workers, v.copies,
               v.loaded, v.generation, v.surveyed, v.tensors, v.pinned, v.files)
OOMCAST_STORED(SavedEpisode, v.from, v.first, v.until, v.base, v.top)
OOMCAST_STORED(SavedDomainHistory, v.sample, v.points, v.job_began, v.alarm_since, v.cause,
               v.loader, v.told, v.episode)
OOMCAST_STORED(SavedCapture, v.blame, v.first_worker_ns, v.growing_since_ns, v.workers)
OOMCAST_STORED(SavedHistory, v.time_ns, v.keep_ended_ns, v.identities, v.live, v.ended, v.processes,
               v.domains, v.workloads, v.recent_victims, v.captures, v.censuses)

OOMCAST_STORED(JobRecord, v.workload, v.user, v.account, v.owner, v.began_unix_ns, v.ended_unix_ns,
               v.peak, v.peak_from_cgroup, v.summed_rss, v.limit, v.verdict, v.killer, v.cause,
               v.bytes_per_second, v.holder, v.ask_for, v.slurm_peak, v.limit_id, v.oldest_start_ns,
               v.uid, v.sizing)
OOMCAST_STORED(SavedJobs, v.finished, v.running)

}  // namespace oomcast
