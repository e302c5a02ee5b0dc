//===- Work.h - What a kernel has to do, on any target ----------*- C++ -*-===//

#ifndef VTC_LIB_PLANNING_COST_WORK_H
#define VTC_LIB_PLANNING_COST_WORK_H

#include "Nest.h"
#include "VTC/Planning/CostModel.h"

namespace vtc::cost {

/// A direction in which a convolution slides its filter.
struct Window {
  /// The extent of the image that `count` results read.
  int64_t getReach(int64_t count) const {
    return (count - 1) * stride + (taps - 1) * dilation + 1;
  }

  /// The contraction's loop over the results.
  unsigned loop = ~0u;
  int64_t pixels = 1, taps = 1, stride = 1, dilation = 1;
};

/// An input of a product or of attention, with its prologue. The loops visit
/// each element once, however often the anchor uses it.
struct Operand : Nest {
  /// Whether it is only views of constants.
  bool isConstant() const;

  int64_t elementBytes = 4;
};

/// A matrix product or a convolution. A batch loop along which one operand
/// stands still counts among the other's rows or columns.
struct Product {
  int64_t getNumTaps() const;
  /// Whether each result reads one plane of the image.
  bool isDepthwise() const {
    return !windows.empty() && depth == getNumTaps() && columns == 1;
  }

  Operand lhs, rhs;
  /// `depth` includes the taps.
  int64_t batches, rows, columns, depth;
  /// Of `lhs`, innermost last.
  SmallVector<Window, 2> windows;
  /// See SmallProduct.h.
  int64_t span = 1;
};

/// In each operand `Depth` runs along a head, and `Columns` along the keys.
struct Attention {
  Operand query, key, value;
  SmallVector<Operand, 1> extras;
  /// All the `rows` of a group read the same keys and values.
  int64_t groups, rows, keys, depth, width;
  /// How many groups have the same keys, or the same values, but not both.
  int64_t keyGroups, valueGroups;
  /// Additions, or their like, that modify each score.
  double scoreOperations;
  /// Whether `rows` is only typical, and may be a single step's.
  bool hasSymbolicRows;
  /// The queries of one head, and the keys that each sees on either side.
  int64_t positions, before = INT32_MAX, after = INT32_MAX;
  bool hasMasks, hasSoftmax;
};

struct Reduction {
  /// The loops of the anchors, with the stores of whole rows.
  Nest nest;
  unsigned passes;
};

struct Work {
  /// Where the tensors of a kernel live.
  struct Context {
    const vtensor::Symbols &symbols;
    function_ref<vtensor::ResolvedMap(const vtensor::BoundMap &)> resolve;
    function_ref<bool(mlir::Value)> isConstant;
    /// The inlined reductions that have been come across.
    mutable llvm::SetVector<mlir::Operation *> inlined = {};
  };

  static Work collect(ArrayRef<mlir::Operation *> anchors,
                      ArrayRef<vtensor::Transfer> transfers,
                      const Context &context);

  /// At most one of these.
  std::optional<Product> product;
  std::optional<Attention> attention;
  std::optional<Reduction> reduction;
  /// The stores and the epilogue, in one nest for each shape.
  SmallVector<Nest, 1> results;
  /// The reductions that each block of a small product computes for itself.
  SmallVector<Nest, 0> inlined;
  /// A product that the kernel computes for itself; see InlinedProduct.h.
  std::optional<Product> producer;
};

/// Adds up the sectors that a kernel touches, so that accesses which share a
/// buffer count no more than the buffer.
class Footprint {
public:
  explicit Footprint(const Target &target) : sectorBytes(target.sectorBytes) {}

  void add(const Nest &nest);
  void addConstant(double bytes) { constantBytes += bytes, ++numAccesses; }

  double getBytes() const { return constantBytes + variableBytes; }

  double constantBytes = 0, variableBytes = 0;
  int64_t numAccesses = 0;

private:
  double sectorBytes;
  llvm::SmallDenseMap<std::pair<mlir::Value, unsigned>, double, 8> counted;
};

Estimate estimateOnCPU(const Target &target, const Work &work);
Estimate estimateOnGPU(const Target &target, const Work &work);

} // namespace vtc::cost

#endif // VTC_LIB_PLANNING_COST_WORK_H
