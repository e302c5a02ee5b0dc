//===- KeptLoads.h - Loads that later steps repeat --------------*- C++ -*-===//
//
// Each step of a recurrence runs the same code on the same weights. If a tile
// always goes to the same team, each thread loads the very same words each
// time. So it can keep them in shared memory, in places of its own, whatever
// the schedule and the maps, and with no barrier.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_CHAIN_KEPTLOADS_H
#define VTC_LIB_CODEGEN_GPU_CHAIN_KEPTLOADS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

namespace vtc::codegen {

class KeptLoads {
public:
  /// The first step fills the memory, and the others read it.
  enum class Use : uint8_t { Fill, Read };

  /// The loads of `entry` for which the tile, the thread and the parameters in
  /// the mask `inputs` decide whether they run and what they read.
  KeptLoads(mlir::gpu::GPUFuncOp entry, uint64_t inputs);

  /// The shared memory that they take for a tile: a multiple of 128 bytes.
  int64_t getTileBytes() const { return tileBytes; }

  /// Rewrites the `copies` of those loads to use `memory`.
  void rewrite(const mlir::IRMapping &copies, mlir::Value memory,
               Use use) const;

private:
  struct Load {
    mlir::LLVM::LoadOp op;
    int64_t offsetBytes;
  };

  llvm::SmallVector<Load> loads;
  int64_t threads, tileBytes = 0;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_CHAIN_KEPTLOADS_H
