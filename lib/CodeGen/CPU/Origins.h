//===- Origins.h - One code for kernels at different offsets ----*- C++ -*-===//
//
// The steps of an unrolled recurrence read and write row t of the same tensors.
// With that offset in their code, each would be compiled apart, and would miss
// the instruction cache whenever it runs. So the offset moves into a pointer.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_CPU_ORIGINS_H
#define VTC_LIB_CODEGEN_CPU_ORIGINS_H

#include "Schedule.h"

namespace vtc::cpu {

/// A copy of a kernel that uses row 0 wherever the kernel uses one other row.
struct AtOrigins {
  /// Nothing if the copy would be the same. It lies before `kernel`.
  static std::optional<AtOrigins> get(vtensor::KernelOp kernel);

  /// Adds stages that call those of `code`, which equals `copy`.
  void addCalls(KernelBuilder &kernel, vtensor::KernelOp code) const;

  mlir::OwningOpRef<vtensor::KernelOp> copy;
  /// For each operand.
  SmallVector<int64_t> offsetBytes;
};

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_ORIGINS_H
