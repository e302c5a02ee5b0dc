//===- DisjointWrites.h - Kernels that fill one buffer together -*- C++ -*-===//

#ifndef VTC_DIALECT_VTENSOR_IR_DISJOINTWRITES_H
#define VTC_DIALECT_VTENSOR_IR_DISJOINTWRITES_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

namespace vtc::vtensor {

/// The results of kernels in `block` whose next writer need not wait for them.
/// The producers of a concat hand its buffer on like that. Along a run of such
/// values no kernel reads the buffer, and no two store to the same element.
llvm::DenseSet<mlir::Value> findDisjointWrites(mlir::Block &block);

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_DISJOINTWRITES_H
