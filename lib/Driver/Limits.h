//===- Limits.h - The most that the host's cores can do ---------*- C++ -*-===//

#ifndef VTC_LIB_DRIVER_LIMITS_H
#define VTC_LIB_DRIVER_LIMITS_H

#include "VTC/Runtime/Memory.h"

#include <cstdint>

namespace vtc::driver {

/// Of several threads together.
struct Limits {
  /// In f32, with the widest vectors. A multiply-add counts as two.
  double flopsPerSecond;
  /// Reading memory that no cache holds.
  double bytesPerSecond;
};

class LimitMeter {
public:
  static runtime::Result<LimitMeter> create(unsigned threads);

  /// The best of many short trials. Takes about half a second.
  runtime::Result<Limits> measureBest() const;
  /// What the host does just now, over about `seconds` of arithmetic and one
  /// pass through memory. Other programs and the clock rate move both.
  runtime::Result<Limits> sample(double seconds) const;

private:
  runtime::Result<double> measureArithmetic(double flops) const;
  runtime::Result<double> measureTraffic(size_t streams) const;

  unsigned threads = 1;
  runtime::Memory memory;
  /// From the first trials.
  Limits first = {};
  size_t bestStreams = 1;
};

/// The most memory that the process has had resident so far.
std::optional<int64_t> readPeakResidentBytes();

} // namespace vtc::driver

#endif // VTC_LIB_DRIVER_LIMITS_H
