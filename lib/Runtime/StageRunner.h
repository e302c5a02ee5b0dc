//===- StageRunner.h - Sharing a run among threads --------------*- C++ -*-===//
//
// A thread pool's barrier waits for every worker. If one of them has lost its
// core to another process, each barrier then costs a time slice. Here nobody
// waits for a thread, only for tasks: whoever ends the last task of a stage
// opens the next, and a worker that comes late, or never, is not missed.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_RUNTIME_STAGERUNNER_H
#define VTC_LIB_RUNTIME_STAGERUNNER_H

#include "VTC/Runtime/Device.h"

#include <atomic>
#include <chrono>
#include <pthread.h>

namespace vtc::runtime {

class StageRunner {
public:
  /// Starts `threads - 1` workers. `threadScratch` is divided equally.
  static Result<std::unique_ptr<StageRunner>> create(size_t threads,
                                                     Memory threadScratch);
  ~StageRunner();

  /// Takes part in the work as thread 0, and returns when all of it is done.
  void run(std::span<const Launch> launches);

  /// Runs, and returns what each thread did when.
  std::vector<Activity> trace(std::span<const Launch> launches);

private:
  using Clock = std::chrono::steady_clock;

  /// The tasks of a stage. They are numbered through all runs, so a thread that
  /// still looks at an old stage finds every task of it taken.
  struct Tasks {
    int64_t begin, end;
  };

  struct Position {
    size_t launch, stage;
  };

  struct alignas(kHostAlignment) Thread {
    /// A thread starts on its own contiguous share of a stage, so that it tends
    /// to read what it wrote in the last one, and then helps with the others.
    /// This is the first task of its share that nobody has taken.
    std::atomic<int64_t> nextTask = 0;
    /// Where it was last seen, or -1.
    std::atomic<int> core = -1;
    StageRunner *runner;
    std::optional<pthread_t> handle;
    std::vector<Activity> activities;
  };

  StageRunner(size_t numThreads, Memory threadScratch);

  void serve(size_t thread);
  void help(size_t thread);
  int64_t takeTasks(Tasks tasks, size_t thread);
  void runTasks(Position at, int64_t begin, int64_t end, size_t thread);
  void advance(Position at, size_t thread);
  void announce();
  void findOwnCore(size_t thread);
  /// Returns whether it had to sleep.
  bool awaitNews(uint32_t seen, Clock::duration spinning,
                 Clock::duration yielding);

  std::vector<Thread> threads;
  Memory threadScratch;
  /// A fork copies no workers.
  pid_t process;
  std::atomic<bool> isStopping = false;

  /// Only the thread that opens a stage writes these, and only a thread that
  /// holds one of its tasks reads them.
  alignas(kHostAlignment) std::span<const Launch> launches;
  Position open = {};
  std::optional<Clock::time_point> traceStart;

  /// What idle threads watch. `news` changes whenever the others have.
  std::atomic<int64_t> openBegin = 0, openEnd = 0;
  std::atomic<bool> isRunning = false;
  std::atomic<uint32_t> news = 0, sleepers = 0;

  alignas(kHostAlignment) std::atomic<int64_t> finished = 0;
};

} // namespace vtc::runtime

#endif // VTC_LIB_RUNTIME_STAGERUNNER_H
