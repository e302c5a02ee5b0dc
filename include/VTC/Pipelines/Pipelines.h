//===- Pipelines.h - Named sequences of passes ------------------*- C++ -*-===//
//
// Each of these adds to a pass manager on a module.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_PIPELINES_PIPELINES_H
#define VTC_PIPELINES_PIPELINES_H

#include "VTC/Pipelines/Compiler.h"

#include "mlir/Pass/PassManager.h"

namespace vtc {

/// `--vtc-prepare`: from tensor and linalg, or from the ONNX importer's output,
/// to the forms that the planner knows.
void buildPreparePipeline(mlir::OpPassManager &pm);

/// `--vtc-plan`: groups ops and selects opportunities. Changes no arithmetic.
void buildPlanPipeline(mlir::OpPassManager &pm, const CompileOptions &options);

/// `--vtc-to-kernels`: the two above, and then commit.
void buildKernelPipeline(mlir::OpPassManager &pm,
                         const CompileOptions &options);

/// After commit: packs weights and buffers, and checks the result.
void buildBufferPipeline(mlir::OpPassManager &pm,
                         const CompileOptions &options);

/// For a GPU target, after that: generates entries, and forms the launches.
void buildGPUCodeGenPipeline(mlir::OpPassManager &pm,
                             const CompileOptions &options);

/// `--vtc-compile`: kernels, buffers and code generation. What is left is
/// `translateToPTX` or `translateToSharedObject`.
void buildCompilePipeline(mlir::OpPassManager &pm,
                          const CompileOptions &options);

} // namespace vtc

#endif // VTC_PIPELINES_PIPELINES_H
