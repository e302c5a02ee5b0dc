//===- CostModel.h - Estimating the time of a kernel ------------*- C++ -*-===//
//
// A kernel costs a launch, its instructions and its traffic, of which the last
// two overlap. Each is worked out for the schedule that the kernel will get,
// which is where a map that defeats wide accesses shows; see
// docs/cost-model.md. No estimate is less than a launch plus the multiply-adds
// at the target's rates for products.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_PLANNING_COSTMODEL_H
#define VTC_PLANNING_COSTMODEL_H

#include "VTC/Dialect/VTensor/Transforms/Plan.h"

namespace vtc {

/// On a function: its code will be generated with `precision=exact`.
inline constexpr llvm::StringLiteral kExactAttr = "vtensor.exact";

/// What the cost model knows about a machine. The fields are the keys of the
/// files in `lib/Planning/Targets`.
struct Target {
  /// `name` is that of a built-in target, or a path.
  static llvm::Expected<Target> load(llvm::StringRef name);

  /// This target while it runs `function`, whose weights may fit in its cache.
  Target running(mlir::func::FuncOp function) const;

  double launchUs;
  double memoryBytesPerUs;
  /// The rate for a kernel whose data fit in `cacheBytes`, and for rereads.
  double cacheBytesPerUs;
  double cacheBytes;
  /// The unit in which memory is fetched.
  double sectorBytes;
  /// The widest load of one thread.
  double vectorBytes;
  /// Loads and stores, of any width. On a CPU, the cycles of all cores.
  double accessesPerUs;
  /// Elementwise additions.
  double operationsPerUs;
  /// Multiply-adds in contractions of 32-bit and of 16-bit operands.
  double singleProductsPerUs;
  double halfProductsPerUs;
  /// The rows or columns of a product that share one load of an operand: on a
  /// GPU at most, and on a CPU at least.
  double tileSize;

  // A file may leave these out.

  /// Which back end's schedules are priced.
  bool isGPU;
  /// Cores or multiprocessors. The rates are those of all together.
  double cores;
  /// The largest cache that a CPU's core has to itself.
  double coreCacheBytes;
  /// Multiply-adds of 16-bit operands by `wgmma`; 0 if there is none.
  double warpgroupProductsPerUs;

  // These are no keys of a file; see `running`.

  /// The size of all the model's weights, if known.
  double weightBytes = std::numeric_limits<double>::infinity();
  /// Whether Winograd's method is ruled out.
  bool isExact = false;
};

struct Estimate {
  double us = 0;
  /// On a GPU, what the threads ask for, as if there were no cache. On a CPU,
  /// the cache lines that are touched, each counted once.
  double bytes = 0;
  /// The times of the traffic and of the instructions, each alone.
  double trafficUs = 0, arithmeticUs = 0;
};

Estimate estimate(const Target &target, const vtensor::Plan &plan,
                  const vtensor::Launch &launch);
Estimate estimate(const Target &target, vtensor::KernelOp kernel);

} // namespace vtc

#endif // VTC_PLANNING_COSTMODEL_H
