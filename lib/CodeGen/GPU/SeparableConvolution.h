//===- SeparableConvolution.h - Depthwise, then pointwise -------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_SEPARABLECONVOLUTION_H
#define VTC_LIB_CODEGEN_GPU_SEPARABLECONVOLUTION_H

#include "Schedule.h"

namespace vtc::codegen {

/// The schedule for a depthwise convolution that is inlined in a pointwise one.
mlir::LogicalResult emitSeparableConvolution(GPUEmitter &e);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_SEPARABLECONVOLUTION_H
