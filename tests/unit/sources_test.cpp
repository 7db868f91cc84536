#include <sys/sysmacros.h>

#include <algorithm>
#include <random>
#include "agent/sources/procfs/counters.h"

#include "agent/base/map_cursor.h"
#include "agent/sources/cgroupfs/cgroupfs.h"
#include "agent/sources/killers/numa.h"
#include "agent/sources/procfs/command_line.h"
#include "agent/sources/procfs/environment.h"
#include "agent/sources/procfs/lazy_pages.h"
#include "agent/sources/procfs/maps.h"
#include "agent/sources/procfs/procfs.h"
#include "support.h"

namespace oomcast::test {
namespace {

// '|' stands for NUL.
std::string with_nuls(std::string text) {
  std::ranges::replace(text, '|', '\0');
  return text + '\0';
}

std::optional<DomainReading> read(const Scratch& tree, bool v2, const std::string& cgroup,
                                  HostSwap swap = {}) {
  return must(read_cgroup({.v2 = v2, .folder = tree.path}, cgroup, swap));
}

// A cgroup whose process 1 has 20 MiB that it never freed. Sizes are MiB.
struct LazyJob {
  Scratch proc;
  LazyPages pages{Procfs(proc.path)};
  int samples = 0;

  void shows(int32_t pid, int anon, int free, int own_free) const {
    proc.write(std::to_string(pid) + "/smaps_rollup",
               "[rollup]\nAnonymous: " + std::to_string(anon << 10) +
                   " kB\nLazyFree: " + std::to_string(free << 10) +
                   " kB\nPrivate_Clean: " + std::to_string(own_free << 10) + " kB\n");
  }

