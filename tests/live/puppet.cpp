// A process that does known things to its memory, as its arguments say: `puppet alloc 64 fork write
// pause end wait`. Sizes are MiB. "pause" prints the PID and waits for SIGUSR1, which also ends a
// "leak".
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kMiB = size_t{1} << 20;

class Puppet {
 public:
  explicit Puppet(std::vector<std::string> script) : script_(std::move(script)) {}

  void run() {
    const std::map<std::string, std::function<void()>> steps{
        {"name", [&] { prctl(PR_SET_NAME, word().c_str()); }},
        {"alloc", [&] { write(map(number() * kMiB, MADV_NOHUGEPAGE)); }},
        {"huge", [&] { write(map(number() * kMiB, MADV_HUGEPAGE)); }},
        {"zero-pages", [&] { read(map(number() * kMiB, MADV_NOHUGEPAGE)); }},
        {"shared",
         [&] { write(map(number() * kMiB, MADV_NOHUGEPAGE, MAP_SHARED | MAP_ANONYMOUS)); }},
        {"map-file", [&] { map_file(word()); }},
        {"lock", [&] { require(mlock(region_.data(), region_.size()) == 0, "mlock"); }},
        {"read", [&] { read(region_); }},
        {"write", [&] { write(region_); }},
        {"thread-write", [&] { std::thread([&] { write(region_); }).join(); }},
        {"kernel-write", [&] { kernel_write(); }},
        {"free", [&] { munmap(region_.data(), region_.size()); }},
        {"free-lazily", [&] { advise(region_, MADV_FREE); }},
        {"punch", [&] { punch(); }},
        {"mappings", [&] { mappings(number()); }},
        {"leak", [&] { leak(number()); }},
        {"storm", [&] { storm(number()); }},
        {"renames",
         [&] {
           for (size_t left = number(); left > 0; --left) prctl(PR_SET_NAME, "puppet");
         }},
        {"fork", [&] { fork_until_end(); }},
        {"end", [] { _exit(0); }},
        {"wait", [] { wait(nullptr); }},
        {"exec", [&] { exec_the_rest(); }},
        {"leave-main-thread", [&] { leave_main_thread(); }},
        {"sleep", [&] { std::this_thread::sleep_for(std::chrono::milliseconds(number())); }},
        {"pause", [] { pause_until_told(); }},
    };
    while (next_ < script_.size()) steps.at(word())();
  }

 private:
  static void require(bool ok, const char* what) {
    if (ok) return;
    std::perror(what);
    _exit(1);
  }

  const std::string& word() { return script_.at(next_++); }
  size_t number() { return std::stoul(word()); }

  std::span<char> map(size_t size, int advice, int flags = MAP_PRIVATE | MAP_ANONYMOUS,
                      int fd = -1) {
    void* start = mmap(nullptr, size, PROT_READ | (fd < 0 ? PROT_WRITE : 0), flags, fd, 0);
    require(start != MAP_FAILED, "mmap");
    madvise(start, size, advice);
    return region_ = {static_cast<char*>(start), size};
  }

  // With nothing of it cached and no readahead, each page read is one major fault.
  void map_file(const std::string& path) {
    const int fd = open(path.c_str(), O_RDONLY);
    require(fd >= 0 && fsync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0, "open");
    map(static_cast<size_t>(lseek(fd, 0, SEEK_END)), MADV_RANDOM, MAP_SHARED, fd);
  }

  void write(std::span<volatile char> pages) const {
    for (size_t i = 0; i < pages.size(); i += page_) pages[i] = 1;
  }

  void read(std::span<volatile char> pages) const {
    for (size_t i = 0; i < pages.size(); i += page_) [[maybe_unused]] const char seen = pages[i];
  }

  static void advise(std::span<char> pages, int advice) {
    require(madvise(pages.data(), pages.size(), advice) == 0, "madvise");
  }

  // Gives back all but the first page of each MiB, so that no huge page is given back whole.
  void punch() const {
    advise(region_, MADV_NOHUGEPAGE);  // or khugepaged would fill the holes again
    for (size_t i = 0; i < region_.size(); i += kMiB)
      advise(region_.subspan(i + page_, kMiB - page_), MADV_DONTNEED);
  }

  void kernel_write() const {
    const int fd = open("/dev/zero", O_RDONLY);
    for (size_t i = 0; i < region_.size(); i += page_)
      require(::read(fd, &region_[i], 1) == 1, "read");
  }

  // Each round: mmap 1 MiB, mremap to 3, munmap, brk up by 1 and down again, and two failed mmaps.
  static void mappings(size_t rounds) {
    const long base = syscall(SYS_brk, 0);
    for (size_t i = 0; i < rounds; ++i) {
      void* start = mmap(nullptr, kMiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      require(munmap(mremap(start, kMiB, 3 * kMiB, MREMAP_MAYMOVE), 3 * kMiB) == 0, "munmap");
      syscall(SYS_brk, base + kMiB);
      syscall(SYS_brk, base);
      require(mmap(nullptr, kMiB, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED, "bad mmap");
      require(
          mmap(nullptr, SIZE_MAX / 4, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED,
          "huge mmap");
    }
  }

  // Later steps act on the region from before the leak.
  void leak(size_t mib_per_second) {
    const std::span<char> before = region_;
    const sigset_t go = block_go_signal();
    const timespec no_wait{};
    for (auto due = std::chrono::steady_clock::now(); sigtimedwait(&go, nullptr, &no_wait) < 0;
         due += std::chrono::milliseconds(50)) {
      std::this_thread::sleep_until(due);
      write(map(mib_per_second * kMiB / 20, MADV_NOHUGEPAGE));
    }
    region_ = before;
  }

  static void storm(size_t children) {
    for (size_t i = 0; i < children; ++i) {
      if (fork() == 0) _exit(0);
      wait(nullptr);
    }
  }

  // The child runs the steps up to the matching "end"; the parent skips them.
  void fork_until_end() {
    if (fork() == 0) return;
    for (int depth = 1; depth > 0;) {
      const std::string& step = word();
      depth += static_cast<int>(step == "fork") - static_cast<int>(step == "end");
    }
  }

  void exec_the_rest() {
    std::string name = "puppet";
    std::vector<char*> arguments{name.data()};
    for (; next_ < script_.size(); ++next_) arguments.push_back(script_[next_].data());
    arguments.push_back(nullptr);
    const int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    require(fexecve(self, arguments.data(), environ) == 0, "exec");
  }

  void leave_main_thread() {
    std::thread([rest = *this]() mutable {
      rest.run();
      _exit(0);
    }).detach();
    syscall(SYS_exit, 0);
  }

  static sigset_t block_go_signal() {
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &go, nullptr);
    return go;
  }

  static void pause_until_told() {
    const sigset_t go = block_go_signal();
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    int number = 0;
    sigwait(&go, &number);
  }

  std::vector<std::string> script_;
  size_t next_ = 0;
  size_t page_ = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::span<char> region_;
};

}  // namespace

int main(int argc, char** argv) {
  Puppet({argv + 1, argv + argc}).run();
}
