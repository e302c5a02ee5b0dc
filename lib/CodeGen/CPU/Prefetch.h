//===- Prefetch.h - Misses that overlap with arithmetic ---------*- C++ -*-===//
//
// These fetch into the second-level cache, unless they say otherwise. A
// prefetch never faults, so what they name need not exist.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_CPU_PREFETCH_H
#define VTC_LIB_CODEGEN_CPU_PREFETCH_H

#include "Schedule.h"
#include "VTC/CodeGen/Common/Footprint.h"

namespace vtc::cpu {

/// Fetches the line that lies `offsetBytes` after `pointer`.
void prefetch(Stage &stage, mlir::Value pointer, const Expr &offsetBytes);

/// Fetches the `count` elements from lane 0 on of each access that is
/// contiguous along `lanes`.
void prefetch(Stage &stage, const codegen::Footprint &footprint, Lanes lanes,
              int64_t count);

/// Fetches a run of memory bit by bit, at each step of a register tile. A burst
/// would stall the core as long as the misses themselves.
struct Trickle {
  /// The share of pass `pass`, if `numPasses` loops of `numSteps` steps fetch
  /// `bytes` from `first` on.
  static Trickle get(Stage &stage, mlir::Value first, int64_t bytes,
                     const Expr &pass, int64_t numPasses, int64_t numSteps);

  /// How far a strided trickle should run ahead of the loads.
  static constexpr int64_t kStepsAhead = 8;
  /// One line at each step, into the first-level cache.
  static Trickle getStrided(mlir::Value first, int64_t stepBytes) {
    return {first, stepBytes, /*isStrided=*/true, /*isNear=*/true};
  }
  /// The lines after those of a strided trickle, which a later tile needs.
  Trickle getNextColumn(Stage &stage) const;

  void emitStep(Stage &stage, const Expr &step) const;

  mlir::Value first;
  int64_t stepBytes = 0;
  bool isStrided = false, isNear = false;
};

/// For a loop that reads blocks of dense rows of `rowBytes`, `tileRows` at a
/// time and a line of each in turn. With each line it fetches one of the next
/// window of rows, in an order that forms a few sequential streams.
struct Sweep {
  /// From the line at `byte` of `row` to the one to fetch with it.
  Expr getDistance(const Expr &row, const Expr &byte) const;

  int64_t rowBytes, tileRows, blockRows;
};

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_PREFETCH_H
