//===- Limits.cpp - The most that the host's cores can do -----------------===//
//
// A limit that is too low would flatter the kernels. So the threads take small
// units of work from one counter, and a slow core does not hold the others up.
//
//===----------------------------------------------------------------------===//

#include "Limits.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstring>
#include <fstream>
#include <functional>
#include <thread>
#include <unistd.h>
#include <vector>

namespace vtc::driver {

using namespace runtime;

namespace {
template <int lanes>
using Vector [[gnu::vector_size(4 * lanes)]] = float;

/// The loops for one instruction set.
struct Loops {
  /// Returns the number of operations.
  double (*multiply)();
  void (*read)(const std::byte *data, size_t bytes, size_t streams);
};
} // namespace

/// Keeps the compiler from knowing an operand, or from dropping a result.
static thread_local volatile float opaque = 0.5F;

/// There are enough independent sums to hide the latency of any core's FMAs.
template <int lanes, int numSums>
[[gnu::always_inline]] static inline double multiply() {
  constexpr int kSteps = 1 << 13;
  Vector<lanes> sums[numSums], factor = Vector<lanes>{} + opaque, total{};
#pragma GCC unroll 32
  for (int index = 0; index < numSums; ++index)
    sums[index] = factor + float(index);
  for (int step = 0; step < kSteps; ++step)
#pragma GCC unroll 32
    for (int index = 0; index < numSums; ++index)
      sums[index] = sums[index] * factor + factor;
#pragma GCC unroll 32
  for (int index = 0; index < numSums; ++index)
    total += sums[index];
  for (int lane = 0; lane < lanes; ++lane)
    opaque = total[lane] / (2 * numSums);
  return 2.0 * lanes * numSums * kSteps;
}

/// Reads `streams` parts side by side, since a core's prefetchers may need
/// several to fill its queues.
template <int lanes>
[[gnu::always_inline]] static inline void read(const std::byte *data,
                                               size_t bytes, size_t streams) {
  constexpr size_t kVectors = 8;
  const auto *vectors = reinterpret_cast<const Vector<lanes> *>(data);
  size_t length = bytes / sizeof *vectors / streams / kVectors * kVectors;
  Vector<lanes> sums[kVectors] = {};
  for (size_t first = 0; first < length; first += kVectors)
    for (size_t stream = 0; stream < streams; ++stream)
#pragma GCC unroll 8
      for (size_t index = 0; index < kVectors; ++index)
        sums[index] += vectors[stream * length + first + index];
  for (const Vector<lanes> &sum : sums)
    for (int lane = 0; lane < lanes; ++lane)
      opaque = opaque + sum[lane];
}

#define VTC_LOOPS(features, lanes, numSums)                                    \
  Loops {                                                                      \
    []() __attribute__((target(features))) {                                   \
      return multiply<lanes, numSums>();                                       \
    },                                                                         \
        [](const std::byte *data, size_t bytes, size_t streams)                \
            __attribute__((target(features))) {                                \
              read<lanes>(data, bytes, streams);                               \
            }                                                                  \
  }

static Loops chooseLoops() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return VTC_LOOPS("avx512f", 16, 12);
  if (__builtin_cpu_supports("fma"))
    return VTC_LOOPS("fma", 8, 12);
  if (__builtin_cpu_supports("avx"))
    return VTC_LOOPS("avx", 8, 12);
  return VTC_LOOPS("sse2", 4, 14);
#else
  return {multiply<4, 24>, read<4>};
#endif
}

