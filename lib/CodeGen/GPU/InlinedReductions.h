//===- InlinedReductions.h - Reductions that each block repeats -*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_INLINEDREDUCTIONS_H
#define VTC_LIB_CODEGEN_GPU_INLINEDREDUCTIONS_H

#include "Schedule.h"
#include "VTC/CodeGen/Common/Footprint.h"

namespace vtc::codegen {

/// Has the whole block compute the kernel's inlined reductions. Every thread
/// keeps their results in registers, where later reads find them. All blocks
/// add in the same order, so they agree bit for bit.
void emitInlinedReductions(GPUEmitter &e);

/// Whether reading `tensor`, an operand of the anchor, needs one of them.
bool readsInlinedReduction(mlir::Value tensor);

/// The bytes of one element from each access that moves along one of `dims`.
int64_t countMovingBytes(const Footprint &footprint, ArrayRef<unsigned> dims);
/// What a block loads for the inlined reductions of `kernel`.
int64_t countInlinedBytes(vtensor::KernelOp kernel);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_INLINEDREDUCTIONS_H
