//===- StageRunner.cpp - Sharing a run among threads ----------------------===//

#include "StageRunner.h"
#include "VTC/Runtime/Host.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace vtc::runtime {

using namespace std::chrono_literals;

using EntryFunction = void (*)(void *const *arguments, int64_t task,
                               void *threadScratch);

//===----------------------------------------------------------------------===//
// Waiting
//===----------------------------------------------------------------------===//

/// A worker soon offers its core to whoever wants it, but stays awake for the
/// next run. The caller never yields, since it might not get the core back for
/// a time slice, whereas a thread that is woken gets one at once.
static constexpr auto kWorkerSpinning = 20us, kWorkerYielding = 2000us,
                      kCallerSpinning = 500us;

static void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Unlike a condition variable, this keeps no state that a fork could break.
static void futex(std::atomic<uint32_t> &word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

void StageRunner::announce() {
  ++news;
  if (sleepers)
    futex(news, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool StageRunner::awaitNews(uint32_t seen, Clock::duration spinning,
                            Clock::duration yielding) {
  constexpr int kSpinsPerLookAtClock = 32;
  for (std::optional<Clock::time_point> start;;) {
    for (int spin = 0; spin < kSpinsPerLookAtClock; ++spin) {
      if (news.load(std::memory_order_acquire) != seen)
        return false;
      relax();
    }
    Clock::time_point now = Clock::now();
    start = start.value_or(now);
    if (now - *start >= spinning + yielding)
      break;
    if (now - *start >= spinning)
      sched_yield();
  }
  ++sleepers;
  while (news == seen)
    futex(news, FUTEX_WAIT_PRIVATE, seen);
  --sleepers;
  return true;
}

//===----------------------------------------------------------------------===//
// Workers
//===----------------------------------------------------------------------===//

StageRunner::StageRunner(size_t numThreads, Memory threadScratch)
    : threads(numThreads), threadScratch(std::move(threadScratch)),
      process(getpid()) {
  threads[0].core = sched_getcpu();
}

Result<std::unique_ptr<StageRunner>> StageRunner::create(size_t threads,
                                                         Memory threadScratch) {
  std::unique_ptr<StageRunner> runner(
      new StageRunner(threads, std::move(threadScratch)));
  auto serve = [](void *argument) -> void * {
    auto *thread = static_cast<Thread *>(argument);
    thread->runner->serve(thread - thread->runner->threads.data());
    return nullptr;
  };
  for (Thread &worker : std::span(runner->threads).subspan(1)) {
    worker.runner = runner.get();
    pthread_t handle;
    if (int error = pthread_create(&handle, nullptr, serve, &worker))
      return unavailable("cannot start ", threads,
                         " threads: ", std::strerror(error));
    worker.handle = handle;
  }
  return runner;
}

StageRunner::~StageRunner() {
  if (getpid() != process)
    return;
  isStopping = true;
  announce();
  for (Thread &thread : threads)
    if (thread.handle)
      pthread_join(*thread.handle, nullptr);
}

/// After a busy spell, Linux wakes a thread on its last core without looking
/// for an idle one. Two threads that share a core then keep doing so from run
/// to run, so the later of them moves.
void StageRunner::findOwnCore(size_t thread) {
  int core = sched_getcpu();
  auto isThere = [&](const Thread &other) { return other.core == core; };
  if (std::ranges::any_of(std::span(threads).first(thread), isThere)) {
    std::vector<int> taken;
    taken.reserve(threads.size());
    for (const Thread &other : threads)
      taken.push_back(other.core);
    leaveCores(taken);
  }
  threads[thread].core = sched_getcpu();
}

void StageRunner::serve(size_t thread) {
  bool hasSlept = true;
  for (uint32_t seen = news; !isStopping; seen = news) {
    if (hasSlept)
      findOwnCore(thread);
    help(thread);
    hasSlept = awaitNews(seen, kWorkerSpinning, kWorkerYielding);
  }
}

//===----------------------------------------------------------------------===//
// Runs
//===----------------------------------------------------------------------===//

/// Here a stage's tasks are numbered from 0.
void StageRunner::runTasks(Position at, int64_t begin, int64_t end,
                           size_t thread) {
  auto [launch, stage] = at;
  auto entry =
      reinterpret_cast<EntryFunction>(launches[launch].stages[stage].entry);
  void *const *arguments = launches[launch].arguments.data();
  void *scratch =
      threadScratch.data() + thread * (threadScratch.bytes / threads.size());
  auto readClock = [&] {
    using Seconds = std::chrono::duration<double>;
    return traceStart ? Seconds(Clock::now() - *traceStart).count() : 0;
  };
  double beginSeconds = readClock();
  for (int64_t task = begin; task < end; ++task)
    entry(arguments, task, scratch);
  if (!traceStart)
    return;

  std::vector<Activity> &log = threads[thread].activities;
  if (log.empty() || log.back().launch != launch || log.back().stage != stage)
    log.push_back({launch, stage, thread, /*tasks=*/0, beginSeconds});
  log.back().tasks += end - begin;
  log.back().endSeconds = readClock();
}

/// Runs those of `tasks` that it gets before other threads, and counts them.
int64_t StageRunner::takeTasks(Tasks tasks, size_t thread) {
  auto owners = int64_t(threads.size());
  int64_t total = tasks.end - tasks.begin, count = 0;
  auto getShareBegin = [&](int64_t owner) {
    return tasks.begin + total / owners * owner +
           std::min(owner, total % owners);
  };
  // Tiny tasks are taken several at a time, to save on atomic operations.
  int64_t batch = std::max<int64_t>(total / owners / 64, 1);

  for (int64_t turn = 0; turn < owners; ++turn) {
    int64_t owner = (int64_t(thread) + turn) % owners;
    int64_t begin = getShareBegin(owner), end = getShareBegin(owner + 1);
    std::atomic<int64_t> &next = threads[owner].nextTask;
    int64_t seen = next.load(std::memory_order_relaxed);
    while (std::max(seen, begin) < end) {
      int64_t task = std::max(seen, begin);
      int64_t stop = std::min(task + batch, end);
      if (!next.compare_exchange_weak(seen, stop, std::memory_order_relaxed))
        continue;
      runTasks(open, task - tasks.begin, stop - tasks.begin, thread);
      count += stop - task;
      seen = stop;
    }
  }
  return count;
}

/// Opens the first stage from `at` on that has several tasks. Other threads
/// hear nothing of the stages on the way.
void StageRunner::advance(Position at, size_t thread) {
  for (; at.launch < launches.size(); at = {at.launch + 1, 0}) {
    for (; at.stage < launches[at.launch].stages.size(); ++at.stage) {
      int64_t count = launches[at.launch].stages[at.stage].grid[0];
      if (count > 1 && threads.size() > 1) {
        open = at;
        int64_t begin = openEnd.load(std::memory_order_relaxed);
        openBegin.store(begin, std::memory_order_relaxed);
        openEnd.store(begin + count, std::memory_order_release);
        return announce();
      }
      if (count)
        runTasks(at, 0, count, thread);
    }
  }
  isRunning.store(false, std::memory_order_release);
  if (thread != 0)
    announce();
}

/// Works on the open stage, and opens the next if that was the last of it.
void StageRunner::help(size_t thread) {
  // In this order, the beginning of a later stage makes the range empty.
  int64_t end = openEnd.load(std::memory_order_acquire);
  int64_t begin = openBegin.load(std::memory_order_relaxed);
  int64_t count = begin < end ? takeTasks({begin, end}, thread) : 0;
  if (count &&
      finished.fetch_add(count, std::memory_order_acq_rel) + count == end)
    advance({open.launch, open.stage + 1}, thread);
}

void StageRunner::run(std::span<const Launch> next) {
  launches = next;
  threads[0].core.store(sched_getcpu(), std::memory_order_relaxed);
  isRunning.store(true, std::memory_order_relaxed);
  advance({0, 0}, /*thread=*/0);
  while (true) {
    uint32_t seen = news;
    help(0);
    if (!isRunning.load(std::memory_order_acquire))
      return;
    awaitNews(seen, kCallerSpinning, 0us);
  }
}

std::vector<Activity> StageRunner::trace(std::span<const Launch> next) {
  traceStart = Clock::now();
  run(next);
  traceStart.reset();
  std::vector<Activity> all;
  for (Thread &thread : threads) {
    all.insert(all.end(), thread.activities.begin(), thread.activities.end());
    thread.activities.clear();
  }
  return all;
}

} // namespace vtc::runtime
