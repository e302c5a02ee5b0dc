//===- Roles.h - Producer and consumer warps --------------------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_HOPPER_ROLES_H
#define VTC_LIB_CODEGEN_GPU_HOPPER_ROLES_H

#include "Warpgroup.h"

namespace vtc::codegen {

/// The division of a block into one warpgroup that loads and some that compute.
struct Roles {
  int64_t getNumThreads() const { return (consumers + 1) * kWarpgroupSize; }

  /// Emits both roles, each as a `GPUEmitter::Team`; every consumer warpgroup
  /// is a team of its own. All mbarriers must exist by now, and nothing may
  /// follow. The block has its multiprocessor to itself.
  void emit(GPUEmitter &e, function_ref<void()> produce,
            function_ref<void(Expr group)> consume) const;

  int64_t consumers;
  /// Whether some tile is copied by threads. If none is, the producer is a
  /// single thread.
  bool producerCopies;
  /// If not 0, the producer's threads keep so many registers, and give the rest
  /// to the consumers. With two of those, all start with 168.
  int64_t producerRegisters = 0;
  /// How many of the producer's threads copy: whole warps.
  int64_t copyingThreads = kWarpgroupSize;
};

/// Runs `body` in one thread of the team, the same each time.
void ifElected(GPUEmitter &e, function_ref<void()> body);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_HOPPER_ROLES_H
