//===- FunctionGraph.h - The graph of a function of kernels -----*- C++ -*-===//

#ifndef VTC_LIB_MEMORY_FUNCTIONGRAPH_H
#define VTC_LIB_MEMORY_FUNCTIONGRAPH_H

#include "KernelGraph.h"

#include "VTC/Planning/Buffers.h"

namespace vtc::memory {

/// The kernels of a run, with buffers at their typical sizes.
struct FunctionGraph {
  /// Fails, with a diagnostic, unless `function` is committed and not packed.
  static mlir::FailureOr<FunctionGraph> build(mlir::func::FuncOp function);

  /// Reorders the kernels of the function. Their numbers stay.
  void moveInto(const Order &order) const;

  KernelGraph graph;
  /// What the numbers in `graph` stand for.
  std::vector<vtensor::KernelOp> kernels;
  std::vector<Buffer> buffers;
  /// The number of the buffer of each operand of a kernel.
  llvm::DenseMap<mlir::Value, unsigned> numbers;
};

} // namespace vtc::memory

#endif // VTC_LIB_MEMORY_FUNCTIONGRAPH_H