  Snapshot sample(double once_freed, int forks = 0) {
    const int64_t anon = mib(20 + once_freed);
    DomainReading domain{{.cgroup = "/job", .id = 7, .anon = anon, .page_cache = mib(once_freed)},
                         {.anon = anon, .on_file_lists = mib(once_freed)}};
    Snapshot snapshot{.time_ns = ns(1000 + ++samples), .domains = {domain}};
    for (int32_t pid = 1; pid <= 1 + forks; ++pid) {
      snapshot.processes.push_back(
          {.key = {pid}, .facts = {.forked = pid > 1}, .cgroup = "/job", .memory = {.anon = anon}});
    }
    pages.note(domain);
    pages.update(snapshot);
    return snapshot;
  }
};

}  // namespace

TEST_CASE("a command line gives a kind and a name, never an argument") {
  const std::vector<std::tuple<std::string, Command, std::string>> cases{
      {"/usr/bin/python3.11|/home/a/train.py|--token|secret", Command::python, "train.py"},
      {"python|-u|-X|dev|-Wignore|train.py", Command::python, "train.py"},
      {"python|-um|pkg.train|secret.py", Command::python, "pkg.train"},
      {"python|-c|login('secret')", Command::python, ""},
      {"python|-|secret", Command::python, ""},
      {"python|/env/bin/torchrun|--rdzv-id|secret|src/fit.py|x", Command::launcher, "fit.py"},
      {"python|-m|torch.distributed.run|-m|pkg.fit", Command::launcher, "pkg.fit"},
      {"python|/bin/torchrun|--no-python|./run|secret", Command::launcher, "torchrun"},
      {"python|-c|from multiprocessing.spawn import spawn_main; x|--multiprocessing-fork",
       Command::spawned, ""},
      {"python|-c|import sys; from multiprocessing.forkserver import main; x", Command::fork_server,
       ""},
      {"python|-c|from multiprocessing.resource_tracker import main;x", Command::helper, ""},
      {"python|/torch/_inductor/compile_worker/__main__.py", Command::helper, ""},
      {"/torch/bin/torch_shm_manager", Command::helper, ""},
      {"server --password secret", Command::other, ""},
      {"python|-m", Command::python, ""},
      {"", Command::other, ""}};
  for (const auto& one : cases) {
    CAPTURE(std::get<0>(one));
    const Program program = parse_command_line(with_nuls(std::get<0>(one)));
    CHECK(program.command == std::get<1>(one));
    CHECK(program.name == std::get<2>(one));
  }
}

TEST_CASE("each launcher's rank is found") {
  const auto facts_in = [](const std::string& variables, std::string_view program = "") {
    ProcessFacts facts{.program = std::string(program)};
    apply_environment(Environment(with_nuls(variables)), facts);
    return facts;
  };
  CHECK(facts_in("LOCAL_RANK=0|SLURM_PROCID=2|RANK=11").rank == 11);
  CHECK(facts_in("LOCAL_RANK=0|SLURM_PROCID=2|RANK=-1|GROUP_RANK=5").rank == 2);
  CHECK(facts_in("SLURM_PROCID=0|LOCAL_RANK=3").rank == 3);
  CHECK(facts_in("SLURM_PROCID=1|OMPI_COMM_WORLD_RANK=9").rank == 9);
  CHECK(facts_in("PMI_RANK=4").rank == 4);
  CHECK(facts_in("SLURM_JOB_ID=42").hpc_job == "42");
  const ProcessFacts secret = facts_in("RANK=secret|SLURM_JOB_ID=secret");
  CHECK((!secret.rank && secret.hpc_job.empty()));
  CHECK(facts_in("JPY_SESSION_NAME=/home/a/fit.ipynb", kNotebookKernel).program == "fit.ipynb");
  CHECK(facts_in("SLURM_JOB_NAME=sweep", kSubmititJob).program == "sweep");
  CHECK(facts_in("SLURM_JOB_NAME=sweep", "train.py").program == "train.py");
  CHECK(slurm_job_in(Environment(with_nuls("SLURM_MEM_PER_CPU=100|SLURM_CPUS_ON_NODE=4"))).memory ==
        mib(400));
}

TEST_CASE("the lines of maps, less those that are cut short or repeated") {
  const std::vector<MapsEntry> entries = parse_maps(
      "00400000-0041f000 r-xp 0001a000 fe:1a 42     /my env/bin/python (deleted)\n"
      "00410000-00420000 rw-p 00000000 00:00 0\n"
      "7f00-7e00 rw-p 00000000 00:00 0\n"
      "7f0000000000-7f0000002000 rw-s 00000000 00:00 0 \n"
      "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0      [vsyscall]\n"
      "ffffffffff700000-ffffffffff701000 rw-p 00000000 00:");
  REQUIRE(entries.size() == 3);
  const MapsEntry& code = entries[0];
  CHECK((code.begin == 0x400000 && code.size() == 0x1f000 && code.offset == 0x1a000));
  CHECK((code.readable && !code.writable && code.executable && !code.shared));
  CHECK((code.device == makedev(0xfe, 0x1a) && code.inode == 42));
  CHECK(code.path == "/my env/bin/python (deleted)");
  CHECK(code.file_name() == "python (deleted)");
  CHECK((entries[1].shared && entries[1].writable && entries[1].path.empty()));
  CHECK(entries[2].path == "[vsyscall]");
}

TEST_CASE("libtorch is found wherever it lies in a long maps file") {
  const Scratch proc({{"1/maps", std::string(65530, 'x') + "/libtorch_cpu.so\n"},
                      {"2/maps", std::string(200000, 'x')}});
  const auto has_torch = [&](int32_t pid) {
    ProcessFacts facts;
    return Procfs(proc.path).read_frameworks(pid, facts).map([&] { return facts.torch; });
  };
  CHECK(must(has_torch(1)));
  CHECK_FALSE(must(has_torch(2)));
  CHECK_FALSE(has_torch(3));
}

TEST_CASE("the host's page cache is not counted") {
  const Scratch proc;
  proc.write("meminfo",
             "MemTotal: 1000 kB\nMemAvailable: 600 kB\nAnonPages: 250 kB\nShmem: 50 kB\n"
             "Cached: 550 kB\nActive(file): 500 kB\nSwapTotal: 100 kB\nSwapFree: 70 "
             "kB\nHugePages_Total: 0\n");
  const DomainSample host = must(Procfs(proc.path).read_host());
  CHECK(host.unreclaimable() == 400 * 1024);
  CHECK(host.headroom() == 670 * 1024);
  proc.write("meminfo", "MemTotal: 1000 kB\nMemAvailable: lots\n");
  CHECK(mentions(Procfs(proc.path).read_host().error().cause, "meminfo: line 2: expected"));
}

TEST_CASE("the memory hierarchy on v2, hybrid and container mounts") {
  const std::string v2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";
  const std::string v1 = "31 1 0:27 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
  const std::string cpu = "32 1 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n";
  const std::string host = "33 1 0:26 /../../.. /host\\040cg ro - cgroup2 cgroup2 rw\n";
  CHECK(must(find_memory_mount(cpu + v2)).v2);
  CHECK(must(find_memory_mount(v2 + cpu + v1)).folder == "/sys/fs/cgroup/memory");
  CHECK(must(find_memory_mount(v2 + host)).folder_of("/a/b") == "/host cg/a/b");
  CHECK_FALSE(find_memory_mount(cpu + "garbage - \n"));
  CHECK_FALSE(find_memory_mount(v2, "/elsewhere"));
  const MemoryMount part =
      must(find_memory_mount("1 1 0:1 /docker/x /cg rw - cgroup cgroup memory"));
  CHECK(part.folder_of("/docker/x/job") == "/cg/job");
  CHECK_FALSE(part.folder_of("/docker/xy"));
}

TEST_CASE("cgroup v2") {
  const Scratch tree({{"a/memory.max", "max\n"},
                      {"a/memory.swap.max", "300\n"},
                      {"a/memory.swap.current", "250\n"},
                      {"a/b/memory.max", "1000\n"},
                      {"a/b/memory.swap.max", "max\n"},
                      {"a/b/memory.swap.current", "40\n"},
                      {"a/b/memory.stat",
                       "anon 300\nfile 600\nshmem 100\nkernel 90\nslab_reclaimable 70\n"
                       "active_anon 380\nunevictable 50\nactive_file 400\ninactive_file 70\n"},
                      {"gone/memory.max", "1000\n"},
                      {"bad/memory.max", "plenty\n"}});
  const DomainSample domain = must(read(tree, true, "/a/b", {.free = 5000}));
  CHECK(domain.unreclaimable() == 300 + 100 + 20 + 30);
  CHECK(domain.page_cache == 470);
  CHECK(domain.swap_limit == 40 + 50);
  CHECK(must(read(tree, true, "/a/b", {.free = 5000, .usable = false})).swap_limit == 40);
  CHECK_FALSE(read(tree, true, "/a"));
  CHECK_FALSE(read(tree, true, "/gone"));
  CHECK_FALSE(read(tree, true, "/never"));
  CHECK(mentions(read_cgroup({true, tree.path}, "/bad", {}).error().cause,
                 "bad/memory.max: expected"));
}

TEST_CASE("cgroup v1") {
  const Scratch tree({{"a/memory.limit_in_bytes", "9223372036854771712\n"},
                      {"a/b/memory.limit_in_bytes", "1000\n"},
                      {"a/b/memory.memsw.limit_in_bytes", "1200\n"},
                      {"a/b/memory.kmem.usage_in_bytes", "10\n"},
                      {"a/b/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\n"},
                      {"a/b/memory.stat",
                       "rss 1\ntotal_cache 500\ntotal_rss 300\ntotal_shmem 100\ntotal_swap 20\n"
                       "hierarchical_memsw_limit 18446744073709551615\n"}});
  const DomainSample domain = must(read(tree, false, "/a/b", {.free = 5000}));
  CHECK(domain.used() == 430);
  CHECK(domain.capacity() == 1200);
  CHECK(domain.kill_disabled);
  CHECK(must(read(tree, false, "/a/b", {.free = 30})).capacity() == 1050);
  CHECK_FALSE(read(tree, false, "/a"));
}

TEST_CASE("charges that memory.stat does not itemise count, but not the noise between two reads") {
  for (const int64_t hidden : {0, 1, 40'000}) {
    const Scratch tree(
        {{"a/memory.max", std::to_string(mib(100'000))},
         {"a/memory.current", std::to_string(mib(1600 + static_cast<double>(hidden)))},
         {"a/memory.stat", "anon " + std::to_string(mib(1000)) + "\nfile " +
                               std::to_string(mib(500)) + "\nkernel " + std::to_string(mib(100)) +
                               "\nfile_dirty 7\nfile_writeback 2\n"}});
    const DomainSample domain =
        must(must(read_cgroup({.v2 = true, .folder = tree.path}, "/a", {})));
    CHECK(domain.unreclaimable() == mib(hidden > 1 ? 41'100 : 1100));
    CHECK(domain.dirty == 9);
  }
}

TEST_CASE("the unmapped parts of huge pages are cache, in a cgroup and on the host") {
  const auto line = [](const char* name, double size) {
    return std::string(name) + " " + std::to_string(mib(size)) + "\n";
  };
  const Scratch tree({{"a/memory.max", std::to_string(mib(100'000))},
                      {"a/memory.current", std::to_string(mib(41'000))},
                      {"a/memory.stat", line("anon", 1000) + line("inactive_anon", 40'900) +
                                            line("unevictable", 100)},
                      {"meminfo", line("MemTotal", 1000) + line("MemAvailable", 500) +
                                      line("AnonPages", 100) + line("Inactive(anon)", 400)}});
  const DomainSample domain = must(read(tree, true, "/a"));
  CHECK(domain.used() == mib(1000));
  CHECK(domain.page_cache == mib(40'000));
  CHECK(domain.unmapped == mib(40'000));
  for (const Killer killer : {Killer::kernel, Killer::earlyoom}) {
    DomainReading host = must(Procfs(tree.path).read_host());
    host.killer = killer;
    leave_out_unmapped(host.lists, host);
    CHECK(host.used() == mib(200));
    CHECK(host.headroom() == mib(killer == Killer::kernel ? 800 : 500));
  }
}

TEST_CASE("lazily freed pages are cache as far as a process shows them to be free") {
  LazyJob job;
  SUBCASE("some have been written again") {
    job.shows(1, 120, 70, 70);
    const Snapshot snapshot = job.sample(100);
    CHECK(snapshot.domains[0].used() == mib(50));
    CHECK(snapshot.domains[0].page_cache == mib(70));
    CHECK(snapshot.processes[0].memory.anon == mib(50));
    CHECK(snapshot.processes[0].memory.rss() == mib(120));
  }
  SUBCASE("it cannot be read") {
    CHECK(job.sample(100).domains[0].used() == mib(120));
  }
  SUBCASE("forks share them") {
    for (const int32_t pid : {1, 2, 3}) job.shows(pid, 120, 70, 0);
    CHECK(job.sample(100, 2).domains[0].used() == mib(50));
  }
  SUBCASE("more are freed, and then reclaimed, between two readings") {
    job.shows(1, 120, 100, 100);
    job.sample(100);
    job.proc.write("1/smaps_rollup", "");
    for (const double once_freed : {150, 30})
      CHECK(job.sample(once_freed).domains[0].used() == mib(20));
  }
  SUBCASE("it is not read while the lists have none") {
    job.shows(1, 20, 10, 10);
    CHECK(job.sample(0).processes[0].memory.anon == mib(20));
  }
  SUBCASE("one that had none is not read again at once") {
    job.shows(1, 120, 0, 0);
    job.sample(100);
    job.shows(1, 120, 100, 100);
    CHECK(job.sample(100).domains[0].used() == mib(120));
    job.samples += 30;
    CHECK(job.sample(100).domains[0].used() == mib(20));
  }
}

TEST_CASE("the host's lazily freed pages are not taken off its kernel memory") {
  const Scratch proc({{"meminfo",
                       "MemTotal: 1000 kB\nMemAvailable: 800 kB\nAnonPages: 450 kB\n"
                       "Cached: 90 kB\nBuffers: 10 kB\nInactive(file): 400 kB\n"},
                      {"vmstat", ""}});
  const DomainReading host = must(Procfs(proc.path).read_host());
  CHECK(host.lists.once_freed() == 300 << 10);
  CHECK(host.kernel == 50 << 10);
}

TEST_CASE("refaults are read from the best counter that the kernel has") {
  const auto refaults = [](const char* text) { return must(Counters::parse(text)).refaults(); };
  CHECK(refaults("pgmajfault 1\nworkingset_refault_anon 20\nworkingset_refault_file 0\n") == 20);
  CHECK(refaults("pgmajfault 1\nworkingset_refault 5\n") == 5);
  CHECK(refaults("total_pgmajfault 9\npgmajfault 1\n") == 1);
}

TEST_CASE("a node without CPUs is a device's, unless it is CXL or persistent memory") {
  const Scratch sysfs({{"devices/system/node/has_cpu", "0,3\n"},
                       {"devices/system/node/has_memory", "0-2\n"},
                       {"bus/dax/devices/dax0.0/target_node", "2\n"}});
  CHECK(device_memory_nodes(sysfs.path) == 0b10);
  CHECK(device_memory_nodes(sysfs.path / "missing") == 0);
}

TEST_CASE("property: a cursor finds what the map does, in any order of keys") {
  std::mt19937 random(4);
  std::map<int, int> map;
  std::map<int, int> expected;
  MapCursor cursor(map);
  for (int round = 0, key = 0; round < 3000; ++round) {
    key =
        random() % 4 == 0 ? static_cast<int>(random() % 500) : key + static_cast<int>(random() % 3);
    REQUIRE((cursor.find(key) != nullptr) == expected.contains(key));
    if (random() % 3 != 0) continue;
    const auto [value, is_new] = cursor.find_or_make(key);
    REQUIRE(is_new == !expected.contains(key));
    REQUIRE(++value == ++expected[key]);
  }
  CHECK(map == expected);
}

}  // namespace oomcast::test
