//===- Repack.h - Giving a weight another layout at start-up ----*- C++ -*-===//

#ifndef VTC_CODEGEN_COMMON_REPACK_H
#define VTC_CODEGEN_COMMON_REPACK_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

namespace vtc::codegen {

/// Whether `tensor`, in the body of `kernel`, is only views of constants.
bool isConstantView(vtensor::KernelOp kernel, mlir::Value tensor);

/// Whether a copy of `tensor`, a constant view, would take the place of its
/// sources: no other kernel reads them, and the caller does not supply them.
bool isOwnedBy(vtensor::KernelOp kernel, mlir::Value tensor);

/// Has `user` read `tensor`, a constant view, through `toPacked` from a buffer
/// that a start-up kernel fills through `fromPacked`. That kernel's name ends
/// in `suffix`. Changes nothing if the maps do not compose.
void repack(mlir::Operation *user, mlir::Value tensor, const IndexMap &toPacked,
            const IndexMap &fromPacked, llvm::StringRef suffix);

} // namespace vtc::codegen

#endif // VTC_CODEGEN_COMMON_REPACK_H
