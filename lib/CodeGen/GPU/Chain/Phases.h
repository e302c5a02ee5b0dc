//===- Phases.h - Which kernels may run together ----------------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_CHAIN_PHASES_H
#define VTC_LIB_CODEGEN_GPU_CHAIN_PHASES_H

#include "VTC/Dialect/VTensor/IR/Chain.h"
#include "VTC/Dialect/VTensor/IR/DisjointWrites.h"

namespace vtc::codegen {

/// Gives each step the first phase after those of all earlier steps that write
/// memory which it uses, or use memory which it writes. This goes by places and
/// not by values, since buffers take turns in the arena. The next writer of
/// one of the `disjointWrites` may share the phase of the last.
void assignPhases(vtensor::Chain &chain,
                  const llvm::DenseSet<mlir::Value> &disjointWrites);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_CHAIN_PHASES_H
