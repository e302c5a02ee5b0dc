//===- Pipeline.cpp - The passes that meet a goal for memory --------------===//

#include "VTC/Memory/Passes.h"

#include "VTC/Planning/Passes.h"

#include "mlir/Pass/PassManager.h"

void vtc::addMemoryPlanningPasses(mlir::OpPassManager &pm,
                                  const MemoryGoal &goal) {
  pm.addPass(createFitMemory({goal.target, goal.objective, goal.limitBytes}));
}

void vtc::addBufferPasses(mlir::OpPassManager &pm, const MemoryGoal &goal,
                          bool formsPhases) {
  pm.addPass(createOrderKernels());
  if (formsPhases)
    pm.addPass(createFormPhases());
  // On a GPU, an input that is overwritten cannot be loaded as read-only, and
  // its loads cannot move ahead of stores.
  pm.addPass(createReuseBuffers({/*onlyAtPeak=*/goal.target != "cpu"}));
  pm.addPass(createPackBuffers());
  pm.addPass(createVerifyBuffers());
  if (goal.limitBytes)
    pm.addPass(createCheckMemoryLimit({goal.limitBytes}));
}
