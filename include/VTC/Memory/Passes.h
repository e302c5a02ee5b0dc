//===- Passes.h - Lowering the memory of intermediates ----------*- C++ -*-===//

#ifndef VTC_MEMORY_PASSES_H
#define VTC_MEMORY_PASSES_H

#include "mlir/Pass/Pass.h"

namespace vtc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "VTC/Memory/Passes.h.inc"

/// The fields take the values of the command-line options of the same names.
struct MemoryGoal {
  std::string target, virtualize, objective;
  int64_t limitBytes;
};

/// After selection, on a function: changes the plan to meet `goal`.
void addMemoryPlanningPasses(mlir::OpPassManager &pm, const MemoryGoal &goal);
/// After commit, on a function: orders the kernels, places the buffers and
/// checks the result. `formsPhases` spends some memory to let kernels overlap.
void addBufferPasses(mlir::OpPassManager &pm, const MemoryGoal &goal,
                     bool formsPhases = false);

} // namespace vtc

#endif // VTC_MEMORY_PASSES_H
