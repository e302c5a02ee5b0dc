//===- TileFunction.h - An entry as a step of a chain -----------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_CHAIN_TILEFUNCTION_H
#define VTC_LIB_CODEGEN_GPU_CHAIN_TILEFUNCTION_H

#include "KeptLoads.h"
#include "Teams.h"

namespace vtc::codegen {

/// A device function `(step's record, tile)`, which one team calls.
struct TileFunction {
  /// Copies `entry`, which `kernels` share, to the end of the module of
  /// `symbols`. With `kept` loads, the function also takes their memory.
  static TileFunction create(mlir::gpu::GPUFuncOp entry, const Teams &teams,
                             ArrayRef<vtensor::KernelOp> kernels,
                             mlir::SymbolTable &symbols, const KeptLoads *kept,
                             KeptLoads::Use use);

  mlir::LLVM::LLVMFuncOp function;
  Teams teams;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_CHAIN_TILEFUNCTION_H