/// The time in which all threads together call `body` for `units` indices. Each
/// starts on its own contiguous share of them.
static Result<double> timeUnits(unsigned threads, size_t units,
                                const std::function<void(size_t)> &body) try {
  using Clock = std::chrono::steady_clock;
  struct alignas(kHostAlignment) Share {
    std::atomic<size_t> next;
  };
  std::vector<Share> shares(threads);
  std::vector<Clock::time_point> marks;
  marks.reserve(2);
  std::barrier barrier(threads,
                       [&]() noexcept { marks.push_back(Clock::now()); });
  // By then the threads have their cores, and a model's workers are asleep.
  Clock::time_point start = Clock::now() + std::chrono::milliseconds(3);
  auto work = [&](unsigned thread) {
    for (Loops loops = chooseLoops(); Clock::now() < start;)
      loops.multiply();
    barrier.arrive_and_wait();
    for (unsigned turn = 0; turn < threads; ++turn) {
      size_t owner = (thread + turn) % threads;
      size_t begin = units * owner / threads,
             end = units * (owner + 1) / threads;
      for (size_t unit; (unit = begin + shares[owner].next++) < end;)
        body(unit);
    }
    barrier.arrive_and_wait();
  };
  std::vector<std::jthread> workers;
  try {
    while (workers.size() + 1 < threads)
      workers.emplace_back(work, workers.size() + 1);
  } catch (const std::system_error &) {
    for (size_t absent = workers.size(); absent < threads; ++absent)
      barrier.arrive_and_drop();
    throw;
  }
  work(0);
  return std::chrono::duration<double>(marks[1] - marks[0]).count();
} catch (const std::system_error &error) {
  return unavailable("cannot start ", threads, " threads: ", error.what());
}

static constexpr size_t kUnitBytes = 2 << 20, kMaxStreams = 6;

Result<double> LimitMeter::measureArithmetic(double flops) const {
  Loops loops = chooseLoops();
  double unitFlops = loops.multiply();
  size_t units =
      std::max<size_t>(size_t(flops / unitFlops), 64 * size_t(threads));
  VTC_TRY_ASSIGN(double seconds,
                 timeUnits(threads, units, [&](size_t) { loops.multiply(); }));
  return unitFlops * double(units) / seconds;
}

Result<double> LimitMeter::measureTraffic(size_t streams) const {
  Loops loops = chooseLoops();
  VTC_TRY_ASSIGN(
      double seconds,
      timeUnits(threads, memory.bytes / kUnitBytes, [&](size_t unit) {
        loops.read(memory.data() + unit * kUnitBytes, kUnitBytes, streams);
      }));
  return double(memory.bytes) / seconds;
}

Result<LimitMeter> LimitMeter::create(unsigned threads) {
  LimitMeter meter;
  meter.threads = threads;
  size_t bytes = std::clamp<int64_t>(16 * sysconf(_SC_LEVEL3_CACHE_SIZE),
                                     256 << 20, 1 << 30);
  VTC_TRY_ASSIGN(meter.memory, allocateHost(alignUp(bytes, kUnitBytes)));
  // Each thread touches its share first, which puts that in its own node.
  VTC_TRY(timeUnits(threads, meter.memory.bytes / kUnitBytes, [&](size_t unit) {
            std::memset(meter.memory.data() + unit * kUnitBytes, 0, kUnitBytes);
          }).getStatus());

  VTC_TRY_ASSIGN(meter.first.flopsPerSecond, meter.measureArithmetic(0));
  for (size_t streams = 1; streams <= kMaxStreams; ++streams) {
    VTC_TRY_ASSIGN(double rate, meter.measureTraffic(streams));
    if (rate > meter.first.bytesPerSecond) {
      meter.first.bytesPerSecond = rate;
      meter.bestStreams = streams;
    }
  }
  return meter;
}

Result<Limits> LimitMeter::sample(double seconds) const {
  VTC_TRY_ASSIGN(double flops,
                 measureArithmetic(seconds * first.flopsPerSecond));
  VTC_TRY_ASSIGN(double bytes, measureTraffic(bestStreams));
  return Limits{flops, bytes};
}

Result<Limits> LimitMeter::measureBest() const {
  Limits best = first;
  for (int trial = 0; trial < 12; ++trial) {
    VTC_TRY_ASSIGN(Limits now, sample(/*seconds=*/0));
    best = {std::max(best.flopsPerSecond, now.flopsPerSecond),
            std::max(best.bytesPerSecond, now.bytesPerSecond)};
  }
  return best;
}

std::optional<int64_t> readPeakResidentBytes() {
  // getrusage would also count the program that started this one.
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:" && status >> kibibytes)
      return kibibytes << 10;
  return std::nullopt;
}

} // namespace vtc::driver
