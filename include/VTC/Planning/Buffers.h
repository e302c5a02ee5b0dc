//===- Buffers.h - The buffers of a function of kernels ---------*- C++ -*-===//

#ifndef VTC_PLANNING_BUFFERS_H
#define VTC_PLANNING_BUFFERS_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc {

/// On a kernel: for each output, the position of the input whose place it is to
/// take, or -1.
inline constexpr llvm::StringLiteral kReusesAttr = "vtensor.reuses";

/// A chain of values, each the result of a kernel that writes to the one
/// before.
struct Buffer {
  bool isLiveWith(const Buffer &other) const {
    return firstUse <= other.lastUse && other.firstUse <= lastUse;
  }
  Expr getBytes() const {
    return vtensor::getSymbolicSizeBytes(first.getType());
  }

  /// Whether it belongs in the arena or in a slot.
  bool isIntermediate() const;

  /// An argument, a constant, a weight, `tensor.empty` or `vtensor.alloc`.
  mlir::Value first;
  /// Positions in the block.
  int64_t firstUse = INT64_MAX;
  int64_t lastUse = -1;
  bool isWrittenAtStartup = false;
  bool isWrittenInRun = false;
  /// The result of the function that it ends as.
  std::optional<unsigned> result;
};

/// In the order of their first uses. Fails if the function holds other ops than
/// kernels and buffers, or uses a value after a kernel has overwritten it.
mlir::FailureOr<std::vector<Buffer>> findBuffers(mlir::func::FuncOp function);

/// Lets each of `buffers` live through all kernels that are `vtensor.beside`
/// its first or its last user.
void extendOverPhases(mlir::func::FuncOp function,
                      llvm::MutableArrayRef<Buffer> buffers);

/// Gives each use of a `tensor.empty` one of its own. One may start several
/// buffers, as it does after CSE.
void separateEmpties(mlir::func::FuncOp function);

/// The value that starts the buffer of each value that a kernel uses.
llvm::DenseMap<mlir::Value, mlir::Value>
findFirstValues(mlir::func::FuncOp function);

} // namespace vtc

#endif // VTC_PLANNING_BUFFERS_H
