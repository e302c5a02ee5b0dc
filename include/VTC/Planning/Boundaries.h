//===- Boundaries.h - What flows between kernels ----------------*- C++ -*-===//

#ifndef VTC_PLANNING_BOUNDARIES_H
#define VTC_PLANNING_BOUNDARIES_H

#include "VTC/Planning/Dependence.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc {

/// A kernel of a run, among the others. Those are named by their positions.
struct Boundary {
  vtensor::KernelOp kernel;
  /// The model's names for the arithmetic in it.
  SmallVector<llvm::StringRef> nodes;
  /// How each later kernel depends on the buffers that this one writes.
  llvm::MapVector<unsigned, Dependence> readers;
  /// Why it takes in no more.
  std::string end;
};

/// For a committed function, without its start-up kernels.
std::vector<Boundary> findBoundaries(mlir::func::FuncOp function);

} // namespace vtc

#endif // VTC_PLANNING_BOUNDARIES_H
