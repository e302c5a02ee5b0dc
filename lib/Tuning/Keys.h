//===- Keys.h - What the entries of a record are about ----------*- C++ -*-===//
//
// A key is the digest of a description that holds what a time depends on: ops,
// types and maps. It holds no names, positions or values of weights, so the
// layers of a model share their keys, as do its checkpoints.
//
// Changing a description makes the entries in users' records stale. That is why
// it is written here, and is not the printed IR.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_TUNING_KEYS_H
#define VTC_LIB_TUNING_KEYS_H

#include "VTC/Dialect/VTensor/Transforms/Steps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc::tuning {

/// For a view or an update, between the kernels that produce and consume it. A
/// plan that suits one bound on memory may break another, so that counts too.
std::string getKey(mlir::Operation *movement, const vtensor::Steps &steps,
                   int64_t memoryLimitBytes);

/// For a kernel as commit leaves it.
std::string getKey(vtensor::KernelOp kernel);

/// For the chains of a function, which depend on all its kernels.
std::string getChainsKey(mlir::func::FuncOp function);

/// Such as "f32[8, 16]".
std::string describeType(mlir::Type tensorType);

} // namespace vtc::tuning

#endif // VTC_LIB_TUNING_KEYS_H
