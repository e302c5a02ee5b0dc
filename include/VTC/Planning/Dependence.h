//===- Dependence.h - Which elements depend on which ------------*- C++ -*-===//
//
// Follows the results of a kernel back to what it loads, composing the maps of
// the views and the indexing maps on the way. For a padded convolution
//
//   y(n, i) = sum over c, k of pad(x)(c, i + k) * w(n, c, k)
//
// that gives x(c, i + k - 1): a window, each element of which is used once for
// each n and k. Souffle (Xia et al., ASPLOS 2024) also traces dependences over
// the whole graph before it partitions that.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_PLANNING_DEPENDENCE_H
#define VTC_PLANNING_DEPENDENCE_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

#include "llvm/ADT/MapVector.h"

namespace vtc {

/// How much of a tensor lies behind one result, from the least to the most.
enum class Reach : uint8_t {
  OneToOne,
  /// A few elements, as for a convolution, a pooling or a stencil.
  Window,
  /// All along some dimensions, as for a norm or an operand of a product.
  Row,
  All,
  /// Whichever elements an index tensor names.
  Lookup,
};

llvm::StringRef stringifyReach(Reach reach);

struct Dependence {
  /// For a tensor that is also read as `other` says.
  void join(const Dependence &other) {
    reach = std::max(reach, other.reach);
    reuse = std::max(reuse, other.reuse);
  }

  Reach reach = Reach::OneToOne;
  /// How often each element that is read is used, at typical sizes.
  double reuse = 1;
};

using Dependences = llvm::MapVector<mlir::Value, Dependence>;

/// Those of a kernel that computes `results`, on the tensors that it loads.
Dependences findDependences(ArrayRef<mlir::Value> results,
                            function_ref<bool(mlir::Value)> isLoaded,
                            const vtensor::Symbols &symbols);

/// Those of a committed kernel, on its inputs.
Dependences findDependences(vtensor::KernelOp kernel);

} // namespace vtc

#endif // VTC_PLANNING_DEPENDENCE_H
