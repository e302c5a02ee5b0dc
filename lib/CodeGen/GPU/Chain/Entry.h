//===- Entry.h - The entry that runs chains ---------------------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_CHAIN_ENTRY_H
#define VTC_LIB_CODEGEN_GPU_CHAIN_ENTRY_H

#include "Residence.h"
#include "TileFunction.h"

namespace vtc::codegen {

/// What a step of the table may select.
struct StepCode {
  TileFunction tiles;
  /// If that keeps loads. The table then does not choose the blocks.
  std::optional<Residence> residence;
};

/// Adds the entry that walks a table of Runtime/ChainTable.h, whose steps
/// select among `codes`. All chains of a module share it, so code grows
/// with the kinds of kernel and not with their number.
mlir::gpu::GPUFuncOp createChainEntry(ArrayRef<StepCode> codes,
                                      mlir::SymbolTable &symbols);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_CHAIN_ENTRY_H
