//===- Residence.h - What stays in shared memory between phases -*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_CHAIN_RESIDENCE_H
#define VTC_LIB_CODEGEN_GPU_CHAIN_RESIDENCE_H

#include "VTC/Dialect/VTensor/IR/Chain.h"

namespace vtc::codegen {

/// Where the `KeptLoads` of some steps lie. Their tile `t` goes to the block
/// `t` places after `firstBlock`, round the grid, and a block's tiles follow
/// each other from `offsetBytes` on.
struct Residence {
  auto operator<=>(const Residence &) const = default;

  int64_t firstBlock = 0, offsetBytes = 0, tileBytes = 0;
};

/// Steps of a chain that run the same code on some of the same inputs.
struct Recurrence {
  /// Positions in the chain, in phases that rise.
  SmallVector<size_t, 2> steps;
  /// A mask of those inputs.
  uint64_t inputs = 0;
  Residence residence;
  /// Of its part of a block's shared memory.
  int64_t endBytes = 0;
};

/// What the steps of a chain need, whose calls have the numbers of their code.
struct ResidenceProblem {
  const vtensor::Chain &chain;
  int64_t blocks, sharedMemoryBytes;
  /// For each phase, the shared memory that the teams of a block work in.
  ArrayRef<int64_t> workingBytes;
  /// The mask of the inputs that this code only reads.
  function_ref<uint64_t(int64_t code)> getReadOnlyInputs;
  /// See `KeptLoads::getTileBytes`.
  function_ref<int64_t(int64_t code, uint64_t inputs)> getTileBytes;
};

/// The recurrences that find room, where the longest go first.
SmallVector<Recurrence, 0> planResidences(const ResidenceProblem &problem);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_CHAIN_RESIDENCE_H
