//===- Pipelines.cpp - Named sequences of passes --------------------------===//

#include "VTC/Pipelines/Pipelines.h"

#include "VTC/CodeGen/CPU/Passes.h"
#include "VTC/CodeGen/GPU/Passes.h"
#include "VTC/Conversion/Passes.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"
#include "VTC/Memory/Passes.h"
#include "VTC/Planning/Passes.h"
#include "VTC/Proof/Passes.h"
#include "VTC/Tuning/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace vtc {

static MemoryGoal getMemoryGoal(const CompileOptions &options) {
  return {options.target, options.virtualize, options.objective,
          options.memoryLimitBytes};
}

static bool isExact(const CompileOptions &options) {
  return options.precision == "exact";
}

void buildPreparePipeline(OpPassManager &pm) {
  pm.addPass(createRaise());
  OpPassManager &function = pm.nest<func::FuncOp>();
  function.addPass(createCSEPass());
  function.addPass(vtensor::createListMovement());
  function.addPass(createResolveLookups());
  function.addPass(vtensor::createAppendInPlace());
  function.addPass(vtensor::createRecognizeAttention());
}

void buildPlanPipeline(OpPassManager &pm, const CompileOptions &options) {
  OpPassManager &function = pm.nest<func::FuncOp>();
  if (!options.tuning.empty())
    function.addPass(createLoadTuning({options.tuning, options.target,
                                       options.card, options.threads,
                                       options.precision, options.simulate}));
  bool isBaseline = options.virtualize == "off";
  function.addPass(
      vtensor::createSplitWideConcats({/*keepCopies=*/isBaseline}));
  if (isBaseline)
    function.addPass(vtensor::createMaterializeMovement());
  // Only a GPU skips what a mask hides, or has launches dear enough to be worth
  // repeated work.
  bool isGPU = options.target != "cpu";
  bool fusesProducts = isGPU && options.fusion != "basic";
  if (isGPU)
    function.addPass(vtensor::createInlineMasks());
  if (fusesProducts) {
    bool allowsTF32 = !isExact(options);
    function.addPass(createVetRewrites({options.target, allowsTF32}));
    function.addPass(vtensor::createInterleaveGates());
    function.addPass(vtensor::createMergeProducts());
    function.addPass(createVetNorms({options.target}));
    function.addPass(createChooseFusions({options.target, allowsTF32}));
    function.addPass(vtensor::createNestProducts({allowsTF32}));
  }
  function.addPass(vtensor::createGroup({/*smallProducts=*/fusesProducts}));
  function.addPass(createFindOpportunities());
  function.addPass(createRankOpportunities({options.target, isExact(options)}));
  // Times are no argument where the plan does not go by time.
  if (options.virtualize == "auto" && options.objective == "latency")
    function.addPass(createPinDecisions({options.memoryLimitBytes}));
  function.addPass(createSelectOpportunities(
      {options.target, /*ignoreCost=*/options.virtualize == "all"}));
  addMemoryPlanningPasses(function, getMemoryGoal(options));
  if (options.prove)
    addProofPasses(function, options.target,
                   /*ignoreCost=*/options.virtualize == "all");
  function.addPass(createNoteMeasurements());
}

void buildKernelPipeline(OpPassManager &pm, const CompileOptions &options) {
  buildPreparePipeline(pm);
  buildPlanPipeline(pm, options);
  pm.addNestedPass<func::FuncOp>(vtensor::createCommit());
}

void buildBufferPipeline(OpPassManager &pm, const CompileOptions &options) {
  OpPassManager &function = pm.nest<func::FuncOp>();
  bool isGPU = options.target != "cpu";
  if (isGPU && options.fusion == "global")
    function.addPass(createRequestChains());
  function.addPass(createRequestTilings());
  // A plan that was made for its memory counts on its kernels as they are.
  bool joinsKernels = options.fusion != "basic" &&
                      options.objective == "latency" &&
                      !options.memoryLimitBytes;
  if (!isGPU && joinsKernels)
    function.addPass(createCPUFuseBands({options.threads}));
  function.addPass(
      isGPU ? createGPUPackFilters()
            : createCPUPackWeights({options.threads, isExact(options)}));
  addBufferPasses(function, getMemoryGoal(options),
                  /*formsPhases=*/isGPU && joinsKernels);
}

void buildGPUCodeGenPipeline(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createGPUCodeGen(
      {options.target, options.precision, options.sharedMemoryBytes}));
  if (options.fusion != "basic")
    pm.addPass(createChainKernels(
        {options.sharedMemoryBytes, /*onRequest=*/options.fusion == "global"}));
  if (options.dependentLaunch)
    pm.addPass(createDependentLaunch());
  if (options.sharesLaunches)
    pm.addPass(createShareLaunches());
}

void buildCompilePipeline(OpPassManager &pm, const CompileOptions &options) {
  buildKernelPipeline(pm, options);
  buildBufferPipeline(pm, options);
  if (options.target == "cpu") {
    pm.addPass(createCPUCodeGen(
        {.threads = options.threads, .exact = isExact(options)}));
    buildLowerToLLVMPipeline(pm);
  } else {
    buildGPUCodeGenPipeline(pm, options);
    buildLowerToNVVMPipeline(pm);
  }
}

} // namespace vtc
